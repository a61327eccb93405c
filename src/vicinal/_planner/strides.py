"""Spares a pass the rows and the planes that a strided slice after it would drop.

The pass still has room for all its pixels, but leaves the unwanted ones unwritten. Each wanted row
becomes a plane of its own, one row high, so that one launch does them all.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TypeAlias

from vicinal._ir.nodes import Constant, Node, Slice
from vicinal._ir.regions import Box
from vicinal._ir.tracing import extent, interval, static
from vicinal._kernels.job import Job, Planes, Positions
from vicinal._planner.fuse import Pass, Unfused
from vicinal._planner.tiles import GRID_LIMIT

Strides: TypeAlias = dict[int, tuple[int, int]]  # by axis, the first wanted index and the step

_LEAST_STEP = 3  # along a window, whose neighbouring outputs share much of their work
_MOST_LAUNCHES = 64


def wanted_strides(
    steps: Sequence[Pass | Unfused], outputs: Collection[Node]
) -> dict[Node, Strides]:
    """Return the indices that all readers of an image keep to, for each image that has such."""
    wanted: dict[Node, Strides] = {node: {} for node in outputs}
    for step in reversed(steps):
        own, passed = wanted.get(step.output, {}), [Strides()] * len(step.reads)
        if isinstance(node := step.output, Slice):
            picks = ((a, p) for a, p in enumerate(node.picks) if abs(p.step) > 1 and p.hold == 1)
            passed = [{axis: (p.start % abs(p.step), abs(p.step)) for axis, p in picks}]
        elif isinstance(step, Pass) and not step.siblings:
            beside = {a: s for a, s in own.items() if a not in step.stencil.window.axes}
            passed[: len(step.images)] = [
                beside if index < len(step.loads) else own for index in range(len(step.images))
            ]
        for image, strides in zip(step.reads, passed, strict=True):
            wanted[image] = dict(wanted.get(image, strides).items() & strides.items())
    return wanted


def thinned(
    step: Pass, box: Box, strides: Strides, free: Collection[int], jobs: Callable[[Box], list[Job]]
) -> list[Job] | None:
    """Return jobs for only the wanted indices along one of the `free` axes, if that saves work."""
    stencil = step.stencil
    has_tables = any(isinstance(each, Constant) and each.values.size > 1 for each in step.operands)
    if step.siblings or stencil.serial_axes or stencil.is_moving or has_tables:
        return None
    for axis in (axis for axis in free if axis in strides and axis != stencil.weighted_axis):
        (start, stride), span = strides[axis], box[axis]
        before, after = stencil.window.halo.get(axis, (0, 0))
        least = max(_LEAST_STEP, before + after + 1) if stencil.is_separable else _LEAST_STEP
        if (before or after) and stride < least:
            continue
        # Indices count from the box's start, so that blocks share a plan wherever they lie.
        length = static(extent(span))
        ends = max(before, 0), stencil.inputs[0].shape[axis] - max(after, 0)
        indices = range(static((start - span.start) % stride), length, stride)
        inside = range(*(min(max(end - span.start, 0), length) for end in ends))

        def at(index: int, axis: int = axis) -> list[Job]:
            first = box[axis].start + index
            return jobs((*box[:axis], interval(first, first + 1), *box[axis + 1 :]))

        inner, merged = [index for index in indices if index in inside], list[Job]()
        if 1 < len(inner) <= GRID_LIMIT:
            pairs = [*zip(at(inner[0]), at(inner[1]), strict=True)]
            if all(job.planes == 1 and not job.is_layered for job, _ in pairs):
                merged = [_as_planes(*pair, len(inner)) for pair in pairs]
        singles = [index for index in indices if not merged or index not in inside]
        if len(singles) <= _MOST_LAUNCHES:
            return [*merged, *(job for index in singles for job in at(index))]
    return None


def _as_planes(first: Job, second: Job, count: int) -> Job:
    """Return one job for so many, each of which lies as far from the last as two given ones do."""

    def stacked(a: Planes, b: Planes) -> Planes:
        return a._replace(stride=b.offset - a.offset) if isinstance(a, Planes) else a

    return replace(
        first,
        planes=count,
        layers=Positions.plain(count),
        source=stacked(first.source, second.source),
        target=stacked(first.target, second.target),
        **{
            name: tuple(map(stacked, getattr(first, name), getattr(second, name)))
            for name in ("inputs", "operands", "tables")
        },  # type: ignore[arg-type]
    )
