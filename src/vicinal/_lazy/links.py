"""A chain as users write it: a node for each call, which stands for that call's whole graph.

Equal calls share one graph. So a chain that is written again finds its program by a short key.
"""

from __future__ import annotations

import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from vicinal._graph.nodes import Node, Source
from vicinal._graph.walks import Graph, in_order, rewrite


@dataclass(frozen=True, eq=False, repr=False)
class Held(Node):
    image: Any  # an array of any kind, or a file's pixels


@dataclass(frozen=True, eq=False, repr=False)
class Applied(Node):
    name: str
    graph: Graph


def is_dask(image: object) -> bool:
    """If one of its arrays arrives, Dask has been imported already."""
    return (module := sys.modules.get("dask.array")) is not None and isinstance(image, module.Array)


class Chain:
    def __init__(self, last: Node) -> None:
        self.last, self.links = last, in_order(last)
        self.images = [link.image for link in self.links if isinstance(link, Held)]

    @property
    def is_distributed(self) -> bool:
        return any(map(is_dask, self.images))

    @property
    def key(self) -> Hashable:
        """Equal for chains that differ only in their images."""
        number = {link: index for index, link in enumerate(self.links)}
        return tuple(
            (link.graph, *map(number.__getitem__, link.inputs))
            if isinstance(link, Applied)
            else None
            for link in self.links
        )

    def expand(self) -> Graph:
        """Its sources are in the order of `images`."""
        sources = {n: Source(n.shape, n.dtype, ()) for n in self.links if isinstance(n, Held)}

        def expanded(link: Node) -> Node:
            return sources[link] if isinstance(link, Held) else _graph_of(link).over(link.inputs)

        return Graph(rewrite(self.last, expanded), tuple(sources.values()))


def _graph_of(link: Node) -> Graph:
    assert isinstance(link, Applied)
    return link.graph


def needed(root: Node, images: dict[Node, Any]) -> tuple[Graph, Sequence[Any]]:
    """The graph of a node, and those of the images that it reads."""
    sources = tuple(node for node in in_order(root) if node in images)
    return Graph(root, sources), [images[source] for source in sources]
