"""Correlation on the GPU: register blocks over a tile in local memory, with its halo.

Small windows are unrolled, with their weights as parameters. For the rest, the window is a list
of segments. If its halo does not fit, it is staged a few columns at a time.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import I32
from vicinal._compiler.language import (
    Value,
    barrier,
    group_id,
    loop,
    named,
    parameter,
    parameters,
    select,
)
from vicinal._devices import Limits
from vicinal._ir.tracing import apply
from vicinal._kernels.access import record, table, together
from vicinal._kernels.correlation import gpu_separable
from vicinal._kernels.correlation.taps import (
    Arithmetic,
    RegisterBlock,
    Segment,
    Sweeps,
    Taps,
    Weights,
)
from vicinal._kernels.gpu import unrolled
from vicinal._kernels.gpu.direct import Image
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

_LARGEST_UNROLLED = 49
_LONGEST_UNROLLED_LINE = 33  # longer ones share one kernel for every length
_GENERAL_LINE = 129
_TOTAL_BYTES = 128  # in a thread's registers
_MOST_SHARED_BYTES = 200  # of each of the sets of weights in one pass
_SPARE_TAPS = 4  # at each end of a line, which are skipped if their weights are zero
_LONGEST_REGISTER_ONLY = 5  # a taller separable window's rows are filtered once for the whole tile


@dataclass(frozen=True)
class _Unrolled:
    """Sets of taps, each applied to the result of the last."""

    arithmetic: Arithmetic
    passes: tuple[tuple[tuple[int, ...], ...], ...]  # layers, columns and rows
    spare: tuple[int, ...]  # taps at each end of each set whose weights may be zero
    name: str  # of its weights
    tables: tuple[tuple[int, tuple[int, ...]], ...]  # if each set is in one: that, and its sides

    @classmethod
    def of(cls, passes: Sequence[Weights], name: str) -> tuple[_Unrolled, dict[str, Any]]:
        cells = (np.argwhere(weights.used.transpose(0, 2, 1)).tolist() for weights in passes)
        arguments = {f"{name}{stage}": weights.in_order() for stage, weights in enumerate(passes)}
        spare = tuple(w.used.size if w.masked else _SPARE_TAPS * _is_padded(w) for w in passes)
        tables = tuple((w.table, w.used.shape) for w in passes if w.table is not None)
        taps = tuple(tuple(map(tuple, each)) for each in cells)
        return cls(passes[0].arithmetic, taps, spare, name, tables), arguments

    def __call__(self, layers: Sequence[Image], channels: int) -> Image:
        for stage in range(len(self.passes)):
            layers = [self._correlated(stage, layers, channels)]
        return layers[0]

    def _weights(self, stage: int) -> list[Value]:
        taps, type = self.passes[stage], self.arithmetic.type
        if not self.tables:
            return parameters(f"{self.name}{stage}", type, len(taps))
        index, (_, height, width) = self.tables[stage]
        return [table(index, type, group_id(2))[(z * height + y) * width + x] for z, x, y in taps]

    def _correlated(self, stage: int, layers: Sequence[Image], channels: int) -> Image:
        taps, weights = self.passes[stage], self._weights(stage)

        def total(y: int, x: int) -> Value:
            result = self.arithmetic.start()
            for index, ((z, dx, dy), weight) in enumerate(zip(taps, weights, strict=True)):
                more = self.arithmetic.add(result, weight, layers[z](y + dy, x + dx * channels))
                is_spare = min(index, len(taps) - 1 - index) < self.spare[stage]
                result = select(weight.differs(0), more, result) if is_spare else more
            return self.arithmetic.finish(result)

        return total


@dataclass(frozen=True)
class CorrelateKernel:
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
        tile.emit(together([*map(self._correlate, tile.parts())]), self.taps.type)

    def _correlate(self, tile: Tile) -> Iterable[list[Value]]:
        tiling, channels = self.tiling, parameter("channels", I32)
        step = 0 if self.in_step else tiling.across
        columns = [tile.left + tile.x + i * step for i in range(tiling.columns)]
        totals = RegisterBlock(self.taps, tile.plane, tiling.rows, columns, lanes=1)
        corner = named("corner", tile.cells + (tile.y * tiling.rows * tiling.pitch + tile.x))

        def read(start: Segment, i: int) -> list[Value]:
            pixels = named("pixels", corner + (start.top * tiling.pitch + start.column * channels))
            return [pixels[i * tiling.pitch + j * tiling.across] for j in range(tiling.columns)]

        for piece in loop(0, parameter("piece_count", I32), name="piece"):
            *place, first, stop = record("pieces", piece, 7)
            tile.stage(Piece(*place), tile.cells)
            barrier()
            totals.add(read, first, stop)
            barrier()
        return totals.rows()


def _unrolled(each: Sequence[Sweeps], job: Job, limits: Limits) -> unrolled.Unrolled | None:
    """Several sets of small weights with one window load its pixels once.

    A line grows to one of a few lengths, so that a sweep over sigmas shares kernels.
    """
    across, weights = each[0]
    _, rows, columns = _spare_taps(weights)
    columns = _spare_taps(across)[1] if across else columns
    each = [Sweeps(one.across and _padded(one.across), _padded(one.weights)) for one in each]
    first = across, weights = each[0]
    by_rows = across is not None and weights.used.size > _LONGEST_REGISTER_ONLY
    most_rows = 4 if by_rows and len(each) > 2 else 8  # all their sums stay in registers
    if not (tiling := _unrolled_tiling(first, job.channels, limits, most_rows)):
        return None
    job = job.widened(rows, columns) if any((*rows, *columns)) else job
    title = "separable" if across else f"weighted_{weights.operation}"
    stencils, row_passes, arguments = [], [], dict[str, Any]()
    for index, sweeps in enumerate(each):
        passes, prefix = _passes(sweeps), f"set{index}_" if index else ""
        if by_rows:
            row_pass, values = _Unrolled.of([passes.pop(0)], f"{prefix}across")
            row_passes.append(row_pass)
            arguments |= values
        stencil, values = _Unrolled.of(passes, f"{prefix}weight")
        stencils.append(stencil)
        arguments |= values
    common = title, job, tiling, first.window, weights.values.dtype
    return unrolled.Unrolled(*common, tuple(stencils), arguments, tuple(row_passes))


def _by_rows(each: Sequence[Sweeps], job: Job, limits: Limits) -> list[Launch] | None:
    """If the weights are separable or one row, and a tile holds their halo."""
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


def _is_padded(weights: Weights) -> bool:
    is_line = weights.used.size in weights.used.shape[1:]
    is_plain = weights.operation == "sum" and weights.table is None and weights.period == 1
    return is_line and is_plain and weights.used.size > _LONGEST_REGISTER_ONLY


def _spare_taps(weights: Weights) -> list[tuple[int, int]]:
    """Before and after the weights, along each axis."""
    counts = (-(side - 1) % (2 * _SPARE_TAPS) * _is_padded(weights) for side in weights.used.shape)
    return [(count // 2, count - count // 2) for count in counts]


def _padded(weights: Weights) -> Weights:
    if not any(map(any, ends := _spare_taps(weights))):
        return weights
    values = apply(_between_zeros, weights.values, *max(ends, key=sum))
    return Weights(values, np.pad(weights.used, ends, constant_values=True))


def _between_zeros(line: NDArray[Any], before: int, after: int) -> NDArray[Any]:
    padded = np.zeros(before + line.size + after, line.dtype)
    padded[before : before + line.size] = line.ravel()
    return padded


def can_share_pass(sweeps: Sweeps, channels: int, limits: Limits) -> bool:
    """Long lines can if they are separable, and their weights fit a kernel's arguments."""
    across, weights = sweeps
    if across and min(sweeps.window[1:]) > _LONGEST_REGISTER_ONLY:
        sweeps = Sweeps(_padded(across), _padded(weights))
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
    size = {"is_flat": is_flat(job), "is_small": is_small(job, limits)}
    shapes = [
        Tiling(across, threads // across, columns, rows)
        for across in (min(WARP, threads), *[threads] * size["is_flat"])
        for columns in (1, 2, 4)
        for rows in (1, 2, 4, 8, 16)
        if columns * rows * len(job.fusion.parts) <= most and (rows <= 8 or width > 1)
    ]
    window, least = _served((height, width), job), (max(taps.lengths), 1)
    tiling = fit(shapes, window, job.channels, cells, overhead, least, **size)
    segments = taps.segments(weights)
    pieces = _cut(segments, tiling, job.channels)
    arguments = job.arguments() | taps.arguments(weights, segments)
    arguments |= {"pieces": pieces, "piece_count": len(pieces)}
    kernel = CorrelateKernel(job.fusion, taps, tiling, in_step=tiling.across % weights.period == 0)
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
    """Its tiles are large, and a single row of weights has another method."""
    return (2 if is_small(job, limits) else 1.25) * each[0].cost + 2


METHODS: list[Method[Sequence[Sweeps]]] = [
    *unrolled.methods(_unrolled, lambda each: each[0].cost),
    Method("rows in a tile", _by_rows, _cost_by_rows),
    Method("register blocks", _in_pieces, lambda each, *_: 1.5 * each[0].cost + 2),
]
