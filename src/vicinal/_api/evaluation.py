"""Computes a program of operations into arrays, or hands it to a backend for any other end."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from vicinal._devices import find
from vicinal._forks import without_forks
from vicinal._interop.arrays import as_numpy, is_dask, is_tracked
from vicinal._interop.binding import Binding
from vicinal._interop.calls import call
from vicinal._interop.site import Site
from vicinal._ir.regions import Axes
from vicinal._kernels.blocks.tables import Tabulation
from vicinal._kernels.global_node import Algorithm
from vicinal._kernels.stencil import KernelStencil
from vicinal._ops.global_op import over_images
from vicinal._ops.graph import Expr, Program
from vicinal._planner.plan import CELL_BYTES
from vicinal._records import frozen
from vicinal._runtime.budget import Budget
from vicinal._runtime.cache import CACHE
from vicinal._runtime.progress import SILENT, Progress
from vicinal._runtime.signatures import freeze
from vicinal._runtime.storage import RegionSource
from vicinal._runtime.worker import HostWorker

if TYPE_CHECKING:
    from vicinal._interop.backend import Backend

_NEGLIGIBLE = 4 << 20  # bytes; the scheduler then works out what a job needs in all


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
    program = _surveyed(program, asked, budget) if images is None else program
    images = program.images if images is None else images
    if any(map(is_dask, images)):
        return distributed(program, images, asked)
    _check_windows(program, budget)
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


def _surveyed(program: Program, asked: str | None, budget: Budget) -> Program:
    """Return a program that knows which pixels its warps read, if it may have to go by blocks."""
    if not (
        budget.is_firm or any(is_dask(i) or isinstance(i, RegionSource) for i in program.images)
    ):
        return program
    for expr in program.exprs:
        if expr.op and (wanted := expr.op.survey(expr)):
            arrays = compute(Program((*wanted,)), asked, budget)
            arrays = sys.modules["dask"].compute(*arrays) if is_dask(arrays[0]) else arrays
            known = expr.op(
                *expr.inputs, parameters=expr.op.surveyed([as_numpy(a, "image") for a in arrays])
            )
            known.step, outputs = expr.step, program.replaced({expr: known})
            return _surveyed(Program((*outputs,), program.first_leaves), asked, budget)
    return program


def _check_windows(program: Program, budget: Budget) -> None:
    """Refuse a window whose very planning would take more than the budget."""
    nodes = program.lower().nodes if budget.is_firm else ()
    cells = max((node.listed_cells for node in nodes if isinstance(node, KernelStencil)), default=0)
    if cells * CELL_BYTES > max(2 * budget.bytes, _NEGLIGIBLE):
        raise budget.too_little(2 * cells * CELL_BYTES)  # the rest is ample for its blocks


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
    program = _surveyed(program, asked, budget)
    with without_forks():  # the scheduler takes a while to import, and many scripts never need it
        if any(map(is_dask, program.images)):
            from vicinal._interop.cluster.backend import Cluster

            return Cluster(program, asked, budget, progress)
        from vicinal._interop.local import Local
    _check_windows(program, budget)
    return Local(program, asked, budget, progress)


def fits(program: Program, size: int, asked: str | None, budget: Budget) -> bool:
    """Whether a program's images are arrays, on which work of so many bytes may be done whole."""
    if any(is_dask(image) or isinstance(image, RegionSource) for image in program.images):
        return False
    device = Site.of(program.images, asked).device or find("cpu")
    return budget.allows_whole(size, device)


@frozen
class _AnyArrayWorker(HostWorker):
    """The `Worker` of whole images, which stay in whatever kind of array they are."""

    asked: str | None = None

    def run(
        self, algorithm: Algorithm, axes: Axes, *inputs: Any, values: Sequence[Any] = ()
    ) -> NDArray[Any]:
        assert self.budget
        images = (e if isinstance(e, Expr) else Expr(e.shape, e.dtype, image=e) for e in inputs)
        program = Program((over_images(algorithm, axes, *images, parameters=values),))
        return as_numpy(compute(program, self.asked, self.budget)[0], "image")


def table(
    tabulation: Tabulation, program: Program, asked: str | None, budget: Budget, progress: Progress
) -> tuple[Any, bool]:
    """Return a table of a program's outputs, and whether it was made of the whole images."""
    size = _size(program) + 2 * tabulation.memory(tabulation.shape)
    if not fits(program, size, asked, budget):
        return backend(program, asked, budget, progress).table(tabulation), False
    first, *others = program.outputs
    if first.op:  # it is read more than once
        first = Expr(first.shape, first.dtype, image=compute(Program((first,)), asked, budget)[0])
    return tabulation.of_whole(_AnyArrayWorker(budget=budget, asked=asked), first, *others), True


def _size(program: Program) -> int:
    return sum(math.prod(expr.shape) * expr.dtype.itemsize for expr in program.outputs)


def stored(
    program: Program, asked: str | None, budget: Budget, progress: Progress
) -> AbstractContextManager[Sequence[Any]]:
    """Compute a program's outputs, which have one shape, once for several readers."""
    size = _size(program)
    if not size or (not budget.is_firm and fits(program, size, asked, budget)):
        return nullcontext(compute(program, asked, budget))
    return backend(program, asked, budget, progress).stored()


def persisted(program: Program, asked: str | None, budget: Budget) -> Sequence[Any]:
    """Compute a program's outputs into memory if they fit half the budget, and else into files."""
    is_held = not any(isinstance(image, RegionSource) for image in program.images)
    if any(map(is_dask, program.images)) or (
        2 * _size(program) > budget.bytes and (budget.is_firm or not is_held)
    ):
        with backend(program, asked, budget).stored() as arrays:
            return [each.kept() if isinstance(each, RegionSource) else each for each in arrays]
    room = budget._replace(reserved=min(_size(program), budget.bytes // 2))
    return compute(program, asked, room if budget.is_firm else budget)
