"""A pass of pointwise steps alone, which has no window to read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from vicinal._compiler.ir import I32, I64, Type
from vicinal._compiler.language import group_id, loop, parameter, scratch, thread_id, when
from vicinal._devices import Limits
from vicinal._kernels.access import Source, Target
from vicinal._kernels.cpu.strip import SPILL_BYTES, Strip, load_block, row_pitch
from vicinal._kernels.cpu.tasks import Strips, is_streamed
from vicinal._kernels.gpu import unrolled
from vicinal._kernels.gpu.direct import Image
from vicinal._kernels.gpu.tiling import group_size
from vicinal._kernels.job import Fusion, Job, Launch, ceil_div
from vicinal._kernels.method import Method, cheapest
from vicinal._kernels.stencil import KernelStencil

_COST = 6  # of a pixel, in the table entries that `Strips.choose` counts
_LONG_VECTORS = 2  # of a block whose epilogue is long, for the time that it takes to compile


class Identity(KernelStencil):
    """Hands each pixel to the epilogue, which does the work. Its window names the rows' axis."""

    title = ""
    cost = 2

    def launches(self, job: Job, limits: Limits, others: Sequence[Self] = ()) -> list[Launch]:
        return cheapest(_GPU if limits.group_threads else _CPU, self.dtype, job, limits)


@dataclass(frozen=True)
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
    strips = Strips.choose(job, limits, type, vectors * lanes, 1, _COST, streaming=streaming)
    size = SPILL_BYTES + row_pitch(strips.room + vectors * lanes, type) * type.itemsize
    kernel = VectorKernel(job.fusion, lanes, vectors, streaming)
    return [Launch(kernel, strips.grid, strips.arguments(), size)]


@dataclass(frozen=True)
class PixelKernel:
    """A GPU thread for each pixel, so that a long epilogue is compiled once."""

    fusion: Fusion
    threads: int

    @property
    def name(self) -> str:
        return f"map_{self.fusion.label}"

    def write(self) -> None:
        type, width = self.fusion.source, parameter("width", I32)
        item = group_id(0) * self.threads + thread_id()
        y, x = item // width, item % width
        with when(y < parameter("height", I32)):
            source = Source(self.fusion, group_id(2), type)
            pixel = source.finish(source.row(y)[x.cast(I64)])
            Target(self.fusion, group_id(2), y, type).store(x, pixel)


def _by_pixel(type: Type, job: Job, limits: Limits) -> list[Launch]:
    kernel = PixelKernel(job.fusion, group_size(limits))
    grid = ceil_div(job.height * job.width, kernel.threads), 1, job.planes
    return [Launch(kernel, grid, job.arguments())]


def _pixels(layers: Sequence[Image], channels: int) -> Image:
    return layers[0]


def _unrolled(type: Type, job: Job, limits: Limits) -> unrolled.Unrolled | None:
    tiling = None if job.fusion.is_long else unrolled.tiling_for(job.window, 1, type, limits)
    if not tiling:
        return None
    return unrolled.Unrolled("map", job, tiling, job.window, type, (_pixels,))


_CPU = [Method("vectors", _in_vectors)]
_GPU = [
    *unrolled.methods(_unrolled, lambda _: 1, is_general=True),
    Method("single pixels", _by_pixel, lambda *_: 8),
]
