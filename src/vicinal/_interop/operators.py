"""Programs as PyTorch and JAX take them: with a backward pass, and with a form for batches."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from vicinal._forks import without_forks
from vicinal._interop.arrays import adapter_of, as_numpy, is_plain, is_tracked
from vicinal._interop.binding import Binding
from vicinal._interop.calls import call
from vicinal._interop.site import ANY_MEMORY, Site
from vicinal._kernels.numbers import is_float
from vicinal._ops.arithmetic import add
from vicinal._ops.batching import batched
from vicinal._ops.elementwise import converted
from vicinal._ops.gradients import NoGradientError, backpropagate
from vicinal._ops.gradients.reverse import working_type
from vicinal._ops.graph import Expr, Program, leaf_like
from vicinal._runtime.cache import Entry
from vicinal._runtime.executable import Executable

Flags: TypeAlias = tuple[bool, ...]

_LEAST_TILES = 4  # so the images on the way take about as much memory as one whole image


class Backward(NamedTuple):
    """A backward pass. Its arrays are the inputs, the results, and then the results' gradients."""

    operator: Operator | None  # None if every gradient is zero
    gives: Sequence[int]  # the inputs whose gradients those are


class Operator(Entry):
    """A program of arrays that have fixed shapes. It holds no array itself."""

    image_name, needs_arrays = "image", True

    def __init__(self, program: Program, device: str | None, *, is_backward: bool = False) -> None:
        read = {*Program(program.outputs).leaves}
        self.takes = [index for index, leaf in enumerate(program.leaves) if leaf in read]
        leaves = [*map(leaf_like, program.leaves)]
        self.program = Program((*program.over(leaves),), tuple(leaves[i] for i in self.takes))
        self.results, self.device, self._is_backward = self.program.outputs, device, is_backward
        self.size = 2048 * len(program.exprs)
        self.backward = functools.cache(self._backward)
        self.kept, self.batched = functools.cache(self._kept), functools.cache(self._batched)

    def tracked(self, arrays: Sequence[Any]) -> Sequence[Any]:
        """Return the results by way of the library that tracks one of the arrays."""
        like, taken = next(filter(is_tracked, arrays)), [arrays[index] for index in self.takes]
        adapter = adapter_of(like)
        for index, array in enumerate(taken):
            if is_plain(array):
                taken[index] = as_numpy(array, "an argument")
            elif (other := adapter_of(array)) is not adapter:
                raise TypeError(f"{other.title} cannot go with {adapter.title} that is tracked")
        results: Sequence[Any] = _module(adapter.framework).apply(self, taken, like)
        return results

    def run(self, arrays: Sequence[Any], outs: Sequence[Any] = ()) -> Sequence[Any]:
        """Return the results for arrays that nothing tracks."""
        results: Sequence[Any] = call(self, None, (self,), [*outs, *arrays], len(outs), self.device)
        return results

    def bind(self, arguments: None, site: Site) -> Binding:
        return Binding(self.executable(site), site, is_tuple=True)

    def executable(self, site: Site) -> Executable:
        return site.executable_for(self.program, ANY_MEMORY, _LEAST_TILES)

    def _batched(self, count: int) -> Operator:
        """Return the operator for arrays that each have a further last axis."""
        return Operator(batched(self.program, count), self.device, is_backward=self._is_backward)

    def _kept(self, wanted: Flags) -> frozenset[int]:
        """The inputs and results that a backward pass may read. Only that pass may fail."""
        try:
            operator, _ = self.backward(wanted, (True,) * len(self.results))
        except NoGradientError:
            return frozenset(range(len(wanted) + len(self.results)))
        return frozenset(operator.takes if operator else ())

    def _backward(self, wanted: Flags, present: Flags) -> Backward:
        """Return the backward pass for the `wanted` inputs, from the `present` gradients."""
        inputs, results = self.program.leaves, [*map(leaf_like, self.results)]
        given, seeds = [*map(leaf_like, results)], dict[Expr, Expr]()
        for result, gradient, is_present in zip(self.results, given, present, strict=True):
            if is_present and is_float(result.dtype) and all(result.shape):
                seed = converted(gradient, working_type(result.dtype))
                seeds[result] = add(seeds[result], seed) if result in seeds else seed
        asked = [i for i, leaf in enumerate(inputs) if wanted[i] and all(leaf.shape)]
        found = self._gradients(seeds, [inputs[index] for index in asked])
        gives = {i: converted(g, inputs[i].dtype) for i, g in zip(asked, found, strict=True) if g}
        if not gives:
            return Backward(None, ())
        saved = {old: new for old, new in zip(self.results, results, strict=True) if old.op}
        outputs = Program((*gives.values(),)).replaced(saved)
        program = Program((*outputs,), (*inputs, *results, *given))
        return Backward(Operator(program, self.device, is_backward=True), [*gives])

    def _gradients(self, seeds: dict[Expr, Expr], leaves: Sequence[Expr]) -> Sequence[Expr | None]:
        try:
            found = backpropagate(seeds, leaves)
        except NoGradientError:
            if self._is_backward:
                raise NoGradientError(_NO_SECOND_DERIVATIVE) from None
            raise
        if seeds and leaves and not any(found) and not self._is_backward:
            raise NoGradientError(
                "the result has no gradient, since its input reaches it only through comparisons "
                "or integers: detach the input, or stop the gradient there"
            )
        return found


_NO_SECOND_DERIVATIVE = (
    "a minimum, a maximum, a rank and the bilateral filter have no second derivative"
)
_module = functools.cache(without_forks()(importlib.import_module))
