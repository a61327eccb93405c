"""Finds the runs of a batch, and joins those that touch."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from vicinal._compiler.ir import BOOL, I32, U8, Type
from vicinal._compiler.language import Value, buffer, loop, maximum, parameter, select, when
from vicinal._ir.regions import neighbours
from vicinal._kernels.global_node import Batch
from vicinal._kernels.job import Launch, ceil_div
from vicinal._kernels.labelling.words import Words
from vicinal._kernels.numbers import decode, is_float, storage
from vicinal._kernels.parallel import Dense, Workers, array, divide, kernel, workspace
from vicinal._kernels.prefix import prefix_sums
from vicinal._kernels.union_find import Forest
from vicinal._records import frozen


@frozen
class Adjacency:
    """Which pixels make up components, and which of them touch."""

    source: Type
    ndim: int
    connectivity: int
    is_inverted: bool = False  # the components are those of a mask's zeros

    def is_set(self, stored: Value, before: Value | None = None) -> Value:
        if self.source == BOOL:
            return stored.equals(0) if self.is_inverted else stored.differs(0)
        value = decode(stored, self.source)
        return (value < 0) | (value > 0) if is_float(self.source) else value.differs(0)


class Runs:
    """The runs that `_find_runs` has found, within a kernel."""

    def __init__(self, workers: Workers) -> None:
        self.workers, self.words = workers, Words(workers)
        self.set, self.starts = (array(name, self.words.type) for name in ("set", "starts"))

    def before(self, word: Value, bit: Value | None = None) -> Value:
        """How many runs start before a word, or before one of its bits."""
        earlier = self.workers.number(array("counts", self.workers.index)[word])
        if bit is None:
            return earlier
        return earlier + self.words.count(self.starts[word] & (self.words.bit(bit) - 1))

    def at(self, word: Value, bit: Value) -> Value:
        """The run of a pixel that is set."""
        up_to = self.starts[word] << (self.words.bits - 1 - bit).cast(self.words.type)
        return self.before(word) + self.words.count(up_to)

    def pieces(self, word: Value) -> Iterator[tuple[Value, Value]]:
        """A loop over the runs in a word, each with its bits there."""
        is_set, starts = self.set[word], self.starts[word]
        for bit in self.words.set_bits(starts | is_set & 1):
            first = self.words.bit(bit)
            ends = (starts | ~is_set) & -(first + first)
            yield self.at(word, bit), (ends & -ends) - first

    @property
    def forest(self) -> Forest:
        return Forest(array("parents", self.workers.index, writable=True))


@kernel
def _find_runs(workers: Workers, adjacency: Adjacency) -> None:
    words, type = Words(workers), adjacency.source
    source = array("source", storage(type))
    for word in workers.items():
        is_set = words.where(source, word, adjacency.is_set)
        if type == BOOL:
            before = adjacency.is_set(source[maximum(word * words.bits - 1, 0)])
            changes = ~(is_set << 1 | before.cast(words.type))
        else:
            changes = words.where(source, word, lambda a, b: a.differs(b))
        starts = is_set & (changes | words.faces(word, 1)[0][0])
        array("set", words.type, writable=True)[word] = is_set
        array("starts", words.type, writable=True)[word] = starts
        array("counts", workers.index, writable=True)[word] = words.count(starts).cast(
            workers.index
        )


@kernel
def _plant_runs(workers: Workers, has_sizes: bool) -> None:
    runs, type = Runs(workers), workers.index
    for word in workers.items():
        first = select(word > 0, runs.before(word) + 1, 0)
        for run in loop(first, runs.before(word + 1) + 1, name="run", is_short=True):
            runs.forest.parents[run] = run.cast(type)
            if has_sizes:
                array("sizes", type, writable=True)[run] = workers.number(0).cast(type)


def _join(runs: Runs, adjacency: Adjacency, here: Value, there: Value) -> None:
    """Join the runs of two pixels that are set, if they have one value."""

    def join() -> None:
        runs.forest.join(*(runs.at(*runs.words.split(place)) for place in (here, there)))

    if adjacency.source == BOOL:
        join()
        return
    source = array("source", storage(adjacency.source))
    with when(source[here].equals(source[there])):
        join()


def _contacts(
    runs: Runs, adjacency: Adjacency, word: Value, faces: list[tuple[Value, Value]]
) -> Iterator[tuple[Value, Value]]:
    """Yield each earlier neighbour's distance, and the pixels at which two runs first meet so."""
    words, size = runs.words, runs.workers.size
    is_set, starts = runs.set[word], runs.starts[word]
    for z, y, x in neighbours(adjacency.ndim, adjacency.connectivity):
        if (z, y) >= (0, 0):
            continue
        edges = (face[step > 0] for face, step in zip(faces, (x, y, z), strict=False) if step)
        distance = (size("height") * z + y) * size("width")

        def beside(string: Any, step: int, distance: Value = distance) -> Value:
            return words.at(string, word * words.bits + distance + step, word)

        if x == 0:
            meets = is_set & beside(runs.set, 0) & (starts | beside(runs.starts, 0))
        elif x < 0:  # unless that run goes on, and so lies straight beside this one
            meets = starts & beside(runs.set, -1) & (beside(runs.starts, 0) | ~beside(runs.set, 0))
        else:
            meets = is_set & beside(runs.starts, 1) & ~((is_set & ~starts) >> 1)
        yield distance + x, meets & ~functools.reduce(operator.or_, edges)


@kernel
def _join_runs(workers: Workers, adjacency: Adjacency, has_seeds: bool, seeds_border: bool) -> None:
    runs = Runs(workers)
    words = runs.words
    for word in workers.items():
        with when(runs.set[word].differs(0)):
            faces, seeds = words.faces(word, adjacency.ndim), list[Value]()
            for distance, meets in _contacts(runs, adjacency, word, faces):
                for bit in words.set_bits(meets):
                    _join(runs, adjacency, here := word * words.bits + bit, here + distance)
            if has_seeds:
                seeds.append(words.where(array("seeds", U8), word, adjacency.is_set))
            if seeds_border:
                seeds += (low | high for low, high in faces)
            if seeds:
                seeded = functools.reduce(operator.or_, seeds) & runs.set[word]
                with when(seeded.differs(0)):
                    for run, bits in runs.pieces(word):
                        with when((bits & seeded).differs(0)):
                            runs.forest.join(run, workers.number(0))


@kernel
def _join_across_edges(workers: Workers, adjacency: Adjacency, axis: int) -> None:
    """An item is a pixel that is first along one of three axes."""
    runs, sides = Runs(workers), [workers.size(name) for name in ("depth", "height", "width")]
    source = array("source", storage(adjacency.source))
    for item in workers.items():
        places = [workers.number(0)] * 3
        for other in (a for a in (2, 1, 0) if a != axis):
            item, places[other] = divide(item, sides[other])
        for step in loop(0, parameter("step_count", I32), name="step"):
            here = there = item
            for index, (place, side) in enumerate(zip(places, sides, strict=True)):
                moved = place + workers.number(buffer("steps", I32)[step * 3 + index])
                wrapped = select(moved < 0, side - 1, select(moved < side, moved, 0))
                here, there = here * side + place, there * side + wrapped
            with when(adjacency.is_set(source[here]) & adjacency.is_set(source[there])):
                _join(runs, adjacency, here, there)


class Components:
    """The memory and the launches that find a batch's components."""

    def __init__(self, batch: Batch, adjacency: Adjacency, workers: Workers | None = None) -> None:
        self.batch, self._adjacency, self.workers = batch, adjacency, workers or batch.workers()
        words, index, width = Words(self.workers), self.workers.index, batch.shape[-1]
        self.bits, self.words = words.bits, ceil_div(batch.total, words.bits)
        in_row = ceil_div(width, 2) if adjacency.source == BOOL else width
        self.most_runs = batch.total // width * in_row
        self.arguments: dict[str, Any] = {
            "source": batch.inputs[0],
            "total": batch.total,
            **batch.sides,
            "set": workspace("set", words.type, self.words),
            "starts": workspace("starts", words.type, self.words),
            "counts": workspace("counts", index, self.words + 1),
            "parents": workspace("parents", index, self.most_runs + 2),
        }

    def by_word(self, kernel: Any, **more: Any) -> Launch:
        launch: Launch = kernel.over(self.words, self.bits, **self.arguments, **more)
        return launch

    def summarise(self, *, has_sizes: bool = False) -> list[Launch]:
        workers = self.workers
        if has_sizes:
            self.arguments["sizes"] = workspace("sizes", workers.index, self.most_runs + 1)
        return [
            self.by_word(_find_runs(workers, self._adjacency)),
            *prefix_sums(workers, self.arguments["counts"], self.words + 1),
            self.by_word(_plant_runs(workers, has_sizes)),
        ]

    def merge(self, seeds: Dense | None = None, *, seeds_border: bool = False) -> Launch:
        kernel = _join_runs(self.workers, self._adjacency, seeds is not None, seeds_border)
        return self.by_word(kernel, seeds=seeds)

    def merge_across_edges(self) -> Iterator[Launch]:
        adjacency, batch = self._adjacency, self.batch
        for axis, length in enumerate(batch.shape, 3 - adjacency.ndim):
            steps = [s for s in neighbours(adjacency.ndim, adjacency.connectivity) if s[axis] < 0]
            table = {"steps": np.array(steps, I32), "step_count": len(steps)}
            kernel = _join_across_edges(self.workers, adjacency, axis)
            yield kernel.over(batch.total // length, 16, **self.arguments, **table)
