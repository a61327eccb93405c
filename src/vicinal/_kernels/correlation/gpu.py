"""Correlation on the GPU: register blocks over a tile in local memory, with its halo.

Small windows are unrolled, with their weights as parameters. For the rest, the window is a list
of segments. If its halo does not fit, it is staged a few columns at a time.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import I32
from vicinal._compiler.language import (
    Value,
    barrier,
    loop,
    named,
    parameter,
)
from vicinal._devices import Limits
from vicinal._kernels.access import record, together
from vicinal._kernels.correlation import gpu_separable, gpu_single, gpu_strips
from vicinal._kernels.correlation.taps import (
    RegisterBlock,
    Segment,
    Sweeps,
    Taps,
    Weights,
)
from vicinal._kernels.correlation.unrolled_taps import (
    LONGEST_UNPADDED,
    UnrolledTaps,
    padded,
    spare_taps,
)
from vicinal._kernels.gpu import unrolled
from vicinal._kernels.gpu.tile import Piece, Tile
from vicinal._kernels.gpu.tiling import (
    WARP,
    Tiling,
    fit,
    group_size,
    is_flat,
    is_small,
    local_cells,
)
from vicinal._kernels.job import Fusion, Job, Launch
from vicinal._kernels.method import Method
from vicinal._records import frozen

_LARGEST_UNROLLED = 49
_LONGEST_UNROLLED_LINE = 33  # longer ones share one kernel for every length
_GENERAL_LINE = 129
_TOTAL_BYTES = 128  # in a thread's registers
_SMALL_PLANE = 2048  # elements, which would leave the usual tile mostly empty
_TALLEST = 32  # rows of a thread that has twice the registers
_MOST_SHARED_BYTES = 200  # of each of the sets of weights in one pass
# A taller separable window's rows are filtered once for the whole tile.
_LONGEST_REGISTER_ONLY = LONGEST_UNPADDED


@frozen
class GpuCorrelateKernel:
    fusion: Fusion
    taps: Taps
    tiling: Tiling
    in_step: bool  # a thread's columns are all in one channel

    @property
    def name(self) -> str:
        variant = "_per_channel" * self.taps.per_channel
        return f"weighted_{self.taps.arithmetic.operation}{variant}_{self.fusion.label}"

    @property
    def threads(self) -> int:
        return self.tiling.threads

    def write(self) -> None:
        tile = Tile(self.fusion, self.tiling, self.taps.type)
        if self.taps.per_channel:  # a thread's columns may then differ in their full sums
            rows = together([*map(self._correlate, tile.parts())])
        else:
            rows = tile.weighed(self._correlate, functools.partial(self.taps.of_flat, tile.plane))
        tile.emit(rows, self.taps.type)

    def _correlate(self, tile: Tile) -> Iterable[list[Value]]:
        tiling, channels = self.tiling, parameter("channels", I32)
        step = 0 if self.in_step else tiling.across
        columns = [tile.left + tile.x + i * step for i in range(tiling.columns)]
        totals = RegisterBlock(self.taps, tile.plane, tiling.rows, columns, lanes=1)
        corner = named("corner", tile.cells + (tile.y * tiling.rows * tiling.pitch + tile.x))

        def read(start: Segment, i: int) -> list[Value]:
            pixels = named("pixels", corner + (start.top * tiling.pitch + start.column * channels))
            return [pixels[i * tiling.pitch + j * tiling.across] for j in range(tiling.columns)]

        stage = tile.stage_singly if tiling.rows == _TALLEST else tile.stage
        for piece in loop(0, parameter("piece_count", I32), name="piece"):
            *place, first, stop = record("pieces", piece, 7)
            stage(Piece(*place), tile.cells)
            barrier()
            totals.add(read, first, stop)
            barrier()
        return totals.rows()


def _unrolled(each: Sequence[Sweeps], job: Job, limits: Limits) -> unrolled.Unrolled | None:
    """Several sets of small weights with one window load its pixels once."""
    across, weights = each[0]
    _, rows, columns = spare_taps(weights)
    columns = spare_taps(across)[1] if across else columns
    each = [Sweeps(one.across and padded(one.across), padded(one.weights)) for one in each]
    first = across, weights = each[0]
    by_rows = across is not None and weights.used.size > _LONGEST_REGISTER_ONLY
    is_crowded = job.fusion.is_paired or (by_rows and len(each) > 2)
    most_rows = 4 if is_crowded else 8  # all their sums stay in registers
    if not (tiling := _unrolled_tiling(first, job.channels, limits, most_rows)):
        return None
    job = job.widened(rows, columns) if any((*rows, *columns)) else job
    title = "separable" if across else f"weighted_{weights.operation}"
    stencils, row_passes, arguments = [], [], dict[str, Any]()
    for index, sweeps in enumerate(each):
        passes, prefix = _passes(sweeps), f"set{index}_" if index else ""
        if by_rows:
            row_pass, values = UnrolledTaps.of([passes.pop(0)], f"{prefix}across")
            row_passes.append(row_pass)
            arguments |= values
        stencil, values = UnrolledTaps.of(passes, f"{prefix}weight")
        stencils.append(stencil)
        arguments |= values
    common = title, job, tiling, first.window, weights.values.dtype
    return unrolled.Unrolled(*common, tuple(stencils), arguments, tuple(row_passes))


def _by_rows(each: Sequence[Sweeps], job: Job, limits: Limits) -> list[Launch] | None:
    """Return launches for weights that are separable or one row, if a tile holds their halo."""
    (across, weights), window = each[0], each[0].window
    is_row = weights.used.size == window[2] and weights.period == 1 and job.height > 1
    if len(each) > 1 or not (across or is_row):
        return None
    tiling = gpu_separable.tiling_for(
        _served(window[1:], job), job.channels, weights.values.dtype, limits
    )
    lines = (across, weights) if across else (weights.reshape((1, window[2], 1)), None)
    return [gpu_separable.launch(job, tiling, *lines)] if tiling else None


def _served(window: tuple[int, ...], job: Job) -> tuple[int, ...]:
    """The window that a tile is to have room for. In a sweep, one serves all long lines."""
    if job.tuning.is_general and min(window) == 1:
        return tuple(max(side, _GENERAL_LINE) if side > 1 else 1 for side in window)
    return window


def can_share_pass(sweeps: Sweeps, channels: int, limits: Limits) -> bool:
    """Long lines can if they are separable, and their weights fit a kernel's arguments."""
    across, weights = sweeps
    if across and min(sweeps.window[1:]) > _LONGEST_REGISTER_ONLY:
        sweeps = Sweeps(padded(across), padded(weights))
        fits = sweeps.cost * weights.values.dtype.itemsize <= _MOST_SHARED_BYTES
    else:
        fits = max(sweeps.window) <= _LONGEST_REGISTER_ONLY
    return fits and _unrolled_tiling(sweeps, channels, limits) is not None


def _passes(sweeps: Sweeps) -> list[Weights]:
    across, weights = sweeps
    return [across.reshape((1, 1, across.used.size)), weights] if across else [weights]


def _unrolled_tiling(
    sweeps: Sweeps, channels: int, limits: Limits, most_rows: int = 8
) -> Tiling | None:
    if sweeps.weights.period > 1 or not all(map(_is_small, _passes(sweeps))):
        return None
    type = sweeps.weights.values.dtype
    return unrolled.tiling_for(sweeps.window, channels, type, limits, most_rows)


def _is_small(weights: Weights) -> bool:
    is_line = weights.used.size in weights.used.shape
    return bool(weights.used.any()) and weights.used.size <= (
        _LONGEST_UNROLLED_LINE if is_line else _LARGEST_UNROLLED
    )


def _in_pieces(each: Sequence[Sweeps], job: Job, limits: Limits) -> list[Launch] | None:
    if len(each) > 1 or each[0].across:
        return None
    weights, (_, height, width) = each[0].weights, each[0].window

    def overhead(tiling: Tiling) -> float:
        """Loads of pixels and of weights, in units of staging a cell."""
        return int(height * width) * (1 / tiling.rows + 1 / (tiling.rows * tiling.columns)) / 4

    taps, threads = Taps.of(weights), group_size(limits)
    cells, most = local_cells(limits, taps.type), _TOTAL_BYTES // taps.type.itemsize
    is_mostly_empty = job.height * job.width < _SMALL_PLANE
    size = {"is_flat": is_flat(job), "is_small": is_mostly_empty or is_small(job, limits)}
    shapes = [
        Tiling(across, threads // across, columns, rows)
        for across in (min(WARP, threads), *[threads] * size["is_flat"])
        for columns in (1, 2, 4)
        for rows in (1, 2, 4, 8, 16)
        if columns * rows * len(job.fusion.parts) <= most and (rows <= 8 or width > 1)
    ]
    if (
        min(height, width) > 1
        and most // len(job.fusion.parts) >= _TALLEST
        and threads > 2 * WARP
        and not taps.per_channel
    ):
        shapes.append(Tiling(WARP, threads // WARP // 2, 2, _TALLEST))  # on half as many threads
    window, least = _served((height, width), job), (max(taps.lengths), 1)
    tiling = fit(shapes, window, job.channels, cells, overhead, least, **size)
    segments = taps.segments(weights)
    pieces = _cut(segments, tiling, job.channels)
    arguments = job.arguments() | taps.arguments(weights, segments)
    arguments |= {"pieces": pieces, "piece_count": len(pieces)}
    kernel = GpuCorrelateKernel(
        job.fusion, taps, tiling, in_step=tiling.across % weights.period == 0
    )
    return [Launch(kernel, tiling.grid(job), arguments)]


def _cut(segments: NDArray[np.int32], tiling: Tiling, channels: int) -> NDArray[np.int32]:
    """Group consecutive segments that fit the halo, and make each relative to its group."""
    rows, columns = tiling.room(channels)
    pieces, first = [], 0
    while first < len(segments):
        layers, tops, lefts, lengths, _ = segments[first : first + rows * columns].T
        highest, lowest = np.minimum.accumulate(tops), np.maximum.accumulate(tops + lengths)
        fits = (layers == layers[0]) & (lowest - highest <= rows) & (lefts - lefts[0] < columns)
        count = int(np.count_nonzero(fits))
        top, left = highest[count - 1], lefts[0]
        height = tiling.height + lowest[count - 1] - top - 1
        width = tiling.width + (lefts[count - 1] - left) * channels
        pieces.append([layers[0], top, left * channels, height, width, first, first + count])
        segments[first : first + count, 1:3] -= top, left
        first += count
    return np.array(pieces, np.int32)


def _cost_by_rows(each: Sequence[Sweeps], job: Job, limits: Limits) -> float:
    """Return the cost of weighing by rows.

    Its tiles are large, and a single row of weights has another method.
    """
    return (2 if is_small(job, limits) else 1.25) * each[0].cost + 2


METHODS: list[Method[Sequence[Sweeps]]] = [
    *unrolled.methods(_unrolled, lambda each: each[0].cost),
    gpu_strips.METHOD,
    Method("rows in a tile", _by_rows, _cost_by_rows),
    Method("register blocks", _in_pieces, lambda each, *_: 1.5 * each[0].cost + 2),
    gpu_single.METHOD,
]
