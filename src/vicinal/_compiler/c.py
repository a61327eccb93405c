"""Renders a kernel as C for a GPU, in one of the `dialects`."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from typing import Any, cast

import numpy as np

from vicinal._compiler.dialects import Dialect
from vicinal._compiler.ir import (
    BOOL,
    F64,
    U64,
    Block,
    Branch,
    Instruction,
    Kernel,
    Loop,
    Type,
    While,
    uses_float64,
    walk,
)
from vicinal._records import frozen

_OPERATORS = {
    **{"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%"},
    **{"and": "&", "or": "|", "xor": "^", "opaque": "^", "shl": "<<", "shr": ">>"},
    **{"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="},
}
_FUNCTIONS = {"min", "max", "fma", "fabs", "rint", "sqrt"}
_LONGEST_INLINED = 60


def render(kernel: Kernel, dialect: Dialect) -> str:
    return CRenderer(kernel, dialect).source()


def _atomics_preludes(kernel: Kernel, dialect: Dialect) -> list[str]:
    types = {s.type for s in walk(kernel.body) if isinstance(s, Instruction) and s.op == "atomic"}
    needs = {
        dialect.wide_atomics_prelude: U64 in types or F64 in types,
        dialect.float_atomics_prelude: F64 in types,
    }
    return [prelude for prelude, is_needed in needs.items() if prelude and is_needed]


@frozen
class CExpression:
    text: str
    compound: bool = False  # needs parentheses as an operand
    reads: frozenset[Instruction] = frozenset()  # variables

    def __str__(self) -> str:
        return f"({self.text})" if self.compound else self.text


class CRenderer:
    """Folds each short value with one use into that use, so the source reads as if typed."""

    def __init__(self, kernel: Kernel, dialect: Dialect) -> None:
        self.kernel, self.dialect = kernel, dialect
        self.uses = Counter(operand for s in walk(kernel.body) for operand in s.operands)
        self.spelt: dict[Instruction, CExpression] = {}
        self.deferred: dict[Instruction, CExpression] = {}
        self.serials: dict[str, itertools.count[int]] = defaultdict(itertools.count)
        self.lines: list[str] = []
        self.depth = 1

    def source(self) -> str:
        kernel, dialect = self.kernel, self.dialect
        fields = [f"    {self.type(value)} {name};" for name, value in kernel.parameters.items()]
        for name, parameter in kernel.parameters.items():
            self.spelt[parameter] = CExpression(f"p.{name}")
        arguments = [
            f"{self.type(b)}{dialect.restrict} {self.name(b)}" for b in kernel.buffers.values()
        ]
        for array in kernel.locals:
            type, name = dialect.types[array.type.name], self.name(array)
            self.write(dialect.local_array.format(type=type, name=name, count=array.detail))
        self.block(kernel.body)
        signature = dialect.signature.format(
            threads=kernel.threads, groups=kernel.groups, name=kernel.name
        )
        return "\n".join(
            [
                dialect.prelude,
                *([dialect.float64_prelude] if uses_float64(kernel) else []),
                *_atomics_preludes(kernel, dialect),
                "\ntypedef struct {",
                *fields,
                "} Parameters;\n",
                signature + "(\n    " + ",\n    ".join([*arguments, "const Parameters p"]) + ")",
                "{",
                *self.lines,
                "}\n",
            ]
        )

    def write(self, line: str) -> None:
        self.lines.append("    " * self.depth + line)

    def type(self, value: Instruction) -> str:
        name = self.dialect.types[value.type.name]
        if value.space is not None:
            return self.dialect.pointers[value.space].format(name)
        return (
            name if value.lanes == 1 else self.dialect.vector.format(type=name, lanes=value.lanes)
        )

    def name(self, value: Instruction) -> str:
        stem = value.name or "t"
        serial = next(self.serials[stem])
        name = stem if value.name and not serial else f"{stem}_{serial}"
        self.spelt[value] = CExpression(name)
        return name

    def bind(self, value: Instruction, expression: CExpression) -> None:
        type = self.type(value) if value.space else f"const {self.type(value)} "
        self.write(f"{type}{self.name(value)} = {expression.text};")

    def use(self, value: Instruction) -> CExpression:
        return self.deferred.pop(value, None) or self.spelt[value]

    def flush(self, variable: Instruction | None = None) -> None:
        """Bind the deferred values: all of them, or those that read `variable`."""
        for value, expression in list(self.deferred.items()):
            if variable is None or variable in expression.reads:
                self.bind(value, self.deferred.pop(value))

    def nested(self, header: str, block: Block) -> None:
        self.flush()
        self.write(f"{header} {{")
        self.depth += 1
        self.block(block)
        self.depth -= 1
        self.write("}")

    def block(self, block: Block) -> None:
        for statement in block:
            if isinstance(statement, Loop):
                self.flush()
                start, stop, step = (self.use(bound).text for bound in statement.operands)
                type, i = self.type(statement.counter), self.name(statement.counter)
                if not statement.may_unroll:
                    self.write("#pragma unroll 1")
                self.nested(
                    f"for ({type} {i} = {start}; {i} < {stop}; {i} += {step})", statement.body
                )
            elif isinstance(statement, While):
                self.nested(f"while ({self.spelt[statement.operands[0]]})", statement.body)
            elif isinstance(statement, Branch):
                self.nested(f"if ({self.use(statement.operands[0]).text})", statement.body)
                if statement.orelse:
                    self.nested("else", statement.orelse)
            else:
                self.instruction(statement)

    def element(self, pointer: Instruction) -> str:
        address = self.use(pointer)
        if not address.compound:
            return f"*{address}"
        base, offset = pointer.operands
        return f"{self.spelt[base]}[{self.spelt[offset].text}]"

    def packed(self, it: Instruction) -> str:
        pointer = it.operands[0]
        assert pointer.space is not None
        return f"*({self.dialect.pointers[pointer.space].format(self.type(it))}){self.use(pointer)}"

    def instruction(self, it: Instruction) -> None:
        match it.op:
            case "constant":
                self.spelt[it] = self.literal(np.frombuffer(it.detail, it.type)[0], it.type)
            case "lane":
                self.spelt[it] = CExpression(f"{self.use(it.operands[0])}.{'xyzw'[it.detail]}")
            case "declare":
                initial = self.use(it.operands[0]).text
                self.write(f"{self.type(it)} {self.name(it)} = {initial};")
            case "assign":
                value = self.use(it.operands[0]).text
                self.flush(it.detail)
                self.write(f"{self.spelt[it.detail]} = {value};")
            case "load":
                self.bind(it, CExpression(self.element(it.operands[0])))
            case "load_packed":
                self.bind(it, CExpression(self.packed(it)))
            case "store":
                self.write(f"{self.element(it.operands[0])} = {self.use(it.operands[1]).text};")
            case "store_packed":
                values = ", ".join(self.use(value).text for value in it.operands[1:])
                vector = self.dialect.packed.format(type=self.type(it), values=values)
                self.write(f"{self.packed(it)} = {vector};")
            case "atomic":
                function = self.dialect.functions[it.detail][it.type.name]
                call = f"{function}({', '.join(self.use(each).text for each in it.operands)})"
                if self.uses[it]:
                    self.bind(it, CExpression(call))
                else:
                    self.write(f"{call};")
            case "barrier":
                # A deferred select would make PoCL carry its condition over in a vector of bools,
                # which older LLVMs misread.
                self.flush()
                self.write(self.dialect.barrier)
            case _:
                self.pure(it)

    def pure(self, it: Instruction) -> None:
        operands = [self.use(operand) for operand in it.operands]
        self.spelt.update(zip(it.operands, operands, strict=True))
        text, compound = self.operation(it, operands)
        reads = frozenset([it.detail] if it.op == "read" else []).union(
            *(o.reads for o in operands)
        )
        expression = CExpression(text, compound, reads)
        if self.uses[it] == 1 and not it.name and len(text) <= _LONGEST_INLINED:
            self.deferred[it] = expression
        else:
            self.bind(it, expression)

    def operation(self, it: Instruction, operands: list[CExpression]) -> tuple[str, bool]:
        """The text of a pure operation, and whether it needs parentheses as an operand."""
        type = self.type(it)
        match it.op, operands:
            case "read", []:
                return self.spelt[it.detail].text, False
            case "group", []:
                return self.dialect.group[it.detail], False
            case "thread", []:
                return self.dialect.thread, False
            case "offset", [base, offset]:
                return f"{base} + {offset}", True
            case "cast", [value]:
                return f"({type}){value}", False
            case "bitcast", [value]:
                return self.dialect.bitcast.format(type=type, value=value.text), False
            case "neg", [value]:
                return f"-{value}", True
            case "select", [condition, a, b]:
                return self.narrowed(it, f"{condition} ? {a} : {b}")
            case "and" | "or", [a, b] if it.type == BOOL:
                return f"{a} {2 * _OPERATORS[it.op]} {b}", True
            case "count_ones", [value]:
                return f"({type}){self.dialect.functions[it.op][it.type.name]}({value.text})", False
            case "trailing_zeros" | "pair_min" | "pair_max" | "nearest_byte" | "reciprocal", _:
                return self.dialect.functions[it.op][it.type.name].format(*operands), False
            case "byte", [word]:
                return self.dialect.byte.format(word=word.text, index=it.detail), False
            case "math", _:
                return f"{it.detail}({', '.join(operand.text for operand in operands)})", False
            case op, [a, b] if op in _OPERATORS:
                return self.narrowed(it, f"{a} {_OPERATORS[op]} {b}")
            case op, _ if op in _FUNCTIONS:
                call = f"{op}({', '.join(operand.text for operand in operands)})"
                return self.narrowed(it, call)[0], False
        raise ValueError(f"{it.op} has no meaning on a GPU")

    def narrowed(self, it: Instruction, text: str) -> tuple[str, bool]:
        """Undo C's promotion of narrow integers to int."""
        if it.type.kind in "iu" and it.type.itemsize < 4:
            return f"({self.type(it)})({text})", False
        return text, True

    def literal(self, number: np.generic, type: Type) -> CExpression:
        name, suffixes = self.dialect.types[type.name], self.dialect.suffixes
        if type.kind == "f" and not np.isfinite(number):
            bits = np.dtype(f"u{type.itemsize}")
            value = self.literal(number.view(bits), bits)
            return CExpression(self.dialect.bitcast.format(type=name, value=value))
        if type.kind == "f":
            shortest = np.format_float_scientific(cast(Any, number))  # `str` obeys print options
            text = repr(float(shortest)) + ("" if type == F64 else "f")
        elif type.name not in suffixes:
            text = f"({name}){number.item():d}"
        elif type.kind == "i" and number == np.iinfo(type).min:  # C has no literal for it
            text = f"-{np.iinfo(type).max}{suffixes[type.name]} - 1"
        else:
            text = f"{number}{suffixes[type.name]}"
        return CExpression(text, compound=text.startswith("-"))
