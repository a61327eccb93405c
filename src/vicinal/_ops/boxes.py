"""Sums and means over a box, or over some of its cells."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any

import numpy as np

from vicinal._compiler.ir import BOOL, F32, F64, I32, I64, U8, U16, U32, Type
from vicinal._ir.nodes import Node
from vicinal._kernels.numbers import bounds, float_accumulator, integer, is_float, sum_type
from vicinal._kernels.pointwise.functions import Wrap, convert
from vicinal._kernels.pointwise.means import FloatMean, IntegerMean, ShortMean, exact_float
from vicinal._kernels.pointwise.validity import Indicator, IsValid, OfPair, Tally, TallyPart
from vicinal._kernels.pointwise.wide import Recombine
from vicinal._kernels.reduction.node import Count, Reduce
from vicinal._kernels.reduction.recipes import Footprint
from vicinal._ops import sums
from vicinal._ops.correlation import Correlation
from vicinal._ops.graph import Expr, Quantity, WindowOp
from vicinal._ops.morphology import Element
from vicinal._ops.numbers import Cval
from vicinal._ops.valid_cells import ValidCellsOp, Weighting
from vicinal._records import frozen


@frozen
class BoxOp(WindowOp, ValidCellsOp):
    """An operation made of sums over a box."""

    cval: Cval
    inside_only: bool  # pixels past the edge do not count
    cells: Footprint | None = field(default=None, kw_only=True)  # if not all of the box

    @property
    def element(self) -> Element:
        cval = None if self.inside_only else self.cval
        return Element(self.window, self.cells or Footprint(self.window.shape), cval)

    def any_valid(self, valid: Expr, parameters: Sequence[Any]) -> Expr:
        return self.element.over_validity(valid, "max")

    def reads_own_pixel(self, parameters: Sequence[Any]) -> bool:
        return self.element.holds_origin

    def lower(self, *operands: Any) -> Node:
        return self.lower_valid(operands[0], None, *operands[1:])

    @abstractmethod
    def lower_valid(self, image: Node, valid: Weighting | None, *parameters: Any) -> Node: ...

    def count(self, shape: tuple[int, ...]) -> int:
        """The most pixels that one output sums, in an image of this shape."""
        if self.cells:
            return int(self.cells.cells.sum())
        sides = zip(self.window.axes, self.window.shape, strict=True)
        return math.prod(
            int(min(side, max(shape[axis], 1))) if self.inside_only else side
            for axis, side in sides
        )

    def add(self, image: Node, cval: float, dtype: Type) -> Node:
        if self.cells is None:
            return Reduce.of("sum", image, self.window, cval, dtype)
        # Weights of 0 and 1 are exact on integers, and add floats in one order on every device.
        weighted = Correlation(dtype if is_float(dtype) else I64, self.window, Cval(cval))
        total = weighted.lower(image, self.cells.cells.astype(U8))
        return total if total.dtype == dtype else total.map(Wrap(dtype))

    def zeroed(self, image: Node, valid: Weighting | None) -> Node:
        """Return an image with nothing to add in place of its missing pixels."""
        return valid.weighted(image, -0.0) if valid else image

    def float_sum(self, image: Node, valid: Weighting | None) -> Node:
        accumulator = float_accumulator(image.dtype, self.dtype)
        cval = self.cval.value * (valid.of_border(self.cval.value) if valid else 1)
        return self.add(self.zeroed(convert(image, accumulator), valid), cval, accumulator)

    def exact_sum(self, image: Node) -> Node:
        cval, count = int(self.cval.value), self.count(image.shape)
        return sums.exact_sum(self.add, image, cval, count, self.dtype)

    def valid_count(self, valid: Weighting, type: Type) -> Node:
        """The valid pixels that each output sums, or their weight."""
        border = 0 if self.inside_only else valid.of_border(self.cval.value)
        if self.cells or not valid.is_bool:
            return self.add(valid.as_numbers(type), border, type)
        return Count.of("sum", valid.as_numbers(U8), self.window, border, type)

    def counts(self, image: Node, valid: Weighting | None = None) -> list[Node]:
        """Factors of the number of pixels that each output sums."""
        count, window = self.count(image.shape), self.window
        type = I32 if count < 2**31 else I64
        if valid:
            return [self.valid_count(valid, U16 if count < 2**16 else type)]
        if not self.inside_only:
            return [image.constant(np.array(count, type))]
        if self.cells:
            return [self.add(image.map(IsValid(None)).map(Indicator(U8)), 0, type)]
        factors = []
        for axis, side, offset in zip(window.axes, window.shape, window.offsets, strict=True):
            length = int(image.shape[axis])
            starts = np.arange(length) + offset
            inside = (starts + side).clip(max=length) - starts.clip(min=0)
            shape = [length if other == axis else 1 for other in range(len(image.shape))]
            factors.append(image.constant(inside.astype(type).reshape(shape)))
        return factors


class BoxSum(BoxOp):
    def lower_valid(self, image: Node, valid: Weighting | None, *parameters: Any) -> Node:
        if is_float(image.dtype):
            return convert(self.float_sum(image, valid), self.dtype)
        return self.exact_sum(self.zeroed(image, valid))


@frozen
class BoxMean(BoxOp):
    truncate: bool  # an integer result, instead of rounding it
    is_mean = True

    def quantity(self, parameters: Sequence[Any]) -> Quantity:
        return Quantity.LEVEL

    def lower_valid(self, image: Node, valid: Weighting | None, *parameters: Any) -> Node:
        if is_float(image.dtype) or (valid and not valid.is_bool):
            return convert(self._of_floats(image, valid), self.dtype, truncate=self.truncate)
        if self.dtype == BOOL:
            return self.exact_sum(self.zeroed(image, valid))
        return self._of_integers(image, valid)

    def _of_floats(self, image: Node, valid: Weighting | None) -> Node:
        total = self.float_sum(image, valid)
        if not valid:
            return self._divided(total, total.dtype)
        mean = FloatMean(total.dtype, uniform=False, is_weighted=not valid.is_bool)
        if valid.is_bool and total.dtype == F32 and self.count(image.shape) > 2**24:
            return total.map(mean, *self.counts(image, valid))
        return total.map(OfPair(mean), self.valid_count(valid, total.dtype))

    def _divided(self, total: Node, type: Type, *, rounds: bool = False) -> Node:
        if self.inside_only:
            return total.map(FloatMean(type, uniform=False, rounds=rounds), *self.counts(total))
        count = np.array(self.count(total.shape), type)
        divisors = total.constant(count), total.constant(np.array(1 / count, type))
        return total.map(FloatMean(type, uniform=True, rounds=rounds), *divisors)

    def _of_integers(self, image: Node, valid: Weighting | None) -> Node:
        source, dtype, count = image.dtype, self.dtype, self.count(image.shape)
        pixels, largest = sums.as_numbers(image), max(map(abs, bounds(source))) * count
        accumulator = sum_type(source, count)
        if accumulator is None or largest >= 2**62:
            return self._in_digits(self.zeroed(pixels, valid), self.counts(image, valid))
        type = float_accumulator(source, dtype)
        rounds = largest > 2 ** (53 if type == F64 else 24)
        mean = IntegerMean(pixels.dtype, self.truncate, exact_float(largest))
        if valid:
            total, counted = self._sum_and_count(pixels, valid, largest, accumulator)
            divide = FloatMean(type, uniform=False, rounds=rounds) if is_float(dtype) else mean
            return convert(total.map(OfPair(divide), counted), dtype)
        total, counts = self.add(pixels, self.cval.value, accumulator), self.counts(image)
        if is_float(dtype):
            return convert(self._divided(total, type, rounds=rounds), dtype)
        # An odd count keeps a quotient 1/2n from a half: more than a reciprocal of 2.5 ulp errs.
        mean = replace(mean, is_clear=count % 2 == 1 and not self.inside_only and largest < 2**19)
        if mean.via == F32 and not self.inside_only:
            mean = replace(mean, uniform=True)
            counts.append(total.constant(np.array(1 / count, F32)))
        if accumulator == U16 and mean.uniform:
            short = ShortMean(mean)
            if reciprocal := short.reciprocal(count, largest):
                numbers = (total.constant(np.array(number, U16)) for number in reciprocal)
                return convert(total.map(short, *counts, *numbers), dtype)
        return convert(total.map(mean, *counts), dtype)

    def _in_digits(self, pixels: Node, counts: list[Node]) -> Node:
        if (count := self.count(pixels.shape)) >= 2**32:
            raise ValueError(
                f"size covers {count:,} pixels; a mean of {pixels.dtype} can take 2**32 - 1"
            )
        shifts, (first, *others) = sums.digit_sums(self.add, pixels, int(self.cval.value), count)
        return first.map(Recombine(shifts, self.dtype, self.truncate), *others, *counts)

    def _sum_and_count(
        self, pixels: Node, valid: Weighting, largest: int, accumulator: Type
    ) -> tuple[Node, Node]:
        """Return the valid pixels' sum and count. Where 32 bits hold both, they are one sum."""
        shift, cval = self.count(pixels.shape).bit_length(), int(self.cval.value)
        bits = shift + largest.bit_length() + (pixels.dtype.kind == "i")
        if bits > 32:
            total = self.add(self.zeroed(pixels, valid), cval, accumulator)
            return total, self.valid_count(valid, accumulator)
        tally = Tally(U16 if bits <= 16 else U32, shift)
        border = 0 if self.inside_only else tally.of(cval)
        both = self.add(self.zeroed(pixels.map(tally), valid), border, tally.result)
        type = integer(pixels.dtype.kind, tally.result.itemsize)
        return both.map(TallyPart(type, shift, False)), both.map(TallyPart(type, shift, True))
