"""Calls a function of lazy images on any kind of array. Every call comes through here."""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from vicinal._api import evaluation
from vicinal._api.captures import Captures
from vicinal._api.data_arrays import on_data_arrays
from vicinal._api.lazy import (
    LazyImage,
    as_lazy,
    compute,
    from_parts,
    is_deferred,
)
from vicinal._api.missing import fill_value_of, is_masked_array, parts_of
from vicinal._api.nesting import Gap, hollowed, refilled
from vicinal._api.numbers import with_numbers, without_numbers
from vicinal._api.placeholder import Placeholder
from vicinal._api.retracing import Request
from vicinal._api.torch_graph import in_torch_graph
from vicinal._api.traced import Traced, is_image
from vicinal._devices.host import native
from vicinal._interop.arrays import adapter_of, as_numpy, is_compiling, is_tracked
from vicinal._interop.binding import Binding
from vicinal._interop.calls import Runner, call
from vicinal._interop.site import ANY_MEMORY, Site
from vicinal._io.xarrays import is_data_array
from vicinal._ir.regions import Shape
from vicinal._ir.types import pixel_type
from vicinal._runtime.buffers import Buffer
from vicinal._runtime.cache import CACHE, Entry
from vicinal._runtime.signatures import freeze, size_of

_SEQUENCES = tuple, list
_NESTS = (*_SEQUENCES, dict)
_IMAGE = object()  # in a signature, where an array was

_Call: TypeAlias = tuple[Sequence[Any], dict[str, Any]]  # arguments by place and by name


class _MaskedSlot(NamedTuple):
    """Stands where a masked array has been taken out, as its pixels and perhaps its mask."""

    parts: int
    fill_value: float | None


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function of our own, which captures nothing and may be traced for any size."""
    return Compiled(function, is_ours=True).as_function()


def _holds_tracked(items: Any) -> bool:
    items = items.values() if type(items) is dict else items
    return any(_holds_tracked(i) if type(i) in _NESTS else is_tracked(i) for i in items)


class Compiled:
    """A function of lazy images, with its traces."""

    image_name, needs_arrays = "an argument", False

    def __init__(
        self, function: Callable[..., Any], device: str | None = None, *, is_ours: bool = False
    ) -> None:
        self._function, self._device, self._is_ours = function, device, is_ours
        self.name = getattr(function, "__name__", "the function")
        self._captures = None if is_ours else Captures(function)
        self._is_watched, self._version = not is_ours, cast(Hashable, 0)
        self._shortcut: Callable[..., bool] | None = None  # for the latest call of buffers into one
        self._read: frozenset[int] = frozenset()  # the arrays that serve as weights or footprints

    def as_function(self) -> Callable[..., Any]:
        @functools.wraps(self._function)
        def run(*arguments: Any, out: Any = None, **keywords: Any) -> Any:
            shortcut = self._shortcut
            if shortcut and not (self._is_watched or keywords) and shortcut(out, *arguments):
                return out
            if is_compiling():
                return in_torch_graph(run, *arguments, out=out, **keywords)
            return self.call(arguments, keywords, out)

        return run

    def call(self, arguments: Sequence[Any], keywords: dict[str, Any], out: Any) -> Any:
        if self._is_watched and self._captures:
            if (version := self._captures.version()) is not self._version:
                self._version, self._shortcut = version, None
            if self._shortcut and not keywords and self._shortcut(out, *arguments):
                return out
        is_tuple, is_opaque = isinstance(out, _SEQUENCES), self._version is None
        given = [*out] if is_tuple else [] if out is None else [out]
        outs, signature = len(given), [self, is_tuple, self._version, (*keywords,)]
        for value in (*arguments, *keywords.values()) if keywords else arguments:
            if isinstance(value, Buffer) or (value.__class__ is np.ndarray and value.ndim):
                given.append(value)
                signature.append(_IMAGE)
            elif is_tracked(value) or (type(value) in _NESTS and _holds_tracked(value)):
                return self._track(arguments, keywords, out)
            elif is_image(value):
                is_masked = is_masked_array(value)
                given += (parts := parts_of(value) if is_masked else [value])
                signature.append(
                    (_IMAGE, len(parts), freeze(fill_value_of(value))) if is_masked else _IMAGE
                )
            elif is_deferred(value) or is_data_array(value):
                return self._defer(arguments, keywords, out)
            else:
                signature.append(freeze(value))
        if len(given) == outs:
            raise TypeError(f"{self.name} is compiled by jit, so it needs an array to work on")
        if is_opaque:
            return self._rerun((arguments, keywords), given, outs, is_tuple=is_tuple)
        if self._read:
            read = (each for index, each in enumerate(given[outs:]) if index in self._read)
            signature += [freeze(as_numpy(each, self.image_name)) for each in read]
        return call(
            self, ((arguments, keywords), given, is_tuple), (*signature,), given, outs, None
        )

    def _defer(self, arguments: Sequence[Any], keywords: dict[str, Any], out: Any) -> Any:
        """Add a step to lazy images. A Dask array or a `DataArray` gives one of its kind."""
        values = *arguments, *keywords.values()
        if any(map(is_data_array, values)) and (out is None or not any(map(is_deferred, values))):
            return on_data_arrays(lambda *a, **k: self._defer(a, k, None), arguments, keywords, out)
        if out is not None:
            raise TypeError("out cannot be given for a lazy image or a Dask array: use the result")
        given = [value for value in values if isinstance(value, LazyImage)]
        lifted = [as_lazy(each) if is_deferred(each) or is_image(each) else each for each in values]
        results = self._apply((arguments, keywords), lifted)
        is_tuple = isinstance(results, _SEQUENCES)
        images = [
            as_lazy(each)._as_step(given, self._device)
            for each in (results if is_tuple else [results])
        ]
        results = tuple(images) if given else compute(*images)
        return results if is_tuple else results[0]

    def _apply(self, like: _Call, values: Sequence[Any]) -> Any:
        """Call the function with other values in the places of a call's arguments."""
        count = len(like[0])
        return self._function(*values[:count], **dict(zip(like[1], values[count:], strict=True)))

    def _request(
        self, given: _Call, rest: list[Any], arrays: Sequence[Any], forms: Sequence[Placeholder]
    ) -> Request:
        """Take a call apart. `rest` has its values, with a slot in the place of each array."""
        numbers = list[Any]()
        structure = [without_numbers(value, numbers) for value in rest]

        def run(shapes: Sequence[Shape], numbers: Sequence[Any]) -> Traced:
            def apply(images: Iterator[LazyImage]) -> Any:
                each = iter(numbers)
                values = [
                    from_parts(*itertools.islice(images, v.parts), fill_value=v.fill_value)
                    if type(v) is _MaskedSlot
                    else refilled(with_numbers(v, each), images)
                    for v in rest
                ]
                return self._apply(given, values)

            stand_ins = [
                replace(form, shape=shape, array=array)
                for form, shape, array in zip(forms, shapes, arrays, strict=True)
            ]
            is_kept = self._version is not None
            traced = Traced(apply, stand_ins, self.name, self._device, is_kept=is_kept)
            if self._captures:
                self._captures.note_trace(rest)
                self._is_watched = not self._captures.is_empty
            return traced

        kinds = [(each.dtype, each.is_tracked, each.has_channels_first) for each in forms]
        key = self, self._version, (*given[1],), *structure, *kinds
        return Request(key, numbers, tuple([each.shape for each in forms]), arrays, run)

    def _hollowed(self, given: _Call) -> list[Any]:
        """Return a call's values with slots in the places of its arrays, none of them tracked."""
        return [
            (_MaskedSlot(len(parts_of(v)), fill_value_of(v)) if is_masked_array(v) else Gap)
            if is_image(v)
            else v
            for v in (*given[0], *given[1].values())
        ]

    def _rerun(self, given: _Call, arrays: Sequence[Any], outs: int, *, is_tuple: bool) -> Any:
        """Run the function itself, since what it captures may have changed without a sign."""
        images = arrays[outs:]
        request = self._request(given, self._hollowed(given), images, [*map(_form_of, images)])
        traced = request.run(request.shapes, request.numbers)
        _check_outs(traced, traced.shapes, [*map(_form_of, arrays[:outs])], is_tuple=is_tuple)
        return _Indirect(traced, outs, traced.device).run(arrays, arrays, [])

    def _track(self, arguments: Sequence[Any], keywords: dict[str, Any], out: Any) -> Any:
        """Call it on arrays of which PyTorch or JAX tracks one, perhaps in a tuple or a dict."""
        if any(map(is_deferred, (*arguments, *keywords.values()))):
            return self._defer(arguments, keywords, out)
        evaluation.refuse_out(out)
        traced, arrays = self.traced(arguments, keywords)
        return traced.tracked([each if each.shape else each[None] for each in arrays])

    def traced(
        self, arguments: Sequence[Any], keywords: dict[str, Any]
    ) -> tuple[Traced, list[Any]]:
        """Return the trace of a call that PyTorch or JAX tracks, and the call's arrays."""
        values, arrays = (*arguments, *keywords.values()), list[Any]()
        rest = [hollowed(v, is_tracked if type(v) in _NESTS else is_image, arrays) for v in values]
        forms = [(each.shape, each.dtype, is_tracked(each), each.__class__) for each in arrays]
        key: tuple[Any, ...] = self, self._version, freeze(rest), (*keywords,), *forms
        if (traced := CACHE.get(key)) is None:
            request = self._request((arguments, keywords), rest, arrays, [*map(_form_of, arrays)])
            if self._version is None:
                traced = request.run(request.shapes, request.numbers)
            else:
                traced = (found := request.found()).traced.with_parameters(found.parameters)
                if traced.read:
                    key = *key, traced.values_read(arrays)
                traced = CACHE.get(key) or traced
                CACHE.add(key, traced, traced.size + size_of(key))
        traced.is_recent = True
        return traced, arrays

    def bind(self, arguments: tuple[_Call, Sequence[Any], bool], site: Site) -> Runner:
        given, arrays, is_tuple = arguments
        (inputs, outs, *_), images = site.placement, arrays[site.outs :]
        forms = [
            Placeholder(
                each.shape,
                native(each.dtype),
                None,
                False,
                False,
                adapter_of(array).has_channels_first,
            )
            for each, array in zip(inputs, images, strict=True)
        ]
        request = self._request(given, self._hollowed(given), images, forms)
        traced, parameters, shapes = request.found(for_any_size=self._is_ours)
        self._read |= traced.read
        _check_outs(traced, shapes, outs or (), is_tuple=is_tuple)
        if not (traced.is_direct and all(request.shapes)):
            return _Indirect(traced.with_parameters(parameters), site.outs, traced.device)
        if traced.device:
            (site := copy.copy(site)).move_to(traced.device)
        executable = site.executable_for(traced.program, ANY_MEMORY, values=parameters)
        binding = Binding(executable, site, is_tuple=traced.is_tuple)
        is_bare = not (traced.is_tuple or given[1] or self._read) and len(given[0]) == len(images)
        if site.outs and is_bare:
            self._shortcut = binding.shortcut(arrays)
        return binding


def _form_of(array: Any) -> Placeholder:
    dtype, has_channels_first = (
        pixel_type(array.dtype, "image"),
        adapter_of(array).has_channels_first,
    )
    return Placeholder(
        tuple(array.shape), dtype, None, is_tracked(array), False, has_channels_first
    )


def _check_outs(
    traced: Traced, shapes: Sequence[Shape], outs: Sequence[Any], *, is_tuple: bool
) -> None:
    outputs = traced.program.outputs
    if outs and traced.has_masks:
        raise TypeError("out cannot take the mask of a compiled function's result: use the result")
    if outs and (len(outs) != len(outputs) or is_tuple != traced.is_tuple):
        wanted = f"a tuple of {len(outputs)} arrays" if traced.is_tuple else "one array"
        raise ValueError(f"out must be {wanted}, as the function's result is")
    for out, result, shape in zip(outs, outputs, shapes, strict=False):
        if (out.shape, native(out.dtype)) != (shape, result.dtype):
            raise ValueError(
                f"out is {out.dtype} of the shape {out.shape}, "
                f"but the result is {result.dtype} of the shape {shape}"
            )


class _Indirect(Entry):
    """A call whose program reads more than its arguments, gives masks, or has a lone number."""

    is_replayed = False

    def __init__(self, traced: Traced, outs: int, asked: str | None) -> None:
        self._traced, self._outs, self._asked, self.size = traced, outs, asked, traced.size

    def run(self, given: Sequence[Any], arrays: Sequence[Any], memories: list[Any]) -> Any:
        traced, count = self._traced, self._outs
        raised = [array if array.shape else array[None] for array in given]
        images = [*raised[count:], *traced.captured]
        results = evaluation.compute(
            traced.program, self._asked, ANY_MEMORY, images, raised[:count]
        )
        each = iter(results)
        pairs = zip((v.result(each) for v in traced.validities), traced.shapes, strict=True)
        results = tuple(given[:count] or (r if shape else r[0] for r, shape in pairs))
        return results if traced.is_tuple else results[0]
