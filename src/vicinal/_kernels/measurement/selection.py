"""Keeps or drops whole labels, by their size or by whether they touch the border."""

from __future__ import annotations

import copy
import functools
from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, I64, U8, U64, Type
from vicinal._compiler.language import (
    Value,
    Variable,
    constant,
    loop,
    minimum,
    parameter,
    select,
    when,
)
from vicinal._kernels.blocks.rule import BlockRule, Images, Task
from vicinal._kernels.blocks.tables import (
    PairIndex,
    Table,
    summed,
)
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.keys import key_type, top
from vicinal._kernels.labelling.runs import Adjacency
from vicinal._kernels.labelling.seams import IN_BLOCK, ByPieces, Faces, Labelling, Pieces
from vicinal._kernels.measurement.painting import paint
from vicinal._kernels.measurement.slots import Slots, Walk, over_walks, walk_axis
from vicinal._kernels.parallel import Workers, array, divide, kernel, workspace
from vicinal._kernels.statistics.totals import CountedPixels, Extremes, totals
from vicinal._records import frozen


def label_slots(workers: Workers, type: Type) -> Slots:
    """The table has room for a label at every pixel, but uses no more than their range needs."""
    least, most = (array("extremes", key_type(type))[i].cast(U64) for i in (0, 1))
    capacity = workers.size("capacity")
    is_direct = most - least < divide(capacity, workers.size("images"))[0].cast(U64)
    span = select(is_direct, workers.number(most - least) + 1, 0)
    owners = array("owners", workers.index, writable=True)
    return Slots(
        workers,
        type,
        owners,
        select(is_direct, span * workers.size("images"), capacity),
        least,
        span,
        capacity,
    )


def label_counts(workers: Workers) -> Any:
    return array("counts", workers.index, writable=True)


@kernel
def _clear_slots(workers: Workers, type: Type) -> None:
    slots, zero = label_slots(workers, type), constant(0, workers.index)
    for item in workers.items():
        if workers.threads:
            places = loop(item, slots.capacity, workers.size("items"), name="slot")
        else:
            share = slots.capacity // workers.size("items") + 1
            places = loop(item * share, minimum(item * share + share, slots.capacity), name="slot")
        for slot in places:
            slots.owners[slot] = label_counts(workers)[slot] = zero


class _LabelCount:
    """Counts a label's pixels, or those of them that lie at the border or on a seed."""

    def __init__(
        self, walk: Walk, slots: Slots, ndim: int, axis: int | None, has_seeds: bool
    ) -> None:
        workers = walk.workers
        self._walk, self._slots, self._axis, self._has_seeds = walk, slots, axis, has_seeds
        self._slot, self._count = (Variable(name, workers.number(0)) for name in ("slot", "count"))
        rest, self._is_on_face = walk.origin, constant(False, BOOL)
        for index, name in zip(range(ndim - 1, -1, -1), ("width", "height", "depth"), strict=False):
            rest, place = divide(rest, workers.size(name))
            if index != axis:
                self._is_on_face |= place.equals(0) | place.equals(workers.size(name) - 1)

    def open(self, place: Value, label: Value) -> None:
        self._slot.value = self._slots.claim(place, label, self._walk.image)
        self._count.value = self._walk.workers.number(0)

    def add(self, place: Value, position: Value) -> None:
        workers, counts = self._walk.workers, constant(True, BOOL)
        if self._axis is not None:
            counts = (
                self._is_on_face | position.equals(0) | position.equals(workers.size("length") - 1)
            )
        if self._has_seeds:
            counts |= array("seeds", U8)[place].differs(0)
        self._count.value += workers.number(counts)

    def close(self) -> None:
        count = label_counts(self._walk.workers) + self._slot.value
        with when((self._count.value > 0) & (count.load().cast(I64) < parameter("least", I64))):
            count.atomic("add", self._count.value.cast(count.type))


@kernel
def _count_by_label(
    workers: Workers, type: Type, ndim: int, axis: int | None, has_seeds: bool
) -> None:
    for walk in Walk.each(workers):
        walk.run(type, _LabelCount(walk, label_slots(workers, type), ndim, axis, has_seeds))


@kernel
def _write_kept_labels(workers: Workers, type: Type, keeps_counted: bool) -> None:
    slots = label_slots(workers, type)

    def value_of(place: Value, label: Value, image: Value) -> Value:
        count = label_counts(workers)[slots.claim(place, label, image)].cast(I64)
        is_kept = count >= parameter("least", I64) if keeps_counted else count.equals(0)
        return select(is_kept, label, 0)

    paint(workers, type, constant(0, type), value_of)


def counted_labels(
    batch: Batch, type: Type, least: Any, *, is_by_size: bool = True
) -> tuple[Workers, dict[str, Any], list[Command]]:
    """Return the commands that count each label up to `least`, with their workers and arguments."""
    capacity = min(batch.total + batch.total // 4 + 1, batch.count * (top(type) + 1))
    workers, extremes = batch.workers(2 * capacity), workspace("extremes", U64, 2)
    arguments: dict[str, Any] = {
        "labels": batch.inputs[0],
        "seeds": batch.inputs[-1],
        "target": batch.target,
        "extremes": extremes,
        **{name: workspace(name, workers.index, capacity) for name in ("owners", "counts")},
        "capacity": capacity,
        "images": batch.count,
        "pixels": batch.pixels,
        "least": least,
        **batch.sides,
    }
    whole = replace(batch, count=1, shape=(batch.total,))
    ranging = named(
        "pieces", *totals(whole, Extremes.of(type), CountedPixels(type, False), extremes)
    )
    axis = None if is_by_size else walk_axis(workers, batch.shape)
    count = _count_by_label(workers, type, len(batch.shape), axis, len(batch.inputs) > 1)
    clearers = min(capacity, workers.cores * (workers.threads * 8 or 1))
    clearing = _clear_slots(workers, type).over(clearers, capacity // clearers, **arguments)
    counting = over_walks(count, batch.total, batch.shape, **arguments)
    return workers, arguments, ranging + named("table", clearing, counting)


@frozen
class SelectLabels(Algorithm):
    """Keeps the labels that have as many pixels as its parameter says.

    Without one, it keeps those that touch neither the border nor a second input, if there is one.
    """

    title, cost = "selected labels", 3.0

    def commands(self, batch: Batch) -> list[Command]:
        type, is_by_size = self.result, bool(batch.values)
        least = batch.values[0] if is_by_size else 1
        workers, arguments, commands = counted_labels(batch, type, least, is_by_size=is_by_size)
        writing = _write_kept_labels(workers, type, is_by_size)
        return commands + named("table", writing.over_rows(batch.count, batch.pixels, **arguments))

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return _SelectionByLabel


def _keys(pixels: int, pieces: Pieces) -> list[NDArray[np.int64]]:
    """Each piece's image and label."""
    return [(pieces.names - 1) // pixels, pieces.values.astype(I64)]


def _sizes_by_label(pixels: int, pieces: Pieces, faces: Faces) -> Table:
    return summed([np.stack([*_keys(pixels, pieces), pieces.sizes], axis=1)[pieces.names > 0]])


def _new_values(choose: Any, type: Type, sizes: Table) -> tuple[PairIndex, NDArray[Any]]:
    images, labels, counts = sizes.T
    return PairIndex(images, labels), np.pad(choose(images, labels.astype(type), counts), (0, 1))


def _painted(
    pixels: int, type: Type, pieces: Pieces, merged: tuple[PairIndex, NDArray[Any]]
) -> NDArray[Any]:
    rows, is_there = merged[0].find(*_keys(pixels, pieces))
    return merged[1][np.where(is_there & (pieces.names > 0), rows, -1)].astype(type)


class ByLabel(ByPieces[Any]):
    """Pieces belong together if they have one label, so seams do not matter."""

    seeds_border = False

    @abstractmethod
    def chosen(self, images: Table, labels: NDArray[Any], counts: Table) -> NDArray[Any]:
        """Return the new value of each label of each image, from the pixels that were counted."""

    def run(self, task: Task, result: Images) -> None:
        driver, type = task.driver, self.inputs[0].dtype
        choose = copy.copy(self).chosen  # without the state of this run, which a task cannot take
        adjacency, enough = Adjacency(type, self.ndim, 1), max(self.enough, 1)
        own = Labelling(driver.worker, adjacency, self.node.shape, enough, self.seeds_border)
        self._start(task, own)
        summaries = self._summaries(functools.partial(_sizes_by_label, own.pixels), has_seams=False)
        merged = driver.call(_new_values, choose, type, driver.merged(summed, summaries, IN_BLOCK))
        self._paint(result, functools.partial(_painted, own.pixels, self.dtype), merged)


class _SelectionByLabel(ByLabel):
    def prepare(self) -> None:
        self.seeds_border = not self.values

    def chosen(self, images: Table, labels: NDArray[Any], counts: Table) -> NDArray[Any]:
        return np.where((counts >= self.enough) != self.seeds_border, labels, 0)
