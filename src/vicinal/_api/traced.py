"""What a function does with arrays of some shapes and types, found by running it on stand-ins."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from vicinal._api.chains import named_device, outputs_of
from vicinal._api.lazy import LazyImage, as_lazy, held, is_deferred
from vicinal._api.placeholder import Placeholder
from vicinal._forks import cached_property, without_forks
from vicinal._interop.arrays import adapter_of, as_numpy, is_plain
from vicinal._ir.tracing import example
from vicinal._ops.graph import Program
from vicinal._runtime.cache import LARGEST_ENTRY, Entry
from vicinal._runtime.signatures import freeze

if TYPE_CHECKING:
    from vicinal._interop.operators import Operator


def is_image(value: Any) -> bool:
    return value.ndim > 0 if isinstance(value, np.ndarray) else not is_plain(value)


class Traced(Entry):
    """One run of a function. `apply` calls it, with a lazy image for each of the stand-ins."""

    def __init__(
        self,
        apply: Callable[[Iterator[LazyImage]], Any],
        stand_ins: Sequence[Placeholder],
        name: str,
        device: str | None = None,
        *,
        is_kept: bool = True,
    ) -> None:
        arguments = [*map(held, stand_ins)]
        try:
            results = apply(iter(arguments))
        finally:
            for stand_in in stand_ins:
                stand_in.array = None
        self.is_tuple = isinstance(results, tuple | list)
        results = results if self.is_tuple else [results]
        if not results or not all(is_deferred(each) or is_image(each) for each in results):
            raise TypeError(f"{name} must return an image or a tuple of images, to be compiled")
        images = [*map(as_lazy, results)]
        self.shapes, self.device = [each.shape for each in images], device or named_device(images)
        self.validities = [image._validity for image in images]
        self.has_masks = any(each.is_masked_array for each in self.validities)
        self.read = frozenset(index for index, each in enumerate(stand_ins) if each.is_read)
        self.program = Program(outputs_of(images), tuple(each._expr for each in arguments))
        self.captured = self.program.images[len(arguments) :]
        if any(isinstance(image, Placeholder) for image in self.captured):
            raise TypeError(f"{name} uses an image of another function that jit traces: pass it in")
        # They are new arrays, or small ones that their owner may change and this trace outlive.
        self.captured = [
            each.copy()
            if type(each) is np.ndarray and each.nbytes <= LARGEST_ENTRY and is_kept
            else each
            for each in self.captured
        ]
        self.parameters = self.program.parameters  # which may be traced
        for expr in self.program.exprs:
            expr.parameters = example(expr.parameters)

    def with_parameters(self, values: Sequence[Any]) -> Traced:
        """Return the same run for other values of the function's numbers."""
        other = copy.copy(self)
        vars(other).pop("operator", None)
        other.program = self.program.with_parameters(values)
        return other

    @property
    def is_direct(self) -> bool:
        """Whether the program reads only the arguments, and gives only plain images."""
        return not (self.captured or self.has_masks) and all(self.shapes)

    @property
    def size(self) -> int:
        held = (*self.program.parameters, *self.captured)
        return sum(getattr(value, "nbytes", 0) for value in held) + 512 * len(self.program.exprs)

    @cached_property
    def operator(self) -> Operator:
        with without_forks():
            from vicinal._interop.operators import Operator  # with all the rules for gradients

        if self.has_masks:
            raise TypeError("a masked array cannot go with a tracked one: pass its mask as mask=")
        return Operator(self.program, self.device)

    def values_read(self, arrays: Sequence[Any]) -> Hashable:
        """Return a key for the arrays that served as footprints or the like."""
        known = (adapter_of(arrays[index]).detached(arrays[index]) for index in self.read)
        return freeze([each if each is None else as_numpy(each, "an argument") for each in known])

    def tracked(self, images: Sequence[Any]) -> Any:
        """Return what the function does, by way of the library that tracks one of its images."""
        outputs = self.operator.tracked([*images, *self.captured])
        results = [
            each if shape else each[0] for each, shape in zip(outputs, self.shapes, strict=True)
        ]
        return tuple(results) if self.is_tuple else results[0]
