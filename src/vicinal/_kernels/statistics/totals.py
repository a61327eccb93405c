"""Sums, minima and maxima over whole images: over pieces, and then over the pieces' totals."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, F64, I64, U8, Type
from vicinal._compiler.language import Value, Variable, constant, loop, minimum, select
from vicinal._ir.regions import Axes, Box, Shape
from vicinal._kernels.blocks.rule import BlockRule, Images, Task, Worker
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.job import Launch, Slot, ceil_div
from vicinal._kernels.keys import is_number, key_type, to_key, top
from vicinal._kernels.numbers import bounds, decode, storage
from vicinal._kernels.parallel import (
    Dense,
    Workers,
    across_lanes,
    array,
    divide,
    kernel,
    vectors,
    workspace,
)
from vicinal._kernels.pointwise.functions import Operation, combine
from vicinal._kernels.pointwise.moments import SquareDigit
from vicinal._kernels.pointwise.wide import Digit
from vicinal._kernels.statistics.blocks import ReductionInBlocks
from vicinal._records import frozen

_CPU_PIECE = 1 << 16
_GPU_PIECE, _GPU_LATER_PIECE = 128, 32  # terms of one thread


@frozen
class CountedPixels:
    """An image and which of its pixels count, within a kernel."""

    type: Type
    has_valid: bool
    counts: Literal["all", "numbers", "finite numbers"] = "all"

    def load(self, place: Value, lanes: int = 1) -> tuple[Value, Value]:
        """The pixels as they are stored, and whether each counts."""
        stored = (array("source", storage(self.type)) + place).load(lanes)
        counts = constant(True, BOOL, lanes)
        if self.counts != "all":
            counts = is_number(stored, self.type, is_finite=self.counts == "finite numbers")
        if self.has_valid:
            counts &= (array("valid", U8) + place).load(lanes).differs(0)
        return stored, counts

    def arguments(self, batch: Batch) -> dict[str, Any]:
        return {
            "source": batch.inputs[0],
            "valid": batch.inputs[self.has_valid],
            "pixels": batch.pixels,
        }


class Terms(Protocol):
    """What a pixel adds to each of an image's totals."""

    @property
    def type(self) -> Type: ...

    @property
    def operations(self) -> Sequence[Operation]: ...

    def __call__(self, stored: Value, source: Type, image: Value, at: Value) -> Sequence[Value]:
        """`image` is its index in the batch, and `at` the pixel's index in that image."""

    def __hash__(self) -> int: ...


@frozen
class Extremes:
    """The least key and the greatest. If no pixel counts, they are the wrong way round."""

    type: Type
    operations: tuple[Operation, ...] = ("min", "max")

    @classmethod
    def of(cls, source: Type) -> Extremes:
        return cls(key_type(source))

    def __call__(self, stored: Value, source: Type, image: Value, at: Value) -> Sequence[Value]:
        key, is_plain = to_key(stored, source), is_number(stored, source)
        return select(is_plain, key, 0), select(is_plain, key, top(source))  # NaN wins both


@frozen
class DigitSums:
    """The count, and exact sums of some digits of integers and of their squares."""

    digits: tuple[Digit | SquareDigit, ...]
    type: Type = I64

    @property
    def operations(self) -> Sequence[Operation]:
        return ["sum" for _ in range(1 + len(self.digits))]

    def __call__(self, stored: Value, source: Type, image: Value, at: Value) -> Sequence[Value]:
        return [constant(1, I64, stored.lanes), *(d(decode(stored, source)) for d in self.digits)]


@frozen
class FloatSums:
    """The count, and the sum of the pixels or of their squared distances from a `centre`."""

    is_spread: bool = False
    type: Type = F64
    operations: tuple[Operation, ...] = ("sum", "sum")

    def __call__(self, stored: Value, source: Type, image: Value, at: Value) -> Sequence[Value]:
        x = decode(stored, source).cast(F64)
        if self.is_spread:
            x = (x - array("centre", F64)[image]) * (x - array("centre", F64)[image])
        return constant(1, F64, stored.lanes), x


@frozen
class FirstPlace:
    """The index of the first pixel that equals its image's `centre`. Any NaN equals any other."""

    type: Type = I64
    operations: tuple[Operation, ...] = ("min",)

    def __call__(self, stored: Value, source: Type, image: Value, at: Value) -> Sequence[Value]:
        x, wanted = decode(stored, source), decode(array("centre", storage(source))[image], source)
        is_found = x.equals(wanted) | ~is_number(stored, source)
        return [select(is_found, at.cast(I64), bounds(I64)[1])]


def _identity(operation: Operation, type: Type) -> float:
    if operation == "sum":
        return 0
    return (
        (-float("inf"), float("inf"))[operation == "min"]
        if type == F64
        else bounds(type)[operation == "min"]
    )


def _combined(operation: Operation, a: Value, b: Value) -> Value:
    if a.type == F64 and operation != "sum":  # neither is NaN
        return select(a < b if operation == "min" else a > b, a, b)
    return combine(operation, a, b)


def _empty_totals(operations: Sequence[Operation], type: Type, lanes: int) -> list[Variable]:
    return [Variable("total", constant(_identity(each, type), type, lanes)) for each in operations]


def _terms_at(
    terms: Terms, pixels: CountedPixels, place: Value, lanes: int, image: Value, at: Value
) -> list[Value]:
    stored, counts = pixels.load(place, lanes)
    given = zip(terms(stored, pixels.type, image, at), terms.operations, strict=True)
    return [select(counts, term, _identity(operation, terms.type)) for term, operation in given]


def _add(
    totals: Sequence[Variable], operations: Sequence[Operation], terms: Sequence[Value]
) -> None:
    for total, operation, term in zip(totals, operations, terms, strict=True):
        total.value = _combined(operation, total.value, term)


@kernel
def _add_up(
    workers: Workers,
    type: Type,
    operations: Sequence[Operation],
    of: tuple[Terms, CountedPixels] | None,
) -> None:
    """An item is a piece of an image: consecutive pixels on a CPU, and spread ones on a GPU."""
    count, pieces, width = workers.size("pixels"), workers.size("pieces"), len(operations)
    lanes = 1 if workers.threads or not of else 2 * workers.lanes(type)
    for item in workers.items():
        image, piece = divide(item, pieces)
        totals = {n: _empty_totals(operations, type, n) for n in dict.fromkeys((1, lanes))}
        places: Iterator[tuple[Value, int]]
        if workers.threads:
            places = ((x, 1) for x in loop(piece, count, pieces, name="x"))
        else:
            places = vectors(
                piece * _CPU_PIECE, minimum(piece * _CPU_PIECE + _CPU_PIECE, count), lanes
            )
        for x, n in places:
            if of:
                terms = _terms_at(
                    *of, image * count + x, n, image, x + constant(range(n), x.type, n)
                )
            else:
                terms = [
                    array("source", type)[(image * count + x) * width + i] for i in range(width)
                ]
            _add(totals[n], operations, terms)
        for i, operation in enumerate(operations):
            value, both = totals[1][i].value, functools.partial(_combined, operation)
            value = both(value, across_lanes(both, totals[lanes][i].value)) if lanes > 1 else value
            array("target", type, writable=True)[item * width + i] = value


def totals(
    batch: Batch, terms: Terms, pixels: CountedPixels, target: Dense | Slot, **more: Any
) -> Iterator[Launch]:
    """Put each image's totals side by side."""
    operations, of = tuple(terms.operations), (terms, pixels)
    workers = batch.workers(batch.count * len(operations) + batch.total)
    arguments, piece = pixels.arguments(batch) | more, _GPU_PIECE if workers.threads else _CPU_PIECE
    for level in itertools.count():
        items = batch.count * (pieces := ceil_div(arguments["pixels"], piece))
        partial = (
            target if pieces == 1 else workspace("totals", terms.type, items * len(operations))
        )
        kernel = _add_up(workers, terms.type, operations, None if level else of)
        yield kernel.over(
            items, min(arguments["pixels"], piece), **arguments, pieces=pieces, target=partial
        )
        if pieces == 1:
            return
        arguments = {"source": partial, "pixels": pieces}
        piece = _GPU_LATER_PIECE if workers.threads else piece


@frozen
class Totals(Algorithm):
    """Totals, from the image, perhaps its validity, and perhaps a centre for each image."""

    title, cost = "totals", 0.3

    terms: Terms
    pixels: CountedPixels

    def lengths(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return *(1 for _ in shape[1:]), len(self.terms.operations)

    def commands(self, batch: Batch) -> list[Command]:
        return named(
            "pieces", *totals(batch, self.terms, self.pixels, batch.target, centre=batch.inputs[-1])
        )

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return _PlacesInBlocks if isinstance(self.terms, FirstPlace) else _TotalsInBlocks


@kernel
def _add_up_across(workers: Workers, terms: Terms, pixels: CountedPixels) -> None:
    """Each lane has an image of its own, whose pixels lie a row apart."""
    count, width, type = workers.size("pixels"), workers.size("row_length"), terms.type
    for outer, x, lanes in workers.cells(2 * workers.lanes(type)):
        images = outer * width + x + constant(range(lanes), workers.integer, lanes)
        totals = _empty_totals(terms.operations, type, lanes)
        for y in loop(0, count, name="y"):
            given = _terms_at(terms, pixels, (outer * count + y) * width + x, lanes, images, y)
            _add(totals, terms.operations, given)
        for index, total in enumerate(totals):
            array("target", type, writable=True)[(outer * len(totals) + index) * width + x] = (
                total.value
            )


@frozen
class TotalsAcross(Totals):
    """Totals over only the first few axes, as in a projection. The others are a batch within."""

    reduced: int

    def reach(self, axes: Axes) -> Axes:
        return axes[: self.reduced]

    def lengths(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return *super().lengths(shape[: self.reduced]), *shape[self.reduced :]

    def commands(self, batch: Batch) -> list[Command]:
        count, width = (
            math.prod(part) for part in (batch.shape[: self.reduced], batch.shape[self.reduced :])
        )
        workers = batch.workers(batch.count * width * len(self.terms.operations))
        arguments = self.pixels.arguments(batch) | {"pixels": count, "centre": batch.inputs[-1]}
        kernel = _add_up_across(workers, self.terms, self.pixels)
        return named(
            "lanes", kernel.over_rows(batch.count, width, count, **arguments, target=batch.target)
        )


def extremes_of(pixels: CountedPixels) -> Totals:
    return Totals((terms := Extremes.of(pixels.type)).type, terms, pixels)


class _TotalsInBlocks(ReductionInBlocks[Totals]):
    passes, keeps_axes = 1, True

    def bytes_of_image(self, pixels: int) -> int:
        return 6 * self.dtype.itemsize * len(self.algorithm.terms.operations) + 8

    def run(self, task: Task, result: Images) -> None:
        for group, box in self._groups(task):
            result[box] = [self._totals(task, group, self.algorithm, *self._extra(task, box))]


class _PlacesInBlocks(_TotalsInBlocks):
    """Turns each block's indices into the whole image's."""

    def _in_image(self, worker: Worker, shape: Shape, box: Box, *inputs: Any) -> NDArray[Any]:
        own, spans = self.on_block(worker, *inputs), [box[axis] for axis in self.axes]
        is_found = own != bounds(I64)[1]
        places = np.unravel_index((own * is_found).ravel(), [*map(len, spans)])
        moved = [place + span.start for place, span in zip(places, spans, strict=True)]
        flat = np.ravel_multi_index(moved, [shape[axis] for axis in self.axes])
        return np.where(is_found, flat.reshape(own.shape), own)

    def run(self, task: Task, result: Images) -> None:
        driver, partition = task.driver, task.partition
        find = functools.partial(self._in_image, driver.worker, partition.shape)
        for group, written in self._groups(task):
            boxes, extra = (
                map(partition.box, partition.along(group, self.axes)),
                self._extra(task, written),
            )
            places = (driver.call(find, box, *task.inputs[box], *extra) for box in boxes)
            result[written] = [driver.merged(functools.partial(np.min, axis=0), places)]
