"""Prepares a graph for planning: the part that is wanted, its outputs and its orders of axes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from vicinal._ir.access import in_place
from vicinal._ir.graph import Graph
from vicinal._ir.nodes import Global, Node, Slice, Source, Stencil
from vicinal._ir.regions import Box
from vicinal._ir.tracing import interval
from vicinal._kernels.pointwise.functions import Convert
from vicinal._planner.views import Layout, Order, Orders, memory_order


def uncropped(graph: Graph) -> tuple[Graph, Box | None]:
    """A last step that only crops, as `roi` does, is a box of the step before."""
    output, *others = graph.outputs
    if others or not isinstance(output, Slice):
        return graph, None
    picks = output.picks
    if [p._replace(start=0) for p in picks] != [*in_place(len(output.shape))]:
        return graph, None
    box = tuple(interval(p.start, p.start + n) for p, n in zip(picks, output.shape, strict=True))
    return replace(graph, outputs=output.inputs), box


def with_own_outputs(graph: Graph) -> Graph:
    """An output that would only be a view of other memory is copied."""
    outputs = list[Node]()
    for node in graph.outputs:
        is_view = isinstance(node, Source | Slice) or node in outputs
        outputs.append(node.map(Convert(node.dtype, node.dtype)) if is_view else node)
    return replace(graph, outputs=tuple(outputs))


def orders_of(graph: Graph, inputs: Sequence[Layout]) -> Orders:
    """Images follow the first input that has as many axes, unless that is broadcast."""
    pairs = zip(graph.sources, inputs, strict=True)
    read = [layout for node, layout in pairs if node in graph.nodes and not layout.is_broadcast]

    def order(count: int) -> Order:
        nodes = [node for node in graph.nodes if len(node.shape) == count]
        axes = {axis for node in nodes if isinstance(node, Stencil) for axis in node.window.axes}
        axes.update(*(node.axes for node in nodes if isinstance(node, Global)))
        alike = (memory_order(layout, axes) for layout in read if len(layout.shape) == count)
        return next(alike, (*range(count),))

    others = {len(layout.shape) for layout in read} - {len(graph.shape)}
    return Orders(order(len(graph.shape)), tuple(map(order, others)))
