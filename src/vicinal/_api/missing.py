"""Which pixels of an image are missing, and what they hold when it is computed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from vicinal._api.checks import pixel_value
from vicinal._compiler.ir import BOOL, Type
from vicinal._interop.arrays import as_numpy, is_dask
from vicinal._kernels.numbers import is_float
from vicinal._ops.elementwise import both, differs, negated, numbers_among, substituted
from vicinal._ops.graph import Expr
from vicinal._ops.indexing import broadcast, broadcasts
from vicinal._ops.numbers import as_pixel, blank


class Validity(NamedTuple):
    """What travels beside an image's pixels. Under a missing one, they may hold anything."""

    valid: Expr | None = None  # None if no pixel is missing
    nodata: float | None = None
    source: Type | None = None  # the type that `nodata` was given for
    is_masked_array: bool = False  # one went in, so one comes out
    is_marked: bool = False  # the missing pixels already hold what they are to show
    opacity: Expr | None = (
        None  # the picture whose alpha it has, which a mask is too coarse to hold
    )

    def narrowed(self, image: Expr, nodata: Any, mask: Expr | None) -> Validity:
        """Return the validity less the pixels that the keywords `nodata` and `mask` mark."""
        known = self
        if mask is not None:
            fitted = _fitted(mask, image.shape)
            known = known.of(
                both(known.valid, fitted) if known.valid else numbers_among(image, fitted)
            )
        if nodata is not None:
            value = pixel_value(nodata, image.dtype, "nodata")
            valid = both(known.valid, differs(image, value))
            is_marked = known.valid is None
            known = known._replace(
                valid=valid, nodata=value, source=image.dtype, is_marked=is_marked
            )
        return known

    def of(self, valid: Expr | None) -> Validity:
        """Return the validity of a new image that is made from this one."""
        return self._replace(valid=valid, is_marked=False)

    def nodata_in(self, dtype: Type) -> float | None:
        """The value that marks a missing pixel of this type, if there is one."""
        if self.nodata is None or self.source is None or (dtype == BOOL != self.source):
            held = None
        elif is_float(dtype) and not is_float(self.source):
            held = np.nan
        else:
            held = as_pixel(self.nodata, dtype)
        return np.nan if held is None and is_float(dtype) else held

    def marked(self, image: Expr) -> Expr:
        """The image as `compute` gives it."""
        if self.is_marked:
            return image
        value = self.nodata_in(image.dtype)
        return substituted(image, self.valid, blank(image.dtype) if value is None else value)

    def outputs(self, image: Expr) -> list[Expr]:
        """What to compute for a result: its pixels, and the mask if it is to have one."""
        masks = [negated(self.valid)] if self.valid and self.is_masked_array else []
        return [self.marked(image), *masks]

    def result(self, arrays: Iterator[Any]) -> Any:
        """The result, from the arrays that `outputs` gave."""
        pixels = next(arrays)
        if not self.is_masked_array:
            return pixels
        mask = next(arrays) if self.valid else np.ma.nomask
        if is_dask(pixels):
            import dask.array

            return dask.array.ma.masked_array(pixels, mask, self.nodata_in(pixels.dtype))
        pixels, mask = as_numpy(pixels, "image"), as_numpy(mask, "mask")
        return np.ma.MaskedArray(pixels, mask, fill_value=self.nodata_in(pixels.dtype))


COMPLETE = Validity()


def joined(operands: Sequence[Validity], valid: Expr | None) -> Validity:
    """Return the validity of arithmetic on several images. The first no-data value counts."""
    first = next((each for each in operands if each.nodata is not None), COMPLETE)
    is_masked_array = any(each.is_masked_array for each in operands)
    return Validity(valid, first.nodata, first.source, is_masked_array)


def is_masked_array(array: Any) -> bool:
    """NumPy's, or a Dask array of them."""
    return isinstance(array._meta if is_dask(array) else array, np.ma.MaskedArray)


def fill_value_of(array: Any) -> float | None:
    """Return the fill value that a masked array has been given, and None for NumPy's default."""
    example = array._meta if is_dask(array) else array
    given, default = np.asarray(example.fill_value)[()], np.ma.default_fill_value(example)
    if isinstance(default, bytes):  # NumPy has no default for bfloat16
        is_default = given.dtype != example.dtype
    else:
        with np.errstate(over="ignore"):
            is_default = given in (default, np.array(default).astype(example.dtype))
    return None if is_default else as_pixel(given.item(), example.dtype)


def parts_of(array: Any) -> list[Any]:
    """A masked array's pixels, and its mask unless it has none."""
    if is_dask(array):
        import dask.array

        return [dask.array.ma.getdata(array), dask.array.ma.getmaskarray(array)]
    pixels, mask = np.asarray(np.ma.getdata(array)), np.ma.getmask(array)
    return [pixels] if mask is np.ma.nomask else [pixels, np.asarray(mask)]


def _fitted(mask: Expr, shape: tuple[int, ...]) -> Expr:
    if mask.dtype != BOOL:
        raise TypeError(f"mask must be bool, and true where a pixel is valid, not {mask.dtype}")
    if not broadcasts(mask.shape, shape):
        advice = ": add an axis for the channels, as in mask[..., None]"
        raise ValueError(
            f"mask has the shape {mask.shape}, which does not broadcast to the image's {shape}"
            + advice * (mask.shape == shape[:-1])
        )
    return broadcast(mask, shape)
