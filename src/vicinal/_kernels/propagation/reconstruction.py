"""Grey reconstruction, and the filling of sinks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias

from vicinal._compiler.ir import U8, Type
from vicinal._compiler.language import Value, constant, maximum, select
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.job import Slot
from vicinal._kernels.keys import from_key, is_number, key_type, to_key, top
from vicinal._kernels.numbers import storage
from vicinal._kernels.parallel import Workers, array, kernel
from vicinal._kernels.propagation import cpu
from vicinal._kernels.propagation.grid import Grid, Neighbourhood, cells
from vicinal._kernels.propagation.rules import AboveFloor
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
    """Its inputs are the limit, the seed unless it fills sinks, and perhaps their validity."""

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
