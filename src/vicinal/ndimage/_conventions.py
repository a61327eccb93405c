"""SciPy's axes, origins, modes and casts, with its types of exception."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

import vicinal as vc
from vicinal import LazyImage
from vicinal._api.compat import (
    BOOL,
    F64,
    I32,
    I64,
    LONGEST_SIDE,
    MOST_CELLS,
    SHORTEST_ROW,
    U8,
    U64,
    Mask,
    Operation,
    Type,
    bounds,
    is_float,
)

_Pass = TypeVar("_Pass")

_BORDERS: dict[str, str] = {
    **dict.fromkeys(("reflect", "grid-mirror"), "reflect"),
    **dict.fromkeys(("constant", "grid-constant"), "constant"),
    **dict.fromkeys(("wrap", "grid-wrap"), "wrap"),
    "nearest": "nearest",
    "mirror": "mirror",
}


class UnsupportedError(Exception):
    """A call that only SciPy can do."""


class ScipyWindow(NamedTuple):
    """A window, in the terms of the shared keywords."""

    axes: tuple[int, ...]
    shape: tuple[int, ...]
    anchor: tuple[int, ...]
    border: str

    def keywords(self, cval: float) -> dict[str, Any]:
        return {"axes": self.axes, "anchor": self.anchor, "mode": self.border, "cval": cval}


def extremum(
    image: LazyImage,
    operation: Operation,
    window: ScipyWindow,
    mask: Mask | None,
    cval: float,
    times: int = 1,
) -> Any:
    """The "min" or the "max" under a mask, or else the whole window. Neither reflects it."""
    footprint = window.shape if mask is None else mask.reshape(window.shape)
    if operation == "min":
        return vc.erode(image, footprint, iterations=times, **window.keywords(cval))
    anchor = tuple(side - 1 - at for side, at in zip(window.shape, window.anchor, strict=True))
    keywords = window._replace(anchor=anchor).keywords(cval)
    return vc.dilate(
        image, footprint if mask is None else np.flip(footprint), iterations=times, **keywords
    )


def connectivity_of(structure: NDArray[Any]) -> int | None:
    """Return the connectivity of a structure of `generate_binary_structure`, on up to 3 axes."""
    if structure.shape == (3,) * structure.ndim and 1 <= structure.ndim <= 3:
        moves = np.abs(np.indices(structure.shape) - 1).sum(axis=0)
        for connectivity in range(1, structure.ndim + 1):
            if np.array_equal(structure.astype(bool), moves <= connectivity):
                return connectivity
    return None


def all_of(image: Any) -> tuple[int, ...]:
    """The axes of an image that a function of objects can take."""
    if not 1 <= len(image.shape) <= 3 or not all(image.shape):
        raise UnsupportedError("input is empty, or has no axes or over three axes")
    return tuple(range(len(image.shape)))


def is_sequence(value: Any) -> bool:
    return not isinstance(value, str) and np.iterable(value)


def per_axis(value: Any, count: int, name: str) -> list[Any]:
    values = list(value) if is_sequence(value) else [value] * count
    if len(values) != count:
        raise RuntimeError(  # programs match SciPy's words
            f"{name} has {len(values)} items for {count} axes: "
            "a sequence argument must have length equal to input rank"
        )
    return values


def axis_of(image: LazyImage, axis: Any) -> int:
    return int(np.lib.array_utils.normalize_axis_index(axis, len(image.shape)))


def axes_of(ndim: int, given: Any) -> tuple[int, ...]:
    if given is None:
        return tuple(range(ndim))
    axes = [operator.index(axis) for axis in (given if np.iterable(given) else [given])]
    for axis in axes:
        if not -ndim <= axis < ndim:
            raise ValueError(f"axis {axis} is out of range for {ndim} axes")
    if len({axis % ndim for axis in axes}) < len(axes):
        raise ValueError(f"axes must be unique, not {given}")
    return tuple(axis % ndim for axis in axes)


def all_axes(values: Any, axes: Sequence[int], ndim: int, name: str, rest: Any) -> list[Any]:
    """A value for each axis of the image. Where `axes` names all, SciPy ignores their order."""
    values = per_axis(values, len(axes), name)
    placed = dict(zip(sorted(axes) if len(axes) == ndim else axes, values, strict=True))
    return [placed.get(axis, rest) for axis in range(ndim)]


def expanded(cells: NDArray[Any], axes: Sequence[int], ndim: int, name: str) -> NDArray[Any]:
    """Return cells with an axis for each of the image's. SciPy takes its own in ascending order."""
    if cells.ndim != len(axes):
        raise RuntimeError(f"{name}.ndim ({cells.ndim}) must match len(axes) ({len(axes)})")
    if cells.size == 0:
        raise RuntimeError(f"{name} is empty")
    if cells.size > MOST_CELLS:
        raise UnsupportedError(f"{name} has over {MOST_CELLS:,} cells")
    return np.expand_dims(cells, [axis for axis in range(ndim) if axis not in axes])


def reflected(origins: Sequence[Any], sides: Sequence[Any]) -> list[Any]:
    """The origins of a window that has been turned round."""
    return [-origin - (side % 2 == 0) for origin, side in zip(origins, sides, strict=False)]


def real(values: Any, name: str) -> NDArray[np.float64]:
    if np.iscomplexobj(values):
        raise UnsupportedError(f"{name} is complex")
    return np.asarray(values, F64)


def window_of(
    image: LazyImage, sides: Sequence[int], origins: Sequence[Any], mode: Any
) -> ScipyWindow:
    """Return a window from a side and an origin for each axis, along those that need one."""
    if is_sequence(mode):
        raise RuntimeError("A sequence of modes is not supported unless the filter is separable")
    if mode not in _BORDERS:
        raise RuntimeError(f"mode must be one of {', '.join(_BORDERS)}, not {mode!r}")
    anchors = [n // 2 + operator.index(origin) for n, origin in zip(sides, origins, strict=True)]
    if not all(0 <= anchor < side for anchor, side in zip(anchors, sides, strict=True)):
        raise ValueError(f"invalid origin: {origins} lies outside a window of shape {sides}")
    last = len(sides) - 1
    axes = [axis for axis, side in enumerate(sides) if side > 1] or [last]
    if len(axes) > 3 or max(sides) > LONGEST_SIDE:
        raise UnsupportedError(f"the window has over three axes or {LONGEST_SIDE:,} pixels a side")
    if len(axes) == 2 and last not in axes and image.shape[last] >= SHORTEST_ROW:
        axes.append(last)  # or it would count as that many interleaved channels
    shape, anchor = (tuple(int(each[axis]) for axis in axes) for each in (sides, anchors))
    return ScipyWindow(tuple(axes), shape, anchor, _BORDERS[mode])


def line_of(image: LazyImage, axis: int, side: Any, origin: Any, mode: Any) -> ScipyWindow:
    if operator.index(side) < 1:
        raise RuntimeError(f"the size must be at least 1, not {side}")
    ndim = len(image.shape)
    sides = all_axes([operator.index(side)], [axis], ndim, "size", 1)
    return window_of(image, sides, all_axes([origin], [axis], ndim, "origin", 0), mode)


def along(image: LazyImage, axes: Any, **arguments: Any) -> list[tuple[Any, ...]]:
    """Each filter axis of a separable filter, with its value of each argument."""
    axes = axes_of(len(image.shape), axes)
    values = (per_axis(value, len(axes), name) for name, value in arguments.items())
    return list(zip(axes, *values, strict=True))


def lines_of(image: LazyImage, axes: Any, size: Any, origin: Any, mode: Any) -> list[ScipyWindow]:
    passes = along(image, axes, size=size, origin=origin, mode=mode)
    return limited([line_of(image, axis, int(n), *rest) for axis, n, *rest in passes if n > 1])


def limited(passes: list[_Pass]) -> list[_Pass]:
    if len(passes) > 3:
        raise UnsupportedError("it filters along over three axes")
    return passes


def fill_of(window: ScipyWindow, cval: Any) -> float:
    if not isinstance(cval, numbers.Real | np.bool_):
        cval = real(cval, "cval").item()
    return float(cval) if window.border == "constant" else 0.0


def holds(type: Type, number: float) -> bool:
    """Whether a pixel can be exactly this number."""
    if not is_float(type):
        return number.is_integer() and bounds(type)[0] <= number <= bounds(type)[1]
    with np.errstate(over="ignore"):
        return number != number or float(type.type(number)) == number


def cast_numbers(numbers: NDArray[np.float64], type: Type) -> NDArray[Any]:
    """`cast` on the host."""
    with np.errstate(all="ignore"):
        if is_float(type):
            return numbers.astype(type)
        wrapped = np.where(numbers < 2.0**63, numbers.astype(I64).view(U64), numbers.astype(U64))
    return wrapped.astype(counted(type))


def counted(type: Type) -> Type:
    """SciPy computes with a bool as with a byte."""
    return U8 if type == BOOL else type


def as_numbers(image: LazyImage) -> LazyImage:
    return image.astype(counted(image.dtype))


def cast(image: LazyImage, dtype: Type) -> LazyImage:
    """Convert as C does on common processors: a float truncates, and an integer wraps."""
    if is_float(dtype) or dtype == image.dtype:
        return image.astype(dtype)
    whole = as_numbers(image)
    if is_float(image.dtype):
        whole = image.astype(I32 if dtype.itemsize < 4 else I64)
        if dtype == U64:
            whole = vc.where(image < 0, whole.astype(U64), image.astype(U64))
    return whole.astype(counted(dtype)).astype(dtype)


def last(input: LazyImage, result: LazyImage, output: Type) -> LazyImage:
    """The result of some passes. Where there were none, NumPy copies the input."""
    is_copy = result is input and output == BOOL
    return result.astype(output) if is_copy else cast(result, output)


def into(output: Type, ufunc: np.ufunc, a: LazyImage, b: LazyImage) -> LazyImage:
    """NumPy's ufunc, written into an array of some type."""
    natural = ufunc.resolve_dtypes((a.dtype, b.dtype, None))[-1]
    if not np.can_cast(natural, output, "same_kind"):
        raise TypeError(
            f"the result of {ufunc.__name__} is {natural}, which output ({output}) cannot be"
        )
    result: LazyImage = ufunc(a, b)
    return result.astype(natural).astype(output)  # which wraps, as NumPy does
