"""Contrast-limited adaptive histogram equalisation (Zuiderveld 1994), with OpenCV's rounding.

Each tile has a *curve*, from its clipped histogram. A pixel blends the curves of the tiles around
it. The entries that it blends last share a word, so that one load brings them all.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from vicinal._compiler.ir import F32, I32, I64, U32, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    clamp,
    constant,
    fma,
    local,
    loop,
    maximum,
    minimum,
    parameter,
    rint,
    scratch,
    select,
    when,
)
from vicinal._ir.regions import Shape
from vicinal._kernels.blocks.partition import Partition
from vicinal._kernels.blocks.rule import BlockRule, Images, Task, WholeImages
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.job import Job, ceil_div, round_up
from vicinal._kernels.parallel import Workers, array, divide, fill, kernel, workspace
from vicinal._kernels.statistics.totals import CountedPixels
from vicinal._kernels.tone.lookup import LookUp
from vicinal._records import frozen

CLIP_BITS = 20  # after the point, in the limit

_AXES = "zyx"
_BAND = 1 << 15  # pixels of a tile that one task or work-group counts
_COPIES = 8  # of a CPU's counters, so that equal pixels in a row do not wait for each other
_PITCH = 272  # 256 counters, and a cache line to stagger the copies


@frozen
class TileLevels:
    """The bins of a tile. Pixels with more bits than the bins have are interpolated within one."""

    type: Type
    bins: int

    @property
    def shift(self) -> int:
        return 8 * self.type.itemsize + 1 - self.bins.bit_length()

    def packed(self, ndim: int) -> str:
        """Return the axes whose neighbours share a word. "v" is that of the values."""
        return (_AXES[-ndim:] + "v" * bool(self.shift))[-2 // self.type.itemsize :]


def _by_axis(name: str, values: Sequence[int]) -> dict[str, int]:
    return {f"{a}_{name}": n for a, n in zip(_AXES, (1, 1, *values)[-3:], strict=True)}


def _unravelled(workers: Workers, index: Value, name: str) -> tuple[Value, list[Value]]:
    """Return the image and the place of an index that counts through a batch of grids."""
    place = list[Value]()
    for axis in reversed(_AXES):
        index, rest = divide(index, workers.size(f"{axis}_{name}"))
        place.insert(0, rest)
    return index, place


@kernel
def _count_tiles(workers: Workers, pixels: CountedPixels, levels: TileLevels) -> None:
    """An item is a band of a tile's rows. The last tile along an axis moves in, to be whole."""
    size, threads, is_private = workers.size, workers.threads or 1, levels.bins <= 256
    for item in workers.groups():
        tile, band = divide(item, size("bands"))
        image, place = _unravelled(workers, tile, "tiles")
        z, y, x = (
            minimum(i * size(f"{a}_tile"), size(f"{a}_length") - size(f"{a}_tile"))
            for a, i in zip(_AXES, place, strict=True)
        )
        own = shared = array("counts", U32, writable=True) + tile * levels.bins
        copies = 1 if workers.threads else _COPIES
        if is_private:
            own = local("counters", U32, _PITCH) if workers.threads else scratch(U32)
            for bin in loop(workers.thread, copies * _PITCH, threads, name="bin"):
                own[bin] = constant(0, U32)
            workers.barrier()

        def count(at: Value, copy: int = 0, own: Pointer = own) -> None:
            stored, is_valid = pixels.load(at)
            counter = own + copy * _PITCH * is_private + workers.number(stored >> levels.shift)
            with when(is_valid):
                if workers.threads or not is_private:
                    counter.atomic("add", 1)
                else:
                    counter.store(counter.load() + 1)

        first, across = band * size("band"), min(threads, 32)
        stop = minimum(first + size("band"), size("z_tile") * size("y_tile"))
        down, along = divide(workers.thread, across)
        for row in loop(first + down, stop, threads // across, name="row"):
            dz, dy = divide(row, size("y_tile"))
            start = ((image * size("z_length") + z + dz) * size("y_length") + y + dy) * size(
                "x_length"
            ) + x
            end = start + size("x_tile")
            rest = end - divide(size("x_tile"), _COPIES * across)[1]
            for at in loop(start + along, rest, _COPIES * across, name="x"):
                for turn in range(_COPIES):
                    count(at + turn * across, turn % copies)
            for at in loop(rest + along, end, across, name="x"):
                count(at)
        if is_private:
            workers.barrier()
            for bin in loop(workers.thread, levels.bins, threads, name="bin"):
                (shared + bin).atomic(
                    "add", sum((own[bin + i * _PITCH] for i in range(1, copies)), own[bin])
                )


@kernel
def _make_curves(workers: Workers, levels: TileLevels) -> None:
    """What a bin has above the limit is shared out among all the bins."""
    bins, top = levels.bins, (1 << 8 * levels.type.itemsize) - 1
    for tile in workers.items():
        counts = array("counts", U32) + tile * bins
        total, excess, running = (
            Variable(n, constant(0, I64)) for n in ("total", "excess", "running")
        )
        for bin in loop(0, bins, name="bin"):
            total.value += counts[bin].cast(I64)
        limit = maximum(
            total.value * parameter("clip", I64) >> CLIP_BITS + bins.bit_length() - 1, 1
        )
        for bin in loop(0, bins, name="bin"):
            excess.value += maximum(counts[bin].cast(I64) - limit, 0)
        # A tile without a valid pixel leaves the values as they are.
        pixels = select(total.value > 0, total.value, bins)
        share, rest = divide(select(total.value > 0, excess.value, bins), bins)
        step, scale = (constant(bins, I32) // maximum(rest, 1).cast(I32)), top / pixels.cast(F32)
        for bin in loop(0, bins, name="bin"):
            running.value += minimum(counts[bin].cast(I64), limit) + share
            below = running.value + minimum((bin // step + 1).cast(I64), rest)
            level = minimum(rint(below.cast(F32) * scale).cast(I32), top)
            array("target", levels.type, writable=True)[tile * bins + workers.number(bin)] = (
                level.cast(levels.type)
            )


@frozen
class TileCurves(Algorithm):
    """The curve of each tile, with its bins along the rows. Its parameter is the limit."""

    title, cost = "curves of tiles", 0.6

    pixels: CountedPixels
    levels: TileLevels
    tile: Shape

    def lengths(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        *outer, across = map(ceil_div, shape, self.tile)
        return *outer, across * self.levels.bins

    def commands(self, batch: Batch) -> list[Command]:
        return named("private counts", *self._launches(batch))

    def _launches(self, batch: Batch) -> Iterator[Command]:
        grid, bins = [*map(ceil_div, batch.shape, self.tile)], self.levels.bins
        tiles, rows = batch.count * math.prod(grid), math.prod(self.tile[:-1])
        workers, counts = batch.workers(tiles * bins), workspace("counts", U32, tiles * bins)
        band = ceil_div(_BAND, self.tile[-1])
        own = (
            _by_axis("tile", self.tile) | _by_axis("tiles", grid) | _by_axis("length", batch.shape)
        )
        own |= self.pixels.arguments(batch) | {"band": band, "bands": ceil_div(rows, band)}
        yield fill(workers, counts, U32, tiles * bins)
        yield _count_tiles(workers, self.pixels, self.levels).by_groups(
            tiles * own["bands"],
            min(band, rows) * self.tile[-1] + bins,
            4 * _COPIES * _PITCH,
            counts=counts,
            **own,
        )
        arrays = {"counts": counts, "target": batch.target, "clip": batch.values[0]}
        yield _make_curves(workers, self.levels).over(tiles, 8 * bins, **arrays)

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return _CurvesInBlocks


class _CurvesInBlocks(BlockRule[TileCurves]):
    """Blocks of whole tiles have nothing to merge."""

    passes = 1

    def window(self, sides: Shape) -> Shape:
        batch = len(sides) - self.ndim
        return *sides[:batch], *map(round_up, sides[batch:], self.algorithm.tile)

    def _curves(self, sides: Shape) -> Shape:
        return *sides[: -self.ndim], *self.algorithm.lengths(sides[-self.ndim :])

    def memory(self, sides: Shape) -> int:
        return 8 * math.prod(self._curves(sides)) + 3 * math.prod(self.window(sides))

    def written(self, partition: Partition) -> Partition:
        return Partition.regular(self.node.shape, self._curves(partition.sides))

    def run(self, task: Task, result: Images) -> None:
        driver, written = task.driver, self.written(task.partition)
        blocks = Partition.regular(task.partition.shape, self.window(task.partition.sides))
        tile = (1,) * (len(blocks.shape) - self.ndim) + self.algorithm.tile
        for block in blocks:
            box = (
                range(min(s.start, s.stop - n), s.stop)
                for s, n in zip(blocks.box(block), tile, strict=True)
            )
            curves = driver.call(self.on_block, driver.worker, *task.inputs[(*box,)])
            result[written.box(block)] = [curves]


@kernel
def _pack_curves(workers: Workers, levels: TileLevels, packed: str) -> None:
    """A cell lies between tiles, or else before the first or after the last."""
    bins, size = levels.bins, workers.size
    for cell, bin, lanes in workers.cells(1):
        image, place = _unravelled(workers, cell, "cells")
        word = constant(0, U32, lanes)
        for field, steps in enumerate(itertools.product((0, 1), repeat=len(packed))):
            moved, tile = dict(zip(packed, steps, strict=True)), image
            for axis, index in zip(_AXES, place, strict=True):
                count = size(f"{axis}_tiles")
                tile = tile * count + clamp(index + moved.get(axis, 0) - 1, 0, count - 1)
            own = bin + moved.get("v", 1) - 1  # a bin starts where the one before it ends
            entry = select(own >= 0, array("source", levels.type)[tile * bins + maximum(own, 0)], 0)
            word |= entry.cast(U32) << field * 8 * levels.type.itemsize
        array("target", U32, writable=True)[cell * bins + bin] = word


@frozen
class PackCurves(Algorithm):
    """The words that `Blend` reads, from the tiles' curves."""

    title, cost = "curves side by side", 4.0

    levels: TileLevels

    def lengths(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return *(n + 2 for n in shape[:-1]), shape[-1] + 2 * self.levels.bins

    def commands(self, batch: Batch) -> list[Command]:
        bins, grid = self.levels.bins, [*batch.shape[:-1], batch.shape[-1] // self.levels.bins]
        own = _by_axis("tiles", grid) | _by_axis("cells", [n + 2 for n in grid])
        cells = batch.count * math.prod(n + 2 for n in grid)
        packing = _pack_curves(
            batch.workers(cells * bins), self.levels, self.levels.packed(len(grid))
        )
        arrays = {"source": batch.inputs[0], "target": batch.target}
        return named("words", packing.over_rows(cells, bins, 8, **arrays, **own))

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return WholeImages


@frozen
class Blend:
    """The curves around a pixel, blended by its place, as a float on the scale of the type."""

    levels: TileLevels
    ndim: int

    def __call__(self, pixels: Value, cells: Pointer, at: Sequence[Value]) -> Value:
        levels, axes, packed = self.levels, _AXES[-self.ndim :], self.levels.packed(self.ndim)
        index, shares, bits = (pixels >> levels.shift).cast(I32), {}, 8 * levels.type.itemsize
        for axis, place in zip(axes, at[-self.ndim :], strict=True):
            place = place.cast(I32) + parameter(f"{axis}_corner", I32)
            if axis == "x" and pixels.lanes > 1:
                place += constant(range(pixels.lanes), I32, pixels.lanes)
            position = fma(place.cast(F32), parameter(f"{axis}_rate", F32), 0.5)
            cell = position.cast(I32)
            shares[axis] = position - cell.cast(F32)
            index = cell * parameter(f"{axis}_step", I32) + index
        within = (pixels & (1 << levels.shift) - 1).cast(I32).cast(F32)
        shares["v"] = fma(within, 0.5**levels.shift, 0.5**levels.shift)

        def blended(order: str, index: Value, field: int) -> Value:
            if not order:
                return (cells[index] >> field * bits & (1 << bits) - 1).cast(I32).cast(F32)
            if order[0] in packed:
                a, b = (blended(order[1:], index, 2 * field + i) for i in (0, 1))
            else:
                after = index + parameter(f"{order[0]}_step", I32)
                a, b = (blended(order[1:], each, field) for each in (index, after))
            return fma(b - a, shares[order[0]], a)

        return blended(axes + "v" * bool(levels.shift), index, 0)


@frozen(eq=False, repr=False)
class Equalise(LookUp):
    """A lookup by `Blend`, which needs to know where its pixels lie."""

    tile: Shape

    title, cost, is_moving = "curves of tiles, blended", 16, True

    def arguments(self, job: Job) -> dict[str, Any]:
        assert isinstance(self.reading, Blend)
        sides = [self.inputs[1].shape[axis] for axis in self.window.axes]
        steps = [*(math.prod(sides[i:]) for i in range(1, len(sides))), self.reading.levels.bins]
        rates: list[Any] = [1 / side for side in self.tile]
        return _by_axis("step", steps) | _by_axis("rate", rates) | _by_axis("corner", job.corner)
