"""Saves Dask arrays: through this process, or from the workers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._interop.arrays import as_numpy
from vicinal._io import Pixels, Writer
from vicinal._io.drafts import drafting
from vicinal._ir.regions import (
    Box,
    slices,
)


class Computed(Pixels):
    """A Dask array, brought to this process a block at a time."""

    def __init__(self, array: Any) -> None:
        self.shape, self.dtype, self._array = array.shape, array.dtype, array
        self.chunk_shape = tuple(max(side, 1) for side in array.chunksize)

    def read(self, box: Box, into: NDArray[Any]) -> None:
        part = self._array[slices(box)]
        into[...] = as_numpy(part.compute(), "a chunk")


def write_chunks(arrays: Sequence[Any], writer: Writer) -> None:
    """Have the workers write pixels and any validity, in a format that processes can share."""
    import dask.array

    sides, ones = tuple(max(side, 1) for side in arrays[0].chunksize), (1,) * arrays[0].ndim
    with drafting(writer.path, overwrite=writer.options.overwrite, is_folder=True) as draft:
        writer.begin(draft, sides)
        if arrays[0].size:
            even = [array.rechunk(sides) for array in arrays]
            dask.array.map_blocks(
                _write, *even, writer=writer, chunks=ones, meta=np.ones(ones, bool)
            ).compute()
            writer.finish()


def _write(*chunks: Any, writer: Writer, block_info: Any) -> NDArray[np.bool_]:
    """Write one chunk, and give a single pixel for Dask to wait for."""
    box = tuple(range(*ends) for ends in block_info[0]["array-location"])
    pixels, *valid = (as_numpy(chunk, "a chunk") for chunk in chunks)
    if valid:
        writer.write_masked(box, pixels, *valid)
    else:
        writer.write(box, pixels)
    return np.ones((1,) * pixels.ndim, bool)
