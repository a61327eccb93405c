"""Runs a graph block by block. One thread reads the next block, and another writes the last."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np

from vicinal._devices import Device
from vicinal._devices.host import Executor
from vicinal._ir.graph import Graph
from vicinal._ir.regions import slices
from vicinal._planner.views import Layout
from vicinal._runtime.block import BlockRunner, fetched, fetcher_for
from vicinal._runtime.budget import Budget
from vicinal._runtime.buffers import Array
from vicinal._runtime.executable import Executable
from vicinal._runtime.feeds import DoubleBuffer
from vicinal._runtime.progress import SILENT, Progress
from vicinal._runtime.sizer import Sizer
from vicinal._runtime.storage import RegionSink


class Stream:
    """A graph whose outputs have one shape, ready to run. `images` are open arrays or files."""

    def __init__(
        self,
        graph: Graph,
        images: Sequence[Any],
        targets: Sequence[RegionSink | Layout],
        device: Device,
        budget: Budget,
    ) -> None:
        self.graph, self.images, self._runner = graph, images, BlockRunner(graph, device)
        self._sizer = Sizer(graph, images, targets, device)
        self.blocks = self._sizer.choose(budget)

    @property
    def largest_block_executable(self) -> Executable:
        """The executable of the block that needs the most memory."""
        return self._runner.executable(self._sizer.placement(self.blocks.samples[0]))

    def run(self, targets: Sequence[RegionSink | Array], progress: Progress = SILENT) -> None:
        buffers, fetchers = [DoubleBuffer() for _ in targets], [*map(fetcher_for, self.images)]
        with Executor(1) as reader, Executor(1) as writer:
            reads = (reader.submit(fetched, self.graph, box, fetchers) for box in self.blocks)
            reading, writing = next(reads, None), list[Future[None]]()
            for box in self.blocks:
                assert reading
                parts = reading.result()
                reading, shape = next(reads, None), tuple(map(len, box))
                outs = [
                    spare.next(shape, t.dtype) if isinstance(t, RegionSink) else t[slices(box)]
                    for t, spare in zip(targets, buffers, strict=True)
                ]
                self._runner.run(box, parts, outs)
                _wait(writing)
                for target, out in zip(targets, outs, strict=True):
                    if isinstance(target, RegionSink):
                        writing.append(writer.submit(target.write, box, np.asarray(out)))
                progress.advance(1 / len(self.blocks))
            _wait(writing)


def _wait(futures: list[Future[None]]) -> None:
    while futures:
        futures.pop().result()
