"""Lays a pass over a box out as jobs, which are stacks of planes of dense rows."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._devices import Limits
from vicinal._ir.access import Pick
from vicinal._ir.nodes import Constant, Node
from vicinal._ir.regions import Box, boxes, place, region_of, sides
from vicinal._ir.tracing import apply, extent, static
from vicinal._kernels.job import OUTSIDE, Fusion, Input, Job, Launch, Operand, Planes, Positions
from vicinal._kernels.numbers import storage
from vicinal._kernels.stencil import SHORTEST_ROW, KernelStencil
from vicinal._kernels.tuning import Tuning
from vicinal._planner import signals, tiles
from vicinal._planner.fuse import Pass
from vicinal._planner.strides import Strides, thinned
from vicinal._planner.views import Order, View, dense_strides, inside
from vicinal._records import frozen

_LONG_ROW = 4096


@frozen
class Frame:
    """The part that each axis plays. Those not named here are a batch."""

    through: int | None  # the filter axis that counts planes
    down: int | None  # the one that counts rows
    across: int | None  # the one along them
    run: Order  # the axes that make up a row

    @classmethod
    def choose(cls, step: Pass, box: Box, views: Mapping[Node, View], order: Order) -> Frame:
        stencil, images = step.stencil, (*step.images, *step.outputs)
        *down, axis = stencil.window.axes
        inner = inside(order, axis)
        channels = math.prod(extent(box[a]) for a in inner)

        def is_dense(axes: Order) -> bool:
            return all(has_rows(step, node, views[node], box, axes) for node in images)

        if down or (channels <= stencil.most_channels and is_dense((axis, *inner))):
            assert is_dense((axis, *inner))
            through, rows = [None, None, *down][-2:]
            return cls(through, rows, axis, (axis, *inner))
        run: Order = ()
        for outer in reversed(inner):
            length = math.prod(extent(box[a]) for a in run)
            repeats_weights = length >= SHORTEST_ROW and outer == stencil.weighted_axis
            if length >= _LONG_ROW or repeats_weights or not is_dense((outer, *run)):
                break
            run = (outer, *run)
        return cls(None, axis, None, run)

    def parts(self, stencil: KernelStencil, box: Box, tuning: Tuning) -> list[tuple[Box, int]]:
        if self.down is not None or stencil.serial_axes or stencil.is_moving:
            return [(box, 1)]
        others = math.prod(extent(span) for axis, span in enumerate(box) if axis not in self.run)
        return signals.cut(box, stencil, others, tuning)

    def weighted(self, stencil: KernelStencil, box: Box, plane: int) -> tuple[int, ...]:
        """Whose weights the elements of a row take, in the given plane of the channels."""
        if (axis := stencil.weighted_axis) is None:
            return (0,)
        if axis not in self.run:
            return (int(box[axis].start + plane),)
        repeats = math.prod(extent(box[a]) for a in inside(self.run, axis))
        return tuple(channel for channel in box[axis] for _ in range(repeats))

    def window_of(self, stencil: KernelStencil) -> tuple[int, ...]:
        """Return a stencil's window in layers, rows and columns."""
        window = dict[int | None, int](zip(stencil.window.axes, stencil.window.shape, strict=True))
        return tuple(window.get(axis, 1) for axis in (self.through, self.down, self.across))


class _BatchAxes(NamedTuple):
    """Batch axes that step through memory as one."""

    length: int
    strides: tuple[int, ...]  # in each view, and last in the channels of the weights


def has_rows(step: Pass, node: Node, view: View, box: Box, axes: Order) -> bool:
    """Whether a pass can take an image with these axes as its rows.

    They make one run of elements, or in an operand they may all repeat one, as a threshold does.
    """
    if view.is_dense(box, axes):
        return True
    is_operand = node in step.operands and node not in (*step.loads, *step.stencil.inputs)
    return is_operand and not any(view.strides[axis] for axis in axes)


def dense_axes(stencil: KernelStencil, box: Box, order: Order) -> Order:
    """The axes that have to make one run of elements in every image of a pass."""
    *down, axis = stencil.window.axes
    run = (axis, *inside(order, axis))
    most = max(stencil.most_channels, SHORTEST_ROW - 1)
    while not down and math.prod(extent(box[a]) for a in run[1:]) > most:
        run = run[1:]
    return run


def launches(
    step: Pass,
    box: Box,
    views: Mapping[Node, View],
    order: Order,
    limits: Limits,
    tuning: Tuning,
    strides: Strides,
) -> Iterator[Launch]:
    """Yield the launches that do a box of a pass, or at least the indices that `strides` name."""
    stencil = step.stencil
    frame = Frame.choose(step, stencil.computes(box), views, order)
    outer = tuple(axis for axis in order if axis not in frame.run[1:])
    others = () if step.is_paired else step.stencils[1:]

    def jobs(piece: Box) -> list[Job]:
        return [
            signals.in_rows(job, rows)
            for part, rows in frame.parts(stencil, piece, tuning)
            for job in _jobs(step, part, frame, views, order, limits, tuning)
        ]

    free = [axis for axis in order if axis not in frame.run]
    for piece in tiles.launches(box, stencil, outer, (frame.through, frame.down), limits, tuning):
        fewer = thinned(step, piece, strides, free, jobs) if strides else None
        for job in jobs(piece) if fewer is None else fewer:
            yield from stencil.launches(job, limits, others)


def _jobs(
    step: Pass,
    box: Box,
    frame: Frame,
    views: Mapping[Node, View],
    order: Order,
    limits: Limits,
    tuning: Tuning,
) -> Iterator[Job]:
    stencil, loads = step.stencil, [views[node] for node in step.loads]
    computed = stencil.computes(box)
    operands = {node: _operand(node, box, frame, views, order) for node in step.operands}
    for node, number in step.siblings.items():
        operands[node] = Operand(storage(node.dtype), "by pixel", number), views[node]
    tables = [_table(stencil, node, views[node], box) for node in stencil.tables]
    stores = [views[step.output], *(view for _, view in operands.values() if view), *tables]
    width = math.prod(extent(computed[axis]) for axis in frame.run)
    channels = 1 if frame.across is None else int(math.prod(extent(box[a]) for a in frame.run[1:]))
    row, column = (
        None if axis is None else box[axis].start - computed[axis].start
        for axis in (frame.down, frame.across)
    )

    unfiltered = [axis for axis in order if axis not in stencil.window.axes]
    corners = [*(v.corner(box, unfiltered) for v in loads), *(v.corner(box) for v in stores), 0]
    positions, moving = dict[int | None, Positions](), dict[str, Any]()
    if stencil.is_moving:
        needed = stencil.window_access.needs(region_of(box), stencil.inputs[0].shape)
        held, roles = next(boxes(needed)), (frame.through, frame.down, frame.across)
        corners[: len(loads)] = (view.corner(held) for view in loads)
        moving = {
            "sampled": "".join(name for name, a in zip("zyx", roles, strict=True) if a is not None),
            "corner": tuple(0 if axis is None else box[axis].start for axis in roles),
            "held": tuple(range(0) if axis is None else held[axis] for axis in roles),
        }
    for axis in () if moving else stencil.window.axes:
        scale = channels if axis == frame.across else 1
        for index, view in enumerate(loads):  # their positions are alike
            base, positions[axis] = _positions(stencil, axis, computed[axis], view, scale)
            corners[index] += base * (channels if axis == frame.across else view.strides[axis])

    def batch(axis: int) -> _BatchAxes:
        strides = (view.strides[axis] for view in (*loads, *stores))
        return _BatchAxes(extent(computed[axis]), (*strides, int(axis == stencil.weighted_axis)))

    batches = _merged([batch(a) for a in unfiltered if a not in frame.run and extent(box[a]) > 1])
    single = _BatchAxes(1, (0,) * len(corners))
    shared = [b for b in batches if not b.strides[-1]] + [single, single]
    alike = next(i for i, b in enumerate(shared) if not any(b.strides[-1 - len(tables) :]))
    rows = shared.pop(alike) if frame.down is None else batch(frame.down)
    planes = max(shared, key=lambda b: b.length) if frame.through is None else batch(frame.through)
    looped = [b for b in batches if b is not rows and b is not planes]
    # Filter axes have been cut to the grid already, where that is allowed.
    steps = [
        tiles.GRID_LIMIT if axis is None else extent(computed[axis])
        for axis in (frame.down, frame.through)
    ]
    ranges = [
        range(1) if b.length <= n else range(0, b.length, n)
        for b, n in zip((rows, planes), steps, strict=True)
    ]

    fusion = Fusion(
        storage(step.loads[0].dtype),
        step.prologues[0],
        step.epilogue,
        storage(step.output.dtype),
        tuple(kind for kind, _ in operands.values()),
        step.is_long,
        is_volume=frame.through is not None,
        other_prologues=step.prologues[1:],
    )
    for starts in itertools.product(*ranges, *(range(b.length) for b in looped)):
        moves = list(zip(starts, (rows, planes, *looped), strict=True))
        offsets = [c + sum(n * b.strides[i] for n, b in moves) for i, c in enumerate(corners)]
        source, *inputs = (
            Planes(view.slot, offsets[i], rows.strides[i], planes.strides[i])
            for i, view in enumerate((*loads, *stores))
        )
        stacks = dict(zip(stores, inputs[len(loads) - 1 :], strict=True))
        del inputs[len(loads) - 1 :]
        kinds = (
            Input(storage(node.dtype), source.common_pack(each) if limits.group_threads else 1)
            for node, each in zip(step.loads[1:], inputs, strict=True)
        )
        height = min(rows.length - starts[0], steps[0])
        count = min(planes.length - starts[1], steps[1])
        yield Job(
            fusion=replace(fusion, inputs=tuple(kinds)) if inputs else fusion,
            planes=count,
            height=height,
            width=width,
            channels=channels,
            source=source,
            layers=positions.get(frame.through) or Positions.plain(count),
            rows=positions.get(frame.down) or Positions.plain(height),
            columns=positions.get(frame.across) or Positions.plain(width),
            fill=stencil.fill,
            operands=tuple(_argument(node, view, stacks) for node, (_, view) in operands.items()),
            target=stacks[stores[0]],
            window=frame.window_of(stencil),
            tuning=tuning,
            skipped=(row, column),
            weighted=frame.weighted(stencil, box, offsets[-1]),
            inputs=tuple(inputs),
            other_fills=step.fills[1:],
            tables=tuple(map(stacks.__getitem__, tables)),
            **moving,
        )


def _table(stencil: KernelStencil, table: Node, view: View, box: Box) -> View:
    """Where the table of each pixel in a box starts."""
    picks = [Pick(axis if stencil.varies(table, axis) else None) for axis in range(len(box))]
    return view.picked(picks, box)


def _argument(
    node: Node, view: View | None, stacks: Mapping[View, Planes]
) -> Planes | NDArray[Any]:
    if view is not None:
        return stacks[view]
    assert isinstance(node, Constant)
    return node.values


def _merged(batches: list[_BatchAxes]) -> list[_BatchAxes]:
    """Innermost first."""
    merged: list[_BatchAxes] = []
    for batch in reversed(batches):
        if merged and batch.strides == tuple(s * merged[-1].length for s in merged[-1].strides):
            merged[-1] = _BatchAxes(merged[-1].length * batch.length, merged[-1].strides)
        else:
            merged.append(batch)
    return merged


def _positions(
    stencil: KernelStencil, axis: int, outputs: range, source: View, scale: int
) -> tuple[int, Positions]:
    """The index at which the first position would be stored, and where the positions lie."""
    window, length = stencil.window, stencil.inputs[0].shape[axis]
    before, core, after = window.reads(axis, outputs, length)
    lead, spans = int(extent(before)), source.region[axis]
    # Outputs whose windows lie wholly past the edge count from a pixel that stands in there.
    anchor = core or (length and next(filter(None, window.needs(axis, outputs, length))))
    base = (place(spans, anchor.start) if anchor else 0) - lead
    inside, margins = lead + extent(core), [np.empty(0, np.int64)]
    for position, margin in ((0, before), (inside, after)):
        if window.border == "constant":
            margins.append(np.full(int(extent(margin)) * scale, OUTSIDE, np.int64))
        elif margin:
            first, steps = window.stand_ins(margin, length)
            distances = (steps - np.arange(len(steps))).repeat(scale) * scale
            shift = (place(spans, first) - base - position) * scale
            margins.append(apply(np.add, distances, shift))
    return base, Positions(lead * scale, inside * scale, apply(np.concatenate, margins))


def _operand(
    node: Node, box: Box, frame: Frame, views: Mapping[Node, View], order: Order
) -> tuple[Operand, View | None]:
    """A constant is spelt out along the rows, if it varies there, and nowhere else."""
    type = storage(node.dtype)
    if not isinstance(node, Constant):
        is_dense = views[node].is_dense(box, frame.run)
        return Operand(type, "by pixel" if is_dense else "by row"), views[node]
    if node.values.size == 1:
        return Operand(type, "never"), None
    varying = {axis for axis, length in enumerate(node.values.shape) if length > 1}
    by_pixel = bool(varying & set(frame.run))
    varying |= set(frame.run if by_pixel else ())
    shape = [int(length) if a in varying else 1 for a, length in enumerate(sides(box))]
    starts = [span.start if node.values.shape[a] > 1 else 0 for a, span in enumerate(box)]
    strides = [s * (a in varying) for a, s in enumerate(dense_strides(shape, order))]
    table = apply(_spelt_out, node.values, static(starts), shape, order)
    view = View(table, region_of(box), tuple(strides))
    return Operand(type, "by pixel" if by_pixel else "by row"), view


def _spelt_out(
    values: NDArray[Any], starts: Sequence[int], shape: Sequence[int], order: Order
) -> NDArray[Any]:
    part = tuple(slice(start, start + n) for start, n in zip(starts, shape, strict=True))
    return np.broadcast_to(values[part], shape).transpose(order)
