"""Runs a graph block by block. One thread reads the next block, and another writes the last."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from vicinal._devices import Device
from vicinal._ir.graph import Graph
from vicinal._ir.nodes import Node, Scan, Source
from vicinal._ir.regions import Box, slices
from vicinal._planner.planner import Placement
from vicinal._planner.views import Layout
from vicinal._runtime.blocks import Blocks, Sizer, plain_layout
from vicinal._runtime.budget import Budget, TooLittleMemoryError, spelt
from vicinal._runtime.buffers import Array, layout_of
from vicinal._runtime.carries import localised, needed
from vicinal._runtime.executable import Executable, Summary
from vicinal._runtime.feeds import DoubleBuffer, Feed, Part, unread
from vicinal._runtime.raw import Spill
from vicinal._runtime.specialise import for_block
from vicinal._runtime.storage import RegionSink, RegionSource

Progress: TypeAlias = Callable[[Blocks], Iterator[Box]]

_CARRIES_SHARE = 16  # scans' carries may take one part in so many of the budget
_PERIODS_SHARE = 512  # bytes of the budget for each pixel in a cube of one period
_LEAST_PERIOD = 16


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
        self._graph, self._images, self._device, self._token = graph, images, device, object()
        self._sizer = Sizer(graph, images, targets, device)
        self.blocks = self._sizer.choose(budget)

    @property
    def typical(self) -> Executable:
        """That of a block which needs the most."""
        placement = self._sizer.placement(self.blocks.samples[0])
        return for_block(self._token, self._graph, placement, self._device)

    def run(self, targets: Sequence[RegionSink | Array], progress: Progress = iter) -> None:
        graph, buffers = self._graph, [DoubleBuffer() for _ in targets]
        feeds = [Feed(image) if isinstance(image, RegionSource) else None for image in self._images]

        def fetch(box: Box) -> list[Part]:
            regions = graph.regions_for(box)
            return [
                (unread(source, regions) or feed.fetch(regions[source])) if feed else (image, None)
                for source, image, feed in zip(graph.sources, self._images, feeds, strict=True)
            ]

        with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
            reads = (reader.submit(fetch, box) for box in self.blocks)
            reading, writing = next(reads, None), list[Future[None]]()
            for box in progress(self.blocks):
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
            _wait(writing)


def _wait(futures: list[Future[None]]) -> None:
    while futures:
        futures.pop().result()


class Blockwise(Executable):
    """A call that goes block by block: it reads files, or would not fit its budget whole."""

    is_replayed = False

    def __init__(
        self,
        graph: Graph,
        device: Device,
        budget: Budget,
        is_numpy: bool,
        warnings: Sequence[str] = (),
    ) -> None:
        results = [plain_layout(n.shape, n)._replace(is_numpy=is_numpy) for n in graph.outputs]
        nbytes = sum(getattr(node, "nbytes", 0) for node in graph.nodes)
        super().__init__(Summary(device, warnings=warnings, nbytes=nbytes), results)
        self.graph, self.budget = graph, budget

    def run(self, arrays: Sequence[Any]) -> None:
        outputs, device = self.graph.outputs, self.summary.device
        images = dict(zip(self.graph.sources, arrays[len(outputs) :], strict=True))
        for group in by_shape(outputs):
            outs = [arrays[index] for index in group]
            part = needed([outputs[index] for index in group], images)
            with streaming(*part, [*map(layout_of, outs)], device, self.budget) as stream:
                stream.run(outs)


def by_shape(outputs: Sequence[Node]) -> Iterable[list[int]]:
    """The indices of the outputs that have each shape, and so can share their blocks."""
    groups = dict[tuple[int, ...], list[int]]()
    for index, node in enumerate(outputs):
        groups.setdefault(node.shape, []).append(index)
    return groups.values()


@contextmanager
def streaming(
    graph: Graph,
    images: Sequence[Any],
    targets: Sequence[RegionSink | Layout],
    device: Device,
    budget: Budget,
) -> Iterator[Stream]:
    """The last stream, once any that come before it have run."""
    with ExitStack() as cleanup:
        *earlier, (last, _) = streams(graph, images, targets, device, budget, cleanup)
        for stream, table in earlier:
            stream.run([table])
        yield last


def streams(
    graph: Graph,
    images: Sequence[Any],
    targets: Sequence[RegionSink | Layout],
    device: Device,
    budget: Budget,
    cleanup: ExitStack,
) -> list[tuple[Stream, Any]]:
    """Those that work out the carries of scans, each with its table, and then the graph's."""
    budget = budget.on(device)
    if not (scans := [node for node in graph.nodes if isinstance(node, Scan)]):
        return [(Stream(graph, images, targets, device, budget), None)]
    tables, tried = 2 * sum(len(node.window.axes) for node in scans), budget
    while True:
        known = dict(zip(graph.sources, images, strict=True))
        carries = _Carries(known, tables, device, tried, cleanup)
        try:
            outputs = localised(graph, carries.period_of, carries.store)
            found = [*carries.streams, (carries.stream(outputs, targets), None)]
        except TooLittleMemoryError as error:  # more memory brings longer periods, which need more
            tried = Budget.of(spelt(error.needed))
        else:
            if tried is not budget:
                raise TooLittleMemoryError(budget.bytes, tried.bytes)
            return found


class _Carries:
    def __init__(
        self,
        images: dict[Node, Any],
        tables: int,
        device: Device,
        budget: Budget,
        cleanup: ExitStack,
    ) -> None:
        self._images, self._device, self._cleanup = images, device, cleanup
        self._budget = budget._replace(reserved=budget.bytes // _CARRIES_SHARE)
        self._largest_held = self._budget.reserved // tables
        self.streams: list[tuple[Stream, Any]] = []

    def stream(self, outputs: Sequence[Node], targets: Sequence[RegionSink | Layout]) -> Stream:
        return Stream(*needed(outputs, self._images), targets, self._device, self._budget)

    def period_of(self, node: Scan, axis: int) -> int:
        pixels = max(self._budget.bytes // _PERIODS_SHARE, 1)
        return max(1 << (pixels.bit_length() - 1) // len(node.window.axes), _LEAST_PERIOD)

    def store(self, node: Node, axis: int) -> Node:
        source = Source(node.shape, node.dtype, ())
        if math.prod(node.shape) * node.dtype.itemsize <= self._largest_held:
            self._images[source] = table = np.empty(node.shape, node.dtype)
            self.streams.append((self.stream([node], [layout_of(table)]), table))
        else:
            folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="vicinal-"))
            spill = Spill(Path(folder, "carries"), node.shape, node.dtype)
            self._images[source] = spill.raw
            self.streams.append((self.stream([node], [spill]), spill))
        return source
