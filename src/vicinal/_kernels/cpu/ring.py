"""The last few input rows of each layer of a window, in a thread's scratch memory."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from vicinal._compiler.ir import I64, Type
from vicinal._compiler.language import Pointer, Value, Variable, buffer, constant, loop, parameter
from vicinal._kernels.access import record

_LARGEST_RING = 8 << 20  # bytes


class Ring:
    def __init__(self, cells: Pointer) -> None:
        self.start, self._depth = cells, parameter("depth", I64)
        self._staged = Variable("staged", constant(0, I64))

    def advance(self, top: Value, stage: Callable[[Value, Value, Pointer], None]) -> None:
        """Make `top` the first row, calling `stage(layer, row, into)` for each that is new."""
        for row in loop(self._staged.value, top + self._depth, name="row"):
            for layer in loop(0, parameter("layers", I64), name="layer"):
                stage(layer, row, self.start + self._starts(layer, row % self._depth)[0])
        self._staged.value = top + self._depth
        self._phase = top % self._depth

    def row(self, layer: Value, y: Value, below: int = 0) -> Pointer:
        """The row that lies `y` + `below` under the first."""
        return self.start + self._starts(layer, self._phase + y)[below]

    def find_cells(self, places: Pointer) -> None:
        """Note how far from `start` each item of the table `cells` now lies."""
        for i in loop(0, parameter("size", I64)):
            layer, y, x = (field.cast(I64) for field in record("cells", i, 3))
            places[i] = self._starts(layer, self._phase + y)[0] + x

    def cells(self, places: Pointer) -> Callable[[Value | int], Pointer]:
        """Where each item of the table `cells` now starts. `places` has room to note that."""
        self.find_cells(places)
        return lambda index: self.start + places[index]

    def _starts(self, layer: Value, phase: Value) -> Pointer:
        return buffer("row_starts", I64) + (layer * 2 * self._depth + phase)


def ring_arguments(layers: int, depth: int, pitch: int) -> dict[str, Any]:
    """Each layer's rows are listed twice over, so that no index wraps."""
    rows = np.arange(layers * depth, dtype=np.int64).reshape(layers, depth)
    return {"layers": layers, "depth": depth, "row_starts": np.tile(rows * pitch, 2)}


def ring_bytes(window: tuple[int, ...], channels: int, type: Type) -> int:
    """Return the size of a ring in a strip that is four halos wide."""
    return 4 * math.prod(window) * channels * type.itemsize


def fits_ring(window: tuple[int, ...], height: int, channels: int, type: Type) -> bool:
    """Whether one pass suits a window: its ring is neither vast nor mostly repeated margins."""
    return (window[0] <= 64 or window[0] <= 2 * height) and ring_bytes(
        window, channels, type
    ) <= _LARGEST_RING
