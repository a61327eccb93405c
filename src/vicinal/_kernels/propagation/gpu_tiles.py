"""Propagation along links on a GPU, by active tiles.

A work-group updates its tile in local memory until it is stable, and if it has changed, marks the
tiles around it for the next round. Rounds go on until no tile is marked. A halo may be read while
its owner writes it, which is harmless: that owner then marks the reader again.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from vicinal._compiler.ir import I32, U8, U32
from vicinal._compiler.language import (
    Value,
    Variable,
    barrier,
    clamp,
    constant,
    local,
    loop,
    minimum,
    repeating,
    select,
    thread_id,
    when,
)
from vicinal._kernels.global_node import Command
from vicinal._kernels.job import Repeat, Slot, ceil_div
from vicinal._kernels.parallel import Workers, array, divide, fill, kernel, workspace
from vicinal._kernels.propagation.grid import Grid
from vicinal._kernels.propagation.rules import AlongLinks

_PIXELS = 4  # of each thread
_AXES = "zyx"


def _tile_shape(threads: int, ndim: int) -> list[int]:
    """As near a cube as powers of two come."""
    shape = [1, 1, 1]
    for step in range((threads * _PIXELS).bit_length() - 1):
        shape[2 - step % ndim] *= 2
    return shape


def _unravel(index: Value, shape: Sequence[Value | int]) -> list[Value]:
    rest, x = divide(index, shape[2])
    return [*divide(rest, shape[1]), x]


@kernel
def _propagate_in_tiles(workers: Workers, rule: AlongLinks) -> None:
    ndim, size, threads = rule.neighbourhood.ndim, workers.size, workers.threads
    shape = _tile_shape(threads, ndim)
    halos = [int(axis >= 3 - ndim) for axis in range(3)]
    padded = [side + 2 * halo for side, halo in zip(shape, halos, strict=True)]
    cells, last_change = local("cells", rule.type, math.prod(padded)), local("last_change", I32, 1)
    keys, marks = array("keys", rule.type, writable=True), array("marks", U8, writable=True)
    counts = [size(f"tiles_{axis}") for axis in _AXES]

    for tile in workers.groups():
        corner = _unravel(tile, counts)
        starts = [index * side for index, side in zip(corner, shape, strict=True)]

        def place_of(local_place: Sequence[Value], starts: Sequence[Value] = starts) -> Value:
            z, y, x = (
                start + workers.number(n) for start, n in zip(starts, local_place, strict=True)
            )
            return size("margin") + z * size("plane") + y * size("pitch") + x

        with when(marks[tile].differs(0)):
            for index in loop(thread_id(), math.prod(padded), threads, name="cell"):
                place = place_of(
                    [n - halo for n, halo in zip(_unravel(index, padded), halos, strict=True)]
                )
                cells[index] = keys[clamp(place, 0, size("size") - 1)]
            with when(thread_id().equals(0)):
                last_change[0] = constant(0, I32)
            own, places, links = [], [], []
            for i in range(_PIXELS):
                z, y, x = at = _unravel(thread_id() + i * threads, shape)
                own.append(
                    cells + (((z + halos[0]) * padded[1] + y + halos[1]) * padded[2] + x + 1)
                )
                ends = zip(starts, at, _AXES, strict=True)
                a, b, c = (
                    start + workers.number(n) < size(f"extent_{axis}") for start, n, axis in ends
                )
                places.append(select(a & b & c, place_of(at), size("margin")))
                links.append(select(a & b & c, array("guide", rule.guide)[places[-1]], 0))
            barrier()
            with when(thread_id().equals(0)):
                marks[tile] = constant(0, U8)

            steps = [(z * padded[1] + y) * padded[2] + x for z, y, x in rule.neighbourhood.steps]
            before, rounds = [cell[0] for cell in own], Variable("rounds", constant(0, I32))
            current = [Variable("key", key) for key in before]
            with repeating(lambda: last_change[0].equals(rounds.value)):  # noqa: B023
                rounds.value += 1
                lowered = [Variable("lowered", key.value) for key in current]
                for cell, link, key in zip(own, links, lowered, strict=True):
                    with when(link.differs(0)):
                        key.value = minimum(
                            key.value, rule.offer(link, [cell[step] for step in steps])
                        )
                barrier()
                for cell, key, new in zip(own, current, lowered, strict=True):
                    with when(new.value.differs(key.value)):
                        key.value = cell[0] = new.value
                        last_change[0] = rounds.value
                barrier()

            for place, old, key in zip(places, before, current, strict=True):
                with when(key.value.differs(old)):
                    keys[place] = key.value
            with when(rounds.value > 1):
                for index in loop(thread_id(), 27, threads, name="around"):
                    moves = zip(corner, _unravel(index, (3, 3, 3)), counts, strict=True)
                    z, y, x = (
                        clamp(at + workers.number(move) - 1, 0, n - 1) for at, move, n in moves
                    )
                    with when((other := (z * counts[1] + y) * counts[2] + x).differs(tile)):
                        array("next_marks", U8, writable=True)[other] = constant(1, U8)
                        array("flag", U32, writable=True)[0] = constant(1, U32)


def commands(grid: Grid, rule: AlongLinks, keys: Slot, links: Slot) -> list[Command]:
    workers, (first, *rest) = grid.workers, grid.shape
    extents = (1, 1, grid.batch.count * first, *rest)[-3:]
    counts = [*map(ceil_div, extents, _tile_shape(workers.threads, len(grid.shape)))]
    tiles, flag = math.prod(counts), workspace("flag", U32, 1)
    even, odd = (workspace("marks", U8, tiles) for _ in range(2))
    arguments = {"keys": keys, "guide": links, "flag": flag, **grid.arguments}
    for axis, extent, count in zip(_AXES, extents, counts, strict=True):
        arguments |= {f"extent_{axis}": extent, f"tiles_{axis}": count}
    there, back = (
        _propagate_in_tiles(workers, rule).by_groups(tiles, 1, marks=a, next_marks=b, **arguments)
        for a, b in ((even, odd), (odd, even))
    )
    rounds = Repeat([there, back, there, fill(workers, flag, U32, 1), back], flag)
    return [fill(workers, even, U8, tiles, 1), fill(workers, odd, U8, tiles), rounds]
