"""Lays a long signal out as an image, since kernels work on many rows at once.

The rows follow each other in memory, so each row's halo is simply the next row's start. Only the
signal's two ends, which have margins, stay as they are.
"""

from __future__ import annotations

from dataclasses import replace

from vicinal._ir.nodes import Stencil
from vicinal._ir.regions import Box
from vicinal._ir.tracing import extent, interval
from vicinal._kernels.job import Job, Planes, Positions, ceil_div, round_up
from vicinal._kernels.tuning import Tuning
from vicinal._planner.tiles import GRID_LIMIT


def cut(box: Box, stencil: Stencil, others: int, tuning: Tuning) -> list[tuple[Box, int]]:
    """Parts of a box with `others` signals, each with its number of rows, or 1 to leave it."""
    window = stencil.window
    (axis,), (side,), (offset,) = window.axes, window.shape, window.offsets
    span, length = box[axis], stencil.inputs[0].shape[axis]
    unit, enough = tuning.signal_row, tuning.enough_rows
    if extent(span) < enough * unit or others >= enough:
        return [(box, 1)]
    row = round_up(max(tuning.halos_per_row * side, ceil_div(extent(span), GRID_LIMIT)), unit)
    # A round start keeps the rows as well aligned as the box is.
    start = span.start + round_up(max(-offset - span.start, 0), unit)
    rows = (min(span.stop, length - (offset + side - 1)) - start) // row
    if rows < enough:
        return [(box, 1)]
    stop = start + rows * row
    ends = span.start, start, stop, span.stop
    parts = zip(map(interval, ends, ends[1:]), (1, rows, 1), strict=True)
    return [((*box[:axis], part, *box[axis + 1 :]), count) for part, count in parts if part]


def in_rows(job: Job, rows: int) -> Job:
    """Return a job in which each row has become a plane of so many rows."""
    if rows == 1 or job.planes > 1:
        return job
    width = job.width // rows

    def planes(stack: Planes, pitch: int = width) -> Planes:
        return stack._replace(pitch=pitch, stride=stack.pitch)

    kinds = (operand.varies for operand in job.fusion.operands)
    operands = (
        planes(operand, width * (varies == "by pixel")) if isinstance(operand, Planes) else operand
        for operand, varies in zip(job.operands, kinds, strict=True)
    )
    return replace(
        job,
        planes=job.height,
        height=rows,
        width=width,
        source=planes(job.source),
        inputs=tuple(map(planes, job.inputs)),
        tables=tuple(map(planes, job.tables)),
        layers=Positions.plain(job.height),
        rows=Positions.plain(rows),
        columns=Positions.plain(width + job.halo_x),
        operands=tuple(operands),
        target=planes(job.target),
    )
