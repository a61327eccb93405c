"""Rank filters on the GPU: a network or a bisection over a tile, and the choice of a method."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from vicinal._compiler.ir import I32, U32, Type
from vicinal._compiler.language import Value, barrier, buffer, loop, minimum, named, parameter
from vicinal._devices import Limits
from vicinal._kernels.access import Target
from vicinal._kernels.gpu import halves, unrolled
from vicinal._kernels.gpu.tile import Piece, Tile, has_packed_stores
from vicinal._kernels.gpu.tiling import WARP, Tiling, coarse, group_size, is_small, local_cells
from vicinal._kernels.job import Fusion, Job, Launch
from vicinal._kernels.method import Method
from vicinal._kernels.numbers import register_type
from vicinal._kernels.rank import gpu_histogram, gpu_sorted
from vicinal._kernels.rank.networks import Network, of_rank
from vicinal._kernels.rank.selection import Ranking, RankSelection, by_bits
from vicinal._records import frozen

_LARGEST_NETWORK = 49
_RUN_COST = {1: 11, 2: 32, 4: 80, 8: 80}  # of sliding a histogram, by the bytes of a pixel


@frozen
class TiledRankKernel:
    """A bisection. Or else, for ranks that vary, a network over the `cells` of the tile."""

    fusion: Fusion
    selection: RankSelection
    tiling: Tiling
    layers: int
    cells: tuple[int, ...]

    @property
    def name(self) -> str:
        return f"rank_by_{'sorting' if self.cells else 'bits'}_{self.fusion.label}"

    @property
    def threads(self) -> int:
        return self.tiling.threads

    def write(self) -> None:
        tiling, area = self.tiling, self.tiling.pitch * self.tiling.depth
        type, has_nan = self.selection.type, self.selection.has_nan
        tile = Tile(self.fusion, tiling, type, slack=(self.layers - 1) * area)
        rows = tiling.height + parameter("halo_y", I32)
        columns = tiling.width + parameter("halo_x", I32)
        for layer in loop(0, self.layers, name="layer"):
            tile.stage(Piece(layer, 0, 0, rows, columns), tile.cells + layer * area)
        barrier()
        corner = named("corner", tile.cells + (tile.y * tiling.rows * tiling.pitch + tile.x))

        def pixels(offset: Value | int) -> list[Value]:
            top = named("pixels", corner + offset)
            return [top[y * tiling.pitch].cast(register_type(type)) for y in range(tiling.rows)]

        def window() -> Iterator[list[Value]]:
            taps = loop(0, parameter("size", I32), name="tap")
            return (pixels(buffer("taps", I32)[tap]) for tap in taps)

        ranks = [self._rank(tile, y) for y in range(tiling.rows * self.selection.varies)]
        if self.cells:
            windows = zip(*map(pixels, self.cells), strict=True)
            found = [of_rank(*each, self.selection) for each in zip(windows, ranks, strict=True)]
        else:
            found = by_bits(window, pixels(buffer("taps", I32)[0]), type, I32, has_nan, ranks)
        tile.emit(([each] for each in found), type)

    def _rank(self, tile: Tile, row: int) -> Value:
        """A thread whose output lies past the edge reads that of the last one."""
        y = minimum(tile.top + tile.y * self.tiling.rows + row, parameter("height", I32) - 1)
        x = minimum(tile.left + tile.x, parameter("width", I32) - 1)
        return Target(self.fusion, tile.plane, y, self.selection.type).operand_rows[0][x]


def _from_tile(
    ranking: Ranking, job: Job, limits: Limits, *, sorts: bool = False
) -> list[Launch] | None:
    """Return launches that work from a tile, if one can hold the whole halo."""
    (_, slide, selection), layers = ranking, job.window[0]
    across = min(WARP, threads := group_size(limits))
    for rows in (2, 1) if sorts else (8, 4, 2, 1):
        down, pitch = threads // across, across + coarse(job.halo_x)
        depth = down * rows + coarse(job.halo_y)
        if layers * depth * pitch <= local_cells(limits, selection.type):
            tiling = Tiling(across, down, 1, rows, pitch, depth)
            taps = slide.cells[: slide.size] @ (depth * pitch, pitch, job.channels)
            compiled = selection._replace(rank=selection.rank * sorts)  # else it is an argument
            kernel = TiledRankKernel(
                job.fusion, compiled, tiling, layers, (*taps.tolist(),) * sorts
            )
            arguments = job.arguments() | slide.arguments()
            arguments |= {"taps": taps.astype(np.int32), "rank": selection.rank}
            return [Launch(kernel, tiling.grid(job), arguments)]
    return None


def _by_sorting(ranking: Ranking, job: Job, limits: Limits) -> list[Launch] | None:
    is_suited = ranking.selection.varies and ranking.slide.size <= _LARGEST_NETWORK
    return _from_tile(ranking, job, limits, sorts=True) if is_suited else None


def _network(ranking: Ranking, job: Job, limits: Limits) -> unrolled.Unrolled | None:
    footprint, slide, selection = ranking
    rows = 4 if slide.size <= 9 else 2 if slide.size <= 25 else 1  # or the registers run out
    tiling = unrolled.tiling_for(job.window, job.channels, selection.type, limits, rows)
    if not tiling or slide.size > _LARGEST_NETWORK or selection.varies:
        return None
    is_upright = job.channels == 1 and has_packed_stores(job)  # a thread has outputs side by side
    network = Network.of(footprint, selection, is_upright=is_upright)
    network = replace(network, multiplies=limits.multiplies_apart and slide.size > 9)
    common = "rank", job, tiling, job.window, selection.type
    return unrolled.Unrolled(*common, (network,), is_long=slide.size > 9)


def _histogram_cost(ranking: Ranking, job: Job, limits: Limits) -> float:
    """Each thread slides a long way, so a small job has few of them."""
    cost = _RUN_COST[ranking.selection.type.itemsize] * ranking.slide.runs
    return 16 * cost if is_small(job, limits) else cost


def _in_pairs(ranking: Ranking, job: Job, limits: Limits) -> tuple[Ranking, Type] | None:
    footprint, _, selection = ranking
    if selection.type.itemsize > 2 or selection.has_nan or not footprint.is_symmetric:
        return None
    paired = ranking._replace(selection=selection._replace(type=U32, in_pairs=True))
    return (paired, selection.type) if _network(paired, job, limits) else None


# A cost of 1 is that of bisecting one cell.
_NETWORKS = unrolled.methods(_network, lambda ranking: ranking.slide.size / 8)
METHODS = [
    *_NETWORKS,
    halves.method(_NETWORKS, _in_pairs, lambda _, job, limits: limits.compares_pairs),
    Method("sorting", _by_sorting, lambda ranking, *_: ranking.slide.size / 4, is_general=False),
    Method("bisection", _from_tile, lambda ranking, *_: ranking.slide.size, is_general=False),
    Method("sorted tile", gpu_sorted.launches, gpu_sorted.cost, is_general=False),
    Method("histogram", gpu_histogram.launches, _histogram_cost),
]
