"""Grey reconstruction, and the filling of sinks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import U8, Type
from vicinal._compiler.language import Value, constant, maximum, select
from vicinal._ir.nodes import Node
from vicinal._ir.regions import Box, Shape
from vicinal._kernels.blocks.rule import BlockRule, Worker
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.job import Slot
from vicinal._kernels.keys import from_key, is_number, key_type, to_key, top
from vicinal._kernels.numbers import storage
from vicinal._kernels.parallel import Workers, array, kernel
from vicinal._kernels.propagation import cpu
from vicinal._kernels.propagation.grid import Grid, Neighbourhood, cells
from vicinal._kernels.propagation.rules import AboveFloor
from vicinal._kernels.propagation.visits import Problem, Ring, State, Visits
from vicinal._records import frozen

Kind: TypeAlias = Literal["dilation", "erosion", "sinks"]


def eroded(
    grid: Grid, rule: AboveFloor, seeds: Slot, floors: Slot
) -> tuple[list[Command], Slot, Slot]:
    """Reconstruct by erosion: the commands, the slot that has the result, and the other."""
    if grid.workers.threads:
        from vicinal._kernels.propagation import gpu_basins

        return named("basins", *gpu_basins.commands(grid, rule, seeds, floors)), floors, seeds
    return named("sweeps and a queue", *cpu.launches(grid, rule, seeds, floors)), seeds, floors


def loaded(name: str, type: Type, pixel: Value, lanes: int) -> Value:
    return (array(name, storage(type)) + pixel).load(lanes)


def _outside(kind: Kind, type: Type) -> int:
    """The key of what is no pixel. It is a drain for sinks, and else a wall."""
    return 0 if kind == "sinks" else top(type)


def _keys(type: Type, kind: Kind, values: Sequence[Value]) -> tuple[Value, Value]:
    """The seed and the floor, from a pixel of each input. Dilation is erosion of the complement."""
    count = 1 + (kind != "sinks")
    given, outside = values[:count], _outside(kind, type)
    is_inside = is_number(given[0], type) & is_number(given[-1], type)
    for valid in values[count:]:
        is_inside &= valid.differs(0)
    own = [~to_key(each, type) if kind == "dilation" else to_key(each, type) for each in given]
    start = own[0] | top(type) if kind == "sinks" else maximum(*own)
    return select(is_inside, start, outside), select(is_inside, own[0], outside)


@frozen
class ToKeys:
    """A reconstruction's inputs as the seed or the floor of an erosion, which lacks no pixel."""

    result: Type
    source: Type
    kind: Kind
    is_floor: bool

    def __call__(self, *values: Value) -> Value:
        return _keys(self.source, self.kind, values)[self.is_floor]


@frozen
class FromKeys:
    """The way back. The key of what is outside gives a float NaN."""

    result: Type
    kind: Kind

    def __call__(self, *values: Value) -> Value:
        return from_key(~values[0] if self.kind == "dilation" else values[0], self.result)


@kernel
def _pad_keys(workers: Workers, type: Type, ndim: int, kind: Kind, has_valid: bool) -> None:
    inputs = [("limit", type), *[("seed", type)] * (kind != "sinks"), *[("valid", U8)] * has_valid]
    for place, pixel, lanes in cells(workers, ndim, workers.lanes(type)):
        seed = floor = constant(_outside(kind, type), key_type(type), lanes)
        if pixel is not None:
            seed, floor = _keys(type, kind, [loaded(*each, pixel, lanes) for each in inputs])
        array("seeds", seed.type, writable=True)[place] = seed
        array("floors", seed.type, writable=True)[place] = floor


@kernel
def unpad_keys(workers: Workers, type: Type, ndim: int, kind: Kind) -> None:
    for place, pixel, lanes in cells(workers, ndim, workers.lanes(type)):
        if pixel is not None:
            key = loaded("keys", key_type(type), place, lanes)
            array("target", storage(type), writable=True)[pixel] = FromKeys(type, kind)(key)


@frozen
class Reconstruct(Algorithm):
    """A reconstruction, from the limit, the seed unless it fills sinks, and perhaps validity."""

    title, cost = "reconstruction", 8.0

    kind: Kind
    connectivity: int
    has_valid: bool

    def commands(self, batch: Batch) -> Iterator[Command]:
        grid, type, ndim = Grid(batch), self.result, len(batch.shape)
        rule = AboveFloor(key_type(type), Neighbourhood(ndim, self.connectivity))
        seeds, floors = (grid.workspace(name, type) for name in ("seeds", "floors"))
        names = ["limit", *["seed"] * (self.kind != "sinks"), *["valid"] * self.has_valid]
        pad = _pad_keys(grid.workers, type, ndim, self.kind, self.has_valid)
        yield from named(
            "padding",
            *(
                m
                for each in (seeds, floors)
                for m in grid.fill_margins(each, rule.type, _outside(self.kind, type))
            ),
            grid.over_cells(
                pad, seeds=seeds, floors=floors, **dict(zip(names, batch.inputs, strict=True))
            ),
        )
        commands, keys, _ = eroded(grid, rule, seeds, floors)
        yield from commands
        unpad = unpad_keys(grid.workers, type, ndim, self.kind)
        yield from named("padding", grid.over_cells(unpad, keys=keys, target=batch.target))

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return _ReconstructionInBlocks


@frozen
class _Erosion(Problem):
    """A block's reconstruction by erosion, from floors and seeds. The state is a key."""

    drains: bool  # over the image's edge

    def solve(self, window: Box, ring: Ring, *inputs: NDArray[Any]) -> State:
        floors, seeds = (each.copy() for each in inputs) if ring or self.drains else inputs
        for axis in range(-self.ndim, 0) if self.drains else ():
            for end, index in ((0, 0), (self.shape[axis] - 1, -1)):
                if end in window[axis]:
                    np.moveaxis(seeds, axis, 0)[index] = 0
        for index, (keys,) in ring:
            floors[index] = seeds[index] = keys
        algorithm = Reconstruct(floors.dtype, "erosion", self.connectivity, has_valid=False)
        return [self.worker.run(algorithm, (*range(floors.ndim),)[-self.ndim :], floors, seeds)]

    def is_free(self, state: State, *inputs: NDArray[Any]) -> NDArray[np.bool_]:
        return state[0] > inputs[0]

    def is_below(self, a: State, b: State) -> NDArray[np.bool_]:
        return a[0] < b[0]


class _ReconstructionInBlocks(Visits[Reconstruct]):
    """Every kind is an erosion of keys."""

    def prepare(self) -> None:
        node = self.node
        first, *others = node.inputs
        self.dtype, kind = key_type(node.dtype), self.algorithm.kind
        keys = (ToKeys(self.dtype, node.dtype, kind, is_floor) for is_floor in (True, False))
        self.inputs = [first.map(function, *others) for function in keys]

    def memory(self, sides: Shape) -> int:
        return self._memory(sides, 6 * self.dtype.itemsize + 2)

    def problem(self, worker: Worker) -> Problem:
        connectivity, drains = self.algorithm.connectivity, self.algorithm.kind == "sinks"
        return _Erosion(worker, self.node.shape, self.ndim, connectivity, drains)

    def finished(self, written: Node) -> Node:
        return written.map(FromKeys(self.node.dtype, self.algorithm.kind))
