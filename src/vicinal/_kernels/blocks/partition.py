"""An image cut into blocks, and the places where those touch."""

from __future__ import annotations

import bisect
import functools
import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

from vicinal._forks import cached_property
from vicinal._ir.regions import Box, Shape, neighbours
from vicinal._records import frozen

Block: TypeAlias = tuple[int, ...]  # its number along each axis
Direction: TypeAlias = tuple[int, ...]  # −1, 0 or 1 along each of the last few axes
Chunks: TypeAlias = tuple[tuple[int, ...], ...]  # the blocks' lengths by axis, as Dask has them


@frozen
class Partition:
    chunks: Chunks

    @classmethod
    def regular(cls, shape: Shape, sides: Sequence[int]) -> Partition:
        cuts = zip(map(divmod, shape, sides), sides, strict=True)
        return cls(tuple((side,) * count + (rest,) * (rest > 0) for (count, rest), side in cuts))

    @cached_property
    def spans(self) -> list[list[range]]:
        ends = (itertools.accumulate(lengths, initial=0) for lengths in self.chunks)
        return [[*itertools.starmap(range, itertools.pairwise(each))] for each in ends]

    @cached_property
    def shape(self) -> Shape:
        return tuple(map(sum, self.chunks))

    @cached_property
    def sides(self) -> Shape:
        """The sides of the largest block."""
        return tuple(map(max, self.chunks))

    @property
    def counts(self) -> Shape:
        return tuple(map(len, self.chunks))

    def __len__(self) -> int:
        return math.prod(self.counts)

    def __iter__(self) -> Iterator[Block]:
        return itertools.product(*map(range, self.counts))

    def box(self, block: Block) -> Box:
        return tuple(spans[index] for spans, index in zip(self.spans, block, strict=True))

    def meeting(self, box: Box) -> Iterator[Block]:
        """The blocks that hold a part of a box."""
        find = functools.partial(bisect.bisect, key=lambda span: span.start)
        axes = zip(self.spans, box, strict=True)
        return itertools.product(*(range(find(s, own[0]) - 1, find(s, own[-1])) for s, own in axes))

    def beside(self, block: Block, direction: Direction, *, wraps: bool = False) -> Block | None:
        steps = (0,) * (len(block) - len(direction)) + direction
        moved = tuple(index + step for index, step in zip(block, steps, strict=True))
        wrapped = tuple(index % count for index, count in zip(moved, self.counts, strict=True))
        return wrapped if wraps or wrapped == moved else None

    def uncut(self, axes: Collection[int]) -> Partition:
        """Blocks of about the same size that are whole along some axes."""
        if all(self.counts[axis] == 1 for axis in axes):
            return self
        sides = [self.shape[axis] if axis in axes else n for axis, n in enumerate(self.sides)]
        others = [axis for axis in range(len(sides)) if axis not in axes]
        return self.regular(self.shape, shortened(sides, others, math.prod(self.sides)))

    def resized(self, lengths: Mapping[int, int]) -> Partition:
        """Return the partition of a result that has other lengths, uncut, along some axes."""
        return Partition(
            tuple((lengths[a],) if a in lengths else n for a, n in enumerate(self.chunks))
        )

    def along(self, block: Block, axes: Collection[int]) -> Iterator[Block]:
        """The blocks that differ from one only along some axes."""
        counts = enumerate(self.counts)
        return itertools.product(
            *(range(n) if axis in axes else [block[axis]] for axis, n in counts)
        )


def shortened(sides: Sequence[int], axes: Sequence[int], pixels: int) -> list[int]:
    """Cut the longest of some sides to the next power of two, until there are so many pixels."""
    sides = list(sides)
    while math.prod(sides) > pixels and any(sides[axis] > 1 for axis in axes):
        axis = max(axes, key=sides.__getitem__)
        sides[axis] = 1 << (sides[axis] - 1).bit_length() - 1
    return sides


def widened(box: Box, margins: Sequence[int], shape: Shape) -> Box:
    """Return a box with a margin along each of the last few axes, as far as the image goes."""
    axes = zip(box, [0] * (len(box) - len(margins)) + [*margins], shape, strict=True)
    return tuple(range(max(s.start - m, 0), min(s.stop + m, length)) for s, m, length in axes)


def directions(ndim: int, connectivity: int) -> list[Direction]:
    """Return the directions of a block's neighbours. The first half lead to earlier blocks."""
    return [step[-ndim:] for step in neighbours(ndim, connectivity)]


def opposite(direction: Direction) -> Direction:
    return tuple(-step for step in direction)


def edge(block: NDArray[Any], direction: Direction) -> NDArray[Any]:
    """Return a block's outermost pixels in a direction: a face, an edge or a corner."""
    return block[..., *((slice(None), slice(-1, None), slice(1))[step] for step in direction)]


def contacts(direction: Direction, connectivity: int) -> Iterator[tuple[Any, Any]]:
    """Indices into a block's `edge` and into its neighbour's, which pair the pixels that touch."""
    cuts = slice(None), slice(1, None), slice(-1)
    for shift in itertools.product(*((0,) if step else (-1, 0, 1) for step in direction)):
        if sum(map(abs, direction + shift)) <= connectivity:
            yield (..., *(cuts[-step] for step in shift)), (..., *(cuts[step] for step in shift))
