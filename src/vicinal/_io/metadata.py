"""What a file says about its pixels, which follows them through a chain."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from vicinal._ir.nodes import Pick

UNNAMED = "Q"

_ROLES = {"time": "T", "channel": "C", "band": "C", "sample": "S"}
_ROLES |= {"lat": "Y", "latitude": "Y", "lon": "X", "longitude": "X"}
# Each unit's symbol, its name in OME-Zarr, and its length in metres.
_UNITS = [
    ("pm", "picometer", 1e-12),
    ("Å", "angstrom", 1e-10),
    ("nm", "nanometer", 1e-9),
    ("µm", "micrometer", 1e-6),
    ("mm", "millimeter", 1e-3),
    ("cm", "centimeter", 1e-2),
    ("inch", "inch", 0.0254),
    ("dm", "decimeter", 0.1),
    ("ft", "foot", 0.3048),
    ("m", "meter", 1.0),
    ("km", "kilometer", 1e3),
    ("ns", "nanosecond", None),
    ("µs", "microsecond", None),
    ("ms", "millisecond", None),
    ("s", "second", None),
    ("min", "minute", None),
    ("h", "hour", None),
    ("d", "day", None),
]
_SYMBOLS = {name: symbol for symbol, name, _ in _UNITS}
_SYMBOLS |= dict.fromkeys(("um", "μm", "micron", "microns"), "µm")
_SYMBOLS |= {"in": "inch", "sec": "s", "us": "µs", "μs": "µs"}
UNIT_NAMES = {symbol: name for symbol, name, _ in _UNITS}
_METRES = {symbol: metres for symbol, _, metres in _UNITS}


@dataclass(frozen=True)
class Axis:
    role: str = UNNAMED  # a letter, as tifffile has them: T, Z, C, Y, X, and S for samples
    name: str | None = None
    spacing: float | None = None
    unit: str | None = None
    start: float = 0  # the centre of its pixel i is at start + step·i in the file's full resolution
    step: float = 1
    origin: float | None = None  # where the centre of its first pixel lies, in `unit`

    def measured(self, spacing: Any, unit: Any) -> Axis:
        """Files often hold nonsense here, which is no reason to refuse their pixels."""
        if not isinstance(spacing, int | float) or not 0 < spacing < 1e300:
            return self
        unit = _SYMBOLS.get(unit, unit) if isinstance(unit, str) and unit.isprintable() else None
        return replace(self, spacing=float(spacing), unit=unit)

    def reduced(self, factor: float) -> Axis:
        """In a level of a pyramid, whose pixels each cover so many."""
        spacing = self.spacing and self.spacing * factor
        return replace(self, spacing=spacing, start=(factor - 1) / 2, step=factor)

    def picked(self, pick: Pick) -> Axis:
        """An origin cannot place an axis that runs backwards."""
        origin = self.origin if pick.step > 0 else None
        return replace(
            self,
            spacing=self.spacing and self.spacing * abs(pick.step),
            start=self.start + self.step * pick.start,
            step=self.step * pick.step,
            origin=None if origin is None else origin + (self.spacing or 1) * pick.start,
        )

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
    """Where the names show no X, as "row" and "column" do not, positions decide the roles."""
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
    orientation: int = 1  # how a viewer turns it, as TIFF numbers the eight ways
    is_negative: bool = False  # a viewer shows its least value as white
    series: int = 1  # how many images its file holds, not counting labels and thumbnails
    unread: tuple[str, ...] = ()  # all else in its file that has pixels of its own

    @classmethod
    def unnamed(cls, shape: Sequence[int]) -> Metadata:
        return cls(guessed(shape), is_rgb=True)

    @property
    def roles(self) -> str:
        return "".join(axis.role for axis in self.axes)

    def axis(self, role: str) -> Axis:
        return next((axis for axis in self.axes if axis.role == role), Axis())

    def display_hints(self, dtype: np.dtype[Any]) -> list[str]:
        """What a viewer must be told, to show a result as it showed the file. A mask is its own."""
        hints = ["orientation"] * (self.orientation != 1)
        return hints + ["min-is-white"] * (self.is_negative and dtype.kind != "b")

    def reduced(self, factors: Mapping[str, float]) -> Metadata:
        """Those of a pyramid's level, which is so many times smaller along some roles."""
        axes = (axis.reduced(factors.get(axis.role, 1)) for axis in self.axes)
        return replace(self, axes=tuple(axes))

    def with_roles(self, letters: str) -> Metadata:
        """Unnamed axes take those of these roles that are free, from the last axis backwards."""
        axes, free = [*self.axes], [role for role in letters if role not in self.roles]
        unnamed = [index for index, role in enumerate(self.roles) if role == UNNAMED]
        for index, role in zip(reversed(unnamed), free, strict=False):
            axes[index] = replace(axes[index], role=role, name=axes[index].name or role.lower())
        return replace(self, axes=tuple(axes))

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
                is_whole = pick.axis is not None and after[pick.axis] == length
                keeps_colours = is_whole and pick.step == 1
            if pick.axis is not None:
                axes[pick.axis] = axis.picked(pick)
        return replace(self, axes=tuple(axes), profile=self.profile if keeps_colours else None)
