"""Ways through a whole graph. None recurses, since a long chain would overflow the stack."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from vicinal._graph.nodes import Node, Slice
from vicinal._graph.regions import Box, Region, region_of, union


def in_order(root: Node) -> list[Node]:
    """Every node of a graph, inputs first."""
    ordered: dict[Node, None] = {}
    pending = [root]
    while pending:
        missing = [node for node in pending[-1].inputs if node not in ordered]
        if missing:
            pending += reversed(missing)
        else:
            ordered.setdefault(pending.pop())
    return list(ordered)


def rewrite(root: Node, change: Callable[[Node], Node]) -> Node:
    """A new graph. `change` is given each node over inputs that have been changed already."""
    changed: dict[Node, Node] = {}
    for node in in_order(root):
        inputs = tuple(changed[each] for each in node.inputs)
        changed[node] = change(node if inputs == node.inputs else replace(node, inputs=inputs))
    return changed[root]


def regions_for(nodes: Sequence[Node], box: Box) -> dict[Node, Region]:
    """The part of each node that a box of the last one needs."""
    regions = {nodes[-1]: region_of(box)}
    for node in reversed(nodes):
        if node in regions and node.inputs and all(node.shape):
            needed = node.needs(regions[node])
            for each in node.inputs:
                regions[each] = union(regions[each], needed) if each in regions else needed
    return regions


class Bearing(NamedTuple):
    """How a node lies towards the root, past the slices between them."""

    axes: tuple[int | None, ...]  # the root's axis that moves along each of its own
    steps: tuple[float, ...]  # its pixels for each of the root's, along each

    @property
    def spread(self) -> float:
        return math.prod(self.steps)


def bearings(root: Node) -> dict[Node, Bearing]:
    """A node that the root reaches in several ways gets the bearing of one."""
    found = {root: Bearing(tuple(range(len(root.shape))), (1,) * len(root.shape))}
    for node in reversed(in_order(root)):
        bearing = axes, steps = found[node]
        if isinstance(node, Slice):
            bearing = Bearing(
                tuple(None if p.axis is None else axes[p.axis] for p in node.picks),
                tuple(
                    1 if p.axis is None else steps[p.axis] * abs(p.step) / p.hold
                    for p in node.picks
                ),
            )
        for each in node.inputs:
            found.setdefault(each, bearing)
    return found


@dataclass(frozen=True, eq=False)
class Graph:
    """A root with its sources in a fixed order. It pickles, however deep it is."""

    root: Node
    sources: tuple[Node, ...]

    def over(self, images: Sequence[Node]) -> Node:
        """The same computation on other images."""
        replacements: Mapping[Node, Node] = dict(zip(self.sources, images, strict=True))
        return rewrite(self.root, lambda node: replacements.get(node, node))

    def __reduce__(self) -> tuple[Any, ...]:
        return _last_first, (in_order(self.root), self.sources)  # inputs are then in the memo


def _last_first(nodes: Sequence[Node], sources: tuple[Node, ...]) -> Graph:
    return Graph(nodes[-1], sources)
