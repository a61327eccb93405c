"""Labels the components of a mask: in memory, and block by block."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import U32, Type
from vicinal._kernels.blocks.rule import BlockRule, Images, Task
from vicinal._kernels.blocks.tables import (
    Table,
    concatenated,
    roots_in,
)
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.job import Check
from vicinal._kernels.labelling.numbering import find_roots, number_runs, write_labels
from vicinal._kernels.labelling.runs import Adjacency, Components
from vicinal._kernels.labelling.seams import OBJECTS, ByPieces, Faces, Labelling, Pieces
from vicinal._kernels.numbers import bounds
from vicinal._kernels.parallel import fill, workspace
from vicinal._records import frozen


@frozen
class Label(Algorithm):
    """Numbers each image's components from 1, in the C order of their first pixels."""

    title, cost = "labels", 1.5

    adjacency: Adjacency
    wraps: bool

    @property
    def most(self) -> int:
        """The objects that an image may have."""
        return bounds(self.result)[1]

    @property
    def overflow_message(self) -> str:
        return f"dtype {self.result} cannot number over {self.most:,} objects: use a wider one"

    def commands(self, batch: Batch) -> Iterator[Command]:
        found = Components(batch, self.adjacency)
        yield from self.number(found)
        labels, held = found.arguments["parents"], found.workers.index
        yield from named("runs", write_labels(found, labels, held, batch.target, self.result))

    def number(self, found: Components) -> Iterator[Command]:
        """Yield the commands after which each run has its label in place of its parent."""
        batch = found.batch
        workers, is_checked = found.workers, found.most_runs // batch.count > self.most
        yield from find_roots(found, wraps=self.wraps)
        number = number_runs(workers, batch.count > 1, is_checked)
        if is_checked:
            flag = workspace("overflow", U32, 1)
            launch = found.by_word(number, pixels=batch.pixels, overflow=flag, most=self.most)
            yield from named("runs", fill(workers, flag, U32, 1), launch)
            yield Check(flag, self.overflow_message)
        else:
            yield from named("runs", found.by_word(number, pixels=batch.pixels))

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return _LabelsInBlocks


@frozen
class Numbering:
    forest: Table
    objects: NDArray[np.int64]  # their names, in order
    pixels: int  # of one image

    @classmethod
    def of(cls, label: Label, pixels: int, names: Table, forest: Table) -> Numbering:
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


def _names(pieces: Pieces, faces: Faces) -> Table:
    return pieces.names[1:]


def _labels(type: Type, pieces: Pieces, numbering: Numbering) -> NDArray[Any]:
    return numbering.labels(pieces.names).astype(type)


class _LabelsInBlocks(ByPieces[Label]):
    def run(self, task: Task, result: Images) -> None:
        label = self.algorithm
        self._start(
            task, labelling := Labelling(task.driver.worker, label.adjacency, self.node.shape)
        )
        names = task.driver.merged(concatenated, self._summaries(_names), OBJECTS)
        forest = self._forest(wraps=label.wraps)
        numbering = task.driver.call(Numbering.of, label, labelling.pixels, names, forest)
        self._paint(result, functools.partial(_labels, self.dtype), numbering)
