"""Where the voxels of a scan lie in the scanner's space, as NIfTI states it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._io.axes import Axis


class Affine(NamedTuple):
    """A matrix from the file's own indices along X, Y and Z to a point, in `unit`."""

    entries: tuple[float, ...]  # 4 × 4
    unit: str | None
    space: int  # NIfTI's code for what the points are relative to

    @property
    def matrix(self) -> NDArray[Any]:
        return np.reshape(self.entries, (4, 4))

    def after(self, to_old: NDArray[Any]) -> Affine:
        """Return the affine of new indices, from the matrix that takes those to the old ones."""
        return self._replace(entries=tuple((self.matrix @ to_old).ravel().tolist()))

    def of_pixels(self, axes: Iterable[Axis]) -> Affine:
        """Return the affine of an image's own indices, after any slicing or resizing."""
        return self.after(to_file(axes))


def to_file(axes: Iterable[Axis]) -> NDArray[Any]:
    """Return the matrix from an image's indices along some axes to those of its file."""
    matrix = np.eye(4)
    for axis in (each for each in axes if each.role in "XYZ"):
        index = "XYZ".index(axis.role)
        matrix[index, [index, 3]] = axis.step, axis.start
    return matrix
