"""A pass of pointwise steps alone, on a GPU."""

from __future__ import annotations

from collections.abc import Sequence

from vicinal._compiler.ir import I32, I64, Type
from vicinal._compiler.language import group_id, parameter, thread_id, when
from vicinal._devices import Limits
from vicinal._kernels.access import JobSource, Target
from vicinal._kernels.gpu import unrolled
from vicinal._kernels.gpu.direct import Image
from vicinal._kernels.gpu.tiling import group_size
from vicinal._kernels.job import Fusion, Job, Launch, ceil_div
from vicinal._kernels.method import Method
from vicinal._records import frozen


@frozen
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
            source = JobSource(self.fusion, group_id(2), type)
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


METHODS = [
    *unrolled.methods(_unrolled, lambda _: 1, is_general=True),
    Method("single pixels", _by_pixel, lambda *_: 8),
]
