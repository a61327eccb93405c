"""OpenCV's tables, equalisations and template matching."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import vicinal as vc
from vicinal import LazyImage
from vicinal._api.compat import (
    F32,
    F64,
    U8,
    U16,
    Type,
    as_numpy,
    clahe_by_value,
    pixel_type,
    real_number,
    whole_number,
)
from vicinal.opencv._calls import as_image, or_else_opencv, pair, run
from vicinal.opencv._constants import TM_CCOEFF, TM_CCOEFF_NORMED, TM_CCORR, TM_SQDIFF_NORMED


def plane_of(src: Any, *types: Type) -> Any:
    """Return an image that has one channel of one of some types."""
    image = as_image(src, "src")
    if pixel_type(image.dtype, "src") not in types or len(image.shape) != 2:
        raise ValueError(f"src must be one channel of {' or '.join(map(str, types))}")
    return image


@or_else_opencv
def LUT(src: Any, lut: Any, dst: Any = None) -> Any:
    """Look each byte up in a table of 256 entries, which may have a channel for each of its own.

    >>> LUT(np.uint8([[0, 200]]), np.arange(256, dtype=np.uint8)[::-1])
    array([[255,  55]], dtype=uint8)
    """
    image, table = as_image(src, "src"), as_numpy(lut, "lut")
    if pixel_type(image.dtype, "src") != U8:
        raise ValueError(f"src must be uint8, not {image.dtype}")
    channels = table.shape[2] if table.ndim == 3 else 1
    if table.size != 256 * channels or channels not in (1, *image.shape[2:]):
        raise ValueError(
            f"lut must have 256 entries, in one channel or those of src, not {table.shape}"
        )
    return run(_looked_up, image, dst, -1, natural=lambda _: table.dtype, arrays=[table.ravel()])


def _looked_up(image: LazyImage, dtype: Type, table: LazyImage) -> Any:
    channels = len(table) // 256
    return vc.lookup(
        image if channels == 1 else image * channels + np.arange(channels, dtype=U8), table
    )


@or_else_opencv
def equalizeHist(src: Any, dst: Any = None) -> Any:
    """Spread the values of bytes evenly, with the darkest at 0.

    >>> equalizeHist(np.uint8([[10, 11, 11, 200]]))
    array([[  0, 170, 170, 255]], dtype=uint8)
    """
    reached = np.cumsum(vc.histogram(image := plane_of(src, U8), 256, (0, 256))[0])
    above = (reached - reached[np.argmax(reached > 0)]).clip(0).astype(F32)
    table = np.rint(above * (F32.type(255) / above[-1])) if above[-1] else np.arange(256)
    return LUT(image, table.astype(U8), dst)


class CLAHE:
    """The settings of a contrast-limited adaptive histogram equalisation."""

    def __init__(self, clipLimit: float, tileGridSize: Any) -> None:
        self.setClipLimit(clipLimit)
        self.setTilesGridSize(tileGridSize)

    def getClipLimit(self) -> float:
        return self._clip

    def setClipLimit(self, clipLimit: float) -> None:
        self._clip = real_number(clipLimit, "clipLimit")

    def getTilesGridSize(self) -> tuple[int, int]:
        return self._grid[::-1]

    def setTilesGridSize(self, tileGridSize: Any) -> None:
        self._grid = pair(tileGridSize, "tileGridSize")

    def collectGarbage(self) -> None:
        """Do nothing, since it keeps no memory between calls."""

    @or_else_opencv
    def apply(self, src: Any, dst: Any = None) -> Any:
        """Equalise one channel of uint8 or uint16."""
        if min(self._grid) < 1:
            raise ValueError(f"tileGridSize must be at least 1, not {self.getTilesGridSize()}")
        clip = self._clip if self._clip > 0 else 2.0**16
        return run(_equalised, plane_of(src, U8, U16), dst, -1, self._grid, clip)


def _equalised(image: LazyImage, dtype: Type, grid: tuple[int, int], clip: float) -> Any:
    """Return OpenCV's CLAHE of a plane.

    Unless both sides are whole tiles, OpenCV mirrors the image out along both.
    """
    (height, width), grid = map(int, image.shape), (int(grid[0]), int(grid[1]))
    tile = height // grid[0], width // grid[1]
    if height % grid[0] or width % grid[1]:
        tile = tile[0] + 1, tile[1] + 1
        image = vc.affine(image, np.eye(2, 3), np.multiply(tile, grid).tolist(), mode="mirror")
    return clahe_by_value(image, tile, clip)[:height, :width]


@or_else_opencv
def createCLAHE(clipLimit: float = 40.0, tileGridSize: Any = (8, 8)) -> CLAHE:
    """Make an object whose `apply` equalises an image by a grid of so many tiles.

    >>> createCLAHE(64, (1, 1)).apply(np.uint8([[10, 11, 12, 13]]))
    array([[ 64, 128, 191, 255]], dtype=uint8)
    """
    return CLAHE(clipLimit, tileGridSize)


@or_else_opencv
def matchTemplate(image: Any, templ: Any, method: int, result: Any = None, mask: Any = None) -> Any:
    """Score each place of a template, by any of the six methods. The channels count together.

    >>> matchTemplate(np.uint8([[5, 9, 5, 1]]), np.uint8([[9, 5]]), 0).round()
    array([[32.,  0., 32.]], dtype=float32)
    """
    src, pattern = as_image(image, "image"), as_image(templ, "templ")
    if mask is not None:
        raise ValueError("matchTemplate takes a mask only if OpenCV is installed")
    if not 0 <= whole_number(method, "method") <= TM_CCOEFF_NORMED:
        raise ValueError(f"method must be one such as TM_CCOEFF_NORMED, not {method}")
    types = {pixel_type(each.dtype, "image") for each in (src, pattern)}
    if types not in ({U8}, {F32}) or src.shape[2:] != pattern.shape[2:]:
        raise ValueError(
            "image and templ must both be uint8 or both float32, with the same channels"
        )
    if min(np.subtract(src.shape, pattern.shape)) < 0 <= min(np.subtract(pattern.shape, src.shape)):
        src, pattern = pattern, src
    height, width = (n - side + 1 for n, side in zip(src.shape[:2], pattern.shape, strict=False))
    if min(height, width) < 1:
        raise ValueError(f"templ has the shape {pattern.shape}, and so does not fit in {src.shape}")
    own: dict[str, Any] = {
        "natural": lambda _: F32,
        "sides": lambda *_: (height, width),
        "channels": 1,
    }
    return run(_scores, src, result, -1, int(method), arrays=[pattern], **own)


def _scores(image: LazyImage, dtype: Type, method: int, pattern: LazyImage) -> Any:
    """Every method follows from the correlation, and the means and variances on both sides."""
    sides, method = tuple(map(int, pattern.shape[:2])), int(method)
    along: dict[str, Any] = {"axes": (0, 1)}
    correlation = vc.match_template(image, pattern, **along)
    fitting = np.s_[: correlation.shape[0], : correlation.shape[1]]
    window: dict[str, Any] = along | {"anchor": 0, "dtype": F64, "roi": fitting}
    pattern = pattern.astype(F64)
    mean, own_mean = vc.box_mean(image, sides, **window), pattern.mean((0, 1), keepdims=True)
    spread, own_spread = vc.local_std(image, sides, **window), pattern.std((0, 1), keepdims=True)
    terms = [correlation * spread * own_spread, spread**2, own_spread**2]
    if method < TM_CCOEFF:
        terms = [*map(np.add, terms, (mean * own_mean, mean**2, own_mean**2))]
    product, square, own_square = (
        sum(t[..., c] for c in range(t.shape[2])) if t.ndim > 2 else t for t in terms
    )
    score: Any = product if method >= TM_CCORR else np.maximum(square + own_square - 2 * product, 0)
    if not method % 2:
        return (score * math.prod(sides)).astype(F32)
    norm = np.sqrt(square * own_square)
    # Where a norm is 0, OpenCV gives the worst score, but 1 for a flat template's coefficient.
    unknown = (own_square == 0) if method == TM_CCOEFF_NORMED else float(method == TM_SQDIFF_NORMED)
    return vc.where(norm == 0, unknown, (score / norm).clip(-1, 1)).astype(F32)
