"""SciPy's three distance transforms, each with its own answer for an image that has no zero."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

import vicinal as vc
from vicinal import LazyImage
from vicinal._api.compat import (
    BOOL,
    F64,
    I32,
    U32,
    Type,
    as_numpy,
    bounds,
    compiled,
    is_deferred,
    new_in_c_order,
)
from vicinal.ndimage._conventions import UnsupportedError, all_of, connectivity_of, per_axis
from vicinal.ndimage._dispatch import is_array, of_whole_images

_METRICS = {
    **dict.fromkeys(("taxicab", "cityblock", "manhattan"), "taxicab"),
    **{name: name for name in ("chessboard", "euclidean")},
}


@compiled
def _plain(image: LazyImage, dtype: Type, metric: Any, none: float | None) -> Any:
    """`none` is the distance where there is no zero, if that is not ours."""
    result = vc.distance_transform(
        image.astype(BOOL), spacing=1, metric=metric, axes=all_of(image), dtype=dtype
    )
    far = np.inf if dtype == F64 else bounds(dtype)[1]
    return result if none is None else vc.where(result == far, dtype.type(none), result)


def _nearest(image: LazyImage, sampling: Sequence[float]) -> Any:
    """Where there is no zero, SciPy names the pixel before the first plane."""
    keywords: dict[str, Any] = {"spacing": sampling, "axes": all_of(image), "return_indices": True}
    _, indices = vc.distance_transform(image.astype(BOOL), **keywords)
    nowhere = np.array([-1, 0, 0][: image.ndim], I32).reshape(-1, *[1] * image.ndim)
    return vc.where(indices < 0, nowhere, indices).astype(I32)


@compiled
def _from_nearest(image: LazyImage, sampling: Sequence[float]) -> Any:
    """Return distances from the nearest pixels' indices, in SciPy's own arithmetic."""
    places = np.ogrid[tuple(map(slice, image.shape))]
    indices = _nearest(image, sampling)
    steps = [(indices[axis] - places[axis]) * step for axis, step in enumerate(sampling)]
    return np.sqrt(functools.reduce(operator.add, (step * step for step in steps)))


_indices = compiled(_nearest)


def _check_wishes(wants: Sequence[Any], outs: Sequence[Any]) -> None:
    if not any(wants):
        raise RuntimeError("at least one of return_distances/return_indices must be True")
    for name, is_wanted, out in zip(("distances", "indices"), wants, outs, strict=True):
        if is_array(out) and not is_wanted:
            raise RuntimeError(f"return_{name} must be True if {name} is supplied")


def _out(
    given: Any, image: Any, dtype: Type, shape: tuple[int, ...], error: type[Exception]
) -> Any:
    if not is_array(given):
        return new_in_c_order(image, dtype) if shape == tuple(image.shape) else None
    if tuple(given.shape) != shape or vc.lazy(given).dtype != dtype:
        raise error(f"an output array must be {dtype} of the shape {shape}")
    return given


def _sampling(given: Any, ndim: int) -> tuple[float, ...]:
    steps = tuple(map(float, per_axis(1 if given is None else given, ndim, "sampling")))
    if not 1e-5 * max(steps) < min(steps) <= max(steps) < np.inf:
        raise UnsupportedError("its sampling is not above 0, or is very uneven")
    return steps


def _euclidean(input: Any, steps: Sequence[float], out: Any) -> Any:
    """Our own distances have SciPy's bits at unit steps, if there is a zero to measure from."""
    if {*steps} == {1} and not is_deferred(input) and not int(vc.lazy(input).astype(BOOL).min()):
        return _plain(input, F64, "euclidean", None, out=out)
    return _from_nearest(input, steps, out=out)


@of_whole_images
def distance_transform_edt(
    input: Any,
    sampling: Any = None,
    return_distances: Any = True,
    return_indices: Any = False,
    distances: Any = None,
    indices: Any = None,
) -> Any:
    _check_wishes((return_distances, return_indices), (distances, indices))
    shape, results = tuple(input.shape), []
    steps = _sampling(sampling, len(axes := all_of(input)))
    into = _out(distances, input, F64, shape, RuntimeError)
    places = _out(indices, input, I32, (len(axes), *shape), RuntimeError)
    if return_indices:
        found = _indices(input, steps, out=places)
        results += [] if is_array(indices) else [found]
    if return_distances:
        found = _euclidean(input, steps, into)
        results[:0] = [] if is_array(distances) else [found]
    return tuple(results) if len(results) > 1 else next(iter(results), None)


def _distances_alone(
    input: Any, distances: Any, dtype: Type, metric: str, none: float, error: type[Exception]
) -> Any:
    result = _plain(
        input, dtype, metric, none, out=_out(distances, input, dtype, tuple(input.shape), error)
    )
    return None if is_array(distances) else result


def _refuse_indices(return_distances: Any, return_indices: Any, *outs: Any) -> None:
    _check_wishes((return_distances, return_indices), outs)
    if return_indices:
        raise UnsupportedError("its indices break ties by SciPy's order of scanning")


@of_whole_images
def distance_transform_cdt(
    input: Any,
    metric: Any = "chessboard",
    return_distances: Any = True,
    return_indices: Any = False,
    distances: Any = None,
    indices: Any = None,
) -> Any:
    _refuse_indices(return_distances, return_indices, distances, indices)
    if isinstance(metric, str):
        name = None if metric == "euclidean" else _METRICS.get(metric)
    else:
        ndim, cells = len(all_of(input)), as_numpy(metric, "metric")
        is_read = cells.ndim == ndim and cells.dtype == BOOL  # SciPy takes any bytes for bools
        name = {ndim: "chessboard", 1: "taxicab"}.get((is_read and connectivity_of(cells)) or 0)
    if name is None:
        raise UnsupportedError("its metric is neither taxicab nor chessboard")
    return _distances_alone(input, distances, I32, name, -1, ValueError)


@of_whole_images
def distance_transform_bf(
    input: Any,
    metric: Any = "euclidean",
    sampling: Any = None,
    return_distances: Any = True,
    return_indices: Any = False,
    distances: Any = None,
    indices: Any = None,
) -> Any:
    _refuse_indices(return_distances, return_indices, distances, indices)
    if (name := _METRICS.get(metric.lower())) is None:
        raise RuntimeError("distance metric not supported")
    if {*_sampling(sampling, len(all_of(input)))} != {1}:
        raise UnsupportedError("it rounds the distance to every zero, not only to the nearest")
    dtype, none = (F64, sys.float_info.max**0.5) if name == "euclidean" else (U32, bounds(U32)[1])
    return _distances_alone(input, distances, dtype, name, none, RuntimeError)
