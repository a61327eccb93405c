"""Turns a filter's program into that for an image with missing pixels, or with an alpha channel."""

from __future__ import annotations

import numpy as np

from vicinal._compiler.ir import BOOL, F32, F64
from vicinal._kernels.numbers import bounds, float_accumulator, is_float
from vicinal._kernels.pointwise.ufuncs import Ufunc, Where
from vicinal._ops.elementwise import converted, filled, mapped, substituted
from vicinal._ops.graph import Expr, Masked, Program
from vicinal._ops.indexing import last_along


def masked(program: Program, image: Masked, *, fill: bool) -> Masked:
    """The result of a program, by each operation's own rule. Its first leaf is the image.

    Only the last windows fill, so that filling never changes the result at a valid pixel.
    """
    (first, *others), (output,) = program.leaves, program.outputs
    under_window = set[Expr]()
    for expr in reversed(program.exprs):
        if expr in under_window or (expr.op and expr.op.halo):
            under_window.update(expr.inputs)
    results = {first: image} | {leaf: Masked(leaf) for leaf in others}
    for expr in program.exprs:
        if (op := expr.op) is None:
            continue
        inputs, parameters = [results[each] for each in expr.inputs], expr.parameters
        if any(each.valid for each in inputs):
            fills = fill and expr not in under_window
            results[expr] = op.masked(*inputs, parameters=parameters, fill=fills)
        else:
            results[expr] = Masked(op(*(each.pixels for each in inputs), parameters=parameters))
    return results[output]


def premultiplied(program: Program, image: Masked, channel_axis: int, *, fill: bool) -> Masked:
    """`masked`, where the last channel is alpha: a mean weighs the colours by it.

    To other filters, the colours of a wholly transparent pixel are missing. Alpha itself is
    filtered as ever, and a colour to which nothing contributes is 0.
    """
    pixels, shape = image.pixels, image.pixels.shape
    plain, channels = masked(program, image, fill=fill), shape[channel_axis]

    type = F64 if plain.pixels.dtype == F64 else float_accumulator(pixels.dtype, F32)
    opaque = 1 if is_float(pixels.dtype) else bounds(pixels.dtype)[1]
    alpha = converted(substituted(pixels, image.valid, 0), type)
    weight = mapped(Ufunc("divide", type, type), alpha, filled(alpha, np.array(opaque, type)))
    weight = substituted(last_along(weight, channel_axis), image.valid, 0)
    weighted = Masked(pixels, converted(weight, BOOL), weight, opaque)
    colours = substituted(*masked(program, weighted, fill=True)[:2], 0)

    sides = [channels if axis == channel_axis else 1 for axis in range(len(shape))]
    is_alpha = filled(colours, (np.arange(channels) == channels - 1).reshape(sides))
    return Masked(mapped(Where(colours.dtype), is_alpha, plain.pixels, colours), plain.valid)
