"""Splits objects at their necks, in one stay on the grid.

Depths are turned over, so that peaks are pits. A reconstruction fills each pit by `h`. The plateaus
that no step then reaches are the pits that are left, and so the markers. Every other pit is full,
as a watershed's own reconstruction would leave it, so the flood can start at once.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from vicinal._compiler.ir import BOOL, F32, U8, U32, Type
from vicinal._compiler.language import Value, constant, parameter, select, when
from vicinal._kernels.blocks.rule import BlockRule, WholeImages
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.keys import top
from vicinal._kernels.labelling.labels import Label
from vicinal._kernels.labelling.numbering import write_labels
from vicinal._kernels.labelling.runs import Adjacency, Components
from vicinal._kernels.parallel import Dense, Workers, any_lane, array, fill, kernel
from vicinal._kernels.propagation.grid import Grid, Neighbourhood, cells
from vicinal._kernels.propagation.links import FREE, MARKER, OUTSIDE, Links
from vicinal._kernels.propagation.reconstruction import eroded, loaded
from vicinal._kernels.propagation.rules import AboveFloor, AlongLinks
from vicinal._records import frozen


def _level(depth: Value) -> Value:
    """Return a key that falls as a depth grows from 0, and stays below `top`."""
    return (top(U32) - 1) - depth.bitcast(U32)


@kernel
def _pad_depths(workers: Workers, ndim: int) -> None:
    for place, pixel, lanes in cells(workers, ndim, workers.lanes(F32)):
        seed = floor = constant(top(U32), U32, lanes)
        role = constant(OUTSIDE, U8, lanes)
        if pixel is not None:
            depth, h = loaded("depths", F32, pixel, lanes), parameter("h", F32)
            is_solid = loaded("solid", U8, pixel, lanes).differs(0)
            seed = select(is_solid, _level(select(depth > h, depth - h, 0.0)), seed)
            floor, role = select(is_solid, _level(depth), floor), select(is_solid, FREE, role)
        for name, value in {"seeds": seed, "floors": floor, "roles": role}.items():
            array(name, value.type, writable=True)[place] = value


@kernel
def _mark_pits(workers: Workers, ndim: int, counter: Type) -> None:
    """A marker also gets its own depth back, which settles the ties beside it."""
    types = {"roles": U8, "steps": counter, "levels": U32}
    roles, steps, levels = (array(name, type, writable=True) for name, type in types.items())
    for place, pixel, lanes in cells(workers, ndim, workers.lanes(counter)):
        if pixel is None:
            continue
        is_free = (roles + place).load(lanes).equals(FREE)
        with when(any_lane(is_free)):
            is_pit = is_free & (steps + place).load(lanes).equals(top(counter))
            with when(any_lane(is_pit)):
                level = _level(loaded("depths", F32, pixel, lanes))
                for each, value in ((roles, MARKER), (steps, 0), (levels, level)):
                    each[place] = select(is_pit, value, (each + place).load(lanes))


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
        (depth, solid), (h,), index = batch.inputs, batch.values, workers.index
        seeds, floors = (grid.workspace(name, U32) for name in ("seeds", "floors"))
        roles = grid.workspace("roles", U8)
        arrays = {"depths": depth, "solid": solid, "seeds": seeds, "floors": floors, "roles": roles}
        yield from named(
            "padding",
            *grid.fill_margins(seeds, U32, top(U32)),
            *grid.fill_margins(floors, U32, top(U32)),
            grid.over_cells(_pad_depths(workers, ndim), **arrays, h=h),
        )
        commands, levels, spare = eroded(grid, AboveFloor(U32, around), seeds, floors)
        yield from commands

        links = Links(grid, AlongLinks(index, around, counts=True), U32, levels, spare, roles)
        yield from links.across_plateaus()
        yield from links.count_steps()
        mark = grid.over_cells(_mark_pits(workers, ndim, index), depths=depth, **links.arrays)
        yield from named("markers", mark)
        yield from links.to_least_costs()

        labels = links.arrays["steps"]  # which are spent, and `top` outside
        yield from self._number(grid, Dense(roles, grid.margin), Dense(labels, grid.margin))
        yield from links.follow(AlongLinks(index, around, counts=False), labels)
        unpad = _unpad_parts(workers, self.result, ndim)
        yield from named("padding", grid.over_cells(unpad, labels=labels, target=batch.target))

    def _number(self, grid: Grid, roles: Dense, labels: Dense) -> Iterator[Command]:
        """Label the markers, which are the zeros among the roles. All other cells get `top`."""
        adjacency = Adjacency(BOOL, len(grid.shape), self.connectivity, is_inverted=True)
        padded = replace(grid.batch, shape=grid.shape, inputs=[roles])
        found = Components(padded, adjacency, grid.workers)
        yield from Label(self.result, adjacency, wraps=False).number(found)
        index, of_runs = grid.workers.index, found.arguments["parents"]
        background = fill(grid.workers, of_runs, index, 1, top(index))
        yield from named("runs", background, write_labels(found, of_runs, index, labels, index))

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return WholeImages
