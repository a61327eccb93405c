"""Rewrites stencils into ones that a single kernel can do: on one axis or two.

A rectangle is folded along its last axis first, whether it is split here or not. So float sums
keep their order, and their bits, on every device.
"""

from __future__ import annotations

import functools
import math
import operator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vicinal._devices import Limits
from vicinal._graph.nodes import Correlate, Fold, Integral, Node, Stencil, in_order
from vicinal._kernels import recipes
from vicinal._kernels.numbers import sum_type
from vicinal._kernels.pointwise import Combine
from vicinal._kernels.recipes import Footprint
from vicinal._kernels.schedules import MOST_SCANNED_CHANNELS, schedules_for
from vicinal._plan.views import Order, inside


def lower(root: Node, order: Order, limits: Limits) -> Node:
    lowering, lowered = _Lowering(order, limits), dict[Node, Node]()
    for node in in_order(root):
        rebuilt = (
            replace(node, inputs=tuple(lowered[i] for i in node.inputs)) if node.inputs else node
        )
        lowered[node] = lowering.stencil(rebuilt) if isinstance(rebuilt, Stencil) else rebuilt
    return lowered[root]


@dataclass(frozen=True)
class _Lowering:
    order: Order
    limits: Limits

    def stencil(self, node: Stencil) -> Node:
        if isinstance(node, Integral):
            return self._integral(node)
        assert isinstance(node, Fold | Correlate)
        node = _without_idle_axes(node)
        if isinstance(node, Fold) and node.footprint.mask is None:
            return self._rectangle(node)
        return self._slice_by_slice(node) if len(node.window.axes) == 3 else node

    def _channels(self, node: Stencil) -> int:
        return math.prod(node.shape[axis] for axis in inside(self.order, node.window.axes[-1]))

    def _integral(self, node: Integral) -> Node:
        axes = node.window.axes
        if len(axes) <= 1 + (self._channels(node) <= MOST_SCANNED_CHANNELS):
            return node
        shape = list(node.shape)
        shape[axes[0]] = node.inputs[0].shape[axes[0]]
        inner = replace(node, shape=tuple(shape), window=node.window.along(axes[1:]))
        return replace(node, inputs=(self._integral(inner),), window=node.window.along(axes[:1]))

    def _rectangle(self, node: Fold) -> Node:
        (image,), window = node.inputs, node.window
        if len(window.axes) == 1:
            return node
        if len(window.axes) == 2 and schedules_for(self.limits).folds_at_once(
            node.footprint,
            node.shape[window.axes[0]],
            self._channels(node),
            node.dtype,
            self.limits,
        ):
            return node
        rest, line = window.along(window.axes[1:]), window.along(window.axes[:1])
        dtype, fill = node.dtype, node.fill
        if node.operation == "sum" and dtype.kind != "f":
            narrow = sum_type(image.dtype, math.prod(rest.shape)) or dtype
            dtype = narrow if narrow.itemsize < dtype.itemsize else dtype
        if node.operation == "sum":
            fill = _sum_of_constant(fill, rest.shape, dtype)
        inner = image.fold(node.operation, rest, Footprint(rest.shape), node.fill, dtype)
        return self._rectangle(inner).fold(
            node.operation, line, Footprint(line.shape), fill, node.dtype
        )

    def _slice_by_slice(self, node: Fold | Correlate) -> Node:
        """A window on three axes, as windows on two over shifted copies of the volume."""
        window = node.window
        cells = node.weights if isinstance(node, Correlate) else node.footprint.mask
        assert cells is not None
        parts = []
        for index in np.flatnonzero(cells.reshape(len(cells), -1).any(axis=1)).tolist() or [0]:
            plane = replace(
                window.along(window.axes[:1]), shape=(1,), offsets=(window.offsets[0] + index,)
            )
            flat = replace(
                node,
                inputs=(node.inputs[0].shift(plane, node.fill),),
                window=window.along(window.axes[1:]),
            )
            if isinstance(flat, Correlate):
                parts.append(self.stencil(replace(flat, weights=cells[index])))
            else:
                parts.append(self.stencil(replace(flat, footprint=Footprint.of(cells[index]))))
        combine = Combine(node.operation if isinstance(node, Fold) else "sum", node.dtype)
        return functools.reduce(lambda total, part: total.map(combine, part), parts)


def _without_idle_axes(node: Fold | Correlate) -> Fold | Correlate:
    """Along an axis where the window is the pixel itself, the image is just a batch."""
    window = node.window
    sides = zip(window.axes, window.shape, window.offsets, strict=True)
    axes = tuple(axis for axis, *side in sides if side != [1, 0]) or window.axes[-1:]
    if axes == window.axes:
        return node
    window = window.along(axes)
    if isinstance(node, Correlate):
        return replace(node, window=window, weights=node.weights.reshape(*window.shape, -1))
    return replace(node, window=window, footprint=node.footprint.reshape(window.shape))


def _sum_of_constant(number: float, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> float:
    """What a kernel's sum over a rectangle comes to where every pixel is `number`."""
    if dtype.kind != "f":
        total = number * math.prod(shape)
        return total % 2 ** (8 * dtype.itemsize) if dtype.kind == "u" else total

    def along(value: Any, length: int) -> Any:
        return recipes.unroll(recipes.line("sum", length), operator.add, lambda y, x: value)(0, 0)

    with np.errstate(all="ignore"):
        return float(functools.reduce(along, reversed(shape), dtype.type(number)))
