"""What a correlation makes of a constant, such as a border, to the last bit."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray


def correlated(number: float, line: NDArray[Any]) -> float:
    """What a kernel's weighted sum comes to where every pixel is `number`."""
    if line.dtype.kind != "f":
        return number * int(line.sum())
    if number == 1:  # no product rounds
        return float(np.add.accumulate(line)[-1])
    total: Any = line.dtype.type(0)
    with np.errstate(all="ignore"):
        pixel = line.dtype.type(number)
        for weight in line[line != 0] if pixel else ():
            total = _fused_multiply_add(weight, pixel, total)
    return float(total)


def _fused_multiply_add(a: Any, b: Any, c: Any) -> Any:
    if not (np.isfinite(b) and np.isfinite(c)):
        return c if np.isfinite(b) else a * b + c
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    if abs(exact) >= 2**1024 - 2**970:
        return c.dtype.type(math.inf if exact > 0 else -math.inf)
    double = np.float64(float(exact))
    if c.dtype != double.dtype and exact != Fraction(double) and double.view(np.int64) % 2 == 0:
        # Round to odd, so that rounding again to float32 equals rounding once.
        double = np.nextafter(double, math.inf if exact > Fraction(double) else -math.inf)
    return c.dtype.type(double)
