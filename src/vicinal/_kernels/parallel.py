"""Parallel loops that are written once, for a CPU's tasks and for a GPU's threads.

A kernel here is a function of `Workers` and of whatever else shapes its code:

    @kernel
    def double(workers: Workers, type: Type) -> None:
        for item in workers.items():
            array("target", type, writable=True)[item] = array("source", type)[item] * 2

    launch = double(workers, I32).over(1000, source=..., target=...)
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator
from dataclasses import field
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import numpy as np

from vicinal._compiler import language
from vicinal._compiler.ir import I32, I64, U32, U64, Type
from vicinal._compiler.language import (
    Index,
    Pointer,
    Value,
    bits_of,
    buffer,
    constant,
    group_id,
    lane,
    loop,
    maximum,
    minimum,
    parameter,
    shuffle,
    task_id,
    thread_id,
    when,
)
from vicinal._devices import Limits
from vicinal._kernels.gpu.tiling import group_size
from vicinal._kernels.job import Launch, Slot, Workspace, ceil_div, round_up
from vicinal._kernels.tuning import Tuning
from vicinal._records import frozen

_P = ParamSpec("_P")
_T = TypeVar("_T")

_LEAST_PIECE, _ROW_PIECE = 256, 4096  # elements of a row that are one item on a CPU
_TASKS_PER_CORE = 16


class Dense(NamedTuple):
    """Consecutive elements of a slot."""

    slot: Slot | Any
    offset: int = 0

    def moved(self, count: int) -> Dense:
        return Dense(self.slot, self.offset + count)


def workspace(name: str, type: Type, count: int) -> Workspace:
    return Workspace(name, max(count, 1) * type.itemsize)


def array(name: str, type: Type, *, writable: bool = False) -> Pointer:
    """Return a kernel's argument that is a `Dense` or a workspace."""
    return buffer(name, type, writable=writable) + parameter(f"{name}_offset", I64)


@frozen
class Workers:
    """A CPU's tasks, or a GPU's threads."""

    threads: int  # of a work-group; 0 on a CPU
    vector_bytes: int
    index: Type  # unsigned, and wide enough to store the place of any element
    cores: int = field(compare=False)
    least_task: int = field(compare=False)  # elements

    @classmethod
    def of(cls, limits: Limits, tuning: Tuning, elements: int) -> Workers:
        threads = limits.group_threads and group_size(limits)
        index = U32 if elements <= tuning.most_narrow_items else U64
        return cls(threads, limits.vector_bytes, index, limits.cores, tuning.least_task // 4)

    @property
    def integer(self) -> Type:
        """The type that places are computed in."""
        return I32 if self.threads and self.index == U32 else I64

    def size(self, name: str) -> Value:
        return parameter(name, self.integer)

    def number(self, value: Index) -> Value:
        return (
            value.cast(self.integer) if isinstance(value, Value) else constant(value, self.integer)
        )

    def lanes(self, type: Type) -> int:
        return max(self.vector_bytes // type.itemsize, 1)

    @property
    def thread(self) -> Value:
        """The thread's place in its group. A CPU's task is a group of one."""
        return self.number(thread_id() if self.threads else 0)

    def barrier(self) -> None:
        if self.threads:
            language.barrier()

    def groups(self) -> Iterator[Value]:
        """The items of a launch `by_groups`, each of which a whole group works on."""
        if self.threads:
            yield self.number(group_id(0))
        else:
            yield from self.items()

    def items(self) -> Iterator[Value]:
        """The items of a launch `over` so many. Each belongs to one thread."""
        count = self.size("items")
        if self.threads:
            item = self.number(group_id(0)) * self.threads + self.thread
            with when(item < count):
                yield item
        else:
            first = task_id() * (share := self.size("share"))
            yield from loop(first, minimum(first + share, count), name="item")

    def several_items(self, count: int, load: Callable[[Value], _T]) -> Iterator[tuple[Value, _T]]:
        """A GPU thread's items in a launch `over_several`, each with what `load` gives for it.

        All loads come first. A kernel that soon branches on one would else wait for each in turn.
        """
        first = self.number(group_id(0)) * (self.threads * count) + self.thread
        stop = self.size("items")
        items = [first + turn * self.threads for turn in range(count)]
        for item, loaded in [(item, load(minimum(item, stop - 1))) for item in items]:
            with when(item < stop):
                yield item, loaded

    def cells(self, lanes: int) -> Iterator[tuple[Value, Value, int]]:
        """The row, the column and the lanes of each vector, in a launch `over_rows`."""
        pieces, width = self.size("pieces"), self.size("row_length")
        for item in self.items():
            row, piece = divide(item, pieces)
            if self.threads:
                yield row, piece, 1
            else:
                start = piece * (length := self.size("piece_length"))
                stop = minimum(start + length, width)
                yield from ((row, x, count) for x, count in vectors(start, stop, lanes))


def divide(value: Value, divisor: Value | int) -> tuple[Value, Value]:
    """The quotient and the remainder, of numbers that are not negative."""
    unsigned = np.dtype(f"u{value.type.itemsize}")
    by = divisor.cast(unsigned) if isinstance(divisor, Value) else divisor
    quotient = (value.cast(unsigned) // by).cast(value.type)
    return quotient, value - quotient * divisor


def vectors(start: Value, stop: Value, lanes: int) -> Iterator[tuple[Value, int]]:
    """A loop over whole vectors, and one over the elements that are left."""
    if lanes > 1:
        rest = start + (maximum(stop - start, 0) & -lanes)
        yield from ((x, lanes) for x in loop(start, rest, lanes, name="x"))
        start = rest
    yield from ((x, 1) for x in loop(start, stop, name="x"))


def any_lane(mask: Value) -> Value:
    return mask if mask.lanes == 1 else bits_of(mask).differs(0)


def across_lanes(combine: Callable[[Value, Value], Value], vector: Value) -> Value:
    """A vector's lanes, combined into one value."""
    while (half := vector.lanes // 2) > 1:
        parts = (shuffle(vector, vector, range(start, start + half)) for start in (0, half))
        vector = combine(*parts)
    return combine(lane(vector, 0), lane(vector, 1)) if half else vector


@frozen
class LoopKernel:
    """A kernel's function, with the arguments that shape its code."""

    function: Callable[..., None]
    workers: Workers
    structure: tuple[Hashable, ...]

    @property
    def name(self) -> str:
        types = (each.name for each in self.structure if isinstance(each, np.dtype))
        return "_".join([self.function.__name__.strip("_"), *types])

    @property
    def threads(self) -> int:
        return self.workers.threads or 1

    def write(self) -> None:
        self.function(self.workers, *self.structure)

    def over(self, items: int, weight: int = 1, scratch: int = 0, /, **arguments: Any) -> Launch:
        """`weight` is roughly the elements of one item, and `scratch` is a CPU thread's bytes."""
        workers = self.workers
        share = workers.threads or max(
            ceil_div(items, _TASKS_PER_CORE * workers.cores), workers.least_task // weight, 1
        )
        return self._launch(ceil_div(items, share), scratch, items=items, share=share, **arguments)

    def over_several(self, count: int, items: int, /, **arguments: Any) -> Launch:
        return self._launch(ceil_div(items, count * self.threads), 0, items=items, **arguments)

    def by_groups(self, items: int, weight: int, scratch: int = 0, /, **arguments: Any) -> Launch:
        if self.workers.threads:
            return self._launch(items, 0, **arguments)
        return self.over(items, weight, scratch, **arguments)

    def over_rows(self, rows: int, length: int, weight: int = 1, /, **arguments: Any) -> Launch:
        """A CPU's few long rows are cut into enough pieces for all its threads."""
        share = round_up(ceil_div(rows * length, 2 * self.workers.cores), _LEAST_PIECE)
        piece = 1 if self.workers.threads else min(_ROW_PIECE, length, max(share, 1))
        pieces = ceil_div(length, piece)
        sizes = {"pieces": pieces, "piece_length": piece, "row_length": length}
        return self.over(rows * pieces, piece * weight, **sizes, **arguments)

    def _launch(self, groups: int, scratch: int, /, **arguments: Any) -> Launch:
        for name, value in [*arguments.items()]:
            if isinstance(value, Dense | Slot):
                dense = value if isinstance(value, Dense) else Dense(value)
                arguments[name], arguments[f"{name}_offset"] = dense
        return Launch(self, (groups, 1, 1), arguments, scratch)


def kernel(
    function: Callable[Concatenate[Workers, _P], None],
) -> Callable[Concatenate[Workers, _P], LoopKernel]:
    @functools.wraps(function)
    def described(workers: Workers, /, *structure: _P.args, **keywords: _P.kwargs) -> LoopKernel:
        assert not keywords
        return LoopKernel(function, workers, structure)

    return described


@kernel
def _fill(workers: Workers, type: Type) -> None:
    for _, x, lanes in workers.cells(workers.lanes(type)):
        array("target", type, writable=True)[x] = parameter("value", type).splat(lanes)


def fill(workers: Workers, target: Dense | Slot, type: Type, count: int, value: int = 0) -> Launch:
    return _fill(workers, type).over_rows(1, count, target=target, value=value)
