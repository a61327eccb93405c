"""Groups nodes into passes. A pass is a stencil, with a prologue and an epilogue."""

from __future__ import annotations

import heapq
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import cast

from vicinal._devices import Limits
from vicinal._ir.graph import Graph
from vicinal._ir.nodes import Constant, Join, Map, Node, Pointwise, Slice, Source, Stack
from vicinal._ir.regions import Region, Window
from vicinal._kernels.formula.steps import Inlined
from vicinal._kernels.gather import CornerSums
from vicinal._kernels.global_node import KernelGlobal
from vicinal._kernels.job import FusedCall
from vicinal._kernels.numbers import storage
from vicinal._kernels.pointwise.functions import Convert, is_long, length
from vicinal._kernels.pointwise.node import Identity
from vicinal._kernels.pointwise.ufuncs import Ufunc
from vicinal._kernels.pointwise.validity import Load, OfPair
from vicinal._kernels.stencil import SHORTEST_ROW, KernelStencil
from vicinal._planner.views import Orders
from vicinal._records import frozen

_LONGEST_EPILOGUE = 200  # instructions
_LONGEST_ALONE = 1000  # with no stencil to be unrolled beside
_MOST_OPERANDS = 11  # OpenCL promises a kernel only 1 KB of arguments
_MOST_TOGETHER = 3


@frozen(eq=False)
class Pass:
    loads: tuple[Node, ...]  # what the prologues read, widest first
    prologues: tuple[tuple[FusedCall, ...], ...]  # one for each image under a window
    stencils: tuple[KernelStencil, ...]  # several share one window
    operands: tuple[Node, ...]  # the other inputs of the epilogue
    epilogue: tuple[FusedCall, ...]
    output: Node
    is_long: bool
    siblings: Mapping[Node, int]  # further outputs, each with its number in the epilogue

    @property
    def outputs(self) -> tuple[Node, ...]:
        return self.output, *self.siblings

    @property
    def stencil(self) -> KernelStencil:
        return self.stencils[0]

    @property
    def is_paired(self) -> bool:
        return len(self.prologues) > 1 and len(self.stencils) > 1

    @property
    def fills(self) -> tuple[float, ...]:
        """One for each prologue."""
        return tuple(s.fill for s in self.stencils) if self.is_paired else self.stencil.fills

    @property
    def images(self) -> list[Node]:
        """The images that the pass reads, but for tables."""
        return [*self.loads, *(node for node in self.operands if not isinstance(node, Constant))]

    @property
    def reads(self) -> list[Node]:
        return [*self.images, *self.stencil.tables]

    def needs(self, region: Region) -> list[Region]:
        """Return the part of each image that it reads, for a part of its output."""
        stencil, others = self.stencil, len(self.images) - len(self.loads)
        loads = [stencil.window_access.needs(region, stencil.inputs[0].shape)] * len(self.loads)
        return [*loads, *[region] * others, *stencil.table_needs(region)]

    @property
    def title(self) -> str:
        stencils = " and ".join(stencil.title for stencil in self.stencils)
        stencils = f"{self.stencil.title}, twice" if self.is_paired else stencils
        first, last = (
            [_title(call.function) for call in calls]
            for calls in (self.prologues[0], self.epilogue)
        )
        return f"{', '.join(filter(None, [*first, stencils, *last]))} -> {self.output.dtype}"


def _title(function: Pointwise) -> str:
    if isinstance(function, OfPair):
        return _title(function.function)
    if isinstance(function, Inlined):
        return "formula"
    if isinstance(function, Ufunc):
        return function.name
    return re.sub(r"(?<!^)(?=[A-Z])", " ", type(function).__name__).lower()


@frozen(eq=False)
class Unfused:
    """A slice, a join, a gather or a global operation, which takes no prologue and no epilogue."""

    output: Slice | Join | CornerSums | KernelGlobal

    @property
    def reads(self) -> list[Node]:
        return [*self.output.inputs]

    def needs(self, region: Region) -> list[Region | None]:
        return self.output.needs(region)


def fuse(graph: Graph, orders: Orders, limits: Limits) -> list[Pass | Unfused]:
    """The steps that compute a graph, in an order in which they can run."""
    steps = _steps(graph, _Fuser(graph, orders, limits))
    # A CPU finds a shared image in its cache, but on a GPU each one is a trip through memory.
    alone = (s for s in steps if isinstance(s, Pass) and isinstance(s.stencil, Identity))
    if not (limits.group_threads and any(isinstance(n, Map) for s in alone for n in s.images)):
        return steps
    return min(steps, _steps(graph, _Fuser(graph, orders, limits, repeats=True)), key=_traffic)


def _traffic(steps: Iterable[Pass | Unfused]) -> int:
    """Return the bytes that the passes move for each pixel."""
    passes = (step for step in steps if isinstance(step, Pass))
    return sum(node.dtype.itemsize for each in passes for node in (*each.images, *each.outputs))


def _steps(graph: Graph, fuser: _Fuser) -> list[Pass | Unfused]:
    steps, wanted = list[Pass | Unfused](), {*graph.outputs}
    for node in reversed(graph.nodes):
        if node in wanted and node.inputs:
            if isinstance(node, Slice | Join | CornerSums | KernelGlobal):
                steps.append(Unfused(node))
            else:
                steps.append(step := fuser.pass_for(node))
                wanted.difference_update(step.siblings)
            wanted.update(steps[-1].reads)
    return steps[::-1]


class _Fuser:
    def __init__(
        self, graph: Graph, orders: Orders, limits: Limits, *, repeats: bool = False
    ) -> None:
        """Passes without a stencil redo the shared maps that they need, given `repeats`."""
        self._repeats = repeats
        self.nodes, self._orders, self._limits = graph.nodes, orders, limits
        self._rank = {node: rank for rank, node in enumerate(self.nodes)}
        self._readers: dict[Node, set[Node]] = defaultdict(set)
        for node in self.nodes:
            for image in node.inputs:
                self._readers[image].add(node)
        for node in graph.outputs:  # the caller reads it too
            self._readers[node].add(Node(node.shape, node.dtype, (node,)))
        self._pairs = {
            node.inputs[:2]
            for node in self.nodes
            if isinstance(node, Map) and isinstance(node.function, OfPair)
        }
        self._reloaded: set[Node] = set()
        self._of_constants: set[Node] = set()  # which have no image to make a pass of their own
        for node in self.nodes:
            if isinstance(node, Constant) or (
                isinstance(node, Map) and {*node.inputs} <= self._of_constants
            ):
                self._of_constants.add(node)
            if self._is_reloaded(node):
                self._reloaded.add(node)

    def _is_reloaded(self, node: Node) -> bool:
        """Whether every pass that wants a step redoes it: its input is smaller, or there anyway."""
        if isinstance(node, Map) and isinstance(node.function, Load):
            return True
        if not isinstance(node, Map) or len(node.inputs) > 1 or is_long(node):
            return False
        (image,) = node.inputs
        is_shared = image in self._reloaded or len(self._readers[image]) > 1
        is_smaller = image.dtype.itemsize < node.dtype.itemsize
        return isinstance(image, Source | Slice) or is_shared or is_smaller

    def _all_maps(self, outputs: Sequence[Node]) -> list[Map]:
        """Return the maps back to the images that are stored anyway, if one pass holds them."""
        maps, read = list[Map](), {*outputs}
        for node in reversed(self.nodes[: max(map(self._rank.__getitem__, outputs)) + 1]):
            if node not in read or not isinstance(node, Map):
                continue
            is_stored = is_long(node) or not all(isinstance(r, Map) for r in self._readers[node])
            is_free = node in self._reloaded or node in self._of_constants
            if node in outputs or is_free or not is_stored:
                maps.append(node)
                read = read - {node} | {*node.inputs}
        fits = _room(read) + len(outputs) - 2 <= _MOST_OPERANDS
        return maps if fits and sum(map(length, maps)) <= _LONGEST_ALONE else []

    def _siblings(self, output: Node) -> list[Node]:
        """The other images of its stack, if they are maps that have some work in common with it."""
        stack, *others = self._readers[output]
        if others or not isinstance(stack, Stack):
            return []
        layers = {*stack.inputs}
        if not all(isinstance(each, Map) and self._readers[each] == {stack} for each in layers):
            return []
        below = [{i for node in self._gather([each])[0] for i in node.inputs} for each in layers]
        read = {node for each in layers for node in each.inputs}
        fits = len(layers) <= _MOST_TOGETHER and len(read) + len(layers) <= _MOST_OPERANDS
        siblings = [each for each in dict.fromkeys(stack.inputs) if each is not output]
        return siblings if fits and set.intersection(*below) else []

    def pass_for(self, output: Node) -> Pass:
        outputs = [output, *self._siblings(output)]
        maps, stencils = self._gather(outputs)
        maps = (self._repeats and not stencils and self._all_maps(outputs)) or maps
        has_long = any(map(is_long, maps)) or (
            not stencils and sum(map(length, maps)) > _LONGEST_EPILOGUE
        )
        chosen = [] if has_long else self._together(stencils)
        operands = {i for node in maps for i in node.inputs} - {*maps, *chosen}
        others = len(chosen[0].fills) - 1 if chosen else 0  # further images under its window
        if (
            others
            and (operands or outputs[1:])
            and others + _room(operands) + len(outputs) >= _MOST_OPERANDS
        ):
            chosen = []
        maps = _serving(maps, stencils, chosen, outputs)

        inputs = [i for s in chosen for i in s.inputs[len(s.fills) :] if i not in s.tables]
        inputs += (i for node in maps for i in node.inputs if i not in (*maps, *chosen))
        read, results = dict.fromkeys(inputs), list[Node](chosen)
        if chosen:
            distinct = chosen if tuple(chosen) in self._pairs else chosen[:1]
            loads, prologues = self._prologues(
                [i for s in distinct for i in s.inputs[: len(s.fills)]]
            )
        else:
            source = min(
                (node for node in read if not isinstance(node, Constant)), key=_is_repeated
            )
            loads, prologues = (source,), ((),)
            chosen, results = [self._identity(source)], [source]
            del read[source]
        epilogue = _calls(maps, arguments := (*results, *read))
        siblings = {node: [*arguments, *maps].index(node) for node in outputs[1:]}
        own = loads, prologues, tuple(chosen), tuple(read), epilogue
        return Pass(*own, output, has_long, siblings)

    def _together(self, stencils: list[KernelStencil]) -> list[KernelStencil]:
        """The first, and those that can share its pass."""
        for pair in itertools.permutations(stencils, 2):
            if stencils[0] in pair and pair in self._pairs:
                return [*pair] if pair[0].dtype == pair[1].dtype else [pair[0]]
        return [s for s in stencils if self._can_share(stencils[0], s)][:_MOST_TOGETHER]

    def _gather(self, outputs: Sequence[Node]) -> tuple[list[Map], list[KernelStencil]]:
        """The maps and the stencils that could be done in the outputs' pass, latest first."""
        maps, stencils, private = list[Map](), list[KernelStencil](), set[Node]()
        frontier, seen = sorted(-self._rank[node] for node in outputs), {*outputs}
        total, longest = 0, _LONGEST_EPILOGUE
        while frontier:
            node = self.nodes[-heapq.heappop(frontier)]
            is_private = node in outputs or self._readers[node] <= private
            if isinstance(node, KernelStencil) and is_private:
                stencils.append(node)
            is_free = node in self._of_constants
            if not isinstance(node, Map) or not (is_private or is_free or node in self._reloaded):
                continue
            new = set(node.inputs) - seen
            room = _LONGEST_ALONE if is_long(node) else longest
            operands = _room((seen | new) - {*maps}) + len(outputs) - 2
            is_full = total + length(node) > room or operands > _MOST_OPERANDS
            is_converted = is_long(node) and len(maps) == 1 and operands <= _MOST_OPERANDS
            if is_full and not (node in outputs or is_converted or is_free):
                continue
            maps.append(node)
            private.update([node] * is_private)
            total, longest = total + length(node), room
            seen |= new
            for image in new:
                heapq.heappush(frontier, -self._rank[image])
        return maps, stencils

    def _prologues(
        self, cells: list[Node]
    ) -> tuple[tuple[Node, ...], tuple[tuple[FusedCall, ...], ...]]:
        """The images to load, and the steps that make each of some stencils' inputs from them."""

        def below(cell: Node) -> list[Node]:
            found, pending = set[Node](), [cell]
            while pending:
                found.add(node := pending.pop())
                pending += (i for i in node.inputs if node in self._reloaded and i not in found)
            return sorted(found, key=self._rank.__getitem__)

        parts = [*map(below, cells)]
        leaves = dict.fromkeys(n for nodes in parts for n in nodes if n not in self._reloaded)
        loads = tuple(sorted(leaves, key=lambda node: -node.dtype.itemsize))
        steps = [[n for n in nodes if n in self._reloaded] for nodes in parts]
        if len(cells) > 1:  # each has to say which image it takes
            steps = [
                own or [cell.map(Convert(cell.dtype, cell.dtype))]
                for own, cell in zip(steps, cells, strict=True)
            ]
        return loads, tuple(_calls(cast(list[Map], own), loads) for own in steps)

    def _can_share(self, first: KernelStencil, other: KernelStencil) -> bool:
        def suits(stencil: KernelStencil) -> bool:
            return stencil.can_share_pass(int(self._orders.channels(stencil)), self._limits)

        def reads(stencil: KernelStencil) -> object:
            loaded = self._prologues([stencil.inputs[0]])
            return loaded, stencil.window, stencil.dtype, repr(stencil.fill)

        return other is first or (reads(first) == reads(other) and suits(first) and suits(other))

    def _identity(self, image: Node) -> KernelStencil:
        """What stands in a pass whose maps have no stencil to fuse with."""
        *outer, axis = self._orders.of(image.shape)
        row = image.shape[axis]
        while outer and row < SHORTEST_ROW:  # such as a pixel's channels
            row *= image.shape[axis := outer.pop()]
        window = Window((axis,), (1,), (0,), "nearest")
        return Identity(image.shape, storage(image.dtype), (image,), window, 0)


def _room(operands: Iterable[Node]) -> float:
    """Return the room that they take among a kernel's arguments, in images."""
    are_numbers = (isinstance(each, Constant) and each.values.size == 1 for each in operands)
    return sum(1 / 4 if is_number else 1 for is_number in are_numbers)


def _is_repeated(node: Node) -> bool:
    """Whether a node is broadcast along its rows."""
    return isinstance(node, Slice) and all(pick.axis != len(node.shape) - 1 for pick in node.picks)


def _calls(maps: list[Map], arguments: tuple[Node, ...]) -> tuple[FusedCall, ...]:
    number = {node: index for index, node in enumerate((*arguments, *maps))}
    return tuple(FusedCall(m.function, tuple(map(number.__getitem__, m.inputs))) for m in maps)


def _serving(
    maps: list[Map], stencils: list[KernelStencil], chosen: list[KernelStencil], outputs: list[Node]
) -> list[Map]:
    """Earliest first, and without those that are better off in the pass of a stencil left out."""
    left_out: set[Node] = {stencil for stencil in stencils if stencil not in chosen}
    bound: set[Node] = {*chosen, *outputs}
    for node in reversed(maps):
        if is_long(node) or node in bound or bound.intersection(node.inputs):
            bound.add(node)
        elif left_out.intersection(node.inputs):
            left_out.add(node)
    kept, needed = [], {*outputs}
    for node in maps:
        if node in needed and node not in left_out:
            kept.append(node)
            needed.update(node.inputs)
    return kept[::-1]
