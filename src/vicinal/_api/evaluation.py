"""Computes a program of operations into arrays, or hands it to a backend for any other end."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from vicinal._devices import find
from vicinal._forks import without_forks
from vicinal._interop.arrays import is_dask, is_tracked
from vicinal._interop.binding import Binding
from vicinal._interop.calls import call
from vicinal._interop.site import Site
from vicinal._ops.graph import Program
from vicinal._runtime.budget import Budget
from vicinal._runtime.cache import CACHE
from vicinal._runtime.progress import SILENT, Progress
from vicinal._runtime.signatures import freeze
from vicinal._runtime.storage import RegionSource

if TYPE_CHECKING:
    from vicinal._interop.backend import Backend


class _Chains:
    """Lazy chains, as a function for `call`."""

    image_name, needs_arrays = "image", True

    def bind(self, arguments: tuple[Program, Budget], site: Site) -> Binding:
        program, budget = arguments
        return Binding(site.executable_for(program, budget), site, is_tuple=True)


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
        return distributed(program, images, asked)
    signature = program.structure, freeze(program.parameters), budget
    if any(map(is_tracked, images)):
        with without_forks():
            from vicinal._interop.operators import Operator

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


def distributed(
    program: Program, images: Sequence[Any], asked: str | None, chunks: Any = ()
) -> list[Any]:
    """Return a Dask array for each output, in the chunks that are given or that suit the images."""
    with without_forks():
        from vicinal._interop.cluster.planner import distribute
    return distribute(program.lower(), images, asked, chunks)


def backend(
    program: Program, asked: str | None, budget: Budget, progress: Progress = SILENT
) -> Backend:
    """Return a program as a job for Dask, if it reads a Dask array, or else for this process."""
    with without_forks():  # the scheduler takes a while to import, and many scripts never need it
        if any(map(is_dask, program.images)):
            from vicinal._interop.cluster.backend import Cluster

            return Cluster(program, asked, budget, progress)
        from vicinal._interop.local import Local
    return Local(program, asked, budget, progress)


def fits(program: Program, size: int, asked: str | None, budget: Budget) -> bool:
    """Whether its images are arrays, on which work of so many bytes may be done whole."""
    if any(is_dask(image) or isinstance(image, RegionSource) for image in program.images):
        return False
    device = Site.of(program.images, asked).device or find("cpu")
    return budget.allows_whole(size, device)


def stored(
    program: Program, asked: str | None, budget: Budget, progress: Progress
) -> AbstractContextManager[Sequence[Any]]:
    """Compute a program's outputs, which have one shape, once for several readers."""
    size = sum(math.prod(expr.shape) * expr.dtype.itemsize for expr in program.outputs)
    if not size or (not budget.is_firm and fits(program, size, asked, budget)):
        return nullcontext(compute(program, asked, budget))
    return backend(program, asked, budget, progress).stored()
