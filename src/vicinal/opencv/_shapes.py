"""OpenCV's weights and structuring elements."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._api.compat import check_cells, check_window, real_number, whole_number
from vicinal.opencv._calls import CENTRE, anchor_in, depth, or_else_opencv, pair
from vicinal.opencv._constants import (
    CV_32F,
    CV_64F,
    MORPH_CROSS,
    MORPH_DIAMOND,
    MORPH_ELLIPSE,
    MORPH_RECT,
)

_WITHOUT_SIGMA = {
    3: (1, 2, 1),
    5: (1, 4, 6, 4, 1),
    7: (2, 7, 14, 18, 14, 7, 2),
    9: (4, 13, 30, 51, 60, 51, 30, 13, 4),
}
_LONGEST_DERIVATIVE = 31


@or_else_opencv
def getGaussianKernel(ksize: int, sigma: float, ktype: int = CV_64F) -> NDArray[Any]:
    """A column of Gaussian weights. A sigma of 0 or less follows from the size.

    >>> getGaussianKernel(3, 0).ravel()
    array([0.25, 0.5 , 0.25])
    """
    check_window([side := whole_number(ksize, "ksize")], "ksize")
    if ktype not in (CV_32F, CV_64F):
        raise ValueError(f"ktype must be CV_32F or CV_64F, not {ktype}")
    x, sigma = np.arange(side) - (side - 1) / 2, real_number(sigma, "sigma")
    x[abs(x) < 1] = 0  # OpenCV gives both middle taps of an even size the peak
    if sigma <= 0 and side in _WITHOUT_SIGMA:
        bell = np.array(_WITHOUT_SIGMA[side])
    else:
        bell = np.exp(-0.5 * (x / (sigma if sigma > 0 else 0.15 * side + 0.35)) ** 2)
    column: NDArray[Any] = (bell / bell.sum())[:, None]
    return column.astype(depth(ktype, "ktype"))


def derivative(order: int, ksize: int) -> NDArray[np.int64]:
    """Sobel's weights: differences, smoothed by sums. A size of 1 does not smooth."""
    if ksize % 2 == 0 or not 1 <= ksize <= _LONGEST_DERIVATIVE:
        raise ValueError(f"ksize must be odd, from 1 to {_LONGEST_DERIVATIVE}, not {ksize}")
    if not 0 <= order < (side := 3 if ksize == 1 and order else ksize):
        raise ValueError(f"a derivative of order {order} does not fit a ksize of {ksize}")
    steps = [(-1, 1)] * order + [(1, 1)] * (side - 1 - order)
    return functools.reduce(np.convolve, steps, np.ones(1, np.int64))


@or_else_opencv
def getStructuringElement(shape: int, ksize: Any, anchor: Any = CENTRE) -> NDArray[np.uint8]:
    """A rectangle, a cross through `anchor`, an ellipse or a diamond, of size (width, height).

    >>> getStructuringElement(MORPH_ELLIPSE, (5, 3))
    array([[0, 0, 1, 0, 0],
           [1, 1, 1, 1, 1],
           [0, 0, 1, 0, 0]], dtype=uint8)
    """
    check_cells(sides := pair(ksize, "ksize"), "ksize")
    (y, x), (top, left) = np.indices(sides, sparse=True), anchor_in(sides, anchor)
    ry, rx = sides[0] // 2, sides[1] // 2
    if shape == MORPH_RECT:
        cells = np.ones(sides, bool)
    elif shape == MORPH_CROSS:
        cells = (y == top) | (x == left)
    elif shape == MORPH_ELLIPSE:
        share = (ry**2 - (y - ry) ** 2) * (1 / ry**2 if ry else 0)
        cells = abs(x - rx) <= np.rint(rx * np.sqrt(share))
    elif shape == MORPH_DIAMOND:
        cells = abs(x - rx) + abs(y - ry) <= ry
    else:
        raise ValueError(f"shape must be a shape such as MORPH_ELLIPSE, not {shape!r}")
    return cells.astype(np.uint8)
