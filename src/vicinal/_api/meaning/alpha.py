"""A picture's alpha is no colour: blurs weigh by it, and other steps leave it as it was."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from vicinal._api.meaning.sources import Meant
from vicinal._compiler.ir import BOOL, F32, U8, Type
from vicinal._io.metadata import Metadata
from vicinal._kernels.numbers import bounds, is_float
from vicinal._ops.arithmetic import applied, divide, multiply, where
from vicinal._ops.elementwise import converted
from vicinal._ops.graph import Expr, Quantity
from vicinal._ops.indexing import last_along
from vicinal._ops.widening import exactly, retyped

_RESCALINGS = "astype", "multiply", "divide", "floor_divide", "left_shift", "right_shift"


def weighs(metadata: Metadata, quantity: Quantity) -> bool:
    """Whether a filter with such a result is to weigh an image's colours by its alpha.

    A GeoTIFF's alpha has become its mask, and premultiplied colours have been weighed already.
    """
    return quantity >= Quantity.LEVEL and not (metadata.is_on_ground or metadata.is_premultiplied)


def rescales(name: str, images: int) -> bool:
    """Whether arithmetic on so many images may be a change to another type's range of values."""
    return name in _RESCALINGS and images == 1


def kept(result: Meant, source: Meant, *, is_rescaled: bool = False) -> Meant:
    """Return a result with the alpha of its source, which has the same shape.

    An alpha is rescaled with the colours, as in `picture / 255`, until they return to their type.
    """
    pixels, metadata, validity = result
    if not metadata or metadata.alpha_axis is None or source.pixels.shape != pixels.shape:
        return result
    original = source.validity.opacity
    if original is None or original.shape != pixels.shape:
        original = source.pixels
    is_restored = pixels.dtype == original.dtype or source.pixels.dtype == BOOL
    if is_restored or not is_rescaled:
        alpha = original if is_restored else source.pixels
        alpha = (retyped if np.can_cast(alpha.dtype, pixels.dtype) else converted)(
            alpha, pixels.dtype
        )
        pixels = exactly("where", [metadata.alpha_channel, alpha, pixels], pixels.shape)
    return Meant(pixels, metadata, validity._replace(opacity=original))


def _opaque(image: Expr) -> float:
    return 1 if is_float(image.dtype) else bounds(image.dtype)[1]


def for_a_file(image: Meant, dtype: Type) -> Meant:
    """Return an image of bytes or words whose alpha spans that type, as it spanned its own.

    A mask becomes 0 and 255, so that its alpha keeps all its levels.
    """
    pixels, metadata, validity = image
    original = validity.opacity
    if not (metadata and original) or metadata.alpha_axis is None:
        return image
    if original.shape != pixels.shape or pixels.dtype == original.dtype:
        return image
    factor = bounds(dtype)[1] / _opaque(original)
    alpha = converted(multiply(converted(original, F32), factor), dtype)
    colours = where(pixels, np.array(255, U8), 0) if pixels.dtype == BOOL else pixels
    return image._replace(pixels=where(metadata.alpha_channel, alpha, colours))


def straightened(image: Meant) -> Meant:
    """Return an image whose colours are no longer multiplied by its alpha."""
    pixels, metadata, validity = image
    assert metadata
    metadata = replace(metadata, is_premultiplied=False)
    if metadata.bands[-1].colour != "alpha" or (axis := metadata.band_axis) is None:
        return Meant(pixels, metadata, validity)
    values = converted(pixels, np.promote_types(pixels.dtype, F32))
    alpha = last_along(values, axis)
    colours = where(
        applied("greater", alpha, 0), divide(multiply(values, _opaque(pixels)), alpha), 0
    )
    straight = where(metadata.alpha_channel, pixels, converted(colours, pixels.dtype))
    return Meant(straight, metadata, validity.of(validity.valid))
