"""The statistics of a lazy image: their arguments, and the shape of their result."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from vicinal._api.checks import real_number
from vicinal._api.keywords import Call
from vicinal._io.metadata import Metadata
from vicinal._ir.nodes import Pick
from vicinal._ops import statistics
from vicinal._ops.graph import Expr, Masked
from vicinal._ops.indexing import Index, indexed


def reduced_axes(image: Expr, metadata: Metadata | None, given: Any) -> tuple[int, ...]:
    """Those that `axis` names, by numbers or by letters."""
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
    return tuple(sorted(axes))


def statistic(
    name: str, image: Masked, axes: tuple[int, ...], q: Any, *, keepdims: bool
) -> tuple[Masked, tuple[int, ...]]:
    """The result and its shape, in which several percentiles lie along a new first axis."""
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
    if name in ("min", "max") and all(shape):
        raise ValueError(f"an empty image has no {name}")
    type, shape = statistics.result_type(name, image.dtype), shape or (1,)
    values = np.full(shape, np.nan if name != "sum" and all(shape) else 0, type)
    return Masked(Expr(shape, type, image=values))
