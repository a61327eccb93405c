"""The totals from which each label's measurements follow.

Whole sums wrap in 64 bits. Taken about a point of the object they fit, and the host moves them
there exactly, so a far origin costs no digits. Floats are summed about their owner's value.
"""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from vicinal._compiler.ir import F64, I64, U32, U64, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    constant,
    maximum,
    minimum,
    parameter,
    select,
    when,
)
from vicinal._forks import cached_property
from vicinal._ir.tracing import apply
from vicinal._kernels.blocks.rule import BlockRule, WholeImages
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.keys import is_number, key_type, to_key
from vicinal._kernels.measurement.slots import Slots, Walk, as_index, over_walks, walk_axis
from vicinal._kernels.numbers import decode, is_float
from vicinal._kernels.parallel import Workers, array, divide, fill, kernel
from vicinal._kernels.pointwise.moments import SquareDigit
from vicinal._kernels.pointwise.wide import Digit, digits
from vicinal._kernels.statistics.totals import CountedPixels
from vicinal._records import frozen

Field: TypeAlias = tuple[Any, ...]  # a name, and perhaps some axes or a digit's place

MAXIMA = "low", "high", "least", "greatest", "centre"  # the other totals are sums
_MOST_PROBES = 64


@frozen
class TableLayout:
    """Which totals a table has. Each is a row of uint64, with a column for each slot.

    A table starts as zeros, so it holds a minimum as the maximum of the complement.
    """

    ndim: int
    has_products: bool  # of the coordinates
    intensities: CountedPixels | None
    has_weighted: bool  # sums of the coordinates
    has_squares: bool  # of the intensities
    is_lean: bool = False  # it has no positions and no extremes

    @property
    def is_float(self) -> bool:
        return self.intensities is not None and is_float(self.intensities.type)

    @cached_property
    def digits(self) -> tuple[Digit, ...]:
        assert self.intensities
        return (Digit(0, None),) if self.is_float else tuple(digits(self.intensities.type, 16))

    @property
    def square_digits(self) -> list[SquareDigit]:
        places = sorted({a.shift + b.shift for a in self.digits for b in self.digits})
        return [SquareDigit(self.digits, place) for place in places]

    @cached_property
    def fields(self) -> list[Field]:
        axes = range(self.ndim)
        fields: list[Field] = [("owner",), ("label",), ("area",)]
        fields += itertools.product(("low", "high", "sum"), axes)
        if self.has_products:
            fields += (
                ("product", *pair) for pair in itertools.combinations_with_replacement(axes, 2)
            )
        if self.intensities:
            shifts = [digit.shift for digit in self.digits]
            fields += [("count",), ("least",), ("greatest",), *(("total", s) for s in shifts)]
            fields += itertools.product(["weighted"] * self.has_weighted, shifts, axes)
            fields += (("squares", each.shift) for each in self.square_digits if self.has_squares)
            fields += [("centred",), ("centre",)] * (self.has_squares and self.is_float)
        spared = ("low", "high", "sum", "least", "greatest") * self.is_lean
        return [field for field in fields if field[0] not in spared]


class _LabelSums:
    """The sums along a walk. Those along the other axes follow from them when it closes."""

    def __init__(self, walk: Walk, type: Type, layout: TableLayout, axis: int) -> None:
        workers = walk.workers
        self._walk, self._type, self._layout, self._axis = walk, type, layout, axis
        size, least = workers.size, parameter("least_key", U64)
        probes = workers.number(_MOST_PROBES)
        self._slots = Slots(
            workers, type, self._row(("owner",)), size("capacity"), least, size("span"), probes
        )
        rest, self._places = walk.origin, list[Value]()
        for name in ("width", "height", "depth")[: layout.ndim]:
            rest, place = divide(rest, size(name))
            self._places.insert(0, place.cast(U64))
        self._slot, self._first, self._last = (
            Variable(n, workers.number(0)) for n in ("slot", "first", "last")
        )
        self._sums = {f: Variable(f[0], constant(0, t)) for f, t in self._running_sums().items()}
        self._centre = (
            Variable("centre", constant(0, F64)) if ("centred",) in layout.fields else None
        )

    def _running_sums(self) -> dict[Field, Type]:
        layout, axis = self._layout, self._axis
        own = {("sum", axis), ("product", axis, axis)}
        sums = {
            field: U64 for field in layout.fields if field in own or field[0] in ("area", "count")
        }
        for field in layout.fields:
            if field[0] in ("least", "greatest"):
                assert layout.intensities
                sums[field] = key_type(layout.intensities.type)
            elif field[0] in ("total", "squares", "centred") or field[::2] == ("weighted", axis):
                sums[field] = F64 if layout.is_float else U64
        return sums

    def _row(self, field: Field) -> Pointer:
        capacity = self._walk.workers.size("capacity").cast(I64)
        return array("target", U64, writable=True) + (
            capacity * self._layout.fields.index(field) + 1
        )

    def open(self, place: Value, label: Value) -> None:
        slot = self._slot.value = self._slots.claim(place, label, self._walk.image)
        self._first.value = self._walk.stop
        for total in self._sums.values():
            total.value = constant(0, total.value.type)
        with when(slot < 0):
            array("target", U64, writable=True)[0] = constant(1, U64)
        with when(slot >= 0):
            with when((self._row(("label",)) + slot).load().equals(0)):
                self._row(("label",))[slot] = label.cast(U64)
            if self._centre:
                self._centre.value = self._owners_value(slot)

    def _owners_value(self, slot: Value) -> Value:
        """The atomic changes nothing, but unlike a load it cannot be stale."""
        assert self._layout.intensities
        pixels = self._layout.intensities
        chosen = as_index(self._walk.workers, self._row(("owner",)) + slot)
        stored, counts = pixels.load(self._walk.workers.number(chosen.atomic("max", 0)) - 1)
        is_finite = counts & is_number(stored, pixels.type, is_finite=True)
        return select(is_finite, decode(stored, pixels.type).cast(F64), 0.0)

    def _terms(self, place: Value, t: Value) -> tuple[dict[Field, Value], Value]:
        """What a pixel adds to the sums of intensities, and whether it counts."""
        layout, pixels = self._layout, self._layout.intensities
        assert pixels
        stored, counts = pixels.load(place)
        value, key = decode(stored, pixels.type), to_key(stored, pixels.type)
        terms: dict[Field, Value] = {
            ("count",): constant(1, U64),
            ("least",): ~key,
            ("greatest",): key,
        }
        for digit in layout.digits:
            part = value.cast(F64) if layout.is_float else digit(value).cast(U64)
            terms["total", digit.shift] = part
            terms["weighted", digit.shift, self._axis] = part * t.cast(I64).cast(part.type)
        if self._centre:
            apart = value.cast(F64) - self._centre.value
            terms |= {("centred",): apart, ("squares", 0): apart * apart}
        elif layout.has_squares:
            terms |= {
                ("squares", each.shift): each(value).cast(U64) for each in layout.square_digits
            }
        return terms, counts

    def _accumulate(self, terms: dict[Field, Value]) -> None:
        for field in (field for field in terms if field in self._sums):
            total, is_extreme = self._sums[field], field[0] in ("least", "greatest")
            total.value = (
                maximum(total.value, terms[field]) if is_extreme else total.value + terms[field]
            )

    def add(self, place: Value, position: Value) -> None:
        self._first.value, self._last.value = minimum(self._first.value, position), position
        t, axis = position.cast(U64), self._axis
        self._accumulate(
            {("area",): constant(1, U64), ("sum", axis): t, ("product", axis, axis): t * t}
        )
        if self._layout.intensities:
            terms, counts = self._terms(place, t)
            with when(counts):
                self._accumulate(terms)

    def _total(self, field: Field) -> Value:
        name, *rest = field
        if field in self._sums:
            value = self._sums[field].value
            return value if value.type == F64 else value.cast(U64)
        if name == "centre":
            assert self._centre
            return self._centre.value.bitcast(U64)
        if name in ("low", "high"):
            end = (self._first if name == "low" else self._last).value.cast(U64)
            place = end if rest[0] == self._axis else self._places[rest[0]]
            return ~place if name == "low" else place
        if name == "weighted":
            total = self._total(("total", rest[0]))
            return total * self._places[int(rest[1])].cast(I64).cast(total.type)
        fixed: int = next(axis for axis in rest if axis != self._axis)
        rest.remove(fixed)
        return self._total(("sum", *rest) if rest else ("area",)) * self._places[fixed]

    def close(self) -> None:
        with when(self._slot.value >= 0):
            for field in self._layout.fields[2:]:
                cell, total = self._row(field) + self._slot.value, self._total(field)
                if field[0] in MAXIMA:
                    with when(total > cell.load()):
                        self._raise(field, cell, total)
                else:
                    cell.atomic("add", total)

    def _raise(self, field: Field, cell: Pointer, total: Value) -> None:
        """Take a maximum. Where all walks agree on its upper half, a narrow atomic is enough."""
        width = self._sums[field].value.type if field in self._sums else self._walk.workers.index
        if field == ("centre",):
            cell.store(total)
        elif width.itemsize == 8:
            cell.atomic("max", total)
        else:
            cell.as_words().atomic("max", total.cast(U32))
            cell.as_words()[1] = (total >> 32).cast(U32)


@kernel
def _sum_by_label(workers: Workers, type: Type, layout: TableLayout, axis: int) -> None:
    for walk in Walk.each(workers):
        with when(array("target", U64, writable=True)[0].equals(0)):
            walk.run(type, _LabelSums(walk, type, layout, axis))


@frozen
class Measure(Algorithm):
    """One table for a whole batch, after a word that is 1 if it has run out of slots.

    Its inputs are the labels, and perhaps intensities and their validity. All their axes are its
    own. Its parameters are the least key and the span, as `Slots` takes them.
    """

    title, cost = "totals by label", 2.0

    labels: Type
    layout: TableLayout
    capacity: int

    def lengths(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return *(1 for _ in shape[1:]), 1 + len(self.layout.fields) * self.capacity

    def commands(self, batch: Batch) -> list[Command]:
        size = self.lengths(batch.shape)[-1]
        images = replace(batch, shape=batch.shape[-self.layout.ndim :])
        workers = batch.workers(max(self.capacity, size))
        arguments = dict[str, Any](zip(("labels", "source", "valid"), batch.inputs, strict=False))
        arguments |= {
            "least_key": batch.values[0],
            "span": apply(np.array, batch.values[1], workers.integer),
        }
        arguments |= {"target": batch.target, "capacity": self.capacity, "pixels": images.pixels}
        kernel = _sum_by_label(workers, self.labels, self.layout, walk_axis(workers, images.shape))
        walks = over_walks(kernel, batch.total, images.shape, **arguments, **images.sides)
        return named("table", fill(workers, batch.target, U64, size), walks)

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return WholeImages
