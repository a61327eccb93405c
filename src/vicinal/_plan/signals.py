"""Lays a long signal out as an image, since kernels work on many rows at once.

The rows follow each other in memory, so each row's halo is simply the next row's start. Only the
signal's two ends, which have margins, stay as they are.
"""

from __future__ import annotations

from dataclasses import replace

from vicinal._graph.nodes import Stencil
from vicinal._graph.regions import Box
from vicinal._kernels.job import Job, Planes, Reach, ceil_div, round_up
from vicinal._plan.tiles import GRID_LIMIT

_ENOUGH_ROWS = 16
_ROW = 1024  # pixels, or a multiple of that
_HALOS_PER_ROW = 8


def cut(box: Box, stencil: Stencil, others: int) -> list[tuple[Box, int]]:
    """Parts of a box with `others` signals, each with its number of rows, or 1 to leave it."""
    window = stencil.window
    (axis,), (side,), (offset,) = window.axes, window.shape, window.offsets
    span, length = box[axis], stencil.inputs[0].shape[axis]
    row = round_up(max(_HALOS_PER_ROW * side, ceil_div(len(span), GRID_LIMIT)), _ROW)
    # A round start keeps the rows as well aligned as the box is.
    start = span.start + round_up(max(-offset - span.start, 0), _ROW)
    rows = (min(span.stop, length - (offset + side - 1)) - start) // row
    if others >= _ENOUGH_ROWS or rows < _ENOUGH_ROWS:
        return [(box, 1)]
    stop = start + rows * row
    parts = (range(span.start, start), 1), (range(start, stop), rows), (range(stop, span.stop), 1)
    return [((*box[:axis], part, *box[axis + 1 :]), count) for part, count in parts if part]


def in_rows(job: Job, rows: int) -> Job:
    """Each of the job's rows becomes a plane of so many."""
    if rows == 1 or job.planes > 1:
        return job
    width = job.width // rows

    def planes(stack: Planes, pitch: int = width) -> Planes:
        return stack._replace(pitch=pitch, stride=stack.pitch)

    kinds = (operand.varies for operand in job.ports.operands)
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
        layers=Reach.plain(job.height),
        rows=Reach.plain(rows),
        columns=Reach.plain(width + job.reach),
        operands=tuple(operands),
        target=planes(job.target),
    )
