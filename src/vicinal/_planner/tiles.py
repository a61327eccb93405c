"""Cuts a box into tiles that bound memory, and into launches that bound time."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

from vicinal._devices import Device, Limits
from vicinal._devices.gpu import piece_bytes
from vicinal._ir.graph import Graph
from vicinal._ir.nodes import Map, Node, Stencil
from vicinal._ir.regions import Box, boxes, sides, volume
from vicinal._ir.tracing import extent, interval, static
from vicinal._kernels.formula.steps import Inlined
from vicinal._kernels.job import even_share, round_up
from vicinal._kernels.stencil import KernelStencil
from vicinal._kernels.tuning import Tuning
from vicinal._planner.views import Order, Orders, inside

GRID_LIMIT = 65520  # of a GPU's rows and planes; a multiple of _ALIGNMENT

_ALIGNMENT = 16
_ROW_SIDES = 4  # each row costs a CPU kernel the time of many pixels
_THRIFT = 4
_LARGEST_LAUNCH = 1 << 30  # GPU kernels index a plane in 32 bits


def tile_bytes(device: Device, tuning: Tuning, total: int, *, travels: bool) -> int:
    """Return a tile's size, for `total` bytes that `travel` if they start and end on the host."""
    if device.is_host:
        return tuning.tile_bytes * device.limits.cores
    most = min(tuning.gpu_tile_bytes, device.limits.largest_buffer // 4)
    return min(most, piece_bytes(total) * 7 // 8) if travels else most  # leaves room for a halo


def tiles(
    box: Box, graph: Graph, orders: Orders, tuning: Tuning, pixels: int, *, is_deep: bool
) -> list[Box]:
    """Cut tiles of about `pixels`, or more where the halos of the graph would outweigh them.

    If each pixel stands for many, as in a projection, the graph `is_deep`. Halos then count less.
    """
    if volume(box) <= pixels:
        return [box]
    alignments, thrift = graph.alignments(), _THRIFT if is_deep else 1
    least, lengths = dict.fromkeys(orders.result, 1), static(sides(box))
    # A formula of many images has them all in memory at once, which is worth some more halos.
    images = max(map(_images_of_formula, graph.nodes))
    for axis, overlap in _overlaps(graph).items():
        halos = tuning.halos_per_tile * overlap // max(images // 2, thrift)
        least_side = tuning.least_side * (_ROW_SIDES // thrift if axis == orders.result[-1] else 1)
        least[axis] = max(tuning.least_side + halos, least_side)
    for node, (axes, _) in alignments.items():
        whole = (axes[own] for own, overlap in _own_overlaps(node) if overlap is None)
        least |= {axis: lengths[axis] for axis in whole if axis is not None}
        if isinstance(node, Stencil) and len(node.window.axes) > 1:  # its rows are whole pixels
            inner = (axes[own] for own in inside(orders.of(node.shape), node.window.axes[-1]))
            least |= {axis: lengths[axis] for axis in inner if axis is not None}
    least |= {axis: lengths[axis] for axis in graph.whole_axes}
    return list(_pieces(box, _shortened(lengths, pixels, least.items())))


def _images_of_formula(node: Node) -> int:
    if isinstance(node, Map) and isinstance(node.function, Inlined):
        return len(node.function.formula.images)
    return len(node.inputs) if isinstance(node, Stencil) else 1


def _own_overlaps(node: Node) -> Iterable[tuple[int, int | None]]:
    return {a: n for access in node.accesses for a, n in access.overlaps.items()}.items()


def _overlaps(graph: Graph) -> dict[int, int]:
    """Return the most that halos add up to on any way through a graph, by the outputs' axes."""
    alignments, found = graph.alignments(), dict[Node, dict[int, int]]()

    def greatest(nodes: Iterable[Node]) -> dict[int, int]:
        return dict(sorted(item for node in nodes for item in found[node].items()))

    for node in graph.nodes:
        found[node] = total = greatest(node.inputs)
        for own, overlap in _own_overlaps(node):
            if (axis := alignments[node].axes[own]) is not None:
                total[axis] = total.get(axis, 0) + (overlap or 0)
    return greatest(graph.outputs)


def launches(
    box: Box,
    stencil: KernelStencil,
    axes: Order,
    gridded: Iterable[int | None],
    limits: Limits,
    tuning: Tuning,
) -> Iterable[Box]:
    """Cut a box along `axes` into launches, large beside the halo unless that takes too long."""
    most = min(tuning.work_per_core * limits.cores // stencil.cost, _LARGEST_LAUNCH)
    limited = [axis for axis in gridded if axis is not None and axis not in stencil.serial_axes]
    if volume(box) <= most and all(extent(box[axis]) <= GRID_LIMIT for axis in limited):
        return [box]
    window = dict(zip(stencil.window.axes, stencil.window.shape, strict=True))
    least = [
        (axis, tuning.least_side + factor * window[axis] if axis in window else 1)
        for factor in (4, 0)
        for axis in axes
        if axis not in stencil.serial_axes
    ]
    lengths = _shortened(static(sides(box)), most, least)
    for axis in limited:
        lengths[axis] = min(lengths[axis], GRID_LIMIT)
    return _pieces(box, lengths)


def _shortened(whole: Sequence[int], most: int, least: Iterable[tuple[int, int]]) -> list[int]:
    """Shorten axis after axis, but not below its least side, until a piece has `most` pixels."""
    lengths = list(whole)
    for axis, shortest in least:
        others = math.prod(lengths) // lengths[axis]
        lengths[axis] = min(lengths[axis], max(int(most) // others, shortest))
    return lengths


def _pieces(box: Box, lengths: Sequence[int]) -> Iterator[Box]:
    def cut(span: range, side: int) -> tuple[range, ...]:
        side = even_share(length := int(extent(span)), side)
        side = round_up(side, _ALIGNMENT) if side > 4 * _ALIGNMENT else side
        ends = [span.start + end for end in (*range(0, length, side), length)]
        return tuple(map(interval, ends, ends[1:]))

    return boxes(tuple(map(cut, box, lengths)))
