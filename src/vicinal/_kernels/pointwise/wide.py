"""Exact integer results that need more than 64 bits on the way.

Filters are linear, so a wide one is several ordinary ones over digits of the pixels and of the
weights. `Recombine` adds those up in 32-bit limbs, and converts the total once.
"""

from __future__ import annotations

from collections.abc import Sequence

from vicinal._compiler.ir import BOOL, F32, F64, I64, U64, Type
from vicinal._compiler.language import Value, constant, maximum, minimum, select
from vicinal._kernels.numbers import encode, encode_signed, is_float, is_half
from vicinal._kernels.pointwise.means import divisor, rounds_up
from vicinal._records import frozen

LIMB = 32
_MASK = 2**LIMB - 1
_FRACTION_LIMBS = 3  # the least mean is 2^-32, and float64 wants 55 bits of it


@frozen
class Digit:
    """`width` bits of an integer from bit `shift`; the top digit has no width, and the sign."""

    shift: int
    width: int | None
    result: Type = I64

    def __call__(self, *values: Value) -> Value:
        digit = (values[0] >> self.shift).cast(I64)
        return digit if self.width is None else digit & (2**self.width - 1)

    def of(self, number: int) -> int:
        return (
            number >> self.shift if self.width is None else (number >> self.shift) % 2**self.width
        )


def digits(type: Type, width: int) -> list[Digit]:
    bits = 8 * type.itemsize
    return [Digit(s, width if s + width < bits else None) for s in range(0, bits, width)]


@frozen
class Recombine:
    """Σ termᵢ·2^shiftᵢ, over the product of any further arguments, which is below 2³²."""

    shifts: tuple[int, ...]
    result: Type
    truncate: bool = False

    def __call__(self, *values: Value) -> Value:
        terms, counts = values[: len(self.shifts)], values[len(self.shifts) :]
        negative, limbs = magnitude(terms, self.shifts)
        zero = constant(0, U64)
        fraction = (
            _FRACTION_LIMBS if counts and (is_float(self.result) or self.result == BOOL) else 0
        )
        remainder = carry = zero
        if counts:
            count = divisor(counts, U64)
            limbs, remainder = _divide([zero] * fraction + limbs, count)
            carry = zero if self.truncate else rounds_up(limbs[0], remainder, count)
        if is_float(self.result) or self.result == BOOL:
            number = _to_float(limbs, remainder, 2.0 ** (-LIMB * fraction), self.result)
            return encode(select(negative, -number, number), self.result)
        size = (limbs[0] | (limbs[1] << LIMB)) + carry  # a mean cannot overflow
        for limb in limbs[2:]:
            size = select(limb.differs(0), 2**64 - 1, size)
        return encode_signed(negative, size, self.result)


@frozen
class Half:
    """The lower or upper half of a 64-bit range, centred on zero, with room to add heights.

    Pixels from the other half are clamped, but beyond a margin: so a minimum or maximum of x + w
    is exact if it falls in this half, and else does not fall in it.
    """

    source: Type
    is_upper: bool
    result: Type = I64
    MARGIN = 2**59

    def __call__(self, *values: Value) -> Value:
        x = (values[0] ^ 2**63 if self.source == U64 else values[0]).bitcast(I64)
        return (
            maximum(x, -self.MARGIN) - 2**62 if self.is_upper else minimum(x, self.MARGIN) + 2**62
        )

    def of(self, number: int) -> int:
        x = number - 2**63 * (self.source == U64)
        return max(x, -self.MARGIN) - 2**62 if self.is_upper else min(x, self.MARGIN) + 2**62


@frozen
class JoinHalves:
    source: Type
    result: Type

    def __call__(self, *values: Value) -> Value:
        lower, upper = values
        is_lower = lower < 2**62
        quarters = select(is_lower, constant(-1, I64), 1) + 2 * (self.source == U64)
        return Recombine((0, 62), self.result)(select(is_lower, lower, upper), quarters)


def magnitude(terms: Sequence[Value], shifts: tuple[int, ...]) -> tuple[Value, list[Value]]:
    """Whether the total is negative, and the limbs of its magnitude, lowest first."""
    sums = [constant(0, I64)] * (max(shifts) // LIMB + 3)
    for term, shift in zip(terms, shifts, strict=True):
        place, rest = divmod(shift, LIMB)
        for step, half in enumerate((term & _MASK, term >> LIMB)):
            part = half * 2**rest
            sums[place + step] += part & _MASK
            sums[place + step + 1] += part >> LIMB
    negative = _carried(sums)[-1] < 0
    limbs = _carried([select(negative, -total, total) for total in sums])
    return negative, [limb.cast(U64) for limb in limbs]


def _carried(sums: list[Value]) -> list[Value]:
    limbs, carry = [], constant(0, I64)
    for total in sums:
        limbs.append((total + carry) & _MASK)
        carry = (total + carry) >> LIMB
    return [*limbs, carry]


def _divide(limbs: list[Value], count: Value) -> tuple[list[Value], Value]:
    quotient, remainder = [], constant(0, U64)
    for limb in reversed(limbs):
        dividend = (remainder << LIMB) | limb
        quotient.append(dividend // count)
        remainder = dividend - quotient[-1] * count
    return quotient[::-1], remainder


def _to_float(limbs: list[Value], remainder: Value, unit: float, result: Type) -> Value:
    """Shift bytes in until there are enough; after that, only note whether any bit is set."""
    type = F64 if result == F64 else F32
    enough = 2**16 if is_half(result) else 2**56  # 24 bits reach float32 without a rounding
    top, scale = constant(0, U64), constant(unit, type)
    for limb in reversed(limbs):
        for shift in (24, 16, 8, 0):
            byte, full = (limb >> shift) & 255, top >= enough
            top = select(full, top | byte.differs(0).cast(U64), (top << 8) | byte)
            scale = select(full, scale * 256.0, scale)
    return (top | remainder.differs(0).cast(U64)).cast(type) * scale
