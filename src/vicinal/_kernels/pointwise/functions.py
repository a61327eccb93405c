"""Functions of single pixels. They fuse into the prologue or the epilogue of a kernel."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from vicinal._compiler.ir import BOOL, F32, F64, Instruction, Type
from vicinal._compiler.language import (
    Value,
    Variable,
    buffer,
    constant,
    fma,
    maximum,
    minimum,
    pair_maximum,
    pair_minimum,
    parameter,
    select,
    trace,
)
from vicinal._ir.nodes import Map, Node, Pointwise
from vicinal._kernels.numbers import (
    bounds,
    decode,
    encode,
    encode_signed,
    integer,
    is_float,
    register_type,
    storage,
)
from vicinal._records import frozen

LONGEST_FUSED = 120  # instructions; a register block has a copy for each output, to be compiled


@functools.lru_cache(maxsize=1024)
def instructions(function: Pointwise, arguments: tuple[Type, ...]) -> int:
    """Count a function's instructions. A loop, or a call of a library, counts as many."""

    def write() -> None:
        value = function(*(parameter(f"x{i}", storage(t)) for i, t in enumerate(arguments)))
        buffer("result", value.type, writable=True).store(value)

    body = trace(write, "trial", 1, has_float64=True).body
    return sum(1 if isinstance(s, Instruction) and s.op != "math" else LONGEST_FUSED for s in body)


def length(node: Map) -> int:
    """The instructions of a map's function."""
    return instructions(node.function, tuple(each.dtype for each in node.inputs))


def is_long(node: Map) -> bool:
    """Whether a map is too long to be unrolled beside a stencil."""
    return length(node) > LONGEST_FUSED


def convert(image: Node, dtype: Type, *, truncate: bool = False) -> Node:
    """Convert an image: rounded to nearest unless it is to `truncate`, and saturated."""
    return image if dtype == image.dtype else image.map(Convert(image.dtype, dtype, truncate))


# "all" and "any" go bit by bit, and the last two by the halves of a word.
Operation: TypeAlias = Literal["sum", "min", "max", "all", "any", "pair_min", "pair_max"]

_COMBINE: dict[Operation, Callable[[Value, Value], Value]] = {
    "sum": operator.add,
    "min": minimum,
    "max": maximum,
    "all": operator.and_,
    "any": operator.or_,
    "pair_min": pair_minimum,
    "pair_max": pair_maximum,
}


# A mask's pixels are true if they are not 0. Until they are packed, they are reduced as bytes.
BYTEWISE: dict[Operation, Operation] = {"all": "min", "any": "max"}


def combine(operation: Operation, a: Value, b: Value) -> Value:
    return _COMBINE[operation](a, b)


def identity(operation: Operation, type: Type) -> int | float:
    if operation == "sum":
        return -0.0 if type.kind == "f" else 0  # +0 would turn a sum of −0 into +0
    return bounds(type)[operation in ("min", "all", "pair_min")]


def accumulators(name: str, count: int, operation: Operation, type: Type) -> list[Variable]:
    """Empty totals in a GPU thread's registers."""
    start = constant(identity(operation, type), register_type(type))
    return [Variable(name, start) for _ in range(count)]


@frozen
class Combine:
    operation: Operation
    result: Type

    def __call__(self, *values: Value) -> Value:
        return combine(self.operation, *values)


@frozen
class Convert:
    source: Type
    result: Type
    truncate: bool = False

    def __call__(self, *values: Value) -> Value:
        if self.source == self.result:
            return values[0]
        return encode(decode(values[0], self.source), self.result, truncate=self.truncate)


@frozen
class Wrap:
    """An integer modulo the size of another integer type."""

    result: Type

    def __call__(self, *values: Value) -> Value:
        return values[0].cast(self.result)


def flip_negatives(bits: Value) -> Value:
    return bits ^ ((bits >> (8 * bits.type.itemsize - 1)) & bounds(bits.type)[1])


@frozen
class ToKey:
    """A float as an integer of the same order, so that min and max agree on every device.

    −0 is below +0, and NaN becomes the key that wins under `operation`.
    """

    source: Type
    operation: Operation

    @property
    def result(self) -> Type:
        return integer("i", self.source.itemsize)

    def _bits(self, number: float) -> int:
        return int(np.array(number, self.source).view(self.result))

    def __call__(self, *values: Value) -> Value:
        bits, limits = values[0].bitcast(self.result), bounds(self.result)
        is_nan = (bits & limits[1]) > self._bits(np.inf)
        return select(is_nan, limits[self.operation == "max"], flip_negatives(bits))

    def of(self, number: float) -> int:
        """The key of a constant."""
        bits, limits = self._bits(number), bounds(self.result)
        if np.isnan(number):
            return limits[self.operation == "max"]
        return bits ^ limits[1] if bits < 0 else bits


@frozen
class FromKey:
    result: Type

    def __call__(self, *values: Value) -> Value:
        return flip_negatives(values[0]).bitcast(storage(self.result))


@frozen
class Difference:
    """a − b, exact and then saturated. For bool it is a & ~b."""

    source: Type
    result: Type

    def __call__(self, *values: Value) -> Value:
        a, b = (decode(value, self.source) for value in values)
        if self.source == BOOL:
            return encode(a & (b ^ 1), self.result)
        if is_float(self.source):
            type = F64 if F64 in (self.source, self.result) else F32
            return encode(a.cast(type) - b.cast(type), self.result)
        unsigned = integer("u", self.source.itemsize)
        magnitude = maximum(a, b).cast(unsigned) - minimum(a, b).cast(unsigned)
        return encode_signed(a < b, magnitude, self.result)


@frozen
class Sharpen:
    """x + amount·(x − blurred), of the arguments blurred, x and amount."""

    source: Type
    result: Type

    def __call__(self, *values: Value) -> Value:
        blurred, stored, amount = values
        pixel = decode(stored, self.source).cast(self.result)
        return fma(amount, pixel - blurred, pixel)


@frozen
class Replace:
    """Puts `value` in place of whatever is at least as far from zero as `limit`, on its side."""

    result: Type
    limit: float
    value: float

    def __call__(self, *values: Value) -> Value:
        is_beyond = values[0] >= self.limit if self.limit > 0 else values[0] <= self.limit
        return select(is_beyond, self.value, values[0])
