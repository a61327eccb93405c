"""Reconstruction by erosion on a GPU, by merging basins. No path is too long for it.

A pixel's result is the lowest level to which water must rise to get from it to a seed, at that
seed's height. So it follows from a minimum spanning tree, which Borůvka's algorithm finds. Each
pixel first joins the basin that it drains into. In every round, each basin then fills to its lowest
pass and joins the basin beyond, so their number at least halves. The seeds are passes to basin 0,
whose pixels are finished. The floor is raised in place, and becomes the result.
"""

from __future__ import annotations

from collections.abc import Iterator

from vicinal._compiler.ir import U32
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    constant,
    maximum,
    minimum,
    select,
    when,
)
from vicinal._kernels.global_node import Command
from vicinal._kernels.job import Repeat, Slot
from vicinal._kernels.keys import top
from vicinal._kernels.numbers import register_type
from vicinal._kernels.parallel import Workers, array, fill, kernel, workspace
from vicinal._kernels.propagation.grid import EACH, Grid, inner
from vicinal._kernels.propagation.rules import AboveFloor
from vicinal._kernels.union_find import Forest


def _basins(workers: Workers) -> Pointer:
    return array("basins", workers.index, writable=True)


def _passes(rule: AboveFloor) -> Pointer:
    """Return the array that has, at each basin's root, the height of its lowest pass."""
    return array("passes", register_type(rule.type), writable=True)


def _exits(workers: Workers) -> Pointer:
    """Return the array that has, at each basin's root, the basin beyond its lowest pass.

    Elsewhere it holds the greatest index.
    """
    return array("exits", workers.index, writable=True)


def _where(workers: Workers, name: str, idle: int) -> Iterator[tuple[Value, Value]]:
    """Each place whose entry in an array is not `idle`, with that entry."""
    for place, entry in inner(workers, array(name, workers.index, writable=True), 1):
        with when(entry.differs(idle)):
            yield place, entry


def _unfinished(workers: Workers) -> Iterator[tuple[Value, Value]]:
    """Each pixel that is not in basin 0, with its basin."""
    return _where(workers, "basins", 0)


@kernel
def _drain_downhill(workers: Workers, rule: AboveFloor) -> None:
    """Across a plateau water runs to earlier pixels, so that no path is a circle."""
    floors = array("floors", rule.type)
    margin, seeds = workers.size("margin"), array("seeds", rule.type)
    for item, (floor, seed) in workers.several_items(
        EACH, lambda i: (floors[margin + i], seeds[margin + i])
    ):
        place, lowest = margin + item, Variable("lowest", workers.number(0))
        with when(seed > floor):
            least, best = floor, place
            for other in (place + distance for distance in rule.neighbourhood.distances(workers)):
                is_lower = (floors[other] < least) | (floors[other].equals(least) & (other < best))
                least, best = minimum(least, floors[other]), select(is_lower, other, best)
            lowest.value = best
        _basins(workers)[place] = lowest.value.cast(workers.index)
        _exits(workers)[place] = constant(top(workers.index), workers.index)
        with when(lowest.value.equals(place)):
            _passes(rule)[place] = constant(top(rule.type), _passes(rule).type)


@kernel
def _flatten_basins(workers: Workers) -> None:
    for place, _ in _unfinished(workers):
        with when(Forest(_basins(workers)).flatten(place).differs(0)):
            flag = array("flag", U32, writable=True)
            with when(flag[0].equals(0)):
                flag[0] = constant(1, U32)


def _lowest_pass(
    workers: Workers, rule: AboveFloor, place: Value, basin: Value
) -> tuple[Value, Value]:
    """Return the height of the lowest pass at one pixel, and the basin beyond."""
    floors = array("floors", rule.type, writable=True)
    height = Variable("height", array("seeds", rule.type)[place])
    beyond = Variable("beyond", basin * 0)
    for other in (place + distance for distance in rule.neighbourhood.distances(workers)):
        with when((there := _basins(workers)[other]).differs(basin)):
            level = maximum(floors[place], floors[other])
            beyond.value = select(level < height.value, there, beyond.value)
            height.value = minimum(height.value, level)
    return height.value.cast(_passes(rule).type), beyond.value


@kernel
def _find_passes(workers: Workers, rule: AboveFloor) -> None:
    for place, basin in _unfinished(workers):
        height, _ = _lowest_pass(workers, rule, place, basin)
        lowest = _passes(rule) + workers.number(basin)
        with when(height < lowest.load()):
            lowest.atomic("min", height)


@kernel
def _fill_basins(workers: Workers, rule: AboveFloor) -> None:
    """A floor that rises meanwhile stays below every pass beside it. Any lowest pass will do."""
    floors = array("floors", rule.type, writable=True)
    for place, basin in _unfinished(workers):
        height, beyond = _lowest_pass(workers, rule, place, basin)
        level = _passes(rule)[workers.number(basin)]
        with when(height.equals(level)):
            _exits(workers)[workers.number(basin)] = beyond
        with when(floors[place] < level.cast(rule.type)):
            floors[place] = level.cast(rule.type)


@kernel
def _join_basins(workers: Workers, rule: AboveFloor) -> None:
    for place, beyond in _where(workers, "exits", none := top(workers.index)):
        Forest(_basins(workers)).join(place, beyond)
        _exits(workers)[place] = constant(none, workers.index)
        _passes(rule)[place] = constant(top(rule.type), _passes(rule).type)


def commands(grid: Grid, rule: AboveFloor, seeds: Slot, floors: Slot) -> list[Command]:
    workers, flag = grid.workers, workspace("flag", U32, 1)
    basins, exits = (grid.workspace(name, workers.index) for name in ("basins", "exits"))
    passes = grid.workspace("passes", register_type(rule.type))
    arrays = {"seeds": seeds, "floors": floors, "basins": basins, "exits": exits, "passes": passes}
    drain, find, raise_floors, join, flatten = (
        grid.over_inner(kernel, **arrays, flag=flag)
        for kernel in (
            *(
                each(workers, rule)
                for each in (_drain_downhill, _find_passes, _fill_basins, _join_basins)
            ),
            _flatten_basins(workers),
        )
    )
    rounds = Repeat([find, raise_floors, join, fill(workers, flag, U32, 1), flatten], flag)
    return [*grid.fill_margins(basins, workers.index, 0), drain, flatten, rounds]
