"""Folds on the CPU: a row of vectors in registers, over rings of input rows."""

from __future__ import annotations

from vicinal._compiler.ir import I64
from vicinal._compiler.language import Value, loop, scratch
from vicinal._devices import Limits
from vicinal._kernels.cpu.staging import Staging, staging_arguments
from vicinal._kernels.cpu.strip import SPILL_BYTES, load_block
from vicinal._kernels.cpu.tasks import StripTasks
from vicinal._kernels.fold.arithmetic import Arithmetic, Cells, Folding
from vicinal._kernels.job import Fusion, Job, Launch
from vicinal._kernels.method import Method
from vicinal._records import frozen

_MOST_VECTORS = 8  # enough totals to hide the latency of an addition


@frozen
class FoldKernel:
    fusion: Fusion
    arithmetic: Arithmetic
    lanes: int
    vectors: int
    threads = 1

    @property
    def name(self) -> str:
        return f"{self.arithmetic.name}_{self.fusion.label}"

    def write(self) -> None:
        block = self.vectors * self.lanes
        staging = Staging(self.fusion, self.arithmetic.types, self.lanes, block)
        strip, places = staging.strip, scratch(I64, SPILL_BYTES)
        for top in loop(0, strip.height, name="top"):
            staging.advance(top)
            staging.rings[0].find_cells(places)  # they lie alike in every ring
            target = strip.target(top, self.arithmetic.result)
            for x in loop(0, strip.width, block, name="x"):

                def read(image: int, cell: Value, x: Value = x) -> list[Value]:
                    start = staging.rings[image].start + places[cell] + x
                    return load_block(start, self.vectors, self.lanes)

                strip.emit(
                    target, x, self.arithmetic(Cells(read, strip.plane), self.vectors, self.lanes)
                )


def _in_vectors(work: Folding, job: Job, limits: Limits) -> list[Launch]:
    arithmetic, cells, cost = work
    widest = max(arithmetic.types, key=lambda type: type.itemsize)
    room = max(limits.vector_registers // 2 // arithmetic.registers, 1)
    vectors = min(1 << room.bit_length() - 1, _MOST_VECTORS)
    kernel = FoldKernel(job.fusion, arithmetic, limits.vector_bytes // widest.itemsize, vectors)
    (layers, depth, _), block, types = job.window, vectors * kernel.lanes, arithmetic.types
    strips = StripTasks.choose(job, limits, widest, block, len(types) * layers * depth, cost)
    arguments, size = staging_arguments(strips, types, block, depth, SPILL_BYTES + 8 * len(cells))
    return [Launch(kernel, strips.grid, arguments, size)]


METHODS = [Method("vectors", _in_vectors)]
