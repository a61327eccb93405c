"""Sums in a given order on the CPU: a row of vectors in registers, over a ring of input rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from vicinal._compiler.ir import F64, I64
from vicinal._compiler.language import Pointer, Value, constant, loop, parameter, scratch
from vicinal._devices import Limits
from vicinal._devices.host import CACHE_LINE
from vicinal._kernels.cpu.ring import Ring, ring_arguments
from vicinal._kernels.cpu.strip import SPILL_BYTES, Strip, Strips, load_block, row_pitch
from vicinal._kernels.job import Fusion, Job, Launch, round_up
from vicinal._kernels.ordered_sum.terms import Terms, add_up

_VECTORS = 8  # enough totals to hide the latency of an addition


@dataclass(frozen=True)
class TermsKernel:
    fusion: Fusion
    pairing: int
    lanes: int
    threads = 1

    @property
    def name(self) -> str:
        return f"sum_in_order_{self.fusion.label}"

    def write(self) -> None:
        strip, block = Strip(self.fusion, F64, self.lanes), _VECTORS * self.lanes
        ring = Ring(scratch(F64, parameter("ring_at", I64)))

        def stage(layer: Value, row: Value, into: Pointer) -> None:
            end = strip.width + parameter("halo_x", I64)
            strip.stage(row, into, end, layer)
            for x in loop(end, end + block, self.lanes):  # stale bits could be slow subnormals
                into[x] = constant(0, F64, self.lanes)

        for top in loop(0, strip.height, name="top"):
            ring.advance(top, stage)
            cell, target = ring.cells(scratch(I64, SPILL_BYTES)), strip.target(top, F64)
            for x in loop(0, strip.width, block, name="x"):
                strip.emit(target, x, self._add_up(cell, x))

    def _add_up(self, cell: Callable[[Value], Pointer], x: Value) -> list[Value]:
        def read(index: Value) -> list[Value]:
            return load_block(cell(index) + x, _VECTORS, self.lanes)

        return add_up(read, _VECTORS, self.lanes, self.pairing, I64)


def add_terms(terms: Terms, job: Job, limits: Limits) -> list[Launch]:
    kernel = TermsKernel(job.fusion, terms.pairing, limits.vector_bytes // F64.itemsize)
    (layers, depth, _), block = terms.used.shape, _VECTORS * kernel.lanes
    strips = Strips.choose(job, limits, F64, block, layers * depth, terms.used.size)
    pitch = row_pitch(strips.width + job.halo_x + block, F64)
    ring_at = round_up(SPILL_BYTES + 8 * terms.used.size, CACHE_LINE)
    arguments = strips.arguments() | terms.arguments(job.channels)
    arguments |= ring_arguments(layers, depth, pitch) | {"ring_at": ring_at}
    return [Launch(kernel, strips.grid, arguments, ring_at + layers * depth * pitch * F64.itemsize)]
