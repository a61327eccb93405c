"""Runs a graph block by block. One thread reads the next block, and another writes the last."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from vicinal._arrays.device_array import Array, layout_of, run
from vicinal._devices import Device
from vicinal._files import Labels, Pixels, Writer
from vicinal._files.raw import Raw
from vicinal._graph.nodes import Integral, Node, Source
from vicinal._graph.regions import Box, region_of, slices, whole
from vicinal._graph.walks import Graph, in_order, regions_for
from vicinal._lazy.blocks import Blocks, Sizer, plain_layout
from vicinal._lazy.budget import Budget
from vicinal._lazy.carries import localised
from vicinal._lazy.feeds import Buffers, Feed, Part, unread
from vicinal._lazy.links import needed
from vicinal._plan import Input, Layout, plan

Progress: TypeAlias = Callable[[Blocks], Iterator[Box]]

_CARRIES_SHARE = 16  # of the budget: one table of an integral's carries may take so small a part
_PERIODS_SHARE = 256  # and a block of one period along each axis so small a part


class Stream:
    """A graph, ready to run: `images` are open arrays or files' pixels."""

    def __init__(
        self,
        graph: Graph,
        images: Sequence[Any],
        target: Writer | Layout,
        device: Device,
        budget: Budget,
    ) -> None:
        self.graph, self.images, self.device = graph, images, device
        self.sizer = Sizer(graph, images, target, device)
        self.blocks = self.sizer.choose(budget)

    def run(self, target: Writer | Array, progress: Progress = iter) -> None:
        root, nodes = self.graph.root, in_order(self.graph.root)
        feeds = [Feed(image) if isinstance(image, Pixels) else None for image in self.images]
        everything, buffers = region_of(whole(root.shape)), Buffers()

        def fetch(box: Box) -> list[Part]:
            regions = regions_for(nodes, box)
            sources = zip(self.graph.sources, self.images, feeds, strict=True)
            return [
                (unread(source, regions) or feed.fetch(regions[source])) if feed else (image, None)
                for source, image, feed in sources
            ]

        with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
            reads = (reader.submit(fetch, box) for box in self.blocks)
            reading, writing = next(reads, None), list[Future[None]]()
            for box in progress(self.blocks):
                assert reading
                fetched, reading = reading.result(), next(reads, None)
                if isinstance(target, Writer):
                    out: Array = buffers.next(tuple(map(len, box)), root.dtype)
                else:
                    out = target[slices(box, everything)]
                sources = zip(self.graph.sources, fetched, strict=True)
                inputs = [
                    Input(source, layout_of(array), part) for source, (array, part) in sources
                ]
                run(
                    plan(root, box, inputs, layout_of(out), self.device),
                    out,
                    *(a for a, _ in fetched),
                )
                if isinstance(target, Writer):
                    _wait(writing)
                    writing.append(writer.submit(target.write, box, np.asarray(out)))
            _wait(writing)


def _wait(futures: list[Future[None]]) -> None:
    while futures:
        futures.pop().result()


class Spill(Writer):
    """Bare pixels, for a temporary file."""

    def __init__(self, image: Node) -> None:
        super().__init__(Path(), image.shape, image.dtype, Labels(()))

    def begin(self, draft: Path, block: tuple[int, ...]) -> None:
        draft.touch()
        self.raw = Raw(draft, 0, self.shape, self.dtype)

    def write(self, box: Box, pixels: Any) -> None:
        self.raw.write(box, pixels)


@contextmanager
def streaming(
    graph: Graph,
    images: Sequence[Any],
    target: Writer | Layout,
    device: Device,
    budget: Budget,
    *,
    is_trial: bool = False,
) -> Iterator[Stream]:
    """Works out the carries of any integrals first. A trial leaves them blank."""
    known: dict[Node, Any] = dict(zip(graph.sources, images, strict=True))
    integrals = [node for node in in_order(graph.root) if isinstance(node, Integral)]
    tables = 2 * sum(len(node.window.axes) for node in integrals)
    share = budget.bytes // _CARRIES_SHARE if tables else 0
    rest = budget._replace(reserved=share)

    def period_of(node: Integral, axis: int) -> int:
        pixels = max(budget.bytes // _PERIODS_SHARE, 1)
        return max(1 << (pixels.bit_length() - 1) // len(node.window.axes), 16)

    def store(node: Node, axis: int) -> Node:
        source, part = Source(node.shape, node.dtype, ()), needed(node, known)
        if is_trial or math.prod(node.shape) * node.dtype.itemsize <= share // tables:
            known[source] = table = np.empty(node.shape, node.dtype)
            if not is_trial:
                Stream(*part, plain_layout(node.shape, node), device, rest).run(table)
            return source
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="vicinal-")))
        spill = Spill(node)
        spill.begin(folder / "carries", node.shape)
        Stream(*part, spill, device, rest).run(spill)
        known[source] = spill.raw
        return source

    with ExitStack() as cleanup:
        yield Stream(*needed(localised(graph.root, period_of, store), known), target, device, rest)
