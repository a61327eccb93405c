"""Graphs, and ways through them. None recurses, since a long chain would overflow the stack."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, Self, TypeVar

from vicinal._forks import cached_property
from vicinal._ir.nodes import Global, Node
from vicinal._ir.regions import Box, Region, region_of, union
from vicinal._records import frozen


class _Vertex(Protocol):
    @property
    def inputs(self) -> tuple[Self, ...]: ...


_V = TypeVar("_V", bound=_Vertex)


def in_order(outputs: Iterable[_V]) -> list[_V]:
    """Every node that the outputs depend on, inputs first."""
    ordered: dict[_V, None] = {}
    pending = list(outputs)[::-1]
    while pending:
        missing = [node for node in pending[-1].inputs if node not in ordered]
        if missing:
            pending += reversed(missing)
        else:
            ordered.setdefault(pending.pop())
    return list(ordered)


class Alignment(NamedTuple):
    """How a node's axes lie towards an output's, past the slices between them."""

    axes: tuple[int | None, ...]  # the output's axis that moves along each of its own
    steps: tuple[float, ...]  # its pixels for each of the output's, along each


@frozen(eq=False)
class Graph:
    """Any number of outputs, computed from sources in a fixed order. It pickles, however deep."""

    outputs: tuple[Node, ...]
    sources: tuple[Node, ...]
    least_tiles: int = 1  # of a large result; more leave less memory to the images on the way

    @cached_property
    def nodes(self) -> list[Node]:
        return in_order(self.outputs)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the outputs, for code that takes only graphs in which they all have one."""
        return self.outputs[0].shape

    def rewritten(self, change: Callable[[Node], Node]) -> Graph:
        """A new graph. `change` is given each node over inputs that have been changed already."""
        changed: dict[Node, Node] = {}
        for node in self.nodes:
            inputs = tuple(changed[each] for each in node.inputs)
            changed[node] = change(node if inputs == node.inputs else replace(node, inputs=inputs))
        return replace(self, outputs=tuple(changed[node] for node in self.outputs))

    def regions_for(self, box: Box) -> dict[Node, Region]:
        """The part of each node that a box of the outputs needs."""
        regions = dict.fromkeys(self.outputs, region_of(box))
        for node in reversed(self.nodes):
            if node in regions and all(node.shape):
                widen(regions, zip(node.inputs, node.needs(regions[node]), strict=True))
        return regions

    def alignments(self) -> dict[Node, Alignment]:
        """A node that the outputs reach in several ways gets the alignment of one."""
        found = {
            node: Alignment(tuple(range(len(node.shape))), (1,) * len(node.shape))
            for node in self.outputs
        }
        for node in reversed(self.nodes):
            axes, steps = found[node]
            for image, picks in zip(node.inputs, (a.picks for a in node.accesses), strict=True):
                if image not in found:
                    found[image] = Alignment(
                        tuple(None if p.axis is None else axes[p.axis] for p in picks),
                        tuple(1 if p.axis is None else steps[p.axis] * p.scale for p in picks),
                    )
        return found

    @cached_property
    def whole_axes(self) -> frozenset[int]:
        """The outputs' axes along which every piece would repeat all of a global node's work."""
        found = set[int]()
        if nodes := [node for node in self.nodes if isinstance(node, Global)]:
            alignments = self.alignments()
            for node in nodes:
                batch = (a for own, a in enumerate(alignments[node].axes) if own not in node.reach)
                found |= {*range(len(self.shape))}.difference(batch)
        return frozenset(found)

    def __reduce__(self) -> tuple[Any, ...]:
        return _revive, (self.nodes, self.outputs, self.sources)  # inputs are then in the memo


def _revive(nodes: Sequence[Node], *fields: Any) -> Graph:
    return Graph(*fields)


def widen(regions: dict[Node, Region], needs: Iterable[tuple[Node, Region | None]]) -> None:
    """Add to the regions that nodes are needed in."""
    for node, needed in needs:
        if needed is not None:
            regions[node] = union(regions[node], needed) if node in regions else needed
