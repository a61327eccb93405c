"""The nodes of a resize and of a warp, and what each reads of its input."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import F32, F64, I32, I64
from vicinal._devices import Limits
from vicinal._ir.access import Access, Pick, Picked, Windowed, in_place
from vicinal._ir.nodes import Node, Slice
from vicinal._ir.regions import Axes, Box, Region, Shape, Window, extend, whole
from vicinal._ir.tracing import apply, decide, derive, extent, interval, is_traced
from vicinal._kernels.gpu.tiling import group_size
from vicinal._kernels.job import Job, Launch, ceil_div
from vicinal._kernels.numbers import storage
from vicinal._kernels.resampling import resize_cpu, resize_gpu
from vicinal._kernels.resampling.interpolants import NEAREST
from vicinal._kernels.resampling.lines import Line, LineTaps, taps_of
from vicinal._kernels.resampling.plane import MOST_PLANAR, WarpShape
from vicinal._kernels.resampling.positions import FARTHEST, Move, bounds_of, in_fixed_point
from vicinal._kernels.resampling.staged_row import scratch_bytes
from vicinal._kernels.resampling.tables import ResizeShape
from vicinal._kernels.resampling.taps import Sampler
from vicinal._kernels.resampling.warp import WarpKernel
from vicinal._kernels.stencil import KernelStencil, Legalizer, by
from vicinal._records import frozen

_MOST_TAPS = 256  # of an output's channels along an axis, in a pass that does two axes
_MOST_IN_SCRATCH = 4096


class Reach(Windowed):
    """An access whose part of the input, along some axes, is a function of the outputs' box."""

    def __init__(self, node: Resampled) -> None:
        super().__init__(len(node.shape), node.window)
        self._node, lengths = node, zip(node.inputs[0].shape, node.shape, strict=True)
        self.picks = tuple(
            Pick(axis, 0, max(n, 1), max(m, 1)) for axis, (n, m) in enumerate(lengths)
        )

    def needs(self, region: Region, shape: Shape) -> Region:
        axes, needed = self._window.axes, [*region]
        box = tuple(interval(region[axis][0].start, region[axis][-1].stop) for axis in axes)
        for axis, span in zip(axes, self._node.reach(box), strict=True):
            needed[axis] = (span,)
        return tuple(needed)


class Resampled(KernelStencil):
    """A stencil whose window moves over its input at a pace of its own."""

    is_moving = multiplies = True

    @staticmethod
    def window_along(axes: Axes) -> Window:
        return Window(axes, (1,) * len(axes), (0,) * len(axes), "nearest")

    @property
    def window_access(self) -> Reach:
        return Reach(self)

    @property
    def lengths(self) -> Shape:
        """The input's lengths along the node's axes."""
        return tuple(self.inputs[0].shape[axis] for axis in self.window.axes)

    def reach(self, box: Box) -> Box:
        """Return the part of the input that some outputs read, along its axes."""
        raise NotImplementedError

    def is_idle(self, axis: int) -> bool:
        return False


@frozen(eq=False, repr=False)
class Resize(Resampled):
    """A new grid along one or two axes."""

    lines: tuple[Line, ...]  # for each
    is_in_order: bool = True  # the first axis goes first

    @classmethod
    def of(cls, image: Node, lines: Mapping[int, Line]) -> Resize:
        """Return the node that takes the axes in the order of the lines."""
        axes = tuple(sorted(lines))
        shape = tuple(lines[a].count if a in lines else n for a, n in enumerate(image.shape))
        own = tuple(lines[axis] for axis in axes), axes == (*lines,)
        return cls(shape, image.dtype, (image,), cls.window_along(axes), 0, *own)

    @property
    def title(self) -> str:
        sides = by([line.count for line in self.lines])
        return f"resize to {sides} along axes ({', '.join(map(str, self.window.axes))})"

    @property
    def cost(self) -> int:
        return decide(_cost, self.lines, self.lengths)

    def _taps(self, box: Box) -> list[LineTaps]:
        weight = F64 if self.dtype == F64 else F32
        each = zip(self.lines, self.lengths, box, strict=True)
        return [apply(taps_of, line, n, weight, span.start, span.stop) for line, n, span in each]

    def reach(self, box: Box) -> Box:
        is_whole = all(
            not line.placing and extent(s) == line.count
            for line, s in zip(self.lines, box, strict=True)
        )
        if is_whole:
            return whole(self.lengths)
        return tuple(interval(*derive(_reach, taps)) for taps in self._taps(box))

    def _most_taps(self, channels: int) -> int:
        return decide(_most_taps, self.lines, self.lengths) * channels

    def split(self, planner: Legalizer) -> Node:
        channels, limits = planner.channels(self), planner.limits
        most = min(_MOST_TAPS, resize_gpu.room_of(limits, F64))
        if len(self.lines) == 1 or (
            channels <= self.most_channels and self._most_taps(channels) <= most
        ):
            return self
        (image,), each = self.inputs, [*zip(self.window.axes, self.lines, strict=True)]
        for axis, line in each if self.is_in_order else reversed(each):
            image = Resize.of(image, {axis: line})
        return image

    def launches(self, job: Job, limits: Limits, others: Sequence[Self] = ()) -> list[Launch]:
        names = job.sampled
        sides = {"y": job.height, "x": job.width // job.channels}
        starts = (job.corner["zyx".index(name)] for name in names)
        box = tuple(
            interval(start, start + sides[name]) for name, start in zip(names, starts, strict=True)
        )
        taps = dict(zip(names, self._taps(box), strict=True))
        is_nearest = all(
            line.interpolant == NEAREST and line.transposes is None for line in self.lines
        )
        order = names if self.is_in_order else names[::-1]
        shape = ResizeShape(job.fusion, storage(self.dtype), order, is_nearest)
        is_long = names == "x" and (
            job.height < 4 or self._most_taps(job.channels) > _MOST_IN_SCRATCH
        )
        if limits.group_threads or is_long:
            return resize_gpu.launches(shape, taps, job, limits)
        return resize_cpu.launches(shape, taps, job, limits)


def _reach(taps: LineTaps) -> tuple[int, int]:
    first, stop = taps.reach
    return first, max(stop, first + 1)


def _most_taps(lines: Sequence[Line], lengths: Shape) -> int:
    """Return it as a power of two, so that similar sizes share a plan."""
    return 1 << (max(map(Line.most_taps, lines, lengths)) - 1).bit_length()


def _cost(lines: Sequence[Line], lengths: Shape) -> int:
    shrink = max(lengths[0] // max(lines[0].count, 1), 1) if len(lines) > 1 else 0
    return _most_taps(lines, lengths) << shrink.bit_length()


class Survey(NamedTuple):
    """The least and the greatest of each coordinate, in each cell of a coarse grid."""

    side: int  # of a cell
    least: NDArray[np.float64]  # by coordinate, and then by cell
    most: NDArray[np.float64]


@frozen(eq=False, repr=False)
class Warp(Resampled):
    """The input at some positions. Its further inputs are coordinates, or a table of matrices."""

    move: Move
    sampler: Sampler
    matrix: NDArray[np.float64] | None = None  # unless it lies in the table
    survey: Survey | None = None

    @property
    def title(self) -> str:
        axes = ", ".join(map(str, self.window.axes))
        return f"warp by {self.move.kind.replace('fixed', 'affine')} along axes ({axes})"

    @property
    def cost(self) -> int:
        return int(8 * self.sampler.interpolant.side ** len(self.window.axes))

    @property
    def accesses(self) -> Sequence[Access]:
        if self.move.is_matrix:
            return super().accesses
        return [self.window_access, *[Picked(in_place(len(self.shape)))] * self.move.count]

    def differs_along(self, axis: int) -> bool:
        def is_shared(part: Node) -> bool:
            is_broadcast = isinstance(part, Slice) and all(p.axis != axis for p in part.picks)
            return is_broadcast or part.shape[axis] == 1

        return not all(map(is_shared, self.inputs[1:]))

    def reach(self, box: Box) -> Box:
        if (self.survey is None and self.matrix is None) or is_traced(
            (self.matrix, self.survey, self.lengths)
        ):
            return whole(self.lengths)
        return tuple(interval(*ends) for ends in derive(self._ends, box))

    def _ends(self, box: Box) -> tuple[tuple[int, int], ...]:
        listed, order = tuple(box[axis] for axis in self.move.order), self.move.order
        if self.survey:
            side, *ends = self.survey
            cells = (slice(span.start // side, span[-1] // side + 1) for span in box)
            part, every = (slice(None), *cells), tuple(range(1, len(box) + 1))
            least, most = ends[0][part].min(every), ends[1][part].max(every)
            if self.move.kind == "displacement":
                least, most = least + [s[0] for s in listed], most + [s[-1] for s in listed]
        else:
            assert self.matrix is not None
            least, most = bounds_of(self.matrix, listed)
        rows = map(order.index, range(len(order)))
        return tuple(
            self._around(least[row], most[row], n)
            for row, n in zip(rows, self.lengths, strict=True)
        )

    def _around(self, least: float, most: float, length: int) -> tuple[int, int]:
        """Return the ends of the pixels that stand for the taps of a range of positions."""
        margin, border = self.sampler.interpolant.side // 2 + 1, self.sampler.border
        first, last = (
            int(np.clip(end, -FARTHEST, FARTHEST)) + self.move.lead for end in (least, most)
        )
        first, last = min(first, last) - margin, last + margin
        if border in ("constant", "nearest") or (first >= 0 and last < length):
            return min(max(first, 0), length - 1), max(min(last + 1, length), 1)
        if last - first >= length:
            return 0, length
        pixels = extend(border, np.arange(first, last + 1), length)
        return int(pixels.min()), int(pixels.max()) + 1

    def launches(self, job: Job, limits: Limits, others: Sequence[Self] = ()) -> list[Launch]:
        cell, threads = storage(self.dtype), limits.group_threads and group_size(limits)
        channels = job.channels if job.channels <= MOST_PLANAR else 0
        columns = job.width if threads and not channels else job.width // job.channels
        lanes = 1 if threads else min(limits.vector_bytes // max(cell.itemsize, 4), 16)
        depth, height, width = map(extent, job.held)
        farthest = max(
            abs(each.stride) * depth + abs(each.pitch) * max(height, job.height)
            for each in (job.source, *job.inputs)
        )
        index = (
            I32
            if farthest + max(width * job.channels, job.width) <= job.tuning.most_narrow_items
            else I64
        )
        own = self.move, self.sampler, job.sampled, channels, bool(job.tables), index
        lanes = lanes if columns >= lanes or not channels else 1
        kernel = WarpKernel(
            WarpShape(job.fusion, cell, *own), lanes, threads, bool(threads and job.height < 4)
        )
        bands, strips = map(ceil_div, (job.height, columns), kernel.tile)
        arguments = job.arguments() | {"bands": bands, "strips": strips, "columns": columns}
        for name, length in zip(job.sampled, self.lengths, strict=True):
            held, corner = job.held[axis := "zyx".index(name)], job.corner[axis]
            parts = {"length": length, "start": held.start, "count": extent(held), "corner": corner}
            arguments |= {f"{name}_{part}": value for part, value in parts.items()}
        if self.matrix is not None:
            arguments["matrix"] = apply(
                in_fixed_point if self.move.kind == "fixed" else np.ravel, self.matrix
            )
        launch = Launch(kernel, (job.planes * bands * strips, 1, 1), arguments, method="tiles")
        return [launch._replace(scratch=0 if threads else scratch_bytes(1 + len(job.inputs)))]
