"""OpenCV's bilateral filter, and its Canny, which compares whole numbers in four directions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import vicinal as vc
from vicinal import LazyImage
from vicinal._api.compat import U8, Type, real_number, taxicab_bilateral, whole_number
from vicinal.opencv._calls import keywords_for, or_else_opencv, run
from vicinal.opencv._constants import BORDER_DEFAULT, BORDER_REPLICATE, CV_16S
from vicinal.opencv._linear import Sobel

_LEAST_SIGMA = 1e-6
_SHIFT = 15
_TAN_22 = round(math.tan(math.pi / 8) * 2**_SHIFT)


@or_else_opencv
def bilateralFilter(
    src: Any,
    d: int,
    sigmaColor: float,
    sigmaSpace: float,
    dst: Any = None,
    borderType: int = BORDER_DEFAULT,
) -> Any:
    """A mean of the neighbours that are alike, over a disk of diameter `d`, or of 3·sigmaSpace.

    >>> bilateralFilter(np.uint8([[10, 14, 10, 200, 204, 200]]), 3, 10, 1)
    array([[ 11,  13,  11, 201, 203, 201]], dtype=uint8)
    """
    of_range, spatial = real_number(sigmaColor, "sigmaColor"), real_number(sigmaSpace, "sigmaSpace")
    radius = max(d // 2 if whole_number(d, "d") > 0 else round(1.5 * spatial), 1)
    return run(
        _bilateral, src, dst, -1, spatial, of_range, radius, keywords_for(borderType)["mode"]
    )


def _bilateral(
    image: LazyImage, dtype: Type, spatial: float, of_range: float, radius: int, mode: str
) -> Any:
    if min(spatial, of_range) <= _LEAST_SIGMA:
        return image
    channel_axis = 2 if image.ndim == 3 else None
    return taxicab_bilateral(image, spatial, of_range, radius, mode=mode, channel_axis=channel_axis)


@or_else_opencv
def Canny(
    image: Any,
    threshold1: Any,
    threshold2: Any,
    edges: Any = None,
    apertureSize: int = 3,
    L2gradient: bool = False,
) -> Any:
    """Thin edges of a uint8 image, as 255. It does not smooth, and takes the steepest channel.

    >>> Canny(np.uint8([[0, 0, 40, 90, 90]]), 100, 200)
    array([[  0,   0, 255,   0,   0]], dtype=uint8)
    """
    if whole_number(apertureSize, "apertureSize") not in (3, 5, 7):
        raise ValueError(f"apertureSize must be 3, 5 or 7, not {apertureSize}")
    scale = 1 / 16 if apertureSize == 7 else 1  # so that a derivative fits 16 bits
    levels = sorted(scale * real_number(each, "a threshold") for each in (threshold1, threshold2))
    if L2gradient:
        levels = [min(each, 2**15 - 1) ** 2 if each > 0 else each for each in levels]
    own = apertureSize, scale, bool(L2gradient), *map(math.floor, levels)
    return run(_edges, image, edges, -1, *own, channels=1)


@vc.stencil
def _steepest(*slopes: Any, is_squared: bool) -> Any:
    """Return dx and dy of the first channel that is steepest, and its steepness."""
    best: list[Any] = []
    for across, down in zip(slopes[::2], slopes[1::2], strict=True):
        dx, dy = across[0, 0], down[0, 0]
        x, y = dx.astype(np.int32), dy.astype(np.int32)
        own = [dx, dy, x * x + y * y if is_squared else abs(x) + abs(y)]
        best = (
            [vc.where(own[2] > best[2], *pair) for pair in zip(own, best, strict=True)]
            if best
            else own
        )
    return best


@vc.stencil
def _crests(across: Any, down: Any, m: Any, low: int, high: int) -> Any:
    """1 on a weak edge, and 2 on a strong one."""
    dx, dy, here = across[0, 0].astype(np.int32), down[0, 0].astype(np.int32), m[0, 0]
    rise, flat = abs(dy) << _SHIFT, abs(dx) * _TAN_22
    is_falling = (dx ^ dy) < 0
    diagonal = np.maximum(*(vc.where(is_falling, m[y, -y], m[y, y]) for y in (-1, 1)))
    is_crest = vc.where(
        rise < flat,
        (here > m[0, -1]) & (here >= m[0, 1]),
        vc.where(
            rise > flat + (abs(dx) << _SHIFT + 1),
            (here > m[-1, 0]) & (here >= m[1, 0]),
            here > diagonal,
        ),
    )
    return (is_crest & (here > low)).astype(U8) + (is_crest & (here > high)).astype(U8)


def _edges(
    image: LazyImage, dtype: Type, size: int, scale: float, is_squared: bool, *levels: int
) -> Any:
    if image.dtype != U8 or image.shape[2:] > (4,):
        raise ValueError(
            f"image must be uint8 with at most 4 channels, not {image.dtype} of {image.shape}"
        )
    channels = [image[..., i] for i in range(image.shape[2])] if image.ndim == 3 else [image]
    slopes = [
        Sobel(channel, CV_16S, 1 - dy, dy, None, size, scale, 0, BORDER_REPLICATE)
        for channel in channels
        for dy in (0, 1)
    ]
    *steepest, steepness = _steepest(*slopes, is_squared=is_squared)
    low, high = (np.int32(np.clip(each, -1, 2**31 - 1)) for each in levels)
    crests = _crests(
        *(steepest if image.ndim == 3 else slopes), steepness, low, high, mode="constant"
    )
    return vc.hysteresis(crests, 0, 1, connectivity=2).astype(U8) * 255
