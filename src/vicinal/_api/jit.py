"""Compiled functions: a function of arrays, traced once with lazy images and then run fused."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from vicinal._api import evaluation
from vicinal._api.arguments import hollowed, refilled
from vicinal._api.data_arrays import on_data_arrays
from vicinal._api.lazy import (
    LazyImage,
    as_lazy,
    compute,
    from_parts,
    is_deferred,
)
from vicinal._api.missing import fill_value_of, is_masked_array, parts_of
from vicinal._api.placeholder import Placeholder
from vicinal._api.torch_graph import in_torch_graph
from vicinal._api.traced import Traced, is_image
from vicinal._devices.host import native
from vicinal._interop.arrays import adapter_of, is_compiling, is_tracked
from vicinal._interop.binding import Binding
from vicinal._interop.calls import Runner, call
from vicinal._interop.devices import DeviceLike, name_of
from vicinal._interop.site import ANY_MEMORY, Site
from vicinal._io.xarrays import is_data_array
from vicinal._ir.types import pixel_type
from vicinal._runtime.buffers import Buffer
from vicinal._runtime.cache import CACHE, Entry
from vicinal._runtime.signatures import freeze, size_of

_SEQUENCES = tuple, list
_NESTS = (*_SEQUENCES, dict)
_IMAGE = object()  # in a signature, where an array was


def jit(function: Callable[..., Any] | None = None, /, *, device: DeviceLike | None = None) -> Any:
    """Turn a function of arrays into one fused program. It also serves as a decorator.

    The function is run once with lazy images in place of its arrays, for each combination of their
    shapes and types and of its other arguments' values. Later calls run none of it. It returns an
    image or a tuple of them, and the compiled function takes as many arrays as `out=`.

    >>> @vc.jit
    ... def edges(image, level):
    ...     slope = abs(vc.sobel(image, 0))
    ...     return slope, slope > level
    >>> edges(np.float32([0, 1, 5, 5]), 3)
    (array([1., 5., 4., 0.], dtype=float32), array([False,  True,  True, False]))
    """
    if function is None:
        return functools.partial(jit, device=device)
    if not callable(function):
        raise TypeError(f"jit takes a function, not {type(function).__name__}")
    compiled = _Compiled(function, None if device is None else name_of(device))

    @functools.wraps(function)
    def run(*arguments: Any, out: Any = None, **keywords: Any) -> Any:
        if (shortcut := compiled.shortcut) and not keywords and shortcut(out, *arguments):
            return out
        if is_compiling():
            return in_torch_graph(run, *arguments, out=out, **keywords)
        is_tuple = isinstance(out, _SEQUENCES)
        given = [*out] if is_tuple else [] if out is None else [out]
        outs, signature = len(given), [compiled, is_tuple]
        for value in (*arguments, *keywords.values()) if keywords else arguments:
            if isinstance(value, Buffer) or (value.__class__ is np.ndarray and value.ndim):
                given.append(value)
                signature.append(_IMAGE)
            elif is_tracked(value) or (value.__class__ in _SEQUENCES and _holds_tracked(value)):
                return compiled.track(arguments, keywords, out)
            elif is_image(value):
                is_masked = is_masked_array(value)
                given += (parts := parts_of(value) if is_masked else [value])
                signature.append(
                    (_IMAGE, len(parts), freeze(fill_value_of(value))) if is_masked else _IMAGE
                )
            elif is_deferred(value) or is_data_array(value):
                return compiled.defer(arguments, keywords, out)
            else:
                signature.append(freeze(value))
        if keywords or compiled.read:
            signature += *keywords, *compiled.values_read(given[outs:])
        if len(given) == outs:
            raise TypeError(f"{compiled.name} is compiled by jit, so it needs an array to work on")
        key = tuple(signature)
        return call(compiled, (arguments, keywords, key), key, given, outs, None)

    return run


def _holds_tracked(items: Sequence[Any]) -> bool:
    return any(_holds_tracked(i) if i.__class__ in _SEQUENCES else is_tracked(i) for i in items)


class _Compiled:
    """A function under `jit`."""

    image_name, needs_arrays = "an argument", True

    def __init__(self, function: Callable[..., Any], device: str | None) -> None:
        self._function, self._device = function, device
        self.name = getattr(function, "__name__", "the function")
        self.shortcut: Callable[..., bool] | None = None  # for the latest call of buffers into one
        self.read: frozenset[int] = frozenset()  # the arrays that serve as weights or footprints

    def values_read(self, images: Sequence[Any]) -> list[Hashable]:
        """A trace holds only for these values of such arrays."""
        read = (image for index, image in enumerate(images) if index in self.read)
        return [
            freeze(np.asarray(adapter_of(image).open(image, self.image_name))) for image in read
        ]

    def _apply(self, arguments: Sequence[Any], keywords: dict[str, Any], take: Any) -> Any:
        """Call the function with what `take` makes of each array."""

        def taken(value: Any) -> Any:
            return take(value) if is_deferred(value) or is_image(value) else value

        by_place = [*map(taken, arguments)]
        return self._function(*by_place, **{name: taken(v) for name, v in keywords.items()})

    def defer(self, arguments: Sequence[Any], keywords: dict[str, Any], out: Any) -> Any:
        """Add a step to lazy images. A Dask array or a `DataArray` gives one of its kind."""
        values = *arguments, *keywords.values()
        if any(map(is_data_array, values)) and (out is None or not any(map(is_deferred, values))):
            return on_data_arrays(lambda *a, **k: self.defer(a, k, None), arguments, keywords, out)
        if out is not None:
            raise TypeError("out cannot be given for a lazy image or a Dask array: use the result")
        given = [value for value in values if isinstance(value, LazyImage)]
        results = self._apply(arguments, keywords, as_lazy)
        is_tuple = isinstance(results, _SEQUENCES)
        images = [
            as_lazy(each)._as_step(given, self._device)
            for each in (results if is_tuple else [results])
        ]
        results = tuple(images) if given else compute(*images)
        return results if is_tuple else results[0]

    def track(self, arguments: Sequence[Any], keywords: dict[str, Any], out: Any) -> Any:
        """For arrays of which PyTorch or JAX tracks one, which may also be in a tuple or a list."""
        if any(map(is_deferred, values := (*arguments, *keywords.values()))):
            return self.defer(arguments, keywords, out)
        evaluation.refuse_out(out)
        arrays = list[Any]()
        rest = [
            hollowed(value, is_tracked if value.__class__ in _NESTS else is_image, arrays)
            for value in values
        ]
        forms = [
            (each.shape, each.dtype, is_tracked(each), adapter_of(each).has_channels_first)
            for each in arrays
        ]
        key: tuple[Any, ...] = self, freeze(rest), *keywords, *forms
        if (traced := CACHE.get(key)) is not None and traced.read:
            traced = CACHE.get((*key, traced.values_read(arrays)))
        if traced is None:

            def apply(images: Iterator[LazyImage]) -> Any:
                values = refilled(rest, images)
                by_name = zip(keywords, values[len(arguments) :], strict=True)
                return self._function(*values[: len(arguments)], **dict(by_name))

            stand_ins = [
                Placeholder(
                    tuple(shape), pixel_type(dtype, "image"), each, is_followed, False, is_tensor
                )
                for (shape, dtype, is_followed, is_tensor), each in zip(forms, arrays, strict=True)
            ]
            traced = Traced(apply, stand_ins, self.name, self._device)
            CACHE.add(key, traced, traced.size + size_of(key))
            if traced.read:
                CACHE.add((*key, traced.values_read(arrays)), copy.copy(traced), traced.size)
        traced.is_recent = True
        images = [each if each.shape else each[None] for each in arrays]
        return traced.shaped(traced.operator.tracked([*images, *traced.captured]))

    def bind(self, arguments: tuple[Any, Any, Any], site: Site) -> Runner:
        traced = self._traced(*arguments, site)
        _check_outs(traced, site, is_tuple=arguments[2][1])
        asked = traced.device
        if (
            traced.captured
            or traced.has_masks
            or not all(traced.shapes)
            or not all(a.shape for a in site.arrays)
        ):
            return _Indirect(traced, site.outs, asked)
        if asked:
            site.move_to(asked)
        executable = site.executable_for(traced.program, ANY_MEMORY)
        binding = Binding(executable, site, is_tuple=traced.is_tuple)
        (by_place, by_name, _) = arguments
        if (
            site.outs
            and not (traced.is_tuple or by_name or self.read)
            and len(by_place) + 1 == len(site.given)
        ):
            self.shortcut = binding.shortcut(site.given)
        return binding

    def _traced(
        self, arguments: Sequence[Any], keywords: dict[str, Any], signature: Any, site: Site
    ) -> Traced:
        given = site.given[site.outs :]
        pairs = zip(site.arrays[site.outs :], map(adapter_of, given), strict=True)
        forms = tuple((a.shape, a.dtype, adapter.has_channels_first) for a, adapter in pairs)
        key = (signature[0], *signature[2:]), forms
        if (traced := CACHE.get(key)) is None:
            stand_ins = [
                Placeholder(shape, dtype, array, has_channels_first=is_tensor)
                for (shape, dtype, is_tensor), array in zip(forms, given, strict=True)
            ]

            def apply(images: Iterator[LazyImage]) -> Any:
                def take(array: Any) -> LazyImage:
                    if not is_masked_array(array):
                        return next(images)
                    parts = (next(images) for _ in parts_of(array))
                    return from_parts(*parts, fill_value=fill_value_of(array))

                return self._apply(arguments, keywords, take)

            traced = Traced(apply, stand_ins, self.name, self._device)
            before = len(self.values_read(given))
            self.read |= traced.read
            key = (*key[0][: len(key[0]) - before], *self.values_read(given)), forms
            CACHE.add(key, traced, traced.size + size_of(key))
        traced.is_recent = True
        return traced


def _check_outs(traced: Traced, site: Site, *, is_tuple: bool) -> None:
    outs, outputs = site.arrays[: site.outs], traced.program.outputs
    if outs and traced.has_masks:
        raise TypeError("out cannot take the mask of a compiled function's result: use the result")
    if outs and (len(outs) != len(outputs) or is_tuple != traced.is_tuple):
        wanted = f"a tuple of {len(outputs)} arrays" if traced.is_tuple else "one array"
        raise ValueError(f"out must be {wanted}, as the function's result is")
    for out, result, shape in zip(outs, outputs, traced.shapes, strict=False):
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
