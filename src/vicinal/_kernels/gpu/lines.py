"""Long rows and columns on the GPU, for folds whose order does not matter.

A thread's neighbouring outputs share the middle of their windows. It folds that once, and adds the
suffixes before it and the prefixes after it, as van Herk (1992) and Gil and Werman (1993) do.
"""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass

from vicinal._compiler.ir import I32, Type
from vicinal._compiler.language import Pointer, Value, Variable, barrier, loop, named, parameter
from vicinal._devices import Limits
from vicinal._kernels.gpu.tile import Piece, Tile
from vicinal._kernels.gpu.tiling import WARP, Tiling, coarse, group_size, local_cells
from vicinal._kernels.job import Job, Launch, Ports
from vicinal._kernels.numbers import register_type
from vicinal._kernels.pointwise import Operation, combine
from vicinal._kernels.recipes import Footprint

_SPANS = 32, 16  # outputs of a thread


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
        tile = Tile(self.ports, tiling, register_type(self.result))
        rise, reach = parameter("rise", I32), parameter("reach", I32)
        columns = tiling.width if self.is_down else tiling.width + reach
        tile.stage(Piece(0, 0, 0, tiling.height + rise, columns), tile.cells)
        barrier()
        corner = named("corner", tile.cells + (tile.y * tiling.rows * tiling.pitch + tile.x))
        if self.is_down:
            tile.emit(
                ([total] for total in self._fold(corner, tiling.pitch, span, rise)), self.result
            )
            return
        # Neighbouring threads take neighbouring rows, and then turn their results in place.
        line = named("line", tile.cells + (tile.x * tiling.pitch + tile.y * span))
        totals = self._fold(line, 1, span, reach)
        barrier()
        for x, total in enumerate(totals):
            line[x] = total
        barrier()
        starts = (corner + y * tiling.pitch for y in range(tiling.rows))
        tile.emit(([row[x * WARP] for x in range(tiling.columns)] for row in starts), self.result)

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


def launch(
    job: Job, operation: Operation, footprint: Footprint, result: Type, limits: Limits
) -> Launch | None:
    """If the window is such a line, and a tile can hold it."""
    length, warps = max(footprint.shape), group_size(limits) // WARP
    is_down = footprint.shape == (1, length, 1)
    is_across = footprint.shape == (1, 1, length) and job.channels == 1 and job.height >= WARP // 2
    if footprint.mask is not None or result.kind == "f" or not (is_down or is_across) or warps < 2:
        return None
    for span in (span for span in _SPANS if span <= length):
        room = local_cells(limits, register_type(result)) // (WARP + 1)
        staged = min(warps * span + coarse(length - 1), room)
        if staged < warps * span + length - 1:
            continue
        if is_down:
            tiling = Tiling(WARP, warps, 1, span, WARP + 1, staged)
        else:
            tiling = Tiling(WARP, warps, warps * span // WARP, WARP // warps, staged | 1, WARP)
        kernel = LineKernel(job.ports, operation, result, tiling, is_down)
        return Launch(kernel, tiling.grid(job), job.arguments())
    return None
