"""A thinning of whole images, and its rule for blocks."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL
from vicinal._ir.regions import Axes, Box, Shape, region_of, slices
from vicinal._kernels.blocks.partition import Block, widened
from vicinal._kernels.blocks.rule import BlockRule, Images, Task, Worker
from vicinal._kernels.global_node import Algorithm, Batch, Command
from vicinal._kernels.thinning.rounds import thinning
from vicinal._records import frozen

_ROUNDS = {2: 8, 3: 2}  # of one visit to a block, by the number of axes


@frozen
class Thin(Algorithm):
    """Thins a mask until nothing changes, or else a block of one for some rounds."""

    title, cost = "a skeleton", 4.0

    corner: Shape = (0, 0, 0)  # the parities of a block's first pixel
    rounds: int | None = None

    def commands(self, batch: Batch) -> list[Command]:
        return thinning(batch, self.corner, self.rounds)

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return _ThinningInRounds


def _visit(
    worker: Worker, axes: Axes, box: Box, window: Box, mask: NDArray[Any]
) -> tuple[NDArray[Any], bool]:
    """Return a block after some more rounds, and whether those have changed it."""
    thin = Thin(BOOL, tuple(window[axis].start % 2 for axis in axes), _ROUNDS[len(axes)])
    core = slices(box, region_of(window))
    thinner = worker.run(thin, axes, mask)[core].copy()
    return thinner, not np.array_equal(thinner, mask[core])


class _ThinningInRounds(BlockRule[Thin]):
    """All blocks go through the same rounds, with a margin as wide as those can reach."""

    has_rounds = True

    @property
    def _margins(self) -> list[int]:
        return [_ROUNDS[self.ndim] * (1 + 2**self.ndim)] * self.ndim

    def window(self, sides: Shape) -> Shape:
        margins = [0] * (len(sides) - self.ndim) + self._margins
        return tuple(
            min(n + 2 * m, most) for n, m, most in zip(sides, margins, self.node.shape, strict=True)
        )

    def memory(self, sides: Shape) -> int:
        return 4 * math.prod(self.window(sides))

    def run(self, task: Task, result: Images) -> None:
        driver, blocks, axes = task.driver, task.partition, self.node.axes
        states, before = [driver.images(blocks, [BOOL]) for _ in range(2)], task.inputs

        def window(block: Block) -> Box:
            return widened(blocks.box(block), self._margins, blocks.shape)

        stale, turn = [*blocks], 0
        while stale:
            after, changes = states[turn % 2], []
            for block in stale:
                box, wide = blocks.box(block), window(block)
                thinner, has_changed = driver.split(
                    driver.call(_visit, driver.worker, axes, box, wide, *before[wide])
                )
                after[box] = [thinner]
                changes.append(has_changed)
            changed = [*itertools.compress(stale, driver.wait(changes))]
            # A block that is left out must be alike in both states, so the second turn has all.
            near = {other for block in changed for other in blocks.meeting(window(block))}
            stale, before, turn = stale if changed and not turn else sorted(near), after, turn + 1
        for box in map(blocks.box, blocks):
            result[box] = before[box]
