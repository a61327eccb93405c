"""Keeps or drops whole labels, by their size or by whether they touch the border."""

from __future__ import annotations

import functools
from collections.abc import Iterator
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
    Table,
    find,
    summed,
)
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.keys import key_type, top
from vicinal._kernels.labelling.runs import Adjacency
from vicinal._kernels.labelling.seams import IN_BLOCK, ByPieces, Faces, Labelling, Pieces
from vicinal._kernels.measurement.slots import Slots, Walk, over_walks, walk_axis
from vicinal._kernels.parallel import Workers, array, divide, kernel, workspace
from vicinal._kernels.statistics.totals import CountedPixels, Extremes, totals
from vicinal._records import frozen


def _slots(workers: Workers, type: Type) -> Slots:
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


def _counts(workers: Workers) -> Any:
    return array("counts", workers.index, writable=True)


@kernel
def _clear_slots(workers: Workers, type: Type) -> None:
    slots, zero = _slots(workers, type), constant(0, workers.index)
    for item in workers.items():
        if workers.threads:
            places = loop(item, slots.capacity, workers.size("items"), name="slot")
        else:
            share = slots.capacity // workers.size("items") + 1
            places = loop(item * share, minimum(item * share + share, slots.capacity), name="slot")
        for slot in places:
            slots.owners[slot] = _counts(workers)[slot] = zero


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
        count = _counts(self._walk.workers) + self._slot.value
        with when((self._count.value > 0) & (count.load().cast(I64) < parameter("least", I64))):
            count.atomic("add", self._count.value.cast(count.type))


@kernel
def _count_by_label(
    workers: Workers, type: Type, ndim: int, axis: int | None, has_seeds: bool
) -> None:
    for walk in Walk.each(workers):
        walk.run(type, _LabelCount(walk, _slots(workers, type), ndim, axis, has_seeds))


@kernel
def _write_kept_labels(workers: Workers, type: Type, keeps_counted: bool) -> None:
    slots = _slots(workers, type)
    for walk in Walk.each(workers):
        last, kept = (Variable(name, constant(0, type)) for name in ("last", "kept"))
        for position in loop(walk.start, walk.stop, name="position"):
            label = array("labels", type)[place := walk.origin + position * workers.size("inner")]
            with when(label.differs(last.value) & label.differs(0)):
                count = _counts(workers)[slots.claim(place, label, walk.image)].cast(I64)
                is_kept = count >= parameter("least", I64) if keeps_counted else count.equals(0)
                last.value, kept.value = label, select(is_kept, label, 0)
            array("target", type, writable=True)[place] = select(label.differs(0), kept.value, 0)


@frozen
class SelectLabels(Algorithm):
    """Keeps the labels that have as many pixels as its parameter says.

    Without one, it keeps those that touch neither the border nor a second input, if there is one.
    """

    title, cost = "selected labels", 3.0

    def commands(self, batch: Batch) -> Iterator[Command]:
        type, is_by_size = self.result, bool(batch.values)
        capacity = min(batch.total + batch.total // 4 + 1, batch.count * (top(type) + 1))
        workers, extremes = batch.workers(capacity), workspace("extremes", U64, 2)
        arguments: dict[str, Any] = {
            "labels": batch.inputs[0],
            "seeds": batch.inputs[-1],
            "target": batch.target,
            "extremes": extremes,
            **{name: workspace(name, workers.index, capacity) for name in ("owners", "counts")},
            "capacity": capacity,
            "images": batch.count,
            "pixels": batch.pixels,
            "least": batch.values[0] if is_by_size else 1,
            **batch.sides,
        }
        whole = replace(batch, count=1, shape=(batch.total,))
        yield from named(
            "pieces", *totals(whole, Extremes.of(type), CountedPixels(type, False), extremes)
        )
        axis = None if is_by_size else walk_axis(workers, batch.shape)
        count = _count_by_label(workers, type, len(batch.shape), axis, len(batch.inputs) > 1)
        clearers = min(capacity, workers.cores * (workers.threads * 8 or 1))
        yield from named(
            "table",
            _clear_slots(workers, type).over(clearers, capacity // clearers, **arguments),
            over_walks(count, batch.total, batch.shape, **arguments),
            over_walks(
                _write_kept_labels(workers, type, is_by_size), batch.total, batch.shape, **arguments
            ),
        )

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return _SelectionByLabel


def _keys(pixels: int, pieces: Pieces) -> list[NDArray[np.int64]]:
    """Each piece's image and label."""
    return [(pieces.names - 1) // pixels, pieces.values.astype(I64)]


def _sizes_by_label(pixels: int, pieces: Pieces, faces: Faces) -> Table:
    return summed([np.stack([*_keys(pixels, pieces), pieces.sizes], axis=1)[pieces.sizes > 0]])


def _large_labels(enough: int, sizes: Table) -> tuple[Table, Table]:
    """The labels that are large in any image, and a key for each image in which one is."""
    images, labels, _ = sizes[sizes[:, 2] >= enough].T
    distinct, ranks = np.unique(labels, return_inverse=True)
    return distinct, images * len(distinct) + ranks


def _kept_labels(
    pixels: int, keeps_large: bool, pieces: Pieces, merged: tuple[Table, Table]
) -> NDArray[Any]:
    (distinct, large), (images, labels) = merged, _keys(pixels, pieces)
    ranks, is_known = find(distinct, labels)
    is_large = is_known & find(large, images * len(distinct) + ranks)[1]
    return np.where((is_large == keeps_large) & (pieces.names > 0), pieces.values, 0)


class _SelectionByLabel(ByPieces[SelectLabels]):
    """Pieces belong together if they have one label, so seams do not matter."""

    def run(self, task: Task, result: Images) -> None:
        driver, is_by_size, enough = task.driver, bool(self.values), self.enough
        adjacency = Adjacency(self.dtype, self.ndim, 1)
        self._start(
            task,
            own := Labelling(
                driver.worker, adjacency, self.node.shape, max(enough, 1), not is_by_size
            ),
        )
        summaries = self._summaries(functools.partial(_sizes_by_label, own.pixels), has_seams=False)
        merged = driver.call(_large_labels, enough, driver.merged(summed, summaries, IN_BLOCK))
        self._paint(result, functools.partial(_kept_labels, own.pixels, is_by_size), merged)
