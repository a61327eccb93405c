"""Pixels as unsigned integers of the same size and order. −0 is below +0, and NaN at the ends."""

from __future__ import annotations

import numpy as np

from vicinal._compiler.ir import BOOL, Type
from vicinal._compiler.language import Value, constant, minimum
from vicinal._kernels.numbers import bounds, integer, is_float, storage
from vicinal._kernels.pointwise.functions import flip_negatives
from vicinal._records import frozen


def key_type(type: Type) -> Type:
    return integer("u", type.itemsize)


def top(type: Type) -> int:
    """The greatest key."""
    return bounds(key_type(type))[1]


def _flipped(bits: Value, type: Type) -> Value:
    """Turn a float's bits into their order, or back again but for the sign bit."""
    if not is_float(type):
        return bits
    return flip_negatives(bits.bitcast(integer("i", type.itemsize))).bitcast(bits.type)


def _sign(type: Type) -> int:
    return 0 if type.kind in "ub" else 1 << (8 * type.itemsize - 1)


def to_key(stored: Value, type: Type) -> Value:
    if type == BOOL:
        return minimum(stored, 1)
    return _flipped(stored.bitcast(key_type(type)), type) ^ _sign(type)


def from_key(key: Value, type: Type) -> Value:
    return _flipped(key ^ _sign(type), type).bitcast(storage(type))


def _magnitude(stored: Value, type: Type) -> tuple[Value, int]:
    """A float's bits without its sign, and those of infinity."""
    infinity = int(np.array(np.inf, type).view(key_type(type)))
    return stored.bitcast(key_type(type)) & (_sign(type) - 1), infinity


def is_number(stored: Value, type: Type, *, is_finite: bool = False) -> Value:
    """Whether a pixel is not NaN, and if asked not infinite either."""
    if not is_float(type):
        return constant(True, BOOL, stored.lanes)
    bits, infinity = _magnitude(stored, type)
    return bits < infinity if is_finite else bits <= infinity


def is_zero(stored: Value, type: Type) -> Value:
    return _magnitude(stored, type)[0].equals(0) if is_float(type) else stored.equals(0)


@frozen
class KeyOf:
    """The key of a pixel."""

    source: Type

    @property
    def result(self) -> Type:
        return key_type(self.source)

    def __call__(self, *values: Value) -> Value:
        return to_key(values[0], self.source)


@frozen
class OfKey:
    """The pixel that has a key."""

    result: Type

    def __call__(self, *values: Value) -> Value:
        return from_key(values[0], self.result)
