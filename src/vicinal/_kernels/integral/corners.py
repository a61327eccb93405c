"""The adjoint of the sums of boxes: each box's gradient goes to its corners, with their signs."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from vicinal._compiler.ir import I64, Type
from vicinal._compiler.language import Variable, buffer, constant, fma, loop
from vicinal._kernels.blocks.rule import BlockRule, WholeImages
from vicinal._kernels.global_node import Algorithm, Batch, Command
from vicinal._kernels.parallel import Workers, array, divide, fill, kernel
from vicinal._records import frozen


@frozen
class SpreadCorners(Algorithm):
    """An image is a number for each box. Its value holds indices by box, corner and axis."""

    title, cost = "boxes spread to their corners", 1.0

    sides: tuple[int, ...]  # of the table

    def lengths(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return self.sides

    def commands(self, batch: Batch) -> Iterable[Command]:
        (corners,), type, size = batch.values, self.result, math.prod(self.sides)
        places = np.ravel_multi_index(tuple(np.moveaxis(corners, -1, 0)), self.sides).ravel()
        order = np.argsort(places, kind="stable")
        boxes, which = np.divmod(order, corners.shape[1])
        starts_taken = len(self.sides) - np.bitwise_count(which).astype(int)
        distinct, firsts = np.unique(places[order], return_index=True)
        workers = batch.workers(batch.count * size)
        yield fill(workers, batch.target, type, batch.count * size)
        yield _spread(workers, type).over(
            batch.count * len(distinct),
            source=batch.inputs[0],
            target=batch.target,
            places=distinct.astype(I64),
            firsts=np.append(firsts, len(order)).astype(I64),
            boxes=boxes.astype(I64),
            signs=((-1) ** starts_taken).astype(type),
            distinct=len(distinct),
            count=batch.pixels,
            size=size,
        )

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return WholeImages


@kernel
def _spread(workers: Workers, type: Type) -> None:
    for item in workers.items():
        image, corner = divide(item, workers.size("distinct"))
        firsts, total = buffer("firsts", I64) + corner, Variable("total", constant(0, type))
        gradients = array("source", type) + image * workers.size("count")
        for i in loop(firsts[0], firsts[1]):
            gradient = gradients[buffer("boxes", I64)[i]]
            total.value = fma(buffer("signs", type)[i], gradient, total.value)
        table = array("target", type, writable=True) + image * workers.size("size")
        table[buffer("places", I64)[corner]] = total.value
