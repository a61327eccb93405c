"""Moves a part of a sorting network to a GPU's integer multipliers, which would else be idle.

Once the lesser of a and b is known, the greater is a + b − that: two multiply-adds, by factors
of 1 and −1 that the compiler cannot see. It is exact, since the sums wrap. Both kinds of unit are
kept busy when two comparators in three are done so.
"""

from __future__ import annotations

import itertools

import numpy as np

from vicinal._compiler.ir import U32, ZERO, Block, Branch, Instruction, Kernel

_MINIMUM_OF = {"max": "min", "pair_max": "pair_min"}


def rebalance(kernel: Kernel) -> None:
    """Move some comparators of a pruned kernel to the multipliers.

    It has been pruned, so a comparator with only one use is left as it is.
    """
    zero = kernel.parameters.setdefault(ZERO, Instruction("parameter", U32, name=ZERO))
    ones = [Instruction("constant", U32, detail=np.int32(n).tobytes()) for n in (1, -1)]
    plus, minus = (Instruction("opaque", U32, 1, (one, zero)) for one in ones)
    turns = itertools.cycle((False, True, True))

    def rewrite(block: Block) -> None:
        seen, rewritten = dict[object, Instruction](), Block()

        def emit(op: str, *operands: Instruction) -> Instruction:
            rewritten.append(made := Instruction(op, U32, 1, operands))
            return made

        for it in block:
            if not isinstance(it, Instruction):
                rewrite(it.body)
                rewrite(it.orelse if isinstance(it, Branch) else [])
            elif it.type.itemsize == U32.itemsize:
                seen[it.op, it.operands] = it
                if (least := seen.get((_MINIMUM_OF.get(it.op), it.operands))) and next(turns):
                    a, b, least = (emit("bitcast", each) for each in (*it.operands, least))
                    total = emit("add", emit("mul", a, plus), b)
                    it.op, it.operands = "bitcast", (emit("add", emit("mul", least, minus), total),)
            rewritten.append(it)
        block[:] = rewritten

    rewrite(kernel.body)
    kernel.body[:0] = *ones, plus, minus
