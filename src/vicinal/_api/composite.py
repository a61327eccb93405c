"""Calls a function that is composed of steps on lazy images. `jit` does the rest."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from vicinal._api.arguments import as_image, prepare
from vicinal._api.checks import spacing_along
from vicinal._api.evaluation import in_torch_graph
from vicinal._api.filter import typed_as
from vicinal._api.jit import jit
from vicinal._api.keywords import BaseKeywords, Call, ImageKeywords
from vicinal._api.lazy import LazyImage, as_lazy, extended
from vicinal._api.missing import COMPLETE, Validity
from vicinal._api.sources import is_foreign
from vicinal._compiler.ir import BOOL
from vicinal._interop.arrays import is_compiling
from vicinal._ops.elementwise import converted
from vicinal._ops.graph import Expr, Masked, Quantity


class CompositeCall:
    """One call: its lazy image with its missing pixels, its axes, and the way to its result."""

    def __init__(
        self, name: str, image: Any, keywords: Mapping[str, Any], known: type[BaseKeywords]
    ) -> None:
        self.name, self.keywords = name, keywords
        self.given = as_lazy(image)
        self.image = self.given._narrowed(keywords.get("nodata"), keywords.get("mask"))
        self.call = Call(self.image._expr, keywords, self.image._metadata)
        self.call.check_names(name, known)
        self.listed_axes = self.call.axes(None)
        self.axes = tuple(sorted(self.listed_axes))
        self._inputs = [self.image]

    @property
    def masked(self) -> Masked:
        return Masked(self.image._expr, self.image._validity.valid)

    def spacing(self, given: Any) -> tuple[float, ...]:
        """Along the axes, in ascending order."""
        steps = spacing_along(1 if given is None else given, self.listed_axes, self.image.ndim)
        return tuple(step for _, step in sorted(zip(self.listed_axes, steps, strict=True)))

    def beside(self, other: Any, name: str) -> LazyImage:
        """A further image of the call, which must have the shape of the first."""
        self._inputs.append(image := as_lazy(other))
        if image.shape != self.image.shape:
            raise ValueError(f"{name} must have the shape {self.image.shape}, not {image.shape}")
        return image

    def result(
        self,
        expr: Expr,
        quantity: Quantity = Quantity.OTHER,
        validity: Validity | None = None,
        *,
        is_labels: bool = False,
    ) -> LazyImage:
        """An image like the input, under `dtype` and `roi`. A missing pixel stays missing."""
        validity = validity or self.image._validity
        validity = validity.of(validity.valid)
        metadata = self.image._metadata and self.image._metadata.of_quantity(quantity)
        if is_labels:  # its missing pixels hold 0, since any other value could be a label
            metadata = metadata and replace(metadata, is_labels=True)
            validity = Validity(validity.valid, is_masked_array=validity.is_masked_array)
        expr, device = converted(expr, self.call.dtype(expr.dtype)), self.keywords.get("device")
        return self.cropped(
            extended(self.name, expr, self._inputs, expr.shape, metadata, device, validity)
        )

    def numbers(self, expr: Expr) -> LazyImage:
        """A result that does not lie on the image's grid."""
        return extended(
            self.name, expr, self._inputs, expr.shape, None, self.keywords.get("device"), COMPLETE
        )

    def cropped(self, image: LazyImage) -> LazyImage:
        if self.keywords.get("roi") is None:
            return image
        return image[
            ..., *(slice(span.start, span.stop) for span in self.call.box(self.image.shape))
        ]


class Composite:
    """`build` takes a `call_type` and the function's own arguments, and gives lazy images."""

    call_type: ClassVar[type[CompositeCall]] = CompositeCall

    def __init__(
        self,
        name: str,
        build: Callable[..., Any],
        known: type[BaseKeywords] = ImageKeywords,
        image_name: str = "image",
    ) -> None:
        def function(image: Any, /, *own: Any, **keywords: Any) -> Any:
            return build(self.call_type(name, image, keywords, known), *own)

        function.__name__ = name
        self._compiled, self._image_name = jit(function), image_name
        self._name, self._known = name, known
        self._function = lambda *arguments: self(*arguments)

    def __call__(self, image: Any, own: tuple[Any, ...], keywords: Any) -> Any:
        """`keywords` is the caller's own dictionary of the shared ones, and is changed."""
        if is_compiling():
            return in_torch_graph(self._function, image, own, keywords)
        image = np.asarray(image) if is_foreign(image) and "nodata" in keywords else image
        image, out = as_image(image, self._image_name), keywords.pop("out", None)
        if out is not None and "out" not in self._known.__annotations__:
            Call(image, {"out": out}).check_names(self._name, self._known)
        if keywords:
            prepare(keywords)
        if out is not None:
            keywords |= typed_as(out[0] if isinstance(out, tuple) else out, keywords)
        result = self._compiled(image, *own, out=out, **keywords)
        if image.shape[2:] in ((3,), (4,)):  # a trace would warn only once
            call = Call(Expr(image.shape, BOOL), keywords, getattr(image, "_metadata", None))
            call.axes(None)
            for message in call.warnings:
                warnings.warn(message, stacklevel=3)
        return result
