"""Components of an image in blocks, which are joined across the seams.

Each block is labelled alone. A *piece*, one of its components, is known by the place of its first
pixel in the whole array, counted from 1. Pieces that touch across a seam are joined under the
least, which is their object's first pixel. So the order of those gives the in-memory numbers.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, I64
from vicinal._ir.regions import Box, Shape
from vicinal._kernels.blocks.partition import Direction, contacts, directions, edge, opposite
from vicinal._kernels.blocks.rule import BlockRule, Future, Images, Rows, Task, Worker
from vicinal._kernels.blocks.tables import (
    Table,
    grown,
    joined,
    run_starts,
)
from vicinal._kernels.labelling.pieces import PaintPieces, SummarisePieces
from vicinal._kernels.labelling.runs import Adjacency
from vicinal._records import frozen

OBJECTS, IN_BLOCK = Rows(32), Rows(96)
AT_SEAMS = Rows(128, "objects that cross from block to block")
_Algorithm = TypeVar("_Algorithm")
_PIXELS_PER_PIECE = 256  # a first guess


@frozen
class Pieces:
    """A column for each, whose first row is the background."""

    names: NDArray[np.int64]
    sizes: NDArray[np.int64]  # or seeds, as far as they were counted
    values: NDArray[Any]


@frozen
class Faces:
    """The first and the last layer of a block, along each axis."""

    names: list[NDArray[np.int64]]
    values: list[NDArray[Any]] | None  # unless it is a mask

    def at(self, direction: Direction) -> list[NDArray[Any]]:
        axis = next(axis for axis, step in enumerate(direction) if step)
        return [edge(each[axis], direction) for each in (self.names, self.values) if each]


@frozen
class Labelling:
    """The work on single blocks of an array of this shape."""

    worker: Worker
    adjacency: Adjacency
    shape: Shape
    enough: int | None = None  # pixels or seeds; None if neither is counted
    seeds_border: bool = False

    @property
    def pixels(self) -> int:
        """The pixels of one image."""
        return math.prod(self.shape[-self.adjacency.ndim :])

    def summarise(
        self, box: Box, image: NDArray[Any], *seeds: NDArray[Any]
    ) -> tuple[Pieces, Faces]:
        is_counted = self.enough is not None and bool(seeds or not self.seeds_border)
        values = [np.array(self.enough, I64)] if is_counted else []

        def attempt(capacity: int) -> tuple[dict[str, NDArray[Any]], int]:
            phase = SummarisePieces(self.adjacency, capacity)
            found = self.worker.phase(phase, image, *seeds, values=values)
            return found, int(found["count"])

        found = grown(attempt, image.size // _PIXELS_PER_PIECE + 1, self.worker, IN_BLOCK)
        count = int(found["count"])
        found["firsts"][0] = 0
        places = np.unravel_index(found["firsts"][:count], image.shape)
        names = (
            np.ravel_multi_index(
                [p + s.start for p, s in zip(places, box, strict=True)], self.shape
            )
            + 1
        )
        sizes = found["sizes"][:count].astype(I64) if is_counted else np.zeros(count, I64)
        faces = [found[f"faces{axis}"] for axis in range(self.adjacency.ndim)]
        for axis, face in enumerate(faces if self.seeds_border else (), -len(faces)):
            ends = box[axis].start == 0, box[axis].stop == self.shape[axis]
            sizes[face.compress(ends, axis)] = 1
        names[0] = sizes[0] = 0
        pieces = Pieces(names, sizes, image[places])
        values = [pieces.values[face] for face in faces] if self.adjacency.source != BOOL else []
        return pieces, Faces([names[face] for face in faces], values or None)

    def seams(self, own: Faces, others: Sequence[Faces | None]) -> Table:
        """The forest of the pieces that touch between a block and its earlier neighbours."""
        connectivity, pairs = self.adjacency.connectivity, [np.empty((0, 2), I64)]
        for direction, other in zip(
            directions(self.adjacency.ndim, connectivity), others, strict=False
        ):
            if other is None:
                continue
            (a, *mine), (b, *theirs) = own.at(direction), other.at(opposite(direction))
            for here, there in contacts(direction, connectivity):
                touches = (a[here] != 0) & (b[there] != 0)
                if mine:
                    touches &= mine[0][here] == theirs[0][there]
                columns = a[here][touches], b[there][touches]
                pairs.append(np.stack(columns, axis=1)[run_starts(columns)])
        return joined(pairs)

    def paint(self, image: NDArray[Any], entries: NDArray[Any]) -> NDArray[Any]:
        table = np.zeros(
            1 << max(len(entries).bit_length(), 10), entries.dtype
        )  # few sizes, few plans
        table[: len(entries)] = entries
        return self.worker.phase(PaintPieces(self.adjacency, table.dtype), image, table)["image"]


class ByPieces(BlockRule[_Algorithm]):
    """Summarise each block's pieces, merge, and paint each piece with what it has become."""

    has_tables = True

    def memory(self, sides: Shape) -> int:
        size, runs = self.dtype.itemsize, 0.5 if self.inputs[0].dtype == BOOL else 1
        faces = sum(2 / side for side in sides[-self.ndim :])
        return int(math.prod(sides) * (size + runs * (4 + size) + 1 + 64 * faces))

    def _start(self, task: Task, labelling: Labelling) -> None:
        self._task, self._labelling = task, labelling
        self._pieces, self._faces = (task.driver.shelf(task.partition.counts) for _ in range(2))

    def _summaries(self, pick: Any, *, has_seams: bool = True) -> Iterator[Future]:
        """What `pick` makes of each block's pieces and faces."""
        driver, partition = self._task.driver, self._task.partition
        for block in partition:
            box = partition.box(block)
            pieces, faces = driver.split(
                driver.call(self._labelling.summarise, box, *self._task.inputs[box])
            )
            self._pieces[block] = pieces
            if has_seams:
                self._faces[block] = faces
            yield driver.call(pick, pieces, faces)

    def _forest(self, *, wraps: bool = False) -> Future:
        driver, partition = self._task.driver, self._task.partition
        every = directions(self.ndim, self._labelling.adjacency.connectivity)

        def seams(block: Shape) -> Future:
            others = (
                partition.beside(block, each, wraps=wraps) for each in every[: len(every) // 2]
            )
            faces = [other and self._faces[other] for other in others]
            return driver.call(self._labelling.seams, self._faces[block], faces)

        return driver.merged(joined, map(seams, partition), AT_SEAMS)

    def _paint(self, result: Images, entries: Any, merged: Future) -> None:
        """`entries` gives a value for each piece of a block, from those and from `merged`."""
        driver, partition = self._task.driver, self._task.partition
        for block in partition:
            box, table = partition.box(block), driver.call(entries, self._pieces[block], merged)
            result[box] = [driver.call(self._labelling.paint, self._task.inputs[box][0], table)]

    @property
    def enough(self) -> int:
        """The least size that is kept, or else one seed."""
        return int(self.values[0]) if self.values else 1
