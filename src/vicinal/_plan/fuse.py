"""Groups nodes into passes. A pass is a stencil, with pointwise steps in its load and its store."""

from __future__ import annotations

import heapq
from collections import defaultdict
from dataclasses import dataclass

from vicinal._devices import Limits
from vicinal._graph.nodes import Constant, Correlate, Map, Node, Separable, Slice, Source, Stencil
from vicinal._graph.regions import Window
from vicinal._graph.walks import in_order
from vicinal._kernels.job import Step
from vicinal._kernels.numbers import storage
from vicinal._kernels.pointwise import Convert, Pointwise
from vicinal._kernels.recipes import Footprint
from vicinal._kernels.schedules import schedules_for
from vicinal._kernels.taps import Weights
from vicinal._plan.views import SHORTEST_ROW, Orders

_LONGEST_STORE = 200  # instructions
_LONGEST_ALONE = 1000  # with no stencil to be unrolled beside
_MOST_OPERANDS = 12  # OpenCL promises a kernel only 1 KB of arguments
_MOST_TOGETHER = 3


@dataclass(frozen=True, eq=False)
class Pass:
    source: Node
    load: tuple[Pointwise, ...]
    stencils: tuple[Stencil, ...]  # several share one window
    operands: tuple[Node, ...]  # the other inputs of the store function
    store: tuple[Step, ...]
    output: Node
    is_long: bool

    @property
    def stencil(self) -> Stencil:
        return self.stencils[0]

    @property
    def is_pointwise(self) -> bool:
        return type(self.stencil.inputs[0]) is Node

    @property
    def reads(self) -> list[Node]:
        return [self.source, *(node for node in self.operands if not isinstance(node, Constant))]


def fuse(root: Node, orders: Orders, limits: Limits) -> list[Pass | Slice]:
    """The passes and the slices between them, in an order in which they can run."""
    if isinstance(root, Source | Slice):
        root = root.map(Convert(root.dtype, root.dtype))
    fuser, steps, wanted = _Fuser(root, orders, limits), list[Pass | Slice](), {root}
    for node in reversed(fuser.nodes):
        if node in wanted and node.inputs:
            steps.append(step := node if isinstance(node, Slice) else fuser.pass_for(node))
            wanted.update(step.inputs if isinstance(step, Slice) else step.reads)
    return steps[::-1]


def plane_weights(stencil: Stencil) -> tuple[Weights | None, Weights]:
    """Those of a stencil on two axes, as schedules take them."""
    if isinstance(stencil, Correlate):
        return None, stencil.weights.reshape((1, *stencil.window.shape))
    assert isinstance(stencil, Separable)
    down, across = (Weights.of(line.reshape(1, -1, 1, 1)) for line in stencil.lines)
    return across, down


class _Fuser:
    def __init__(self, root: Node, orders: Orders, limits: Limits) -> None:
        self.nodes, self._orders, self._limits = in_order(root), orders, limits
        self._rank = {node: rank for rank, node in enumerate(self.nodes)}
        self._readers: dict[Node, set[Node]] = defaultdict(set)
        for node in self.nodes:
            for image in node.inputs:
                self._readers[image].add(node)
        self._reloaded: set[Node] = set()
        for node in self.nodes:
            if self._is_reloaded(node):
                self._reloaded.add(node)

    def _is_reloaded(self, node: Node) -> bool:
        """Whether every pass that wants a step redoes it: its input is smaller, or there anyway."""
        if not isinstance(node, Map) or len(node.inputs) > 1 or node.is_long:
            return False
        (image,) = node.inputs
        is_shared = image in self._reloaded or len(self._readers[image]) > 1
        is_smaller = image.dtype.itemsize < node.dtype.itemsize
        return isinstance(image, Source | Slice) or is_shared or is_smaller

    def pass_for(self, output: Node) -> Pass:
        maps, stencils = self._gather(output)
        is_long = any(node.is_long for node in maps)
        chosen = [] if is_long else [s for s in stencils if self._can_share(stencils[0], s)]
        del chosen[_MOST_TOGETHER:]
        maps = _serving(maps, stencils, chosen)
        read = dict.fromkeys(i for node in maps for i in node.inputs if i not in (*maps, *chosen))
        results: list[Node] = [*chosen]
        if chosen:
            source, load = self._load(chosen[0])
        else:
            source, load = next(node for node in read if not isinstance(node, Constant)), ()
            chosen, results = [self._copy(source)], [source]
            del read[source]
        number = {node: index for index, node in enumerate((*results, *read, *maps))}
        store = tuple(
            Step(node.function, tuple(map(number.__getitem__, node.inputs))) for node in maps
        )
        return Pass(source, load, tuple(chosen), tuple(read), store, output, is_long)

    def _gather(self, output: Node) -> tuple[list[Map], list[Stencil]]:
        """The maps and the stencils that could be done in the output's pass, latest first."""
        maps, stencils, private = list[Map](), list[Stencil](), set[Node]()
        frontier, seen = [-self._rank[output]], {output}
        length, longest = 0, _LONGEST_STORE
        while frontier:
            node = self.nodes[-heapq.heappop(frontier)]
            is_private = node is output or self._readers[node] <= private
            if isinstance(node, Stencil) and is_private:
                stencils.append(node)
            if not isinstance(node, Map) or not (is_private or node in self._reloaded):
                continue
            new = set(node.inputs) - seen
            room = _LONGEST_ALONE if node.is_long else longest
            operands = len(seen) + len(new) - len(maps) - 1
            is_full = length + node.length > room or operands > _MOST_OPERANDS
            if is_full and maps and not (node.is_long and len(maps) == 1):  # as under a conversion
                continue
            maps.append(node)
            private.update([node] * is_private)
            length, longest = length + node.length, room
            seen |= new
            for image in new:
                heapq.heappush(frontier, -self._rank[image])
        return maps, stencils

    def _load(self, stencil: Stencil) -> tuple[Node, tuple[Pointwise, ...]]:
        source, load = stencil.inputs[0], list[Pointwise]()
        while isinstance(source, Map) and source in self._reloaded:
            load.insert(0, source.function)
            source = source.inputs[0]
        return source, tuple(load)

    def _can_share(self, first: Stencil, other: Stencil) -> bool:
        def suits(stencil: Stencil) -> bool:
            together = schedules_for(self._limits).together
            return (
                together is not None
                and isinstance(stencil, Correlate | Separable)
                and len(stencil.window.axes) == 2
                and together.suits(
                    *plane_weights(stencil), self._orders.channels(stencil), self._limits
                )
            )

        def reads(stencil: Stencil) -> object:
            return self._load(stencil), stencil.window, stencil.dtype, repr(stencil.fill)

        return other is first or (reads(first) == reads(other) and suits(first) and suits(other))

    def _copy(self, image: Node) -> Stencil:
        """A stencil that only passes pixels on, for steps that have no other to fuse with."""
        bits = Node(image.shape, storage(image.dtype), ())
        *outer, axis = self._orders.of(image.shape)
        length = image.shape[axis]
        while outer and length < SHORTEST_ROW:  # such as a pixel's channels
            length *= image.shape[axis := outer.pop()]
        window = Window((axis,), (1,), (0,), "nearest")
        return bits.fold("sum", window, Footprint((1,)), 0, bits.dtype)


def _serving(maps: list[Map], stencils: list[Stencil], chosen: list[Stencil]) -> list[Map]:
    """Earliest first, and without those that are better off in the pass of a stencil left out."""
    left_out: set[Node] = {stencil for stencil in stencils if stencil not in chosen}
    bound: set[Node] = {*chosen, *maps[:1]}
    for node in reversed(maps):
        if node.is_long or node in bound or bound.intersection(node.inputs):
            bound.add(node)
        elif left_out.intersection(node.inputs):
            left_out.add(node)
    kept, needed = [], set[Node](maps[:1])
    for node in maps:
        if node in needed and node not in left_out:
            kept.append(node)
            needed.update(node.inputs)
    return kept[::-1]
