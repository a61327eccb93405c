"""Gives every pixel a value that depends only on its label, such as one from a table."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import U64, Type
from vicinal._compiler.language import (
    Value,
    Variable,
    bits_of,
    minimum,
    repeating,
    select,
    trailing_zeros,
    when,
)
from vicinal._ir.regions import Axes
from vicinal._kernels.blocks.rule import BlockRule, WholeImages
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.keys import key_type, to_key
from vicinal._kernels.numbers import storage
from vicinal._kernels.parallel import (
    Workers,
    array,
    kernel,
)
from vicinal._records import frozen


def paint(
    workers: Workers,
    type: Type,
    background: Value,
    value_of: Callable[[Value, Value, Value], Value],
) -> None:
    """Paint, in a launch `over_rows` whose rows are images. `value_of` takes what `claim` takes.

    It is asked once for each label but 0 that a vector holds.
    """
    labels, widest = array("labels", type), max(type, background.type, key=lambda t: t.itemsize)
    for image, x, lanes in workers.cells(
        min(workers.lanes(widest), 16) if not workers.threads else 1
    ):
        vector = (labels + (first := image * workers.size("row_length") + x)).load(lanes)
        painted, rest = (
            Variable("painted", background.splat(lanes)),
            Variable("rest", bits_of(vector.differs(0))),
        )
        with repeating(lambda rest=rest: rest.value.differs(0)):  # type: ignore[misc]
            label = labels[place := first + workers.number(trailing_zeros(rest.value))]
            is_same = vector.equals(label)
            painted.value = select(is_same, value_of(place, label, image), painted.value)
            rest.value &= ~bits_of(is_same)
        array("target", background.type, writable=True)[first] = painted.value


def first_where(start: Value, stop: Value, holds: Callable[[Value], Value]) -> Value:
    """Return the first index at which a test holds, or `stop`. It holds at all later ones too."""
    low, high = Variable("low", start), Variable("high", stop)
    with repeating(lambda: low.value < high.value):
        is_beyond = holds(middle := low.value + ((high.value - low.value) >> 1))
        low.value = select(is_beyond, low.value, middle + 1)
        high.value = select(is_beyond, middle, high.value)
    return low.value


def row_of(key: Value, start: Value, stop: Value) -> Value:
    """Return a key's row in a non-empty part of the ascending array `keys`, or else −1."""
    keys = array("keys", U64)
    gap = minimum(key - keys[start], (stop - 1 - start).cast(U64))
    row = Variable("row", start + gap.cast(start.type))  # which is right if no key is skipped
    with when(keys[row.value].differs(key)):
        row.value = first_where(start, stop - 1, lambda index: keys[index] >= key)
    return select(keys[row.value].equals(key), row.value, -1)


def keys_of(labels: NDArray[Any]) -> NDArray[np.uint64]:
    """Return on the host the keys that `to_key` gives some integers."""
    sign = (labels.dtype.kind == "i") << 8 * labels.itemsize - 1
    return np.asarray(labels.view(key_type(labels.dtype)).astype(U64) ^ np.uint64(sign))


@kernel
def _paint_from_table(workers: Workers, type: Type, result: Type) -> None:
    values = array("values", storage(result))

    def value_of(place: Value, label: Value, image: Value) -> Value:
        key = to_key(label, type).cast(U64)
        return values[row_of(key, workers.number(0), workers.size("count")) + 2]

    paint(workers, storage(type), values[0], value_of)


@frozen
class MapLabels(Algorithm):
    """Paints from its parameters: keys, and the values of 0, of other labels and of each key."""

    title, cost = "labels painted from a table", 0.7

    labels: Type

    def reach(self, axes: Axes) -> Axes:
        return ()

    def commands(self, batch: Batch) -> list[Command]:
        keys, values = batch.values
        own = {"keys": keys, "keys_offset": 0, "values": values, "values_offset": 0}
        painting = _paint_from_table(batch.workers(keys.size), self.labels, self.result)
        arrays = {"labels": batch.inputs[0], "target": batch.target, "count": keys.size}
        return named("search", painting.over_rows(1, batch.total, **arrays, **own))

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return WholeImages
