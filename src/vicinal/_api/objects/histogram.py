"""Histograms of whole images."""

from __future__ import annotations

import builtins
import math
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._api import evaluation
from vicinal._api.arguments import as_image
from vicinal._api.chains import extended, program_of, stored
from vicinal._api.data_arrays import aligned
from vicinal._api.keywords import Call, InputKeywords
from vicinal._api.lazy import LazyImage, as_lazy
from vicinal._api.meaning.values import check_unpacked
from vicinal._compiler.ir import BOOL, F32, I32, I64, U8
from vicinal._interop.arrays import as_numpy
from vicinal._io.xarrays import is_data_array
from vicinal._kernels.keys import top
from vicinal._kernels.numbers import bounds, is_float, is_half
from vicinal._kernels.statistics.histogram import Binning, ByEdges, ByValue, Histogram
from vicinal._ops.global_op import GlobalOp, over_images
from vicinal._ops.graph import Expr
from vicinal._ops.statistics import extremes, pixels_of
from vicinal._records import frozen
from vicinal._runtime.budget import Budget, Folder, Memory

_MOST_BINS = 1 << 24


def histogram(
    image: ArrayLike,
    bins: int | ArrayLike = 256,
    range: tuple[float, float] | None = None,
    *,
    memory: Memory | None = None,
    temp_dir: Folder | None = None,
    **keywords: Unpack[InputKeywords],
) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """Count the pixels in each bin, as `numpy.histogram` does.

    Missing pixels and NaN are left out. A lazy image is computed at once. Given `axes` or
    `channel_axis`, the other axes are a batch.

    Parameters
    ----------
    image
        The image to count.
    bins
        The number of bins, or their edges.
    range
        The first and the last edge. By default they are the least and the greatest pixel.
    memory
        The most that the work may take besides its input and its result, such as "2GB".
    temp_dir
        A folder for what does not fit the memory. The default is the system's.

    Returns
    -------
    counts
        An array whose last axis is the bins, after the axes of any batch.
    edges
        One more than there are bins. A batch shares them.

    Examples
    --------
    >>> vc.histogram([1, 2, 2, 5], 2)
    (array([3, 1]), array([1., 3., 5.]))
    """
    if is_data_array(mask := keywords.get("mask")) and is_data_array(image):
        mask = aligned(mask, image)
    source = as_lazy(as_image(image, "image"))._narrowed(keywords.get("nodata"), mask)
    check_unpacked(source._metadata, "its histogram")
    call = Call(source._expr, keywords, source._metadata)
    call.check_names("histogram", InputKeywords)
    has_batch = keywords.get("axes") is not None or keywords.get("channel_axis") is not None
    axes = tuple(sorted(call.axes(None)) if has_batch else builtins.range(source.ndim))
    _check_bins(bins)
    counter = _Counter(
        source._colours(axes),
        axes,
        source._asked(keywords.get("device")),
        Budget.of(memory, temp_dir),
    )
    return counter.histogram(bins, range)


@frozen
class _Counter:
    image: LazyImage
    axes: tuple[int, ...]
    device: str | None
    budget: Budget

    @property
    def _batch(self) -> list[int]:
        return [length for axis, length in enumerate(self.image.shape) if axis not in self.axes]

    def histogram(self, bins: Any, range: Any) -> tuple[NDArray[np.int64], NDArray[Any]]:
        image, type = self.image, self.image.dtype
        if not image.size:
            edges = _edges(np.empty(0, type), bins, range)
            return np.zeros((*self._batch, len(edges) - 1), I64), edges
        if (
            not is_float(type)
            and type.itemsize <= 2
            and image.size > math.prod(self._batch) * top(type)
        ):
            return self._by_value(bins, range)
        if range is not None or np.ndim(bins):
            return self._by_edges(np.empty(0, type), bins, range)
        # Two passes follow, and neither should find objects again.
        is_costly = any(isinstance(expr.op, GlobalOp) for expr in program_of([image]).exprs)
        with stored(image, self.device, self.budget) if is_costly else nullcontext(image) as once:
            counter = replace(self, image=once)
            ends = counter._computed(
                extremes(counter.image._masked, (*builtins.range(image.ndim),), "numbers")
            ).ravel()
            return counter._by_edges(ends if ends[0] <= ends[1] else ends[:0], bins, range)

    def _by_value(self, bins: Any, range: Any) -> tuple[NDArray[np.int64], NDArray[Any]]:
        """One pass gives the range too."""
        type = self.image.dtype
        counts = self._counted(ByValue(), top(type) + 1)
        values = (np.arange(top(type) + 1) + bounds(type)[0]).astype(U8 if type == BOOL else type)
        edges = _edges(values[counts.reshape(-1, len(values)).any(axis=0)], bins, range)
        return _regrouped(counts, values, edges), edges

    def _by_edges(
        self, ends: NDArray[Any], bins: Any, range: Any
    ) -> tuple[NDArray[np.int64], NDArray[Any]]:
        edges, type = _edges(ends, bins, range), self.image.dtype
        common = np.result_type(edges, F32 if is_half(type) else type)
        compared = np.promote_types(common, F32 if common.kind == "f" else I32)
        binning = ByEdges(compared, is_uniform=np.ndim(bins) == 0 and edges.dtype == compared)
        return self._counted(binning, len(edges) - 1, edges.astype(compared)), edges

    def _counted(self, binning: Binning, bins: int, *parameters: Any) -> NDArray[np.int64]:
        algorithm = Histogram(I64, pixels_of(self.image._masked), binning, bins)
        counts = self._computed(
            over_images(algorithm, self.axes, *self.image._masked[:2], parameters=parameters)
        )
        return np.moveaxis(counts, self.axes[-1], -1).reshape(*self._batch, bins)

    def _computed(self, expr: Expr) -> NDArray[Any]:
        program = program_of([extended("histogram", expr, [self.image], expr.shape, None)])
        return as_numpy(evaluation.compute(program, self.device, self.budget)[0], "image")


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
    """Turn a count for each value into a count for each bin."""
    cuts = np.append(
        np.searchsorted(values, edges[:-1]), np.searchsorted(values, edges[-1], "right")
    )
    return np.diff(np.cumulative_sum(counts, axis=-1, include_initial=True)[..., cuts])
