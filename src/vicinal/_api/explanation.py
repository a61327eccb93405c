"""An executable in words."""

from __future__ import annotations

import math
from collections.abc import Iterator

from vicinal._compiler.build import source_of
from vicinal._interop import cluster
from vicinal._interop.arrays import is_dask
from vicinal._interop.site import Site
from vicinal._kernels.correlation.node import Correlate
from vicinal._kernels.fourier.node import would_pay
from vicinal._kernels.stencil import by
from vicinal._ops.graph import Expr, Program
from vicinal._ops.indexing import Index, Stacking
from vicinal._runtime import specialise
from vicinal._runtime.blocks import Blocks, Sizer, plain_layout
from vicinal._runtime.blockwise import Blockwise
from vicinal._runtime.budget import Budget, spelt
from vicinal._runtime.executable import Executable
from vicinal._runtime.schedule import scheduled


class Explanation(str):
    """Text that a prompt or a notebook shows as it is."""

    __slots__ = ()
    __repr__ = str.__str__


def explain(program: Program, asked: object, budget: Budget, *, source: bool) -> Explanation:
    result, steps = program.outputs[0], [expr.step for expr in program.exprs if expr.step]
    lines = [
        f"image    {by(result.shape)} {result.dtype}",
        f"steps    {', '.join(steps) or 'none'}",
    ]
    if halo := _halo(program):
        lines.append(f"halo     {'×'.join('all' if n == math.inf else str(n) for n in halo)}")
    find = _task if any(map(is_dask, program.images)) else _call
    executable, cutting = find(program, asked, budget)
    device = executable.summary.device
    lines += [f"device   {device} ({device.description})", *cutting, *_passes(executable)]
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
        if isinstance(expr.op, Index | Stacking):
            return None
        own = expr.op.halo if expr.op else {}
        halos[expr] = [
            max((halos[each][axis] for each in expr.inputs), default=0)
            + max(0, *own.get(axis, (0,)))
            for axis in range(len(expr.shape))
        ]
    halo = halos[program.outputs[0]]
    return halo if any(halo) else None


def _call(program: Program, asked: object, budget: Budget) -> tuple[Executable, list[str]]:
    """The executable that `compute` runs, or that of a typical block, and how blocks are cut."""
    site = Site.of(program.images, asked)
    executable = site.executable_for(program, budget)
    if not isinstance(executable, Blockwise) or not all(executable.graph.shape):
        return executable, []
    graph, targets, device = executable.graph, executable.results, executable.summary.device
    setting = graph, site.images, device, budget
    with scheduled(*setting, lambda s: s.streams(graph.outputs, targets)) as (schedule, (stream,)):
        blocks = stream.blocks
    lines = [f"stage {number:<2} {stage}" for number, stage in enumerate(schedule.stages, 1)]
    lines.append(f"blocks   {len(blocks)} of {by(blocks.sides)}, in {spelt(blocks.memory)}")
    return stream.typical, lines


def _task(program: Program, asked: object, budget: Budget) -> tuple[Executable, list[str]]:
    """The executable of a typical task for Dask, and how many tasks there are."""
    graph, images, stages = cluster.outline(program.lower(), program.images)
    chunks = cluster.chunks_for(graph, images)
    sides = tuple(max(*sizes, 1) for sizes in chunks)
    site = Site.of([cluster.Computed(i) if is_dask(i) else i for i in images], asked)
    box = Blocks(graph.shape, sides).samples[0]
    device = site.device or specialise.choose(graph, box)
    sizer = Sizer(graph, site.images, [plain_layout(graph.shape, n) for n in graph.outputs], device)
    executable = specialise.for_block(object(), graph, sizer.placement(box), device)
    lines = [f"stage {number:<2} {stage}" for number, stage in enumerate(stages, 1)]
    return executable, [
        *lines,
        f"tasks    {math.prod(map(len, chunks))} for Dask, of up to {by(sides)}",
    ]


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
