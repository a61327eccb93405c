"""Groups nodes into passes. A pass is a stencil, with a prologue and an epilogue."""

from __future__ import annotations

import heapq
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import cast

from vicinal._devices import Limits
from vicinal._ir.graph import Graph
from vicinal._ir.nodes import Constant, Map, Node, Pointwise, Slice, Source
from vicinal._ir.regions import Region, Window
from vicinal._kernels.gather import CornerSums
from vicinal._kernels.job import EpilogueCall
from vicinal._kernels.numbers import storage
from vicinal._kernels.pointwise.functions import is_long, length
from vicinal._kernels.pointwise.node import Identity
from vicinal._kernels.pointwise.ufuncs import Ufunc
from vicinal._kernels.stencil import SHORTEST_ROW, KernelStencil
from vicinal._planner.views import Orders

_LONGEST_EPILOGUE = 200  # instructions
_LONGEST_ALONE = 1000  # with no stencil to be unrolled beside
_MOST_OPERANDS = 11  # OpenCL promises a kernel only 1 KB of arguments
_MOST_TOGETHER = 3


@dataclass(frozen=True, eq=False)
class Pass:
    source: Node
    prologue: tuple[Pointwise, ...]
    stencils: tuple[KernelStencil, ...]  # several share one window
    operands: tuple[Node, ...]  # the other inputs of the epilogue
    epilogue: tuple[EpilogueCall, ...]
    output: Node
    is_long: bool

    @property
    def stencil(self) -> KernelStencil:
        return self.stencils[0]

    @property
    def reads(self) -> list[Node]:
        return [self.source, *(node for node in self.operands if not isinstance(node, Constant))]

    def needs(self, region: Region) -> list[Region]:
        """The part of each image that it reads, for a part of its output."""
        return [*self.stencil.needs(region), *[region] * (len(self.reads) - 1)]

    @property
    def title(self) -> str:
        stencils = " and ".join(stencil.title for stencil in self.stencils)
        last = (call.function for call in self.epilogue)
        parts = [*map(_title, self.prologue), stencils, *map(_title, last)]
        return f"{', '.join(filter(None, parts))} -> {self.output.dtype}"


def _title(function: Pointwise) -> str:
    if isinstance(function, Ufunc):
        return function.name
    return re.sub(r"(?<!^)(?=[A-Z])", " ", type(function).__name__).lower()


@dataclass(frozen=True, eq=False)
class Unfused:
    """A slice or a gather, which reads and writes memory with any strides."""

    output: Slice | CornerSums

    @property
    def reads(self) -> list[Node]:
        return [*self.output.inputs]

    def needs(self, region: Region) -> list[Region]:
        return self.output.needs(region)


def fuse(graph: Graph, orders: Orders, limits: Limits) -> list[Pass | Unfused]:
    """The steps that compute a graph, in an order in which they can run."""
    fuser, steps, wanted = _Fuser(graph, orders, limits), list[Pass | Unfused](), {*graph.outputs}
    for node in reversed(graph.nodes):
        if node in wanted and node.inputs:
            is_unfused = isinstance(node, Slice | CornerSums)
            steps.append(Unfused(cast(Slice, node)) if is_unfused else fuser.pass_for(node))
            wanted.update(steps[-1].reads)
    return steps[::-1]


class _Fuser:
    def __init__(self, graph: Graph, orders: Orders, limits: Limits) -> None:
        self.nodes, self._orders, self._limits = graph.nodes, orders, limits
        self._rank = {node: rank for rank, node in enumerate(self.nodes)}
        self._readers: dict[Node, set[Node]] = defaultdict(set)
        for node in self.nodes:
            for image in node.inputs:
                self._readers[image].add(node)
        for node in graph.outputs:  # the caller reads it too
            self._readers[node].add(Node(node.shape, node.dtype, (node,)))
        self._reloaded: set[Node] = set()
        for node in self.nodes:
            if self._is_reloaded(node):
                self._reloaded.add(node)

    def _is_reloaded(self, node: Node) -> bool:
        """Whether every pass that wants a step redoes it: its input is smaller, or there anyway."""
        if not isinstance(node, Map) or len(node.inputs) > 1 or is_long(node):
            return False
        (image,) = node.inputs
        is_shared = image in self._reloaded or len(self._readers[image]) > 1
        is_smaller = image.dtype.itemsize < node.dtype.itemsize
        return isinstance(image, Source | Slice) or is_shared or is_smaller

    def pass_for(self, output: Node) -> Pass:
        maps, stencils = self._gather(output)
        has_long = any(is_long(node) for node in maps)
        chosen = [] if has_long else [s for s in stencils if self._can_share(stencils[0], s)]
        del chosen[_MOST_TOGETHER:]
        maps = _serving(maps, stencils, chosen)
        read = dict.fromkeys(i for node in maps for i in node.inputs if i not in (*maps, *chosen))
        results: list[Node] = [*chosen]
        if chosen:
            source, prologue = self._prologue(chosen[0])
        else:
            source, prologue = next(node for node in read if not isinstance(node, Constant)), ()
            chosen, results = [self._identity(source)], [source]
            del read[source]
        number = {node: index for index, node in enumerate((*results, *read, *maps))}
        epilogue = tuple(
            EpilogueCall(node.function, tuple(map(number.__getitem__, node.inputs)))
            for node in maps
        )
        return Pass(source, prologue, tuple(chosen), tuple(read), epilogue, output, has_long)

    def _gather(self, output: Node) -> tuple[list[Map], list[KernelStencil]]:
        """The maps and the stencils that could be done in the output's pass, latest first."""
        maps, stencils, private = list[Map](), list[KernelStencil](), set[Node]()
        frontier, seen = [-self._rank[output]], {output}
        total, longest = 0, _LONGEST_EPILOGUE
        while frontier:
            node = self.nodes[-heapq.heappop(frontier)]
            is_private = node is output or self._readers[node] <= private
            if isinstance(node, KernelStencil) and is_private:
                stencils.append(node)
            if not isinstance(node, Map) or not (is_private or node in self._reloaded):
                continue
            new = set(node.inputs) - seen
            room = _LONGEST_ALONE if is_long(node) else longest
            operands = len(seen) + len(new) - len(maps) - 1
            is_full = total + length(node) > room or operands > _MOST_OPERANDS
            if is_full and maps and not (is_long(node) and len(maps) == 1):  # as under a conversion
                continue
            maps.append(node)
            private.update([node] * is_private)
            total, longest = total + length(node), room
            seen |= new
            for image in new:
                heapq.heappush(frontier, -self._rank[image])
        return maps, stencils

    def _prologue(self, stencil: KernelStencil) -> tuple[Node, tuple[Pointwise, ...]]:
        source, prologue = stencil.inputs[0], list[Pointwise]()
        while isinstance(source, Map) and source in self._reloaded:
            prologue.insert(0, source.function)
            source = source.inputs[0]
        return source, tuple(prologue)

    def _can_share(self, first: KernelStencil, other: KernelStencil) -> bool:
        def suits(stencil: KernelStencil) -> bool:
            return stencil.can_share_pass(int(self._orders.channels(stencil)), self._limits)

        def reads(stencil: KernelStencil) -> object:
            return self._prologue(stencil), stencil.window, stencil.dtype, repr(stencil.fill)

        return other is first or (reads(first) == reads(other) and suits(first) and suits(other))

    def _identity(self, image: Node) -> KernelStencil:
        """What stands in a pass whose maps have no stencil to fuse with."""
        *outer, axis = self._orders.of(image.shape)
        row = image.shape[axis]
        while outer and row < SHORTEST_ROW:  # such as a pixel's channels
            row *= image.shape[axis := outer.pop()]
        window = Window((axis,), (1,), (0,), "nearest")
        return Identity(image.shape, storage(image.dtype), (image,), window, 0)


def _serving(
    maps: list[Map], stencils: list[KernelStencil], chosen: list[KernelStencil]
) -> list[Map]:
    """Earliest first, and without those that are better off in the pass of a stencil left out."""
    left_out: set[Node] = {stencil for stencil in stencils if stencil not in chosen}
    bound: set[Node] = {*chosen, *maps[:1]}
    for node in reversed(maps):
        if is_long(node) or node in bound or bound.intersection(node.inputs):
            bound.add(node)
        elif left_out.intersection(node.inputs):
            left_out.add(node)
    kept, needed = [], set[Node](maps[:1])
    for node in maps:
        if node in needed and node not in left_out:
            kept.append(node)
            needed.update(node.inputs)
    return kept[::-1]
