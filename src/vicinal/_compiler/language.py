"""The kernel language: typed values whose operators record instructions.

A kernel is a Python function that runs once, under `trace`. Python's own loops and conditions
unroll and specialise; `loop`, `repeating` and `when` become control flow on the device:

    source, target = buffer("source", F32), buffer("target", F32, writable=True)
    for x in loop(0, parameter("width", I32)):
        target[x] = fma(source[x], 2.0, 1.0)

Nothing converts implicitly: operands have one type, which a Python number adopts. A scalar
broadcasts against a vector. Vectors are for CPUs; a GPU thread works on scalars, and moves
several at once with `load_packed` and `store_packed`.
"""

from __future__ import annotations

import functools
import operator
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from vicinal._compiler import comparators, ir
from vicinal._compiler.ir import BOOL, F32, I32, I64, U8, U32, U64, ZERO, Instruction, Space, Type
from vicinal._records import frozen

WIDEST_PACK = 16  # bytes that a GPU thread moves at once
_LANES = 4  # of a vector on a GPU


@dataclass
class _Tracer:
    kernel: ir.Kernel
    has_float64: bool
    is_for_gpu: bool
    block: ir.Block
    known: ChainMap[Hashable, Instruction] = field(default_factory=ChainMap)


_tracer: ContextVar[_Tracer] = ContextVar("tracer")


def trace(
    write: Callable[[], None],
    name: str,
    threads: int,
    *,
    has_float64: bool,
    is_for_gpu: bool = False,
) -> ir.Kernel:
    kernel = ir.Kernel(name, threads)
    token = _tracer.set(_Tracer(kernel, has_float64, is_for_gpu, kernel.body))
    try:
        write()
    finally:
        _tracer.reset(token)
    ir.prune(kernel.body, set())
    if kernel.multiplies_for_maxima:
        comparators.rebalance(kernel)
    return kernel


def has_float64() -> bool:
    """Whether the device being compiled for computes in float64."""
    return _tracer.get().has_float64


def is_for_gpu() -> bool:
    return _tracer.get().is_for_gpu


def share_registers(groups: int) -> None:
    """Ask a GPU's compiler to leave room for so many work-groups at once: fewer spill less."""
    _tracer.get().kernel.groups = groups


def multiply_for_maxima() -> None:
    """Ask for some comparators to be done by a GPU's multipliers. See `comparators`."""
    _tracer.get().kernel.multiplies_for_maxima = True


def _emit(instruction: Instruction) -> Instruction:
    _tracer.get().block.append(instruction)
    return instruction


def _once(instruction: Instruction) -> Instruction:
    """Emit a pure instruction, unless an equal one is in scope."""
    i, known = instruction, _tracer.get().known
    key = (i.op, i.type, i.lanes, i.operands, i.detail)
    if key not in known:
        known[key] = _emit(i)
    return known[key]


def _operator(op: str, *, swap: bool = False) -> Callable[[Value, Operand], Value]:
    def apply(self: Value, other: Operand) -> Value:
        is_neutral = isinstance(other, int) and other == _NEUTRAL.get(op)
        if is_neutral and self.type.kind in "iu" and (not swap or op in ("add", "mul")):
            return self
        return _arithmetic(op, other, self) if swap else _arithmetic(op, self, other)

    return apply


def _comparison(op: str) -> Callable[[Value, Operand], Value]:
    return lambda self, other: _arithmetic(op, self, other, result=BOOL)


_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "div": 1, "shl": 0, "shr": 0}


@frozen(eq=False)
class Value:
    """A scalar or a vector. `//` and `%` truncate, as in C; signed overflow is not allowed."""

    instruction: Instruction

    @property
    def type(self) -> Type:
        return self.instruction.type

    @property
    def lanes(self) -> int:
        return self.instruction.lanes

    __add__, __radd__ = _operator("add"), _operator("add", swap=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swap=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swap=True)
    __floordiv__, __mod__ = _operator("div"), _operator("rem")
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swap=True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("shr")
    __lt__, __le__ = _comparison("lt"), _comparison("le")
    __gt__, __ge__ = _comparison("gt"), _comparison("ge")
    equals = _comparison("eq")

    @property
    def truth(self) -> Value | None:
        """The bool that it was cast from, if it was.

        A fused step hands a truth on as a number. LLVM's code generator would keep both changes.
        """
        is_truth = self.instruction.op == "cast" and self.instruction.operands[0].type == BOOL
        return Value(self.instruction.operands[0]) if is_truth else None

    def differs(self, other: Operand) -> Value:
        if isinstance(other, int) and other == 0 and (truth := self.truth) is not None:
            return truth
        return _arithmetic("ne", self, other, result=BOOL)

    def __neg__(self) -> Value:
        return _arithmetic("neg", self) if self.type.kind == "f" else 0 - self

    def __invert__(self) -> Value:
        if self.type == BOOL and self.instruction.op == "constant":
            return constant(~np.frombuffer(self.instruction.detail, BOOL), BOOL, self.lanes)
        if self.type == BOOL:
            return self.equals(False)
        return self ^ int(~self.type.type(0))

    def __bool__(self) -> bool:
        raise TypeError("a kernel value has no truth while tracing: use when() or select()")

    def cast(self, type: Type) -> Value:
        """Convert as C does. A float must be within the range of an integer `type`."""
        it = self.instruction
        if type != self.type == U8 and it.op == "cast" and it.operands[0].op == "byte":
            return Value(it.operands[0]).cast(type)  # a compiler would mask it again
        return self if type == self.type else _arithmetic("cast", self, result=type)

    def bitcast(self, type: Type) -> Value:
        assert type.itemsize == self.type.itemsize
        return self if type == self.type else _arithmetic("bitcast", self, result=type)

    def splat(self, lanes: int) -> Value:
        if lanes == self.lanes:
            return self
        assert self.lanes == 1
        if self.instruction.op == "constant":
            return constant(np.frombuffer(self.instruction.detail, self.type)[0], self.type, lanes)
        return Value(_once(Instruction("splat", self.type, lanes, (self.instruction,))))


Operand: TypeAlias = Value | int | float
Index: TypeAlias = Value | int


def constant(number: Any, type: Type, lanes: int = 1) -> Value:
    """A number in every lane, or a sequence with a number for each."""
    bits = np.broadcast_to(np.asarray(number, type), lanes).tobytes()
    return Value(_once(Instruction("constant", type, lanes, detail=bits)))


def _unify(operands: Sequence[Operand], lanes: int = 1) -> tuple[Instruction, ...]:
    values = [operand for operand in operands if isinstance(operand, Value)]
    type = values[0].type
    if any(value.type != type for value in values):
        raise TypeError(f"operands differ in type: {[value.type.name for value in values]}")
    lanes = max(lanes, *(value.lanes for value in values))
    return tuple(
        (o.splat(lanes) if isinstance(o, Value) else constant(o, type, lanes)).instruction
        for o in operands
    )


def _arithmetic(op: str, *operands: Operand, result: Type | None = None) -> Value:
    unified = _unify(operands)
    if op in ("and", "or") and unified[0].type == BOOL:  # C's compilers warn of a constant there
        for known, other in unified, unified[::-1]:
            if known.op == "constant" and len({*known.detail}) == 1:
                return Value(other if bool(known.detail[0]) == (op == "and") else known)
    type = unified[0].type if result is None else result
    return Value(_once(Instruction(op, type, unified[0].lanes, unified)))


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """a·b + c with one rounding. No other operations are ever fused."""
    return _arithmetic("fma", a, b, c)


def minimum(a: Operand, b: Operand) -> Value:
    """Return the lesser of two integers. Floats would not do: devices disagree about NaN and −0."""
    return _arithmetic("min", a, b)


def maximum(a: Operand, b: Operand) -> Value:
    return _arithmetic("max", a, b)


def pair_minimum(a: Value, b: Value) -> Value:
    """Return the minimum of each 16-bit half of two uint32, on a GPU."""
    return _arithmetic("pair_min", a, b)


def pair_maximum(a: Value, b: Value) -> Value:
    return _arithmetic("pair_max", a, b)


def clamp(value: Value, low: Operand, high: Operand) -> Value:
    return minimum(maximum(value, low), high)


def fabs(value: Value) -> Value:
    return _arithmetic("fabs", value)


def sqrt(value: Value) -> Value:
    return _arithmetic("sqrt", value)


def rint(value: Value) -> Value:
    return _arithmetic("rint", value)


def nearest_byte(value: Value) -> Value:
    """Round a float32 to a uint8 on a GPU: ties go to even, it saturates, and NaN is 0."""
    return _arithmetic("nearest_byte", value, result=U8)


def reciprocal_of_count(count: Value) -> Value:
    """Return `1 / count` for a whole number, or for 0 an infinity or NaN. CUDA has a short cut."""
    if count.type == F32 and is_for_gpu():
        return _arithmetic("reciprocal", count)
    return 1.0 / count


def count_ones(value: Value) -> Value:
    """Count the set bits of an unsigned integer of 32 or 64 bits."""
    return _arithmetic("count_ones", value)


def trailing_zeros(value: Value) -> Value:
    return _arithmetic("trailing_zeros", value)


def math(name: str, *operands: Value) -> Value:
    """Call an exact function of C's library, such as "fmod"."""
    unified = _unify(operands)
    return Value(_once(Instruction("math", unified[0].type, unified[0].lanes, unified, name)))


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    a, b = _unify((if_true, if_false), condition.lanes)
    return Value(_once(Instruction("select", a.type, a.lanes, (condition.instruction, a, b))))


def shuffle(a: Value, b: Value, picks: Sequence[int]) -> Value:
    """A vector of the lanes `picks` of `a` followed by `b`."""
    return Value(_once(Instruction("shuffle", a.type, len(picks), _unify((a, b)), tuple(picks))))


def lane(vector: Value, index: int) -> Value:
    return Value(_once(Instruction("lane", vector.type, 1, (vector.instruction,), index)))


def bits_of(mask: Value) -> Value:
    """A uint64 with a bit for each lane of a mask, the first lowest."""
    if mask.lanes == 1:
        return mask.cast(U64)
    return Value(_once(Instruction("bits", U64, 1, (mask.instruction,))))


def mask_of(bits: Value, lanes: int) -> Value:
    """The reverse of `bits_of`."""
    return Value(_once(Instruction("mask", BOOL, lanes, (bits.instruction,))))


def _index(index: Index) -> Instruction:
    return (index if isinstance(index, Value) else constant(index, I32)).instruction


@frozen(eq=False)
class Pointer:
    """An address of elements. Only packed accesses need more than an element's alignment."""

    instruction: Instruction

    @property
    def type(self) -> Type:
        return self.instruction.type

    def __add__(self, offset: Index) -> Pointer:
        if isinstance(offset, int) and offset == 0:
            return self
        operands = (self.instruction, _index(offset))
        return Pointer(_once(Instruction("offset", self.type, 1, operands, space=self._space)))

    def __getitem__(self, index: Index) -> Value:
        """A vector of indices gathers."""
        if isinstance(index, Value) and index.lanes > 1:
            operands = (self.instruction, index.instruction)
            return Value(self._read(Instruction("gather", self.type, index.lanes, operands)))
        return (self + index).load()

    def __setitem__(self, index: Index, value: Value) -> None:
        (self + index).store(value)

    @property
    def _space(self) -> Space | None:
        return self.instruction.space

    def _read(self, load: Instruction) -> Instruction:
        return _once(load) if self._space is Space.INPUT else _emit(load)

    def load(self, lanes: int = 1, mask: Value | None = None) -> Value:
        """Lanes that `mask` leaves out touch no memory, and read as zero."""
        operands = (self.instruction, *([] if mask is None else [mask.instruction]))
        return Value(self._read(Instruction("load", self.type, lanes, operands)))

    def store(self, value: Value, mask: Value | None = None, *, streaming: int = 0) -> None:
        """Store a value or a vector.

        To bypass the cache, give the address's alignment as `streaming`, and `fence` later.
        """
        assert value.type == self.type
        assert self._space is not Space.INPUT
        masks = [] if mask is None else [mask.instruction]
        operands = (self.instruction, value.instruction, *masks)
        _emit(Instruction("store", self.type, value.lanes, operands, streaming))

    def load_packed(self, count: int) -> list[Value]:
        """Read `count` scalars at once, from an address aligned to their total size."""
        if count == 1:
            return [self.load()]
        size = count * self.type.itemsize
        if self.type.itemsize < 4 and (size == WIDEST_PACK or (size, count) == (4, _LANES)):
            words = self.as_words().load_packed(size // 4)
            return [part for word in words for part in _parts(word, self.type)]
        if count > _LANES:
            return [
                each for i in range(0, count, _LANES) for each in (self + i).load_packed(_LANES)
            ]
        packed = self._read(Instruction("load_packed", self.type, count, (self.instruction,)))
        return [lane(Value(packed), index) for index in range(count)]

    def store_packed(self, values: Sequence[Value]) -> None:
        assert all(value.type == self.type for value in values)
        if len(values) == 1:
            self.store(values[0])
        elif len(values) == _LANES:
            operands = (self.instruction, *(value.instruction for value in values))
            _emit(Instruction("store_packed", self.type, _LANES, operands))
        elif len(values) * self.type.itemsize == WIDEST_PACK:
            each = len(values) // _LANES
            self.as_words().store_packed([_word(values[i * each :][:each]) for i in range(_LANES)])
        else:
            for i in range(0, len(values), _LANES):
                (self + i).store_packed(values[i : i + _LANES])

    def atomic(self, operation: Literal["add", "min", "max"], operand: Operand) -> Value:
        """Update an unsigned integer of 32 or 64 bits, and give what it was. It orders nothing.

        A float64 can be added too, to the float whose bits the integer holds.
        """
        return self._atomic(operation, operand)

    def compare_exchange(self, expected: Operand, new: Operand) -> Value:
        """Store `new` if the element is `expected`, and give what it was."""
        return self._atomic("exchange", expected, new)

    def _atomic(self, operation: str, *operands: Operand) -> Value:
        values = [o if isinstance(o, Value) else constant(o, self.type) for o in operands]
        assert self.type in (U32, U64)
        assert all(value.type.itemsize == self.type.itemsize for value in values)
        instructions = (self.instruction, *(value.instruction for value in values))
        return Value(_emit(Instruction("atomic", values[0].type, 1, instructions, operation)))

    def as_words(self, word: Type = U32) -> Pointer:
        return Pointer(_once(Instruction("cast", word, 1, (self.instruction,), space=self._space)))

    def prefetch(self) -> None:
        """Hint that this address will be used soon. It need not be valid."""
        _emit(Instruction("prefetch", self.type, 1, (self.instruction,)))

    def address(self) -> Value:
        return Value(_once(Instruction("address", I64, 1, (self.instruction,))))


def _parts(word: Value, type: Type) -> list[Value]:
    """The reverse of `_word`. To pick out a byte is one step, and a shift and a mask two."""
    if type.itemsize > 1:
        return [word.cast(type), (word >> 16).cast(type)]
    picks = (Instruction("byte", U32, 1, (word.instruction,), index) for index in range(4))
    return [Value(_once(pick)).cast(type) for pick in picks]


def _word(parts: Sequence[Value]) -> Value:
    """Narrow integers side by side, the first lowest, as on every GPU."""
    bits, unsigned = 32 // len(parts), np.dtype(f"u{4 // len(parts)}")
    shifted = (part.cast(unsigned).cast(U32) << i * bits for i, part in enumerate(parts))
    return functools.reduce(operator.or_, shifted)


class Variable:
    """A value that can change across loop iterations and branches."""

    def __init__(self, name: str, initial: Value) -> None:
        self._declaration = _emit(
            Instruction("declare", initial.type, initial.lanes, (initial.instruction,), name=name)
        )

    @property
    def value(self) -> Value:
        variable = self._declaration
        return Value(_emit(Instruction("read", variable.type, variable.lanes, detail=variable)))

    @value.setter
    def value(self, value: Value) -> None:
        variable = self._declaration
        assert (value.type, value.lanes) == (variable.type, variable.lanes)
        _emit(Instruction("assign", value.type, value.lanes, (value.instruction,), variable))


def assign(variables: Sequence[Variable], values: Sequence[Value]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.value = value


_Named = TypeVar("_Named", Value, Pointer)


def named(name: str, value: _Named) -> _Named:
    """Give a value a name in generated C."""
    value.instruction.name = value.instruction.name or name
    return value


def parameter(name: str, type: Type) -> Value:
    """A scalar argument of the kernel. Naming one twice gives the same value."""
    new = Instruction("parameter", type, name=name)
    return Value(_tracer.get().kernel.parameters.setdefault(name, new))


def opaque(value: Value) -> Value:
    """An integer constant whose value a GPU's compiler cannot see.

    In CUDA 13.0, ptxas loses a negation that feeds two minima or maxima in a row, and does not wrap
    one of 16 bits. Compilers make negations of much arithmetic on constants, such as −8·x.
    """
    return _arithmetic("opaque", value, parameter(ZERO, U32).cast(value.type))


def parameters(name: str, type: Type, count: int) -> list[Value]:
    """Scalar arguments that lie side by side, so that one array can fill them."""
    return [parameter(f"{name}_{index}", type) for index in range(count)]


def buffer(name: str, type: Type, *, writable: bool = False) -> Pointer:
    """A memory argument of the kernel. A writable one must overlap no other."""
    new = Instruction("buffer", type, space=Space.OUTPUT if writable else Space.INPUT, name=name)
    return Pointer(_tracer.get().kernel.buffers.setdefault(name, new))


def local(name: str, type: Type, count: int) -> Pointer:
    """An array that a GPU work-group shares, aligned for packed access."""
    array = Instruction("local", type, detail=count, space=Space.LOCAL, name=name)
    _tracer.get().kernel.locals.append(array)
    return Pointer(array)


def scratch(type: Type, byte_offset: Index = 0) -> Pointer:
    """A place in a CPU thread's own scratch memory, which starts on a cache line."""
    return Pointer(
        _once(Instruction("scratch", type, 1, (_index(byte_offset),), space=Space.LOCAL))
    )


def task_id() -> Value:
    """Return the number of the current task in a CPU's launch."""
    return Value(_once(Instruction("task", I64)))


def group_id(axis: int) -> Value:
    return Value(_once(Instruction("group", I32, detail=axis)))


def thread_id() -> Value:
    """The thread's place in its work-group, which has one axis."""
    return named("thread", Value(_once(Instruction("thread", I32))))


def barrier() -> None:
    _emit(Instruction("barrier", BOOL))


def fence() -> None:
    """Make a CPU thread's streaming stores visible to other threads."""
    _emit(Instruction("fence", BOOL))


@contextmanager
def _inside(block: ir.Block) -> Iterator[None]:
    tracer = _tracer.get()
    outer = tracer.block, tracer.known
    tracer.block, tracer.known = block, tracer.known.new_child()
    yield
    tracer.block, tracer.known = outer


def loop(
    start: Index, stop: Index, step: Index = 1, name: str = "i", *, is_short: bool = False
) -> Iterator[Value]:
    """A loop on the device: Python runs the body once, with the counter as a value.

    A GPU's compiler is asked not to unroll one that `is_short`.
    """
    bounds = (start, stop, step)
    if not any(isinstance(bound, Value) for bound in bounds):
        bounds = (constant(start, I32), stop, step)
    first, last, stride = _unify(bounds)
    counter = Instruction("counter", first.type, name=name)
    statement = ir.Loop(counter, (first, last, stride), may_unroll=not is_short)
    _tracer.get().block.append(statement)
    with _inside(statement.body):
        yield Value(statement.counter)


@contextmanager
def repeating(condition: Callable[[], Value]) -> Iterator[None]:
    """A loop on the device that goes on while `condition()` holds."""
    goes_on = Variable("goes_on", condition())
    statement = ir.While((goes_on._declaration,))
    _tracer.get().block.append(statement)
    with _inside(statement.body):
        yield
        goes_on.value = condition()


@contextmanager
def when(condition: Value) -> Iterator[None]:
    assert (condition.type, condition.lanes) == (BOOL, 1)
    branch = ir.Branch((condition.instruction,))
    _tracer.get().block.append(branch)
    with _inside(branch.body):
        yield


@contextmanager
def otherwise() -> Iterator[None]:
    """The other arm of the `when` just before."""
    branch = _tracer.get().block[-1]
    assert isinstance(branch, ir.Branch)
    with _inside(branch.orelse):
        yield
