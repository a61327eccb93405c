"""Rewrites a graph so that it has no global node, and any block of it can be computed alone."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Protocol, cast

from vicinal._ir.graph import in_order
from vicinal._ir.nodes import Gather, Node, Pick, Slice, Stencil
from vicinal._kernels.distance.algorithms import Distance, Nearest
from vicinal._kernels.global_node import Algorithm, KernelGlobal
from vicinal._kernels.guard import Guard
from vicinal._kernels.labelling.labels import Label
from vicinal._kernels.labelling.selection import SelectComponents
from vicinal._kernels.measurement.selection import SelectLabels
from vicinal._kernels.propagation.reconstruction import Reconstruct
from vicinal._kernels.propagation.watershed import Watershed
from vicinal._kernels.statistics.histogram import Histogram
from vicinal._kernels.statistics.li import LiThreshold
from vicinal._kernels.statistics.ranks import SelectRanks
from vicinal._kernels.statistics.thresholds import Threshold
from vicinal._kernels.statistics.totals import Totals, TotalsAcross
from vicinal._runtime.out_of_core import components, propagation, statistics
from vicinal._runtime.out_of_core.chessboard import ChessboardIndices
from vicinal._runtime.out_of_core.distances import Distances
from vicinal._runtime.out_of_core.driver import Method

_METHODS: Mapping[type[Algorithm], type[Method]] = {
    Label: components.Labels,
    SelectComponents: components.SelectedComponents,
    SelectLabels: components.SelectedLabels,
    Distance: Distances,
    Nearest: Distances,
    Reconstruct: propagation.Reconstruction,
    Watershed: propagation.Flooding,
    Totals: statistics.MergedTotals,
    TotalsAcross: statistics.MergedTotals,
    Guard: statistics.Guards,
    Histogram: statistics.MergedHistograms,
    Threshold: statistics.Thresholds,
    LiThreshold: statistics.LiThresholds,
    SelectRanks: statistics.Ranks,
}


class Planner(Protocol):
    """Each of its ways to compute nodes gives sources that stand for them."""

    def is_file(self, node: Node) -> bool:
        """Whether it is a source that costs more to read than a stored copy would."""

    def store(self, nodes: Sequence[Node]) -> Sequence[Node]:
        """They have one shape."""

    def whole(self, node: KernelGlobal) -> Node | None:
        """By blocks that hold whole images, if those are small enough."""

    def apply(self, method: Method, shared: Collection[Node]) -> Node:
        """The `shared` nodes are needed for its inputs, and again later."""


def without_globals(outputs: Sequence[Node], planner: Planner) -> list[Node]:
    outputs = [*outputs]
    while node := _first_global(outputs):
        method, _ = _method_for(node)
        if costly := _worth_storing(node, method, outputs, planner.is_file):
            stored = dict(zip(costly, planner.store(costly), strict=True))
            over_stored, *outputs = _replaced([node, *outputs], stored)
            node = cast(KernelGlobal, over_stored)
        if not (result := planner.whole(node)):
            method, order = _method_for(node)
            result = method.finished(planner.apply(method, _shared(node, outputs)))
            result = _transposed(result, [*map(order.index, range(len(order)))])
        outputs = _replaced(outputs, {node: result})
    return outputs


def _first_global(outputs: Sequence[Node]) -> KernelGlobal | None:
    return next(
        (n for n in in_order(outputs) if isinstance(n, KernelGlobal) and all(n.shape)), None
    )


def _method_for(node: KernelGlobal) -> tuple[Method, list[int]]:
    """With the order of the axes that it works in."""
    algorithm, order = node.algorithm, [*range(len(node.shape))]
    kind = _METHODS[type(algorithm)]
    if isinstance(algorithm, Nearest) and algorithm.metric == "chessboard" and len(node.axes) > 1:
        kind = ChessboardIndices
    if not kind.keeps_axes:
        order.sort(key=node.axes.__contains__)
        node = replace(
            node,
            shape=tuple(node.shape[axis] for axis in order),
            inputs=tuple(_transposed(each, order) for each in node.inputs),
            axes=tuple(map(order.index, node.axes)),
        )
    return kind(node), order


def _transposed(node: Node, order: list[int]) -> Node:
    if order == sorted(order):
        return node
    picks = tuple(Pick(order.index(axis)) for axis in range(len(order)))
    return Slice(tuple(node.shape[axis] for axis in order), node.dtype, (node,), picks)


def _shared(node: Node, outputs: Sequence[Node]) -> set[Node]:
    """The nodes before one that something after it reads too."""
    before = {*in_order(node.inputs)}
    later = {*in_order(outputs)} - {*before, node}
    return before.intersection([*outputs, *(each for user in later for each in user.inputs)])


def _worth_storing(
    node: Node, method: Method, outputs: Sequence[Node], is_file: Callable[[Node], bool]
) -> list[Node]:
    """The filters before a node that would else be computed twice. Arithmetic is cheaper than that.

    A method that needs blocks of its own shape does not read files either.
    """
    before, costly, filtered = in_order(node.inputs), set[Node](), set[Node]()
    reads_files = method.is_reduction and method.passes <= 2
    for each in before:
        if isinstance(each, Stencil | Gather) or not filtered.isdisjoint(each.inputs):
            filtered.add(each)
        if (
            each in filtered
            or (is_file(each) and not reads_files)
            or not costly.isdisjoint(each.inputs)
        ):
            costly.add(each)
    shared = filtered & _shared(node, outputs)
    is_once = method.is_reduction and method.passes == 1
    wanted = shared if is_once else shared | costly.intersection(node.inputs)
    return [each for each in before if each in wanted and each.shape == node.inputs[0].shape]


def _replaced(outputs: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    new = dict(replacements)
    for node in in_order(outputs):
        if node not in new:
            inputs = tuple(new[each] for each in node.inputs)
            new[node] = node if inputs == node.inputs else replace(node, inputs=inputs)
    return [new[node] for node in outputs]
