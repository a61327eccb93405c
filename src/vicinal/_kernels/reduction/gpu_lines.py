"""Long rows and columns on the GPU. Each thread reduces a span of neighbouring outputs.

Where the order does not matter, they share the middle of their windows. It reduces that once, and
adds the suffixes before it and the prefixes after, as van Herk (1992) and Gil and Werman (1993) do.
Floats are summed by their recipe. One of its tables is grown along the line, and the others'
entries are made in registers.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable

from vicinal._compiler.ir import I32, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    assign,
    barrier,
    constant,
    loop,
    minimum,
    named,
    parameter,
    when,
)
from vicinal._devices import Limits
from vicinal._kernels.access import together
from vicinal._kernels.gpu.tile import Piece, Tile
from vicinal._kernels.gpu.tiling import WARP, Tiling, coarse, group_size, local_cells
from vicinal._kernels.job import Fusion, Job, Launch, round_up
from vicinal._kernels.numbers import register_type
from vicinal._kernels.pointwise.functions import Operation, combine
from vicinal._kernels.reduction import recipes
from vicinal._kernels.reduction.recipes import Reduction
from vicinal._records import frozen

_SPANS = 32, 16  # outputs of a thread
_RUNS = tuple(recipes.RADIX**level for level in range(4))  # of a sum's tables
_STORED_RUN = 16  # of the one table that is stored: more would wait on local memory


@frozen
class LineKernel:
    fusion: Fusion
    operation: Operation
    result: Type
    tiling: Tiling
    is_down: bool

    @property
    def name(self) -> str:
        return f"{self.operation}_of_{'column' if self.is_down else 'row'}_{self.fusion.label}"

    @property
    def threads(self) -> int:
        return self.tiling.threads

    def write(self) -> None:
        tile = Tile(self.fusion, self.tiling, register_type(self.result))
        tile.emit(together([*map(self._rows, tile.parts())]), self.result)

    def _rows(self, tile: Tile) -> Iterable[list[Value]]:
        tiling, span = self.tiling, self.tiling.rows * self.tiling.columns
        step, apart = (tiling.pitch, 1) if self.is_down else (1, tiling.pitch)
        halo_y, halo_x = parameter("halo_y", I32), parameter("halo_x", I32)
        columns = tiling.width if self.is_down else tiling.width + halo_x
        tile.stage_singly(Piece(0, 0, 0, tiling.height + halo_y, columns), tile.cells)
        barrier()
        # Neighbouring threads take neighbouring lines, which lie in different banks.
        line = named("line", tile.cells + tile.x * apart)
        own = named("own", line + tile.y * (span * step))
        if self.result.kind == "f":
            totals = self._sum(line, own, step, span, tile.y)
        else:
            totals = self._reduce(own, step, span, halo_y + halo_x)
        if self.is_down:
            return ([total] for total in totals)
        barrier()
        for x, total in enumerate(totals):
            own[x] = total
        barrier()
        corner = named("corner", tile.cells + (tile.y * tiling.rows * tiling.pitch + tile.x))
        starts = (corner + y * tiling.pitch for y in range(tiling.rows))
        rows = ([row[x * WARP] for x in range(tiling.columns)] for row in starts)
        return [*rows] if self.fusion.is_paired else rows  # before the tile is reused

    def _sum(self, line: Pointer, own: Pointer, step: int, span: int, warp: Value) -> list[Value]:
        totals = [Variable("total", constant(-0.0, self.result)) for _ in range(span)]
        for run in _RUNS:
            if run == _STORED_RUN:
                self._grow(line, step, warp)
            stored = _STORED_RUN if run >= _STORED_RUN else 1
            start, stop = (parameter(f"{name}{run}", I32) for name in ("start", "stop"))
            # What a tap reads past the next one's start stays in registers.
            kept = span - run if run == _STORED_RUN else 0
            with when(start < stop):
                first = _sums(own + start * step, step, stored, run)
                window = [Variable("entry", first(i)) for i in range(kept)]
                for tap in loop(start, stop, run, name="tap", is_short=True):
                    entry = _sums(own + tap * step, step, stored, run)
                    entries = [each.value for each in window] + [*map(entry, range(kept, span))]
                    assign(totals, [t.value + e for t, e in zip(totals, entries, strict=True)])
                    assign(window, entries[span - kept :])
        return [total.value for total in totals]

    def _grow(self, line: Pointer, step: int, warp: Value) -> None:
        """Grow a line in place. Entries read only later ones, so a round needs one barrier."""
        count = parameter("entry_count", I32)
        for start in loop(0, count, self.tiling.down * _STORED_RUN, name="round"):
            first = start + warp * _STORED_RUN
            entries = named("entries", line + minimum(first, count - _STORED_RUN) * step)
            grown = [*map(_sums(entries, step, 1, _STORED_RUN), range(_STORED_RUN))]
            barrier()
            with when(first < count):
                for i, entry in enumerate(grown):
                    entries[i * step] = entry
        barrier()

    def _reduce(self, cells: Pointer, step: int, span: int, halo: Value) -> list[Value]:
        merge = functools.partial(combine, self.operation)
        middle = Variable("middle", cells[(span - 1) * step])
        for i in loop(span, halo + 1):
            middle.value = merge(middle.value, cells[i * step])
        before = (cells[i * step] for i in reversed(range(span - 1)))
        first, *others = reversed([*itertools.accumulate(before, merge, initial=middle.value)])
        after = named("after", cells + halo * step)
        prefixes = itertools.accumulate((after[i * step] for i in range(1, span)), merge)
        return [first, *map(merge, others, prefixes)]


def _sums(cells: Pointer, step: int, stored: int, run: int) -> Callable[[int], Value]:
    """The sum of `run` pixels at each position, from cells that each hold that of `stored`."""
    recipe = recipes.line("sum", run // stored)
    sums = recipes.unroll(recipe, operator.add, lambda _, i: cells[i * step], stored)
    return functools.partial(sums, 0)


def _taps(length: int, outputs: int) -> dict[str, int]:
    """Where a sum's runs of each length start and stop, and how many of them are stored."""
    recipe = recipes.line("sum", length)
    is_stored = _STORED_RUN in _RUNS[: len(recipe)]
    arguments = {"entry_count": round_up(outputs + length - _STORED_RUN, _STORED_RUN) * is_stored}
    for run, level in itertools.zip_longest(_RUNS, recipe):
        taps = [x for _, x in level.gather] if level else []
        arguments |= {f"start{run}": min(taps, default=0), f"stop{run}": max(taps, default=-1) + 1}
    return arguments


def launches(reduction: Reduction, job: Job, limits: Limits) -> list[Launch] | None:
    """Return launches, if the window is a long line and a tile can hold it."""
    operation, footprint, _, result = reduction
    length, warps = max(footprint.shape), group_size(limits) // WARP
    is_down = footprint.shape == (1, length, 1)
    is_across = footprint.shape == (1, 1, length) and job.channels == 1 and job.height >= WARP // 2
    if footprint.mask is not None or warps < 2 or not (is_down or is_across):
        return None
    # A tile is one short of whole stored runs: the table grows by those, and a row's pitch is odd.
    room = local_cells(limits, register_type(result)) // (WARP + 1) // _STORED_RUN * _STORED_RUN
    spans = _SPANS[1:] if job.fusion.is_paired else _SPANS
    span = next((n for n in spans if n <= length <= room - warps * n), None)
    if span is None:
        return None
    longest = min(warps * span + coarse(length), room) - 1
    if is_down:
        tiling = Tiling(WARP, warps, 1, span, WARP + 1, longest)
    else:
        tiling = Tiling(WARP, warps, warps * span // WARP, WARP // warps, longest, WARP)
    arguments = job.arguments() | _taps(length, warps * span)
    kernel = LineKernel(job.fusion, operation, result, tiling, is_down)
    return [Launch(kernel, tiling.grid(job), arguments)]
