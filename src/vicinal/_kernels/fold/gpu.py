"""Folds on the GPU, straight from global memory.

A tile of float64, or of several images, would leave little room for a halo, and the cache holds the
pixels as they are stored.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import I32, I64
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
from vicinal._kernels.fold.arithmetic import Arithmetic, Cells
from vicinal._kernels.gpu.tiling import WARP, Tiling, group_size
from vicinal._kernels.job import Fusion, Job, Launch

_ROWS = 4  # outputs of each thread


@dataclass(frozen=True)
class FoldKernel:
    fusion: Fusion
    arithmetic: Arithmetic
    tiling: Tiling

    @property
    def name(self) -> str:
        return f"{self.arithmetic.name}_{self.fusion.label}"

    @property
    def threads(self) -> int:
        return self.tiling.threads

    def write(self) -> None:
        tiling, plane = self.tiling, group_id(2)
        x = named("x", group_id(0) * tiling.width + thread_id() % tiling.across)
        y = named("y", group_id(1) * tiling.height + thread_id() // tiling.across * _ROWS)
        images = [*zip(self.fusion.parts, self.arithmetic.types, strict=True)]
        sources = [Layer(part, plane, type, is_plain=True) for part, type in images]
        loads = 1 + len(self.fusion.inputs)

        def inside(image: int, cell: Value) -> list[Value]:
            offsets = [buffer("offsets", I64)[cell * loads + i] for i in range(loads)]
            corners = sources[image].column(y, x, _ROWS)
            return [sources[image].finish(corner.moved(offsets).load()) for corner in corners]

        def anywhere(image: int, cell: Value) -> list[Value]:
            (part, type), (layer, dy, dx) = images[image], record("cells", cell, 3)
            rows = [y + dy + i for i in range(_ROWS)]
            return Layer(part, plane + layer, type).gather(rows, [x + dx])

        halo_y, halo_x = parameter("halo_y", I32), parameter("halo_x", I32)
        has_layers = sources[0].layers.holds(plane, parameter("layers", I32))
        with when(has_layers & sources[0].holds(y, x, halo_y + _ROWS, halo_x + 1)):
            self._emit(y, x, self.arithmetic(Cells(inside, I32), _ROWS, 1))
        with otherwise():
            self._emit(y, x, self.arithmetic(Cells(anywhere, I32), _ROWS, 1))

    def _emit(self, y: Value, x: Value, results: list[Value]) -> None:
        for i, result in enumerate(results):
            with when((y + i < parameter("height", I32)) & (x < parameter("width", I32))):
                Target(self.fusion, group_id(2), y + i, self.arithmetic.result).store(x, result)


def _offsets(cells: NDArray[Any], *strides: tuple[int, ...]) -> NDArray[Any]:
    """Those of each cell, in each image that is loaded."""
    return np.asarray(cells @ np.array(strides, I64).T)


def launch(arithmetic: Arithmetic, cells: NDArray[Any], job: Job, limits: Limits) -> Launch:
    across = min(WARP, threads := group_size(limits))
    tiling = Tiling(across, threads // across, 1, _ROWS)
    strides = [(each.stride, each.pitch, 1) for each in (job.source, *job.inputs)]
    arguments = {"layers": job.window[0], "offsets": apply(_offsets, cells, *strides)}
    kernel = FoldKernel(job.fusion, arithmetic, tiling)
    return Launch(kernel, tiling.grid(job), job.arguments() | arguments)
