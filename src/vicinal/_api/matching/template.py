"""Template matching by normalised cross-correlation (Lewis 1995)."""

from __future__ import annotations

import math
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.arguments import as_image
from vicinal._api.choosing import where
from vicinal._api.keywords import ImageKeywords
from vicinal._api.lazy import LazyImage
from vicinal._api.pairs import PairCall, PairFunction
from vicinal._compiler.ir import F32, F64
from vicinal._ir.regions import Axes, Window
from vicinal._kernels.reduction.recipes import Footprint
from vicinal._ops.elementwise import converted, filled, negated, substituted
from vicinal._ops.graph import Exactly, Expr
from vicinal._ops.guards import guarded
from vicinal._ops.limits import check_window
from vicinal._ops.morphology import Element
from vicinal._ops.numbers import Cval, fractional_type
from vicinal._ops.statistics import range_of
from vicinal._ops.variance import LocalStatistic
from vicinal._ops.varying import VaryingCorrelation

_LEAST_FOR_FFT = 200  # cells
_ROUNDINGS = 32  # of the image's range, below which a window's contrast is lost in the FFT's errors


def match_template(image: ArrayLike, template: ArrayLike, **keywords: Unpack[ImageKeywords]) -> Any:
    """Score each place of a template in an image by their normalised cross-correlation.

    Parameters
    ----------
    image
        The image to search.
    template
        The pattern to look for, which must fit in the image. Its batch, such as its channels,
        broadcasts over the image's.

    Returns
    -------
    image
        It has a float from −1 to 1 for each place where the template fits, at the index of the
        template's first corner. The score is 0 where either is flat, and is missing where the
        template covers a missing pixel.

    Examples
    --------
    >>> vc.match_template(np.uint8([5, 5, 5, 9, 5, 5]), [0, 1, 0]).round(2)
    array([ 0. , -0.5,  1. , -0.5], dtype=float32)
    """
    return _MATCH(image, (as_image(template, "template"),), keywords)


def _unit(template: LazyImage, axes: Axes) -> LazyImage:
    """Return a template with a mean of 0 and a length of 1, or zeros if it is flat."""
    raised = template.astype(F64) - template.min(axes, keepdims=True)  # so a flat one is exactly 0
    centred = raised - raised.mean(axes, keepdims=True)
    length = np.sqrt(np.square(centred).sum(axes, keepdims=True))
    unit: LazyImage = where(length == 0, 0, centred / length)
    return unit


def _match(call: PairCall, given: LazyImage) -> LazyImage:
    template, image, axes = call.other(given, "template"), call.image, call.axes
    if known := template._validity.valid:
        why = "template has missing pixels: crop it, or give it template.filled(value)"
        template = call.numbers(guarded(template._expr, negated(known), why))
    dtype = call.call.dtype(fractional_type(image.dtype))
    if not image.size:
        return call.result(converted(image._expr, dtype))
    sides = tuple(int(template.shape[axis]) for axis in axes)
    if any(side > image.shape[axis] for axis, side in zip(axes, sides, strict=True)):
        raise ValueError(
            f"template has the shape {given.shape}, and so does not fit in {image.shape}"
        )
    check_window(sides, "template")
    window, cells = Window(axes, sides, (0,) * len(axes), "nearest"), math.prod(sides)
    type = F32 if image.dtype.kind in "iub" and image.dtype.itemsize <= 2 and dtype != F64 else F64
    pixels = call.numbers(image._expr)
    least: Any = 0
    if image.dtype.itemsize > 1:  # an offset would cost the FFT its digits
        low, high = (
            call.numbers(_constant(end)).astype(type) for end in range_of(call.masked, axes)
        )
        pixels, least = (
            pixels.astype(type) - low,
            (high - low) * float(_ROUNDINGS * np.finfo(type).eps),
        )
    correlation = VaryingCorrelation(type, window, Cval(0), by_fft=cells >= _LEAST_FOR_FFT)
    valid = call.masked.valid
    products = correlation(substituted(pixels._expr, valid, 0), _unit(template, axes)._expr)
    variance = LocalStatistic(type, window, Cval(0), False, "variance")(image._expr)
    length = np.sqrt(call.numbers(variance) * float(cells))
    gain = where(length <= least, 0, 1 / length)
    scores = (call.numbers(products) * gain).clip(-1, 1) + 0.0  # which has no −0
    valid = valid and Element(window, Footprint(sides), Cval(0)).over_validity(valid, "min")
    fitting = (
        slice(n + 1 - (template.shape[a] if a in axes else 1)) for a, n in enumerate(image.shape)
    )
    return call.result(
        converted(scores._expr, dtype), validity=image._validity.of(valid), part=(*fitting,)
    )


def _constant(image: Expr) -> Expr:
    """Return an image through which no gradient flows."""
    return Exactly(image.dtype)(image, filled(image, np.zeros((), image.dtype)))


_MATCH = PairFunction("match_template", _match)
