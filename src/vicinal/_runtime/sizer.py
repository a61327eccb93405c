"""Chooses the blocks in which an image goes through a memory budget.

It halves the sides of the whole image again and again, and tries the shapes in the order of the
work that they repeat. So blocks become bands for a striped file, and squares for wide halos.
"""

from __future__ import annotations

import functools
import heapq
import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from vicinal._devices import Device
from vicinal._ir.graph import Graph
from vicinal._ir.nodes import Global
from vicinal._ir.regions import Box, Region, Shape, shape_of
from vicinal._kernels.job import ceil_div, round_up
from vicinal._kernels.stencil import KernelStencil
from vicinal._planner.planner import Placement, plan
from vicinal._planner.views import Layout, plain_layout
from vicinal._records import frozen
from vicinal._runtime import specialise
from vicinal._runtime.budget import Budget
from vicinal._runtime.buffers import layout_of
from vicinal._runtime.feeds import in_chunks, unread
from vicinal._runtime.storage import RegionSink, RegionSource

_LEAST_WEIGHT = 64 << 10  # bytes; with fewer, all the time would go on planning
_LEAST_SAVING = 0.1  # of the weight; with less, it would go on halos
_LEAST_ROW = 8  # a byte of a packed mask
AMPLE_BLOCK = 1 << 23  # pixels; more only delay the overlap of reading, filtering and writing
_LARGEST_BLOCK = 1 << 28
_MOST_TRIED = 200  # shapes
_THRIFT = 0.05  # half the memory is worth 2 to this power in cost

# Costs, in bytes that a pass reads.
_DECODING = 8  # of a byte of a file
_RUN = 8192  # of a call of the system
_TAPS = 16  # of a stencil cost as much as reading its pixel


class _Candidate(NamedTuple):
    rank: float  # by its cost for each pixel
    sides: Shape
    buffers: int  # bytes on the host, for reading and writing
    pixels: int  # of its result, or of a file if a projection reads many more of that
    weight: float  # bytes that are read, made and written for a block


@frozen
class Blocks:
    shape: Shape
    sides: Shape
    memory: int = 0

    def __len__(self) -> int:
        return math.prod(map(ceil_div, self.shape, self.sides))

    def __iter__(self) -> Iterator[Box]:
        starts = (
            range(0, length, side) for length, side in zip(self.shape, self.sides, strict=True)
        )
        return map(self.at, itertools.product(*starts))

    def at(self, corner: Sequence[int]) -> Box:
        return tuple(
            range(n)[c : c + side]
            for n, c, side in zip(self.shape, corner, self.sides, strict=True)
        )

    @property
    def samples(self) -> list[Box]:
        """The blocks that need the most memory.

        They lie on either side of a round index, where an integral starts afresh. The first one
        counts too, since under `wrap` it reads the far edges.
        """
        pairs = [*zip(self.shape, self.sides, strict=True)]
        after = [(1 << (n // 2).bit_length() >> 1) // side * side for n, side in pairs]
        before = [max(start - side, 0) for start, side in zip(after, self.sides, strict=True)]
        return list(dict.fromkeys(map(self.at, (after, before, [0] * len(pairs)))))


class Sizer:
    """`images` are open arrays or files' pixels. Each output goes to a sink, or into an array."""

    def __init__(
        self,
        graph: Graph,
        images: Sequence[Any],
        targets: Sequence[RegionSink | Layout],
        device: Device,
    ) -> None:
        self._graph, self._targets, self._device = graph, targets, device
        self._is_deep = any(isinstance(n, Global) and n.reach != n.axes for n in graph.nodes)
        self._images = dict(zip(graph.sources, images, strict=True))
        self._files = {
            node: image for node, image in self._images.items() if isinstance(image, RegionSource)
        }

    def choose(self, budget: Budget) -> Blocks:
        shape, room = self._graph.shape, budget.room
        if not all(shape):
            return Blocks(shape, (_LEAST_ROW,) * len(shape))
        sizes, too_heavy = [], math.inf
        for size, is_ample in self._cheapest_first():
            sizes.append(size)
            if not is_ample and size.buffers <= room and size.weight < too_heavy:
                if (blocks := self._measured(size)).memory <= room:
                    return blocks
                too_heavy = size.weight * (1 - _LEAST_SAVING)
        least = self._measured(min(sizes, key=lambda size: size.weight))
        if least.memory <= room:
            return least
        error = budget.too_little(least.memory)
        if budget.is_firm:
            raise error
        return self.choose(budget._replace(bytes=error.needed + budget.bytes, is_firm=True))

    def placement(self, box: Box) -> Placement:
        """How the arrays of a block will lie, without reading any."""
        regions, inputs = self._graph.regions_for(box), list[tuple[Layout, Region | None]]()
        for source, image in self._images.items():
            if source not in self._files:
                inputs.append((layout_of(image), None))
            elif source not in regions or not all(source.shape):
                inputs.append((layout_of(unread(source)[0]), None))
            else:
                region = in_chunks(regions[source], image)
                inputs.append((plain_layout(shape_of(region), source), region))
        shape = tuple(map(len, box))
        outs = [
            plain_layout(shape, node)
            if isinstance(target, RegionSink)
            else target._replace(shape=shape)
            for node, target in zip(self._graph.outputs, self._targets, strict=True)
        ]
        return Placement([layout for layout, _ in inputs], outs, box, [part for _, part in inputs])

    def _measured(self, size: _Candidate) -> Blocks:
        device, samples = self._device, Blocks(self._graph.shape, size.sides).samples
        setting = device, device.limits, specialise.tuning
        working = max(plan(self._graph, self.placement(box), *setting).memory for box in samples)
        memory = size.buffers + working if self._device.is_host else max(size.buffers, working)
        return Blocks(self._graph.shape, size.sides, memory)

    def _cheapest_first(self) -> Iterator[tuple[_Candidate, bool]]:
        """Each size, and whether it is larger than there is any call for."""
        size_of = functools.cache(self._size)
        waiting, seen = [size_of(self._graph.shape)], set[Shape]()
        while waiting:
            size = heapq.heappop(waiting)
            lighter = (1 - _LEAST_SAVING) * size.weight if size.weight > _LEAST_WEIGHT else 0
            halved = map(size_of, _halves(size.sides, self._graph.whole_axes))
            halves = [half for half in halved if half.weight < lighter]
            pixels, has_better = size.pixels, any(half < size for half in halves)
            yield size, pixels > (AMPLE_BLOCK if has_better else _LARGEST_BLOCK)
            if len(seen) > _MOST_TRIED:  # from here on, straight down
                waiting = sorted(halves)[:1]
                continue
            for half in (half for half in halves if half.sides not in seen):
                seen.add(half.sides)
                heapq.heappush(waiting, half)

    def _size(self, sides: Shape) -> _Candidate:
        blocks, pixels = Blocks(self._graph.shape, sides), math.prod(sides)
        samples = [self._graph.regions_for(box) for box in blocks.samples]
        made = pixels * sum(node.dtype.itemsize for node in self._graph.outputs)
        buffers, most, weight, cost = 0, pixels, float(made), float(made)
        for regions in samples:
            for node in (n for n in regions if isinstance(n, KernelStencil) and all(n.shape)):
                size = math.prod(shape_of(regions[node.inputs[0]])) * node.dtype.itemsize
                weight += size / len(samples)
                cost += size / len(samples) * (1 + node.cost / _TAPS)
        # Blocks follow each other along the last axis that is cut.
        cut = max((axis for axis, n in enumerate(blocks.shape) if sides[axis] < n), default=0)
        for sink in (target for target in self._targets if isinstance(target, RegionSink)):
            buffers += min(len(blocks), 2) * pixels * sink.dtype.itemsize + sink.memory(sides)
            cost += _RUN * math.prod(sides[:cut]) * sink.seeks_each_row
        fullest = max(samples, key=len)  # blocks of joined images read different files
        for source, file in self._files.items():
            if source in fullest and all(source.shape):
                reads = (_most_read(each[source], file) for each in samples if source in each)
                held = max(reads, key=math.prod)
                size, is_whole = math.prod(held) * file.dtype.itemsize, held == file.shape
                buffers += (1 if is_whole else 2) * size + file.memory
                weight, most = weight + 2 * size, max(most, math.prod(held) * self._is_deep)
                # What the block before has read is not read again.
                new = min(sides[cut] / held[cut], 1) if file.shape == blocks.shape else 1
                cost += _DECODING * size * (1 / len(blocks) if is_whole else new)
        return _Candidate(cost / pixels * weight**_THRIFT, sides, buffers, most, weight)


def _halves(sides: Shape, whole_axes: Collection[int]) -> Iterator[Shape]:
    for axis, side in enumerate(sides):
        if axis not in whole_axes and side > (least := _LEAST_ROW if axis == len(sides) - 1 else 1):
            half = 1 << ((3 * side // 4).bit_length() - 1)  # a power of two, and well below
            yield (*sides[:axis], max(half, least), *sides[axis + 1 :])


def _most_read(region: Region, file: RegionSource) -> Shape:
    """Return the most that is read for a region's shape, however it lies across the chunks."""
    return tuple(
        min(sum(round_up(len(span) - 1, side) + side for span in spans), length)
        for spans, side, length in zip(region, file.chunk_shape, file.shape, strict=True)
    )
