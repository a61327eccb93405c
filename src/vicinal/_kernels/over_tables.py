"""Runs a kernel over some columns of a table, where NumPy would need a loop for each row."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from vicinal._ir.regions import Shape
from vicinal._kernels.blocks.rule import BlockRule, WholeImages
from vicinal._kernels.global_node import Algorithm, Batch, Command
from vicinal._kernels.parallel import (
    LoopKernel,
    Workers,
)
from vicinal._records import frozen


@frozen
class OverTables(Algorithm):
    """One launch of a kernel that reads some arrays by name, and writes the array `target`."""

    title, cost = "a step over a table", 50.0

    make: Callable[[Workers], LoopKernel]
    names: tuple[str, ...]
    items: int
    length: int  # of the result
    scratch: int = 0

    def lengths(self, shape: Shape) -> Shape:
        return (self.length,)

    def commands(self, batch: Batch) -> list[Command]:
        arrays, workers = dict(zip(self.names, batch.inputs, strict=True)), batch.workers(1 << 62)
        return [
            self.make(workers).over(self.items, 256, self.scratch, target=batch.target, **arrays)
        ]

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return WholeImages
