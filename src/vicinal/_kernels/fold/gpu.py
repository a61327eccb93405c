"""Folds on the GPU: over a tile of each image in local memory, or straight from global memory.

The second serves volumes, and windows whose halos leave no room for a tile.
"""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import I32, I64, U8
from vicinal._compiler.language import (
    Value,
    barrier,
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
from vicinal._kernels.fold.arithmetic import Arithmetic, Cells, Folding
from vicinal._kernels.gpu.tile import Piece, Tile
from vicinal._kernels.gpu.tiling import WARP, Tiling, coarse, group_size, local_cells
from vicinal._kernels.job import Fusion, Job, Launch, round_up
from vicinal._kernels.method import Method
from vicinal._records import frozen

_ROWS = 4  # outputs of each thread, without a tile
_FEW_REGISTERS = 4  # for each output


@frozen
class DirectFoldKernel:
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
            self._emit(y, x, self.arithmetic(Cells(inside, plane), _ROWS, 1))
        with otherwise():
            self._emit(y, x, self.arithmetic(Cells(anywhere, plane), _ROWS, 1))

    def _emit(self, y: Value, x: Value, results: list[Value]) -> None:
        for i, result in enumerate(results):
            with when((y + i < parameter("height", I32)) & (x < parameter("width", I32))):
                Target(self.fusion, group_id(2), y + i, self.arithmetic.result).store(x, result)


def _offsets(cells: NDArray[Any], *strides: tuple[int, ...]) -> NDArray[Any]:
    """Return each cell's offset in each image that is loaded."""
    return np.asarray(cells @ np.array(strides, I64).T)


def _directly(work: Folding, job: Job, limits: Limits) -> list[Launch]:
    across = min(WARP, threads := group_size(limits))
    tiling = Tiling(across, threads // across, 1, _ROWS)
    strides = [(each.stride, each.pitch, 1) for each in (job.source, *job.inputs)]
    arguments = {"layers": job.window[0], "offsets": apply(_offsets, work.cells, *strides)}
    kernel = DirectFoldKernel(job.fusion, work.arithmetic, tiling)
    return [Launch(kernel, tiling.grid(job), job.arguments() | arguments)]


@frozen
class TiledFoldKernel:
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
        tiling, corners = self.tiling, []
        rows = tiling.height + parameter("halo_y", I32)
        whole = Piece(0, 0, 0, rows, tiling.width + parameter("halo_x", I32))
        for index, image in enumerate(zip(self.fusion.parts, self.arithmetic.types, strict=True)):
            tile = Tile(image[0], tiling, image[1], name=f"tile{index}")
            tile.stage_singly(whole, tile.cells)
            corners.append(tile.cells + (tile.y * tiling.rows * tiling.pitch + tile.x))
        barrier()

        def read(image: int, cell: Value) -> list[Value]:
            pixels = corners[image] + buffer("offsets", I32)[cell]
            return [pixels[i * tiling.pitch] for i in range(tiling.rows)]

        results = self.arithmetic(Cells(read, tile.plane), tiling.rows, 1)
        tile.emit(([result] for result in results), self.arithmetic.result)


def _from_tiles(work: Folding, job: Job, limits: Limits) -> list[Launch] | None:
    across, arithmetic = min(WARP, threads := group_size(limits)), work.arithmetic
    size = sum(type.itemsize for type in arithmetic.types)
    counts = (8, 4, 2)[arithmetic.registers > _FEW_REGISTERS :] if job.window[0] == 1 else ()
    for rounded, rows in itertools.product((coarse, lambda halo: round_up(halo, 4)), counts):
        shape = Tiling(across, threads // across, 1, rows)
        pitch, depth = (shape.width + rounded(job.halo_x)) | 1, shape.height + rounded(job.halo_y)
        if pitch * depth * size <= local_cells(limits, U8):
            tiling = replace(shape, pitch=pitch, depth=depth)
            offsets = (work.cells @ (0, pitch, 1)).astype(I32)
            kernel = TiledFoldKernel(job.fusion, arithmetic, tiling)
            return [Launch(kernel, tiling.grid(job), job.arguments() | {"offsets": offsets})]
    return None


METHODS = [Method("tiles", _from_tiles), Method("direct", _directly, lambda *_: 1)]
