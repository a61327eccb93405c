"""Rewrites stencils into ones that a single kernel can do.

Rectangles and separable filters go along their last axis first, whether they are split here or
not. So float sums keep their order, and their bits, on every device.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from vicinal._devices import Limits
from vicinal._graph.nodes import (
    Correlate,
    Fold,
    Integral,
    Node,
    Separable,
    Stencil,
)
from vicinal._graph.walks import rewrite
from vicinal._kernels.numbers import sum_type
from vicinal._kernels.pointwise import BYTEWISE, Combine
from vicinal._kernels.recipes import Footprint
from vicinal._kernels.schedules import MOST_SCANNED_CHANNELS, AtOnce, schedules_for
from vicinal._kernels.taps import Weights
from vicinal._plan import fills
from vicinal._plan.views import Orders

_MOST_MASK_ROWS = 4096  # in all layers together; the CPU keeps a few tables for each


def lower(root: Node, orders: Orders, limits: Limits) -> Node:
    lowering = _Lowering(orders, limits)
    return rewrite(root, lambda node: lowering.stencil(node) if isinstance(node, Stencil) else node)


@dataclass(frozen=True)
class _Lowering:
    orders: Orders
    limits: Limits

    def stencil(self, node: Stencil) -> Node:
        if isinstance(node, Integral):
            return self._integral(node)
        node = _without_idle_axes(node)
        if isinstance(node, Fold):
            return self._rectangle(node) if node.footprint.mask is None else self._mask(node)
        return self._separable(node) if isinstance(node, Separable) else node

    def _fits(self, node: Stencil, at_once: AtOnce) -> bool:
        axes, shape = node.window.axes, node.window.shape
        height, channels = node.shape[axes[0]], self.orders.channels(node)
        return len(axes) == 2 and at_once(shape, height, channels, node.dtype, self.limits)

    def _integral(self, node: Integral) -> Node:
        axes = node.window.axes
        if len(axes) <= 1 + (self.orders.channels(node) <= MOST_SCANNED_CHANNELS):
            return node
        shape = list(node.shape)
        shape[axes[0]] = node.inputs[0].shape[axes[0]]
        inner = replace(node, shape=tuple(shape), window=node.window.along(axes[1:]))
        return replace(node, inputs=(self._integral(inner),), window=node.window.along(axes[:1]))

    def _rectangle(self, node: Fold) -> Node:
        (image,), window = node.inputs, node.window
        at_once = functools.partial(schedules_for(self.limits).folds_at_once, node.operation)
        if len(window.axes) == 1 or self._fits(node, at_once):
            return node
        rest, line = window.along(window.axes[1:]), window.along(window.axes[:1])
        dtype, fill = node.dtype, node.fill
        if node.operation == "sum" and dtype.kind != "f":
            narrow = sum_type(image.dtype, math.prod(rest.shape)) or dtype
            dtype = narrow if narrow.itemsize < dtype.itemsize else dtype
        if node.operation == "sum":
            fill = fills.summed(fill, rest.shape, dtype)
        inner = image.fold(node.operation, rest, Footprint(rest.shape), node.fill, dtype)
        return self.stencil(inner).fold(
            node.operation, line, Footprint(line.shape), fill, node.dtype
        )

    def _separable(self, node: Separable) -> Node:
        if self._fits(node, schedules_for(self.limits).separates_at_once):
            return node
        (image,), (first, *others), (line, *rest) = node.inputs, node.window.axes, node.lines
        fill = node.fill
        if others:
            image = self.stencil(node.over(node.window.along(others)))
            fill = functools.reduce(fills.weighed, reversed(rest), fill)
        window = node.window.along([first])
        return Correlate(node.shape, node.dtype, (image,), window, fill, Weights.of(line[:, None]))

    def _mask(self, node: Fold) -> Node:
        """A vast one on three axes is folded in halves."""
        window, cells = node.window, node.footprint.cells
        if cells.ndim < 3 or len(cells) == 1 or math.prod(cells.shape[:2]) <= _MOST_MASK_ROWS:
            return node
        parts = []
        for start, half in zip((0, (len(cells) + 1) // 2), np.array_split(cells, 2), strict=True):
            offsets = (window.offsets[0] + start, *window.offsets[1:])
            part = replace(window, shape=half.shape, offsets=offsets)
            if half.any():
                parts.append(self.stencil(replace(node, window=part, footprint=Footprint.of(half))))
        combine = Combine(BYTEWISE.get(node.operation, node.operation), node.dtype)
        return functools.reduce(lambda total, part: total.map(combine, part), parts)


def _without_idle_axes(node: Stencil) -> Stencil:
    """Along an axis where the window is the pixel itself, the image is just a batch."""
    window = node.window
    is_idle = [side == (1, 0) for side in zip(window.shape, window.offsets, strict=True)]
    if isinstance(node, Separable):
        is_idle = [idle and line[0] == 1 for idle, line in zip(is_idle, node.lines, strict=True)]
    kept = [index for index, idle in enumerate(is_idle) if not idle] or [-1]
    # Inside two filter axes, an idle third would count as interleaved channels, and far too many.
    if len(kept) == len(is_idle) or kept == [0, 1]:
        return node
    return node.over(window.along(window.axes[index] for index in kept))
