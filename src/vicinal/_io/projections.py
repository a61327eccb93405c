"""Where the pixels of one raster lie in another that has a different CRS, as GDAL works it out."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._io import gdal
from vicinal._ir.regions import Shape
from vicinal._kernels.job import ceil_div

_TOLERANCE = 0.1  # of a pixel
_FIRST_STEP, _MOST_POINTS = 128, 1 << 24


class Reprojection(NamedTuple):
    """Two rasters, each with its CRS and the matrix from (row, column) to (x, y)."""

    source_crs: str
    source: NDArray[np.float64]
    source_shape: Shape
    target_crs: str
    target: NDArray[np.float64]
    target_shape: Shape

    def positions(self, rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[np.float64]:
        """Return the source's rows and columns on a grid of the target's, or NaN if it has none."""
        grid = np.stack(np.broadcast_arrays(rows[:, None], columns, 1.0))
        x, y, ones = self.target @ grid.reshape(3, -1)
        x, y = gdal.reprojected(self.target_crs, self.source_crs, x, y)
        ground = np.where(np.isfinite(x + y), [x, y, ones], np.nan)
        return np.reshape(np.linalg.inv(self.source)[:2] @ ground, (2, *grid.shape[1:]))

    def coarse_positions(self) -> tuple[NDArray[np.float64], int]:
        """Return positions for every so many of the target's pixels, and that step.

        Linear interpolation among them is within the tolerance, wherever it matters.
        """
        step = _FIRST_STEP
        while step > 1:
            counts = [2 * ceil_div(max(length - 1, 1), step) + 1 for length in self.target_shape]
            if math.prod(counts) > _MOST_POINTS:
                raise ValueError(
                    "the two coordinate systems part too sharply here, as at a pole or the date "
                    "line: resample onto a part of the other image at a time"
                )
            step //= 2
            fine = self.positions(*(np.arange(count) * step for count in counts))
            if step == 1 or self._is_smooth(fine):
                break
        return fine, step

    def _is_smooth(self, fine: NDArray[np.float64]) -> bool:
        """Whether every second point could stand in for the others."""
        guess = fine.copy()
        guess[:, 1::2] = (guess[:, :-1:2] + guess[:, 2::2]) / 2
        guess[:, :, 1::2] = (guess[:, :, :-1:2] + guess[:, :, 2::2]) / 2
        ends = np.reshape(self.source_shape, (2, 1, 1))
        matters = np.any([((each > -1) & (each < ends)).all(0) for each in (fine, guess)], 0)
        return bool((abs(guess - fine).max(0)[matters] <= _TOLERANCE).all())
