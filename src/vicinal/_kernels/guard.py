"""Raises an error that only the pixels can reveal."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from vicinal._compiler.ir import U8, U32
from vicinal._compiler.language import constant, when
from vicinal._ir.regions import Shape
from vicinal._kernels.blocks.rule import BlockRule, Images, Task
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.job import Check
from vicinal._kernels.parallel import Workers, array, fill, kernel, workspace
from vicinal._records import frozen


@kernel
def _find_fault(workers: Workers) -> None:
    for item in workers.items():
        array("target", U8, writable=True)[item] = is_faulty = array("source", U8)[item]
        with when(is_faulty.differs(0)):
            array("flag", U32, writable=True)[0] = constant(1, U32)


@frozen
class Guard(Algorithm):
    """Copies a few bools, and raises a `ValueError` if one of them is true."""

    title, cost = "a check", 0.0

    message: str

    def commands(self, batch: Batch) -> Iterator[Command]:
        workers, flag = batch.workers(), workspace("flag", U32, 1)
        arrays = {"source": batch.inputs[0], "target": batch.target, "flag": flag}
        find = _find_fault(workers).over(batch.total, 1, **arrays)
        yield from named("a flag", fill(workers, flag, U32, 1), find)
        yield Check(flag, self.message)

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return _GuardInBlocks


class _GuardInBlocks(BlockRule[Guard]):
    passes, is_reduction, keeps_axes = 1, True, True

    def memory(self, sides: Shape) -> int:
        return math.prod(sides)

    def run(self, task: Task, result: Images) -> None:
        for box in map(task.partition.box, task.partition):
            result[box] = [task.driver.call(self.on_block, task.driver.worker, *task.inputs[box])]
