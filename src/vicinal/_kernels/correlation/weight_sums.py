"""The gradient of weights or heights: for each cell of a window, a sum over whole images.

Sums have a fixed length and are added up in a fixed tree, so their bits repeat on one device.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from vicinal._compiler.ir import I32, Type
from vicinal._compiler.language import (
    Value,
    Variable,
    buffer,
    constant,
    fma,
    loop,
    minimum,
    select,
    when,
)
from vicinal._kernels.blocks.rule import BlockRule, WholeImages
from vicinal._kernels.global_node import Algorithm, Batch, Command
from vicinal._kernels.job import ceil_div
from vicinal._kernels.parallel import (
    Workers,
    across_lanes,
    array,
    divide,
    kernel,
    vectors,
    workspace,
)
from vicinal._records import frozen

_CELLS = 8  # of one item, which share a load of the gradient
_TERMS = 256  # in a register
_FAN_IN = 64  # of the tree
_WARP = 32


@frozen
class WeightSums(Algorithm):
    """The sums that give a window's gradient, from a result's gradient and an image.

    A cell's sum is that of each gradient times the pixel which lies that far on. With `numbers`,
    it is that of the gradients where the image holds the cell's number.
    """

    title, cost = "sums for each weight", 4.0

    sides: tuple[int, ...]
    numbers: tuple[int, ...] = ()

    def lengths(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return self.sides

    def commands(self, batch: Batch) -> Iterable[Command]:
        type, cells = self.result, math.prod(self.sides)
        offsets = np.ravel_multi_index(
            tuple(np.indices(self.sides)), np.maximum(batch.shape, self.sides)
        ).ravel()
        length = batch.pixels - (0 if self.numbers else int(offsets[-1]))
        workers = batch.workers(2 * batch.count * cells * _WARP + 2 * batch.total)
        width = _WARP if workers.threads else 1  # of sums side by side
        span = width * workers.lanes(type) * max(_TERMS, 4 * cells)
        parts, groups = ceil_div(length, span), ceil_div(cells, _CELLS)
        rows, count = batch.count * cells, parts * width
        sums = workspace("sums", type, rows * count)
        yield _weight_sums(workers, type, width, bool(self.numbers)).over(
            batch.count * count * groups,
            span * _CELLS,
            gradient=batch.inputs[0],
            image=batch.inputs[1],
            sums=sums,
            table=np.resize(self.numbers or offsets, groups * _CELLS).astype(workers.integer),
            pixels=batch.pixels,
            length=length,
            span=span,
            parts=parts,
            groups=groups,
            cells=cells,
        )
        while True:
            fewer = ceil_div(count, _FAN_IN)
            into = workspace("sums", type, rows * fewer)
            yield _add_up(workers, type).over(
                rows * fewer,
                _FAN_IN,
                source=sums,
                target=into if fewer > 1 else batch.target,
                count=count,
                fewer=fewer,
            )
            if fewer == 1:
                return
            sums, count = into, fewer

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return WholeImages


@kernel
def _weight_sums(workers: Workers, type: Type, width: int, is_numbered: bool) -> None:
    parts, cells, span = map(workers.size, ("parts", "cells", "span"))
    for item in workers.items():
        rest, column = divide(item, width)
        rest, group = divide(rest, workers.size("groups"))
        image, part = divide(rest, parts)
        entries = [buffer("table", workers.integer)[group * _CELLS + i] for i in range(_CELLS)]
        first, start = image * workers.size("pixels"), part * span
        stop = first + minimum(start + span, workers.size("length"))
        totals = {
            lanes: [Variable("total", constant(0, type, lanes)) for _ in entries]
            for lanes in (workers.lanes(type), 1)
        }
        places: Iterable[tuple[Value, int]] = (
            ((x, 1) for x in loop(first + start + column, stop, width))
            if workers.threads
            else vectors(first + start, stop, workers.lanes(type))
        )
        for x, lanes in places:
            g = (array("gradient", type) + x).load(lanes)
            for total, entry in zip(totals[lanes], entries, strict=True):
                if is_numbered:
                    counts = (array("image", I32) + x).load(lanes).equals(entry.cast(I32))
                    more = total.value + g
                else:  # a missing pixel may hold NaN
                    pixel = (array("image", type) + entry + x).load(lanes)
                    counts, more = g.differs(0), fma(g, pixel, total.value)
                total.value = select(counts, more, total.value)
        for i, own in enumerate(zip(*totals.values(), strict=True)):
            sum, *others = (across_lanes(Value.__add__, each.value) for each in own)
            with when((cell := group * _CELLS + i) < cells):
                place = ((image * cells + cell) * parts + part) * width + column
                array("sums", type, writable=True)[place] = sum + others[0] if others else sum


@kernel
def _add_up(workers: Workers, type: Type) -> None:
    count, fewer = workers.size("count"), workers.size("fewer")
    for item in workers.items():
        (row, first), total = divide(item, fewer), Variable("total", constant(0, type))
        for i in loop(first, count, fewer):
            total.value += array("source", type)[row * count + i]
        array("target", type, writable=True)[item] = total.value
