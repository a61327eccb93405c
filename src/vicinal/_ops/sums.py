"""Exact sums of integers, which box filters and integrals share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from vicinal._compiler.ir import BOOL, I64, U8, U64, Type
from vicinal._ir.nodes import Node
from vicinal._kernels.numbers import bounds, sum_type
from vicinal._kernels.pointwise.functions import Wrap, convert
from vicinal._kernels.pointwise.wide import Recombine, digits

# Sums an image, in which a constant border has a given value, into a given type.
Adder: TypeAlias = Callable[[Node, int, Type], Node]


def as_numbers(image: Node) -> Node:
    return convert(image, U8) if image.dtype == BOOL else image


def natural_sum_type(type: Type, count: int) -> Type:
    return sum_type(type, count, smallest=4) or (I64 if type.kind == "i" else U64)


def wrapping_sum(add: Adder, image: Node, cval: int, dtype: Type) -> Node:
    """Modulo the size of `dtype`. Only unsigned sums may overflow in a kernel."""
    unsigned = U64 if dtype == I64 else dtype
    total = add(as_numbers(image), cval % (bounds(unsigned)[1] + 1), unsigned)
    return total if unsigned == dtype else total.map(Wrap(dtype))


def exact_sum(add: Adder, image: Node, cval: int, count: int, dtype: Type) -> Node:
    """Sum at most `count` pixels, and convert once. 64-bit pixels wrap in their own type."""
    if accumulator := sum_type(image.dtype, count):
        return convert(add(as_numbers(image), cval, accumulator), dtype)
    if dtype == image.dtype and dtype.itemsize == 8:
        return wrapping_sum(add, image, cval, dtype)
    shifts, (first, *others) = digit_sums(add, image, cval, count)
    return first.map(Recombine(shifts, dtype), *others)


def digit_sums(
    add: Adder, image: Node, cval: int, count: int
) -> tuple[tuple[int, ...], list[Node]]:
    """The sums of each digit of the pixels, and the digits' places."""
    parts = digits(image.dtype, 62 - count.bit_length())
    return tuple(d.shift for d in parts), [add(image.map(d), d.of(cval), I64) for d in parts]
