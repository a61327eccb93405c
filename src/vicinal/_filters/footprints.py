"""Common footprints, as boolean arrays."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._filters.keywords import LONGEST_SIDE, check_cells, check_window, whole_number


def disk(r: float | Sequence[float]) -> NDArray[np.bool_]:
    """The cells where Σ(x/r)² ≤ 1, in a square of side 2⌊r⌋ + 1. Two radii give an ellipse.

    >>> vc.disk((1, 2)).astype(int)
    array([[0, 0, 1, 0, 0],
           [1, 1, 1, 1, 1],
           [0, 0, 1, 0, 0]])
    """
    return _ellipsoid(r, 2)


def ball(r: float | Sequence[float]) -> NDArray[np.bool_]:
    """A `disk` on three axes. Three radii give an ellipsoid.

    >>> int(vc.ball(1).sum())
    7
    """
    return _ellipsoid(r, 3)


def diamond(r: int) -> NDArray[np.bool_]:
    """The cells within `r` steps of the centre, along rows and columns.

    >>> vc.diamond(1).astype(int)
    array([[0, 1, 0],
           [1, 1, 1],
           [0, 1, 0]])
    """
    steps = math.floor(_radius(r))
    check_cells((2 * steps + 1,) * 2, "a diamond")
    distances = np.abs(np.arange(-steps, steps + 1))
    return distances[:, None] <= steps - distances


def line(length: int, angle: float = 0) -> NDArray[np.bool_]:
    """`length` cells in a straight line, at `angle` degrees anticlockwise from a row.

    The line passes through the default anchor.

    >>> vc.line(3, 45).astype(int)
    array([[0, 0, 1],
           [0, 1, 0],
           [1, 0, 0]])
    """
    length, radians = whole_number(length, "length"), math.radians(_real(angle, "angle") % 180)
    check_window((length,), "length")
    direction = np.array([-math.sin(radians), math.cos(radians)])
    direction /= direction[np.abs(direction).argmax()]
    # Rounding twice keeps a half step the same whichever side of it the sine's error falls.
    cells = np.outer(np.arange(length) - length // 2, direction).round(9).round().astype(int)
    before, after = -cells.min(axis=0), cells.max(axis=0)
    shape = np.maximum(2 * before, 2 * after + 1)
    check_cells(shape.tolist(), "a line")
    mask = np.zeros(shape, bool)
    mask[tuple((cells + shape // 2).T)] = True
    return mask


def _real(value: Any, name: str) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not -1e300 < value < 1e300:  # type: ignore[operator]
        raise ValueError(f"{name} must be finite, not {value}")
    return float(value)


def _radius(r: Any) -> float:
    if not 0 <= (radius := _real(r, "r")) < (LONGEST_SIDE + 1) / 2:
        raise ValueError(f"r must be from 0 to {LONGEST_SIDE // 2:,}, not {r}")
    return radius


def _ellipsoid(r: Any, ndim: int) -> NDArray[np.bool_]:
    radii = [_radius(radius) for radius in (r if np.ndim(r) else [np.asarray(r).item()] * ndim)]
    if len(radii) != ndim:
        raise ValueError(f"r must be one radius or {ndim}, not {len(radii)}")
    check_cells([2 * int(radius) + 1 for radius in radii], "a footprint")
    axes = np.ix_(*(np.arange(-int(radius), int(radius) + 1) for radius in radii))
    scales = [max(radius, 1.0) for radius in radii]  # below 1 there is only x = 0
    distances = np.sum(
        np.broadcast_arrays(*((x / s) ** 2 for x, s in zip(axes, scales, strict=True))), axis=0
    )
    mask: NDArray[np.bool_] = distances <= 1
    # Cells such as (5, 12) at radius 13 lie right on the surface: no rounding may decide them.
    for cell in np.argwhere(np.abs(distances - 1) < 1e-12).tolist():
        terms = (
            Fraction(i - int(radius)) / Fraction(s)
            for i, radius, s in zip(cell, radii, scales, strict=True)
        )
        mask[tuple(cell)] = sum(term**2 for term in terms) <= 1
    return mask
