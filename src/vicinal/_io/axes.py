"""The axes of an image: their roles, names, pixel sizes and units."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from vicinal._ir.access import Pick
from vicinal._records import frozen

UNNAMED = "Q"

_ROLES = {"time": "T", "channel": "C", "band": "C", "sample": "S"}
ANGLES = dict.fromkeys(("lat", "latitude", "rlat"), "Y")
ANGLES |= dict.fromkeys(("lon", "longitude", "rlon"), "X")
_ROLES |= ANGLES | {"northing": "Y", "easting": "X"}
_COARSEST_SENSOR = 1e-5  # metres; a resolution tag with larger pixels is for a printer or a screen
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
_SYMBOLS |= {f"{name}s": symbol for symbol, name, _ in _UNITS}
_SYMBOLS |= {"metres": "m", "inches": "inch", "feet": "ft"}
UNIT_NAMES = {symbol: name for symbol, name, _ in _UNITS}
_METRES = {symbol: metres for symbol, _, metres in _UNITS}


@frozen
class Axis:
    role: str = UNNAMED  # a letter, as tifffile has them: T, Z, C, Y, X, and S for samples
    name: str | None = None
    spacing: float | None = None
    unit: str | None = None
    start: float = 0  # the centre of its pixel i is at start + step·i in the file's full resolution
    step: float = 1
    origin: float | None = None  # where the centre of its first pixel lies, in `unit`
    coordinates: NDArray[Any] | None = field(default=None, compare=False)  # one for each pixel
    is_nominal: bool = False  # its spacing is for print, or an angle, and is never applied unasked
    is_guessed: bool = False  # only its length of 3 or 4 suggests that it holds colours
    is_resampled: bool = False  # its pixels lie between those of its source

    @property
    def is_calibrated(self) -> bool:
        return self.spacing is not None and not self.is_nominal

    @property
    def has_coordinates(self) -> bool:
        """Whether the axis has coordinates that say more than the numbers of a raster's bands."""
        if (values := self.coordinates) is None:
            return False
        return self.role not in "CS" or values.tolist() != [*range(1, len(values) + 1)]

    @property
    def position(self) -> float | None:
        """The origin. Where a calibrated file gave none, its own first pixel lay at 0."""
        if self.origin is not None or not self.spacing or self.is_nominal or self.step < 0:
            return self.origin
        return self.spacing / self.step * self.start

    def measured(self, spacing: Any, unit: Any, is_nominal: bool = False) -> Axis:
        """Return the axis with a pixel size. Nonsense is ignored, since files often hold some."""
        if not isinstance(spacing, int | float) or not 0 < spacing < 1e300:
            return self
        unit = symbol_of(unit) if isinstance(unit, str) and unit.isprintable() else None
        unit = None if unit in ("", "pixel", "pixels", "px") else unit
        return replace(self, spacing=float(spacing), unit=unit, is_nominal=is_nominal)

    def reduced(self, factor: float) -> Axis:
        """Return the axis in a level of a pyramid, whose pixels each cover so many."""
        return self.regridded((factor - 1) / 2, factor, 0)

    def regridded(self, start: float, step: float, length: int) -> Axis:
        """Return the axis whose pixel i lies at start + step·i of this one."""
        coordinates = _between(self.coordinates, start + step * np.arange(length))
        return replace(self._moved(start, step), coordinates=coordinates, is_resampled=True)

    def picked(self, pick: Pick, length: int) -> Axis:
        given = self.coordinates
        coordinates = None if given is None else given[pick.start :: pick.step][:length]
        return replace(self._moved(pick.start, pick.step), coordinates=coordinates)

    def _moved(self, start: float, step: float) -> Axis:
        origin = self.origin if step > 0 else None  # which cannot place an axis that runs backwards
        return replace(
            self,
            spacing=self.spacing and self.spacing * abs(step),
            start=self.start + self.step * start,
            step=self.step * step,
            origin=None if origin is None else origin + (self.spacing or 1) * start,
        )

    def unplaced(self, spacing: float | None) -> Axis:
        """Return an axis with the same name and unit, which does not run along this one."""
        unit, is_nominal = (self.unit, self.is_nominal) if spacing else (None, False)
        return Axis(self.role, self.name, spacing, unit, is_nominal=is_nominal, is_resampled=True)

    def spacing_in(self, unit: str | None) -> float | None:
        return None if self.spacing is None else converted(self.spacing, self.unit, unit)


def _between(values: NDArray[Any] | None, places: NDArray[Any]) -> NDArray[Any] | None:
    """Return numbers or dates at fractional indices, and past the ends at the same pace."""
    if values is None or values.dtype.kind not in "iufmM" or len(values) < 2 or not len(places):
        return None
    values = values.astype(float) if values.dtype.kind in "iuf" else values
    below = np.floor(places).clip(0, len(values) - 2).astype(int)
    between: NDArray[Any] = values[below] + np.diff(values)[below] * (places - below)
    return between


class Spacing(tuple[float | None, ...]):
    """An image's pixel sizes. Those in space share the unit of the last, or are None."""

    roles: str  # so that a footprint can find the axes of space
    units: tuple[str | None, ...]

    @classmethod
    def of(cls, axes: Sequence[Axis]) -> Self:
        unit = next((a.unit for r in "XYZ" for a in axes if a.role == r and a.spacing), None)
        sizes = [a.spacing_in(unit) if a.role in "ZYX" else a.spacing for a in axes]
        spacing = cls(sizes)
        spacing.roles = "".join(axis.role for axis in axes)
        spacing.units = tuple(
            (unit if axis.role in "ZYX" else axis.unit) if size else None
            for axis, size in zip(axes, sizes, strict=True)
        )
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
    """Return a length in another unit, if both units are known lengths or are the same."""
    if unit == wanted:
        return length
    own, other = _METRES.get(unit or ""), _METRES.get(wanted or "")
    return float(f"{length * own / other:.15g}") if own and other else None  # 2 µm is 2000 nm


def is_length(unit: str | None) -> bool:
    return bool(_METRES.get(symbol_of(unit or "")))


def from_resolution(density: float, unit: str | None) -> tuple[float, str | None, bool]:
    """Return the arguments of `Axis.measured` for a bare tag of so many pixels to a unit."""
    metres = converted(1 / density, unit, "m")
    return 1 / density, unit, metres is None or metres >= _COARSEST_SENSOR


def lettered(letters: Iterable[str]) -> tuple[Axis, ...]:
    return tuple(Axis() if role == UNNAMED else Axis(role, role.lower()) for role in letters)


def guessed(shape: Sequence[int]) -> tuple[Axis, ...]:
    """Y and X are the last two, or the two before a last axis of length 3 or 4."""
    last = "YXS" if len(shape) > 2 and shape[-1] in (3, 4) else "YX"
    letters = last.rjust(len(shape), UNNAMED)
    axes = lettered(letters[len(letters) - len(shape) :])
    return tuple(replace(axis, is_guessed=axis.role == "S") for axis in axes)


def named(
    names: Sequence[str | None], shape: Sequence[int], stated: Sequence[str | None] = ()
) -> tuple[Axis, ...]:
    """Return axes with the roles that are `stated`, or else that their names show.

    Where those show no X, as "row" and "column" do not, positions decide among the rest.
    """
    axes = [
        Axis(role or _role(name or ""), name or None)
        for name, role in zip(names, stated or [None] * len(names), strict=True)
    ]
    if "X" not in (roles := {axis.role for axis in axes}):
        rest = [index for index, axis in enumerate(axes) if axis.role == UNNAMED]
        for index, guess in zip(rest, guessed([shape[index] for index in rest]), strict=True):
            if guess.role not in roles:
                axes[index] = replace(guess, name=axes[index].name or guess.name)
    return tuple(axes)


def _role(name: str) -> str:
    if name.upper() in tuple("TZCYXS"):
        return name.upper()
    return _ROLES.get(name.lower().removesuffix("s"), UNNAMED)
