"""Runs a graph block by block. One thread reads the next block, and another writes the last."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np

from vicinal._devices import Device
from vicinal._devices.host import Executor
from vicinal._ir.graph import Graph
from vicinal._ir.regions import Box, slices
from vicinal._planner.planner import Placement
from vicinal._planner.views import Layout
from vicinal._runtime.blocks import Sizer
from vicinal._runtime.budget import Budget
from vicinal._runtime.buffers import Array, layout_of
from vicinal._runtime.executable import Executable
from vicinal._runtime.feeds import DoubleBuffer, Feed, Part, unread
from vicinal._runtime.progress import SILENT, Progress
from vicinal._runtime.specialise import for_block
from vicinal._runtime.storage import RegionSink, RegionSource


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
        self.graph, self.images, self._device, self._token = graph, images, device, object()
        self._sizer = Sizer(graph, images, targets, device)
        self.blocks = self._sizer.choose(budget)

    @property
    def typical(self) -> Executable:
        """That of a block which needs the most."""
        placement = self._sizer.placement(self.blocks.samples[0])
        return for_block(self._token, self.graph, placement, self._device)

    def run(self, targets: Sequence[RegionSink | Array], progress: Progress = SILENT) -> None:
        graph, buffers = self.graph, [DoubleBuffer() for _ in targets]
        feeds = [Feed(image) if isinstance(image, RegionSource) else None for image in self.images]

        def fetch(box: Box) -> list[Part]:
            regions = graph.regions_for(box)
            return [
                (unread(source, regions) or feed.fetch(regions[source])) if feed else (image, None)
                for source, image, feed in zip(graph.sources, self.images, feeds, strict=True)
            ]

        with Executor(1) as reader, Executor(1) as writer:
            reads = (reader.submit(fetch, box) for box in self.blocks)
            reading, writing = next(reads, None), list[Future[None]]()
            for box in self.blocks:
                assert reading
                inputs, regions = zip(*reading.result(), strict=True)
                reading, shape = next(reads, None), tuple(map(len, box))
                outs = [
                    spare.next(shape, t.dtype) if isinstance(t, RegionSink) else t[slices(box)]
                    for t, spare in zip(targets, buffers, strict=True)
                ]
                placement = Placement(
                    [*map(layout_of, inputs)], [*map(layout_of, outs)], box, regions
                )
                for_block(self._token, graph, placement, self._device).run([*outs, *inputs])
                _wait(writing)
                for target, out in zip(targets, outs, strict=True):
                    if isinstance(target, RegionSink):
                        writing.append(writer.submit(target.write, box, np.asarray(out)))
                progress.advance(1 / len(self.blocks))
            _wait(writing)


def _wait(futures: list[Future[None]]) -> None:
    while futures:
        futures.pop().result()
