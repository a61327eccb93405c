"""Changes of colour space, and the separation of stains."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._api.chains import History, extended
from vicinal._api.checks import finite_numbers
from vicinal._api.composite import Composite, PixelCall
from vicinal._api.joining import concatenate
from vicinal._api.keywords import Call, ImageKeywords
from vicinal._api.lazy import LazyImage, on_host
from vicinal._api.meaning.sources import Meant
from vicinal._api.tone.spaces import (
    SPACES,
    Channels,
    amounts,
    converted_between,
    possible_lab,
    unmixing,
)
from vicinal._compiler.ir import Type
from vicinal._io.advice import AdviceError, Fix
from vicinal._io.axes import lettered
from vicinal._io.metadata import Band, Metadata
from vicinal._kernels.numbers import bounds, float_accumulator, is_float
from vicinal._ops.channels import across_channels, channels_of
from vicinal._ops.elementwise import both, converted
from vicinal._ops.graph import Expr, Quantity
from vicinal._ops.indexing import broadcast
from vicinal._ops.numbers import fractional_type

SpaceName: TypeAlias = Literal["rgb", "linear", "gray", "hsv", "lab", "ycbcr", "hed"]


def convert_color(
    image: ArrayLike, source: SpaceName, target: SpaceName, **keywords: Unpack[ImageKeywords]
) -> Any:
    """Convert an image from one colour space to another, with scikit-image's values.

    Parameters
    ----------
    image
        Its channels are the last axis, unless its metadata or `channel_axis` names another.
        Integers span their type, and floats 0 to 1, but Lab and YCbCr have scales of their own.
        A picture's alpha is dropped.
    source, target
        "rgb" for sRGB, "linear" for sRGB without its gamma, "gray", "hsv", "lab", "ycbcr", or
        "hed" for haematoxylin, eosin and DAB.

    Returns
    -------
    image
        It is a float, unless `dtype` says otherwise. "gray" keeps the input's type, and has no axis
        of channels. A pixel is missing if any of its channels was.

    Examples
    --------
    >>> vc.convert_color(np.uint8([[255, 0, 0], [9, 9, 9]]), "rgb", "gray")
    array([54,  9], dtype=uint8)
    >>> vc.convert_color(np.uint8([255, 0, 0]), "rgb", "lab").round(2)
    array([53.24, 80.09, 67.2 ], dtype=float32)
    """
    return _CONVERT(image, (source, target), keywords)


def unmix(image: ArrayLike, stains: ArrayLike, **keywords: Unpack[ImageKeywords]) -> Any:
    """Separate the stains of a bright-field image (Ruifrok and Johnston 2001).

    Parameters
    ----------
    image
        An RGB image, as `convert_color` takes it.
    stains
        A row for each of one to three stains, with its optical density in red, green and blue.

    Returns
    -------
    image
        It has a channel of floats for each stain, on the scale of scikit-image's `separate_stains`.
        For one or two stains, the amounts are those that fit best.

    Examples
    --------
    >>> haematoxylin, dab = [0.65, 0.70, 0.29], [0.27, 0.57, 0.78]
    >>> vc.unmix(np.uint8([[150, 90, 60]]), [haematoxylin, dab]).round(3)
    array([[0.002, 0.133]], dtype=float32)
    """
    vectors = finite_numbers(on_host(stains, "stains"), "stains")
    if vectors.ndim != 2 or vectors.shape[1] != 3 or not 1 <= len(vectors) <= 3:
        raise ValueError(
            f"stains must have 1 to 3 rows of 3 numbers, not the shape {vectors.shape}"
        )
    if np.linalg.matrix_rank(vectors, rtol=1e-6) < len(vectors):
        raise ValueError("stains must differ in colour, but one is zero or a mixture of the others")
    return _UNMIX(image, (tuple(unmixing(vectors).ravel().tolist()),), keywords)


def by_pixel(
    function: Callable[..., Channels],
    image: Expr,
    axis: int,
    dtype: Type,
    numbers: NDArray[Any] | None = None,
) -> Expr:
    """Return the channels that a function of lazy images makes of an image's, and of numbers."""

    def of_exprs(channels: Sequence[Expr], numbers: Sequence[Expr]) -> list[Expr]:
        given = (LazyImage._of(e.shape, Meant(e, None), History()) for e in (*channels, *numbers))
        return [converted(each._expr, dtype) for each in function(*given)]

    return across_channels(of_exprs, image, axis, numbers)


class ColourCall(PixelCall):
    """One call, which finds the image's colours, and describes the channels that come of them."""

    def colours(self, source: str) -> tuple[LazyImage, int]:
        """Return the channels of a space in their order, and their axis."""
        image, known = self.image, self.given._metadata
        if source == "gray":
            given = self.keywords.get("channel_axis")
            if known and known.alpha_axis is not None and image.shape[known.alpha_axis] == 2:
                return image[*[slice(None)] * known.alpha_axis, :1], known.alpha_axis
            axis = Call(image[None]._expr, {}).axis(-1 if given is None else given, "channel_axis")
            return image[*[slice(None)] * axis, None], axis
        named, roles = self.call.channel_axis, known.roles if known else ""
        usual = next((roles.index(role) for role in "SC" if role in roles), image.ndim - 1)
        axis = usual if named is None else named
        outer, bands = (
            [slice(None)] * axis,
            known.bands if known and known.band_axis == axis else (),
        )
        colours, wanted = [band.colour for band in bands], SPACES[source].channels
        if {*wanted} <= {*colours} and colours != [
            *wanted
        ]:  # they are in another order, or among others
            image = concatenate(
                [image[*outer, i : i + 1] for i in map(colours.index, wanted)], axis
            )
        elif len(colours) == 4 and colours[-1] == "alpha":
            image = image[*outer, :3]
        if image.shape[axis] != 3 or (named is None and roles[axis:].startswith(("X", "Y"))):
            raise AdviceError(
                f"{self.name} takes three colours, but axis {axis} of the shape {self.image.shape} "
                + (
                    "is in space"
                    if image.shape[axis] == 3
                    else f"has a length of {image.shape[axis]}"
                ),
                Fix(
                    "name their axis with channel_axis=, or pick three, as in image[..., :3]",
                    "pick three with --sel",
                ),
            )
        return image, axis

    def coloured(
        self, pixels: Expr, colours: LazyImage, axis: int, bands: Sequence[Band]
    ) -> LazyImage:
        """Return the call's result, whose channels come from some colours along an axis."""
        self.check_unpacked()
        known, valid = colours._metadata, colours._validity.valid
        valid = valid and both(*channels_of(valid, axis))
        validity = colours._validity.of(valid and broadcast(valid, pixels.shape))._replace(
            opacity=None
        )
        metadata = known and _described(known, axis, bands)
        return extended(
            self.name,
            pixels,
            self._inputs,
            pixels.shape,
            metadata,
            self.keywords.get("device"),
            validity,
        )


def _described(known: Metadata, axis: int, bands: Sequence[Band]) -> Metadata:
    own = replace(known.axes[axis], coordinates=None)
    if not (own.name or known.is_bare):
        (own,) = lettered("S" if axis == len(known.axes) - 1 else "C")
    return replace(
        known.of_quantity(Quantity.OTHER).with_bands(bands, axis),
        axes=(*known.axes[:axis], own, *known.axes[axis + 1 :]),
        is_rgb=bands[0].colour == "red",
        profile=None,
    )


def _span(dtype: Type, space: str) -> int:
    return bounds(dtype)[1] if SPACES[space].is_unit and not is_float(dtype) else 1


def _in_floats(channels: Channels, space: str, type: Type) -> Channels:
    span = _span(channels[0].dtype, space)
    return [each.astype(type) * (1 / span) if span > 1 else each.astype(type) for each in channels]


def _convert(call: ColourCall, source: Any, target: Any) -> LazyImage:
    for name, space in {"source": source, "target": target}.items():
        if not isinstance(space, str) or space not in SPACES:
            raise ValueError(f"{name} must be one of {', '.join(SPACES)}, not {space!r}")
    colours, axis = call.colours(source)
    dtype = call.call.dtype(colours.dtype if target == "gray" else fractional_type(colours.dtype))
    type, span = float_accumulator(colours.dtype, dtype), _span(dtype, target)

    def convert(*channels: Any) -> Channels:
        given = _in_floats(channels, source, type)
        given = possible_lab(*given) if source == "lab" != target else given
        results = converted_between(source, target, given)
        return [each * span if span > 1 else each for each in results]

    field = "colour" if target in ("rgb", "linear") else "name"
    bands = [Band()] if target == "gray" else [Band(**{field: n}) for n in SPACES[target].channels]  # type: ignore[arg-type]
    result = call.coloured(by_pixel(convert, colours._expr, axis, dtype), colours, axis, bands)
    return call.cropped(result[*[slice(None)] * axis, 0] if target == "gray" else result)


def _unmix(call: ColourCall, matrix: Sequence[float]) -> LazyImage:
    colours, axis = call.colours("rgb")
    dtype = call.call.dtype(fractional_type(colours.dtype))
    type = float_accumulator(colours.dtype, dtype)

    def separate(*given: Any) -> Channels:
        rows = [given[start : start + 3] for start in range(3, len(given), 3)]
        return amounts(rows, *_in_floats(given[:3], "rgb", type))

    pixels = by_pixel(separate, colours._expr, axis, dtype, np.array(matrix, type))
    return call.cropped(call.coloured(pixels, colours, axis, [Band()] * (len(matrix) // 3)))


class ColourFunction(Composite):
    call_type = ColourCall


_CONVERT, _UNMIX = ColourFunction("convert_color", _convert), ColourFunction("unmix", _unmix)
