"""Sums and means over a box."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from vicinal._compiler.ir import BOOL, F64, I32, I64, U16, Type
from vicinal._ir.nodes import Node
from vicinal._kernels.numbers import bounds, float_accumulator, is_float, sum_type
from vicinal._kernels.pointwise.functions import convert
from vicinal._kernels.pointwise.means import FloatMean, IntegerMean, ShortMean, exact_float
from vicinal._kernels.pointwise.wide import Recombine
from vicinal._kernels.reduction.node import Reduce
from vicinal._ops import sums
from vicinal._ops.graph import WindowOp
from vicinal._ops.numbers import Cval


@dataclass(frozen=True)
class BoxOp(WindowOp):
    """An operation made of sums over a box."""

    cval: Cval
    inside_only: bool  # pixels past the edge do not count

    def count(self, shape: tuple[int, ...]) -> int:
        """The most pixels that one output sums, in an image of this shape."""
        sides = zip(self.window.axes, self.window.shape, strict=True)
        return math.prod(
            int(min(side, max(shape[axis], 1))) if self.inside_only else side
            for axis, side in sides
        )

    def add(self, image: Node, cval: float, dtype: Type) -> Node:
        return Reduce.of("sum", image, self.window, cval, dtype)

    def float_sum(self, image: Node) -> Node:
        accumulator = float_accumulator(image.dtype, self.dtype)
        return self.add(convert(image, accumulator), self.cval.value, accumulator)

    def exact_sum(self, image: Node) -> Node:
        cval, count = int(self.cval.value), self.count(image.shape)
        return sums.exact_sum(self.add, image, cval, count, self.dtype)

    def counts(self, image: Node) -> list[Node]:
        """Factors of the number of pixels that each output sums."""
        count, window = self.count(image.shape), self.window
        type = I32 if count < 2**31 else I64
        if not self.inside_only:
            return [image.constant(np.array(count, type))]
        factors = []
        for axis, side, offset in zip(window.axes, window.shape, window.offsets, strict=True):
            length = int(image.shape[axis])
            starts = np.arange(length) + offset
            inside = (starts + side).clip(max=length) - starts.clip(min=0)
            shape = [length if other == axis else 1 for other in range(len(image.shape))]
            factors.append(image.constant(inside.astype(type).reshape(shape)))
        return factors


class BoxSum(BoxOp):
    def lower(self, *operands: Any) -> Node:
        (image,) = operands
        if is_float(image.dtype):
            return convert(self.float_sum(image), self.dtype)
        return self.exact_sum(image)


@dataclass(frozen=True)
class BoxMean(BoxOp):
    truncate: bool  # an integer result, instead of rounding it

    def lower(self, *operands: Any) -> Node:
        (image,) = operands
        if is_float(image.dtype):
            total = self.float_sum(image)
            return convert(self._divided(total, total.dtype), self.dtype, truncate=self.truncate)
        return self.exact_sum(image) if self.dtype == BOOL else self._of_integers(image)

    def _divided(self, total: Node, type: Type, *, rounds: bool = False) -> Node:
        if self.inside_only:
            return total.map(FloatMean(type, uniform=False, rounds=rounds), *self.counts(total))
        count = np.array(self.count(total.shape), type)
        divisors = total.constant(count), total.constant(np.array(1 / count, type))
        return total.map(FloatMean(type, uniform=True, rounds=rounds), *divisors)

    def _of_integers(self, image: Node) -> Node:
        source, dtype, count = image.dtype, self.dtype, self.count(image.shape)
        pixels, largest = sums.as_numbers(image), max(map(abs, bounds(source))) * count
        accumulator, counts = sum_type(source, count), self.counts(image)
        if accumulator is None or largest >= 2**62:
            if count >= 2**32:
                raise ValueError(
                    f"size covers {count:,} pixels; a mean of {source} can take 2**32 - 1"
                )
            shifts, (first, *others) = sums.digit_sums(
                self.add, pixels, int(self.cval.value), count
            )
            return first.map(Recombine(shifts, dtype, self.truncate), *others, *counts)
        total = self.add(pixels, self.cval.value, accumulator)
        if is_float(dtype):
            type = float_accumulator(source, dtype)
            rounds = largest > 2 ** (53 if type == F64 else 24)
            return convert(self._divided(total, type, rounds=rounds), dtype)
        # An odd count keeps a quotient 1/2n from a half: more than a reciprocal of 2.5 ulp errs.
        is_clear = count % 2 == 1 and not self.inside_only and largest < 2**19
        mean = IntegerMean(pixels.dtype, self.truncate, exact_float(largest), is_clear)
        if accumulator == U16 and not self.inside_only:
            short = ShortMean(mean)
            if reciprocal := short.reciprocal(count, largest):
                numbers = (total.constant(np.array(number, U16)) for number in reciprocal)
                return convert(total.map(short, *counts, *numbers), dtype)
        return convert(total.map(mean, *counts), dtype)
