"""Missing pixels in a file that marks them with a value, and must tell them from valid ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, Type
from vicinal._ir.regions import Box, Shape
from vicinal._kernels.numbers import bounds, is_float
from vicinal._kernels.pointwise.validity import NEAR
from vicinal._runtime.storage import RegionSink

_TEMPORARIES = 3  # copies of a block, while it is compared


class ClashError(ValueError):
    """A valid pixel has the value that marks the missing ones, in the file that it names."""


class Sentinel(NamedTuple):
    """A no-data value."""

    value: float
    dtype: Type

    @classmethod
    def of(cls, nodata: float | None, dtype: Type) -> Sentinel:
        """Integers that have none give up the value that is farthest from 0."""
        if nodata is None:
            nodata = np.nan if is_float(dtype) else max(bounds(dtype), key=abs)
        return cls(nodata, dtype)

    @classmethod
    def choices(cls, nodata: float | None, dtype: Type) -> list[float]:
        """Return the values to try as the mark of missing pixels, the best first."""
        first, spares = cls.of(nodata, dtype).value, [np.nan] if is_float(dtype) else bounds(dtype)
        return [first, *(each for each in sorted(spares, key=abs)[::-1] if each != first == first)]

    def clashes(self, pixels: NDArray[Any], valid: NDArray[np.bool_]) -> bool:
        """Whether a valid pixel would read as missing. A NaN is missing anyway."""
        return self.value == self.value and bool((self.matches(pixels) & valid).any())

    def matches(self, pixels: NDArray[Any]) -> NDArray[np.bool_]:
        """The pixels that a reader would take for missing."""
        if self.value != self.value:
            return np.isnan(pixels)  # type: ignore[no-any-return]
        if not is_float(self.dtype):
            return pixels == self.value  # type: ignore[no-any-return]
        with np.errstate(over="ignore", invalid="ignore"):
            value = self.dtype.type(self.value)
            is_near = abs(pixels - value) < NEAR * abs(pixels + value)
        return is_near | (pixels == value)  # type: ignore[no-any-return]

    @property
    def neighbour(self) -> float:
        """The nearest value toward 0 that no reader takes for it; of 0 itself, the next above."""
        if not is_float(self.dtype):
            return self.value + (-1 if self.value > 0 else 1)
        info = np.finfo(self.dtype)
        if not 0 < abs(self.value) < np.inf:
            return float(np.copysign(info.max, self.value) if self.value else info.tiny)
        return self.value * (1 - max(8 * NEAR, float(info.eps)))

    def separate(self, means: NDArray[Any], valid: NDArray[np.bool_]) -> None:
        """Round away from it those valid means of a pyramid's level that happen to match it."""
        if self.value == self.value:
            means[self.matches(means) & valid] = self.neighbour


def masked_sinks(
    sink: RegionSink, write: Callable[[Box, NDArray[Any], NDArray[np.bool_]], object]
) -> list[RegionSink]:
    """One for a stream's pixels and one for their validity, which hand both to `write`."""
    held = list[NDArray[Any]]()

    class PixelSink(RegionSink):
        dtype, seeks_each_row = sink.dtype, sink.seeks_each_row

        def memory(self, block: Shape) -> int:
            return sink.memory(block)

        def write(self, box: Box, pixels: NDArray[Any]) -> None:
            held.append(pixels)

    class ValiditySink(RegionSink):
        dtype, seeks_each_row = BOOL, False

        def memory(self, block: Shape) -> int:
            return (1 + _TEMPORARIES * sink.dtype.itemsize) * super().memory(block)

        def write(self, box: Box, pixels: NDArray[Any]) -> None:
            write(box, held.pop(), pixels)

    return [PixelSink(), ValiditySink()]
