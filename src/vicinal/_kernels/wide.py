"""Exact integer results that need more than 64 bits on the way.

Filters are linear, so a wide one is several ordinary ones over digits of the pixels and of the
weights. `Recombine` adds those up in 32-bit limbs, and converts the total once.
"""

from __future__ import annotations

from dataclasses import dataclass

from vicinal._compiler.ir import BOOL, F32, F64, I64, U64, Type
from vicinal._compiler.language import Value, constant, select
from vicinal._kernels.numbers import encode, encode_signed, is_float, is_half
from vicinal._kernels.pointwise import divisor, rounds_up

_LIMB = 32
_MASK = 2**_LIMB - 1
_FRACTION_LIMBS = 3  # the least mean is 2^-32, and float64 wants 55 bits of it


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class Recombine:
    """Σ termᵢ·2^shiftᵢ, over the product of any further arguments, which is below 2³²."""

    shifts: tuple[int, ...]
    result: Type
    truncate: bool = False

    def __call__(self, *values: Value) -> Value:
        terms, counts = values[: len(self.shifts)], values[len(self.shifts) :]
        negative, limbs = _magnitude(terms, self.shifts)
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
            number = _to_float(limbs, remainder, 2.0 ** (-_LIMB * fraction), self.result)
            return encode(select(negative, -number, number), self.result)
        magnitude = (limbs[0] | (limbs[1] << _LIMB)) + carry  # a mean cannot overflow
        for limb in limbs[2:]:
            magnitude = select(limb.differs(0), 2**64 - 1, magnitude)
        return encode_signed(negative, magnitude, self.result)


def _magnitude(terms: tuple[Value, ...], shifts: tuple[int, ...]) -> tuple[Value, list[Value]]:
    """Whether the total is negative, and the limbs of its magnitude, lowest first."""
    sums = [constant(0, I64)] * (max(shifts) // _LIMB + 3)
    for term, shift in zip(terms, shifts, strict=True):
        place, rest = divmod(shift, _LIMB)
        for step, half in enumerate((term & _MASK, term >> _LIMB)):
            part = half * 2**rest
            sums[place + step] += part & _MASK
            sums[place + step + 1] += part >> _LIMB
    negative = _carried(sums)[-1] < 0
    limbs = _carried([select(negative, -total, total) for total in sums])
    return negative, [limb.cast(U64) for limb in limbs]


def _carried(sums: list[Value]) -> list[Value]:
    limbs, carry = [], constant(0, I64)
    for total in sums:
        limbs.append((total + carry) & _MASK)
        carry = (total + carry) >> _LIMB
    return [*limbs, carry]


def _divide(limbs: list[Value], count: Value) -> tuple[list[Value], Value]:
    quotient, remainder = [], constant(0, U64)
    for limb in reversed(limbs):
        dividend = (remainder << _LIMB) | limb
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
