"""A sum over a count: exact for integers, and without a division where that is possible."""

from __future__ import annotations

import functools
import operator

import numpy as np

from vicinal._compiler.ir import F32, F64, I32, I64, U16, U32, U64, Type
from vicinal._compiler.language import (
    Value,
    constant,
    fabs,
    fma,
    has_float64,
    maximum,
    reciprocal_of_count,
    select,
)
from vicinal._kernels.numbers import round_small
from vicinal._records import frozen


def product(factors: tuple[Value, ...], type: Type) -> Value:
    result = functools.reduce(operator.mul, factors)
    # A GPU converts a whole word four times as fast.
    return (result.cast(I32) if result.type.itemsize < 4 else result).cast(type)


def divisor(counts: tuple[Value, ...], type: Type) -> Value:
    """Lanes past the end of a row hold a count of 0, and dividing by that would trap."""
    return maximum(product(counts, type), 1)


def _quotient(dividend: Value, count: Value, reciprocal: Value, low: Value | None = None) -> Value:
    """(dividend + low) / count by one Newton step (Markstein 1990): exact where it can be."""
    estimate = dividend * reciprocal
    excess = fma(count, estimate, -dividend)
    return fma(-(excess if low is None else excess - low), reciprocal, estimate)


@frozen
class FloatMean:
    """A sum over a count, as a float.

    With `uniform` the other arguments are the count and its reciprocal, worked out on the host.
    Otherwise they are the counts along each axis.
    """

    result: Type
    uniform: bool
    rounds: bool = False  # the sum is an integer with more bits than `result` holds
    is_weighted: bool = False  # the count is a sum of weights, which need not be whole

    def __call__(self, *values: Value) -> Value:
        total, dividend = values[0], values[0].cast(self.result)
        count = values[1] if self.uniform else product(values[1:], self.result)
        divide = (lambda x: 1.0 / x) if self.is_weighted else reciprocal_of_count
        reciprocal = values[2] if self.uniform else divide(count)
        if total.type.kind == "f":
            quotient = _quotient(dividend, count, reciprocal)
            return select(fabs(dividend) < np.inf, quotient, dividend)
        if not self.rounds:
            return _quotient(dividend, count, reciprocal)
        wide = I64 if total.type.kind == "i" else U64
        low = (total.cast(wide) - dividend.cast(wide)).cast(I64).cast(self.result)
        return _quotient(dividend, count, reciprocal, low)


def exact_float(largest: int) -> Type | None:
    """The float type whose quotients of integers up to `largest` round as the true ones do."""
    return F32 if largest < 2**22 else F64 if largest < 2**51 else None


@frozen
class IntegerMean:
    """An integer sum over the product of the other arguments, rounded exactly.

    With `uniform` those are the count and its reciprocal, for which a GPU would divide at each
    store.
    """

    result: Type  # that of the pixels summed, so the mean fits
    truncate: bool
    via: Type | None  # from `exact_float`: a reciprocal's product vectorises, a division does not
    is_clear: bool = False  # no quotient is so near a half that the reciprocal's error matters
    uniform: bool = False

    def __call__(self, *values: Value) -> Value:
        total = values[0]
        if self.via is None or (self.via == F64 and not has_float64()):
            wide = U64 if total.type.itemsize == 8 else U32
            return self._by_division(total, divisor(values[1:], wide))
        count = values[1].cast(self.via) if self.uniform else product(values[1:], self.via)
        reciprocal = values[2] if self.uniform else reciprocal_of_count(count)
        dividend = _small_to_float(total, self.via)
        if self.is_clear and not self.truncate:
            return round_small(dividend, reciprocal).cast(self.result)
        # A CPU divides vectors exactly. That is quicker where the reciprocal cannot be kept.
        is_varied = count.lanes > 1
        quotient = dividend / count if is_varied else _quotient(dividend, count, reciprocal)
        if self.truncate:
            return quotient.cast(U32 if self.result == U32 else I32).cast(self.result)
        return round_small(quotient).cast(self.result)

    def _by_division(self, total: Value, count: Value) -> Value:
        negative, bits = total < 0, total.cast(count.type)
        magnitude = select(negative, -bits, bits) if total.type.kind == "i" else bits
        quotient = magnitude // count
        if not self.truncate:
            quotient = quotient + rounds_up(quotient, magnitude - quotient * count, count)
        if total.type.kind == "i":
            quotient = select(negative, -quotient, quotient)
        return quotient.cast(self.result)


@frozen
class ShortMean:
    """`mean` of a 16-bit sum, by the high half of a product (Granlund and Montgomery 1994).

    That keeps a vector's lanes narrow. A GPU has none, and is quicker through floats. The
    arguments are those of a uniform `mean`, and then what `reciprocal` gives.
    """

    mean: IntegerMean

    @property
    def result(self) -> Type:
        return self.mean.result

    def reciprocal(self, count: int, largest: int) -> tuple[int, int] | None:
        """A factor and a shift, if they divide every sum up to `largest` exactly."""
        if not (self.mean.truncate or count % 2):  # a tie would have to go to even
            return None
        shift, dividend = count.bit_length() - 1, largest + count // 2
        factor = -(-(1 << 16 + shift) // count)
        excess = factor * count - (1 << 16 + shift)
        is_exact = max(factor, dividend) < 1 << 16 and dividend * excess < 1 << 16 + shift
        return (factor, shift) if is_exact else None

    def __call__(self, *values: Value) -> Value:
        total, count, reciprocal, factor, shift = values
        if total.lanes == 1:
            return self.mean(total, count, reciprocal)
        dividend = total if self.mean.truncate else total + (count >> 1).cast(U16)
        high = (dividend.cast(U32) * factor.splat(total.lanes).cast(U32) >> 16).cast(U16)
        return (high >> shift).cast(self.result)


def rounds_up(quotient: Value, remainder: Value, count: Value) -> Value:
    """1 if an unsigned quotient rounds up to the nearest, ties to even; else 0."""
    return (remainder + (quotient & 1) > count - remainder).cast(quotient.type)


def _small_to_float(value: Value, type: Type) -> Value:
    """The inverse of `round_small`. Before AVX-512, no x86 vector converts 64-bit integers."""
    if value.type.itemsize < 8 or type == F32:
        return value.cast(I32 if type == F32 else value.type).cast(type)
    offset = constant(1.5 * 2**52, F64)
    return (value.cast(I64) + offset.bitcast(I64)).bitcast(F64) - offset
