"""Groups nodes into passes. A pass is one stencil, with pointwise steps in its load and store."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from vicinal._graph.nodes import Constant, Map, Node, Source, Stencil, in_order
from vicinal._graph.regions import Window
from vicinal._kernels.numbers import storage
from vicinal._kernels.pointwise import Pointwise
from vicinal._kernels.recipes import Footprint


@dataclass(frozen=True)
class Pass:
    source: Node
    load: tuple[Pointwise, ...]
    stencil: Stencil
    store: tuple[tuple[Map, int], ...]  # each with the input through which the value arrives
    output: Node

    @property
    def operands(self) -> list[Node]:
        """The other inputs of the store function."""
        return [n for step, own in self.store for i, n in enumerate(step.inputs) if i != own]

    @property
    def reads(self) -> list[Node]:
        return [self.source, *(node for node in self.operands if not isinstance(node, Constant))]


def fuse(root: Node, innermost: int) -> list[Pass]:
    """The passes, in an order in which they can run."""
    nodes = in_order(root)
    uses = Counter(source for node in nodes for source in node.inputs)
    # A step on an image that is in memory anyway is redone by every load that wants it.
    reloaded: set[Node] = set()
    for node in nodes:
        if isinstance(node, Map) and len(node.inputs) == 1:
            (image,) = node.inputs
            if isinstance(image, Source) or image in reloaded or uses[image] > 1:
                reloaded.add(node)

    def is_private(node: Node) -> bool:
        return bool(node.inputs) and uses[node] == 1

    def pass_for(output: Node) -> Pass:
        node, store = output, list[tuple[Map, int]]()
        while isinstance(node, Map):
            own = max((i for i, n in enumerate(node.inputs) if is_private(n)), default=0)
            store.insert(0, (node, own))
            stands_alone, node = node.is_long, node.inputs[own]
            if stands_alone or not is_private(node):
                return Pass(node, (), _copy(node, innermost), tuple(store), output)
        assert isinstance(node, Stencil)
        source, load = node.inputs[0], list[Pointwise]()
        while isinstance(source, Map) and source in reloaded:
            load.insert(0, source.function)
            source = source.inputs[0]
        return Pass(source, tuple(load), node, tuple(store), output)

    passes, wanted = [], {root}
    for node in reversed(nodes):
        if node in wanted and node.inputs:
            passes.append(pass_for(node))
            wanted.update(passes[-1].reads)
    return passes[::-1]


def _copy(image: Node, axis: int) -> Stencil:
    """A stencil that only passes pixels on, for steps that have no other to fuse with."""
    bits = Node(image.shape, storage(image.dtype), ())
    return bits.fold("sum", Window((axis,), (1,), (0,), "nearest"), Footprint((1,)), 0, bits.dtype)
