"""Pictures for the eye: an image in colour, with the outlines of its objects."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.arguments import as_image
from vicinal._api.chains import with_metadata
from vicinal._api.choosing import where
from vicinal._api.composite import as_stored
from vicinal._api.joining import stack
from vicinal._api.keywords import ImageKeywords
from vicinal._api.lazy import LazyImage
from vicinal._api.meaning.values import check_same_grid
from vicinal._api.missing import COMPLETE
from vicinal._api.objects.label_shapes import boundaries
from vicinal._api.objects.measure import channels_beside, on_the_grid
from vicinal._api.palettes import LABEL_COLOURS, SHOWN_PERCENTILES, in_colour, plane_axes
from vicinal._api.tone.colour import ColourCall, ColourFunction
from vicinal._api.tone.contrast import lookup, rescale_intensity
from vicinal._compiler.ir import BOOL, U8
from vicinal._io.metadata import Band
from vicinal._kernels.numbers import is_float


def overlay(image: ArrayLike, labels: ArrayLike, **keywords: Unpack[ImageKeywords]) -> Any:
    """Draw the outlines of objects on their image, so that you can check a segmentation.

    Parameters
    ----------
    image
        A photograph in bytes keeps its colours. Any other image is stretched between its
        percentiles 0.1 and 99.9. Two channels show in green and magenta, and up to six in blue,
        green, red, magenta, cyan and yellow. Missing pixels are black.
    labels
        Labels or a mask, on the image's grid but without its channels. Each plane of a stack is
        outlined by itself.

    Returns
    -------
    image
        Bytes, with the shape of the labels and a last axis of red, green and blue. An outline is
        an object's own outermost pixels, in a colour that follows from its label.

    Examples
    --------
    >>> vc.overlay([[0, 4, 5, 4, 0]], [[0, 1, 1, 1, 0]])[0]
    array([[  0,   0,   0],
           [255, 221,   0],
           [255, 255, 255],
           [255, 221,   0],
           [  0,   0,   0]], dtype=uint8)
    """
    return _OVERLAY(labels, (as_image(image, "image"),), keywords)


def _overlay(call: ColourCall, image: LazyImage) -> LazyImage:
    if is_float(type := call.image.dtype):
        raise TypeError(f"labels must be integers or bool, not {type}: the image comes first")
    channels = [*channels_beside(call.image, call.taken(image), {**call.keywords}).values()]
    if channels[0].shape != call.image.shape or call.image.ndim < 2:
        raise ValueError(
            f"labels must have the image's shape {image.shape} without its channels, and at least "
            f"two axes, not the shape {call.image.shape}"
        )
    check_same_grid([call.given._metadata, channels[0]._metadata])
    labels = on_the_grid(call.image, channels[0]).filled(0)
    axes = plane_axes(labels._metadata, labels.ndim)
    depth = [a for a, axis in enumerate(labels._axes) if axis.role not in "TCS" and a not in axes]

    def stretched(channel: LazyImage) -> Any:
        own = as_stored(channel).astype(U8) if channel.dtype == BOOL else as_stored(channel)
        shown = None if channel.dtype == BOOL else SHOWN_PERCENTILES
        return rescale_intensity(own, percentiles=shown, dtype=U8, axes=(*depth, *axes))

    colours = in_colour(channels, image._metadata, stretched)
    is_edge = boundaries(labels, axes=axes)
    index = labels.astype(U8) if type == BOOL else (labels % len(LABEL_COLOURS)).astype(U8)
    drawn = [
        where(is_edge, lookup(index, np.resize(table, 256)), _plain(colour))
        for table, colour in zip(LABEL_COLOURS.T, colours, strict=True)
    ]
    bands = [Band(colour=name) for name in ("red", "green", "blue")]
    picture = stack([*map(_plain, drawn)], -1)._expr
    return call.cropped(call.coloured(picture, labels[..., None], labels.ndim, bands))


def _plain(image: LazyImage) -> LazyImage:
    return with_metadata(image.filled(0), None, COMPLETE)


_OVERLAY = ColourFunction("overlay", _overlay, image_name="labels")
