"""Pixel types, and the one way in which each converts to another."""

from __future__ import annotations

import functools

import numpy as np

from vicinal._compiler.ir import BOOL, F32, F64, I32, U8, U16, U32, Type
from vicinal._compiler.language import (
    Value,
    constant,
    fabs,
    fma,
    is_for_gpu,
    maximum,
    minimum,
    nearest_byte,
    rint,
    select,
)


def is_float(type: Type) -> bool:
    return type.kind == "f" or (type.kind == "V" and type.name == "bfloat16")  # names are slow


def is_half(type: Type) -> bool:
    return is_float(type) and type.itemsize == 2


def storage(type: Type) -> Type:
    """The machine type whose bits stand for a pixel of `type`."""
    return U8 if type == BOOL else U16 if is_half(type) else type


def integer(kind: str, size: int) -> Type:
    return np.dtype(f"{kind}{size}")


@functools.cache
def bounds(type: Type) -> tuple[int, int]:
    return (0, 1) if type == BOOL else (int(np.iinfo(type).min), int(np.iinfo(type).max))


def sum_type(type: Type, count: int, smallest: int = 2) -> Type | None:
    """The narrowest integer type that no sum of `count` pixels overflows, if there is one."""
    low, high = bounds(type)
    for size in (2, 4, 8):
        candidate = integer("i" if low else "u", size)
        least, most = bounds(candidate)
        if size >= smallest and least <= low * count and high * count <= most:
            return candidate
    return None


def float_accumulator(source: Type, result: Type) -> Type:
    return F32 if (source.itemsize <= 2 or source == F32) and result != F64 else F64


def register_type(type: Type) -> Type:
    """Return a type of at least 32 bits, which is what a GPU computes in."""
    return type if type.itemsize >= 4 else integer(type.kind, 4)


def decode(value: Value, type: Type) -> Value:
    """A stored pixel as a number to compute with."""
    if type == BOOL:
        return minimum(value, 1) if value.truth is None else value
    if type.name == "bfloat16":
        return (value.cast(U32) << 16).bitcast(F32)
    return _from_float16(value.cast(U32)) if is_half(type) else value


def encode(value: Value, type: Type, *, truncate: bool = False) -> Value:
    """A number as a stored pixel: rounded once, ties to even, saturating; NaN is integer 0."""
    if type == BOOL:
        return value.differs(0).cast(U8)
    if is_half(type):
        single = _to_odd_float32(value)
        return (_to_bfloat16(single) if type.name == "bfloat16" else _to_float16(single)).cast(U16)
    if type.kind == "f":
        return value.cast(type)
    if value.type.kind == "f":
        return _float_to_integer(value, type, truncate)
    (low, high), (least, most) = bounds(value.type), bounds(type)
    value = maximum(value, least) if low < least else value
    return (minimum(value, most) if high > most else value).cast(type)


def encode_signed(negative: Value, magnitude: Value, type: Type) -> Value:
    """`encode` for a number that only a sign and an unsigned magnitude can hold."""
    if type == BOOL:
        return encode(magnitude, type)
    if is_float(type):
        number = _to_odd_float32(magnitude) if is_half(type) else magnitude.cast(type)
        return encode(select(negative, -number, number), type)
    if type.kind == "u":
        return select(negative, 0, encode(magnitude, type))
    magnitude, most = encode(magnitude, integer("u", type.itemsize)), bounds(type)[1]
    return select(negative, -minimum(magnitude, most + 1), minimum(magnitude, most)).cast(type)


def _float_to_integer(value: Value, type: Type, truncate: bool) -> Value:
    if (value.type, type) == (F32, U8) and not truncate and is_for_gpu():
        return nearest_byte(value)
    least, most = bounds(type)
    if least:
        value = select(value.equals(value), value, 0.0)
    value = select(value > least, value, least)  # NaN fails the comparison
    if 8 * type.itemsize > np.finfo(value.type).nmant:  # `most` is not a float, but `most + 1` is
        fits = value < most + 1
        value = select(fits, value, 0.0)
        return select(fits, (value if truncate else rint(value)).cast(type), most)
    value = select(value < most, value, most)
    if truncate:
        return value.cast(I32 if type.itemsize < 4 else type).cast(type)
    return round_small(value).cast(type)


def round_small(value: Value, scale: Value | None = None) -> Value:
    """Round a float, or its product, that is well inside its integer range.

    Adding 1.5·2^mantissa leaves the integer in the sum's low bits, and only those count. GPUs add
    four times as fast as they convert.
    """
    offset = 1.5 * (1 << np.finfo(value.type).nmant)
    total = value + offset if scale is None else fma(value, scale, offset)
    return total.bitcast(integer("u", value.type.itemsize))


def _to_odd_float32(value: Value) -> Value:
    """Round to odd, so that rounding again to 16 bits equals rounding once."""
    if value.type == F64:
        single = value.cast(F32)
        back, bits = single.cast(F64), single.bitcast(U32)
        bits = select(fabs(back) > fabs(value), bits - 1, bits)
        return select(back.differs(value), bits | 1, bits).bitcast(F32)
    if value.type.kind != "f":
        for dropped in range(8, 8 * value.type.itemsize - 16, 8):
            low = (1 << dropped) - 1
            large = fabs(value.cast(F32)) >= 2.0 ** (16 + dropped)
            odd = (value | ((value & low) + low) | low) ^ low
            value = select(large, odd, value)
    return value.cast(F32)


# float16 by hand: a processor without the instruction would call a runtime that is not linked.
_REBIAS = (127 - 15) << 23
_INFINITY = 0x7F800000


def _from_float16(bits: Value) -> Value:
    magnitude = bits & 0x7FFF
    normal = (magnitude << 13) + select(magnitude >= 0x7C00, constant(2 * _REBIAS, U32), _REBIAS)
    subnormal = (magnitude.cast(I32).cast(F32) * 2.0**-24).bitcast(U32)
    return (select(magnitude < 0x400, subnormal, normal) | ((bits & 0x8000) << 16)).bitcast(F32)


def _to_float16(value: Value) -> Value:
    magnitude = fabs(value).bitcast(U32)
    normal = (magnitude - _REBIAS + 0xFFF + ((magnitude >> 13) & 1)) >> 13
    subnormal = (fabs(value) + 0.5).bitcast(U32) & 0x7FF  # 0.5 has the spacing of the subnormals
    half = select(fabs(value) < 2.0**-14, subnormal, minimum(normal, 0x7C00))
    return select(magnitude > _INFINITY, 0x7E00, half) | ((value.bitcast(U32) >> 16) & 0x8000)


def _to_bfloat16(value: Value) -> Value:
    bits = value.bitcast(U32)
    return select(value.differs(value), 0x7FC0, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16)
