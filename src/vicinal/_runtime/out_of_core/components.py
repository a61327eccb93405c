"""Labels, and the choice of whole components or labels.

Each block is labelled alone. A *piece*, one of its components, is known by the place of its first
pixel in the whole array, counted from 1. Pieces that touch across a seam are joined under the
least, which is their object's first pixel. So the order of those gives the in-memory numbers.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, I64, Type
from vicinal._ir.regions import Box
from vicinal._kernels.global_node import KernelGlobal
from vicinal._kernels.labelling.labels import Label
from vicinal._kernels.labelling.pieces import PaintPieces, SummarisePieces
from vicinal._kernels.labelling.runs import Adjacency
from vicinal._kernels.labelling.selection import SelectComponents
from vicinal._records import frozen
from vicinal._runtime.out_of_core.driver import Future, Images, Method, Rows, Task
from vicinal._runtime.out_of_core.partition import Direction, contacts, directions, edge, opposite
from vicinal._runtime.out_of_core.tables import (
    Table,
    concatenated,
    find,
    joined,
    roots_in,
    run_starts,
    summed,
)
from vicinal._runtime.out_of_core.worker import Worker
from vicinal._runtime.storage import Shape

_OBJECTS, _IN_BLOCK = Rows(32), Rows(96)
_AT_SEAMS = Rows(128, "objects that cross from block to block")
_PIXELS_PER_PIECE = 256  # a first guess


@frozen
class _Pieces:
    """A column for each, whose first row is the background."""

    names: NDArray[np.int64]
    sizes: NDArray[np.int64]  # or seeds, as far as they were counted
    values: NDArray[Any]


@frozen
class _Faces:
    """For each axis, the first and the last layer of a block."""

    names: list[NDArray[np.int64]]
    values: list[NDArray[Any]] | None  # unless it is a mask

    def at(self, direction: Direction) -> list[NDArray[Any]]:
        axis = next(axis for axis, step in enumerate(direction) if step)
        return [edge(each[axis], direction) for each in (self.names, self.values) if each]


@frozen
class _Labelling:
    """The work on single blocks of an array of this shape."""

    worker: Worker
    adjacency: Adjacency
    shape: Shape
    enough: int | None = None  # pixels or seeds; None if neither is counted
    seeds_border: bool = False

    @property
    def pixels(self) -> int:
        """Those of one image."""
        return math.prod(self.shape[-self.adjacency.ndim :])

    def summarise(
        self, box: Box, image: NDArray[Any], *seeds: NDArray[Any]
    ) -> tuple[_Pieces, _Faces]:
        is_counted = self.enough is not None and bool(seeds or not self.seeds_border)
        count, capacity = image.size // _PIXELS_PER_PIECE + 1, 0
        while count > capacity:
            phase = SummarisePieces(self.adjacency, capacity := 1 << count.bit_length())
            values = [np.array(self.enough, I64)] if is_counted else []
            found = self.worker.phase(phase, image, *seeds, values=values)
            self.worker.check_rows(count := int(found["count"]), *_IN_BLOCK)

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
        pieces = _Pieces(names, sizes, image[places])
        values = [pieces.values[face] for face in faces] if self.adjacency.source != BOOL else []
        return pieces, _Faces([names[face] for face in faces], values or None)

    def seams(self, own: _Faces, others: Sequence[_Faces | None]) -> Table:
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


class _ByPieces(Method):
    """Summarise each block's pieces, merge, and paint each piece with what it has become."""

    has_tables = True

    def memory(self, sides: Shape) -> int:
        size, runs = self.dtype.itemsize, 0.5 if self.inputs[0].dtype == BOOL else 1
        faces = sum(2 / side for side in sides[-self.ndim :])
        return int(math.prod(sides) * (size + runs * (4 + size) + 1 + 64 * faces))

    def _start(self, task: Task, labelling: _Labelling) -> None:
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

        return driver.merged(joined, map(seams, partition), _AT_SEAMS)

    def _paint(self, result: Images, entries: Any, merged: Future) -> None:
        """`entries` gives a value for each piece of a block, from those and from `merged`."""
        driver, partition = self._task.driver, self._task.partition
        for block in partition:
            box, table = partition.box(block), driver.call(entries, self._pieces[block], merged)
            result[box] = [driver.call(self._labelling.paint, self._task.inputs[box][0], table)]


@frozen
class _Numbering:
    forest: Table
    objects: NDArray[np.int64]  # their names, in order
    pixels: int  # of one image

    @classmethod
    def of(cls, label: Label, pixels: int, names: Table, forest: Table) -> _Numbering:
        objects = np.sort(names)
        objects = np.delete(objects, np.searchsorted(objects, forest[:, 0]))
        later = objects[label.most :] - 1
        if np.any(later - later % pixels < objects[: len(later)]):  # both are in one image
            raise ValueError(label.overflow_message)
        return cls(np.asfortranarray(forest), objects, pixels)

    def labels(self, names: NDArray[np.int64]) -> NDArray[np.int64]:
        roots = roots_in(self.forest, names)
        earlier_images = np.searchsorted(self.objects, roots - (roots - 1) % self.pixels)
        return np.where(names > 0, np.searchsorted(self.objects, roots) - earlier_images + 1, 0)


def _names(pieces: _Pieces, faces: _Faces) -> Table:
    return pieces.names[1:]


def _labels(type: Type, pieces: _Pieces, numbering: _Numbering) -> NDArray[Any]:
    return numbering.labels(pieces.names).astype(type)


class Labels(_ByPieces):
    def run(self, task: Task, result: Images) -> None:
        label = cast(Label, self.node.algorithm)
        self._start(
            task, labelling := _Labelling(task.driver.worker, label.adjacency, self.node.shape)
        )
        names = task.driver.merged(concatenated, self._summaries(_names), _OBJECTS)
        forest = self._forest(wraps=label.wraps)
        numbering = task.driver.call(_Numbering.of, label, labelling.pixels, names, forest)
        self._paint(result, functools.partial(_labels, self.dtype), numbering)


def _sizes_at_faces(pieces: _Pieces, faces: _Faces) -> Table:
    names = np.concatenate([face.ravel() for face in faces.names])
    rows = np.unique(np.searchsorted(pieces.names, names[run_starts([names])]))
    rows = rows[pieces.sizes[rows] > 0]
    return np.stack([pieces.names[rows], pieces.sizes[rows]], axis=1)


def _large_roots(enough: int, sizes: Table, forest: Table) -> tuple[Table, NDArray[np.int64]]:
    forest = np.asfortranarray(forest)
    roots, totals = summed([np.stack([roots_in(forest, sizes[:, 0]), sizes[:, 1]], axis=1)]).T
    return forest, roots[totals >= enough]


def _kept(
    selection: SelectComponents, enough: int, pieces: _Pieces, merged: tuple[Table, Table]
) -> NDArray[np.bool_]:
    forest, large = merged
    has_enough = (pieces.sizes >= enough) | find(large, roots_in(forest, pieces.names))[1]
    is_kept = (has_enough ^ (selection.criterion == "unseeded")) & (pieces.names > 0)
    result: NDArray[np.bool_] = is_kept ^ selection.adjacency.is_inverted
    return result


def _enough(node: KernelGlobal) -> int:
    """The least size, or else one seed."""
    return int(node.values[0]) if node.values else 1


class SelectedComponents(_ByPieces):
    """Only the pieces at a block's faces go into the merge."""

    def run(self, task: Task, result: Images) -> None:
        selection, enough = cast(SelectComponents, self.node.algorithm), _enough(self.node)
        options = self.node.shape, enough, selection.seeds_border
        self._start(task, _Labelling(task.driver.worker, selection.adjacency, *options))
        sizes = task.driver.merged(concatenated, self._summaries(_sizes_at_faces), _AT_SEAMS)
        merged = task.driver.call(_large_roots, enough, sizes, self._forest())
        self._paint(result, functools.partial(_kept, selection, enough), merged)


def _keys(pixels: int, pieces: _Pieces) -> list[NDArray[np.int64]]:
    """Each piece's image and label."""
    return [(pieces.names - 1) // pixels, pieces.values.astype(I64)]


def _sizes_by_label(pixels: int, pieces: _Pieces, faces: _Faces) -> Table:
    return summed([np.stack([*_keys(pixels, pieces), pieces.sizes], axis=1)[pieces.sizes > 0]])


def _large_labels(enough: int, sizes: Table) -> tuple[Table, Table]:
    """The labels that are large in any image, and a key for each image in which one is."""
    images, labels, _ = sizes[sizes[:, 2] >= enough].T
    distinct, ranks = np.unique(labels, return_inverse=True)
    return distinct, images * len(distinct) + ranks


def _kept_labels(
    pixels: int, keeps_large: bool, pieces: _Pieces, merged: tuple[Table, Table]
) -> NDArray[Any]:
    (distinct, large), (images, labels) = merged, _keys(pixels, pieces)
    ranks, is_known = find(distinct, labels)
    is_large = is_known & find(large, images * len(distinct) + ranks)[1]
    return np.where((is_large == keeps_large) & (pieces.names > 0), pieces.values, 0)


class SelectedLabels(_ByPieces):
    """Pieces belong together if they have one label, so seams do not matter."""

    def run(self, task: Task, result: Images) -> None:
        driver, is_by_size, enough = task.driver, bool(self.node.values), _enough(self.node)
        adjacency = Adjacency(self.dtype, self.ndim, 1)
        self._start(
            task,
            own := _Labelling(
                driver.worker, adjacency, self.node.shape, max(enough, 1), not is_by_size
            ),
        )
        summaries = self._summaries(functools.partial(_sizes_by_label, own.pixels), has_seams=False)
        merged = driver.call(_large_labels, enough, driver.merged(summed, summaries, _IN_BLOCK))
        self._paint(result, functools.partial(_kept_labels, own.pixels, is_by_size), merged)
