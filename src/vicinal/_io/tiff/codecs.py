"""Decodes a strip or a tile as libtiff and GDAL do, where tifffile would do otherwise."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC

from vicinal._io.gdal import NEEDS_GDAL
from vicinal._io.tiff import geo
from vicinal._kernels.numbers import bounds

_JPEG = {COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG}


def may_have_lerc_mask(page: Any) -> bool:
    """Whether a page may keep its NaNs or its alpha in a mask of LERC's, which tifffile drops."""
    return page.compression == COMPRESSION.LERC and (
        page.dtype.kind == "f" or any(page.extrasamples)
    )


def decoder(page: Any) -> Callable[[bytes, int], NDArray[Any]]:
    """Return the function from a segment and its number to its depth, rows, columns and samples."""
    key = page.keyframe
    decode, options = key.decode, {}
    if key.compression in _JPEG:
        options = {"jpegtables": page.jpegtables, "jpegheader": key.jpegheader}
        if key.photometric == PHOTOMETRIC.MINISBLACK and key.shaped[-1] == 3 and not key.is_jfif:
            # These are three bands, which libjpeg would take for YCbCr and mix.
            unmixed = {"tables": page.jpegtables, "colorspace": "RGB", "outcolorspace": "RGB"}
            return lambda data, index: imagecodecs.jpeg_decode(data, **unmixed)[None]
    is_doubtful = may_have_lerc_mask(key)

    def segment(data: bytes, index: int) -> NDArray[Any]:
        if is_doubtful and imagecodecs.lerc_decode(data, masks=True)[1] is not None:
            raise ValueError(f"its missing pixels are in a mask of LERC's, and {NEEDS_GDAL}")
        pixels: NDArray[Any] = decode(data, index, **options)[0]
        return pixels

    return segment


def blank(page: Any) -> Any:
    """Return what a segment holds that was left out: the no-data value, as near as can be."""
    nodata = None if page.is_mask else geo.nodata_of(page.parent.pages.first)
    if nodata is None or (nodata != nodata and page.dtype.kind != "f"):
        return 0
    if page.dtype.kind != "f":
        least, most = bounds(page.dtype)
        return round(min(max(nodata, least), most))
    limit = float(np.finfo(page.dtype).max)
    return min(max(nodata, -limit), limit) if np.isfinite(float(nodata)) else nodata
