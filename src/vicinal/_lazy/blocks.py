"""Chooses the blocks in which an image goes through a memory budget.

From the whole image, it halves one side after another, always the one that saves the most memory
for the least repeated work. So blocks become bands for a striped file, and squares for wide halos.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from vicinal._arrays.device_array import layout_of
from vicinal._devices import Device
from vicinal._files import Pixels, Writer
from vicinal._files.access import Shape
from vicinal._graph.nodes import Node, Stencil
from vicinal._graph.regions import Box, Region, shape_of
from vicinal._graph.walks import Graph, in_order, regions_for
from vicinal._kernels.job import ceil_div, round_up
from vicinal._lazy.budget import Budget, TooLittleMemoryError
from vicinal._lazy.feeds import in_chunks
from vicinal._plan import Input, Layout
from vicinal._plan.survey import Survey, survey
from vicinal._plan.views import dense_layout

_LEAST_WEIGHT = 64 << 10  # bytes; with fewer, all the time would go on planning
_LEAST_SAVING = 0.1  # of the weight; with less, it would go on halos
_LEAST_ROW = 8  # a byte of a packed mask
_AMPLE_BLOCK = 1 << 23  # pixels; more only delay the overlap of reading, filtering and writing
_LARGEST_BLOCK = 1 << 28
_CHEAP = 1.03  # a growth in cost that is not worth avoiding
_DECODING = 8  # what a byte costs to read, beside one that is filtered
_RUN = 8192  # and what a call of the system costs, for each row of a block


class _Size(NamedTuple):
    sides: Shape
    buffers: int  # bytes on the host, for reading and writing
    weight: int  # bytes that are read, made and written for a block
    cost: float  # for each pixel


@dataclass(frozen=True)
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
        """One from the middle, and the first, which under `wrap` reads the far edges too."""
        middle = [
            (ceil_div(n, side) - 1) // 2 * side
            for n, side in zip(self.shape, self.sides, strict=True)
        ]
        return list(dict.fromkeys((self.at(middle), self.at([0] * len(middle)))))


def plain_layout(shape: Shape, node: Node) -> Layout:
    return dense_layout(shape, node.dtype, tuple(range(len(shape))), is_numpy=True)


class Sizer:
    """`images` are open arrays or files' pixels. The result goes to a writer, or into an array."""

    def __init__(
        self, graph: Graph, images: Sequence[Any], target: Writer | Layout, device: Device
    ) -> None:
        self._nodes, self._root = in_order(graph.root), graph.root
        self._images, self._target, self._device = (
            dict(zip(graph.sources, images, strict=True)),
            target,
            device,
        )
        self._files = {
            node: image for node, image in self._images.items() if isinstance(image, Pixels)
        }

    def choose(self, budget: Budget) -> Blocks:
        shape, needs = self._root.shape, list[Blocks]()
        if not all(shape):
            return Blocks(shape, (_LEAST_ROW,) * len(shape))
        sizes, room = self._ever_smaller(), budget.bytes - budget.reserved
        for size, smaller in itertools.pairwise(itertools.chain(sizes, [None])):
            assert size
            pixels = math.prod(size.sides)
            is_ample = pixels > _AMPLE_BLOCK and smaller and smaller.cost < _CHEAP * size.cost
            if smaller and (is_ample or pixels > _LARGEST_BLOCK or size.buffers > room):
                continue
            needs.append(blocks := self._measured(size))
            if blocks.memory <= room:
                return blocks
        least = min(blocks.memory for blocks in needs) * budget.bytes // max(room, 1) + 1
        if not budget.is_firm:
            return self.choose(budget._replace(bytes=least + budget.bytes, is_firm=True))
        raise TooLittleMemoryError(budget.bytes, least)

    def survey(self, box: Box) -> Survey:
        regions, inputs = regions_for(self._nodes, box), []
        for source, image in self._images.items():
            if source not in self._files:
                inputs.append(Input(source, layout_of(image)))
            elif source in regions and all(source.shape):
                region = in_chunks(regions[source], image)
                inputs.append(Input(source, plain_layout(shape_of(region), source), region))
            else:
                inputs.append(Input(source, plain_layout(source.shape, source)))
        shape = tuple(map(len, box))
        out = (
            plain_layout(shape, self._root)
            if isinstance(self._target, Writer)
            else self._target._replace(shape=shape)
        )
        return survey(self._root, box, inputs, out, self._device)

    def _measured(self, size: _Size) -> Blocks:
        samples = Blocks(self._root.shape, size.sides).samples
        working = max(self.survey(box).memory for box in samples)
        memory = size.buffers + working if self._device.is_host else max(size.buffers, working)
        return Blocks(self._root.shape, size.sides, memory)

    def _ever_smaller(self) -> Iterator[_Size]:
        size = self._size(self._root.shape)
        while True:
            yield size
            halves = [self._size(sides) for sides in _halves(size.sides)]
            savings = [math.log(size.weight / half.weight) for half in halves]
            prices = [
                (max(math.log(half.cost / size.cost), 0) / saving, index)
                for index, (half, saving) in enumerate(zip(halves, savings, strict=True))
                if saving > _LEAST_SAVING
            ]
            if not prices or size.weight <= _LEAST_WEIGHT:
                return
            size = halves[min(prices)[1]]

    def _size(self, sides: Shape) -> _Size:
        blocks, pixels = Blocks(self._root.shape, sides), math.prod(sides)
        samples = [regions_for(self._nodes, box) for box in blocks.samples]
        stencils = (n for n in samples[0] if isinstance(n, Stencil) or n is self._root)
        stages = sum(math.prod(shape_of(samples[0][n])) * n.dtype.itemsize for n in stencils)
        # Blocks follow each other along the last axis that is cut.
        cut = max((axis for axis, side in enumerate(sides) if side < blocks.shape[axis]), default=0)
        buffers, weight, cost = 0, stages, float(stages)
        if isinstance(self._target, Writer):
            buffers += min(len(blocks), 2) * pixels * self._root.dtype.itemsize
            buffers += self._target.memory(sides)
            cost += _RUN * math.prod(sides[:cut])
        for source, file in self._files.items():
            if source in samples[0] and all(source.shape):
                held = max((_most_read(each[source], file) for each in samples), key=math.prod)
                buffers += (1 if held == file.shape else 2) * math.prod(
                    held
                ) * file.dtype.itemsize + file.memory
                weight += 2 * math.prod(held) * file.dtype.itemsize
                along = cut if file.shape == blocks.shape else len(held)
                new = (min(n, sides[axis]) if axis == along else n for axis, n in enumerate(held))
                cost += (
                    _DECODING
                    * file.dtype.itemsize
                    * (pixels if held == file.shape else math.prod(new))
                )
        return _Size(sides, buffers, weight, cost / pixels)


def _halves(sides: Shape) -> Iterator[Shape]:
    for axis, side in enumerate(sides):
        if side > (least := _LEAST_ROW if axis == len(sides) - 1 else 1):
            yield (
                *sides[:axis],
                max(1 << ((3 * side // 4).bit_length() - 1), least),
                *sides[axis + 1 :],
            )


def _most_read(region: Region, file: Pixels) -> Shape:
    """For a region of this shape, however it lies across the file's chunks."""
    return tuple(
        min(sum(round_up(len(span) - 1, side) + side for span in spans), length)
        for spans, side, length in zip(region, file.grain, file.shape, strict=True)
    )
