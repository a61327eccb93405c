"""The GPU's skeleton: where a work-group's tile lies, how it comes in and how it goes out."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from vicinal._compiler.ir import I32, U32, Type
from vicinal._compiler.language import (
    Index,
    Pointer,
    Value,
    Variable,
    assign,
    barrier,
    clamp,
    constant,
    group_id,
    local,
    loop,
    maximum,
    minimum,
    named,
    otherwise,
    parameter,
    select,
    thread_id,
    when,
)
from vicinal._kernels.access import Layer, Pointers, Results, Target, together
from vicinal._kernels.gpu.gaps import GapWatch
from vicinal._kernels.gpu.tiling import WARP, Tiling
from vicinal._kernels.job import PACK, Fusion, Job, Planes, ceil_div, even_share

_PACKS_IN_FLIGHT = 5  # by each thread, to cover the latency of memory
_PIXELS_IN_FLIGHT = 24
_ROWS_IN_FLIGHT = 16
_RUN = 8  # threads that load neighbouring packs


class Piece(NamedTuple):
    """A rectangle of input positions, from the corner of a tile."""

    layer: Index
    top: Index
    left: Index
    rows: Index
    columns: Index


class _Row(NamedTuple):
    """A row that is being staged. Its aligned packs lie from `first` to `stop`."""

    exists: Value
    outside: Value
    line: Pointers
    cells: Pointer
    first: Value
    stop: Value


def has_packed_stores(job: Job, pack: int = PACK) -> bool:
    """Whether every row that the epilogue touches is whole packs."""
    stacks = [job.target] + [
        planes
        for planes, operand in zip(job.operands, job.fusion.operands, strict=True)
        if isinstance(planes, Planes) and operand.varies == "by pixel"
    ]
    return job.width % pack == 0 and all(planes.is_aligned(pack) for planes in stacks)


class Tile:
    def __init__(
        self,
        fusion: Fusion,
        tiling: Tiling,
        cell: Type,
        slack: int = 0,
        is_layered: bool = True,
        height: Value | None = None,
        name: str = "tile",
    ) -> None:
        """A group that walks down more rows than its tiling has gives their number as `height`."""
        self._fusion, self._tiling, self._cell, self._is_layered = fusion, tiling, cell, is_layered
        self.cells = local(name, cell, tiling.pitch * tiling.depth + slack)
        self.left = named("left", group_id(0) * tiling.width)
        self.top = named("top", group_id(1) * (tiling.height if height is None else height))
        self.plane = named("plane", group_id(2))
        self.x = named("x", thread_id() & (tiling.across - 1))
        self.y = named("y", thread_id() >> (tiling.across.bit_length() - 1))
        self._watch: GapWatch | None = None

    def parts(self) -> Iterator[Tile]:
        """Itself, for each part of a paired kernel. They take turns in the one local memory."""
        for index, fusion in enumerate(self._fusion.parts):
            if index:
                barrier()
            yield self._part(fusion)

    def _part(self, fusion: Fusion) -> Tile:
        part = copy.copy(self)
        part._fusion = fusion
        return part

    def weighed(
        self, weigh: Callable[[Tile], Iterable[list[Value]]], of_flat: Callable[[Value], Value]
    ) -> Iterator[list[Results]]:
        """Return the rows of sums that `weigh` makes of each part, which it stages.

        A paired kernel spares itself the second part if the first meets no gap. `of_flat` then
        gives that sum, from the value that every pixel has.
        """
        if not self._fusion.is_paired:
            return together([weigh(self)])
        pixels, validity = map(self._part, self._fusion.parts)
        watch = pixels._watch = GapWatch(validity._fusion, self.plane, self._cell)
        totals, full = [*weigh(pixels)], of_flat(constant(1, self._cell))
        weights = [[Variable("weight", full) for _ in row] for row in totals]
        with when(watch.has_gap()):
            for variables, row in zip(weights, weigh(validity), strict=True):
                assign(variables, row)
        barrier()  # PoCL can miscompile a store whose last barrier was in a branch
        return together([totals, ([each.value for each in row] for row in weights)])

    def moved(self, rows: Value) -> Tile:
        """Return the tile's memory as that of a place so many rows further down the image."""
        other = copy.copy(self)
        other.top = self.top + rows
        return other

    def _layer(self, index: Index) -> Layer:
        layer = Layer(self._fusion, self.plane + index, self._cell, is_plain=not self._is_layered)
        layer.watch = self._watch.note if self._watch else None
        return layer

    def stage(self, piece: Piece, into: Pointer) -> None:
        """Load a rectangle of input positions: in aligned packs, and its margins pixel by pixel.

        A warp takes a few packs from each of a few rows, which an odd pitch puts in other banks.
        """
        tiling, source = self._tiling, self._layer(piece.layer)
        left, columns = self.left + piece.left, constant(0, I32) + piece.columns
        down = min(max(tiling.threads // _RUN, 1), 1 << (tiling.depth - 1).bit_length())
        run, across = min(_RUN, tiling.threads), tiling.threads // down
        lane = named("lane", thread_id() % run + thread_id() // (run * down) * run)
        widest = piece.columns if isinstance(piece.columns, int) else tiling.pitch
        slots = even_share(ceil_div(max(widest - 1, 1), PACK * across), _PACKS_IN_FLIGHT)
        batch = min(_PACKS_IN_FLIGHT // slots, ceil_div(tiling.depth, down))
        # The positions that packs may cover, from the corner of the piece.
        low = clamp(source.columns.start - left, 1 - PACK, columns)
        high = clamp(source.columns.stop - left, low, columns + (PACK - 1))
        has_packs = high - low >= 2 * PACK - 1

        def row_at(y: Value) -> _Row:
            place, outside = source.locate_row(self.top + piece.top + minimum(y, piece.rows - 1))
            shift = source.misalignment(place, left, PACK)
            first, stop = low + (-(low + shift) & (PACK - 1)), high - ((high + shift) & (PACK - 1))
            return _Row(
                y < piece.rows, outside, source.row(place), into + y * tiling.pitch, first, stop
            )

        def copy_packs(rows: list[_Row], start: Value) -> None:
            places = [
                (row, row.first + start + i * across * PACK) for row in rows for i in range(slots)
            ]
            loaded = [
                (r.line + (left + minimum(x, r.stop - PACK))).load_packed(PACK) for r, x in places
            ]
            for (row, x), pack in zip(places, loaded, strict=True):
                count = select(row.exists & (x < row.stop), columns, 0).cast(U32)
                for i, stored in enumerate(pack):
                    value = source.finish(stored, row.outside)
                    with when((x + i).cast(U32) < count):
                        (row.cells + x)[i] = value

        first_row = thread_id() // run % down
        with when(has_packs):
            for y in loop(first_row, piece.rows, down * batch, name="row"):
                rows = [row_at(y + i * down) for i in range(batch)]
                longest = functools.reduce(maximum, (row.stop - row.first for row in rows))
                for start in loop(lane * PACK, longest, across * slots * PACK, name="x"):
                    copy_packs(rows, start)
        has_margins = (low > 1 - PACK) | (high < columns + (PACK - 1))
        for y in loop(first_row, select(has_margins, piece.rows, first_row), down, name="row"):
            row = row_at(y)
            before = select(has_packs, clamp(row.first, 0, columns), columns)
            skipped = select(has_packs, clamp(row.stop, before, columns), columns) - before
            for i in loop(lane, columns - skipped, across, name="i"):
                x = select(i < before, i, i + skipped)
                place, outside = source.columns.locate(left + x)
                row.cells[x] = source.finish(row.line[place], outside | row.outside)

    def stage_singly(self, piece: Piece, into: Pointer) -> None:
        """`stage` in far fewer instructions away from the edges, but in more registers."""
        tiling, source = self._tiling, self._layer(piece.layer)
        across = min(WARP, tiling.threads)
        down = tiling.threads // across
        slots = even_share(ceil_div(max(tiling.pitch - 1, 1), across), _PIXELS_IN_FLIGHT)
        batch = even_share(ceil_div(tiling.depth, down), _PIXELS_IN_FLIGHT // slots)
        high, wide = batch * down, slots * across  # of what a group loads at once
        top, left = self.top + piece.top, self.left + piece.left
        rows, columns = (constant(0, I32) + count for count in (piece.rows, piece.columns))

        def copy(y: Value, x: Value) -> None:
            lines = enumerate(source.column(top + y, left + x, batch, down))
            loaded = {(i * down, j): line[j] for i, line in lines for j in range(0, wide, across)}
            cells = named("cells", into + (y * tiling.pitch + x))
            for (i, j), stored in loaded.items():
                value = source.finish(stored)
                with when((rows - y > i) & (columns - x > j)):
                    cells[i * tiling.pitch + j] = value

        covered = ((n + (step - 1)) // step * step for n, step in ((rows, high), (columns, wide)))
        with when(source.holds(top, left, *covered)):
            for y in loop(thread_id() // across, rows, high, name="row", is_short=True):
                for x in loop(thread_id() % across, columns, wide, name="x", is_short=True):
                    copy(y, x)
        with otherwise():
            self.stage(piece, into)

    def stage_packed(self, layer: int, columns: int, into: Pointer, shift: int) -> None:
        """`stage` for the tile's own halo, where `shift` aligns it with the source's packs."""
        tiling, source = self._tiling, self._layer(layer)
        rows, packs, left = tiling.depth, ceil_div(shift + columns, PACK), self.left - shift
        across, down, even = tiling.across, tiling.down, rows - rows % tiling.down
        with when(source.holds(self.top, left, rows, packs * PACK)):
            # Most of a thread's packs are in one column, so each address follows from the last.
            lines = source.column(self.top + self.y, left + self.x * PACK, even // down, down)
            own = named("own", into + (self.y * tiling.pitch + self.x * PACK))
            loaded = [line.load_packed(PACK) for line in lines]
            others = []
            rest = (even, 0, rows - even, across), (0, across, rows, packs - across)
            for top, first, high, wide in rest:
                for index in (thread_id() + i for i in range(0, high * wide, tiling.threads)):
                    pack = minimum(index, high * wide - 1)
                    y, x = top + pack // wide, (first + pack % wide) * PACK
                    stored = (source.row(self.top + y) + (left + x)).load_packed(PACK)
                    others.append((index < high * wide, y * tiling.pitch + x, stored))
            for i, stored in enumerate(loaded):
                (own + i * down * tiling.pitch).store_packed([*map(source.finish, stored)])
            for exists, cell, stored in others:
                with when(exists):
                    (into + cell).store_packed([*map(source.finish, stored)])
        with otherwise():
            self.stage(Piece(layer, 0, 0, rows, columns), into + shift)

    def stage_columns(self, columns: Index, into: Pointer) -> None:
        """`stage` for a group of one row of threads, which is as quick at the left and right edges.

        A group that walks down an edge would else finish long after the others.
        """
        tiling, source = self._tiling, self._layer(0)
        batch = math.gcd(tiling.depth, _ROWS_IN_FLIGHT)
        is_inside = source.holds_rows(self.top, tiling.depth)
        for x in loop(thread_id(), columns, tiling.threads, name="x", is_short=True):
            for y in loop(0, tiling.depth, batch, name="row", is_short=True):
                top, cells = self.top + y, named("cells", into + (y * tiling.pitch + x))
                with when(is_inside):
                    place, outside = source.columns.locate(self.left + x)
                    loaded = [line.load() for line in source.column(top, place, batch)]
                    for i, stored in enumerate(loaded):
                        cells[i * tiling.pitch] = source.finish(stored, outside)
                with otherwise():
                    pixels = source.gather([top + i for i in range(batch)], [self.left + x])
                    for i, pixel in enumerate(pixels):
                        cells[i * tiling.pitch] = pixel

    def emit(
        self,
        rows: Iterable[Sequence[Results]],
        result: Type,
        *,
        packed: bool = False,
        is_spread: bool = False,
        spare_registers: int = 0,
    ) -> None:
        """Store a thread's values. Its rows are neighbours, or if spread lie `down` apart.

        Along a row they are packs, or else single values, `across` apart. If the epilogue's
        operands fit the spare registers they all load first, so that one wait serves for all.
        """
        tiling, pack = self._tiling, PACK if packed else 1
        y, x = self.top + self.y * (1 if is_spread else tiling.rows), self.left + self.x * pack
        height, width = parameter("height", I32) - y, parameter("width", I32) - x
        target = Target(self._fusion, self.plane, y, result).moved(0, x)
        step = tiling.down if is_spread else 1

        def places(target: Target) -> Iterator[tuple[Target, int, Value]]:
            for row in range(tiling.rows):
                for i in range(0, tiling.columns, pack):
                    left = i * tiling.across
                    yield target, left, (height > row * step) & (width > left)
                target = target.moved(step)

        words = sum(ceil_div(o.type.itemsize, 4) for o in self._fusion.operands if o.is_image)
        early = []
        if 0 < words * tiling.rows * tiling.columns <= spare_registers:
            early = [each.load_ahead(left, pack, exists) for each, left, exists in places(target)]
        packs = (values[i : i + pack] for values in rows for i in range(0, len(values), pack))
        for (each, left, exists), values in zip(places(target), packs, strict=True):
            with when(exists):
                each.store_packed(left, values, ahead=early.pop(0) if early else None)
