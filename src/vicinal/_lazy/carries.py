"""Makes integrals local, so that a block needs only its own part of the image.

Along each axis in turn, the sums start afresh every `period` pixels. The totals of the earlier
periods, a small image that is worked out beforehand, are then added.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from vicinal._graph.nodes import Integral, Node, Pick, Slice
from vicinal._graph.regions import Window
from vicinal._graph.walks import rewrite
from vicinal._kernels.pointwise import Combine


def localised(
    root: Node, period_of: Callable[[Integral, int], int], store: Callable[[Node, int], Node]
) -> Node:
    """`store` computes a small image, and gives a source for it. Both are told the axis."""

    def local(node: Node) -> Node:
        if not isinstance(node, Integral) or node.period or not all(node.inputs[0].shape):
            return node
        (image,) = node.inputs
        for axis in reversed(node.window.axes):
            shape = _resized(image, axis, node.shape[axis])
            image = replace(node, shape=shape, inputs=(image,), window=node.window.along([axis]))
            if (period := period_of(node, axis)) < shape[axis]:
                sums = replace(image, period=period)
                image = sums.map(Combine("sum", node.dtype), _carries(sums, axis, period, store))
        return image

    return rewrite(root, local)


def _carries(sums: Integral, axis: int, period: int, store: Callable[[Node, int], Node]) -> Node:
    def picked(image: Node, length: int, pick: Pick) -> Node:
        picks = tuple(pick if each == axis else Pick(each) for each in range(len(image.shape)))
        return Slice(_resized(image, axis, length), image.dtype, (image,), picks)

    count = (sums.shape[axis] - 1) // period
    totals = store(picked(sums, count, Pick(axis, period - 1, period)), axis)
    padded = Window((axis,), (1,), (-1,), "constant")
    before = store(
        Integral(_resized(sums, axis, count + 1), sums.dtype, (totals,), padded, 0), axis
    )
    return picked(before, sums.shape[axis], Pick(axis, hold=period))


def _resized(image: Node, axis: int, length: int) -> tuple[int, ...]:
    return (*image.shape[:axis], length, *image.shape[axis + 1 :])
