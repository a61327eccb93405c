"""What a file says about its pixels, which follows them through a chain."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from vicinal._ir.nodes import Pick

UNNAMED = "Q"

_ROLES = {"time": "T", "channel": "C", "band": "C", "sample": "S"}
# Each unit's symbol, its name in OME-Zarr, and its length in metres.
_UNITS = [
    ("Å", "angstrom", 1e-10),
    ("nm", "nanometer", 1e-9),
    ("µm", "micrometer", 1e-6),
    ("mm", "millimeter", 1e-3),
    ("cm", "centimeter", 1e-2),
    ("inch", "inch", 0.0254),
    ("m", "meter", 1.0),
    ("ms", "millisecond", None),
    ("s", "second", None),
    ("min", "minute", None),
    ("h", "hour", None),
]
_SYMBOLS = {name: symbol for symbol, name, _ in _UNITS}
_SYMBOLS |= dict.fromkeys(("um", "μm", "micron", "microns"), "µm") | {"sec": "s"}
UNIT_NAMES = {symbol: name for symbol, name, _ in _UNITS}
_METRES = {symbol: metres for symbol, _, metres in _UNITS}


@dataclass(frozen=True)
class Axis:
    role: str = UNNAMED  # a letter, as tifffile has them: T, Z, C, Y, X, and S for samples
    name: str | None = None
    spacing: float | None = None
    unit: str | None = None
    start: int = 0  # its pixel i is the file's start + step·i
    step: int = 1

    def measured(self, spacing: Any, unit: Any) -> Axis:
        """Files often hold nonsense here, which is no reason to refuse their pixels."""
        if not isinstance(spacing, int | float) or not 0 < spacing < 1e300:
            return self
        unit = _SYMBOLS.get(unit, unit) if isinstance(unit, str) and unit.isprintable() else None
        return replace(self, spacing=float(spacing), unit=unit)

    def spacing_in(self, unit: str | None) -> float | None:
        if self.spacing is None or unit == self.unit:
            return self.spacing
        own, other = _METRES.get(self.unit or ""), _METRES.get(unit or "")
        return self.spacing * own / other if own and other else None


def lettered(letters: Iterable[str]) -> tuple[Axis, ...]:
    return tuple(Axis() if role == UNNAMED else Axis(role, role.lower()) for role in letters)


def guessed(shape: Sequence[int]) -> tuple[Axis, ...]:
    """Y and X are the last two, or the two before a last axis of length 3 or 4."""
    last = "YXS" if len(shape) > 2 and shape[-1] in (3, 4) else "YX"
    letters = last.rjust(len(shape), UNNAMED)
    return lettered(letters[len(letters) - len(shape) :])


def named(names: Sequence[str | None], shape: Sequence[int]) -> tuple[Axis, ...]:
    """Where the names show no X, as "lat" and "lon" do not, positions decide the roles."""
    roles = [_role(name or "") for name in names]
    if "X" not in roles:
        rest = [axis for axis, role in enumerate(roles) if role == UNNAMED]
        for axis, guess in zip(rest, guessed([shape[axis] for axis in rest]), strict=True):
            roles[axis] = UNNAMED if guess.role in roles else guess.role
    return tuple(
        Axis(role, name) if name else lettered(role)[0]
        for role, name in zip(roles, names, strict=True)
    )


def _role(name: str) -> str:
    if name.upper() in tuple("TZCYXS"):
        return name.upper()
    return _ROLES.get(name.lower().removesuffix("s"), UNNAMED)


@dataclass(frozen=True)
class Metadata:
    axes: tuple[Axis, ...]
    is_rgb: bool = False  # its samples are colours, not a scene's bands
    profile: bytes | None = None  # of its colours, as ICC
    geo: Mapping[int, Any] = field(default_factory=dict)  # GeoTIFF's tags, by their codes
    dialect: Literal["", "imagej", "ome"] = ""
    zarr_format: Literal[2, 3] = 3

    @classmethod
    def unnamed(cls, shape: Sequence[int]) -> Metadata:
        return cls(guessed(shape), is_rgb=True)

    @property
    def roles(self) -> str:
        return "".join(axis.role for axis in self.axes)

    def axis(self, role: str) -> Axis:
        return next((axis for axis in self.axes if axis.role == role), Axis())

    def measured(self, spacings: Mapping[str, tuple[Any, Any]]) -> Metadata:
        """`spacings` has a number and a unit for some roles."""
        axes = (axis.measured(*spacings.get(axis.role, (None, None))) for axis in self.axes)
        return replace(self, axes=tuple(axes))

    def picked(
        self, picks: Sequence[Pick], before: Sequence[int], after: Sequence[int]
    ) -> Metadata:
        """Those of a slice, which has the shape `after`."""
        axes, keeps_colours = [Axis()] * len(after), True
        for axis, pick, length in zip(self.axes, picks, before, strict=True):
            if axis.role == "S":
                keeps_colours = pick.axis is not None and (pick.step, after[pick.axis]) == (
                    1,
                    length,
                )
            if pick.axis is not None:
                axes[pick.axis] = replace(
                    axis,
                    spacing=axis.spacing and axis.spacing * abs(pick.step),
                    start=axis.start + axis.step * pick.start,
                    step=axis.step * pick.step,
                )
        return replace(self, axes=tuple(axes), profile=self.profile if keeps_colours else None)
