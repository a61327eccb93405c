"""A pass of pointwise steps alone, which has no window to read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from vicinal._compiler.ir import Type
from vicinal._compiler.language import loop, scratch
from vicinal._devices import Limits
from vicinal._kernels.cpu.strip import SPILL_BYTES, Strip, load_block, row_pitch
from vicinal._kernels.cpu.tasks import StripTasks, is_streamed
from vicinal._kernels.job import Fusion, Job, Launch
from vicinal._kernels.method import Method, cheapest
from vicinal._kernels.stencil import KernelStencil
from vicinal._records import frozen

_COST = 6  # of a pixel, in the table entries that `Strips.choose` counts
_LONG_VECTORS = 2  # of a block whose epilogue is long, for the time that it takes to compile


class Identity(KernelStencil):
    """Hands each pixel to the epilogue, which does the work. Its window names the rows' axis."""

    title = ""
    cost = 2

    def launches(self, job: Job, limits: Limits, others: Sequence[Self] = ()) -> list[Launch]:
        if limits.group_threads:
            from vicinal._kernels.pointwise import gpu

            return cheapest(gpu.METHODS, self.dtype, job, limits)
        return cheapest(_CPU, self.dtype, job, limits)


@frozen
class VectorKernel:
    fusion: Fusion
    lanes: int
    vectors: int
    streaming: bool
    threads = 1

    @property
    def name(self) -> str:
        return f"map_{self.fusion.label}"

    def write(self) -> None:
        type = self.fusion.source
        strip = Strip(self.fusion, type, self.lanes, streaming=self.streaming)
        line = scratch(type, SPILL_BYTES)
        for row in loop(0, strip.height, name="row"):
            strip.stage(row, line, strip.width)
            target = strip.target(row, type)
            for x in strip.blocks(row, [target], self.vectors * self.lanes):
                strip.emit(target, x, load_block(line + x, self.vectors, self.lanes))
        strip.finish()


def _in_vectors(type: Type, job: Job, limits: Limits) -> list[Launch]:
    lanes, vectors = limits.vector_bytes // type.itemsize, 8 if limits.vector_bytes <= 32 else 4
    vectors = _LONG_VECTORS if job.fusion.is_long else vectors
    streaming = is_streamed(job, limits, lanes, 1)
    strips = StripTasks.choose(job, limits, type, vectors * lanes, 1, _COST, streaming=streaming)
    size = SPILL_BYTES + row_pitch(strips.room + vectors * lanes, type) * type.itemsize
    kernel = VectorKernel(job.fusion, lanes, vectors, streaming)
    return [Launch(kernel, strips.grid, strips.arguments(), size)]


_CPU = [Method("vectors", _in_vectors)]
