"""Weights on bytes in 16-bit integers, of which a vector holds twice as many as of floats.

Binomial and small whole weights qualify. No float sum of theirs ever rounds, so the bits are the
same either way.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import F32, U8, Type
from vicinal._compiler.language import Value
from vicinal._ir.tracing import apply, decide
from vicinal._kernels.correlation.taps import Sweeps
from vicinal._kernels.job import Fusion, Job
from vicinal._kernels.numbers import encode
from vicinal._kernels.pointwise.functions import Convert
from vicinal._records import frozen

_MOST_PLACES = 8  # after the binary point


@frozen
class _Round:
    """Drops binary places: to nearest, ties to even, saturating."""

    places: int
    result: Type

    def __call__(self, *values: Value) -> Value:
        (total,), places = values, self.places
        if places:
            total = (total + ((total >> places) & 1) + (2 ** (places - 1) - 1)) >> places
        return encode(total, self.result)


def narrowed(sweeps: Sweeps, job: Job) -> tuple[Sweeps, Job] | None:
    """Return the work in 16 bits, or None if they cannot hold it."""
    fusion, result = job.fusion, _rounded_to(job.fusion)
    last = [call.function for call in fusion.prologue[-1:]]
    is_bytes = last == [Convert(U8, F32)] and job.fill in range(256) and not fusion.is_paired
    if result is None or not is_bytes or sweeps.weights.operation != "sum" or job.tables:
        return None
    sets = [each for each in sweeps if each]
    if any(decide(_has_more_places, one.values, _MOST_PLACES) for one in sets):
        return None
    each = [decide(_places, one.values) for one in sets]
    if (places := sum(each)) > _MOST_PLACES:
        return None
    whole = [apply(_scaled, one.values, n) for one, n in zip(sets, each, strict=True)]
    periods = [one.period for one in sets]
    if (name := decide(_sum_type, whole, periods, places)) is None:
        return None
    type = np.dtype(name)

    rounding = fusion.epilogue[0]._replace(function=_Round(places, result))
    fusion = replace(
        fusion, prologue=fusion.prologue[:-1], epilogue=(rounding, *fusion.epilogue[1:])
    )
    *first, final = (
        replace(one, values=apply(np.ndarray.astype, values, type))
        for one, values in zip(sets, whole, strict=True)
    )
    return Sweeps(next(iter(first), None), final), replace(job, fusion=fusion, fill=int(job.fill))


def _sum_type(whole: Sequence[NDArray[Any]], periods: Sequence[int], places: int) -> str | None:
    """The 16-bit type that holds every sum of bytes under these sets of weights, if one does."""
    is_signed = any(values.min() < 0 for values in whole)
    by_channel = (abs(v).reshape(-1, n).sum(0, float) for v, n in zip(whole, periods, strict=True))
    gain = math.prod(max(sums.max(), 1) for sums in by_channel)
    fits = gain * 255 + 2**places // 2 < 2 ** (16 - is_signed)
    return ("int16" if is_signed else "uint16") if fits else None


def _rounded_to(fusion: Fusion) -> Type | None:
    """The integer type that the epilogue rounds a sum to, if it has no other use for it."""
    match [step for step in fusion.epilogue if 0 in step.arguments]:
        case [(Convert(result=result, truncate=False), _) as step] if step is fusion.epilogue[0]:
            return result if result.kind in "iu" else None
    return None


def _scaled(values: NDArray[Any], places: int) -> NDArray[Any]:
    scaled: NDArray[Any] = np.ldexp(values.astype(float), places)
    return scaled


def _has_more_places(values: NDArray[Any], places: int) -> bool:
    step = 2.0**-places
    return bool(values.item(0) % step or np.count_nonzero(values % step))  # the first mostly tells


def _places(values: NDArray[Any]) -> int:
    """The fewest binary places that hold them."""
    return next(n for n in range(_MOST_PLACES + 1) if not _has_more_places(values, n))
