"""OpenCV's thresholds, with its own rounding and its own triangle."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vicinal as vc
from vicinal import LazyImage
from vicinal._api.compat import (
    U8,
    U16,
    Type,
    bounds,
    derived,
    is_float,
    pixel_type,
    real_number,
    whole_number,
)
from vicinal.opencv._calls import as_image, or_else_opencv, run
from vicinal.opencv._constants import (
    ADAPTIVE_THRESH_GAUSSIAN_C,
    ADAPTIVE_THRESH_MEAN_C,
    THRESH_BINARY,
    THRESH_BINARY_INV,
    THRESH_DRYRUN,
    THRESH_MASK,
    THRESH_OTSU,
    THRESH_TOZERO_INV,
    THRESH_TRIANGLE,
    THRESH_TRUNC,
)
from vicinal.opencv._shapes import getGaussianKernel
from vicinal.opencv._tone import plane_of


@or_else_opencv
def threshold(
    src: Any, thresh: float, maxval: float, type: int, dst: Any = None
) -> tuple[float, Any]:
    """The threshold that was used, and the result.

    >>> threshold(np.uint8([[10, 12, 90]]), 0, 255, THRESH_BINARY | THRESH_OTSU)
    (12.0, array([[  0,   0, 255]], dtype=uint8))
    """
    kind, choice = whole_number(type, "type") & THRESH_MASK, type & ~(THRESH_MASK | THRESH_DRYRUN)
    if kind > THRESH_TOZERO_INV or choice not in (0, THRESH_OTSU, THRESH_TRIANGLE):
        raise ValueError(
            f"type must be one such as THRESH_BINARY, perhaps with THRESH_OTSU, not {type}"
        )
    image, level = as_image(src, "src"), real_number(thresh, "thresh")
    dtype = pixel_type(image.dtype, "src")
    if choice:
        if dtype not in (U8, U16) or len(image.shape) != 2:
            raise ValueError("src must be one channel of uint8 or uint16, to choose a threshold")
        values = bounds(dtype)[1] + 1
        level = (_otsu if choice == THRESH_OTSU else _triangle)(
            vc.histogram(image, values, (0, values))[0]
        )
    elif not is_float(dtype):
        level = math.floor(level)
    if type & THRESH_DRYRUN:
        return float(level), dst
    return float(level), run(_thresholded, src, dst, -1, level, real_number(maxval, "maxval"), kind)


def _held(number: float, type: Type) -> Any:
    with np.errstate(over="ignore"):
        return type.type(number if is_float(type) else np.clip(round(number), *bounds(type)))


def _thresholded(image: LazyImage, dtype: Type, level: float, maxval: float, kind: int) -> Any:
    is_inverse = kind in (THRESH_BINARY_INV, THRESH_TOZERO_INV)
    is_chosen = image <= level if is_inverse else image > level  # a NaN is neither
    if kind == THRESH_TRUNC:
        return vc.where(is_chosen, derived(_held, level, dtype), image)
    is_binary = kind in (THRESH_BINARY, THRESH_BINARY_INV)
    return vc.where(is_chosen, derived(_held, maxval, dtype) if is_binary else image, dtype.type(0))


@or_else_opencv
def adaptiveThreshold(
    src: Any,
    maxValue: float,
    adaptiveMethod: int,
    thresholdType: int,
    blockSize: int,
    C: float,
    dst: Any = None,
) -> Any:
    """Compare each byte with the mean around it, less C. The mean is plain or Gaussian.

    >>> adaptiveThreshold(np.uint8([[10, 30, 10, 100]]), 255, 0, THRESH_BINARY, 3, 0)
    array([[  0, 255,   0, 255]], dtype=uint8)
    """
    if whole_number(blockSize, "blockSize") < 3 or blockSize % 2 == 0:
        raise ValueError(f"blockSize must be odd and at least 3, not {blockSize}")
    if adaptiveMethod not in (ADAPTIVE_THRESH_MEAN_C, ADAPTIVE_THRESH_GAUSSIAN_C):
        raise ValueError(
            f"adaptiveMethod must be one such as ADAPTIVE_THRESH_MEAN_C, not {adaptiveMethod}"
        )
    if thresholdType not in (THRESH_BINARY, THRESH_BINARY_INV):
        raise ValueError(
            f"thresholdType must be THRESH_BINARY or THRESH_BINARY_INV, not {thresholdType}"
        )
    whole = (math.floor if thresholdType else math.ceil)(min(max(real_number(C, "C"), -256), 256))
    own = adaptiveMethod, blockSize, -whole, real_number(maxValue, "maxValue"), thresholdType
    return run(_adapted, plane_of(src, U8), dst, -1, *own)


def _adapted(
    image: LazyImage, dtype: Type, method: int, side: int, level: int, maxval: float, kind: int
) -> Any:
    if method == ADAPTIVE_THRESH_MEAN_C:
        mean = vc.box_mean(image, side, mode="nearest")
    else:
        mean = vc.separable(image, getGaussianKernel(int(side), 0).ravel(), mode="nearest")
    return _thresholded(image - mean, dtype, level, maxval, kind)


def _otsu(counts: NDArray[np.int64]) -> int:
    """Return Otsu's threshold in float64, as OpenCV does. A constant image gives 0."""
    below = np.cumsum(counts, dtype=float)
    moment = np.cumsum(counts * np.arange(len(counts)), dtype=float)
    both = below * (below[-1] - below)
    between = (moment * below[-1] - moment[-1] * below) ** 2 / np.maximum(both, 1)
    return int(np.argmax(between * (both > 0)))


def _triangle(counts: NDArray[np.int64]) -> int:
    """Return OpenCV's triangle threshold, whose line starts a bin outside the pixels' range."""
    last, peak, used = len(counts) - 1, int(np.argmax(counts)), np.flatnonzero(counts)
    low, high = max(used[0] - 1, 0), min(used[-1] + 1, last)
    if is_flipped := peak - low < high - peak:
        counts, low, peak = counts[::-1], last - high, last - peak
    bins = np.arange(low + 1, peak + 1)
    gaps = np.append(0, counts[peak] * bins + (low - peak) * counts[bins])
    level = int(low + np.argmax(gaps)) - 1
    return last - level if is_flipped else level
