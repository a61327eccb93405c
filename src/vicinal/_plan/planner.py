"""From a graph and the caller's arrays to a program."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._devices import Device, GroupTooLargeError, Limits
from vicinal._devices.host import native
from vicinal._graph.nodes import Node, Source, Stencil, in_order
from vicinal._graph.regions import Box, Region, boxes, region_of, union, volume, whole
from vicinal._kernels import scattered
from vicinal._kernels.job import Slot, Workspace
from vicinal._plan import jobs
from vicinal._plan.fuse import Pass, fuse
from vicinal._plan.lower import lower
from vicinal._plan.program import IMAGE, RESULT, Program, Recorder
from vicinal._plan.tiles import tile_bytes, tiles
from vicinal._plan.views import (
    Layout,
    Order,
    View,
    dense_layout,
    dense_strides,
    inside,
    memory_order,
    shape_of,
)


def plan(root: Node, box: Box, image: Layout, out: Layout | None, device: Device) -> Program:
    """Compute `box` of a graph with one source. Without `out`, the result is to be a new array."""
    nodes = in_order(root)
    filter_axes = {a for node in nodes if isinstance(node, Stencil) for a in node.window.axes}
    order = memory_order(image, filter_axes)
    new = dense_layout(tuple(map(len, box)), root.dtype, order, is_numpy=image.is_numpy)
    (source,) = (node for node in nodes if isinstance(node, Source))
    limits = device.limits
    while True:
        program = Program(device, new)
        if volume(box) == 0:
            return program
        try:
            passes = fuse(lower(root, order, limits), order[-1])
            _Planner(Recorder(program), passes, source, order, device, limits).record(
                box, image, out or new
            )
        except GroupTooLargeError:  # only the built kernel can tell
            if limits.group_threads == 1:
                raise
            limits = replace(limits, group_threads=min(limits.group_threads, 256) // 2)
        else:
            return program


def _view(slot: Slot, layout: Layout, box: Box) -> View:
    strides = tuple(stride // layout.dtype.itemsize for stride in layout.strides)
    return View(slot, region_of(box), strides, layout.offset)


@dataclass(frozen=True)
class _Planner:
    recorder: Recorder
    passes: Sequence[Pass]
    source: Node
    order: Order
    device: Device
    limits: Limits

    def record(self, box: Box, image: Layout, result: Layout) -> None:
        """Kernels work on the caller's arrays where they can, and else on dense copies of tiles."""
        output = self.passes[-1].output
        given = _view(IMAGE, image, whole(image.shape)), _view(RESULT, result, box)
        reads, writes = (
            self._is_usable(image, given[0], box),
            self._is_usable(result, given[1], box),
        )
        held = [step.output for step in self.passes[:-1]]
        held += [self.source] * (not reads) + [output] * (not writes)
        stencils = [step.stencil for step in self.passes]
        size = max((node.dtype.itemsize for node in held), default=0)
        budget = tile_bytes(self.device, size * volume(box), travels=image.is_numpy)

        for tile in tiles(box, stencils, self.order, budget // size) if held else [box]:
            self.recorder.begin_tile()
            regions = self._regions(tile)
            views = {self.source: given[0], output: given[1]}
            views |= {node: self._dense(node.dtype, regions[node]) for node in held}
            if not reads and all(image.shape):  # an empty image still has a padded integral
                self._fetch(given[0], views[self.source], image)
            self._run_passes(regions, views)
            if not writes:
                self._deliver(views[output], given[1], result, tile)

    def _is_usable(self, layout: Layout, view: View, box: Box) -> bool:
        if not layout.is_addressable(self.device) or not all(layout.shape):
            return False
        for step in self.passes:
            *down, axis = step.stencil.window.axes
            run = (axis, *inside(self.order, axis))
            while not down and math.prod(len(box[a]) for a in run[1:]) >= jobs.SHORTEST_ROW:
                run = run[1:]
            if not view.is_dense(box, run):
                return False
        return True

    def _regions(self, tile: Box) -> dict[Node, Region]:
        """The part of each image that a tile of the result needs."""
        regions = {self.passes[-1].output: region_of(tile)}
        for step in reversed(self.passes):
            region = regions[step.output]
            for index, node in enumerate(step.reads):
                needed = region if index else step.stencil.needs(region)
                regions[node] = union(regions[node], needed) if node in regions else needed
        return regions

    def _dense(self, dtype: Type, region: Region) -> View:
        shape = shape_of(region)
        slot = Workspace("tile", math.prod(shape) * dtype.itemsize)
        return View(slot, region, dense_strides(shape, self.order))

    def _run_passes(self, regions: dict[Node, Region], views: dict[Node, View]) -> None:
        last_reader = {node: step for step in self.passes for node in step.reads}
        for step in self.passes:
            for box in boxes(regions[step.output]):
                for launch in jobs.launches(step, box, views, self.order, self.device, self.limits):
                    self.recorder.launch(launch)
            for node in step.reads:
                if last_reader[node] is step:
                    self.recorder.release(views[node].slot)

    def _fetch(self, given: View, dense: View, layout: Layout) -> None:
        if layout.is_numpy:
            self.recorder.fetch(dense.region, self.order, dense.slot)
        else:
            for box in boxes(dense.region):
                self._copy(given, dense, box, layout.dtype)

    def _deliver(self, dense: View, given: View, layout: Layout, tile: Box) -> None:
        if layout.is_numpy:
            starts = [given.place(axis, span.start) for axis, span in enumerate(tile)]
            part = tuple(slice(s, s + len(span)) for s, span in zip(starts, tile, strict=True))
            self.recorder.deliver(part, self.order, dense.slot)
        else:
            self._copy(dense, given, tile, layout.dtype)
        self.recorder.release(dense.slot)

    def _copy(self, source: View, target: View, box: Box, dtype: Type) -> None:
        first, second = (
            scattered.Strided(view.slot, view.corner(box), [view.strides[a] for a in self.order])
            for view in (source, target)
        )
        shape = [len(box[axis]) for axis in self.order]
        self.recorder.launch(scattered.copy(first, second, shape, dtype.itemsize, self.limits))


def plan_box_sums(
    table: Layout, axes: Sequence[int], corners: NDArray[np.int64], device: Device
) -> Program:
    """`corners` is indexed by box, corner and axis. The result is a new array, boxes first."""
    others = [axis for axis in range(len(table.shape)) if axis not in axes]
    shape, dtype = (len(corners), *(table.shape[a] for a in others)), native(table.dtype)
    program = Program(
        device, dense_layout(shape, dtype, tuple(range(len(shape))), is_numpy=table.is_numpy)
    )
    if math.prod(shape) == 0:
        return program
    recorder, order, region = (
        Recorder(program),
        tuple(range(len(table.shape))),
        region_of(whole(table.shape)),
    )
    view, target = _view(IMAGE, table, whole(table.shape)), RESULT
    recorder.begin_tile()
    if not table.is_addressable(device):
        slot = Workspace("table", math.prod(table.shape) * dtype.itemsize)
        view, target = (
            View(slot, region, dense_strides(table.shape, order)),
            Workspace("sums", math.prod(shape) * dtype.itemsize),
        )
        recorder.fetch(region, order, slot)
    offsets = corners @ np.array([view.strides[axis] for axis in axes], np.int64)
    strided = scattered.Strided(view.slot, view.offset, [0, *(view.strides[a] for a in others)])
    recorder.launch(scattered.box_sums(strided, offsets, target, shape, dtype, device.limits))
    if target is not RESULT:
        recorder.deliver((slice(None),), tuple(range(len(shape))), target)
    return program
