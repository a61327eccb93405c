"""Weights on bytes in 16-bit integers, of which a vector holds twice as many as of floats.

Binomial and small whole weights qualify. No float sum of theirs ever rounds, so the bits are the
same either way.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from vicinal._compiler.ir import F32, I16, U8, U16, Type
from vicinal._compiler.language import Value
from vicinal._kernels.job import Job, Ports
from vicinal._kernels.numbers import bounds, encode
from vicinal._kernels.pointwise import Convert
from vicinal._kernels.taps import Weights

_MOST_PLACES = 8  # after the binary point


@dataclass(frozen=True)
class _Round:
    """Drops binary places: to nearest, ties to even, saturating."""

    places: int
    result: Type

    def __call__(self, *values: Value) -> Value:
        (total,), places = values, self.places
        if places:
            total = (total + ((total >> places) & 1) + (2 ** (places - 1) - 1)) >> places
        return encode(total, self.result)


def narrowed(
    job: Job, across: Weights | None, weights: Weights
) -> tuple[Job, Weights | None, Weights] | None:
    """The same work in 16 bits, if they hold it."""
    ports, result = job.ports, _rounded_to(job.ports)
    is_bytes = ports.load[-1:] == (Convert(U8, F32),) and job.fill in range(256)
    if result is None or not is_bytes or weights.operation != "sum":
        return None
    sets = [across, weights] if across else [weights]
    each = [_places(one) for one in sets]
    if (places := sum(each)) > _MOST_PLACES:
        return None
    whole = [np.ldexp(one.values.astype(float), n) for one, n in zip(sets, each, strict=True)]
    type = I16 if any((values < 0).any() for values in whole) else U16
    gain = math.prod(max(abs(values).sum(axis=(0, 1, 2)).max(), 1) for values in whole)
    if gain * bounds(U8)[1] + 2**places // 2 > bounds(type)[1]:
        return None

    store = ports.store[0]._replace(function=_Round(places, result)), *ports.store[1:]
    job = replace(job, ports=replace(ports, load=ports.load[:-1], store=store), fill=int(job.fill))
    *first, last = (Weights(v.astype(type), one.used) for v, one in zip(whole, sets, strict=True))
    return job, next(iter(first), None), last


def _rounded_to(ports: Ports) -> Type | None:
    """The integer type that the store function rounds a sum to, if it has no other use for it."""
    match [step for step in ports.store if 0 in step.arguments]:
        case [(Convert(result=result, truncate=False), _) as step] if step is ports.store[0]:
            return result if result.kind in "iu" else None
    return None


def _places(weights: Weights) -> int:
    """The fewest binary places that hold them, or one more than is allowed."""
    enough = (n for n in range(_MOST_PLACES + 1) if not (weights.values % 2.0**-n).any())
    return next(enough, _MOST_PLACES + 1)
