"""Propagation along links on a GPU, by active tiles.

A work-group updates its tile in local memory until it is stable, and if it has changed, marks the
tiles around it for the next round. Rounds go on until no tile is marked. A halo may be read while
its owner writes it, which is harmless: that owner then marks the reader again.

Labels have a head start: each pixel first takes the one at the end of a single path. That leaves
only the tiles in which two floods meet.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from vicinal._compiler.ir import I32, U8, U32
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    barrier,
    buffer,
    clamp,
    constant,
    local,
    loop,
    minimum,
    repeating,
    select,
    thread_id,
    trailing_zeros,
    when,
)
from vicinal._kernels.global_node import Command
from vicinal._kernels.job import Repeat, Slot, ceil_div
from vicinal._kernels.parallel import Workers, array, divide, fill, kernel, workspace
from vicinal._kernels.propagation.grid import Grid, inner
from vicinal._kernels.propagation.rules import AlongLinks

_PIXELS = 4  # of each thread
_GROUPS_PER_CORE = 4
_LONGEST_TRACE = 64  # steps
_AXES = "zyx"


def _shapes(threads: int, ndim: int) -> tuple[list[int], list[int], list[int]]:
    """A tile's, as near a cube as powers of two come; its halo's; and that of the two together."""
    shape, halos = [1, 1, 1], [int(axis >= 3 - ndim) for axis in range(3)]
    for step in range((threads * _PIXELS).bit_length() - 1):
        shape[2 - step % ndim] *= 2
    return shape, halos, [side + 2 * halo for side, halo in zip(shape, halos, strict=True)]


def _unravel(index: Value, shape: Sequence[Value | int]) -> list[Value]:
    rest, x = divide(index, shape[2])
    return [*divide(rest, shape[1]), x]


class _ActiveTile:
    """A tile that a group is working on. Its keys and their halo lie in `cells`."""

    def __init__(self, workers: Workers, rule: AlongLinks, index: Value, cells: Pointer) -> None:
        self._workers, self._rule, self._index, self._cells = workers, rule, index, cells
        self._shape, self._halos, self._padded = _shapes(workers.threads, rule.neighbourhood.ndim)
        self._counts = [workers.size(f"tiles_{axis}") for axis in _AXES]
        self._corner = _unravel(index, self._counts)
        self._keys = array("keys", rule.type, writable=True)

    def _in_grid(self, at: Sequence[Value]) -> list[Value]:
        places = zip(self._corner, self._shape, at, strict=True)
        return [index * side + self._workers.number(n) for index, side, n in places]

    def _place(self, at: Sequence[Value]) -> Value:
        (z, y, x), size = self._in_grid(at), self._workers.size
        return size("margin") + z * size("plane") + y * size("pitch") + x

    def _cell(self, at: Sequence[Value | int]) -> Any:
        return (at[0] * self._padded[1] + at[1]) * self._padded[2] + at[2]

    def load(self) -> None:
        for index in loop(thread_id(), math.prod(self._padded), self._workers.threads, name="cell"):
            at = [*map(operator.sub, _unravel(index, self._padded), self._halos)]
            self._cells[index] = self._keys[
                clamp(self._place(at), 0, self._workers.size("size") - 1)
            ]

    def _pixel(self, at: Sequence[Value]) -> tuple[Pointer, Value, Value]:
        """Return a pixel's cell, place and links. One that overhangs the grid has no links."""
        size, rule = self._workers.size, self._rule
        z, y, x = (
            n < size(f"extent_{axis}") for n, axis in zip(self._in_grid(at), _AXES, strict=True)
        )
        place = select(z & y & x, self._place(at), size("margin"))
        links = select(z & y & x, array("guide", rule.guide)[place], 0)
        return self._cells + (self._cell(at) + self._cell(self._halos)), place, links

    def settle(self, last_change: Pointer) -> Value:
        """Update it until it is stable, and store it. Gives whether it has changed."""
        rule, threads = self._rule, self._workers.threads
        pixels = [
            self._pixel(_unravel(thread_id() + i * threads, self._shape)) for i in range(_PIXELS)
        ]
        with when(thread_id().equals(0)):
            last_change[0] = constant(0, I32)
        barrier()
        steps = [*map(self._cell, rule.neighbourhood.steps)]
        before = [cell[0] for cell, *_ in pixels]
        keys = [Variable("key", key) for key in before]
        rounds = Variable("rounds", constant(0, I32))
        with repeating(lambda: last_change[0].equals(rounds.value)):
            rounds.value += 1
            earlier = [key.value for key in keys]
            for (cell, _, links), key in zip(pixels, keys, strict=True):
                with when(links.differs(0)):
                    key.value = minimum(key.value, rule.offer(links, [cell[n] for n in steps]))
            barrier()
            for (cell, *_), key, old in zip(pixels, keys, earlier, strict=True):
                with when(key.value.differs(old)):
                    cell[0], last_change[0] = key.value, rounds.value
            barrier()
        for (_, place, _), key, old in zip(pixels, keys, before, strict=True):
            with when(key.value.differs(old)):
                self._keys[place] = key.value
        return rounds.value > 1

    def mark_around(self) -> None:
        counts, number = self._counts, self._workers.number
        for index in loop(thread_id(), 27, self._workers.threads, name="around"):
            moves = zip(self._corner, _unravel(index, (3, 3, 3)), counts, strict=True)
            z, y, x = (clamp(at + number(move) - 1, 0, count - 1) for at, move, count in moves)
            with when((other := (z * counts[1] + y) * counts[2] + x).differs(self._index)):
                array("next_marks", U8, writable=True)[other] = constant(1, U8)
                array("flag", U32, writable=True)[0] = constant(1, U32)


def _path_end(workers: Workers, guide: Pointer, place: Value, first: Value) -> tuple[Value, Value]:
    """Follow the first link of each pixel. Return where that stops, and the links there."""
    here, links = Variable("here", place), Variable("links", first.cast(U32))
    left = Variable("left", constant(_LONGEST_TRACE, I32))
    with repeating(lambda: links.value.differs(0) & (left.value > 0)):
        here.value += buffer("distances", workers.integer)[trailing_zeros(links.value)]
        links.value, left.value = guide[here.value].cast(U32), left.value - 1
    return here.value, links.value


@kernel
def _trace_back(workers: Workers, rule: AlongLinks) -> None:
    """Only the keys of pixels without links are read, and those never change."""
    keys, guide = array("keys", rule.type, writable=True), array("guide", rule.guide)
    for place, first in inner(workers, guide, 1):
        with when(first.differs(0)):
            end, links = _path_end(workers, guide, place, first)
            with when(links.equals(0)):
                keys[place] = minimum(keys[place], keys[end])


@kernel
def _mark_unstable(workers: Workers, rule: AlongLinks) -> None:
    keys, size, ndim = array("keys", rule.type), workers.size, rule.neighbourhood.ndim
    for place, links in inner(workers, array("guide", rule.guide), 1):
        with when(links.differs(0)):
            around = [keys[place + each] for each in rule.neighbourhood.distances(workers)]
            with when(rule.offer(links, around) < keys[place]):
                at = _unravel(place - size("margin"), [size(f"extent_{axis}") for axis in _AXES])
                z, y, x = map(operator.floordiv, at, _shapes(workers.threads, ndim)[0])
                tile = (z * size("tiles_y") + y) * size("tiles_x") + x
                array("marks", U8, writable=True)[tile] = constant(1, U8)


@kernel
def _propagate_in_tiles(workers: Workers, rule: AlongLinks) -> None:
    """A group looks after several tiles, so that a round with few marks is soon over."""
    marks = array("marks", U8, writable=True)
    groups = workers.size("groups")
    count = workers.size("tiles")
    cells = local(
        "cells", rule.type, math.prod(_shapes(workers.threads, rule.neighbourhood.ndim)[2])
    )
    is_marked, last_change = local("is_marked", U8, workers.threads), local("last_change", I32, 1)
    for group in workers.groups():
        with when((own := group + workers.thread * groups) < count):
            is_marked[thread_id()], marks[own] = marks[own], constant(0, U8)
        barrier()
        for turn in loop(0, (count - group + groups - 1) // groups, name="turn", is_short=True):
            with when(is_marked[turn].differs(0)):
                tile = _ActiveTile(workers, rule, group + turn * groups, cells)
                tile.load()
                with when(tile.settle(last_change)):
                    tile.mark_around()
                barrier()


def commands(grid: Grid, rule: AlongLinks, keys: Slot, links: Slot) -> list[Command]:
    workers, (first, *rest) = grid.workers, grid.shape
    extents = (1, 1, grid.batch.count * first, *rest)[-3:]
    counts = [*map(ceil_div, extents, _shapes(workers.threads, len(grid.shape))[0])]
    tiles, flag = math.prod(counts), workspace("flag", U32, 1)
    even, odd = (workspace("marks", U8, tiles) for _ in range(2))
    groups = max(min(tiles, _GROUPS_PER_CORE * workers.cores), ceil_div(tiles, workers.threads))
    arguments = {"keys": keys, "guide": links, "flag": flag, "tiles": tiles, "groups": groups}
    for axis, extent, count in zip(_AXES, extents, counts, strict=True):
        arguments |= {f"extent_{axis}": extent, f"tiles_{axis}": count}
    there, back = (
        _propagate_in_tiles(workers, rule).by_groups(
            groups, 1, marks=a, next_marks=b, **arguments, **grid.arguments
        )
        for a, b in ((even, odd), (odd, even))
    )
    rounds = Repeat([there, back, there, fill(workers, flag, U32, 1), back], flag)
    starts = [fill(workers, each, U8, tiles) for each in (even, odd)]
    if not rule.counts:
        distances = np.dot(rule.neighbourhood.steps, (*grid.strides, 1)).astype(workers.integer)
        starts += [grid.over_inner(_trace_back(workers, rule), **arguments, distances=distances)]
    return [
        *starts,
        grid.over_inner(_mark_unstable(workers, rule), **arguments, marks=even),
        rounds,
    ]
