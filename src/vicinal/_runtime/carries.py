"""Makes scans local, so that a block needs only its own part of the image.

Along each axis in turn, the sums start afresh every `period` pixels. The totals of the earlier
periods, a small image that is worked out beforehand, are then added.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from vicinal._ir.access import Pick
from vicinal._ir.graph import Graph, in_order
from vicinal._ir.nodes import Node, Scan, Slice
from vicinal._ir.regions import Window
from vicinal._kernels.pointwise.functions import Combine


def needed(outputs: Sequence[Node], images: Mapping[Node, Any]) -> tuple[Graph, list[Any]]:
    """The graph of some nodes, and those of the images that it reads."""
    sources = tuple(node for node in in_order(outputs) if node in images)
    return Graph(tuple(outputs), sources), [images[source] for source in sources]


def localised(
    graph: Graph, period_of: Callable[[Scan, int], int], store: Callable[[Node, int], Node]
) -> tuple[Node, ...]:
    """The new outputs. `store` computes a small image, and gives a source for it.

    Both functions are told the axis.
    """

    def local(node: Node) -> Node:
        if not isinstance(node, Scan) or node.period or not all(node.inputs[0].shape):
            return node
        (image,) = node.inputs
        for axis in reversed(node.window.axes):
            shape = _resized(image, axis, node.shape[axis])
            image = replace(node, shape=shape, inputs=(image,), window=node.window.along([axis]))
            if (period := period_of(node, axis)) < shape[axis]:
                sums = replace(image, period=period)
                image = sums.map(Combine("sum", node.dtype), _carries(sums, axis, period, store))
        return image

    return graph.rewritten(local).outputs


def _carries(sums: Scan, axis: int, period: int, store: Callable[[Node, int], Node]) -> Node:
    def picked(image: Node, length: int, pick: Pick) -> Node:
        picks = tuple(pick if each == axis else Pick(each) for each in range(len(image.shape)))
        return Slice(_resized(image, axis, length), image.dtype, (image,), picks)

    count = (sums.shape[axis] - 1) // period
    totals = store(picked(sums, count, Pick(axis, period - 1, period)), axis)
    padded = Window((axis,), (1,), (-1,), "constant")
    shape = _resized(sums, axis, count + 1)
    before = store(replace(sums, shape=shape, inputs=(totals,), window=padded, period=None), axis)
    return picked(before, sums.shape[axis], Pick(axis, hold=period))


def _resized(image: Node, axis: int, length: int) -> tuple[int, ...]:
    return (*image.shape[:axis], length, *image.shape[axis + 1 :])
