"""What the drop-ins need besides the public functions. They import nothing lower.

It has the arithmetic in which SciPy and OpenCV differ from Vicinal, as filters of lazy images that
are not exported, and the checks and facts about types that the public functions use themselves.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._api.chains import extended, with_metadata
from vicinal._api.checks import finite_numbers, real_number, whole_number, whole_numbers
from vicinal._api.compiled import compiled
from vicinal._api.features.neighbours import BILATERAL
from vicinal._api.filter import CONVERT, Filter
from vicinal._api.keywords import Call
from vicinal._api.lazy import LazyImage, as_lazy, check_complete, is_deferred, on_host
from vicinal._api.meaning.grids import Run, regridded
from vicinal._api.missing import is_masked_array
from vicinal._api.numbers import derived
from vicinal._api.objects.measure import measured
from vicinal._api.resampling.call import ResamplingCall, ResamplingFunction
from vicinal._api.tone.colour import by_pixel
from vicinal._api.tone.contrast import fixed_limit
from vicinal._api.tone.spaces import converted_between
from vicinal._compiler.ir import BOOL, F32, F64, I32, I64, U8, U16, U32, U64, Type
from vicinal._interop.adapter import lost_mask
from vicinal._interop.arrays import adapter_of, as_numpy, is_dask, is_on_gpu, is_plain
from vicinal._ir.regions import Border
from vicinal._ir.tracing import apply
from vicinal._ir.types import pixel_type
from vicinal._kernels.fold.ordered_sum import Order
from vicinal._kernels.numbers import bounds, float_accumulator, is_float
from vicinal._kernels.pointwise.functions import Operation
from vicinal._kernels.reduction.recipes import Footprint, Mask
from vicinal._kernels.resampling.interpolants import AREA, LINEAR, Interpolant, prefilter
from vicinal._kernels.resampling.lines import Line
from vicinal._kernels.stencil import SHORTEST_ROW
from vicinal._ops.elementwise import converted
from vicinal._ops.graph import Expr
from vicinal._ops.limits import (
    LONGEST_SIDE,
    MOST_CELLS,
    MOST_ITERATIONS,
    PastLimitError,
    check_cells,
    check_window,
)
from vicinal._ops.morphology import Element, ExtremumOfSums
from vicinal._ops.ordered import OrderedCorrelation
from vicinal._ops.resampling import Regridding
from vicinal._ops.tone import equalised_by_tiles

__all__ = [
    "AREA",
    "BOOL",
    "F32",
    "F64",
    "I32",
    "I64",
    "LONGEST_SIDE",
    "MOST_CELLS",
    "MOST_ITERATIONS",
    "SHORTEST_ROW",
    "U8",
    "U16",
    "U32",
    "U64",
    "Interpolant",
    "Mask",
    "Operation",
    "Order",
    "PastLimitError",
    "Type",
    "adapter_of",
    "as_numpy",
    "bounds",
    "by_channels",
    "check_cells",
    "check_window",
    "clahe_by_value",
    "compiled",
    "convert",
    "converted_between",
    "correlate_in_order",
    "derived",
    "extremum_of_sums",
    "finite_numbers",
    "float_accumulator",
    "is_deferred",
    "is_float",
    "is_on_gpu",
    "is_plain",
    "new_in_c_order",
    "on_host",
    "pixel_type",
    "plain_image",
    "prefilter",
    "real_number",
    "regrid",
    "tabulate",
    "taxicab_bilateral",
    "whole_number",
    "whole_numbers",
]


def convert(image: LazyImage, dtype: Type) -> Any:
    """Convert an image as a filter's `dtype` does: rounded to nearest, and saturated."""
    return image if image.dtype == dtype else CONVERT(image, (), {"dtype": dtype})


def tabulate(labels: LazyImage, image: LazyImage | None, *names: str) -> dict[str, NDArray[Any]]:
    """Return `measure` in pixels along all axes, for which a mask is one label."""
    return measured(labels, image, names, 1, {"axes": (*range(labels.ndim),)}, checks=False)


def plain_image(image: Any, name: str) -> Any:
    """Return what a drop-in filters: the stored values, of which SciPy and OpenCV know no more."""
    if type(image) is np.ndarray:
        return image
    if isinstance(image, LazyImage):
        check_complete(image, "a drop-in")
        known = image._metadata and replace(
            image._metadata, heeds_alpha=False, is_packed=False, is_labels=False
        )
        return with_metadata(image, known, image._validity)
    if is_masked_array(image) and is_dask(image):
        check_complete(as_lazy(image), "a drop-in")
    if not is_plain(image) or is_deferred(image):
        return image
    if loss := lost_mask(image, name):  # the result is the original's, which a patch must not break
        warnings.warn(f"{loss}, with Vicinal's own functions", stacklevel=5)
    return np.asarray(image)


def taxicab_bilateral(
    image: LazyImage, sigma_spatial: float, sigma_range: float, radius: int, **keywords: Any
) -> Any:
    """`bilateral`, where two colours differ by the sum of their channels' differences."""
    return BILATERAL(image, (sigma_spatial, sigma_range, radius, True), keywords)


def correlate_in_order(
    image: LazyImage, weights: NDArray[Any], order: Order, **keywords: Any
) -> Any:
    """`correlate` of float64, with every product rounded and added in a given order."""
    return _IN_ORDER(image, (weights, order), keywords)


def _in_order(call: Call, weights: NDArray[Any], order: Order) -> Expr:
    window, cval = call.weighted_window(call.axes(weights.ndim), weights.shape)
    assert cval is not None
    return OrderedCorrelation(F64, window, cval, order)(
        call.image, parameters=[apply(np.copy, weights)]
    )


def extremum_of_sums(
    image: LazyImage, mask: Mask, terms: NDArray[Any], operation: Operation, **keywords: Any
) -> Any:
    """The "min" or "max" of x + w under a mask, added in the image's type, which `terms` have."""
    return _OF_SUMS(image, (mask, terms, operation), keywords)


def _of_sums(call: Call, mask: Mask, terms: NDArray[Any], operation: Operation) -> Expr:
    window, cval = call.weighted_window(call.axes(mask.ndim), mask.shape)
    element = Element(window, Footprint.of(mask.copy()), cval)
    return ExtremumOfSums(terms.dtype, element, operation)(call.image, parameters=[terms.copy()])


_IN_ORDER, _OF_SUMS = (
    Filter("correlate", "weights", _in_order, parameters=1),
    Filter("heights", "mask", _of_sums),
)


def regrid(image: LazyImage, runs: Any, interpolant: Interpolant, **keywords: Any) -> Any:
    """Resize by a start, a step and a length for each axis, without antialiasing."""
    return _REGRID(image, (runs, interpolant), keywords)


def _regrid(call: ResamplingCall, runs: Any, interpolant: Interpolant) -> LazyImage:
    own = {axis: Run(*run) for axis, run in zip(call.listed_axes, runs, strict=True)}
    border: Border | None = None if interpolant == AREA else "nearest"
    lines = {axis: Line(run.length, LINEAR, False, border, run[:2]) for axis, run in own.items()}
    regridding = Regridding.along(call.image._expr, lines)
    return call.resampled(regridding, interpolant, functools.partial(regridded, runs=own))


_REGRID = ResamplingFunction("resize", _regrid)


def by_channels(function: Callable[..., Any], image: LazyImage, dtype: Type) -> LazyImage:
    """Return the channels that a function makes of those along an image's last axis."""
    pixels = by_pixel(function, image._expr, image.ndim - 1, dtype)
    return extended("cvtColor", pixels, [image], pixels.shape, None)


def clahe_by_value(image: LazyImage, tile: tuple[int, ...], clip: float) -> LazyImage:
    """Return `clahe` of a plane with a bin for each value of its type, even of uint16."""
    bins = bounds(image.dtype)[1] + 1
    limit = derived(fixed_limit, clip, bins)
    pixels = converted(equalised_by_tiles(image._masked, (0, 1), tile, limit, bins), image.dtype)
    return extended("clahe", pixels, [image], image.shape, None)


def new_in_c_order(image: Any, dtype: Type, shape: Any = None) -> NDArray[Any] | None:
    """An `out` for a NumPy image, if a result that followed its layout would not be in C order."""
    if type(image) is not np.ndarray or image.flags.c_contiguous:
        return None
    return np.empty(shape or image.shape, dtype)
