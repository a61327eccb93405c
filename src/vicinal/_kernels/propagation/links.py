"""Links each pixel of a flood to the neighbours that its water comes from.

A pixel's cost is (level, steps). The steps are 0 at a marker or beside a lower level, and count up
from there across each plateau. Labels then flow from the neighbours of least cost.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Iterator
from typing import Any

from vicinal._compiler.ir import U8, Type
from vicinal._compiler.language import Value, constant, minimum, otherwise, select, when
from vicinal._kernels.global_node import Command, named
from vicinal._kernels.job import Slot
from vicinal._kernels.keys import top
from vicinal._kernels.numbers import register_type
from vicinal._kernels.parallel import Dense, Workers, any_lane, array, kernel
from vicinal._kernels.propagation import cpu
from vicinal._kernels.propagation.grid import Grid, cells, inner
from vicinal._kernels.propagation.reconstruction import loaded
from vicinal._kernels.propagation.rules import AlongLinks

MARKER, FREE, OUTSIDE = range(3)  # the roles of cells


def _bits(truths: Iterable[Value], type: Type) -> Value:
    bits = (
        select(truth, constant(1 << i, register_type(type)), 0) for i, truth in enumerate(truths)
    )
    return functools.reduce(operator.or_, bits).cast(type)


@kernel
def _link_plateaus(workers: Workers, type: Type, rule: AlongLinks, is_blank: bool) -> None:
    """Start the count of steps. With `is_blank`, the cells outside hold `top` already."""
    links, steps = (
        array("links", rule.guide, writable=True),
        array("steps", rule.type, writable=True),
    )
    for place, role in inner(workers, array("roles", U8), workers.lanes(rule.type)):
        lanes, is_free = role.lanes, role.equals(FREE)
        unreached = constant(top(rule.type), rule.type, lanes)
        with when(any_lane(role.differs(OUTSIDE))):
            level = loaded("levels", type, place, lanes)
            places = (place + distance for distance in rule.neighbourhood.distances(workers))
            around = [loaded("levels", type, other, lanes) for other in places]
            is_raised = is_free & (functools.reduce(minimum, around) < level)
            steps[place] = select(is_raised | role.equals(MARKER), 0, unreached)
            alike = _bits(map(level.equals, around), rule.guide)
            links[place] = select(is_free & ~is_raised, alike, 0)
        with otherwise():
            links[place] = constant(0, rule.guide, lanes)
            if not is_blank:
                steps[place] = unreached


@kernel
def _link_least_costs(workers: Workers, type: Type, rule: AlongLinks, keeps_markers: bool) -> None:
    target = array("links", rule.guide, writable=True)
    for place, role in inner(workers, array("roles", U8), workers.lanes(rule.type)):
        with when(any_lane(role.differs(OUTSIDE))):
            lanes, unreached = role.lanes, top(rule.type)
            around = [place + distance for distance in rule.neighbourhood.distances(workers)]
            levels = [loaded("levels", type, other, lanes) for other in around]
            is_lowest = map(functools.reduce(minimum, levels).equals, levels)
            steps = [
                select(is_low, loaded("steps", rule.type, other, lanes), unreached)
                for is_low, other in zip(is_lowest, around, strict=True)
            ]
            links = _bits(map(functools.reduce(minimum, steps).equals, steps), rule.guide)
            is_fed = role.equals(FREE) & loaded("steps", rule.type, place, lanes).differs(unreached)
            kept = (
                select(role.equals(MARKER), (target + place).load(lanes), 0) if keeps_markers else 0
            )
            target[place] = select(is_fed, links, kept)


@kernel
def _resume_steps(workers: Workers, rule: AlongLinks) -> None:
    """A marker may stand for a path that has taken some steps already."""
    steps = array("steps", rule.type, writable=True)
    for place, pixel, lanes in cells(workers, rule.neighbourhood.ndim, workers.lanes(rule.type)):
        if pixel is not None:
            steps[place] = (steps + place).load(lanes) | loaded("taken", rule.type, pixel, lanes)


class Links:
    """The memory and the launches that link a grid of levels. A cell outside has the top level."""

    def __init__(
        self, grid: Grid, counting: AlongLinks, type: Type, levels: Slot, spare: Slot, roles: Slot
    ) -> None:
        """`spare` is like `levels`, which are of `type`, and may be overwritten."""
        self._grid, self._counting, self._type = grid, counting, type
        self._is_blank = type == counting.type
        self.arrays: dict[str, Any] = {
            "levels": levels,
            "roles": roles,
            "steps": spare if self._is_blank else grid.workspace("steps", counting.type),
            "links": grid.workspace("links", counting.guide),
        }

    def across_plateaus(self) -> Iterator[Command]:
        grid, counter = self._grid, self._counting.type
        if not self._is_blank:
            yield from grid.fill_margins(self.arrays["steps"], counter, top(counter))
        link = _link_plateaus(grid.workers, self._type, self._counting, self._is_blank)
        yield from named("links", grid.over_inner(link, **self.arrays))

    def count_steps(self, taken: Dense | None = None) -> Iterator[Command]:
        """`taken` is an image of the steps with which the markers start."""
        if taken:
            resume = _resume_steps(self._grid.workers, self._counting)
            yield self._grid.over_cells(resume, taken=taken, **self.arrays)
        yield from self.follow(self._counting, self.arrays["steps"])

    def to_least_costs(self, *, keeps_markers: bool = False) -> list[Command]:
        """Link the cells anew. A plateau that has become a marker may keep its own links."""
        link = _link_least_costs(self._grid.workers, self._type, self._counting, keeps_markers)
        return named("links", self._grid.over_inner(link, **self.arrays))

    def follow(self, rule: AlongLinks, keys: Slot) -> list[Command]:
        """Let the least keys flow along the links."""
        grid, links = self._grid, self.arrays["links"]
        if grid.workers.threads:
            from vicinal._kernels.propagation import gpu_tiles

            return named("active tiles", *gpu_tiles.commands(grid, rule, keys, links))
        return named("sweeps and a queue", *cpu.launches(grid, rule, keys, links))
