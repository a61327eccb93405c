"""OpenCV's morphology, whose dilation is not reflected, and its median."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vicinal as vc
from vicinal import LazyImage
from vicinal._api.compat import (
    MOST_ITERATIONS,
    Mask,
    Operation,
    Type,
    bounds,
    check_cells,
    is_float,
    whole_number,
)
from vicinal._records import frozen
from vicinal.opencv import _constants as cv
from vicinal.opencv._calls import CENTRE, anchor_in, keywords_for, matrix, or_else_opencv, run

_NEUTRAL = (sys.float_info.max,) * 4  # OpenCV's border for morphology, which never wins


@or_else_opencv
def erode(
    src: Any,
    kernel: Any,
    dst: Any = None,
    anchor: Any = CENTRE,
    iterations: int = 1,
    borderType: int = cv.BORDER_CONSTANT,
    borderValue: Any = None,
) -> Any:
    """The minimum over the non-zero cells of `kernel`, or of 3×3 for None.

    `borderValue` has a number for each channel. By default the pixels outside are left out.

    >>> erode(np.uint8([[5, 3, 8, 9]]), np.ones((1, 3)))
    array([[3, 3, 3, 8]], dtype=uint8)
    """
    rest = CENTRE if kernel is None else anchor, iterations, borderType, borderValue
    return run(_morphology, src, dst, -1, kernel, cv.MORPH_ERODE, *rest)


@or_else_opencv
def dilate(
    src: Any,
    kernel: Any,
    dst: Any = None,
    anchor: Any = CENTRE,
    iterations: int = 1,
    borderType: int = cv.BORDER_CONSTANT,
    borderValue: Any = None,
) -> Any:
    """The maximum over the same cells as `erode` reads.

    >>> dilate(np.uint8([[0, 0, 7, 0, 0]]), np.ones((1, 3)))
    array([[0, 7, 7, 7, 0]], dtype=uint8)
    """
    rest = CENTRE if kernel is None else anchor, iterations, borderType, borderValue
    return run(_morphology, src, dst, -1, kernel, cv.MORPH_DILATE, *rest)


@or_else_opencv
def morphologyEx(
    src: Any,
    op: int,
    kernel: Any,
    dst: Any = None,
    anchor: Any = CENTRE,
    iterations: int = 1,
    borderType: int = cv.BORDER_CONSTANT,
    borderValue: Any = None,
) -> Any:
    """The operation `op`, such as MORPH_OPEN, made of `erode` and `dilate`.

    >>> from vicinal import opencv as cv
    >>> morphologyEx(np.uint8([[0, 9, 0, 5, 5, 5]]), cv.MORPH_OPEN, np.ones((1, 3)))
    array([[0, 0, 0, 5, 5, 5]], dtype=uint8)
    """
    return run(_morphology, src, dst, -1, kernel, op, anchor, iterations, borderType, borderValue)


@or_else_opencv
def medianBlur(src: Any, ksize: int, dst: Any = None) -> Any:
    """The median over a square of odd side, with the edge repeated.

    >>> medianBlur(np.uint8([[1, 90, 2, 3]]), 3)
    array([[1, 2, 3, 3]], dtype=uint8)
    """
    return run(_median, src, dst, -1, ksize)


def _median(image: LazyImage, dtype: Type, ksize: Any) -> Any:
    check_cells(shape := (whole_number(ksize, "ksize"),) * 2, "ksize")
    if ksize % 2 == 0:
        raise ValueError(f"ksize must be odd, not {ksize}")
    return vc.median(image, shape, axes=(0, 1), mode="nearest")


@frozen
class _Structure:
    anchor: tuple[int, ...]
    mode: Any
    mask: Mask
    times: int
    outside: NDArray[Any] | None  # for each channel

    def reduce(self, image: LazyImage, operation: Operation) -> Any:
        type = image.dtype
        limits = (-(most := float(np.finfo(type).max)), most) if type.kind == "f" else _ends(type)
        if self.times == 0 or self.mask.size == 1:
            return image
        if self.outside is None:
            return self._reduce(image, operation, limits[operation == "min"])
        if (self.outside == self.outside[0]).all():
            return self._reduce(image, operation, self.outside[0].item())
        # A reduction is monotone in its border: each channel's lies between those of the two ends.
        low, high = (self._reduce(image, operation, end) for end in _ends(type))
        return np.minimum(np.maximum(self.outside, low), high)

    def _reduce(self, image: LazyImage, operation: Operation, outside: float) -> Any:
        mask, times = self.mask, self.times
        before, after = np.array(self.anchor), np.subtract(mask.shape, self.anchor) - 1
        footprint: Any = mask if mask.any() else np.arange(mask.size).reshape(mask.shape) == 0
        if mask.all() and self.mode in ("reflect", "mirror") and (before != after).any():
            # OpenCV repeats a rectangle by enlarging it, which differs at a reflected border.
            most = 2 * np.array(image.shape[:2])
            before = np.minimum(times * before, most)
            after = np.minimum(times * after, most)
            times = 1
            footprint = tuple((before + after + 1).tolist())
        keywords: dict[str, Any] = {
            "axes": (0, 1),
            "mode": self.mode,
            "cval": outside,
            "iterations": times,
        }
        if operation == "min":
            return vc.erode(image, footprint, anchor=before.tolist(), **keywords)
        turned = footprint if isinstance(footprint, tuple) else np.flip(footprint)
        return vc.dilate(image, turned, anchor=after.tolist(), **keywords)


def _ends(type: Type) -> tuple[float, float]:
    return (-np.inf, np.inf) if is_float(type) else bounds(type)


def _outside(image: LazyImage, value: Any) -> NDArray[Any] | None:
    """Return a border's value for each channel. As in OpenCV, those left out get 0."""
    values = np.ravel(_NEUTRAL if value is None else value).astype(float)
    if values.tolist() == list(_NEUTRAL):
        return None
    channels = image.shape[2] if len(image.shape) > 2 else 1
    values = np.pad(values, (0, channels))[:channels]
    if not is_float(image.dtype):
        values = np.nan_to_num(values).round().clip(*bounds(image.dtype))
    with np.errstate(all="ignore"):
        return values.astype(image.dtype)


def _morphology(
    image: LazyImage,
    dtype: Type,
    given: Any,
    op: Any,
    anchor: Any,
    iterations: Any,
    border: Any,
    value: Any,
) -> Any:
    cells = np.ones((3, 3)) if given is None or np.size(given) == 0 else matrix(given, "kernel")
    check_cells(cells.shape, "kernel")
    if not 0 <= (times := whole_number(iterations, "iterations")) <= MOST_ITERATIONS:
        raise ValueError(f"iterations must be from 0 to {MOST_ITERATIONS:,}, not {times}")
    anchor = anchor_in(cells.shape, anchor)
    mode = keywords_for(border or cv.BORDER_CONSTANT)["mode"]
    outside = _outside(image, value) if mode == "constant" else None
    kernel = _Structure(anchor, mode, cells != 0, times, outside)
    if op == cv.MORPH_HITMISS:
        return _hit_or_miss(image, kernel, cells)
    eroded, dilated = kernel.reduce(image, "min"), kernel.reduce(image, "max")
    opened, closed = kernel.reduce(eroded, "max"), kernel.reduce(dilated, "min")
    results = {
        cv.MORPH_ERODE: eroded,
        cv.MORPH_DILATE: dilated,
        cv.MORPH_OPEN: opened,
        cv.MORPH_CLOSE: closed,
        cv.MORPH_GRADIENT: vc.subtract(dilated, eroded),
        cv.MORPH_TOPHAT: vc.subtract(image, opened),
        cv.MORPH_BLACKHAT: vc.subtract(closed, image),
    }
    if whole_number(op, "op") not in results:
        raise ValueError(f"op must be an operation such as MORPH_OPEN, not {op}")
    return results[op]


def _hit_or_miss(image: LazyImage, kernel: _Structure, cells: NDArray[Any]) -> Any:
    """Cells of 1 must be set, and cells of −1 clear."""
    if not cells.any():
        return image
    inverse = ~image
    found = image | inverse
    for pixels, mask in ((image, cells == 1), (inverse, cells == -1)):
        if mask.any():
            found &= replace(kernel, mask=mask).reduce(pixels, "min")
    return found
