"""Fetches the inputs of one block of a graph, and runs it. Every driver's blocks come here."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from vicinal._devices import Device
from vicinal._ir.graph import Graph
from vicinal._ir.regions import Box, Region
from vicinal._planner.planner import Placement
from vicinal._runtime import specialise
from vicinal._runtime.buffers import layout_of
from vicinal._runtime.executable import Executable
from vicinal._runtime.feeds import Feed, Part, unread
from vicinal._runtime.storage import RegionSource

# Gives a region of one source, or with None is told that a block needs none of it.
Fetcher: TypeAlias = Callable[[Region | None], Part | None]


def fetcher_for(image: Any) -> Fetcher:
    """Return the way to read an open array, which is all there already, or a file."""
    return Feed(image).fetch if isinstance(image, RegionSource) else lambda _: (image, None)


def fetched(graph: Graph, box: Box, fetchers: Sequence[Fetcher]) -> list[Part]:
    """Return what a box of a graph's outputs needs of each source."""
    regions = graph.regions_for(box)
    return [
        fetch(regions.get(source) if all(source.shape) else None) or unread(source)
        for source, fetch in zip(graph.sources, fetchers, strict=True)
    ]


class BlockRunner:
    """Runs boxes of a graph's outputs. Those of one shape mostly share a plan, under `token`."""

    def __init__(self, graph: Graph, device: Device, token: Hashable = None) -> None:
        self.graph, self.device, self._token = graph, device, token or object()

    def executable(self, placement: Placement) -> Executable:
        return specialise.for_block(self._token, self.graph, placement, self.device)

    def run(self, box: Box, parts: Sequence[Part], outs: Sequence[Any] = ()) -> Sequence[Any]:
        """Compute a box from its parts, into some arrays or else into new ones of NumPy."""
        outs = outs or [np.empty([*map(len, box)], node.dtype) for node in self.graph.outputs]
        inputs, regions = zip(*parts, strict=True)
        placement = Placement([*map(layout_of, inputs)], [*map(layout_of, outs)], box, regions)
        self.executable(placement).run([*outs, *inputs])
        return outs
