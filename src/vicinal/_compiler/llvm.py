"""Renders a kernel as LLVM IR: `void name(ptr parameters, ptr buffers, ptr scratch, i64 task)`.

Variables become phi nodes here, so the text goes straight to the code generator: no optimiser
runs, which keeps compiles short.
"""

from __future__ import annotations

import itertools
import re
import struct
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from vicinal._compiler.ir import BOOL, Block, Branch, Instruction, Kernel, Loop, Type, While, walk

# Spellings for signed, unsigned and floating-point operands.
_BINARY = {
    "add": ("add", "add", "fadd"),
    "sub": ("sub", "sub", "fsub"),
    "mul": ("mul", "mul", "fmul"),
    "div": ("sdiv", "udiv", "fdiv"),
    "rem": ("srem", "urem"),
    "and": ("and", "and"),
    "or": ("or", "or"),
    "xor": ("xor", "xor"),
    "shl": ("shl", "shl"),
    "shr": ("ashr", "lshr"),
    "lt": ("icmp slt", "icmp ult", "fcmp olt"),
    "le": ("icmp sle", "icmp ule", "fcmp ole"),
    "gt": ("icmp sgt", "icmp ugt", "fcmp ogt"),
    "ge": ("icmp sge", "icmp uge", "fcmp oge"),
    "eq": ("icmp eq", "icmp eq", "fcmp oeq"),
    "ne": ("icmp ne", "icmp ne", "fcmp une"),
}
_INTRINSICS = {
    "min": ("smin", "umin"),
    "max": ("smax", "umax"),
    "fma": ("", "", "fma"),
    "fabs": ("", "", "fabs"),
    "rint": ("", "", "rint"),
    "sqrt": ("", "", "sqrt"),
    "count_ones": ("", "ctpop"),
}
_ATOMICS = {"add": ("", "add", "fadd"), "min": ("", "umin"), "max": ("", "umax")}
_COLUMN = {"i": 0, "u": 1, "b": 1, "f": 2}

_Arm: TypeAlias = tuple[str, dict[Instruction, str]]  # a block, and the variables as it leaves them


def render(kernel: Kernel) -> str:
    return _LlvmRenderer().function(kernel)


def _bits(type: Type) -> int:
    return 1 if type == BOOL else 8 * type.itemsize


def _scalar(type: Type) -> str:
    return {32: "float", 64: "double"}[_bits(type)] if type.kind == "f" else f"i{_bits(type)}"


def _type(value: Instruction) -> str:
    if value.space is not None:
        return "ptr"
    return _scalar(value.type) if value.lanes == 1 else f"<{value.lanes} x {_scalar(value.type)}>"


def _overload(value: Instruction) -> str:
    scalar = f"{'f' if value.type.kind == 'f' else 'i'}{_bits(value.type)}"
    return scalar if value.lanes == 1 else f"v{value.lanes}{scalar}"


def _literal(value: Instruction) -> str:
    numbers = np.frombuffer(value.detail, value.type).tolist()
    if value.type.kind == "f":  # LLVM spells every float as the bits of a double
        lanes = ["0x" + struct.pack(">d", number).hex() for number in numbers]
    else:
        lanes = [str(int(number)) for number in numbers]
    if value.lanes == 1:
        return lanes[0]
    return "<" + ", ".join(f"{_scalar(value.type)} {lane}" for lane in lanes) + ">"


def _conversion(old: Type, new: Type) -> str:
    if old.kind == "f" and new.kind == "f":
        return "fpext" if new.itemsize > old.itemsize else "fptrunc"
    if old.kind == "f":
        return "fptosi" if new.kind == "i" else "fptoui"
    if new.kind == "f":
        return "sitofp" if old.kind == "i" else "uitofp"
    if _bits(new) > _bits(old):
        return "sext" if old.kind == "i" else "zext"
    return "trunc" if _bits(new) < _bits(old) else "bitcast"


def _phi(variable: Instruction, *arms: _Arm) -> str:
    sources = ", ".join(f"[{values[variable]}, %{label}]" for label, values in arms)
    return f"phi {_type(variable)} {sources}"


class _LlvmRenderer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self.names: dict[Instruction, str] = {}
        self.variables: dict[Instruction, str] = {}  # each declared variable's current value
        self.serials = itertools.count()
        self.label = "entry"

    def function(self, kernel: Kernel) -> str:
        fields: Any = kernel.struct.fields
        for name, parameter in kernel.parameters.items():
            offset = fields[name][1]
            address = self.define(f"getelementptr i8, ptr %parameters, i64 {offset}")
            self.names[parameter] = self.define(f"load {_type(parameter)}, ptr {address}, align 1")
        for position, buffer in enumerate(kernel.buffers.values()):
            address = self.define(f"getelementptr ptr, ptr %buffers, i64 {position}")
            self.names[buffer] = self.define(f"load ptr, ptr {address}, align 1")
        self.block(kernel.body)
        arguments = "ptr %parameters, ptr %buffers, ptr %scratch, i64 %task"
        header = f"define void @{kernel.name}({arguments}) nounwind {{\nentry:"
        return "\n".join([*self.declarations, header, *self.lines, "  ret void\n}\n"])

    def fresh(self) -> str:
        return f"%v{next(self.serials)}"

    def do(self, text: str) -> None:
        self.lines.append(f"  {text}")

    def define(self, text: str) -> str:
        name = self.fresh()
        self.do(f"{name} = {text}")
        return name

    def enter(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label

    def typed(self, value: Instruction) -> str:
        return f"{_type(value)} {self.names[value]}"

    def call(self, result: str, intrinsic: str, *arguments: str) -> str:
        types = ", ".join(re.findall(r"^<.*?>|^\w+", argument)[0] for argument in arguments)
        self.declarations[f"declare {result} @llvm.{intrinsic}({types})"] = None
        return f"call {result} @llvm.{intrinsic}({', '.join(arguments)})"

    def block(self, block: Block) -> None:
        for statement in block:
            if isinstance(statement, Loop):
                self.loop(statement)
            elif isinstance(statement, While):
                self.repeat(statement)
            elif isinstance(statement, Branch):
                self.branch(statement)
            else:
                self.names[statement] = self.instruction(statement)

    def changed_in(self, block: Block) -> list[Instruction]:
        assigned = {
            s.detail for s in walk(block) if isinstance(s, Instruction) and s.op == "assign"
        }
        return [variable for variable in self.variables if variable in assigned]

    def merge(self, changed: list[Instruction], *arms: _Arm) -> None:
        for variable in changed:
            self.variables[variable] = self.define(_phi(variable, *arms))

    def loop(self, loop: Loop) -> None:
        counter, index = loop.counter, _type(loop.counter)
        start, stop, step = (self.names[operand] for operand in loop.operands)

        def goes_on() -> str:
            return self.define(f"icmp slt {index} {self.variables[counter]}, {stop}")

        def body() -> None:
            self.names[counter] = self.variables[counter]
            self.block(loop.body)
            self.variables[counter] = self.define(f"add nsw {index} {self.names[counter]}, {step}")

        self.variables[counter] = start
        self.cycle([counter, *self.changed_in(loop.body)], goes_on, body)

    def repeat(self, loop: While) -> None:
        (flag,), body = loop.operands, loop.body
        self.cycle(self.changed_in(body), lambda: self.variables[flag], lambda: self.block(body))

    def cycle(
        self, carried: list[Instruction], goes_on: Callable[[], str], body: Callable[[], None]
    ) -> None:
        serial, before = next(self.serials), (self.label, dict(self.variables))
        self.do(f"br i1 {goes_on()}, label %loop{serial}, label %after{serial}")
        self.enter(f"loop{serial}")
        top, phis = len(self.lines), {variable: self.fresh() for variable in carried}
        self.variables.update(phis)
        body()
        self.do(f"br i1 {goes_on()}, label %loop{serial}, label %after{serial}")
        last = self.label, dict(self.variables)
        self.lines[top:top] = [f"  {name} = {_phi(v, before, last)}" for v, name in phis.items()]
        self.enter(f"after{serial}")
        self.merge(carried, before, last)

    def branch(self, branch: Branch) -> None:
        serial = next(self.serials)
        changed = self.changed_in([branch])
        condition = self.typed(branch.operands[0])
        self.do(f"br {condition}, label %then{serial}, label %else{serial}")
        before, arms = self.variables, []
        for label, block in (("then", branch.body), ("else", branch.orelse)):
            self.enter(f"{label}{serial}")
            self.variables = dict(before)
            self.block(block)
            self.do(f"br label %after{serial}")
            arms.append((self.label, self.variables))
        self.enter(f"after{serial}")
        self.variables = before
        self.merge(changed, *arms)

    def instruction(self, it: Instruction) -> str:
        """Render one instruction, and return the spelling of its value."""
        type, typed = _type(it), [self.typed(operand) for operand in it.operands]
        match it.op:
            case "constant":
                return _literal(it)
            case "task":
                return "%task"
            case "opaque":
                return self.names[it.operands[0]]
            case "read":
                return self.variables[it.detail]
            case "declare" | "assign":
                self.variables[it.detail or it] = self.names[it.operands[0]]
                return ""
            case "cast" if it.space:  # a pointer has no type
                return self.names[it.operands[0]]
            case "cast":
                conversion = _conversion(it.operands[0].type, it.type)
                return self.define(f"{conversion} {typed[0]} to {type}")
            case "bitcast":
                return self.define(f"bitcast {typed[0]} to {type}")
            case "neg":
                return self.define(f"fneg {typed[0]}")
            case "select":
                return self.define(f"select {', '.join(typed)}")
            case "splat":
                first = self.define(f"insertelement {type} poison, {typed[0]}, i32 0")
                picks = f"<{it.lanes} x i32> zeroinitializer"
                return self.define(f"shufflevector {type} {first}, {type} poison, {picks}")
            case "shuffle":
                picks = f"<{it.lanes} x i32> <{', '.join(f'i32 {pick}' for pick in it.detail)}>"
                return self.define(f"shufflevector {', '.join(typed)}, {picks}")
            case "lane":
                return self.define(f"extractelement {typed[0]}, i32 {it.detail}")
            case "bits":
                word = self.define(f"bitcast {typed[0]} to i{(lanes := it.operands[0].lanes)}")
                return word if lanes == 64 else self.define(f"zext i{lanes} {word} to i64")
            case "mask":
                word = self.define(
                    f"{'bitcast' if it.lanes == 64 else 'trunc'} {typed[0]} to i{it.lanes}"
                )
                return self.define(f"bitcast i{it.lanes} {word} to {type}")
            case "trailing_zeros":
                return self.define(self.call(type, f"cttz.{_overload(it)}", *typed, "i1 false"))
            case "math":
                return self.library(it, typed)
            case op if op in _BINARY:
                spelling = _BINARY[op][_COLUMN[it.operands[0].type.kind]]
                return self.define(f"{spelling} {typed[0]}, {self.names[it.operands[1]]}")
            case op if op in _INTRINSICS:
                name = f"{_INTRINSICS[op][_COLUMN[it.type.kind]]}.{_overload(it)}"
                return self.define(self.call(type, name, *typed))
        return self.memory(it, type, typed)

    def library(self, it: Instruction, typed: list[str]) -> str:
        """C's library takes one lane at a time."""
        scalar, name = _scalar(it.type), it.detail + "f" * (it.type.itemsize == 4)
        self.declarations[f"declare {scalar} @{name}({', '.join([scalar] * len(typed))})"] = None
        if it.lanes == 1:
            return self.define(f"call {scalar} @{name}({', '.join(typed)})")
        vector = "poison"
        for lane in range(it.lanes):
            arguments = (
                f"{scalar} {self.define(f'extractelement {t}, i32 {lane}')}" for t in typed
            )
            result = self.define(f"call {scalar} @{name}({', '.join(arguments)})")
            vector = self.define(
                f"insertelement {_type(it)} {vector}, {scalar} {result}, i32 {lane}"
            )
        return vector

    def memory(self, it: Instruction, type: str, typed: list[str]) -> str:
        alignment = it.type.itemsize
        match it.op, typed:
            case "scratch", [offset]:
                return self.define(f"getelementptr i8, ptr %scratch, {offset}")
            case "offset", [pointer, offset]:
                return self.define(f"getelementptr {_scalar(it.type)}, {pointer}, {offset}")
            case "address", [pointer]:
                return self.define(f"ptrtoint {pointer} to i64")
            case "load", [pointer]:
                return self.define(f"load {type}, {pointer}, align {alignment}")
            case "load", [pointer, mask]:
                arguments = pointer, f"i32 {alignment}", mask, f"{type} zeroinitializer"
                return self.define(self.call(type, f"masked.load.{_overload(it)}.p0", *arguments))
            case "gather", [pointer, indices]:
                places = self.define(f"getelementptr {_scalar(it.type)}, {pointer}, {indices}")
                every = f"<{it.lanes} x i1> <{', '.join(['i1 1'] * it.lanes)}>"
                arguments = (
                    f"<{it.lanes} x ptr> {places}",
                    f"i32 {alignment}",
                    every,
                    f"{type} poison",
                )
                name = f"masked.gather.{_overload(it)}.v{it.lanes}p0"
                return self.define(self.call(type, name, *arguments))
            case "store", [pointer, value] if it.detail:
                self.do(f"store {value}, {pointer}, align {it.detail}, !nontemporal !{{i32 1}}")
            case "store", [pointer, value]:
                self.do(f"store {value}, {pointer}, align {alignment}")
            case "store", [pointer, value, mask]:
                arguments = value, pointer, f"i32 {alignment}", mask
                self.do(self.call("void", f"masked.store.{_overload(it)}.p0", *arguments))
            case "atomic", [pointer, value]:
                operation = _ATOMICS[it.detail][_COLUMN[it.type.kind]]
                return self.define(f"atomicrmw {operation} {pointer}, {value} monotonic")
            case "atomic", [pointer, expected, new]:
                pair = self.define(f"cmpxchg {pointer}, {expected}, {new} monotonic monotonic")
                return self.define(f"extractvalue {{{type}, i1}} {pair}, 0")
            case "prefetch", [pointer]:
                self.do(self.call("void", "prefetch.p0", pointer, "i32 0", "i32 2", "i32 1"))
            case "fence", []:
                self.do("fence seq_cst")
            case _:
                raise ValueError(f"{it.op} has no meaning on a CPU")
        return ""
