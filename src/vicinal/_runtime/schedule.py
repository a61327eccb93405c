"""The scheduler: splits a job into stages, after which any block can be computed alone.

Each stage replaces a global node with a stored image. The stages are the same for every driver: a
`Stager` only says how to store an image and how to carry out a rule, here or on Dask.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol, cast

from vicinal._ir.access import Pick
from vicinal._ir.graph import in_order
from vicinal._ir.nodes import Gather, Node, Slice, Stencil
from vicinal._kernels.blocks.rule import BlockRule
from vicinal._kernels.global_node import KernelGlobal


class Stager(Protocol):
    """Adds stages to a job. Each way to compute nodes returns sources that stand for them."""

    def is_file(self, node: Node) -> bool:
        """Whether a node is a source that costs more to read than a stored copy would."""

    def store(self, nodes: Sequence[Node]) -> Sequence[Node]:
        """Store nodes of one shape."""

    def whole(self, node: KernelGlobal) -> Node | None:
        """Compute a node by blocks that hold whole images, if those are small enough."""

    def apply(self, rule: BlockRule[Any], shared: Collection[Node]) -> Node:
        """Carry out a rule. The `shared` nodes are needed for its inputs, and again later."""


def without_globals(outputs: Sequence[Node], stager: Stager) -> list[Node]:
    """Return the outputs over stored images, in place of their global nodes."""
    outputs = [*outputs]
    while node := _first_global(outputs):
        rule, _ = _rule_for(node)
        if costly := _worth_storing(node, rule, outputs, stager.is_file):
            stored = dict(zip(costly, stager.store(costly), strict=True))
            over_stored, *outputs = _replaced([node, *outputs], stored)
            node = cast(KernelGlobal, over_stored)
        if not (result := stager.whole(node)):
            rule, order = _rule_for(node)
            result = rule.finished(stager.apply(rule, _shared(node, outputs)))
            result = _transposed(result, [*map(order.index, range(len(order)))])
        outputs = _replaced(outputs, {node: result})
    return outputs


def _first_global(outputs: Sequence[Node]) -> KernelGlobal | None:
    nodes = (node for node in in_order(outputs) if isinstance(node, KernelGlobal))
    return next((node for node in nodes if all(node.shape) and not node.algorithm.is_local), None)


def _rule_for(node: KernelGlobal) -> tuple[BlockRule[Any], list[int]]:
    """Return a node's rule for blocks, and the order of the axes that it works in."""
    kind, order = node.algorithm.block_rule, [*range(len(node.shape))]
    if not kind.keeps_axes:
        order.sort(key=node.axes.__contains__)
        node = replace(
            node,
            shape=tuple(node.shape[axis] for axis in order),
            inputs=tuple(_transposed(each, order) for each in node.inputs),
            axes=tuple(map(order.index, node.axes)),
        )
    return kind(node, node.algorithm, node.values), order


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
    node: Node, rule: BlockRule[Any], outputs: Sequence[Node], is_file: Callable[[Node], bool]
) -> list[Node]:
    """The filters before a node that would else be computed twice. Arithmetic is cheaper than that.

    A rule that needs blocks of its own shape does not read files either.
    """
    before, costly, filtered = in_order(node.inputs), set[Node](), set[Node]()
    reads_files = rule.is_reduction and rule.passes <= 2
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
    is_once = rule.is_reduction and rule.passes == 1
    wanted = shared if is_once else shared | costly.intersection(node.inputs)
    return [each for each in before if each in wanted and each.shape == node.inputs[0].shape]


def _replaced(outputs: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    new = dict(replacements)
    for node in in_order(outputs):
        if node not in new:
            inputs = tuple(new[each] for each in node.inputs)
            new[node] = node if inputs == node.inputs else replace(node, inputs=inputs)
    return [new[node] for node in outputs]
