"""The markers from which objects are split.

Depths are turned over, so that peaks are pits. A reconstruction fills each pit by `h`. The plateaus
that no step then reaches are the pits that are left, and so the markers. Every other pit is full,
as a watershed's own reconstruction would leave it, so the flood can start at once.
"""

from __future__ import annotations

from collections.abc import Iterator

from vicinal._compiler.ir import F32, U8, U32, Type
from vicinal._compiler.language import Value, constant, parameter, select, when
from vicinal._kernels.global_node import Command, named
from vicinal._kernels.keys import top
from vicinal._kernels.parallel import Workers, any_lane, array, kernel
from vicinal._kernels.propagation.grid import Grid, Neighbourhood, cells
from vicinal._kernels.propagation.links import FREE, MARKER, OUTSIDE, Links
from vicinal._kernels.propagation.reconstruction import eroded, loaded
from vicinal._kernels.propagation.rules import AboveFloor, AlongLinks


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
        is_solid = (roles + place).load(lanes).differs(OUTSIDE)
        with when(any_lane(is_solid)):
            is_pit = is_solid & (steps + place).load(lanes).equals(top(counter))
            with when(any_lane(is_pit)):
                level = _level(loaded("depths", F32, pixel, lanes))
                for each, value in ((roles, MARKER), (steps, 0), (levels, level)):
                    each[place] = select(is_pit, value, (each + place).load(lanes))


class Pits:
    """The launches that find the pits, in order. A batch starts with depths and their mask."""

    def __init__(self, grid: Grid, around: Neighbourhood, counter: Type) -> None:
        self._grid, self._ndim, self._counter = grid, around.ndim, counter
        self._depths, self._solid = grid.batch.inputs[:2]
        seeds, floors = (grid.workspace(name, U32) for name in ("seeds", "floors"))
        self.padded = {"seeds": seeds, "floors": floors, "roles": grid.workspace("roles", U8)}
        self._filling, levels, spare = eroded(grid, AboveFloor(U32, around), seeds, floors)
        counting = AlongLinks(counter, around, counts=True)
        self.links = Links(grid, counting, U32, levels, spare, self.padded["roles"])

    def pad(self) -> list[Command]:
        grid, (h,) = self._grid, self._grid.batch.values
        pad = _pad_depths(grid.workers, self._ndim)
        return named(
            "padding",
            *grid.fill_margins(self.padded["seeds"], U32, top(U32)),
            *grid.fill_margins(self.padded["floors"], U32, top(U32)),
            grid.over_cells(pad, depths=self._depths, solid=self._solid, h=h, **self.padded),
        )

    def fill(self) -> Iterator[Command]:
        """Yield the commands after which the steps can be counted."""
        yield from self._filling
        yield from self.links.across_plateaus()

    def mark(self) -> list[Command]:
        mark = _mark_pits(self._grid.workers, self._ndim, self._counter)
        launch = self._grid.over_cells(mark, depths=self._depths, **self.links.arrays)
        return named("markers", launch)
