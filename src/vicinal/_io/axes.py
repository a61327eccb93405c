"""The axes of an image: their roles, names, pixel sizes and units."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from numpy.typing import NDArray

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
_SYMBOLS |= {"in": "inch", "sec": "s", "us": "µs", "μs": "µs", "metre": "m"}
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
    coordinates: NDArray[Any] | None = field(default=None, compare=False)  # one for each pixel

    def measured(self, spacing: Any, unit: Any) -> Axis:
        """Files often hold nonsense here, which is no reason to refuse their pixels."""
        if not isinstance(spacing, int | float) or not 0 < spacing < 1e300:
            return self
        unit = symbol_of(unit) if isinstance(unit, str) and unit.isprintable() else None
        return replace(self, spacing=float(spacing), unit=unit)

    def reduced(self, factor: float) -> Axis:
        """In a level of a pyramid, whose pixels each cover so many."""
        spacing = self.spacing and self.spacing * factor
        origin = self.origin and self.origin + (self.spacing or 1) * (factor - 1) / 2
        return replace(self, spacing=spacing, start=(factor - 1) / 2, step=factor, origin=origin)

    def picked(self, pick: Pick, length: int) -> Axis:
        """An origin cannot place an axis that runs backwards."""
        origin, given = self.origin if pick.step > 0 else None, self.coordinates
        return replace(
            self,
            spacing=self.spacing and self.spacing * abs(pick.step),
            start=self.start + self.step * pick.start,
            step=self.step * pick.step,
            origin=None if origin is None else origin + (self.spacing or 1) * pick.start,
            coordinates=None if given is None else given[pick.start :: pick.step][:length],
        )

    def spacing_in(self, unit: str | None) -> float | None:
        return None if self.spacing is None else converted(self.spacing, self.unit, unit)


class Spacing(tuple[float | None, ...]):
    """An image's pixel sizes. It knows their axes, so a footprint can find those of space."""

    roles: str

    @classmethod
    def of(cls, axes: Sequence[Axis]) -> Self:
        spacing = cls(axis.spacing for axis in axes)
        spacing.roles = "".join(axis.role for axis in axes)
        return spacing

    def along(self, roles: str) -> list[float | None]:
        return (
            [step for step, role in zip(self, self.roles, strict=True) if role in roles]
            if {*roles} <= {*self.roles}
            else [None] * len(roles)
        )


def symbol_of(unit: str) -> str:
    return _SYMBOLS.get(unit, unit)


def converted(length: float, unit: str | None, wanted: str | None) -> float | None:
    """In another unit, if both are known lengths or the same."""
    if unit == wanted:
        return length
    own, other = _METRES.get(unit or ""), _METRES.get(wanted or "")
    return length * own / other if own and other else None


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
