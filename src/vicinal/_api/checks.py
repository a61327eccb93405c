"""Numbers and arrays of them, as callers give them."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from vicinal._api.numbers import TracedNumber, derived, fixed
from vicinal._compiler.ir import Type
from vicinal._interop.arrays import as_numpy
from vicinal._io.axes import Spacing
from vicinal._ir.types import pixel_type
from vicinal._kernels.numbers import bounds, is_float
from vicinal._ops.numbers import as_pixel, largest_magnitude

_Number = TypeVar("_Number", int, float)


def whole_number(value: Any, name: str) -> int:
    try:
        if not isinstance(value, bool):
            return operator.index(value)
    except TypeError:
        pass
    raise TypeError(f"{name} must be an integer, not {value!r}")


def real_number(value: Any, name: str) -> float:
    if type(value) is TracedNumber:
        return cast(float, derived(real_number, value, name))
    number = as_numpy(value, name).item() if getattr(value, "shape", None) == () else value
    if not isinstance(number, numbers.Real) or isinstance(number, bool):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not -1e300 < number < 1e300:  # type: ignore[operator]
        raise ValueError(f"{name} must be finite, not {value}")
    return float(number)


def positive_number(value: Any, name: str) -> float:
    if (number := real_number(value, name)) <= 0:
        raise ValueError(f"{name} must be above 0, not {value}")
    return number


def one_or_more(
    read: Callable[[Any, str], _Number], values: Any, name: str
) -> _Number | tuple[_Number, ...]:
    """One number, or a flat sequence of them."""
    is_sequence = isinstance(values, Sequence) and not isinstance(values, str | bytes)
    if is_sequence or getattr(values, "shape", ()) != ():
        if len(values) > 3:
            raise ValueError(f"{name} is for {len(values):,} axes: filters run along 1 to 3 axes")
        return tuple(read(value, f"every item of {name}") for value in values)
    return read(values, name)


def whole_numbers(values: Any, name: str) -> int | tuple[int, ...]:
    return one_or_more(whole_number, values, name)


def for_each(values: _Number | tuple[_Number, ...], count: int, name: str) -> tuple[_Number, ...]:
    if not isinstance(values, tuple):
        return (values,) * count
    if len(values) != count:
        raise ValueError(f"{name} must be one number or {count}, not {len(values)}")
    return values


def finite_numbers(given: Any, name: str) -> NDArray[Any]:
    """A copy of an array: integers as they are, and floats as float64."""
    numbers = as_numpy(given, name)
    if not is_float(type := pixel_type(numbers.dtype, name)):
        return numbers.astype(type)
    numbers = numbers.astype(np.float64)
    if numbers.size and not largest_magnitude(numbers) < np.inf:
        raise ValueError(f"{name} must be finite, but hold NaN or infinity")
    return numbers


def truth(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def pixel_value(given: Any, type: Type, name: str) -> float:
    """A number, as a pixel of the image would hold it."""
    given = fixed(given)
    number = (
        given.item() if isinstance(given, np.generic | np.ndarray) and not given.ndim else given
    )
    if not isinstance(number, numbers.Real):
        raise TypeError(f"{name} must be a number, not {number!r}")
    if (held := as_pixel(number, type)) is not None:
        return held
    if is_float(type):
        raise ValueError(f"{name} {number} is outside the range of the image's type, {type}")
    least, most = bounds(type)
    raise ValueError(
        f"{name} must be a whole number from {least} to {most} for {type}, not {number}"
    )


def spacing_along(given: Any, axes: Sequence[int], ndim: int) -> tuple[float, ...]:
    """A pixel's size along some axes: from one number, one for each, or one for all `ndim`."""
    if np.ndim(given) == 0:
        steps = [given] * len(axes)
    elif len(given) in (len(axes), ndim):
        is_of_image = len(given) > len(axes) or isinstance(given, Spacing)
        steps = [given[axis] for axis in axes] if is_of_image else given
    else:
        raise ValueError(
            f"spacing must have a value for each of {len(axes)} axes, not {len(given)}"
        )
    if any(step is None for step in steps):
        raise ValueError(f"spacing {given} is unknown along a filter axis: give it as numbers")
    if min(sizes := tuple(real_number(step, "spacing") for step in steps)) <= 0:
        raise ValueError(f"spacing must be above 0, not {given}")
    return sizes
