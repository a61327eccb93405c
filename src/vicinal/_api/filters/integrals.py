"""Summed-area tables, and the sums of boxes from them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from vicinal._api.chains import has_stand_ins, program_of
from vicinal._api.checks import truth
from vicinal._api.evaluation import backend
from vicinal._api.filter import CONVERT, Filter
from vicinal._api.keywords import Call, Keywords, PerAxis
from vicinal._api.lazy import LazyImage, as_lazy, check_complete, held, is_deferred, on_host
from vicinal._api.torch_graph import in_torch_graph
from vicinal._compiler.ir import BOOL, F32, F64
from vicinal._interop.arrays import as_numpy, is_compiling
from vicinal._interop.devices import DeviceLike, choose_device
from vicinal._io.xarrays import is_data_array
from vicinal._ir.tracing import apply
from vicinal._kernels.numbers import is_float, is_half
from vicinal._ops.elementwise import converted
from vicinal._ops.graph import Expr, Program
from vicinal._ops.integrals import Integral, RectSums, summed_pixels
from vicinal._ops.sums import natural_sum_type
from vicinal._runtime.budget import Budget


def integral(image: ArrayLike, *, pad: bool = False, **keywords: Unpack[Keywords]) -> Any:
    """Make a summed-area table, in which each pixel is the sum of all up to itself.

    Parameters
    ----------
    image
        The image to sum. Missing pixels add nothing.
    pad
        Lead each filter axis with zeros, as `rect_sums` needs.

    Returns
    -------
    image
        Integers and masks sum into 32 bits if those cannot overflow, and else into 64. Floats sum
        into float64. With `dtype=uint32`, integers wrap, so that differences of the table stay
        right.

    Examples
    --------
    >>> vc.integral(np.uint8([[1, 2], [3, 4]]))
    array([[ 1,  3],
           [ 4, 10]], dtype=uint32)
    """
    return _INTEGRAL(image, (pad,), keywords)


def _integral(call: Call, pad: Any) -> Expr:
    lead = int(truth(pad, "pad"))
    image, axes = call.image, tuple(sorted(call.axes(None)))
    count = summed_pixels(image.shape, axes)
    natural = F64 if is_float(image.dtype) else natural_sum_type(image.dtype, count)
    return Integral(call.dtype(natural), axes, lead)(image)


_INTEGRAL = Filter("integral", "pad", _integral, Keywords)


def rect_sums(
    table: ArrayLike,
    start: ArrayLike,
    stop: ArrayLike,
    *,
    axes: PerAxis | None = None,
    channel_axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    device: DeviceLike | None = None,
) -> Any:
    """Add up many boxes, each from a few entries of a summed-area table.

    Parameters
    ----------
    table
        The result of `integral(image, pad=True)`.
    start
        The first corners, with a row for each box and a column for each filter axis.
    stop
        The far corners in the same form, which lie just outside their boxes.
    axes
        The axes that the table was summed along.
    channel_axis
        An axis that the table was not summed along.
    dtype
        The result's type. The default is the table's.
    out
        An array to write the result to.
    device
        Where to run, such as "cpu" or "cuda". By default Vicinal chooses.

    Returns
    -------
    array
        An axis for the boxes, followed by the table's batch and channel axes.

    Examples
    --------
    >>> table = vc.integral(np.uint8([[1, 2], [3, 4]]), pad=True)
    >>> vc.rect_sums(table, [[0, 0], [1, 0]], [[2, 1], [2, 2]])
    array([4, 7], dtype=uint32)
    """
    if is_compiling():
        own = {
            "axes": axes,
            "channel_axis": channel_axis,
            "dtype": dtype,
            "out": out,
            "device": device,
        }
        return in_torch_graph(rect_sums, table, start, stop, **own)
    table = _whole(table)
    starts, stops = _corners(start, "start"), _corners(stop, "stop")
    if starts.shape != stops.shape:
        raise ValueError(f"start has the shape {starts.shape}, but stop has {stops.shape}")

    keywords = {"axes": axes, "channel_axis": channel_axis}
    finish = {"out": out, "dtype": dtype, "device": device}
    is_lazy = is_deferred(table) and not has_stand_ins(Program((as_lazy(table)._expr,)))
    if not (is_lazy or _outgrows(table, device)):
        return _RECT_SUMS(table, (starts, stops), keywords | finish)
    # A table that is not in memory goes by in blocks, and only the corners are kept.
    image = as_lazy(table)
    sums = _deferred_sums(image, *_corners_in(Call(image._expr, keywords), starts, stops))
    if not is_lazy:
        return CONVERT(sums.compute(device), (), finish | {"device": "auto"})
    result = CONVERT(sums, (), finish)
    return result if isinstance(table, LazyImage) else result.compute()


def _whole(table: Any) -> Any:
    """The integral of a masked array is one, in which nothing is masked."""
    if isinstance(table, np.ma.MaskedArray) and not np.ma.is_masked(table):
        return table.data
    if isinstance(table, LazyImage):
        check_complete(table, "rect_sums")
    return table.data if is_data_array(table) else table


def _corners_in(
    call: Call, starts: NDArray[np.int64], stops: NDArray[np.int64]
) -> tuple[tuple[int, ...], NDArray[np.int64]]:
    """The summed axes of a table, and the indices by box, corner and axis."""
    if call.image.dtype == BOOL:
        raise TypeError("table is bool: pass the result of integral(..., pad=True)")
    axes = call.axes(starts.shape[1], "start")
    return axes, apply(_indices, starts, stops, [call.image.shape[axis] - 1 for axis in axes])


def _rect_sums(call: Call, starts: NDArray[np.int64], stops: NDArray[np.int64]) -> Expr:
    table, (axes, corners) = call.image, _corners_in(call, starts, stops)
    sums = RectSums(table.dtype, axes, starts.shape[0])(table, parameters=[corners])
    return converted(sums, call.dtype(table.dtype))


_RECT_SUMS = Filter("rect_sums", "start", _rect_sums, Keywords, parameters=2, image_name="table")


def _outgrows(table: Any, asked: object) -> bool:
    """Whether a table is on the host, and too large for a buffer of the device."""
    if not isinstance(table, np.ndarray) or not (device := choose_device(asked, None)):
        return False
    return table.nbytes > device.limits.largest_buffer


def _deferred_sums(
    table: LazyImage, axes: tuple[int, ...], corners: NDArray[np.int64]
) -> LazyImage:
    """Return the sums of boxes as a lazy image, in the kernel's order and type."""
    job = backend(program_of([table]), table._device, Budget.of(None))
    values = held(job.pixels_at(axes, corners.reshape(-1, len(axes))))
    values = values.astype(F32) if is_half(table.dtype) else values
    for _ in axes:
        values = (values[1::2] - values[::2]).astype(values.dtype)  # a table may have wrapped
    return values.astype(table.dtype)


def _indices(
    starts: NDArray[np.int64], stops: NDArray[np.int64], limits: Sequence[int]
) -> NDArray[np.int64]:
    wrong = ((starts < 0) | (starts > stops) | (stops > limits)).any(axis=1)
    if wrong.any():
        index = wrong.argmax()
        raise ValueError(
            f"box {index} runs from {starts[index].tolist()} to {stops[index].tolist()}, but "
            f"0 <= start <= stop <= {list(limits)} must hold: is the table padded?"
        )
    choices = itertools.product((False, True), repeat=len(limits))
    return np.stack([np.where(choice, stops, starts) for choice in choices], axis=1)


def _corners(corners: ArrayLike, name: str) -> NDArray[np.int64]:
    array = as_numpy(on_host(corners), name)
    if array.ndim != 2:
        raise ValueError(
            f"{name} needs a row per box and a column per axis, not the shape {array.shape}"
        )
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, not {array.dtype}")
    return array.astype(np.int64)
