"""The numbers that operations hold, and the types of their results."""

from __future__ import annotations

import math
from dataclasses import field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, F32, F64, Type
from vicinal._kernels.numbers import bounds, is_float
from vicinal._records import frozen

_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103  # the least that rounds to infinity


@frozen
class Cval:
    """The constant past the border. As a key it tells −0 from 0, and NaN equals itself."""

    value: float = field(compare=False)
    _spelling: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_spelling", repr(self.value))


def are_whole(numbers: NDArray[Any]) -> bool:
    if numbers.dtype.kind != "f":
        return True
    return not (numbers.item(0) % 1 or np.count_nonzero(numbers % 1))  # the first mostly tells


def largest_magnitude(numbers: NDArray[Any]) -> float:
    """NaN, if there is one."""
    magnitudes = np.abs(numbers)
    largest: float = magnitudes.item(magnitudes.argmax())  # a third of the time that `max` takes
    return largest


def rounded(numbers: NDArray[Any], accumulator: Type, name: str) -> NDArray[Any]:
    """Return numbers as floats of the type that sums them."""
    if not largest_magnitude(numbers) < (_FLOAT32_OVERFLOW if accumulator == F32 else np.inf):
        raise ValueError(
            f"{name} would overflow {accumulator}, which sums this image: pass dtype=float64"
        )
    return numbers.astype(accumulator)


def smooth_type(source: Type) -> Type:
    """Return the type of a weighted mean."""
    return F32 if source == BOOL else source


def fractional_type(source: Type) -> Type:
    """Return the type of a result that the image's own integers would ruin, like a derivative."""
    return source if is_float(source) else F32 if source.itemsize <= 2 else F64


def blank(type: Type) -> float:
    """What a pixel without a value holds, unless a no-data value is known."""
    return np.nan if is_float(type) else 0


def as_pixel(number: Any, type: Type) -> float | None:
    """A real number as a type holds it, if it does. A float may round, but not overflow."""
    if not is_float(type):
        least, most = bounds(type)
        return int(number) if least <= number <= most and not number % 1 else None
    if number != number or abs(number) == math.inf:
        return float(number)
    with np.errstate(over="ignore"):
        held = float(type.type(float(number))) if abs(number) < 2**1024 else math.inf
    return held if math.isfinite(held) else None
