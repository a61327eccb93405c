"""Computes a program of operations into arrays, or saves it to a file."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._devices import find
from vicinal._interop import cluster
from vicinal._interop.arrays import adapter_of, as_numpy, is_dask, is_tracked
from vicinal._interop.binding import Binding
from vicinal._interop.calls import call
from vicinal._interop.operators import Operator
from vicinal._interop.site import Site, falling_back
from vicinal._io import Writer
from vicinal._io.drafts import drafting
from vicinal._ir.graph import Graph
from vicinal._ir.nodes import Source
from vicinal._ops.graph import Program
from vicinal._runtime.budget import Budget
from vicinal._runtime.cache import CACHE
from vicinal._runtime.out_of_core.driver import Task
from vicinal._runtime.out_of_core.in_process import Computed, InProcess
from vicinal._runtime.out_of_core.measurements import Measurement
from vicinal._runtime.progress import Progress
from vicinal._runtime.schedule import Schedule, scheduled, streaming
from vicinal._runtime.signatures import freeze
from vicinal._runtime.specialise import choose
from vicinal._runtime.storage import RegionSource


@dataclass(eq=False)
class Placeholder:
    """Stands for an array argument of a function that `jit` is tracing."""

    shape: tuple[int, ...]
    dtype: Type
    array: Any  # until the trace ends
    is_tracked: bool = False  # by PyTorch or JAX, for a gradient or a transformation
    is_read: bool = False
    has_channels_first: bool = False  # as its array's adapter has it

    def values(self, name: str) -> NDArray[Any]:
        """For a filter that takes it as its weights or its footprint."""
        if self.array is None and self.is_tracked:
            raise TypeError(
                f"{name} is being traced, but its values are needed: pass a NumPy array"
            )
        if self.array is None:
            raise TypeError("an argument of a function under vicinal.jit was kept after its call")
        self.is_read = True
        return as_numpy(self.array, name)

    def detached(self) -> Any:
        """Its array without any gradient, or None if a transformation hides the values."""
        array = adapter_of(self.array).detached(self.array)
        self.is_read |= array is not None
        return array


class _Chains:
    """Lazy chains, as a function for `call`."""

    image_name, needs_arrays = "image", True

    def bind(self, arguments: tuple[Program, Budget], site: Site) -> Binding:
        program, budget = arguments
        return Binding(site.executable_for(program, budget), site, is_tuple=True)


def in_torch_graph(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """A call, as one step of the graph that `torch.compile` is building."""
    from vicinal._api import torch_compile

    return torch_compile.call(function, arguments, keywords)


def refuse_out(out: object) -> None:
    if out is not None:
        raise TypeError(
            "out cannot be given where a gradient or a transformation is tracked: use the result"
        )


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
    if any(map(is_tracked, images)):
        refuse_out(outs or None)
        key = *signature[:2], asked, *((leaf.shape, leaf.dtype) for leaf in program.leaves)
        if (operator := CACHE.get(key)) is None:
            CACHE.add(key, operator := Operator(program, asked), operator.size)
        operator.is_recent = True
        return operator.tracked(images)
    results: Sequence[Any] = call(
        _Chains(), (program, budget), signature, [*outs, *images], len(outs), asked
    )
    return results


def save(program: Program, writer: Writer, asked: str | None, progress: Progress) -> None:
    """Write a program's outputs: the pixels, and then their validity if some may be missing.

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
            with streaming(graph, site.images, sinks, device, options.budget, progress) as (
                stream,
            ):
                draft = unfinished.enter_context(
                    drafting(writer.path, overwrite=options.overwrite, is_folder=writer.is_shared)
                )
                writer.begin(draft, stream.blocks.sides)
                stream.run(sinks, progress)
            writer.finish()

    falling_back(work, images, asked)


def fits(program: Program, size: int, asked: str | None, budget: Budget) -> bool:
    """Whether its images are arrays, on which work of so many bytes may be done whole."""
    if any(is_dask(image) or isinstance(image, RegionSource) for image in program.images):
        return False
    device = Site.of(program.images, asked).device or find("cpu")
    return budget.allows_whole(size, device)


@contextmanager
def stored(
    program: Program, asked: str | None, budget: Budget, progress: Progress
) -> Iterator[Sequence[Any]]:
    """Its outputs, which have one shape, computed once for several readers."""
    if any(map(is_dask, program.images)):
        yield [
            array.persist() for array in cluster.distribute(program.lower(), program.images, asked)
        ]
        return
    graph, site = program.lower(), Site.of(program.images, asked)
    size = sum(math.prod(node.shape) * node.dtype.itemsize for node in graph.outputs)
    if not size or (not budget.is_firm and fits(program, size, asked, budget)):
        yield compute(program, asked, budget)
        return
    setting = graph, site.images, site.device or choose(graph), budget
    with scheduled(*setting, lambda schedule: schedule.stored(graph.outputs)) as (schedule, stores):
        schedule.run(stores, progress)
        yield stores


def measured(
    program: Program,
    measurement: Measurement,
    asked: str | None,
    budget: Budget,
    progress: Progress,
) -> NDArray[Any]:
    """The table of its outputs, block by block."""
    graph = program.lower()
    if any(map(is_dask, program.images)):
        return np.asarray(cluster.measured(graph, program.images, asked, measurement))

    def plan(schedule: Schedule) -> Any:
        return schedule.blocks(graph.outputs, measurement.memory, has_tables=True)

    def work(site: Site) -> NDArray[Any]:
        device = site.device or choose(graph)
        with scheduled(graph, site.images, device, budget, plan) as (schedule, (inputs, partition)):
            schedule.run(inputs[1], progress)
            driver = InProcess(schedule.worker, schedule.storage)
            return np.asarray(
                measurement.run(
                    Task(
                        driver, partition, Computed(inputs[0], inputs[1], device, progress.advance)
                    )
                )
            )

    return falling_back(work, program.images, asked)
