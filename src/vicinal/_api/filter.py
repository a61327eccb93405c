"""Calls a filter: at once, or as a step of a lazy chain."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from vicinal._api.keywords import Call, Keywords, WindowKeywords
from vicinal._api.lazy import LazyImage, extended, is_deferred, lazy, on_host
from vicinal._interop.binding import Binding
from vicinal._interop.calls import call
from vicinal._interop.site import Site
from vicinal._io.metadata import UNNAMED
from vicinal._ir.graph import Graph
from vicinal._ir.nodes import Pick
from vicinal._ir.regions import Box
from vicinal._ir.types import pixel_type
from vicinal._kernels.pointwise.functions import Convert
from vicinal._ops.elementwise import mapped
from vicinal._ops.graph import Expr, Program
from vicinal._ops.indexing import cropped
from vicinal._planner.planner import Placement
from vicinal._planner.views import Layout
from vicinal._runtime.buffers import Buffer
from vicinal._runtime.cache import CACHE, Entry
from vicinal._runtime.signatures import freeze, size_of

_Arguments: TypeAlias = tuple[tuple[Any, ...], dict[str, Any], tuple[Hashable, ...]]

_PLAIN = frozenset({int, float, tuple, np.ndarray})


@dataclass
class _LazyStep(Entry):
    """A call of a filter on lazy images of one shape and type."""

    program: Program
    picks: list[Pick]  # where its result lies in its input
    warnings: Sequence[str]


@dataclass(frozen=True, eq=False)
class Filter:
    """`build` takes a `Call` and the filter's own arguments, and gives the result's expression.

    The first few of those may be `parameters`, which are bound at the call, so that a new value
    needs no new plan. `build` then reads them only through `apply` and `decide`.
    """

    name: str
    argument: str  # the name of the first of its own
    build: Callable[..., Expr]
    keywords: type[Keywords] = WindowKeywords
    parameters: int = 0
    image_name: str = "image"
    needs_arrays = False

    def __call__(self, image: Any, own: tuple[Any, ...], keywords: Any) -> Any:
        """`keywords` is the caller's own dictionary of the shared ones, and is changed."""
        out = asked = None
        if keywords:
            out, asked = keywords.pop("out", None), keywords.pop("device", None)
        if own and own[0].__class__ not in _PLAIN:
            own = on_host(own[0], self.argument), *own[1:]
        signature = self, freeze(keywords) if keywords else None, *map(freeze, own)
        arguments = own, keywords, signature
        if (
            image.__class__ is not np.ndarray
            and not isinstance(image, Buffer)
            and is_deferred(image)
        ):
            return self._defer(image, arguments, out, asked)
        if out is None:
            return call(self, arguments, signature, (image,), 0, asked)
        return call(self, arguments, signature, (out, image), 1, asked)

    def bind(self, arguments: _Arguments, site: Site) -> Binding:
        (own, keywords, signature), count = arguments, self.parameters

        def build(placement: Placement, values: Sequence[Any]) -> tuple[Graph, Sequence[str]]:
            typed = {**keywords, **_typed_as(placement.outs and placement.outs[0], keywords)}
            program, _, notes = self._program(placement.inputs[0], (*values, *own[count:]), typed)
            return program.lower(), notes

        # Weights of another shape are sure to need another plan.
        structure = (
            *signature[:2],
            *signature[2 + count :],
            count and getattr(own[0], "shape", None),
        )
        return Binding(
            site.executable(structure, build, (own[:count], signature[2 : 2 + count])), site
        )

    def _program(
        self, image: Layout | LazyImage, own: tuple[Any, ...], keywords: Mapping[str, Any]
    ) -> tuple[Program, list[Pick], Sequence[str]]:
        """With the place of its result in the image, and any warnings."""
        known = sorted(self.keywords.__annotations__)
        for keyword in keywords.keys() - known:
            raise TypeError(
                f"{self.name} takes no keyword {keyword!r}, only {', '.join(known)} and its own"
            )
        leaf = Expr(image.shape, pixel_type(image.dtype, self.image_name))
        if not image.shape:
            raise ValueError(f"{self.image_name} must have at least one axis")
        result = self.build(call := Call(leaf, keywords), *own)
        box = call.box(result.shape)
        program = Program((cropped(result, box),), (leaf,))
        return program, _picks(box, result.shape, image.shape), sorted(call.warnings)

    def _defer(self, given: Any, arguments: _Arguments, out: Any, asked: object) -> Any:
        """One more step of a lazy image's chain, or of a Dask array's graph."""
        if out is not None:
            raise TypeError("out cannot be given for a lazy image or a Dask array: use the result")
        (own, keywords, signature), image = arguments, lazy(given)
        metadata = image._metadata
        key = signature, image.shape, image.dtype, metadata and metadata.roles
        if (step := CACHE.get(key)) is None:
            if metadata and keywords.get("axes") is None:
                keywords["axes"] = _space_axes(Call(image._expr, keywords), metadata.roles)
            step = _LazyStep(*self._program(image, own, keywords))
            step.program.lower()  # raises now what computing would
            CACHE.add(key, step, 2 * size_of(key))
        step.is_recent = True
        for message in step.warnings:
            warnings.warn(message, stacklevel=4)
        (expr,) = step.program.over([image._expr])
        if metadata:
            metadata = metadata.picked(step.picks, image.shape, expr.shape) if step.picks else None
        result = extended(self.name, expr, [image], expr.shape, metadata, asked)
        return result if image is given else result.compute()


def _convert(call: Call) -> Expr:
    return mapped(Convert(call.image.dtype, call.dtype(call.image.dtype)), call.image)


CONVERT = Filter("convert", "", _convert)  # a copy, as `dtype` or into `out`


def _picks(box: Box, grown: Sequence[int], shape: Sequence[int]) -> list[Pick]:
    """A padded integral has grown at its start. The sums of boxes lie nowhere in their table."""
    spans = enumerate(zip(box, grown, shape, strict=True)) if len(box) == len(shape) else ()
    return [Pick(axis, span.start - (longer - n)) for axis, (span, longer, n) in spans]


def _space_axes(call: Call, roles: str) -> tuple[int, ...] | None:
    """Beside a `channel_axis`, a file's unnamed axes count as space, as an array's do."""
    channel = call.channel_axis
    space = "ZYX" if channel is None else "ZYX" + UNNAMED
    return (
        tuple(axis for axis, role in enumerate(roles) if role in space and axis != channel) or None
    )


def _typed_as(out: Any, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The `dtype` that `out` sets."""
    if not out:
        return {}
    dtype, asked = pixel_type(out.dtype, "out"), keywords.get("dtype")
    if asked is not None and (asked := pixel_type(asked, "dtype")) != dtype:
        raise ValueError(f"dtype is {asked}, but out is {dtype}: leave dtype out")
    return {"dtype": dtype}
