"""The smallest windows on the GPU, straight from global memory into registers.

A tile in local memory costs a few instructions for each pixel, which is all the time that a byte
has. Here a thread loads 16 bytes of each of a few rows at once, and only its halo pixel by pixel.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from vicinal._compiler.ir import I32, Type
from vicinal._compiler.language import (
    WIDEST_PACK,
    Value,
    group_id,
    named,
    parameter,
    share_registers,
    thread_id,
    when,
)
from vicinal._kernels.access import Layer, Target
from vicinal._kernels.gpu.tile import has_packed_stores
from vicinal._kernels.job import Fusion, Job, Launch, ceil_div
from vicinal._kernels.numbers import register_type
from vicinal._records import frozen

Image: TypeAlias = Callable[[int, int], Value]  # by row and element, from a thread's corner

_LEAST_PACK = 4  # elements
_ONE_WAVE = 1 << 19, 1 << 22  # elements: enough to outlast a launch, and few enough to be cached
_WIDEST_HALO = 8
_LARGEST_LAYER = 9  # cells
_GROUPS, _FEWEST_GROUPS = 5, 3
_ROWS = 4
_THREADS = 128


class DirectStencil(Protocol):
    """Makes one image of a window's layers, whose pixels are `channels` elements apart."""

    def __call__(self, layers: Sequence[Image], channels: int) -> Image: ...

    def __hash__(self) -> int: ...


@frozen
class DirectKernel:
    title: str
    fusion: Fusion
    window: tuple[int, ...]
    channels: int
    result: Type
    stencils: tuple[DirectStencil, ...]
    threads: int
    rows: int  # outputs of each thread
    columns: int
    lead: int  # of the halo's positions, those before the aligned pack
    is_layered: bool
    has_fill: bool

    @property
    def name(self) -> str:
        return f"direct_{self.title}_{'x'.join(map(str, self.window))}_{self.fusion.label}"

    def write(self) -> None:
        # A median keeps the sorted columns of every channel, which would spill.
        is_crowded = self.title == "rank" and self.channels > 1 and self.columns == WIDEST_PACK
        share_registers(_FEWEST_GROUPS if is_crowded else _GROUPS)
        item, packs = group_id(0) * self.threads + thread_id(), parameter("packs", I32)
        top = named("top", item // packs * self.rows)
        left = named("left", item % packs * self.columns)
        with when(top < parameter("height", I32)):
            parts = [
                [self._load(fusion, layer, top, left) for layer in range(self.window[0])]
                for fusion in self.fusion.parts
            ]
            images = [each(layers, self.channels) for layers in parts for each in self.stencils]
            for y in range(self.rows):
                values = [tuple(image(y, x) for image in images) for x in range(self.columns)]
                with when(top + y < parameter("height", I32)):
                    Target(self.fusion, group_id(2), top + y, self.result).store_packed(
                        left, values
                    )

    def _load(self, fusion: Fusion, layer: int, top: Value, left: Value) -> Image:
        """Every load is asked for before any is used."""
        cell = register_type(self.result)
        source = Layer(fusion, group_id(2) + layer, cell, is_plain=not self.is_layered)
        pack = range(self.lead, self.lead + self.columns)
        halo_x = (self.window[2] - 1) * self.channels
        halo = {
            x: source.columns.locate(left + x)
            for x in range(self.columns + halo_x)
            if x not in pack
        }
        rows = [source.locate_row(top + y) for y in range(self.rows + self.window[1] - 1)]
        stored = [
            dict(
                zip(
                    pack,
                    (source.row(y) + (left + self.lead)).load_packed(self.columns),
                    strict=True,
                )
            )
            | {x: source.row(y)[place] for x, (place, _) in halo.items()}
            for y, _ in rows
        ]

        @functools.cache
        def pixel(y: int, x: int) -> Value:
            outside = rows[y][1] | halo[x][1] if x in halo else rows[y][1]
            return source.finish(stored[y][x], outside if self.has_fill else None)

        return pixel


def _columns(job: Job) -> int:
    return WIDEST_PACK // max(job.fusion.source.itemsize, job.fusion.target.itemsize)


def beats_tile(job: Job) -> bool:
    """Pixels of 4 bytes stream as well through a tile. They gain only where latency counts."""
    if _columns(job) > _LEAST_PACK or job.window[0] > 1:
        return True
    return _ONE_WAVE[0] <= job.size <= _ONE_WAVE[1]


def launches(
    title: str,
    job: Job,
    threads: int,
    window: tuple[int, ...],
    result: Type,
    stencils: tuple[DirectStencil, ...],
    arguments: Mapping[str, Any],
) -> list[Launch] | None:
    """Return launches, if the window is small, the pixels narrow, and every row whole packs."""
    columns = _columns(job)
    layers, height, width = window
    if (
        columns < _LEAST_PACK
        or job.halo_x > _WIDEST_HALO
        or height * width > _LARGEST_LAYER
        or layers > 3
    ):
        return None
    lead = int(-job.source.offset % columns)
    is_inside = job.columns.start <= lead <= job.columns.stop - job.width
    if not (is_inside and job.source.is_aligned(columns, lead) and has_packed_stores(job, columns)):
        return None
    rows, threads = _ROWS if layers == 1 or columns < 16 else _ROWS // 2, min(threads, _THREADS)
    kernel = DirectKernel(
        title,
        job.fusion,
        window,
        job.channels if window[2] > 1 else 1,
        result,
        stencils,
        threads,
        rows,
        columns,
        lead,
        job.is_layered,
        any(axis.has_outside for axis in (job.layers, job.rows, job.columns)),
    )
    packs = job.width // columns
    grid = ceil_div(packs * ceil_div(job.height, rows), threads), 1, job.planes
    return [Launch(kernel, grid, {**job.arguments(), **arguments, "packs": packs})]
