"""Numbers and arrays of them, as callers give them."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from vicinal._interop.arrays import as_numpy
from vicinal._ir.types import pixel_type
from vicinal._kernels.numbers import is_float
from vicinal._ops.numbers import largest_magnitude

_Number = TypeVar("_Number", int, float)


def whole_number(value: Any, name: str) -> int:
    try:
        if not isinstance(value, bool):
            return operator.index(value)
    except TypeError:
        pass
    raise TypeError(f"{name} must be an integer, not {value!r}")


def real_number(value: Any, name: str) -> float:
    number = value.item() if getattr(value, "shape", None) == () else value
    if not isinstance(number, numbers.Real) or isinstance(number, bool):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not -1e300 < number < 1e300:  # type: ignore[operator]
        raise ValueError(f"{name} must be finite, not {value}")
    return float(number)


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
