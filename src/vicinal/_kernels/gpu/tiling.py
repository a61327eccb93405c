"""The shape of a work-group's tile, and how it is fitted to a window and a device."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from vicinal._compiler.ir import Type
from vicinal._devices import DeviceError, Limits
from vicinal._kernels.job import PACK, Job, ceil_div, round_up
from vicinal._records import frozen

WARP = 32
_GROUP = 256
_FEW_ROWS = 7
_OUTPUTS_PER_UNIT = 2048
_LONGEST_STRIP = 16  # in lags, the rows that are read before the first output
_REGISTERS = 1 << 16  # of a compute unit
_RESERVED_BYTES = 256  # drivers keep a little local memory for themselves


@frozen
class Tiling:
    across: int  # threads
    down: int
    columns: int  # outputs of each thread
    rows: int
    pitch: int = 0  # the tile in local memory, halo included
    depth: int = 0

    @property
    def threads(self) -> int:
        return self.across * self.down

    @property
    def width(self) -> int:
        return self.across * self.columns

    @property
    def height(self) -> int:
        return self.down * self.rows

    def grid(self, job: Job) -> tuple[int, int, int]:
        return ceil_div(job.width, self.width), ceil_div(job.height, self.height), job.planes

    def room(self, channels: int) -> tuple[int, int]:
        """The largest window that the halo serves."""
        return self.depth - self.height + 1, (self.pitch - self.width) // channels + 1


def group_size(limits: Limits) -> int:
    return min(_GROUP, 1 << (limits.group_threads.bit_length() - 1))


def groups_at_once(threads: int, registers: int) -> int:
    """Return the groups that a compute unit holds, if each thread wants so many registers."""
    return max(_REGISTERS // (threads * registers), 2)


def local_cells(limits: Limits, cell: Type) -> int:
    return (limits.local_bytes - _RESERVED_BYTES) // cell.itemsize


def is_small(job: Job, limits: Limits) -> bool:
    """Whether the usual tiles would be too few to keep a GPU busy."""
    return job.size < limits.cores * _OUTPUTS_PER_UNIT


def is_flat(job: Job) -> bool:
    """Whether most rows of the usual tiles would lie past its edge."""
    return job.height <= _FEW_ROWS


def packed_pitch(cells: int) -> int:
    """An odd number of packs, which puts those of neighbouring rows in different banks."""
    return (ceil_div(cells, PACK) | 1) * PACK


def strip_height(height: int, columns: int, slots: int, lag: int) -> int:
    """The rows of each group, so that `columns` of them fill a device's `slots` in whole waves."""
    waves = ceil_div(columns * height, slots * _LONGEST_STRIP * lag)
    return ceil_div(height, max(waves * slots // columns, 1))


def coarse(halo: int) -> int:
    """Round up to one of a few sizes in each octave, so that similar windows share a kernel."""
    return round_up(halo, max(16, 1 << max(halo.bit_length() - 2, 0)))


def _with_halo(shapes: Iterable[Tiling], halo_y: int, halo_x: int, cells: int) -> Iterator[Tiling]:
    """Pitches are odd where there is room, for `Tile.stage`."""
    for shape in shapes:
        depth = min(shape.height + coarse(halo_y), cells // (shape.width + 1))
        if depth * (shape.width + halo_x) > cells:
            depth = min(depth, shape.height + halo_y)
        if depth >= shape.height:
            pitch = min((shape.width + coarse(halo_x)) | 1, cells // depth)
            yield replace(shape, pitch=pitch, depth=depth)


def fit(
    shapes: Iterable[Tiling],
    window: tuple[int, ...],
    channels: int,
    cells: int,
    overhead: Callable[[Tiling], float],
    least: tuple[int, int],
    *,
    is_flat: bool = False,
    is_small: bool = False,
) -> Tiling:
    """The shape with the least staging and `overhead` for each output, in `cells` of memory.

    A window that no halo serves whole is done in pieces, each at least `least` in shape. If the
    job `is_flat` or `is_small`, so is the tile, where such a one has room.
    """
    height, width = window

    def cost(tiling: Tiling) -> float:
        rows, columns = tiling.room(channels)
        staged = (tiling.height + min(rows, height) - 1) * tiling.pitch
        pieces = ceil_div(height, rows) * ceil_div(width, columns)
        return pieces * staged / (tiling.height * tiling.width) + overhead(tiling)

    def rank(tiling: Tiling) -> tuple[bool, bool, float]:
        is_large = tiling.rows * tiling.columns > 2
        return is_flat and tiling.height > 2, is_small and is_large, cost(tiling)

    usable = [
        tiling
        for tiling in _with_halo(shapes, height - 1, (width - 1) * channels, cells)
        if all(map(operator.ge, tiling.room(channels), map(min, window, least)))
    ]
    if not usable:
        raise DeviceError(
            'the device has too little local memory for this window: use device="cpu"'
        )
    return min(usable, key=rank)
