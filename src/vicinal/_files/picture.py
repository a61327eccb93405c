"""What a file holds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

UNNAMED = "Q"


@dataclass(frozen=True)
class Picture:
    pixels: NDArray[Any]
    axes: str  # a letter each, as tifffile has them: T, Z, C, Y, X, and S for a pixel's samples
    profile: bytes | None = None  # of its colours, as ICC

    @classmethod
    def unnamed(cls, pixels: NDArray[Any]) -> Picture:
        last = "YXS" if pixels.ndim > 2 and pixels.shape[-1] in (3, 4) else "YX"
        axes = last.rjust(pixels.ndim, UNNAMED)
        return cls(pixels, axes[len(axes) - pixels.ndim :])

    def find_axes(self, letters: str) -> tuple[int, ...]:
        """Z is the last unnamed axis, if no other has that name: the pages of a plain stack."""
        axes = self.axes if "Z" in self.axes else "Z".join(self.axes.rsplit(UNNAMED, 1))
        for letter in letters.upper():
            if letter not in axes:
                raise ValueError(
                    f"the image has no {letter} axis: its shape is {self.pixels.shape}, "
                    f"with axes {axes or 'none'}. Choose from those with --axes"
                )
        return tuple(map(axes.index, letters.upper()))


def mask_as_grey(pixels: NDArray[Any]) -> NDArray[Any]:
    """For formats that have no bool."""
    return pixels * np.uint8(255) if pixels.dtype == bool else pixels
