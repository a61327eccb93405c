"""Bool pixels into the bits of words and out again, on the GPU. See `Packing`.

A thread has a few neighbouring words, and moves their pixels at once where those are aligned.
"""

from __future__ import annotations

from vicinal._compiler.ir import I32, U8, U32
from vicinal._compiler.language import (
    Value,
    Variable,
    assign,
    constant,
    group_id,
    loop,
    maximum,
    minimum,
    otherwise,
    parameter,
    thread_id,
    when,
)
from vicinal._devices import Limits
from vicinal._kernels.access import JobSource, Layer, Target
from vicinal._kernels.gpu.tile import has_packed_stores
from vicinal._kernels.gpu.tiling import group_size
from vicinal._kernels.job import PACK, Fusion, Job, Launch, ceil_div
from vicinal._kernels.reduction.packing import Packing
from vicinal._records import frozen

WORD = U32
LEAST_COST = 19  # of a footprint that gains

_BANDS = 4  # loaded together, to cover the latency of memory


def _place(threads: int) -> tuple[Value, Value, Value]:
    """A thread's plane, row and first column."""
    packs, rows = parameter("packs", I32), parameter("grid_rows", I32)
    index = group_id(0) * threads + thread_id()
    return index // packs // rows, index // packs % rows, index % packs * PACK


def _band(plane: Value, y: Value, band: Value) -> tuple[Value, Value]:
    return plane + band * parameter("plane_step", I32), y + band * parameter("row_step", I32)


@frozen
class GpuPackKernel:
    fusion: Fusion
    threads: int
    name = "pack"

    def write(self) -> None:
        plane, y, x = _place(self.threads)
        x -= parameter("shift", I32)
        words = [Variable("word", constant(0, WORD)) for _ in range(PACK)]
        with when(plane < parameter("grid_planes", I32)):
            for first in loop(0, parameter("bits", I32), _BANDS, name="band"):
                bands = [first + i for i in range(_BANDS)]
                pixels = self._read([_band(plane, y, band) for band in bands], x)
                for index, pixel in enumerate(pixels):
                    word, band = words[index % PACK], bands[index // PACK]
                    word.value = word.value | (pixel.cast(WORD) << band.cast(WORD))
            target = Target(self.fusion, plane, y, WORD)
            for i, word in enumerate(words):
                with when((x + i >= 0) & (x + i < parameter("width", I32))):
                    target.store_packed(x + i, [word.value])

    def _read(self, places: list[tuple[Value, Value]], x: Value) -> list[Value]:
        layers = [(Layer(self.fusion, plane, U8), y) for plane, y in places]
        source = layers[0][0]
        pixels = [Variable("pixel", source.fill) for _ in range(len(places) * PACK)]
        with when(source.columns.holds(x, PACK) & parameter("is_aligned", I32).differs(0)):
            rows = [(layer, *layer.locate_row(y)) for layer, y in layers]
            packs = [((layer.row(y) + x).load_packed(PACK), outside) for layer, y, outside in rows]
            assign(pixels, [source.finish(v, o) for p, o in packs for v in p])
        with otherwise():
            xs = [maximum(x + i, 0) for i in range(PACK)]
            assign(pixels, [pixel for layer, y in layers for pixel in layer.gather([y], xs)])
        return [pixel.value for pixel in pixels]


@frozen
class GpuUnpackKernel:
    fusion: Fusion
    threads: int
    step: int  # pixels in a store

    @property
    def name(self) -> str:
        return f"unpack_{self.fusion.label}"

    def write(self) -> None:
        (first, top, x), width = _place(self.threads), parameter("width", I32)
        with when(first < parameter("grid_planes", I32)):
            source = JobSource(self.fusion, first, WORD)
            words = [source.finish(source.row(top)[minimum(x + i, width - 1)]) for i in range(PACK)]
            for band in loop(0, parameter("bits", I32), name="band"):
                plane, y = _band(first, top, band)
                with when((plane < parameter("planes", I32)) & (y < parameter("height", I32))):
                    target = Target(self.fusion, plane, y, U8)
                    pixels = [(word >> band.cast(WORD)) & 1 for word in words]
                    for i in range(0, PACK, self.step):
                        with when(x + i < width):
                            target.store_packed(x + i, pixels[i : i + self.step])


def _launch(
    kernel: GpuPackKernel | GpuUnpackKernel, packing: Packing, job: Job, shape: tuple[int, int, int]
) -> Launch:
    planes, rows, width = shape
    packs = ceil_div(width, PACK)
    arguments = job.arguments() | packing.arguments()
    arguments |= {"grid_planes": planes, "grid_rows": rows, "packs": packs}
    return Launch(kernel, (ceil_div(planes * rows * packs, kernel.threads), 1, 1), arguments)


def pack(packing: Packing, job: Job, limits: Limits) -> Launch:
    shift, kernel = job.source.offset % PACK, GpuPackKernel(job.fusion, group_size(limits))
    launch = _launch(kernel, packing, job, (job.planes, job.height, job.width + shift))
    launch.arguments.update(shift=shift, is_aligned=job.source.is_aligned(PACK, -shift))
    return launch


def unpack(packing: Packing, job: Job, limits: Limits) -> Launch:
    kernel = GpuUnpackKernel(job.fusion, group_size(limits), PACK if has_packed_stores(job) else 1)
    return _launch(kernel, packing, job, packing.output_shape)
