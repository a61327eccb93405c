"""Runs a job's stages as the tasks of Dask."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import dask.array
import numpy as np
from numpy.typing import NDArray

from vicinal._interop.arrays import as_numpy, is_dask
from vicinal._interop.backend import Backend, JobOutline
from vicinal._interop.cluster import planner
from vicinal._interop.local import Local
from vicinal._interop.site import Site
from vicinal._io import StoredPixels, Writer
from vicinal._ir.regions import Box, slices
from vicinal._kernels.blocks.tables import Tabulation
from vicinal._kernels.stencil import by
from vicinal._ops.graph import Expr, Program
from vicinal._planner.views import plain_layout
from vicinal._runtime import specialise
from vicinal._runtime.block import BlockRunner
from vicinal._runtime.sizer import Blocks, Sizer


class Cluster(Backend):
    def _arrays(self) -> list[Any]:
        return planner.distribute(self.graph, self.images, self.asked)

    def write(self, writers: Sequence[Writer]) -> None:
        """The workers write a Zarr's chunks themselves. Other formats come through this process."""
        arrays = self._arrays()
        if not all(writer.is_shared for writer in writers):
            leaves = tuple(Expr(a.shape, a.dtype, image=_Gathered(a)) for a in arrays)
            Local(Program(leaves), "cpu", self.budget, self.progress).write(writers)
            return
        with ExitStack() as drafts:
            each, writes = iter(arrays), []
            for writer in writers:
                own = [next(each) for _ in writer.sinks]
                sides, ones = _Gathered(own[0]).chunk_shape, (1,) * own[0].ndim
                writer.begin(drafts.enter_context(writer.drafting()), sides)
                chunks = {"writer": writer, "chunks": ones, "meta": np.ones(ones, bool)}
                even = (array.rechunk(sides) for array in own)
                writes += [dask.array.map_blocks(_write, *even, **chunks)] if own[0].size else []
            dask.compute(writes)
            for writer in writers:
                writer.finish()

    @contextmanager
    def stored(self) -> Iterator[Sequence[Any]]:
        yield dask.persist(*self._arrays())

    def table(self, tabulation: Tabulation) -> NDArray[Any]:
        return np.asarray(planner.tabulated(self.graph, self.images, self.asked, tabulation))

    def pixels_at(self, axes: Sequence[int], points: NDArray[np.int64]) -> Any:
        array = dask.array.moveaxis(self._arrays()[0], axes, [*range(len(axes))])
        return array.vindex[*points.T] if len(points) else array[:0, *[0] * (len(axes) - 1)]

    def outline(self) -> JobOutline:
        graph, images, chunks, stages = planner.outline(self.graph, self.images)
        sides = tuple(max(*sizes, 1) for sizes in chunks)
        site = Site.of([_Gathered(i) if is_dask(i) else i for i in images], self.asked)
        box = Blocks(graph.shape, sides).samples[0]
        runner = BlockRunner(graph, site.device or specialise.choose(graph, box))
        results = [plain_layout(graph.shape, node) for node in graph.outputs]
        placement = Sizer(graph, site.images, results, runner.device).placement(box)
        line = f"tasks    {math.prod(map(len, chunks))} for Dask, of up to {by(sides)}"
        return JobOutline(runner.executable(placement), stages, line)


class _Gathered(StoredPixels):
    """A Dask array, brought to this process a block at a time."""

    def __init__(self, array: Any) -> None:
        self.shape, self.dtype, self._array = array.shape, array.dtype, array
        self.chunk_shape = tuple(max(side, 1) for side in array.chunksize)

    def read(self, box: Box, into: NDArray[Any]) -> None:
        into[...] = as_numpy(self._array[slices(box)].compute(), "a chunk")


def _write(*chunks: Any, writer: Writer, block_info: Any) -> NDArray[np.bool_]:
    """Write one chunk, and give a single pixel for Dask to wait for."""
    box = tuple(range(*ends) for ends in block_info[0]["array-location"])
    pixels, *valid = (as_numpy(chunk, "a chunk") for chunk in chunks)
    if valid:
        writer.write_masked(box, pixels, *valid)
    else:
        writer.write(box, pixels)
    return np.ones((1,) * pixels.ndim, bool)
