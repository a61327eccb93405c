"""Splits objects block by block, with one visit to most blocks.

A marker is known by its *name*, which is the place of its first pixel in the whole array, counted
from 1. Names are in the order of the in-memory labels, so they settle ties alike. Blocks are
flooded with names until they agree, and a last pass numbers those.

A block's levels, steps and markers' names are never below the true ones, in that order of rank. So
each settles once those before it have.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import I64, U8, U32, U64, Type
from vicinal._compiler.language import (
    Variable,
    constant,
    minimum,
    repeating,
    select,
    when,
)
from vicinal._ir.regions import Box, Shape
from vicinal._kernels.blocks.rule import Images, Task, Worker
from vicinal._kernels.blocks.tables import Table, capacity_for, run_starts
from vicinal._kernels.global_node import Batch, Command
from vicinal._kernels.keys import top
from vicinal._kernels.labelling.labels import Label, Numbering
from vicinal._kernels.labelling.seams import OBJECTS
from vicinal._kernels.numbers import storage
from vicinal._kernels.parallel import Dense, Workers, across_lanes, any_lane, array, divide, kernel
from vicinal._kernels.phase import Phase, Results
from vicinal._kernels.propagation.grid import Grid, Neighbourhood, cells
from vicinal._kernels.propagation.links import FREE, MARKER
from vicinal._kernels.propagation.pits import Pits
from vicinal._kernels.propagation.reconstruction import loaded, unpad_keys
from vicinal._kernels.propagation.rules import AlongLinks
from vicinal._kernels.propagation.visits import Problem, Ring, State, Visits
from vicinal._kernels.tone.lookup import TableSearch
from vicinal._records import frozen

_GIVEN = "row_names", "given_levels", "taken", "given_names"


@kernel
def _hold_ring(workers: Workers, ndim: int, type: Type) -> None:
    """A pixel that has been given a name is a marker at its given level."""
    for place, pixel, lanes in cells(workers, ndim, workers.lanes(type)):
        if pixel is not None:
            is_given = loaded("given_names", type, pixel, lanes).differs(top(type))
            with when(any_lane(is_given)):
                level, role = loaded("given_levels", U32, pixel, lanes), constant(MARKER, U8, lanes)
                for name, value in {"seeds": level, "floors": level, "roles": role}.items():
                    own = array(name, value.type, writable=True)
                    own[place] = select(is_given, value, (own + place).load(lanes))


@kernel
def _name_pits(workers: Workers, ndim: int, type: Type, has_ring: bool) -> None:
    """Each pixel of a pit starts with its own place."""
    names = array("names", type, writable=True)
    for place, pixel, lanes in cells(workers, ndim, workers.lanes(type)):
        name = constant(top(type), type, lanes)
        if pixel is None:
            names[place] = name
            continue
        names[place] = name = loaded("given_names", type, pixel, lanes) if has_ring else name
        is_free = loaded("roles", U8, place, lanes).equals(FREE)
        is_pit = is_free & loaded("steps", type, place, lanes).equals(top(type))
        with when(any_lane(is_pit)):
            row, x = divide(pixel, workers.size("width"))
            own = array("row_names", type)[row] + x.cast(type) + constant(range(lanes), type, lanes)
            names[place] = select(is_pit, own, name)


@frozen
class _FloodWithNames(Phase):
    """Gives a block's levels, its steps, which are `top` in a pit, and its names.

    The inputs are the depths, the mask, the name of each row, and perhaps the state of a ring.
    """

    around: Neighbourhood
    type: Type  # of steps and names

    @property
    def ndim(self) -> int:
        return self.around.ndim

    def results(self, shape: Shape) -> Results:
        return {"levels": (U32, shape), "steps": (self.type, shape), "names": (self.type, shape)}

    def commands(self, batch: Batch, targets: Mapping[str, Dense]) -> Iterator[Command]:
        grid, ndim, type = Grid(batch), self.ndim, self.type
        workers, names = grid.workers, grid.workspace("names", type)
        pits = Pits(grid, self.around, type)
        given = dict(zip(_GIVEN, batch.inputs[2:], strict=False))
        links, has_ring = pits.links, "taken" in given

        def unpad(name: str, keys: Any, own: Type) -> Command:
            kernel = unpad_keys(workers, own, ndim, "erosion")
            return grid.over_cells(kernel, keys=keys, target=targets[name])

        yield from pits.pad()
        if has_ring:
            yield grid.over_cells(_hold_ring(workers, ndim, type), **given, **pits.padded)
        yield from pits.fill()
        yield from links.count_steps(given.get("taken"))
        yield unpad("levels", links.arrays["levels"], U32)
        yield unpad("steps", links.arrays["steps"], type)

        yield from grid.fill_margins(names, type, top(type))
        naming = _name_pits(workers, ndim, type, has_ring)
        yield grid.over_cells(naming, names=names, **given, **links.arrays)
        yield from pits.mark()
        yield from links.to_least_costs(keeps_markers=True)
        yield from links.follow(AlongLinks(type, self.around, counts=False), names)
        yield unpad("names", names, type)


@frozen
class _Splitting(Problem):
    """A block's split, from depths and their mask. The state is a level, steps and a name."""

    type: Type
    h: NDArray[np.float32]

    def solve(self, window: Box, ring: Ring, *inputs: NDArray[Any]) -> State:
        starts = np.ravel_multi_index(np.ix_(*window[:-1], window[-1][:1]), self.shape)
        blank = (U32, 0), (self.type, 0), (self.type, top(self.type))
        given = [np.full(inputs[0].shape, value, type) for type, value in blank if ring]
        for index, state in ring:
            for each, values in zip(given, state, strict=True):
                each[index] = values
        phase = _FloodWithNames(Neighbourhood(self.ndim, self.connectivity), self.type)
        rows = (starts + 1).astype(self.type)
        return [*self.worker.phase(phase, *inputs, rows, *given, values=[self.h]).values()]

    def is_free(self, state: State, *inputs: NDArray[Any]) -> NDArray[np.bool_]:
        return inputs[1]

    def is_below(self, a: State, b: State) -> NDArray[np.bool_]:
        """A pit floods from its own depth, which may be below any level beside it."""
        is_pit = (a[1] == top(self.type)) & (a[0] != top(U32))
        is_below: NDArray[np.bool_] = is_pit | (a[0] < b[0]) | (a[0] == b[0]) & (a[1] < b[1])
        return is_below

    def note(self, state: State, *inputs: NDArray[Any]) -> Table:
        """Return the names of its pits."""
        return _united([state[2][(state[1] == top(self.type)) & inputs[1]]]).astype(I64)


@kernel
def _number_names(workers: Workers, type: Type, result: Type) -> None:
    """A vector seldom has more than one name, so each is sought alone."""
    for _, x, lanes in workers.cells(workers.lanes(type)):
        left = Variable("left", loaded("names", type, x, lanes))
        numbers = Variable("numbers", constant(0, result, lanes))
        with repeating(lambda: any_lane(left.value.differs(top(type)))):  # noqa: B023
            name = across_lanes(minimum, left.value)
            number = array("numbers", result)[TableSearch("left")(name, array("known", type), ())]
            is_found = left.value.equals(name)
            numbers.value = select(is_found, number, numbers.value)
            left.value = select(is_found, top(type), left.value)
        array("target", result, writable=True)[x] = numbers.value


@frozen
class _NumberNames(Phase):
    """Gives each name its number. Further inputs list the names, padded with `top`, and theirs."""

    type: Type
    result: Type
    entries: int

    ndim = 1

    def results(self, shape: Shape) -> Results:
        return {"image": (self.result, shape)}

    def commands(self, batch: Batch, targets: Mapping[str, Dense]) -> Iterator[Command]:
        arrays = dict(zip(("names", "known", "numbers"), batch.inputs, strict=True))
        number = _number_names(batch.workers(), self.type, storage(self.result))
        yield number.over_rows(
            1, batch.total, 4, entries=self.entries, target=targets["image"], **arrays
        )


def _united(tables: list[Table]) -> Table:
    names = np.sort(np.concatenate(tables))
    return names[run_starts([names])]


def _numbers(label: Label, pixels: int, type: Type, names: Table) -> list[NDArray[Any]]:
    numbers = Numbering.of(label, pixels, names, np.empty((0, 2), I64)).labels(names)
    rest = 0, capacity_for(len(names) + 1) - len(names)
    return [
        np.pad(names.astype(type), rest, constant_values=type.type(top(type))),
        np.pad(numbers.astype(label.result), rest),
    ]


def _numbered(worker: Worker, tables: list[NDArray[Any]], names: NDArray[Any]) -> NDArray[Any]:
    phase = _NumberNames(names.dtype, tables[1].dtype, len(tables[0]))
    return worker.phase(phase, names, *tables)["image"]


class _SplitSettings(Protocol):
    """What the rule needs of `Split`."""

    @property
    def connectivity(self) -> int: ...

    def numbering(self, ndim: int) -> Label: ...


class SplitInBlocks(Visits[_SplitSettings]):
    """The table of names is made after the visits, in the memory that those have left."""

    def prepare(self) -> None:
        self._type = U32 if math.prod(self.node.shape) < top(U32) else U64

    def memory(self, sides: Shape) -> int:
        size = self._type.itemsize
        return self._memory(sides, 20 + 5 * size + 8 * (size > 4))

    def problem(self, worker: Worker) -> Problem:
        connectivity = self.algorithm.connectivity
        return _Splitting(
            worker, self.node.shape, self.ndim, connectivity, self._type, *self.values
        )

    def run(self, task: Task, result: Images) -> None:
        driver, partition = task.driver, task.partition
        notes = self.settle(task, flooded := driver.images(partition, [self._type]))
        names = driver.merged(_united, (notes[block] for block in partition), OBJECTS)
        label = self.algorithm.numbering(self.ndim)
        pixels = math.prod(self.node.shape[-self.ndim :])
        tables = driver.call(_numbers, label, pixels, self._type, names)
        for box in map(partition.box, partition):
            result[box] = [driver.call(_numbered, driver.worker, tables, *flooded[box])]
