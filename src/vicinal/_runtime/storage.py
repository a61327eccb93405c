"""Images that are not in memory, as streams read and write them: by regions."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._ir.regions import Box, Shape, whole


class RegionSource(ABC):
    """An image to read. It holds no open file, and threads may share it."""

    shape: Shape
    dtype: Type  # in native byte order
    chunk_shape: Shape  # of the parts that can only be read whole

    @abstractmethod
    def read(self, box: Box, into: NDArray[Any]) -> None:
        """`box` is whole chunks, and `into` is a part of an array in C order."""

    @property
    @abstractmethod
    def memory(self) -> int:
        """The bytes that reading takes, besides `into`."""

    def kept(self) -> RegionSource:
        """Return the same pixels, which last beyond the job that has stored them."""
        return self

    def load(self) -> NDArray[Any]:
        """All at once, for an image that is known to be small."""
        self.read(whole(self.shape), pixels := np.empty(self.shape, self.dtype))
        return pixels


class RegionSink(ABC):
    """An image to write."""

    dtype: Type
    seeks_each_row = True

    def memory(self, block: Shape) -> int:
        """The bytes that writing takes, besides the block."""
        return math.prod(block) * self.dtype.itemsize

    @abstractmethod
    def write(self, box: Box, pixels: NDArray[Any]) -> None: ...
