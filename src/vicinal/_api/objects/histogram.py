"""Histograms of whole images."""

from __future__ import annotations

import builtins
import math
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._api.keywords import Call, InputKeywords
from vicinal._api.lazy import as_lazy, extended
from vicinal._api.objects.call import as_image
from vicinal._compiler.ir import BOOL, F32, I64, U8
from vicinal._interop.arrays import as_numpy
from vicinal._kernels.keys import top
from vicinal._kernels.numbers import bounds, is_float, is_half
from vicinal._kernels.statistics.histogram import ByEdges, ByValue, Histogram
from vicinal._ops.global_op import over_images
from vicinal._ops.graph import Expr, Masked
from vicinal._ops.statistics import extremes, pixels_of
from vicinal._runtime.budget import Memory

_MOST_BINS = 1 << 24


def histogram(
    image: ArrayLike,
    bins: int | ArrayLike = 256,
    range: tuple[float, float] | None = None,
    *,
    memory: Memory | None = None,
    **keywords: Unpack[InputKeywords],
) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """The counts and the edges that `numpy.histogram` gives. Missing pixels and NaN are left out.

    `bins` is their number, or their edges. Given `axes` or `channel_axis`, the other axes are a
    batch: they lead the counts, and share the edges. A lazy image is computed at once.

    >>> vc.histogram([1, 2, 2, 5], 2)
    (array([3, 1]), array([1., 3., 5.]))
    """
    source = as_lazy(as_image(image, "image"))._narrowed(
        keywords.get("nodata"), keywords.get("mask")
    )
    call, every = Call(source._expr, keywords, source._metadata), tuple(builtins.range(source.ndim))
    call.check_names("histogram", InputKeywords)
    has_batch = keywords.get("axes") is not None or keywords.get("channel_axis") is not None
    axes = tuple(sorted(call.axes(None))) if has_batch else every
    batch = [n for axis, n in enumerate(source.shape) if axis not in axes]
    masked, type = Masked(source._expr, source._validity.valid), source.dtype
    _check_bins(bins)

    def computed(expr: Expr) -> NDArray[Any]:
        chain = extended("histogram", expr, [source], expr.shape, None)
        return as_numpy(chain.compute(keywords.get("device"), memory), "image")

    def counted(algorithm: Histogram, *parameters: Any) -> NDArray[np.int64]:
        counts = computed(over_images(algorithm, axes, *masked[:2], parameters=parameters))
        return np.moveaxis(counts, axes[-1], -1).reshape(*batch, algorithm.bins)

    if not source.size:
        edges = _edges(np.empty(0, type), bins, range)
        return np.zeros((*batch, len(edges) - 1), I64), edges
    if not is_float(type) and type.itemsize <= 2 and source.size > math.prod(batch) * top(type):
        by_value = counted(Histogram(I64, pixels_of(masked), ByValue(), top(type) + 1))
        values = (np.arange(top(type) + 1) + bounds(type)[0]).astype(U8 if type == BOOL else type)
        edges = _edges(values[by_value.reshape(-1, len(values)).any(axis=0)], bins, range)
        return _regrouped(by_value, values, edges), edges
    is_known = range is not None or np.ndim(bins) > 0
    ends = np.empty(0, type) if is_known else computed(extremes(masked, every, "numbers")).ravel()
    edges = _edges(ends if len(ends) and ends[0] <= ends[1] else ends[:0], bins, range)
    if edges.dtype.kind != "f" and not is_float(type) and np.result_type(edges, type).kind != "f":
        compared = np.promote_types(np.result_type(edges, type), np.int32)
    else:
        compared = np.promote_types(np.result_type(edges, F32 if is_half(type) else type), F32)
    binning = ByEdges(compared, is_uniform=np.ndim(bins) == 0 and edges.dtype == compared)
    return counted(
        Histogram(I64, pixels_of(masked), binning, len(edges) - 1), edges.astype(compared)
    ), edges


def _check_bins(bins: Any) -> None:
    if isinstance(bins, str | bool | float) or np.ndim(bins) > 1:
        raise TypeError(f"bins must be a whole number or a list of edges, not {bins!r}")
    count = len(bins) - 1 if np.ndim(bins) else bins
    if not 1 <= count <= _MOST_BINS:
        raise ValueError(f"bins must make from 1 to {_MOST_BINS:,} bins, not {count:,}")


def _edges(extremes: NDArray[Any], bins: Any, range: Any) -> NDArray[Any]:
    """NumPy works them out from any pixels that have the image's least and greatest among them."""
    if extremes.dtype == BOOL or extremes.dtype.name == "bfloat16":
        extremes = extremes.astype(U8 if extremes.dtype == BOOL else F32)
    try:
        return np.histogram_bin_edges(extremes, bins, range)
    except (ValueError, TypeError) as error:
        raise ValueError(f"bins and range make no histogram of this image: {error}") from None


def _regrouped(
    counts: NDArray[np.int64], values: NDArray[Any], edges: NDArray[Any]
) -> NDArray[np.int64]:
    """From a count for each value to one for each bin."""
    cuts = np.append(
        np.searchsorted(values, edges[:-1]), np.searchsorted(values, edges[-1], "right")
    )
    return np.diff(np.cumulative_sum(counts, axis=-1, include_initial=True)[..., cuts])
