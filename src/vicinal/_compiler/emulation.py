"""OpenCL C for devices that lack float64 or 64-bit atomics, as a Mac's GPU does.

Both are made of integers of the widths that every device has, and give the same results.
"""

from __future__ import annotations

from dataclasses import replace
from importlib import resources

import numpy as np

from vicinal._compiler.c import CExpression, CRenderer
from vicinal._compiler.dialects import OPENCL
from vicinal._compiler.ir import BOOL, F32, F64, U64, Instruction, Kernel, Type
from vicinal._devices import Device, DeviceError

_ARITHMETIC = {"add", "sub", "mul", "div", "neg", "fabs", "fma", "rint", "sqrt", "math"}
_COMPARISONS = {"lt", "le", "gt", "ge", "eq", "ne"}

_ADD_IN_WORDS = """
void add_in_words(volatile __global ulong *total, ulong term) {
    volatile __global uint *words = (volatile __global uint *)total;
    const uint low = (uint)term, before = atomic_add(words, low);
    const uint high = (uint)(term >> 32) + (before + low < low);
    if (high) atomic_add(words + 1, high);
}"""

# The upper word serves as a lock while it holds a signalling NaN, which no sum gives. The work is
# inside the loop, since threads in lockstep would never leave one that only waits.
_ADD_FLOAT_IN_WORDS = """
void add_float(volatile __global ulong *bits, double term) {
    volatile __global uint *words = (volatile __global uint *)bits;
    for (bool is_done = false; !is_done;) {
        const uint high = atomic_xchg(words + 1, 0xFFF00001u);
        if ((is_done = high != 0xFFF00001u)) {
            mem_fence(CLK_GLOBAL_MEM_FENCE);
            const double total = as_double(upsample(high, atomic_or(words, 0)));
            const ulong sum = as_ulong(total + term);
            atomic_xchg(words, (uint)sum);
            mem_fence(CLK_GLOBAL_MEM_FENCE);
            atomic_xchg(words + 1, (uint)(sum >> 32));
        }
    }
}"""


class EmulatingRenderer(CRenderer):
    def __init__(self, kernel: Kernel, device: Device) -> None:
        dialect, self._device = OPENCL, device
        if not device.has_wide_atomics:
            adders = dialect.functions["add"] | {"uint64": "add_in_words"}
            dialect = replace(
                dialect,
                wide_atomics_prelude=_ADD_IN_WORDS,
                float_atomics_prelude=_ADD_FLOAT_IN_WORDS,
                functions=dialect.functions | {"add": adders},
            )
        if not device.has_float64:
            adder = dialect.float_atomics_prelude.replace("total + term", "soft_add(total, term)")
            dialect = replace(
                dialect,
                float64_prelude=(resources.files(__package__) / "soft_float64.cl").read_text(),
                float_atomics_prelude=adder.replace("double", "ulong"),
                types=dialect.types | {"float64": "ulong"},
            )
        super().__init__(kernel, dialect)

    def instruction(self, it: Instruction) -> None:
        is_lacking = (
            it.op == "atomic" and it.type.itemsize == 8 and not self._device.has_wide_atomics
        )
        if is_lacking and (it.detail != "add" or self.uses[it]):
            raise DeviceError(
                f"{self._device} ({self._device.description}) has no 64-bit atomics, which this "
                'call needs: convert the image to 32 bits, or use device="cpu"'
            )
        super().instruction(it)

    def operation(self, it: Instruction, operands: list[CExpression]) -> tuple[str, bool]:
        source = it.operands[0].type if it.operands else None
        if self._device.has_float64 or it.space or F64 not in (it.type, source):
            return super().operation(it, operands)
        arguments = ", ".join(operand.text for operand in operands)
        if it.op in _ARITHMETIC | _COMPARISONS:
            return f"soft_{it.detail if it.op == 'math' else it.op}({arguments})", False
        if it.op != "cast" or source is None or source == it.type:
            return super().operation(it, operands)
        if it.type == F64:
            kind = {"f": "float", "i": "signed"}.get(source.kind, "unsigned")
            return f"soft_of_{kind}({arguments})", False
        if it.type == BOOL:
            return f"soft_ne({arguments}, 0)", False
        conversion = "float" if it.type == F32 else "integer"
        return f"({self.type(it)})soft_to_{conversion}({arguments})", False

    def literal(self, number: np.generic, type: Type) -> CExpression:
        is_soft = type == F64 and not self._device.has_float64
        return super().literal(number.view(U64), U64) if is_soft else super().literal(number, type)
