"""Computes a program of operations into arrays, or saves it to a file."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._interop import cluster
from vicinal._interop.arrays import as_numpy, is_dask
from vicinal._interop.binding import Binding
from vicinal._interop.calls import call
from vicinal._interop.site import Site, falling_back
from vicinal._io import Writer
from vicinal._io.drafts import drafting
from vicinal._ir.graph import Graph
from vicinal._ir.nodes import Source
from vicinal._ops.graph import Program
from vicinal._planner.planner import Placement
from vicinal._runtime.budget import Budget
from vicinal._runtime.executable import Executable
from vicinal._runtime.signatures import freeze
from vicinal._runtime.specialise import choose
from vicinal._runtime.storage import RegionSource
from vicinal._runtime.stream import Progress, streaming


@dataclass(eq=False)
class Placeholder:
    """Stands for an array argument of a function that `jit` is tracing."""

    shape: tuple[int, ...]
    dtype: Type
    array: Any  # until the trace ends
    is_read: bool = False

    def values(self) -> NDArray[Any]:
        """For a filter that takes it as its weights or its footprint."""
        if self.array is None:
            raise TypeError("an argument of a function under vicinal.jit was kept after its call")
        self.is_read = True
        return as_numpy(self.array, "an argument")


def executable_for(program: Program, site: Site, budget: Budget) -> Executable:
    """The site's images are those of the program's leaves."""

    def build(placement: Placement, values: Sequence[Any]) -> tuple[Graph, Sequence[str]]:
        return program.lower([layout.shape for layout in placement.inputs], values), ()

    if any(isinstance(image, RegionSource) for image in site.arrays):
        return site.blockwise(program.lower(), (), budget)
    values = program.parameters
    return site.executable(program.structure, build, (values, freeze(values)), budget)


class _Chains:
    """Lazy chains, as a function for `call`."""

    image_name, needs_arrays = "image", True

    def bind(self, arguments: tuple[Program, Budget], site: Site) -> Binding:
        program, budget = arguments
        return Binding(executable_for(program, site, budget), site, is_tuple=True)


def compute(
    program: Program,
    asked: str | None,
    budget: Budget,
    images: Sequence[Any] | None = None,
    outs: Sequence[Any] = (),
) -> Sequence[Any]:
    """An array for each output. `images` take the place of those that the leaves hold."""
    images = program.images if images is None else images
    if any(map(is_dask, images)):
        return cluster.distribute(program.lower(), images, asked)
    signature = program.structure, freeze(program.parameters), budget
    results: Sequence[Any] = call(
        _Chains(), (program, budget), signature, [*outs, *images], len(outs), asked
    )
    return results


def save(program: Program, writer: Writer, asked: str | None, progress: Progress) -> None:
    """The program gives the pixels, and then their validity if the writer keeps that.

    Dask's workers write a Zarr's chunks themselves. Other formats have one writer: this one.
    """
    graph, images, options = program.lower(), program.images, writer.options
    if any(map(is_dask, images)):
        arrays = cluster.distribute(graph, images, asked)
        if writer.is_shared:
            cluster.write_chunks(arrays, writer)
            return
        sources = tuple(Source(array.shape, array.dtype, ()) for array in arrays)
        graph, images, asked = Graph(sources, sources), [*map(cluster.Computed, arrays)], "cpu"

    def work(site: Site) -> None:
        sinks, device = writer.sinks, site.device or choose(graph)
        with ExitStack() as unfinished:
            with streaming(graph, site.images, sinks, device, options.budget) as stream:
                draft = unfinished.enter_context(drafting(writer.path, overwrite=options.overwrite))
                writer.begin(draft, stream.blocks.sides)
                stream.run(sinks, progress)
            writer.finish()

    falling_back(work, images, asked)
