"""Sums, minima and maxima over any window, on the GPU.

Small windows are unrolled. For the rest, the recipe is data: one table grows in place in local
memory, and each thread gathers from it into registers. A window whose halo does not fit is
staged piece by piece. Large rectangles arrive here as two lines. Lines and disks have quicker
schedules of their own, where those suit.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from vicinal._compiler.ir import I32, U32, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    barrier,
    buffer,
    loop,
    named,
    parameter,
    thread_id,
    when,
)
from vicinal._devices import Limits
from vicinal._kernels.access import record, together
from vicinal._kernels.gpu import halves, unrolled
from vicinal._kernels.gpu.direct import Image
from vicinal._kernels.gpu.tile import Piece, Tile
from vicinal._kernels.gpu.tiling import WARP, Tiling, fit, group_size, is_flat, local_cells
from vicinal._kernels.job import PACK, Fusion, Job, Launch
from vicinal._kernels.method import Method
from vicinal._kernels.numbers import register_type
from vicinal._kernels.pointwise.functions import Operation, accumulators, combine
from vicinal._kernels.reduction import gpu_disks, gpu_lines, recipes
from vicinal._kernels.reduction.recipes import Footprint, Recipe, Reduction
from vicinal._records import frozen

_LONGEST_UNROLLED_SIDE = 33
_LARGEST_NARROW_SQUARE = 21  # a second trip through memory costs narrow pixels little
_LARGEST_SWEPT_MASK = 27
_GENERAL_SIDE = 65
_DEAREST_CHORDS = 58  # the cost of a disk of radius 10
_LARGEST_REGISTER_ONLY = 25  # a larger rectangle's rows are reduced once for the whole tile
_GROWN = 16  # entries that a thread grows between two barriers
_PAIRED: dict[Operation, Operation] = {"sum": "sum", "min": "pair_min", "max": "pair_max"}


def _has_chords(footprint: Footprint) -> bool:
    return footprint.mask is not None and footprint.mask.size > _LARGEST_SWEPT_MASK


def _unrolled_tiling(
    footprint: Footprint, channels: int, type: Type, limits: Limits
) -> Tiling | None:
    if _has_chords(footprint) and (footprint.shape[0] > 1 or footprint.cost > _DEAREST_CHORDS):
        return None
    if max(footprint.shape) > _LONGEST_UNROLLED_SIDE:
        return None
    if type.itemsize < 4 and min(footprint.shape[1:]) > _LARGEST_NARROW_SQUARE:
        return None
    return unrolled.tiling_for(footprint.shape, channels, type, limits)


def fits_one_pass(window: tuple[int, ...], channels: int, type: Type, limits: Limits) -> bool:
    return _unrolled_tiling(Footprint((1, *window)), channels, type, limits) is not None


@frozen
class _TableSweeps:
    operation: Operation
    layers: tuple[tuple[tuple[int, ...], tuple[Recipe, ...]], ...]  # indices, and their sweeps

    def __call__(self, layers: Sequence[Image], channels: int) -> Image:
        merge = functools.partial(combine, self.operation)

        def merged(images: Sequence[Image]) -> Image:
            return lambda y, x: functools.reduce(merge, (image(y, x) for image in images))

        def swept(image: Image, recipe: Recipe) -> Image:
            return functools.cache(recipes.unroll(recipe, merge, image, channels))

        return merged(
            [
                functools.reduce(swept, sweeps, merged([layers[i] for i in same]))
                for same, sweeps in self.layers
            ]
        )


@frozen
class _Chords:
    """A flat mask. Each input row serves all of a thread's outputs, and is then done with."""

    operation: Operation
    rows: tuple[tuple[int, Recipe], ...]
    height: int  # outputs of each thread

    def __call__(self, layers: Sequence[Image], channels: int) -> Image:
        merge = functools.partial(combine, self.operation)
        chords = [(dy, recipes.unroll(r, merge, layers[0], channels)) for dy, r in self.rows]

        @functools.cache
        def block(left: int) -> dict[recipes.Offset, Value]:
            totals: dict[recipes.Offset, Value] = {}
            rows, xs = range(self.height + chords[-1][0]), range(left, left + PACK)
            for row, (dy, chord), x in itertools.product(rows, chords, xs):
                if 0 <= (y := row - dy) < self.height:
                    value = chord(row, x)
                    totals[y, x] = merge(totals[y, x], value) if (y, x) in totals else value
            return totals

        return lambda y, x: block(x - x % PACK)[y, x]


@frozen
class GpuReductionKernel:
    fusion: Fusion
    operation: Operation
    cell: Type
    tiling: Tiling
    is_line: bool  # so staging is much of its work

    @property
    def name(self) -> str:
        return f"{self.operation}_by_runs_{self.fusion.label}"

    @property
    def threads(self) -> int:
        return self.tiling.threads

    def write(self) -> None:
        tile = Tile(self.fusion, self.tiling, self.cell, slack=WARP * _GROWN)
        tile.emit(together([*map(self._reduce, tile.parts())]), self.cell, is_spread=True)

    def _reduce(self, tile: Tile) -> Iterator[list[Value]]:
        tiling = self.tiling
        corner = named("corner", tile.cells + (tile.y * tiling.pitch + tile.x))
        outputs = [
            row * tiling.down * tiling.pitch + column * tiling.across
            for row in range(tiling.rows)
            for column in range(tiling.columns)
        ]
        totals = accumulators("total", len(outputs), self.operation, self.cell)

        for piece in loop(0, parameter("piece_count", I32), name="piece"):
            *place, first, stop = record("pieces", piece, 7)
            (tile.stage_singly if self.is_line else tile.stage)(Piece(*place), tile.cells)
            barrier()
            for level in loop(first, stop, name="level"):
                count, grow, gather, end = record("levels", level, 4)
                self._grow(tile.cells, count, grow, gather)
                self._gather(totals, corner, outputs, gather, end)
                barrier()

        rows = (totals[i : i + tiling.columns] for i in range(0, len(totals), tiling.columns))
        return ([total.value for total in row] for row in rows)

    def _gather(
        self, totals: list[Variable], corner: Pointer, offsets: list[int], first: Value, stop: Value
    ) -> None:
        for tap in loop(first, stop, name="tap"):
            entries = named("entries", corner + buffer("taps", I32)[tap])
            for total, offset in zip(totals, offsets, strict=True):
                entry = entries[offset].cast(register_type(self.cell))
                total.value = combine(self.operation, total.value, entry)

    def _grow(self, table: Pointer, count: Value, first: Value, stop: Value) -> None:
        """Grow a table in place. Entries read only later ones, so a round needs one barrier."""
        warp = min(WARP, self.threads)
        offsets = [i * warp for i in range(_GROWN)]
        own = thread_id() // warp * warp * _GROWN + thread_id() % warp
        for start in loop(0, count, self.threads * _GROWN, name="round"):
            grown = accumulators("grown", _GROWN, self.operation, self.cell)
            with when(start + own < count):
                self._gather(grown, table + (start + own), offsets, first, stop)
            barrier()
            with when(start + own < count):
                for entry, offset in zip(grown, offsets, strict=True):
                    (table + (start + own))[offset] = entry.value.cast(self.cell)
        barrier()


def _shapes(threads: int, most: int) -> Iterator[Tiling]:
    for across in (n for n in (8, 16, 32, 64, 128, 256) if n <= threads or n == 8):
        across = min(across, threads)
        for columns in (1, 2, 4, 8):
            for rows in (n for n in (1, 2, 4, 8, 16, 32) if n * columns <= most):
                yield Tiling(across, threads // across, columns, rows)


def _overhead(tiling: Tiling) -> float:
    """Few outputs cannot pay for a thread's set-up, and short rows waste memory transactions."""
    return 4 / (tiling.rows * tiling.columns) + (WARP / min(tiling.across, WARP) - 1) / 2


def _unrolled(reduction: Reduction, job: Job, limits: Limits) -> unrolled.Unrolled | None:
    operation, footprint, _, result = reduction
    if not (tiling := _unrolled_tiling(footprint, job.channels, result, limits)):
        return None
    common = operation, job, tiling, footprint.shape, result
    if _has_chords(footprint):
        chords = _Chords(operation, tuple(recipes.rows(footprint.cells[0])), tiling.rows)
        return unrolled.Unrolled(*common, (chords,))
    layers = tuple((tuple(i), recipes.sweeps(operation, f)) for i, f in footprint.layers())
    across, rest = None, _TableSweeps(operation, layers)
    is_rectangle = footprint.shape[0] == 1 and len(layers[0][1]) == 2
    if is_rectangle and math.prod(footprint.shape) > _LARGEST_REGISTER_ONLY:
        across, rest = (_TableSweeps(operation, (((0,), (sweep,)),)) for sweep in layers[0][1])
    return unrolled.Unrolled(*common, (rest,), row_passes=(across,) if across else ())


def _by_tables(reduction: Reduction, job: Job, limits: Limits) -> list[Launch] | None:
    operation, footprint, _, result = reduction
    if operation == "sum" and min(footprint.shape[1:]) > 1:  # its order is that of two lines
        return None
    # Narrow cells get no more room than 32-bit ones: more groups run at once instead.
    cells = local_cells(limits, register_type(result)) - WARP * _GROWN
    least = recipes.LONGEST_SUMMED_RUN if operation == "sum" else 1
    # The outputs in a thread's registers.
    most = 128 // register_type(result).itemsize // len(job.fusion.parts)
    shapes = _shapes(group_size(limits), most)
    window = footprint.shape[1:]
    if job.tuning.is_general:  # one tile then serves all windows up to that size
        window = tuple(max(side, _GENERAL_SIDE) if side > 1 else 1 for side in window)
    pieces = min(least, footprint.shape[1]), min(least, footprint.shape[2])
    tiling = fit(shapes, window, job.channels, cells, _overhead, pieces, is_flat=is_flat(job))
    arguments = job.arguments() | _program(operation, footprint, tiling, job.channels)
    kernel = GpuReductionKernel(
        job.fusion, operation, result, tiling, is_line=footprint.mask is None
    )
    return [Launch(kernel, tiling.grid(job), arguments)]


def _program(
    operation: Operation, footprint: Footprint, tiling: Tiling, channels: int
) -> dict[str, object]:
    pieces: list[list[int]] = []
    levels: list[list[int]] = []
    taps: list[int] = []

    def cell(offset: recipes.Offset) -> int:
        return offset[0] * tiling.pitch + offset[1] * channels

    parts = (
        (same, *piece)
        for same, layer in footprint.layers()
        for piece in recipes.pieces(operation, layer, tiling.room(channels))
    )
    for same, (top, left), recipe in parts:
        spans = recipes.spans(recipe)
        ends = [
            (y + sy, x + sx)
            for (sy, sx), level in zip(spans, recipe, strict=True)
            for y, x in level.gather
        ]
        rows = tiling.height + max(y for y, _ in ends)
        columns = tiling.width + max(x for _, x in ends) * channels
        steps = len(levels), len(levels) + len(recipe)
        pieces += [[layer, top, left * channels, rows, columns, *steps] for layer in same]
        for span, level in zip(spans, recipe, strict=True):
            count = (rows - 1) * tiling.pitch + columns - cell(span) if level.grow else 0
            gather = len(taps) + len(level.grow)
            levels.append([count, len(taps), gather, gather + len(level.gather)])
            taps += map(cell, level.grow + level.gather)
    tables = {"pieces": pieces, "levels": levels, "taps": taps}
    return {name: np.array(t, np.int32) for name, t in tables.items()} | {
        "piece_count": len(pieces)
    }


def _entries(reduction: Reduction) -> float:
    return reduction.footprint.cost


def _in_pairs(reduction: Reduction, job: Job, limits: Limits) -> tuple[Reduction, Type] | None:
    """A sum of unsigned numbers never carries from one half of a word into the other."""
    operation, footprint, _, result = reduction
    fits = result.kind == "u" if operation == "sum" else result.kind in "iu"
    if not (fits and result.itemsize <= 2 and operation in _PAIRED and footprint.is_symmetric):
        return None
    return Reduction(_PAIRED[operation], footprint, U32, U32), result


def _pairs_pay(reduction: Reduction, job: Job, limits: Limits) -> bool:
    shape = reduction.footprint.shape
    if reduction.operation == "sum":  # the few additions of 3×3 cost less than joining does
        return math.prod(shape) > 9
    # Without a tile, the loads of two halves with channels or a mask would spill.
    is_crowded = math.prod(shape[1:]) <= 9 and (job.channels > 1 or bool(job.inputs))
    return limits.compares_pairs and not is_crowded


_SINGLY = [
    *unrolled.methods(_unrolled, lambda reduction: _entries(reduction) / 2),
    Method(
        "lines",
        gpu_lines.launches,
        lambda reduction, *_: 0.75 * _entries(reduction),
        is_general=False,
    ),
    Method("disks", gpu_disks.launches, gpu_disks.cost, is_general=False),
    Method("tables", _by_tables, lambda reduction, *_: _entries(reduction)),
]
METHODS = [*_SINGLY, halves.method(_SINGLY, _in_pairs, _pairs_pay)]
