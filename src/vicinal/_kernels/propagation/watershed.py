"""The seeded watershed, as three propagations in a row.

The first finds the levels, which are a reconstruction by erosion from the markers. The other two
count steps across plateaus and carry the least label, as `links` describes.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, U8, U32, U64, Type
from vicinal._compiler.language import Value, constant, select
from vicinal._ir.regions import Box, Shape
from vicinal._kernels.blocks.rule import BlockRule, Worker
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.keys import from_key, is_number, is_zero, key_type, to_key, top
from vicinal._kernels.numbers import register_type, storage
from vicinal._kernels.parallel import Dense, Workers, array, kernel
from vicinal._kernels.phase import Phase, Results
from vicinal._kernels.propagation.grid import Grid, Neighbourhood, cells
from vicinal._kernels.propagation.links import FREE, MARKER, OUTSIDE, Links
from vicinal._kernels.propagation.reconstruction import eroded, loaded, unpad_keys
from vicinal._kernels.propagation.rules import AboveFloor, AlongLinks
from vicinal._kernels.propagation.visits import Problem, Ring, State, Visits
from vicinal._records import frozen


@frozen
class Levels:
    """Heights as the watershed orders them."""

    result: Type
    source: Type

    def __call__(self, *values: Value) -> Value:
        return to_key(select(is_zero(values[0], self.source), 0, values[0]), self.source)


@frozen
class IsInside:
    """Whether a path may pass a pixel, from its height and perhaps a mask."""

    result: Type
    source: Type

    def __call__(self, *values: Value) -> Value:
        truths = [is_number(values[0], self.source), *(mask.differs(0) for mask in values[1:])]
        return functools.reduce(operator.and_, truths).cast(U8)


def _to_label_key(marker: Value, type: Type, keys: Type) -> Value:
    """Keys leave out 0, which is no label, to make room for `top`, which stands for none."""
    key = to_key(marker, type).cast(keys)
    return select(marker.equals(0), top(keys), select(marker > 0, key - 1, key))


def _from_label_key(key: Value, type: Type) -> Value:
    zero = to_key(constant(0, storage(type)), type).cast(key.type)
    label = from_key(select(key < zero, key, key + 1).cast(key_type(type)), type)
    return select(key.equals(top(key.type)), 0, label)


@kernel
def _pad_markers(
    workers: Workers, type: Type, markers: Type, rule: AlongLinks, has_valid: bool
) -> None:
    """Lay the inputs out on the grid."""
    keys = key_type(type)
    for place, pixel, lanes in cells(workers, rule.neighbourhood.ndim, workers.lanes(rule.type)):
        seed = floor = constant(top(type), keys, lanes)
        label, role = constant(top(rule.type), rule.type, lanes), constant(OUTSIDE, U8, lanes)
        if pixel is not None:
            height = loaded("image", type, pixel, lanes)
            marker = loaded("markers", markers, pixel, lanes)
            is_inside = is_number(height, type)
            if has_valid:
                is_inside &= loaded("valid", U8, pixel, lanes).differs(0)
            floor = select(is_inside, Levels(keys, type)(height), floor)
            seed = select(marker.differs(0), floor, seed)
            label = select(is_inside, _to_label_key(marker, markers, rule.type), label)
            role = select(is_inside, select(marker.equals(0), constant(FREE, U8), MARKER), role)
        for name, value in {"seeds": seed, "floors": floor, "labels": label, "roles": role}.items():
            array(name, value.type, writable=True)[place] = value


@kernel
def _unpad_labels(workers: Workers, type: Type, rule: AlongLinks) -> None:
    for place, pixel, lanes in cells(workers, rule.neighbourhood.ndim, workers.lanes(rule.type)):
        if pixel is not None:
            label = _from_label_key(loaded("labels", rule.type, place, lanes), type)
            array("target", storage(type), writable=True)[pixel] = label


@frozen
class Watershed(Algorithm):
    """A seeded watershed, from the heights, the markers, and perhaps a mask."""

    title, cost = "watershed", 16.0

    heights: Type
    connectivity: int

    def commands(self, batch: Batch) -> Iterator[Command]:
        grid = Grid(batch)
        inputs = dict(zip(("image", "markers", "valid"), batch.inputs, strict=False))
        return self.flood(grid, grid.workers.index, inputs, {"labels": batch.target})

    def flood(
        self, grid: Grid, counter: Type, inputs: Mapping[str, Dense], targets: Mapping[str, Dense]
    ) -> Iterator[Command]:
        """Steps are counted in `counter`. The targets are any of the labels, levels and steps."""
        workers, around = grid.workers, Neighbourhood(len(grid.shape), self.connectivity)
        of_levels = AboveFloor(key_type(self.heights), around)
        of_steps = AlongLinks(counter, around, counts=True)
        of_labels = AlongLinks(register_type(key_type(self.result)), around, counts=False)
        seeds, floors = (grid.workspace(name, of_levels.type) for name in ("seeds", "floors"))
        labels, roles = grid.workspace("labels", of_labels.type), grid.workspace("roles", U8)
        pad = _pad_markers(workers, self.heights, self.result, of_labels, "valid" in inputs)
        yield from named(
            "padding",
            *grid.fill_margins(seeds, of_levels.type, top(of_levels.type)),
            *grid.fill_margins(floors, of_levels.type, top(of_levels.type)),
            *grid.fill_margins(labels, of_labels.type, top(of_labels.type)),
            grid.over_cells(pad, **inputs, seeds=seeds, floors=floors, labels=labels, roles=roles),
        )
        commands, levels, spare = eroded(grid, of_levels, seeds, floors)
        yield from commands

        links = Links(grid, of_steps, of_levels.type, levels, spare, roles)
        yield from links.across_plateaus()
        yield from links.count_steps(inputs.get("taken"))
        yield from links.to_least_costs()
        yield from links.follow(of_labels, labels)

        unpad = _unpad_labels(workers, self.result, of_labels)
        yield from named("padding", grid.over_cells(unpad, labels=labels, target=targets["labels"]))
        for name, rule in (("levels", of_levels), ("steps", of_steps)):
            if name in targets:
                unpad = unpad_keys(workers, rule.type, around.ndim, "erosion")
                yield grid.over_cells(unpad, keys=links.arrays[name], target=targets[name])

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return _WatershedInBlocks


@frozen
class Flood(Phase):
    """The watershed in one block of a larger image. It also gives each pixel's cost.

    Its inputs are levels, markers, a mask, and perhaps the steps that each marker has taken.
    """

    watershed: Watershed
    axes: int
    counter: Type  # of steps

    @property
    def ndim(self) -> int:
        return self.axes

    def results(self, shape: Shape) -> Results:
        types = self.watershed.heights, self.counter, self.watershed.result
        return {n: (t, shape) for n, t in zip(("levels", "steps", "labels"), types, strict=True)}

    def commands(self, batch: Batch, targets: Mapping[str, Dense]) -> Iterator[Command]:
        inputs = dict(zip(("image", "markers", "valid", "taken"), batch.inputs, strict=False))
        return self.watershed.flood(Grid(batch), self.counter, inputs, targets)


@frozen
class _Flooding(Problem):
    """A block's flood, from levels, markers and a mask. The state is a level, steps and a label."""

    def solve(self, window: Box, ring: Ring, *inputs: NDArray[Any]) -> State:
        """A pixel of the ring is a marker that has come some way, or else lies outside the mask."""
        most = max(
            (int(s.max(initial=0, where=labels != 0)) for _, (_, s, labels) in ring), default=0
        )
        counter = U32 if most + inputs[0].size < top(U32) else U64
        if ring:
            inputs = *(each.copy() for each in inputs), np.zeros(inputs[0].shape, counter)
        for index, (levels, steps, labels) in ring:
            for each, value in zip(inputs, (levels, labels, labels != 0, steps), strict=True):
                each[index] = value
        watershed = Watershed(inputs[1].dtype, inputs[0].dtype, self.connectivity)
        return [*self.worker.phase(Flood(watershed, self.ndim, counter), *inputs).values()]

    def is_free(self, state: State, *inputs: NDArray[Any]) -> NDArray[np.bool_]:
        is_free: NDArray[np.bool_] = (inputs[1] == 0) & inputs[2]
        return is_free

    def is_below(self, a: State, b: State) -> NDArray[np.bool_]:
        is_cheaper = (a[0] < b[0]) | (a[0] == b[0]) & (a[1] < b[1])
        is_below: NDArray[np.bool_] = (a[2] != 0) & (is_cheaper | (b[2] == 0))
        return is_below


class _WatershedInBlocks(Visits[Watershed]):
    def prepare(self) -> None:
        heights, markers, *valid = self.inputs
        levels = heights.map(Levels(key_type(heights.dtype), heights.dtype))
        self.inputs = levels, markers, heights.map(IsInside(BOOL, heights.dtype), *valid)

    def memory(self, sides: Shape) -> int:
        level, label = self.inputs[0].dtype.itemsize, max(self.dtype.itemsize, 4)
        return self._memory(sides, 4 * level + 3 * label + 21)

    def problem(self, worker: Worker) -> Problem:
        connectivity = self.algorithm.connectivity
        return _Flooding(worker, self.node.shape, self.ndim, connectivity)
