"""Drops each point of a list that lies too near one that has been kept before it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import cast

from vicinal._compiler.ir import BOOL, F64, I64, U64
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    constant,
    loop,
    repeating,
    when,
)
from vicinal._kernels.parallel import (
    Workers,
    array,
    kernel,
)

_MIXERS = 0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x27D4EB2F165667C5


@kernel
def suppress(workers: Workers, ndim: int) -> None:
    """Write 1 for each point that is kept. `points` has rows of an image and some coordinates.

    A hash table lists the kept points of each cell, whose side is the least distance. The rest of
    `target` holds that: each point's link, and then each list's head.
    """
    count, slots = (array("counts", I64)[index] for index in (0, 1))
    kept = array("target", I64, writable=True)
    links, heads, least = kept + count, kept + 2 * count, array("sizes", F64)[ndim]
    for _ in workers.items():
        for slot in loop(constant(0, I64), slots):
            heads[slot] = constant(-1, I64)
        for index in loop(constant(0, I64), count, name="point"):
            image, *own = ((array("points", I64) + index * (1 + ndim))[i] for i in range(1 + ndim))
            steps = [array("sizes", F64)[axis] for axis in range(ndim)]
            cells = [
                (x.cast(F64) * step / least).cast(I64) for x, step in zip(own, steps, strict=True)
            ]

            def head(cell: Sequence[Value], image: Value = image) -> Pointer:
                mixed = sum(x.cast(U64) * m for x, m in zip([image, *cell], _MIXERS, strict=False))
                return heads + ((cast(Value, mixed) >> 24).cast(I64) & (slots - 1))

            is_free = Variable("is_free", constant(True, BOOL))
            for near in loop(constant(0, I64), 3**ndim, name="near"):
                around = [cell + (near // 3**axis % 3 - 1) for axis, cell in enumerate(cells)]
                other = Variable("other", head(around).load())
                with repeating(lambda o=other, free=is_free: (o.value >= 0) & free.value):  # type: ignore[misc]
                    row = array("points", I64) + other.value * (1 + ndim)
                    gaps = [(row[1 + a] - own[a]).cast(F64) * steps[a] for a in range(ndim)]
                    square = functools.reduce(operator.add, (gap * gap for gap in gaps))
                    is_free.value = row[0].differs(image) | (square >= least * least)
                    other.value = links[other.value]
            kept[index] = is_free.value.cast(I64)
            with when(is_free.value):
                links[index] = head(cells).load()
                head(cells).store(index)
