"""Long rows and columns on the GPU. Each thread folds a span of neighbouring outputs.

Where the order does not matter, they share the middle of their windows. It folds that once, and
adds the suffixes before it and the prefixes after, as van Herk (1992) and Gil and Werman (1993) do.
Floats are summed by their recipe, with each table grown along the line.
"""

from __future__ import annotations

import functools
import itertools
import operator
from dataclasses import dataclass

from vicinal._compiler.ir import I32, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    barrier,
    constant,
    loop,
    minimum,
    named,
    parameter,
    when,
)
from vicinal._devices import Limits
from vicinal._kernels import recipes
from vicinal._kernels.gpu.tile import Piece, Tile
from vicinal._kernels.gpu.tiling import WARP, Tiling, coarse, group_size, local_cells
from vicinal._kernels.job import Job, Launch, Ports
from vicinal._kernels.numbers import register_type
from vicinal._kernels.pointwise import Operation, combine
from vicinal._kernels.recipes import Footprint

_SPANS = 32, 16  # outputs of a thread
_GROWN = 8  # entries that a thread grows between two barriers
_RUNS = tuple(recipes.RADIX**level for level in range(4))  # of a sum's tables


@dataclass(frozen=True)
class LineKernel:
    ports: Ports
    operation: Operation
    result: Type
    tiling: Tiling
    is_down: bool

    @property
    def name(self) -> str:
        return f"{self.operation}_of_{'column' if self.is_down else 'row'}_{self.ports.label}"

    @property
    def threads(self) -> int:
        return self.tiling.threads

    def write(self) -> None:
        tiling, span = self.tiling, self.tiling.rows * self.tiling.columns
        step, apart = (tiling.pitch, 1) if self.is_down else (1, tiling.pitch)
        tile = Tile(self.ports, tiling, register_type(self.result), slack=_GROWN * step)
        rise, reach = parameter("rise", I32), parameter("reach", I32)
        columns = tiling.width if self.is_down else tiling.width + reach
        tile.stage(Piece(0, 0, 0, tiling.height + rise, columns), tile.cells)
        barrier()
        # Neighbouring threads take neighbouring lines, which lie in different banks.
        line = named("line", tile.cells + tile.x * apart)
        own = named("own", line + tile.y * (span * step))
        if self.result.kind == "f":
            totals = self._sum(line, own, step, span, tile.y)
        else:
            totals = self._fold(own, step, span, rise + reach)
        if self.is_down:
            tile.emit(([total] for total in totals), self.result)
            return
        barrier()
        for x, total in enumerate(totals):
            own[x] = total
        barrier()
        corner = named("corner", tile.cells + (tile.y * tiling.rows * tiling.pitch + tile.x))
        starts = (corner + y * tiling.pitch for y in range(tiling.rows))
        tile.emit(([row[x * WARP] for x in range(tiling.columns)] for row in starts), self.result)

    def _sum(self, line: Pointer, own: Pointer, step: int, span: int, warp: Value) -> list[Value]:
        totals = [Variable("total", constant(-0.0, self.result)) for _ in range(span)]
        for level, run in enumerate(_RUNS):
            count, start, stop = (
                parameter(f"{name}{level}", I32) for name in ("count", "start", "stop")
            )
            if level:
                self._grow(line, step, _RUNS[level - 1], count, warp)
            for tap in loop(start, stop, run, name="tap"):
                for i, total in enumerate(totals):
                    total.value += (own + tap * step)[i * step]
        return [total.value for total in totals]

    def _grow(self, line: Pointer, step: int, run: int, count: Value, warp: Value) -> None:
        """In place: entries read only later ones, so a round needs just one barrier."""
        for start in loop(0, count, self.tiling.down * _GROWN, name="round"):
            first = start + warp * _GROWN
            entries = named("entries", line + minimum(first, count) * step)
            read = functools.cache(lambda i, entries=entries: entries[i * step])
            parts = ([read(i + j * run) for j in range(recipes.RADIX)] for i in range(_GROWN))
            grown = [functools.reduce(operator.add, each) for each in parts]
            barrier()
            for i, entry in enumerate(grown):
                with when(first + i < count):
                    entries[i * step] = entry
        barrier()

    def _fold(self, cells: Pointer, step: int, span: int, halo: Value) -> list[Value]:
        fold = functools.partial(combine, self.operation)
        middle = Variable("middle", cells[(span - 1) * step])
        for i in loop(span, halo + 1):
            middle.value = fold(middle.value, cells[i * step])
        before = (cells[i * step] for i in reversed(range(span - 1)))
        first, *others = reversed([*itertools.accumulate(before, fold, initial=middle.value)])
        after = named("after", cells + halo * step)
        prefixes = itertools.accumulate((after[i * step] for i in range(1, span)), fold)
        return [first, *map(fold, others, prefixes)]


def _tables(length: int, staged: int) -> dict[str, int]:
    """For each table of a sum: how many entries it has, and which of them are gathered."""
    arguments: dict[str, int] = {}
    for index, (run, level) in enumerate(itertools.zip_longest(_RUNS, recipes.line("sum", length))):
        taps = [x for _, x in level.gather] if level else []
        arguments |= {
            f"count{index}": staged - run + 1 if level else 0,
            f"start{index}": min(taps, default=0),
            f"stop{index}": max(taps, default=-1) + 1,
        }
    return arguments


def launch(
    job: Job, operation: Operation, footprint: Footprint, result: Type, limits: Limits
) -> Launch | None:
    """If the window is such a line, and a tile can hold it."""
    length, warps = max(footprint.shape), group_size(limits) // WARP
    is_down = footprint.shape == (1, length, 1)
    is_across = footprint.shape == (1, 1, length) and job.channels == 1 and job.height >= WARP // 2
    if footprint.mask is not None or warps < 2 or not (is_down or is_across):
        return None
    room = local_cells(limits, register_type(result)) // (WARP + 1) - _GROWN
    span = next((n for n in _SPANS if n <= length <= room - warps * n + 1), None)
    if span is None:
        return None
    longest = min(warps * span + coarse(length - 1), room)
    if is_down:
        tiling = Tiling(WARP, warps, 1, span, WARP + 1, longest)
    else:
        tiling = Tiling(WARP, warps, warps * span // WARP, WARP // warps, longest | 1, WARP)
    arguments = job.arguments() | _tables(length, warps * span + length - 1)
    return Launch(
        LineKernel(job.ports, operation, result, tiling, is_down), tiling.grid(job), arguments
    )
