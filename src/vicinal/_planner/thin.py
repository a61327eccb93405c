"""Finds images whose rows are too short, or too few, for kernels that work along rows.

Filters that go one axis at a time can take their axes in any order in memory. Such an image is
therefore transposed, so that its longest axis makes the rows. Other minima, maxima and ranks
transpose themselves: see `_kernels/transposition.py`.
"""

from __future__ import annotations

import math

from vicinal._ir.graph import Graph
from vicinal._ir.nodes import Constant, Map, Source
from vicinal._kernels.stencil import KernelStencil
from vicinal._kernels.tuning import Tuning
from vicinal._planner.views import Order, inside

_SHORT_ROW = 32  # elements
_TAPS_PER_ROW = 4  # with more, one pass would mostly filter the same rows again as margins


def order_for(graph: Graph, order: Order, tuning: Tuning) -> Order | None:
    """The order in which to take a thin image one axis at a time, or None for any other image."""
    shape, stencils = graph.shape, [n for n in graph.nodes if isinstance(n, KernelStencil)]

    def has_short_rows(node: KernelStencil) -> bool:
        axis = node.busy_axes[-1]
        return math.prod(shape[a] for a in (axis, *inside(order, axis))) < _SHORT_ROW

    def has_few_rows(node: KernelStencil) -> bool:
        sides = zip(node.window.axes[:-1], node.window.shape, strict=False)
        return any(side > _TAPS_PER_ROW * shape[axis] for axis, side in sides)

    if not _goes_by_axis(graph):
        return None
    is_narrow = any(map(has_short_rows, stencils))
    if not (is_narrow or any(map(has_few_rows, stencils))):
        return None
    if shape[longest := max(order, key=shape.__getitem__)] < tuning.least_thin_length:
        return None
    return (*(axis for axis in order if axis != longest), longest) if is_narrow else order


def _goes_by_axis(graph: Graph) -> bool:
    images = [node for node in graph.nodes if not isinstance(node, Constant)]
    return all(
        node.is_separable if isinstance(node, KernelStencil) else isinstance(node, Source | Map)
        for node in images
    ) and all(node.shape == graph.shape for node in images)
