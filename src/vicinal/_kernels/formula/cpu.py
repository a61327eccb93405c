"""Formulas on the CPU: a block of rows and vectors in registers, over rings of input rows."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from vicinal._compiler.ir import I64
from vicinal._compiler.language import Value, constant, loop, scratch, when
from vicinal._devices import Limits
from vicinal._kernels.cpu.staging import Staging, staging_arguments
from vicinal._kernels.cpu.strip import SPILL_BYTES, load_block
from vicinal._kernels.cpu.tasks import StripTasks, is_streamed
from vicinal._kernels.formula.steps import CellPlace, Formula
from vicinal._kernels.job import Fusion, Job, Launch
from vicinal._kernels.numbers import storage
from vicinal._records import frozen

_LONGEST_BLOCK = 1600  # instructions, for the time that they take to compile
_ROWS = 4
_SHORT = 60  # instructions
_MOST_STREAMED_CELLS = 12  # with more, sharing loads between rows gains more than streaming does


@frozen
class CpuFormulaKernel:
    fusion: Fusion
    formula: Formula
    window: tuple[int, ...]
    channels: int
    lanes: int
    rows: int  # of a register block
    vectors: int
    streaming: bool
    threads = 1

    @property
    def name(self) -> str:
        return f"formula_{'x'.join(map(str, self.window))}_{self.fusion.label}"

    def write(self) -> None:
        types, block = [*map(storage, self.formula.images)], self.vectors * self.lanes
        staging = Staging(self.fusion, types, self.lanes, block, self.streaming)
        strip, places = staging.strip, self.formula.places(self.window).values()
        lines = sorted({(p.image, p.layer, p.row + i) for p in places for i in range(self.rows)})
        for top in loop(0, strip.height, self.rows, name="top"):
            staging.advance(top)
            starts = {
                (image, layer, row): staging.rings[image].row(
                    constant(layer, I64), constant(row, I64)
                )
                for image, layer, row in lines
            }
            targets = [
                strip.target(top + i, storage(self.formula.result)) for i in range(self.rows)
            ]
            for x in strip.blocks(top, targets, block):

                def load(place: CellPlace, x: Value = x) -> list[Value]:
                    start = starts[place[:3]] + x + place.column * self.channels  # noqa: B023
                    return load_block(start, self.vectors, self.lanes)

                results = self.formula.evaluate(load, self.window, self.rows, self.vectors)
                for i, vectors in enumerate(self._settled(results)):
                    with when(top + i < strip.height):
                        strip.emit(targets[i], x, vectors)
        strip.finish()

    def _settled(self, results: list[list[Value]]) -> Iterator[list[Value]]:
        """Pass results through scratch memory, or LLVM would put each row off until its store."""
        results = [[vector.splat(self.lanes) for vector in row] for row in results]
        if self.rows == 1:
            yield from results
            return
        cells, block = scratch(results[0][0].type, SPILL_BYTES), self.vectors * self.lanes
        for i, vector in enumerate(itertools.chain(*results)):
            cells[i * self.lanes] = vector
        for row in range(self.rows):
            yield load_block(cells + row * block, self.vectors, self.lanes)


def _block_shape(formula: Formula, job: Job, limits: Limits) -> tuple[int, int]:
    """Return a block's rows and vectors. Only a window of several rows has loads to share."""
    is_tall = job.window[1] > 1 and formula.cells > _MOST_STREAMED_CELLS
    if is_tall and _ROWS * formula.length <= _LONGEST_BLOCK:
        return _ROWS, 2 if formula.length <= _SHORT and limits.vector_registers > 16 else 1
    return 1, next((count for count in (4, 2) if count * formula.length <= _LONGEST_BLOCK), 1)


def launch(formula: Formula, job: Job, limits: Limits) -> Launch:
    types, lanes = [*map(storage, formula.images)], limits.vector_bytes // formula.itemsize
    (layers, height, _), (rows, vectors) = job.window, _block_shape(formula, job, limits)
    streaming = is_streamed(job, limits, lanes, layers * height, rows)
    shape = job.window, job.channels, lanes, rows, vectors
    kernel = CpuFormulaKernel(job.fusion, formula, *shape, streaming)
    block, depth = vectors * lanes, height + rows - 1
    widest, held = max(types, key=lambda type: type.itemsize), len(types) * layers * depth
    strips = StripTasks.choose(
        job, limits, widest, block, held, formula.length, streaming=streaming
    )
    start = SPILL_BYTES + rows * block * formula.result.itemsize
    arguments, size = staging_arguments(strips, types, block, depth, start)
    return Launch(kernel, strips.grid, arguments, size, method="register blocks")
