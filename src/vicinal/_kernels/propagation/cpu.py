"""Propagation on the CPU: raster sweeps and then a queue (Vincent 1993), in whole vectors.

To *settle* a vector is to update it until it is stable beside its present neighbours. Each thread
sweeps its band down and up, over the vectors that a change has marked. When few are left, it takes
them from a priority queue, least key first, so that no long path is walked twice. The seams between
the bands are then mended: by all threads, and last by one, which is free to go anywhere.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from vicinal._compiler.ir import BOOL, I64, U8
from vicinal._compiler.language import (
    Value,
    Variable,
    bits_of,
    buffer,
    clamp,
    constant,
    loop,
    maximum,
    minimum,
    repeating,
    select,
    shuffle,
    when,
)
from vicinal._kernels.job import Launch, Slot, ceil_div
from vicinal._kernels.keys import top
from vicinal._kernels.parallel import Workers, across_lanes, any_lane, array, kernel, workspace
from vicinal._kernels.propagation.grid import ALIGNMENT, Grid
from vicinal._kernels.propagation.heap import Heap
from vicinal._kernels.propagation.rules import Rule

_BUSY_SHARE = 256  # a sweep pays while more than one vector in so many changes
_ROWS_AHEAD = 3  # a CPU cannot foresee the few vectors that a sweep visits
_GROUP = 32  # marks that are looked at together


def _lanes(workers: Workers, rule: Rule) -> int:
    return min(workers.lanes(rule.type), ALIGNMENT)


class _Vector:
    """One vector's keys, and what they fall to beside their present neighbours."""

    def __init__(self, workers: Workers, rule: Rule, index: Value) -> None:
        self._rule, self._lanes = rule, (lanes := _lanes(workers, rule))
        place = workers.size("margin") + index * lanes
        self._here = here = array("keys", rule.type, writable=True) + place
        self._guides = array("guide", rule.guide) + place
        self._guide = self._guides.load(lanes)
        self._others = [(here + d).load(lanes) for d in rule.neighbourhood.distances(workers)[:-2]]
        self._before, self.keys, self._after = ((here + d).load(lanes) for d in (-lanes, 0, lanes))
        self.lowered = self._update(self.keys)

    def _update(self, keys: Value) -> Value:
        lanes = self._lanes
        left = shuffle(self._before, keys, range(lanes - 1, 2 * lanes - 1))
        right = shuffle(keys, self._after, range(1, lanes + 1))
        return minimum(keys, self._rule.offer(self._guide, [*self._others, left, right]))

    def prefetch(self, distance: Value) -> None:
        for each in (self._here, self._guides):
            (each + distance).prefetch()

    @property
    def is_unstable(self) -> Value:
        return any_lane(self.lowered.differs(self.keys))

    @property
    def priority(self) -> Value:
        falls = self.lowered.differs(self.keys)
        return across_lanes(minimum, select(falls, self.lowered, top(self._rule.type)))

    def settle(self) -> Value:
        """Gives a bit for each lane that has changed."""
        keys, changes = Variable("keys", self.lowered), Variable("changes", constant(True, BOOL))
        with repeating(lambda: changes.value):
            once = self._update(keys.value)
            keys.value = self._update(once)
            changes.value = any_lane(keys.value.differs(once))
        self._here.store(keys.value)
        return bits_of(keys.value.differs(self.keys))


class _RowBand:
    def __init__(self, workers: Workers, rule: Rule, first: Value, stop: Value) -> None:
        self._workers, self._rule, self._first, self._stop = workers, rule, first, stop
        self._marks = array("marks", U8, writable=True)

    def _nearby(self, index: Value) -> Iterator[Value]:
        """A loop over the vectors that read one, as far as they lie in the band."""
        for i in loop(0, self._workers.size("nearby_count"), name="nearby"):
            yield clamp(index + buffer("nearby", I64)[i], self._first, self._stop - 1)

    def mark_seams(self) -> None:
        size, rule = self._workers.size, self._rule
        spacing, zone, lanes = size("seam_spacing"), size("seam_zone"), _lanes(self._workers, rule)
        guides = array("guide", rule.guide) + size("margin")
        for seam in loop(self._first, self._stop + spacing, spacing, name="seam"):
            for index in loop(maximum(seam - zone, self._first), minimum(seam + zone, self._stop)):
                guide = (guides + index * lanes).load(lanes)
                self._marks[index] = any_lane(rule.may_fall(guide)).cast(U8)

    def _marked(self, is_up: Value) -> Iterator[Value]:
        """A loop over the marked vectors, which clears each mark. It sees new marks ahead of it."""
        groups = (self._stop - self._first + (_GROUP - 1)) // _GROUP
        for step in loop(0, groups, name="group"):
            first = self._first + select(is_up, groups - 1 - step, step) * _GROUP
            with when(any_lane((self._marks + first).load(_GROUP).differs(0))):
                count = minimum(self._stop - first, _GROUP)
                for i in loop(0, count):
                    index = first + select(is_up, count - 1 - i, i)
                    with when(self._marks[index].differs(0)):
                        self._marks[index] = constant(0, U8)
                        yield index

    def sweep(self) -> None:
        size = self._workers.size
        lanes = _lanes(self._workers, self._rule)
        count = self._stop - self._first
        sweeps, changed = Variable("sweeps", constant(0, I64)), Variable("changed", count)
        with repeating(
            lambda: (sweeps.value < size("sweeps")) & (changed.value * _BUSY_SHARE > count)
        ):
            changed.value, is_up = constant(0, I64), (sweeps.value & 1).differs(0)
            for index in self._marked(is_up):
                vector = _Vector(self._workers, self._rule, index)
                vector.prefetch(select(is_up, -size("pitch"), size("pitch")) * _ROWS_AHEAD)
                with when(vector.is_unstable):
                    changes = vector.settle()
                    changed.value += 1
                    for other in self._nearby(index):
                        self._marks[other] = constant(1, U8)
                    for side, bit in ((-1, changes & 1), (1, changes >> (lanes - 1))):
                        other = clamp(index + side, self._first, self._stop - 1)
                        self._marks[other] = self._marks[other] | bit.cast(U8)
            sweeps.value += 1

    def drain(self) -> None:
        """Empty the queue. From here on, a mark says that a vector is in it."""
        heap = Heap(self._rule.type, self._workers.index, self._first, self._marks)

        def consider(index: Value) -> None:
            vector = _Vector(self._workers, self._rule, index)
            with when(vector.is_unstable):
                heap.push(index, vector.priority)

        for index in self._marked(constant(False, BOOL)):
            consider(index)
        lanes = _lanes(self._workers, self._rule)
        with repeating(lambda: heap.count > 0):
            changes = _Vector(self._workers, self._rule, index := heap.pop()).settle()
            for other in self._nearby(index):
                consider(other)
            for side, bit in ((-1, changes & 1), (1, changes >> (lanes - 1))):
                with when(bit.differs(0)):
                    consider(clamp(index + side, self._first, self._stop - 1))


@kernel
def _propagate_in_bands(workers: Workers, rule: Rule) -> None:
    for item in workers.items():
        first = item * workers.size("band")
        band = _RowBand(
            workers, rule, first, minimum(first + workers.size("band"), workers.size("vectors"))
        )
        band.mark_seams()
        band.sweep()
        band.drain()


def launches(grid: Grid, rule: Rule, keys: Slot, guide: Slot) -> list[Launch]:
    workers, tuning, (plane, pitch) = grid.workers, grid.batch.tuning, grid.strides
    count = grid.inner // (lanes := _lanes(workers, rule))
    distances = [z * plane + y * pitch + x for z, y, x in rule.neighbourhood.steps[:-2]]
    nearby = sorted({end for d in distances for end in (d // lanes, ceil_div(d, lanes))})
    zone = max(nearby, default=0) + 1
    bands = max(min(workers.cores, grid.inner // tuning.least_band, count // (4 * zone)), 1)
    spacing = ceil_div(count, bands)
    arguments: dict[str, Any] = {
        "keys": keys,
        "guide": guide,
        "marks": workspace("marks", U8, count + _GROUP),
        **Heap.workspaces(rule.type, workers.index, count),
        "nearby": np.array(nearby, I64),
        "nearby_count": len(nearby),
        "vectors": count,
        "seam_spacing": spacing,
        "sweeps": tuning.most_sweeps,
        **grid.arguments,
    }
    rounds = [(spacing, spacing)] + [(spacing, zone), (count, zone)] * (bands > 1)
    kernel = _propagate_in_bands(workers, rule)
    return [
        kernel.over(ceil_div(count, band), 2**62, band=band, seam_zone=zone, **arguments)
        for band, zone in rounds
    ]
