"""Bool pixels into the bits of bytes and out again, on the CPU. See `Packing`."""

from __future__ import annotations

from vicinal._compiler.ir import I64, U8
from vicinal._compiler.language import constant, loop, parameter, scratch, select
from vicinal._devices import Limits
from vicinal._kernels.access import JobSource
from vicinal._kernels.cpu.strip import SPILL_BYTES, Strip, row_pitch
from vicinal._kernels.cpu.tasks import StripTasks
from vicinal._kernels.job import Fusion, Job, Launch
from vicinal._kernels.reduction.packing import Packing
from vicinal._records import frozen

WORD = U8
LEAST_COST = 14  # of a footprint that gains

_WIDTH, _TASK = 8 << 10, 256 << 10  # pixels


@frozen
class CpuPackKernel:
    fusion: Fusion
    lanes: int
    name = "pack"
    threads = 1

    def write(self) -> None:
        strip, lanes = Strip(self.fusion, U8, self.lanes), self.lanes
        pixels = scratch(U8, SPILL_BYTES)
        words = pixels + parameter("pitch", I64)
        for row in loop(0, strip.height, name="row"):
            for x in loop(0, strip.width, lanes):
                words[x] = constant(0, U8, lanes)
            for band in loop(0, parameter("bits", I64), name="band"):
                y = row + band * parameter("row_step", I64)
                layer = band * parameter("plane_step", I64)
                strip.stage(y, pixels, strip.width, layer)
                bit = constant(1, U8) << band.cast(U8)
                for x in loop(0, strip.width, lanes):
                    word = (words + x).load(lanes)
                    words[x] = select((pixels + x).load(lanes).differs(0), word | bit, word)
            target = strip.target(row, U8)
            for x in loop(0, strip.width, lanes):
                strip.emit(target, x, [(words + x).load(lanes)])


@frozen
class CpuUnpackKernel:
    fusion: Fusion
    lanes: int
    threads = 1

    @property
    def name(self) -> str:
        return f"unpack_{self.fusion.label}"

    def write(self) -> None:
        strip = Strip(self.fusion, U8, self.lanes)
        planes, rows = parameter("band_planes", I64), parameter("band_rows", I64)
        source = JobSource(self.fusion, strip.plane % planes, U8)
        for row in loop(0, strip.height, name="row"):
            y, target = strip.top + row, strip.target(row, U8)
            bit = constant(1, U8) << (strip.plane // planes + y // rows).cast(U8)
            words = source.row(y % rows) + strip.left
            for x in loop(0, strip.width, self.lanes):
                pixels = (source.finish((words + x).load(self.lanes)) & bit).differs(0).cast(U8)
                strip.emit(target, x, [pixels])


def pack(packing: Packing, job: Job, limits: Limits) -> Launch:
    strips = StripTasks.of_about(job, _WIDTH, _TASK // min(job.width, _WIDTH) // 8 + 1)
    pitch = row_pitch(strips.width + limits.vector_bytes, U8)
    arguments = strips.arguments() | packing.arguments() | {"pitch": pitch}
    kernel = CpuPackKernel(job.fusion, limits.vector_bytes)
    return Launch(kernel, strips.grid, arguments, SPILL_BYTES + 2 * pitch)


def unpack(packing: Packing, job: Job, limits: Limits) -> Launch:
    strips = StripTasks.of_about(job, _WIDTH, _TASK // min(job.width, _WIDTH), limits.vector_bytes)
    kernel = CpuUnpackKernel(job.fusion, limits.vector_bytes)
    return Launch(kernel, strips.grid, strips.arguments() | packing.arguments(), SPILL_BYTES)
