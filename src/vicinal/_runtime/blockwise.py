"""The executable of a call that goes block by block."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from vicinal._devices import Device, DeviceError
from vicinal._forks import without_forks
from vicinal._ir.graph import Graph
from vicinal._planner.views import plain_layout
from vicinal._runtime.budget import Budget
from vicinal._runtime.buffers import layout_of
from vicinal._runtime.executable import Executable, Summary


class Blockwise(Executable):
    """An executable that goes by blocks, as it reads files or would not fit whole."""

    is_replayed = False

    def __init__(
        self,
        graph: Graph,
        device: Device,
        budget: Budget,
        is_numpy: bool,
    ) -> None:
        results = [plain_layout(n.shape, n)._replace(is_numpy=is_numpy) for n in graph.outputs]
        nbytes = sum(getattr(node, "nbytes", 0) for node in graph.nodes)
        super().__init__(Summary(device, nbytes=nbytes), results)
        self.graph, self.budget = graph, budget

    def run(self, arrays: Sequence[Any]) -> None:
        with without_forks():
            from vicinal._runtime.local_schedule import by_shape, streaming  # few scripts need it

        graph, count = self.graph, len(self.graph.outputs)
        targets = [*map(layout_of, arrays[:count])]
        with streaming(graph, arrays[count:], targets, self.summary.device, self.budget) as streams:
            for stream, group in zip(streams, by_shape(graph.outputs), strict=True):
                stream.run([arrays[index] for index in group])


class WholeIfRoom(Executable):
    """An executable that first tries images of the host whole, to learn if a GPU has room."""

    is_replayed = False

    def __init__(self, whole: Executable, blockwise: Blockwise) -> None:
        super().__init__(whole.summary, whole.results, whole.tiles, whole.tile_shape)
        self._whole, self._blockwise = whole, blockwise

    def run(self, arrays: Sequence[Any]) -> None:
        with suppress(DeviceError):  # any other fault comes again
            return self._whole.run(arrays)
        return self._blockwise.run(arrays)
