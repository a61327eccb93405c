"""Sums and means over a box."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._compiler.ir import BOOL, F32, F64, I32, I64, U16, Type
from vicinal._filters import sums
from vicinal._filters.eager import Filter
from vicinal._filters.keywords import Call, Mode, PerAxis, WindowKeywords
from vicinal._filters.weighing import smooth_type
from vicinal._graph.nodes import Node
from vicinal._graph.regions import Window
from vicinal._kernels.means import FloatMean, IntegerMean, ShortMean, exact_float
from vicinal._kernels.numbers import bounds, float_accumulator, is_float, is_half, sum_type
from vicinal._kernels.recipes import Footprint
from vicinal._kernels.wide import Recombine


def box_sum(image: ArrayLike, size: PerAxis, **keywords: Unpack[WindowKeywords]) -> Any:
    """The sum over a box, which costs little more when it is large.

    Integers and bool sum exactly: into 32 bits if those cannot overflow, else into 64. A 16-bit
    float sums into float32. Takes the shared keywords; `mode` is "reflect" unless given.

    >>> vc.box_sum(np.uint8([200, 100, 50]), 3, mode="constant")
    array([300, 350, 150], dtype=uint32)
    """
    return _SUM(image, (size,), keywords)


def box_mean(
    image: ArrayLike,
    size: PerAxis,
    *,
    rounding: Literal["nearest", "trunc"] = "nearest",
    **keywords: Unpack[WindowKeywords],
) -> Any:
    """The sum over a box, divided once.

    An integer result is exact: rounded to nearest with ties to even, or toward zero with
    `rounding="trunc"`. Takes the shared keywords; `mode` is "reflect" unless given, and "ignore"
    divides by the pixels inside the image.

    >>> vc.box_mean(np.int32([-7, 0, 9]), 2, anchor=0, mode="constant", rounding="trunc")
    array([-3,  4,  4], dtype=int32)
    """
    return _MEAN(image, (size, rounding), keywords)


@dataclass(frozen=True)
class SlidingBox:
    image: Node
    window: Window
    cval: float
    inside_only: bool

    @classmethod
    def of(cls, call: Call, size: Any, default: Mode = "reflect") -> SlidingBox:
        mode, cval = call.mode(default), call.cval
        window = call.window(*call.size(size, "size"), mode)
        nothing = -0.0 if is_float(call.image.dtype) else 0
        return cls(call.image, window, cval if mode == "constant" else nothing, mode == "ignore")

    @property
    def count(self) -> int:
        """The most pixels that one output sums."""
        sides = zip(self.window.axes, self.window.shape, strict=True)
        return math.prod(
            min(side, max(self.image.shape[axis], 1)) if self.inside_only else side
            for axis, side in sides
        )

    def add(self, image: Node, cval: float, dtype: Type) -> Node:
        return image.fold("sum", self.window, Footprint(self.window.shape), cval, dtype)

    def float_sum(self, result: Type) -> Node:
        accumulator = float_accumulator(self.image.dtype, result)
        return self.add(self.image.convert(accumulator), self.cval, accumulator)

    def counts(self) -> list[Node]:
        """Factors of the number of pixels that each output sums."""
        image, window, type = self.image, self.window, I32 if self.count < 2**31 else I64
        if not self.inside_only:
            return [image.constant(np.array(self.count, type))]
        factors = []
        for axis, side, offset in zip(window.axes, window.shape, window.offsets, strict=True):
            length = image.shape[axis]
            starts = np.arange(length) + offset
            inside = (starts + side).clip(max=length) - starts.clip(min=0)
            shape = [length if other == axis else 1 for other in range(len(image.shape))]
            factors.append(image.constant(inside.astype(type).reshape(shape)))
        return factors

    def float_mean(self, total: Node, type: Type, *, rounds: bool = False) -> Node:
        if self.inside_only:
            return total.map(FloatMean(type, uniform=False, rounds=rounds), *self.counts())
        count = np.array(self.count, type)
        divisors = total.constant(count), total.constant(np.array(1 / count, type))
        return total.map(FloatMean(type, uniform=True, rounds=rounds), *divisors)


def sum_of(call: Call, size: Any) -> Node:
    box, source = SlidingBox.of(call, size), call.image.dtype
    if is_float(source):
        dtype = call.dtype(F32 if is_half(source) else source)
        return box.float_sum(dtype).convert(dtype)
    dtype = call.dtype(sums.natural_sum_type(source, box.count))
    return sums.exact_sum(box.add, call.image, int(box.cval), box.count, dtype)


def mean_of(call: Call, size: Any, rounding: Any) -> Node:
    if not isinstance(rounding, str) or rounding not in ("nearest", "trunc"):
        raise ValueError(f'rounding must be "nearest" or "trunc", not {rounding!r}')
    box, source, truncate = SlidingBox.of(call, size), call.image.dtype, rounding == "trunc"
    dtype = call.dtype(smooth_type(source))
    if is_float(source):
        total = box.float_sum(dtype)
        return box.float_mean(total, total.dtype).convert(dtype, truncate=truncate)
    if dtype == BOOL:
        return sums.exact_sum(box.add, call.image, int(box.cval), box.count, dtype)
    return integer_mean(box, dtype, truncate)


def integer_mean(box: SlidingBox, dtype: Type, truncate: bool) -> Node:
    source, pixels = box.image.dtype, sums.as_numbers(box.image)
    largest = max(map(abs, bounds(source))) * box.count
    accumulator = sum_type(source, box.count)
    if accumulator is None or largest >= 2**62:
        if box.count >= 2**32:
            raise ValueError(
                f"size covers {box.count:,} pixels; a mean of {source} can take 2**32 - 1"
            )
        shifts, (first, *others) = sums.digit_sums(box.add, pixels, int(box.cval), box.count)
        return first.map(Recombine(shifts, dtype, truncate), *others, *box.counts())
    total = box.add(pixels, box.cval, accumulator)
    if is_float(dtype):
        type = float_accumulator(source, dtype)
        rounds = largest > 2 ** (53 if type == F64 else 24)
        return box.float_mean(total, type, rounds=rounds).convert(dtype)
    # An odd count keeps a quotient 1/2n from a half: more than a reciprocal 2.5 ulp off can err.
    is_clear = box.count % 2 == 1 and not box.inside_only and largest < 2**19
    mean = IntegerMean(pixels.dtype, truncate, exact_float(largest), is_clear)
    if accumulator == U16 and not box.inside_only:
        short = ShortMean(mean)
        if reciprocal := short.reciprocal(box.count, largest):
            numbers = (total.constant(np.array(number, U16)) for number in reciprocal)
            return total.map(short, *box.counts(), *numbers).convert(dtype)
    return total.map(mean, *box.counts()).convert(dtype)


_SUM, _MEAN = Filter("box_sum", "size", sum_of), Filter("box_mean", "size", mean_of)
