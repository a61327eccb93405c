"""Turns a program into that for a batch of its images, as `vmap` asks.

The new axis comes last, so that every operation's own axes keep their numbers.
"""

from __future__ import annotations

from dataclasses import replace

from vicinal._ir.access import Pick
from vicinal._ops.elementwise import Fill
from vicinal._ops.graph import Expr, Program
from vicinal._ops.indexing import Index


def batched(program: Program, count: int) -> Program:
    new = {leaf: Expr((*leaf.shape, count), leaf.dtype) for leaf in program.leaves}
    leaves = tuple(new.values())
    for expr in program.exprs:
        if (op := expr.op) is None:
            continue
        parameters = expr.parameters
        if isinstance(op, Index):
            picks = *op.picks, Pick(len(op.lengths))
            op = replace(op, lengths=(*op.lengths, count), picks=picks)
        elif isinstance(op, Fill) and parameters[0].ndim:
            parameters = (parameters[0][..., None],)
        new[expr] = op(*map(new.__getitem__, expr.inputs), parameters=parameters)
        new[expr].step = expr.step
    return Program(tuple(new[each] for each in program.outputs), leaves)
