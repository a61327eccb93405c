"""Keeps or drops whole components of a mask."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import I64, U8
from vicinal._compiler.language import Variable, parameter, select, when
from vicinal._kernels.blocks.rule import BlockRule, Images, Task
from vicinal._kernels.blocks.tables import (
    Table,
    concatenated,
    find,
    roots_in,
    run_starts,
    summed,
)
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.labelling.runs import Adjacency, Components, Runs
from vicinal._kernels.labelling.seams import AT_SEAMS, ByPieces, Faces, Labelling, Pieces
from vicinal._kernels.parallel import Workers, array, kernel
from vicinal._records import frozen

Criterion: TypeAlias = Literal["seeded", "unseeded", "large"]


@kernel
def _count_pixels(workers: Workers) -> None:
    runs, sizes = Runs(workers), array("sizes", workers.index, writable=True)
    for word in workers.items():
        for run, bits in runs.pieces(word):
            size = sizes + workers.number(runs.forest.root(run))
            # Else all threads would queue for the count of a vast component.
            with when(size.load().cast(I64) < parameter("least", I64)):
                size.atomic("add", runs.words.count(bits).cast(workers.index))


@kernel
def _write_kept(workers: Workers, criterion: Criterion, is_inverted: bool) -> None:
    runs = Runs(workers)
    for word in workers.items():
        kept = Variable("kept", runs.words.of(0))
        for run, bits in runs.pieces(word):
            root = workers.number(runs.forest.root(run))
            if criterion == "large":
                holds = array("sizes", workers.index)[root].cast(I64) >= parameter("least", I64)
            else:
                holds = root.equals(0) if criterion == "seeded" else root.differs(0)
            kept.value |= select(holds, bits, 0)
        target = array("target", U8, writable=True)
        runs.words.unpack(target, word, ~kept.value if is_inverted else kept.value)


@frozen
class SelectComponents(Algorithm):
    """Keeps the components that hold a seed, that hold none, or that are large.

    Seeds are the border, a second input, or both. The least size is a parameter. If the components
    are those of the zeros, the seeds and the result are inverted too.
    """

    title, cost = "selected components", 1.0

    adjacency: Adjacency
    criterion: Criterion
    seeds_border: bool = False

    def commands(self, batch: Batch) -> Iterator[Command]:
        found, is_by_size = Components(batch, self.adjacency), self.criterion == "large"
        seeds = next(iter(batch.inputs[1:]), None)
        yield from named("runs", *found.summarise(has_sizes=is_by_size))
        yield from named("union-find", found.merge(seeds, seeds_border=self.seeds_border))
        if is_by_size:
            (found.arguments["least"],) = batch.values
            yield from named("union-find", found.by_word(_count_pixels(found.workers)))
        write = _write_kept(found.workers, self.criterion, self.adjacency.is_inverted)
        yield from named("runs", found.by_word(write, target=batch.target))

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return _SelectionInBlocks


def _sizes_at_faces(pieces: Pieces, faces: Faces) -> Table:
    names = np.concatenate([face.ravel() for face in faces.names])
    rows = np.unique(np.searchsorted(pieces.names, names[run_starts([names])]))
    rows = rows[pieces.sizes[rows] > 0]
    return np.stack([pieces.names[rows], pieces.sizes[rows]], axis=1)


def _large_roots(enough: int, sizes: Table, forest: Table) -> tuple[Table, NDArray[np.int64]]:
    forest = np.asfortranarray(forest)
    roots, totals = summed([np.stack([roots_in(forest, sizes[:, 0]), sizes[:, 1]], axis=1)]).T
    return forest, roots[totals >= enough]


def _kept(
    selection: SelectComponents, enough: int, pieces: Pieces, merged: tuple[Table, Table]
) -> NDArray[np.bool_]:
    forest, large = merged
    has_enough = (pieces.sizes >= enough) | find(large, roots_in(forest, pieces.names))[1]
    is_kept = (has_enough ^ (selection.criterion == "unseeded")) & (pieces.names > 0)
    result: NDArray[np.bool_] = is_kept ^ selection.adjacency.is_inverted
    return result


class _SelectionInBlocks(ByPieces[SelectComponents]):
    """A selection by blocks, in which only the pieces at a block's faces are merged."""

    def run(self, task: Task, result: Images) -> None:
        selection, enough = self.algorithm, self.enough
        options = self.node.shape, enough, selection.seeds_border
        self._start(task, Labelling(task.driver.worker, selection.adjacency, *options))
        sizes = task.driver.merged(concatenated, self._summaries(_sizes_at_faces), AT_SEAMS)
        merged = task.driver.call(_large_roots, enough, sizes, self._forest())
        self._paint(result, functools.partial(_kept, selection, enough), merged)
