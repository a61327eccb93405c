"""Bool pixels into the bits of words and out again, on the GPU. See `Packing`."""

from __future__ import annotations

from dataclasses import dataclass

from vicinal._compiler.ir import I32, U8, U32
from vicinal._compiler.language import (
    Value,
    Variable,
    constant,
    group_id,
    loop,
    minimum,
    parameter,
    thread_id,
    when,
)
from vicinal._devices import Limits
from vicinal._kernels.gpu.tiling import group_size
from vicinal._kernels.job import Job, Launch, Ports, ceil_div
from vicinal._kernels.packing import Packing
from vicinal._kernels.ports import Layer, Source, Target

WORD = U32

_COLUMNS = 8  # of a thread, so that it has as many loads in flight


def _place(threads: int) -> tuple[Value, Value, list[Value]]:
    """A thread's plane, row and columns. All use the grid's first axis, which is the long one."""
    groups = (parameter("width", I32) + (threads * _COLUMNS - 1)) // (threads * _COLUMNS)
    row, left = group_id(0) // groups, group_id(0) % groups * (threads * _COLUMNS) + thread_id()
    rows = parameter("grid_rows", I32)
    return row // rows, row % rows, [left + i * threads for i in range(_COLUMNS)]


@dataclass(frozen=True)
class PackKernel:
    ports: Ports
    threads: int
    name = "pack"

    def write(self) -> None:
        plane, y, xs = _place(self.threads)
        words = [Variable("word", constant(0, WORD)) for _ in xs]
        for band in loop(0, parameter("bits", I32), name="band"):
            source = Layer(self.ports, plane + band * parameter("plane_step", I32), U8)
            pixels = source.gather([y + band * parameter("row_step", I32)], xs)
            for word, pixel in zip(words, pixels, strict=True):
                word.value = word.value | (pixel.cast(WORD) << band.cast(WORD))
        target = Target(self.ports, plane, y, WORD)
        for x, word in zip(xs, words, strict=True):
            with when(x < parameter("width", I32)):
                target.store_packed(x, [word.value])


@dataclass(frozen=True)
class UnpackKernel:
    ports: Ports
    threads: int

    @property
    def name(self) -> str:
        return f"unpack_{self.ports.label}"

    def write(self) -> None:
        (first, top, xs), width = _place(self.threads), parameter("width", I32)
        words = [Source(self.ports, first, WORD).row(top)[minimum(x, width - 1)] for x in xs]
        for band in loop(0, parameter("bits", I32), name="band"):
            plane = first + band * parameter("plane_step", I32)
            y = top + band * parameter("row_step", I32)
            with when((plane < parameter("planes", I32)) & (y < parameter("height", I32))):
                target = Target(self.ports, plane, y, U8)
                for x, word in zip(xs, words, strict=True):
                    with when(x < width):
                        target.store_packed(x, [(word >> band.cast(WORD)) & 1])


def _launch(
    kernel: type[PackKernel | UnpackKernel],
    packing: Packing,
    job: Job,
    shape: tuple[int, int, int],
    limits: Limits,
) -> Launch:
    planes, rows, width = shape
    threads = min(group_size(limits), 64 if width < 2048 else 128)
    grid = planes * rows * ceil_div(width, threads * _COLUMNS), 1, 1
    arguments = job.arguments() | packing.arguments() | {"grid_rows": rows}
    return Launch(kernel(job.ports, threads), grid, arguments)


def pack(packing: Packing, job: Job, limits: Limits) -> Launch:
    return _launch(PackKernel, packing, job, packing.input_shape, limits)


def unpack(packing: Packing, job: Job, limits: Limits) -> Launch:
    return _launch(UnpackKernel, packing, job, packing.output_shape, limits)
