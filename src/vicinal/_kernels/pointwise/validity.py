"""Functions of single pixels that find missing ones, leave them out, and make up for them."""

from __future__ import annotations

import numpy as np

from vicinal._compiler.ir import BOOL, I32, I64, U8, Type
from vicinal._compiler.language import Value, clamp, constant, fabs, maximum, select
from vicinal._ir.nodes import Pointwise
from vicinal._kernels.numbers import decode, integer, storage
from vicinal._records import frozen

NEAR = 2.0**-22  # to GDAL, two floats are equal if they differ by less than this share of their sum


@frozen
class Pixel:
    """A constant of a pixel type. Its bits tell −0 from 0, and make NaN equal itself."""

    type: Type
    bits: bytes

    @classmethod
    def of(cls, number: float, type: Type) -> Pixel:
        return cls(type, np.array(number, type).tobytes())

    @property
    def is_nan(self) -> bool:
        return bool(np.isnan(np.frombuffer(self.bits, self.type)[0]))

    def stored(self) -> Value:
        return constant(np.frombuffer(self.bits, storage(self.type))[0], storage(self.type))


@frozen
class IsValid:
    """Whether a pixel is neither the no-data value nor NaN. Without a value, every one is valid."""

    nodata: Pixel | None
    is_loose: bool = False  # a float that is `NEAR` the value is missing too
    result: Type = BOOL

    def __call__(self, *values: Value) -> Value:
        if (nodata := self.nodata) is None:
            return constant(1, U8, values[0].lanes)
        x = decode(values[0], nodata.type)
        if nodata.is_nan:
            return x.equals(x).cast(U8)
        value = decode(nodata.stored(), nodata.type)
        is_valid = (x < value) | (x > value) if x.type.kind == "f" else x.differs(value)
        if self.is_loose:
            is_valid &= fabs(x - value) >= fabs(x + value) * NEAR
        return is_valid.cast(U8)


class Load:
    """A function of an image and its validity, which is fused into each prologue that reads it."""


@frozen
class IsValidNumber(Load):
    """Whether a float is valid by a mask, and is not NaN either."""

    source: Type
    result: Type = BOOL

    def __call__(self, *values: Value) -> Value:
        x = decode(values[0], self.source)
        return (x.equals(x) & values[1].differs(0)).cast(U8)


@frozen
class Substitute(Load):
    """The pixel where it is valid, and else a constant."""

    value: Pixel

    @property
    def result(self) -> Type:
        return self.value.type

    def __call__(self, *values: Value) -> Value:
        return select(values[1].differs(0), values[0], self.value.stored())


@frozen
class Premultiply(Load):
    """A float times its weight. Under a weight of 0, even a NaN gives 0."""

    result: Type

    def __call__(self, *values: Value) -> Value:
        return select(values[1].differs(0), values[0] * values[1], 0.0)


@frozen
class Indicator:
    """Validity as the number 0 or 1. It is a choice, which a GPU makes faster than it converts."""

    result: Type

    def __call__(self, *values: Value) -> Value:
        return select(values[0].differs(0), constant(1, self.result), 0)


@frozen
class OfPair:
    """A function whose first two arguments come from one stencil, applied to two images.

    A single kernel then does both: see `Fusion`.
    """

    function: Pointwise

    @property
    def result(self) -> Type:
        return self.function.result

    def __call__(self, *values: Value) -> Value:
        return self.function(*values)


@frozen
class Renormalise:
    """A weighted sum as if nothing were missing, from it, its valid weight and all the weight.

    This is normalised convolution (Knutsson and Westin 1993). A full window keeps its sum's bits.
    """

    result: Type
    is_exact: bool = False  # the product of the sum and all the weight never rounds

    def __call__(self, *values: Value) -> Value:
        total, valid, whole = (value.cast(self.result) for value in values)
        scaled = total * whole / valid if self.is_exact else total / valid * whole
        return select(valid.equals(whole), total, scaled)


@frozen
class Tally:
    """An integer shifted above a 1, so that a sum of them also counts them. It wraps."""

    result: Type
    shift: int

    def __call__(self, *values: Value) -> Value:
        return (values[0].cast(self.result) << self.shift) | 1

    def of(self, number: int) -> int:
        return (number << self.shift | 1) % (1 << 8 * self.result.itemsize)


@frozen
class TallyPart:
    """The count in a sum of `Tally`, or the sum of the integers."""

    result: Type
    shift: int
    is_count: bool

    def __call__(self, *values: Value) -> Value:
        total = values[0].bitcast(self.result)
        return total & (2**self.shift - 1) if self.is_count else total >> self.shift


@frozen
class RankAmong:
    """The rank to take of n valid cells: ⌊n·factor/2^shift⌋ + offset, within 0 and n − 1."""

    factor: int
    shift: int
    offset: int
    cells: int
    rank: int  # if all of them are valid

    @property
    def result(self) -> Type:
        return integer("u", 1 if self.cells <= 2**8 else 4)

    def __call__(self, *values: Value) -> Value:
        n = values[0].cast(I32 if self.cells * self.factor < 2**31 else I64)
        rank = clamp((n * self.factor >> self.shift) + self.offset, 0, maximum(n - 1, 0))
        return select(n.equals(self.cells), self.rank, rank).cast(self.result)
