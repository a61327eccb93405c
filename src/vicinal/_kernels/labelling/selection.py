"""Keeps or drops whole components of a mask."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, TypeAlias

from vicinal._compiler.ir import I64, U8
from vicinal._compiler.language import Variable, parameter, select, when
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.labelling.runs import Adjacency, Components, Runs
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
