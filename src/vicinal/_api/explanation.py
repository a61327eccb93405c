"""An executable in words."""

from __future__ import annotations

import math
from collections.abc import Iterator

from vicinal._api.evaluation import backend
from vicinal._compiler.build import source_of
from vicinal._kernels.correlation.node import Correlate
from vicinal._kernels.fourier.node import would_pay
from vicinal._kernels.stencil import by
from vicinal._ops.graph import Expr, Program
from vicinal._ops.indexing import Index, Joining, Stacking
from vicinal._ops.resampling import Resizing, Warping
from vicinal._runtime.budget import Budget
from vicinal._runtime.executable import Executable


class Explanation(str):
    """Text that a prompt or a notebook shows as it is."""

    __slots__ = ()
    __repr__ = str.__str__


def explain(program: Program, asked: str | None, budget: Budget, *, source: bool) -> Explanation:
    result, steps = program.outputs[0], [expr.step for expr in program.exprs if expr.step]
    lines = [
        f"image    {by(result.shape)} {result.dtype}",
        f"steps    {', '.join(steps) or 'none'}",
    ]
    if halo := _halo(program):
        lines.append(f"halo     {'×'.join('all' if n == math.inf else str(n) for n in halo)}")
    executable, stages, blocks = backend(program, asked, budget).outline()
    device = executable.summary.device
    lines.append(f"device   {device} ({device.description})")
    lines += [f"stage {number:<2} {stage}" for number, stage in enumerate(stages, 1)]
    lines += [*filter(None, [blocks]), *_passes(executable)]
    sums = (node for node in program.lower().nodes if isinstance(node, Correlate))
    if any(would_pay(node, device.limits) for node in sums):
        lines.append('advice   method="fft" would be faster for so many weights, with other bits')
    if source:
        kernels = (kernel for stage in executable.summary.stages for kernel in stage.kernels)
        lines += [f"\n{source_of(kernel, device)}" for kernel in dict.fromkeys(kernels)]
    return Explanation("\n".join(lines))


def _halo(program: Program) -> list[float] | None:
    """How far from its own place a result reads, along each axis. None if a step moves pixels."""
    halos = dict[Expr, list[float]]()
    for expr in program.exprs:
        if isinstance(expr.op, Index | Joining | Stacking | Resizing | Warping):
            return None
        own = expr.op.halo if expr.op else {}
        halos[expr] = [
            max((halos[each][axis] for each in expr.inputs), default=0)
            + max(0, *own.get(axis, (0,)))
            for axis in range(len(expr.shape))
        ]
    halo = halos[program.outputs[0]]
    return halo if any(halo) else None


def _passes(executable: Executable) -> Iterator[str]:
    if executable.tiles:
        yield f"tiles    {len(executable.tiles)} of {by(executable.tile_shape)}"
    number = 0
    for work, kernels in executable.summary.stages:
        if not work:
            yield f"slice    {'copied' if kernels else 'as a view'}"
            continue
        number += 1
        yield f"pass {number:<3} {work}"
        yield from dict.fromkeys(f"         by {way}: {k.name}" for k, way in kernels.items())
