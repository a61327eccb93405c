"""What tracing a kernel leaves behind: structured blocks of single-assignment instructions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, TypeAlias

import numpy as np

Type: TypeAlias = np.dtype[Any]

BOOL: Type = np.dtype(np.bool_)
U8: Type = np.dtype(np.uint8)
U16: Type = np.dtype(np.uint16)
I16: Type = np.dtype(np.int16)
U32: Type = np.dtype(np.uint32)
U64: Type = np.dtype(np.uint64)
I32: Type = np.dtype(np.int32)
I64: Type = np.dtype(np.int64)
F32: Type = np.dtype(np.float32)
F64: Type = np.dtype(np.float64)

ZERO = "zero"  # the parameter that no launch sets


class Space(Enum):
    """The memory that a pointer points into."""

    INPUT = "input"  # a buffer that nothing writes while the kernel runs
    OUTPUT = "output"
    LOCAL = "local"  # a work-group's local memory, or a CPU thread's scratch


@dataclass(eq=False)
class Instruction:
    """One operation, and the value that it yields if `space` is None, else the pointer."""

    op: str
    type: Type
    lanes: int = 1
    operands: tuple[Instruction, ...] = ()
    detail: Any = None
    space: Space | None = None
    name: str = ""


@dataclass(eq=False)
class Loop:
    """Runs `body` for `counter` in range(start, stop, step), where step is positive."""

    counter: Instruction
    operands: tuple[Instruction, Instruction, Instruction]
    may_unroll: bool = True
    body: Block = field(default_factory=list)


@dataclass(eq=False)
class While:
    """Runs `body` for as long as a variable, the operand, is true."""

    operands: tuple[Instruction]
    body: Block = field(default_factory=list)


@dataclass(eq=False)
class Branch:
    operands: tuple[Instruction]
    body: Block = field(default_factory=list)
    orelse: Block = field(default_factory=list)


Statement: TypeAlias = Instruction | Loop | While | Branch
Block: TypeAlias = list[Statement]

EFFECTS = frozenset(
    {"store", "store_packed", "atomic", "declare", "assign", "barrier", "prefetch", "fence"}
)


@dataclass
class Kernel:
    """A traced kernel. Its scalar parameters travel together, as one struct."""

    name: str
    threads: int = 1
    groups: int = 4  # that a compute unit should have registers for
    multiplies_for_maxima: bool = False
    body: Block = field(default_factory=list)
    buffers: dict[str, Instruction] = field(default_factory=dict)
    parameters: dict[str, Instruction] = field(default_factory=dict)
    locals: list[Instruction] = field(default_factory=list)

    @property
    def struct(self) -> np.dtype[np.void]:
        """The parameters, laid out as a C compiler would."""
        return np.dtype([(name, p.type) for name, p in self.parameters.items()], align=True)


def walk(block: Block) -> Iterator[Statement]:
    for statement in block:
        yield statement
        if not isinstance(statement, Instruction):
            yield from walk(statement.body)
        if isinstance(statement, Branch):
            yield from walk(statement.orelse)


def uses_float64(kernel: Kernel) -> bool:
    values = [*walk(kernel.body), *kernel.buffers.values(), *kernel.parameters.values()]
    return any(isinstance(value, Instruction) and value.type == F64 for value in values)


def prune(block: Block, used: set[Instruction]) -> None:
    """Drop the values that nothing uses, so that kernel authors need not avoid making them."""
    kept: Block = []
    for statement in reversed(block):
        if isinstance(statement, Branch):
            prune(statement.orelse, used)
        if not isinstance(statement, Instruction):
            prune(statement.body, used)
        elif statement.op not in EFFECTS and statement not in used:
            continue
        used.update(statement.operands)
        kept.append(statement)
    block[:] = reversed(kept)
