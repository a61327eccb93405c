"""Small windows on the GPU: the window's shape is compiled in, and neighbours share registers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from vicinal._compiler.ir import Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    barrier,
    loop,
    minimum,
    named,
    share_registers,
    thread_id,
    when,
)
from vicinal._devices import Limits
from vicinal._kernels.access import together
from vicinal._kernels.gpu import direct
from vicinal._kernels.gpu.direct import DirectStencil, Image
from vicinal._kernels.gpu.tile import Piece, Tile, has_packed_stores
from vicinal._kernels.gpu.tiling import WARP, Tiling, group_size, is_flat, local_cells, packed_pitch
from vicinal._kernels.job import PACK, Fusion, Job, Launch
from vicinal._kernels.method import Method
from vicinal._kernels.numbers import register_type
from vicinal._records import frozen

_Work = TypeVar("_Work")
_Turn: TypeAlias = tuple[DirectStencil | None, Sequence[DirectStencil]]  # a row pass, and the rest

_GROUPS = 3  # at once; with a fourth, the window spills from the registers
_SPARE_REGISTERS = 32  # of a paired kernel, once its sums are done
_WIDEST_HALO = 64
_FIRST_PASS_COLUMNS = 8


def reader(corner: Pointer, pitch: int, shift: int, pack: int) -> Image:
    """Pixels in local memory, of which each pack is loaded once."""

    @functools.cache
    def load(y: int, index: int) -> list[Value]:
        return (corner + (y * pitch + index * pack)).load_packed(pack)

    return lambda y, x: load(y, (x + shift) // pack)[(x + shift) % pack]


@frozen
class UnrolledKernel:
    title: str
    fusion: Fusion
    tiling: Tiling
    window: tuple[int, ...]
    channels: int
    result: Type
    row_passes: tuple[
        DirectStencil, ...
    ]  # none, or one before each stencil, done once for the tile
    stencils: tuple[DirectStencil, ...]  # the epilogue takes a value from each
    shift: int
    packed_loads: bool
    packed_stores: bool
    is_layered: bool

    @property
    def name(self) -> str:
        return f"{self.title}_{'x'.join(map(str, self.window))}_{self.fusion.label}"

    @property
    def threads(self) -> int:
        return self.tiling.threads

    def write(self) -> None:
        turns: list[_Turn] = [
            (r, [s]) for r, s in zip(self.row_passes, self.stencils, strict=False)
        ]
        is_paired = self.fusion.is_paired
        # Several blocks of sums crowd the registers. Paired weights have half the rows instead.
        share_registers(_GROUPS - (len(turns) > 1 or (is_paired and self.title == "sum")))
        slack = (self.window[0] - 1) * self.tiling.pitch * self.tiling.depth
        tile = Tile(self.fusion, self.tiling, register_type(self.result), slack, self.is_layered)
        first, *others = turns or [(None, self.stencils)]
        if is_paired:
            rows = tile.weighed(lambda part: self._filter(part, *first)[0], self._of_flat)
        else:
            blocks = self._filter(tile, *first)
            for turn in others:
                barrier()  # a row pass has overwritten the tile, which is still in the cache
                blocks += self._filter(tile, *turn)
            rows = together(blocks)
        spare = _SPARE_REGISTERS * is_paired
        tile.emit(rows, self.result, packed=self.packed_stores, spare_registers=spare)

    def _of_flat(self, level: Value) -> Value:
        """Return the result where every pixel has one value."""

        def apply(level: Value, stencil: DirectStencil) -> Value:
            return stencil([lambda y, x: level] * self.window[0], self.channels)(0, 0)

        return functools.reduce(apply, self.row_passes + self.stencils, level)

    def _filter(
        self, tile: Tile, row_pass: DirectStencil | None, stencils: Sequence[DirectStencil]
    ) -> list[list[list[Value]]]:
        """A thread's rows of outputs, for each stencil."""
        tiling, shift = self.tiling, self.shift
        starts = [layer * tiling.pitch * tiling.depth for layer in range(self.window[0])]
        columns = tiling.width + (self.window[2] - 1) * self.channels
        for layer, start in enumerate(starts):
            if self.packed_loads:
                tile.stage_packed(layer, columns, tile.cells + start, shift)
            else:
                tile.stage(Piece(layer, 0, 0, tiling.depth, columns), tile.cells + start)
        barrier()
        if row_pass is not None:
            self._filter_rows(tile, row_pass)
            shift = 0

        pack = PACK if self.packed_stores else 1
        corner = named("corner", tile.cells + (tile.y * tiling.rows * tiling.pitch + tile.x * pack))
        layers = [reader(corner + start, tiling.pitch, shift, pack) for start in starts]
        images = [stencil(layers, self.channels) for stencil in stencils]
        xs = [i // pack * pack * tiling.across + i % pack for i in range(tiling.columns)]
        # All before any is stored, or the window's rows would all stay in registers.
        rows = [[[image(y, x) for image in images] for x in xs] for y in range(tiling.rows)]
        return [[[each[i] for each in row] for row in rows] for i in range(len(images))]

    def _filter_rows(self, tile: Tile, stencil: DirectStencil) -> None:
        """Filter a tile's rows in place. Neighbouring threads take rows in different banks."""
        tiling, span = self.tiling, _FIRST_PASS_COLUMNS
        rows = tiling.threads * span // tiling.width
        for first in loop(0, tiling.depth, rows, name="row"):
            y = first + thread_id() % rows
            place = minimum(y, tiling.depth - 1) * tiling.pitch + thread_id() // rows * span
            corner = named("corner", tile.cells + place)
            image = stencil([reader(corner, tiling.pitch, self.shift, PACK)], self.channels)
            values = [image(0, x) for x in range(span)]
            barrier()
            with when(y < tiling.depth):
                for x in range(0, span, PACK):
                    (corner + x).store_packed(values[x : x + PACK])
        barrier()


def tiling_for(
    window: tuple[int, ...], channels: int, result: Type, limits: Limits, most_rows: int = 8
) -> Tiling | None:
    """A tile that holds the window's whole halo, if the device has room for one."""
    layers, halo_y, halo_x = window[0], window[1] - 1, (window[2] - 1) * channels
    down, cell = group_size(limits) // WARP, register_type(result)
    if halo_x > _WIDEST_HALO or down == 0:
        return None
    pitch = packed_pitch(WARP * PACK + halo_x + PACK - 1)
    for rows in (min(n, most_rows) for n in (8, 4, 2)[halo_y < 6 or cell.itemsize > 4 :]):
        if layers * pitch * (down * rows + halo_y) <= local_cells(limits, cell):
            return Tiling(WARP, down, PACK, rows, pitch, down * rows + halo_y)
    return None


class Unrolled(NamedTuple):
    """A job whose stencils are small enough to be compiled in."""

    title: str
    job: Job
    tiling: Tiling
    window: tuple[int, ...]
    result: Type
    stencils: tuple[DirectStencil, ...]
    arguments: Mapping[str, Any] = {}
    row_passes: tuple[DirectStencil, ...] = ()
    is_long: bool = False  # it is not to be unrolled for many outputs


def methods(
    unroll: Callable[[_Work, Job, Limits], Unrolled | None],
    cost: Callable[[_Work], float],
    *,
    is_general: bool = False,
) -> list[Method[_Work]]:
    """The two ways to run what `unroll` gives: from global memory, or from a tile."""

    def directly(work: _Work, job: Job, limits: Limits) -> list[Launch] | None:
        if not (it := unroll(work, job, limits)) or it.row_passes or it.is_long:
            return None
        threads, own = it.tiling.threads, (it.window, it.result, it.stencils, it.arguments)
        return direct.launches(it.title, it.job, threads, *own)

    def from_tile(work: _Work, job: Job, limits: Limits) -> list[Launch] | None:
        return [_launch(it)] if (it := unroll(work, job, limits)) else None

    def direct_cost(work: _Work, job: Job, limits: Limits) -> float:
        return cost(work) + (0 if direct.beats_tile(job) else 2)

    def tile_cost(work: _Work, job: Job, limits: Limits) -> float:
        return (cost(work) + 1) * (4 if is_flat(job) else 1)

    return [
        Method("direct", directly, direct_cost, is_general),
        Method("unrolled", from_tile, tile_cost, is_general),
    ]


def _launch(it: Unrolled) -> Launch:
    job, shift = it.job, int(it.job.source.offset % PACK)
    packed_loads = job.source.is_aligned(PACK, -shift)
    kernel = UnrolledKernel(
        it.title,
        job.fusion,
        it.tiling,
        it.window,
        job.channels if it.window[2] > 1 else 1,
        it.result,
        it.row_passes,
        it.stencils,
        shift if packed_loads else 0,
        packed_loads,
        has_packed_stores(job),
        job.is_layered,
    )
    return Launch(kernel, it.tiling.grid(job), {**job.arguments(), **it.arguments})
