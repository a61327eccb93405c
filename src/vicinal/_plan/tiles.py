"""Cuts a box into tiles that bound memory, and into launches that bound time."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from vicinal._devices import Device
from vicinal._devices.gpu import piece_bytes
from vicinal._graph.nodes import Integral, Node, Stencil
from vicinal._graph.regions import Box, boxes
from vicinal._graph.walks import Bearing
from vicinal._kernels.job import even_share, round_up
from vicinal._plan.views import Order, Orders, inside

GRID_LIMIT = 65520  # of a GPU's rows and planes; a multiple of _ALIGNMENT

_ALIGNMENT = 16
_LEAST_SIDE = 64  # along a filter axis: a GPU's tile
_HALOS_PER_TILE = 8
_TILE_BYTES_PER_THREAD = 4 << 20  # a CPU's next pass finds the tile in the last-level cache
_GPU_TILE_BYTES = 256 << 20
_WORK_PER_CORE = 1 << 29  # some tens of milliseconds, for Ctrl-C and for display drivers
_LARGEST_LAUNCH = 1 << 30  # GPU kernels index a plane in 32 bits


def tile_bytes(device: Device, total: int, *, travels: bool) -> int:
    """For an image of `total` bytes, which `travels` if it starts and ends on the host."""
    if device.is_host:
        return _TILE_BYTES_PER_THREAD * device.limits.cores
    most = min(_GPU_TILE_BYTES, device.limits.largest_buffer // 4)
    return min(most, piece_bytes(total) * 7 // 8) if travels else most  # leaves room for a halo


def tiles(box: Box, bearings: Mapping[Node, Bearing], orders: Orders, pixels: int) -> list[Box]:
    """Tiles of about `pixels`, or more where the halos of the graph would outweigh them."""
    least = dict.fromkeys(orders.result, 1)
    for stencil, bearing in bearings.items():
        if not isinstance(stencil, Stencil):
            continue
        window, axes = stencil.window, bearing.axes
        for own, side in zip(window.axes, window.shape, strict=True):
            if (axis := axes[own]) is not None:
                halo = (
                    stencil.period or len(box[axis]) if isinstance(stencil, Integral) else side - 1
                )
                least[axis] = max(least[axis], _LEAST_SIDE) + _HALOS_PER_TILE * halo
        if len(window.axes) > 1:  # its rows are runs over whole pixels
            inner = (axes[own] for own in inside(orders.of(stencil.shape), window.axes[-1]))
            least |= {axis: len(box[axis]) for axis in inner if axis is not None}
    spread = max(bearing.spread for bearing in bearings.values())
    return list(_pieces(box, _sides(box, int(pixels / spread), least.items())))


def launches(
    box: Box, stencil: Stencil, axes: Order, gridded: Iterable[int | None], device: Device
) -> Iterator[Box]:
    """Only `axes` may be cut. Pieces stay large beside the halo, unless that takes too long."""
    halos = dict(zip(stencil.window.axes, stencil.window.shape, strict=True))
    is_integral = isinstance(stencil, Integral)
    axes = tuple(axis for axis in axes if not (is_integral and axis in halos))
    least = [
        (axis, _LEAST_SIDE + factor * halos[axis] if axis in halos else 1)
        for factor in (4, 0)
        for axis in axes
    ]
    most = min(_WORK_PER_CORE * device.limits.cores // stencil.cost, _LARGEST_LAUNCH)
    sides = _sides(box, most, least)
    for axis in gridded:
        if axis is not None and not is_integral:
            sides[axis] = min(sides[axis], GRID_LIMIT)
    return _pieces(box, sides)


def _sides(box: Box, most: int, least: Iterable[tuple[int, int]]) -> list[int]:
    """Shorten axis after axis, but not below its least side, until a piece has `most` pixels."""
    sides = [len(span) for span in box]
    for axis, shortest in least:
        others = math.prod(sides) // sides[axis]
        sides[axis] = min(sides[axis], max(most // others, shortest))
    return sides


def _pieces(box: Box, sides: Sequence[int]) -> Iterator[Box]:
    def cut(span: range, side: int) -> tuple[range, ...]:
        side = even_share(len(span), side)
        side = round_up(side, _ALIGNMENT) if side > 4 * _ALIGNMENT else side
        return tuple(span[start : start + side] for start in range(0, len(span), side))

    return boxes(tuple(map(cut, box, sides)))
