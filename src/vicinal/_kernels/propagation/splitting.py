"""Splits objects at their necks, in one stay on the grid."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from vicinal._compiler.ir import BOOL, Type
from vicinal._compiler.language import select
from vicinal._kernels.blocks.rule import BlockRule
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.keys import top
from vicinal._kernels.labelling.labels import Label
from vicinal._kernels.labelling.numbering import write_labels
from vicinal._kernels.labelling.runs import Adjacency, Components
from vicinal._kernels.parallel import Dense, Workers, array, fill, kernel
from vicinal._kernels.propagation.grid import Grid, Neighbourhood, cells
from vicinal._kernels.propagation.pits import Pits
from vicinal._kernels.propagation.reconstruction import loaded
from vicinal._kernels.propagation.rules import AlongLinks
from vicinal._kernels.propagation.split_blocks import SplitInBlocks
from vicinal._records import frozen


@kernel
def _unpad_parts(workers: Workers, type: Type, ndim: int) -> None:
    for place, pixel, lanes in cells(workers, ndim, workers.lanes(workers.index)):
        if pixel is not None:
            key = loaded("labels", workers.index, place, lanes)
            label = select(key.equals(top(workers.index)), 0, key)
            array("target", type, writable=True)[pixel] = label.cast(type)


@frozen
class Split(Algorithm):
    """A watershed from the peaks above `h`, of float32 depths and the mask that they are of."""

    title, cost = "split at necks", 10.0

    connectivity: int

    def commands(self, batch: Batch) -> Iterator[Command]:
        grid, ndim = Grid(batch), len(batch.shape)
        workers, around = grid.workers, Neighbourhood(ndim, self.connectivity)
        pits = Pits(grid, around, index := workers.index)
        links = pits.links
        yield from pits.pad()
        yield from pits.fill()
        yield from links.count_steps()
        yield from pits.mark()
        yield from links.to_least_costs()

        roles, labels = links.arrays["roles"], links.arrays["steps"]  # spent, and `top` outside
        yield from self._number(grid, Dense(roles, grid.margin), Dense(labels, grid.margin))
        yield from links.follow(AlongLinks(index, around, counts=False), labels)
        unpad = _unpad_parts(workers, self.result, ndim)
        yield from named("padding", grid.over_cells(unpad, labels=labels, target=batch.target))

    def numbering(self, ndim: int) -> Label:
        adjacency = Adjacency(BOOL, ndim, self.connectivity, is_inverted=True)
        return Label(self.result, adjacency, wraps=False)

    def _number(self, grid: Grid, roles: Dense, labels: Dense) -> Iterator[Command]:
        """Label the markers, which are the zeros among the roles. All other cells get `top`."""
        label = self.numbering(len(grid.shape))
        padded = replace(grid.batch, shape=grid.shape, inputs=[roles])
        found = Components(padded, label.adjacency, grid.workers)
        yield from label.number(found)
        index, of_runs = grid.workers.index, found.arguments["parents"]
        background = fill(grid.workers, of_runs, index, 1, top(index))
        yield from named("runs", background, write_labels(found, of_runs, index, labels, index))

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return SplitInBlocks
