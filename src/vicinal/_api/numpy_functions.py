"""NumPy's functions of a lazy image. None of them counts a missing pixel."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import vicinal
from vicinal._api.chains import Chain, computed, has_stand_ins
from vicinal._api.meaning.values import check_unpacked
from vicinal._api.nesting import nested
from vicinal._api.operators import operate
from vicinal._api.statistics import transposed
from vicinal._interop.arrays import is_dask
from vicinal._kernels.numbers import is_float
from vicinal._ops.graph import Program
from vicinal._runtime.budget import Budget

_OF_FORM = {np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj}
_OF_FORM |= {np.empty_like, np.zeros_like, np.ones_like, np.full_like}


def call(function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """Stream a function that has a counterpart here. Any other gets the whole of each image."""
    if function in _OF_FORM:
        return _with_arrays(function, arguments, keywords, _stand_in)
    own, first = _OWN.get(function), next(iter(arguments), keywords.get("a"))
    if own and (isinstance(first, Chain) or own is _where):
        try:
            bound = inspect.signature(own).bind(*arguments, **keywords)
        except TypeError:  # it has a keyword that only NumPy knows
            pass
        else:
            if (result := own(*bound.args, **bound.kwargs)) is not NotImplemented:
                return result
    return _with_arrays(
        function, arguments, keywords, functools.partial(complete, function.__name__)
    )


def _with_arrays(
    function: Any,
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
    array_of: Callable[[Any], Any],
) -> Any:
    given = [tuple(arguments), dict(keywords)]
    arguments, keywords = nested(lambda x: array_of(x) if isinstance(x, Chain) else x, given)
    return function(*arguments, **keywords)


def _stand_in(image: Chain) -> Any:
    return np.broadcast_to(np.zeros((), image.dtype), image.shape)


def complete(name: str, image: Chain) -> Any:
    """Return an image's pixels for a function that has no rule for missing ones, if it has none."""
    check_unpacked(image._metadata, f"numpy.{name}")
    if np.ma.is_masked(pixels := _computed(image)):
        raise ValueError(
            f"numpy.{name} would count the image's missing pixels: give it image.filled(value), "
            "or use image.compute(masked=True) with numpy.ma"
        )
    return pixels


def _computed(image: Chain) -> Any:
    """Return a NumPy array or number, which is masked only if something in it is missing."""
    if not image._validity.valid:
        return np.asarray(image)[()]
    (result,) = computed([image], None, Budget.of(None), masked=True)
    result = result.compute() if is_dask(result) else result
    return result if np.ma.is_masked(result) else np.asarray(result)[()]


def _statistic(of: Callable[..., Any], *, skips_nan: bool = False) -> Callable[..., Any]:
    """Make NumPy's reduction from a function of an image, `axis` and `keepdims`."""

    def reduced(a: Chain, axis: Any = None, *, keepdims: bool = False) -> Any:
        if not (a.size and a.shape) or axis == ():
            return NotImplemented
        image = a._narrowed(np.nan, None) if skips_nan and is_float(a.dtype) else a
        result = of(image, axis, keepdims=keepdims)
        if image is not a and not a._validity.valid:  # as in NumPy, only NaNs give NaN
            result = result.filled(0 if of is Chain.sum else np.nan)
        return result if has_stand_ins(Program((result._expr,))) else _computed(result)

    return reduced


def _ranks(factor: float, *, skips_nan: bool = False) -> Callable[..., Any]:
    def ranks(a: Chain, q: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        if np.ndim(q) > 1:
            return NotImplemented
        percents = np.multiply(q, factor)
        of = _statistic(
            lambda x, *at, **kept: x.percentile(percents, *at, **kept), skips_nan=skips_nan
        )
        return of(a, axis, keepdims=keepdims)

    return ranks


def _where(condition: Any, x: Any, y: Any, /) -> Any:
    return operate("where", (condition, x, y))


def _clip(
    a: Chain, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    return a.clip(min if a_min is None else a_min, max if a_max is None else a_max)


def _diff(a: Chain, n: int = 1, axis: int = -1) -> Any:
    if a.dtype == bool or not a.shape or n < 0:
        return NotImplemented
    before = [slice(None)] * range(a.ndim)[axis]
    for _ in range(n):
        a = a[*before, 1:] - a[*before, :-1]
    return a


def _histogram(a: Any, bins: Any = 10, range: Any = None) -> Any:
    return (
        NotImplemented
        if isinstance(bins, str) or not a.shape
        else vicinal.histogram(a, bins, range)
    )


_REDUCTIONS: Mapping[str, Callable[..., Any]] = {
    **{name: getattr(Chain, name) for name in ("min", "max", "sum", "mean", "std", "median")},
    "var": lambda x, *axis, **kept: np.square(x.std(*axis, **kept)),
}
_OWN: Mapping[Any, Callable[..., Any]] = {
    **{getattr(np, name): _statistic(of) for name, of in _REDUCTIONS.items()},
    **{getattr(np, f"nan{n}"): _statistic(of, skips_nan=True) for n, of in _REDUCTIONS.items()},
    np.amin: _statistic(Chain.min),
    np.amax: _statistic(Chain.max),
    np.average: _statistic(Chain.mean),
    np.ptp: _statistic(lambda x, *axis, **kept: x.max(*axis, **kept) - x.min(*axis, **kept)),
    np.any: _statistic(lambda x, *axis, **kept: (x != 0).max(*axis, **kept)),
    np.all: _statistic(lambda x, *axis, **kept: (x != 0).min(*axis, **kept)),
    np.count_nonzero: _statistic(lambda x, *axis, **kept: (x != 0).sum(*axis, **kept)),
    np.percentile: _ranks(1),
    np.quantile: _ranks(100),
    np.nanpercentile: _ranks(1, skips_nan=True),
    np.nanquantile: _ranks(100, skips_nan=True),
    np.histogram: _histogram,
    np.where: _where,
    np.clip: _clip,
    np.argmax: _statistic(Chain.argmax),
    np.argmin: _statistic(Chain.argmin),
    np.transpose: lambda a, axes=None: transposed(a, axes),
    np.diff: _diff,
    np.astype: lambda x, dtype, /: x.astype(dtype),
}
