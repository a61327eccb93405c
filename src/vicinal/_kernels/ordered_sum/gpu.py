"""Sums in a given order on the GPU, straight from global memory.

A tile of float64 would leave little room for a halo, and the cache holds the pixels as stored.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from vicinal._compiler.ir import F64, I32, I64
from vicinal._compiler.language import (
    Value,
    buffer,
    group_id,
    named,
    otherwise,
    parameter,
    thread_id,
    when,
)
from vicinal._devices import Limits
from vicinal._ir.tracing import apply
from vicinal._kernels.access import Layer, Target, record
from vicinal._kernels.gpu.tiling import WARP, Tiling, group_size
from vicinal._kernels.job import Fusion, Job, Launch
from vicinal._kernels.ordered_sum.terms import Terms, add_up

_ROWS = 4  # outputs of each thread


@dataclass(frozen=True)
class TermsKernel:
    fusion: Fusion
    pairing: int
    tiling: Tiling

    @property
    def name(self) -> str:
        return f"sum_in_order_{self.fusion.label}"

    @property
    def threads(self) -> int:
        return self.tiling.threads

    def write(self) -> None:
        tiling, plane = self.tiling, group_id(2)
        x = named("x", group_id(0) * tiling.width + thread_id() % tiling.across)
        y = named("y", group_id(1) * tiling.height + thread_id() // tiling.across * _ROWS)
        source = Layer(self.fusion, plane, F64, is_plain=True)
        halo_y, halo_x = parameter("halo_y", I32), parameter("halo_x", I32)

        def inside(cell: Value) -> list[Value]:
            offset = buffer("offsets", I64)[cell]
            return [source.finish(corner[offset]) for corner in source.column(y, x, _ROWS)]

        def anywhere(cell: Value) -> list[Value]:
            layer, dy, dx = record("cells", cell, 3)
            rows = [y + dy + i for i in range(_ROWS)]
            return Layer(self.fusion, plane + layer, F64).gather(rows, [x + dx])

        has_layers = source.layers.holds(plane, parameter("layers", I32))
        with when(has_layers & source.holds(y, x, halo_y + _ROWS, halo_x + 1)):
            self._emit(y, x, add_up(inside, _ROWS, 1, self.pairing, I32))
        with otherwise():
            self._emit(y, x, add_up(anywhere, _ROWS, 1, self.pairing, I32))

    def _emit(self, y: Value, x: Value, totals: list[Value]) -> None:
        for i, total in enumerate(totals):
            with when((y + i < parameter("height", I32)) & (x < parameter("width", I32))):
                Target(self.fusion, group_id(2), y + i, F64).store(x, total)


def add_terms(terms: Terms, job: Job, limits: Limits) -> list[Launch]:
    across = min(WARP, threads := group_size(limits))
    tiling = Tiling(across, threads // across, 1, _ROWS)
    arguments = job.arguments() | terms.arguments(job.channels)
    arguments["layers"] = len(terms.used)
    strides = job.source.stride, job.source.pitch, 1
    arguments["offsets"] = apply(np.dot, arguments["cells"].astype(I64), strides)
    return [Launch(TermsKernel(job.fusion, terms.pairing, tiling), tiling.grid(job), arguments)]
