"""The two phases of labelling in one block of a larger image.

A *piece* is a component of the block alone. Pieces are numbered from 1 through all the block's
images, and 0 is the background. Numbering them again takes less time than storing the numbers.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from vicinal._compiler.ir import BOOL, I64, U8, U32, Type
from vicinal._compiler.language import Variable, constant, minimum, parameter, when
from vicinal._ir.regions import Shape
from vicinal._kernels.global_node import Batch, Command
from vicinal._kernels.labelling.numbering import (
    find_roots,
    numbered_runs,
    roots_before,
    write_labels,
)
from vicinal._kernels.labelling.runs import Adjacency, Components, Runs
from vicinal._kernels.numbers import storage
from vicinal._kernels.parallel import Dense, Workers, array, divide, fill, kernel, workspace
from vicinal._kernels.phase import Phase, Results, resized
from vicinal._records import frozen


@kernel
def _number_pieces(workers: Workers) -> None:
    """Each run's piece takes the place of its root, which notes its own first pixel."""
    runs = Runs(workers)
    for word in workers.items():
        with when(word.equals(0)):
            count = roots_before(workers, runs.before(workers.size("words")) + 1)
            array("count", U32, writable=True)[0] = count.cast(U32)
        for run, pixel, piece in numbered_runs(runs, word):
            is_root = workers.number(runs.forest.parents[run]).equals(run)
            with when(is_root & (piece < workers.size("capacity"))):
                array("firsts", U32, writable=True)[piece] = pixel.cast(U32)
            runs.forest.parents[run] = piece.cast(workers.index)


@kernel
def _count_in_pieces(workers: Workers, adjacency: Adjacency, has_seeds: bool) -> None:
    runs = Runs(workers)
    for word in workers.items():
        counted = runs.set[word]
        if has_seeds:
            counted &= runs.words.where(array("seeds", U8), word, adjacency.is_set)
        with when(counted.differs(0)):
            for run, bits in runs.pieces(word):
                piece = minimum(
                    workers.number(runs.forest.parents[run]), workers.size("capacity") - 1
                )
                size = array("sizes", U32, writable=True) + piece
                with when(size.load().cast(I64) < parameter("enough", I64)):
                    size.atomic("add", runs.words.count(bits & counted).cast(U32))


@kernel
def _write_faces(workers: Workers) -> None:
    runs, length, inner = Runs(workers), workers.size("length"), workers.size("inner")
    for item in workers.items():
        row, x = divide(item, inner)
        word, bit = runs.words.split(((row >> 1) * length + (row & 1) * (length - 1)) * inner + x)
        piece = Variable("piece", constant(0, U32))
        with when((runs.set[word] & runs.words.bit(bit)).differs(0)):
            piece.value = runs.forest.parents[runs.at(word, bit)].cast(U32)
        array("target", U32, writable=True)[item] = piece.value


@frozen
class SummarisePieces(Phase):
    """Gives the count of pieces, their table if that has the capacity, and the block's faces.

    The table has each piece's first pixel. If there is a parameter, it also has each piece's size,
    which need not be counted beyond that. Given a second input, only its seeds are counted.
    """

    adjacency: Adjacency
    capacity: int

    @property
    def ndim(self) -> int:
        return self.adjacency.ndim

    def results(self, shape: Shape) -> Results:
        faces = {f"faces{a}": (U32, resized(shape, a - self.ndim, 2)) for a in range(self.ndim)}
        table = dict.fromkeys(("firsts", "sizes"), (U32, (self.capacity,)))
        return {"count": (U32, ()), **table, **faces}

    def commands(self, batch: Batch, targets: Mapping[str, Dense]) -> Iterator[Command]:
        found = Components(batch, self.adjacency)
        workers, table = found.workers, {"capacity": self.capacity, **targets}
        yield from find_roots(found)
        yield found.by_word(_number_pieces(workers), **table)
        if batch.values:
            count = _count_in_pieces(
                workers, replace(self.adjacency, source=BOOL), len(batch.inputs) > 1
            )
            yield fill(workers, targets["sizes"], U32, self.capacity)
            yield found.by_word(count, **table, seeds=batch.inputs[-1], enough=batch.values[0])
        for axis, length in enumerate(batch.shape):
            lines = {"length": length, "inner": math.prod(batch.shape[axis + 1 :])}
            yield _write_faces(workers).over(
                2 * batch.total // length,
                8,
                **found.arguments,
                **lines,
                target=targets[f"faces{axis}"],
            )


@kernel
def _look_up_pieces(workers: Workers, type: Type) -> None:
    runs, table, labels = Runs(workers), array("table", type), array("labels", type, writable=True)
    for word in workers.items():
        with when(word.equals(0)):
            labels[0] = table[0]
        for run, _, piece in numbered_runs(runs, word):
            labels[run] = table[piece]


@frozen
class PaintPieces(Phase):
    """Gives each pixel the entry of its piece in a table, which is the second input."""

    adjacency: Adjacency
    type: Type

    @property
    def ndim(self) -> int:
        return self.adjacency.ndim

    def results(self, shape: Shape) -> Results:
        return {"image": (self.type, shape)}

    def commands(self, batch: Batch, targets: Mapping[str, Dense]) -> Iterator[Command]:
        found, type = Components(batch, self.adjacency), storage(self.type)
        labels = workspace("labels", type, found.most_runs + 2)
        yield from find_roots(found)
        yield found.by_word(
            _look_up_pieces(found.workers, type), table=batch.inputs[1], labels=labels
        )
        yield write_labels(found, labels, type, targets["image"], type)
