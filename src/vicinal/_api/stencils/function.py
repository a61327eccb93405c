"""The decorator, which traces a function once for each combination of types."""

from __future__ import annotations

import functools
import inspect
import sys
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from vicinal._api.arguments import as_image, prepare, typed_as
from vicinal._api.captures import Captures
from vicinal._api.compiled import Compiled
from vicinal._api.function import as_arrays_give
from vicinal._api.lazy import LazyImage
from vicinal._api.numbers import as_parameter, fixed
from vicinal._api.stencils.call import StencilCall
from vicinal._api.stencils.trace import StencilTrace, is_number, kind_of
from vicinal._api.torch_graph import in_torch_graph
from vicinal._interop.arrays import is_compiling
from vicinal._ir.tracing import example
from vicinal._runtime.cache import CACHE
from vicinal._runtime.signatures import size_of


def stencil(function: Callable[..., Any], /) -> Callable[..., Any]:
    """Turn a function of a few pixels into a filter. It serves as a decorator.

    Parameters
    ----------
    function
        A function that indexes its images by constant offsets from the output pixel, or by slices
        of those, which give windows. It has a lazy image's arithmetic, and Python's loops unroll.
        It returns a pixel, or a tuple of them.

    Returns
    -------
    callable
        The filter. It takes the function's arguments and the shared keywords, and a new number
        compiles nothing. `mode` is "reflect" unless given, and cannot be "ignore".

    Examples
    --------
    >>> @vc.stencil
    ... def peaks(z, margin):
    ...     return z[0] > np.maximum(z[-1], z[1]) + margin, z[-1:2].mean()
    >>> peaks(np.float32([1, 7, 1, 4, 1]), 3)
    (array([False,  True, False, False, False]), array([3., 3., 4., 2., 2.], dtype=float32))
    """
    if not callable(function):
        raise TypeError(f"stencil takes a function, not {type(function).__name__}")
    return _UserStencil(function)


class _UserStencil:
    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__name__ = self.__qualname__ = "the stencil"  # unless the function has its own
        functools.update_wrapper(self, function, updated=())
        self._signature = inspect.signature(function)
        self._compiled = Compiled(self._apply, is_ours=True)
        self._compiled.name, self._captures = self.__name__, Captures(function)
        self._function = lambda *arguments, **keywords: self(*arguments, **keywords)

    def __repr__(self) -> str:
        return f"<stencil {self.__name__}{self._signature}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if getattr(sys.modules.get(self.__module__), self.__qualname__, None) is self:
            self.__wrapped__.__qualname__ = f"{self.__qualname__}.__wrapped__"  # where it now is
        return stencil, (self.__wrapped__,)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if is_compiling():
            return in_torch_graph(self._function, *arguments, **keywords)
        own = {name: keywords.pop(name) for name in keywords.keys() & self._signature.parameters}
        bound = self._signature.bind(*arguments, **own)
        bound.apply_defaults()
        given = [*bound.args, *bound.kwargs.values()]
        if given and isinstance(given[0], list):
            given[0] = as_image(given[0], "image")
        prepare(keywords)
        if (out := keywords.pop("out", None)) is not None:
            outs = out if isinstance(out, tuple | list) else [out]
            keywords["dtype"] = tuple(typed_as(each, keywords).get("dtype") for each in outs)
        version = self._captures.version() or uuid.uuid4().hex
        return self._compiled.call(((*bound.kwargs,), version, *given), keywords, out)

    def _apply(self, names: tuple[str, ...], version: Any, /, *given: Any, **keywords: Any) -> Any:
        """Apply it to lazy images. The last few arguments go by these names."""
        given = tuple(each[()] if isinstance(each, np.ndarray) else each for each in given)
        given, keywords = tuple(e if is_number(e) else fixed(e) for e in given), fixed(keywords)
        key = self, names, fixed(version), *map(kind_of, given)
        if (trace := CACHE.get(key)) is None:
            trace = StencilTrace(self.__wrapped__, self.__name__, example(given), names)
            self._captures.note_trace(())
            CACHE.add(key, trace, trace.size + size_of(key))
        trace.is_recent = True
        images = {i: each for i, each in enumerate(given) if isinstance(each, LazyImage)}
        call = StencilCall(self.__name__, images, keywords, trace.ndim)
        results = call.results(trace, [*map(as_parameter, filter(is_number, given))])
        return as_arrays_give(
            tuple(results) if trace.is_tuple else results[0], call.given, keywords
        )
