"""The statistics of a lazy image: their arguments, and the shape of their result."""

from __future__ import annotations

import math
from typing import Any, TypeVar

import numpy as np

from vicinal._api.chains import Chain, extended, with_metadata
from vicinal._api.checks import real_number, truth
from vicinal._api.keywords import Call
from vicinal._api.meaning import values
from vicinal._io.metadata import Metadata
from vicinal._ir.access import Pick
from vicinal._ops import statistics
from vicinal._ops.graph import Expr, Masked, Quantity
from vicinal._ops.indexing import Index, indexed
from vicinal._ops.widening import hull, span_in

_Chain = TypeVar("_Chain", bound=Chain)
_QUANTITIES = dict.fromkeys(("sum", "argmin", "argmax"), Quantity.OTHER) | {
    "std": Quantity.DIFFERENCE
}


def statistic_of(image: _Chain, name: str, axis: Any, keepdims: Any, q: Any = None) -> _Chain:
    """Return a statistic of an image, with the metadata of a projection."""
    values.check_unpacked(image._metadata, f"its {name}")
    keepdims = truth(keepdims, "keepdims")
    axes = tuple(sorted(named_axes(image._expr, image._metadata, axis)))
    if (colours := image._colours(axes)) is not image:
        return statistic_of(colours, name, axis, keepdims, q)
    result, shape = _statistic(
        name, image._masked, axes, q, keepdims=keepdims and bool(image.shape)
    )
    if (
        image.size
        and name in ("sum", "min", "max")
        and (span := span_in(image.dtype, image._expr.span))
    ):
        count = int(image.size // math.prod(shape)) if name == "sum" else 1
        result.pixels.span = hull((0, 0), (span[0] * count, span[1] * count))
    metadata = None
    if image._metadata and image.size and shape and not isinstance(q, list):  # a projection
        first = slice(1) if keepdims else 0
        mixed = with_metadata(image, image._metadata.mixed(axes), image._validity)
        metadata = mixed[
            tuple(first if a in axes else slice(None) for a in range(image.ndim))
        ]._metadata
        metadata = metadata and metadata.of_quantity(_QUANTITIES.get(name, Quantity.LEVEL))
    return extended(
        name, result.pixels, [image], shape, metadata, validity=image._validity.of(result.valid)
    )


def named_axes(image: Expr, metadata: Metadata | None, given: Any) -> tuple[int, ...]:
    """Return the axes that an argument names, by numbers or by letters."""
    if given is None:
        return tuple(range(len(image.shape)))
    call = Call(image, {}, Metadata.or_guessed(metadata, image.shape))
    if isinstance(given, str):
        axes = [*call.given_axes(given)]
    else:
        axes = [
            call.axis(each, "axis")
            for each in (given if isinstance(given, tuple | list) else [given])
        ]
    if not axes or len({*axes}) < len(axes):
        raise ValueError(f"axis must name one or more different axes, not {given!r}")
    return tuple(axes)


def _statistic(
    name: str, image: Masked, axes: tuple[int, ...], q: Any, *, keepdims: bool
) -> tuple[Masked, tuple[int, ...]]:
    """Return a result and its shape. Several percentiles lie along a new first axis."""
    percents = (
        [real_number(each, "q") for each in (q if isinstance(q, list) else [q])]
        if name == "percentile"
        else [0]
    )
    if not percents or not 0 <= min(percents) <= max(percents) <= 100:
        raise ValueError(f"q must be one or more numbers from 0 to 100, not {q}")
    whole = image.pixels.shape
    kept = [axis for axis in range(len(whole)) if keepdims or axis not in axes]
    lead = [len(percents)] * isinstance(q, list)
    shape = (*lead, *(1 if axis in axes else whole[axis] for axis in kept))
    if not math.prod(whole):
        return _of_nothing(name, image.pixels, shape), shape
    picks = [
        Pick(None if axis in axes else len(lead) + kept.index(axis)) for axis in range(len(whole))
    ]
    picks[axes[-1]] = Pick(0 if lead else None)
    result = statistics.statistic(name, image, axes, percents)
    if result.pixels.shape == shape and not lead:
        return result, shape
    return indexed(result, Index(result.pixels.dtype, shape or (1,), tuple(picks))), shape


def _of_nothing(name: str, image: Expr, shape: tuple[int, ...]) -> Masked:
    if name.endswith(("min", "max")) and all(shape):
        raise ValueError(f"an empty image has no {name}")
    type, shape = statistics.result_type(name, image.dtype), shape or (1,)
    values = np.full(shape, np.nan if name != "sum" and all(shape) else 0, type)
    return Masked(Expr(shape, type, image=values))


def transposed(image: _Chain, given: Any) -> _Chain:
    """Return an image with its axes in a given order, or else reversed."""
    is_reversed = given is None or not len(given)
    order = (
        range(image.ndim)[::-1]
        if is_reversed
        else named_axes(image._expr, image._metadata, given if isinstance(given, str) else [*given])
    )
    if sorted(order) != [*range(image.ndim)]:
        raise ValueError(
            f"axes must name each of the image's {image.ndim} axes once, not {given!r}"
        )
    picks = tuple(Pick(order.index(axis)) for axis in range(image.ndim))
    return image._picked("transpose", tuple(image.shape[axis] for axis in order), picks)
