"""A kernel's side of a job: all input comes through `JobSource`, all output through `Target`."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

from vicinal._compiler.ir import BOOL, I32, I64, Type
from vicinal._compiler.language import (
    WIDEST_PACK,
    Index,
    Pointer,
    Value,
    Variable,
    assign,
    buffer,
    constant,
    minimum,
    named,
    parameter,
    select,
    when,
)
from vicinal._devices.host import CACHE_LINE
from vicinal._kernels.job import OUTSIDE, FusedCall, Fusion, Input, Operand
from vicinal._records import frozen

Results: TypeAlias = Value | tuple[Value, ...]  # at one pixel, of each stencil that shares a pass
Stored: TypeAlias = tuple[Value, ...]  # at one position, of the source and of each further input
LoadedAhead: TypeAlias = dict[str, list[Variable]]  # a pack of each operand, by its name

ROWS_AHEAD = 4  # that a CPU prefetches, since it foresees only long runs


def each_of(results: Results) -> tuple[Value, ...]:
    return results if isinstance(results, tuple) else (results,)


def together(parts: Iterable[Iterable[Sequence[Value]]]) -> Iterator[list[Results]]:
    """Rows of results, from the rows of values that each part of a paired kernel gives."""
    return ([*zip(*rows, strict=True)] for rows in zip(*parts, strict=True))


def _start(name: str, plane: Value, y: Value) -> Value:
    first = parameter(f"{name}_offset", I64) + plane.cast(I64) * parameter(f"{name}_stride", I64)
    return first + y.cast(I64) * parameter(f"{name}_pitch", I64)


def _row(name: str, type: Type, plane: Value, y: Value, *, writable: bool = False) -> Pointer:
    return buffer(name, type, writable=writable) + _start(name, plane, y)


def table(index: int, type: Type, plane: Value) -> Pointer:
    """A plane's own part of one of the job's tables."""
    name = f"table{index}"
    start = parameter(f"{name}_offset", I64) + plane.cast(I64) * parameter(f"{name}_stride", I64)
    return buffer(name, type) + start


def record(name: str, index: Index, count: int, type: Type = I32) -> Iterator[Value]:
    """The fields in one row of a table that the planner has made."""
    row = buffer(name, type) + index * count
    return (row[i] for i in range(count))


def evaluate(
    calls: Sequence[FusedCall], arguments: Sequence[Value], others: Iterable[int] = ()
) -> list[Value]:
    """A prologue's or an epilogue's result, and then some other values by their numbers."""
    values = [*arguments]
    for function, indices in calls:
        values.append(function(*(values[index] for index in indices)))
    return [values[index] for index in (-1 if calls else 0, *others)]


@frozen
class Pointers:
    """A pointer into the source, and one to the same position of each further input."""

    pointers: tuple[Pointer, ...]
    packs: tuple[int, ...]  # the most elements that each can load at once

    def __add__(self, offset: Index) -> Pointers:
        return self.moved([offset] * len(self.pointers))

    def __getitem__(self, index: Index) -> Stored:
        return (self + index).load()

    def moved(self, offsets: Sequence[Index]) -> Pointers:
        return Pointers(tuple(map(Pointer.__add__, self.pointers, offsets)), self.packs)

    def load(self, lanes: int = 1, mask: Value | None = None) -> Stored:
        return tuple(pointer.load(lanes, mask) for pointer in self.pointers)

    def load_packed(self, count: int) -> list[Stored]:
        def load(pointer: Pointer, pack: int) -> list[Value]:
            starts = range(0, count, pack)
            return [each for i in starts for each in (pointer + i).load_packed(min(pack, count))]

        return [*zip(*map(load, self.pointers, self.packs), strict=True)]

    def prefetch(self) -> None:
        for pointer in self.pointers:
            pointer.prefetch()


class PositionAxis:
    """The input positions along one axis. See `Positions`."""

    def __init__(self, name: str, index: Type, fusion: Fusion) -> None:
        self._name, self._is_absolute = name, fusion.is_volume
        self.start, self.stop, self.last = (
            parameter(f"{name}_{part}", index) for part in ("start", "stop", "last")
        )

    def holds(self, first: Value, count: Value | int) -> Value:
        """Whether all of these positions lie where they seem to."""
        return (first >= self.start) & (first + count <= self.stop)

    def locate(self, position: Value) -> tuple[Value, Value]:
        """Where a position lies, and whether it is outside. The place is always safe to read."""
        position = minimum(position, self.last)  # a block of outputs may overhang the job
        place = Variable(self._name, position.cast(I64))
        with when((position < self.start) | (position >= self.stop)):
            index = select(position < self.start, position, position - (self.stop - self.start))
            place.value = self._entry(index, place.value)
        return self._checked(place.value)

    def locate_in_margin(self, position: Value, *, is_after: bool) -> tuple[Value, Value]:
        """`locate` in fewer steps, for a position that is known to lie in that margin."""
        index = position - (self.stop - self.start) if is_after else position
        return self._checked(self._entry(index, position))

    def _entry(self, index: Value, position: Value) -> Value:
        entry = buffer(f"{self._name}_margins", I64)[index]
        return entry if self._is_absolute else position + entry

    def _checked(self, place: Value) -> tuple[Value, Value]:
        outside = place.equals(OUTSIDE) if self._is_absolute else place < OUTSIDE // 2
        return select(named("outside", outside), self.start.cast(I64), place), outside


class JobSource:
    """One plane of a job's input, as values of the type `cell`."""

    watch: Callable[[Stored, Value | None], None] | None = None  # sees each pixel that is finished

    def __init__(self, fusion: Fusion, plane: Value, cell: Type) -> None:
        self._fusion, self._plane, self._cell = fusion, plane, cell
        self.rows, self.columns = (
            PositionAxis(name, plane.type, fusion) for name in ("row", "column")
        )
        self.fill = parameter(fusion.fill_name, cell)
        self._inputs = {"source": Input(fusion.source, WIDEST_PACK)}
        self._inputs |= {f"input{i}": each for i, each in enumerate(fusion.inputs)}

    @property
    def names(self) -> list[str]:
        """The names of the source and of each further input, among a job's arguments."""
        return [*self._inputs]

    def row(self, y: Value) -> Pointers:
        rows = (_row(name, each.type, self._plane, y) for name, each in self._inputs.items())
        return Pointers(tuple(rows), tuple(each.pack for each in self._inputs.values()))

    def misalignment(self, y: Value, x: Value, pack: int) -> Value:
        """How many elements a place lies past the start of a pack. GPU buffers start on one."""
        return ((_start("source", self._plane, y) + x.cast(I64)) & (pack - 1)).cast(x.type)

    def column(self, y: Value, x: Value, rows: int, step: int = 1) -> Iterator[Pointers]:
        """Each place from the one above: else a compiler keeps every row's address in registers."""
        steps = [[parameter(f"{name}_pitch", I64) * step for name in self._inputs]] * (rows - 1)
        return itertools.accumulate(steps, Pointers.moved, initial=self.row(y) + x)

    def finish(self, stored: Stored, outside: Value | None = None) -> Value:
        """Return what the prologue makes of a pixel, or the fill where that is `outside`."""
        if self.watch:
            self.watch(stored, outside)
        value = evaluate(self._fusion.prologue, stored)[0].cast(self._cell)
        return value if outside is None else select(outside, self.fill, value)


class Layer(JobSource):
    """The plane that one layer of a window reads, which may lie past the edge."""

    def __init__(
        self, fusion: Fusion, position: Value, cell: Type, *, is_plain: bool = False
    ) -> None:
        """`is_plain` says that it never does, which the smallest kernels gain from knowing."""
        super().__init__(fusion, position, cell)
        self.layers = PositionAxis("layer", position.type, fusion)
        self._outside, self._is_plain = constant(False, BOOL), is_plain
        if not is_plain:
            self._plane, self._outside = self.layers.locate(position)

    def holds(self, top: Value, left: Value, rows: Value | int, columns: Value | int) -> Value:
        """Whether all positions of a rectangle lie where they seem to."""
        return self.holds_rows(top, rows) & self.columns.holds(left, columns)

    def holds_rows(self, top: Value, rows: Value | int) -> Value:
        inside = self.rows.holds(top, rows)
        return inside if self._is_plain else inside & ~self._outside

    def locate_row(self, position: Value) -> tuple[Value, Value]:
        place, outside = self.rows.locate(position)
        return place, outside | self._outside

    def gather(self, ys: Sequence[Value], xs: Sequence[Value]) -> list[Value]:
        """The pixels at any positions, row by row."""
        rows, columns = [self.locate_row(y) for y in ys], [self.columns.locate(x) for x in xs]
        return [
            self.finish(self.row(y)[x], no_row | no_column)
            for y, no_row in rows
            for x, no_column in columns
        ]


class Target:
    """One row of a job's output, which takes values of the type `result`."""

    def __init__(self, fusion: Fusion, plane: Value, y: Value, result: Type) -> None:
        self._fusion, self._result = fusion, result
        self.row = named("target_row", _row("target", fusion.target, plane, y, writable=True))
        self._operands = dict[str, tuple[Operand, Pointer | None]]()
        for index, operand in enumerate(fusion.operands):
            name, (type, varies, stores) = f"operand{index}", operand
            row = None if varies == "never" else _row(name, type, plane, y, writable=bool(stores))
            self._operands[name] = operand, row

    def moved(self, rows: int, x: Index = 0) -> Target:
        """Return the target so many rows down and from `x` on, more cheaply than a new one."""

        def move(name: str, row: Pointer, x: Index) -> Pointer:
            return row + (parameter(f"{name}_pitch", I64) * rows if rows else 0) + x

        other = copy.copy(self)
        other.row = move("target", self.row, x)
        other._operands = {
            name: (o, row and move(name, row, x if o.varies == "by pixel" else 0))
            for name, (o, row) in self._operands.items()
        }
        return other

    def _finish(self, results: Results, read: Callable[[str, Pointer], Value]) -> list[Value]:
        """The epilogue. It has a value for each of `_outputs`."""
        values, others = [result.cast(self._result) for result in each_of(results)], []
        for name, ((type, varies, stores), row) in self._operands.items():
            if stores:
                others.append(stores)
            elif row is None:
                values.append(parameter(name, type))
            else:
                values.append(read(name, row) if varies == "by pixel" else row[0])
        return evaluate(self._fusion.epilogue, values, others)

    @property
    def _outputs(self) -> list[Pointer]:
        return [self.row, *(row for each, row in self._operands.values() if row and each.stores)]

    @property
    def operand_rows(self) -> list[Pointer]:
        """The operands' rows. Any further inputs of the stencil itself come first."""
        return [row for _, row in self._operands.values() if row]

    def prefetch(self, x: Value, count: int) -> None:
        """A few rows below. A CPU reads a line before it writes it, and foresees only long runs."""
        below = self.row + parameter("target_pitch", I64) * ROWS_AHEAD + x
        for i in range(0, count, CACHE_LINE // self.row.type.itemsize):
            (below + i).prefetch()

    def misalignment(self, x: Value, lanes: int) -> Value:
        """How many elements `x` lies past an address that suits a vector."""
        return ((self.row + x).address() // self.row.type.itemsize) & (lanes - 1)

    def store(
        self, x: Value, results: Results, mask: Value | None = None, *, streaming: int = 0
    ) -> None:
        lanes = each_of(results)[0].lanes
        values = self._finish(results, lambda _, row: (row + x).load(lanes, mask))
        for row, value in zip(self._outputs, values, strict=True):
            (row + x).store(value, mask, streaming=streaming * (row is self.row))

    def load_ahead(self, x: Index, count: int, exists: Value) -> LoadedAhead:
        """Load a pack of each operand for a later `store_packed`, if that place exists."""
        rows = {name: row for name, (o, row) in self._operands.items() if row and o.is_image}
        packs = {
            name: [Variable("operand", constant(0, row.type)) for _ in range(count)]
            for name, row in rows.items()
        }
        with when(exists):
            for name, row in rows.items():
                assign(packs[name], (row + x).load_packed(count))
        return packs

    def store_packed(
        self, x: Index, values: Sequence[Results], *, ahead: LoadedAhead | None = None
    ) -> None:
        def lane(i: int) -> list[Value]:
            def read(name: str, row: Pointer) -> Value:
                return ahead[name][i].value if ahead else (row + x).load_packed(len(values))[i]

            return self._finish(values[i], read)

        packs = zip(*map(lane, range(len(values))), strict=True)
        for row, pack in zip(self._outputs, packs, strict=True):
            (row + x).store_packed(pack)
