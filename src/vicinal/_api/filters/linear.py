"""Correlation and convolution with the caller's weights."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, Unpack, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._api.checks import finite_numbers
from vicinal._api.filter import Filter
from vicinal._api.keywords import Call, WindowKeywords, ascending
from vicinal._api.variables import Variables, as_table, check_batch, constant_like, holds_variable
from vicinal._compiler.ir import Type
from vicinal._interop.arrays import as_numpy
from vicinal._ir.access import Pick
from vicinal._ir.tracing import apply, decide
from vicinal._ops.correlation import Correlation
from vicinal._ops.graph import Expr
from vicinal._ops.indexing import Index, flipped, placed
from vicinal._ops.limits import check_cells, check_window
from vicinal._ops.numbers import smooth_type
from vicinal._ops.varying import VaryingCorrelation

Method: TypeAlias = Literal["direct", "fft"]


def correlate(
    image: ArrayLike,
    weights: ArrayLike,
    *,
    method: Method = "direct",
    **keywords: Unpack[WindowKeywords],
) -> Any:
    """Take a weighted sum of each pixel's neighbours.

    The result at p is Σ w[i]·x[p + i − anchor]. `mode` is "reflect" unless given, and can be
    "ignore" only if no weight is negative.

    Parameters
    ----------
    image
        The image to filter.
    weights
        An array with an axis for each filter axis. With `channel_axis` it may have one more, last,
        to give each channel its own weights. To give each sample of a batch its own, pass an array
        with all the image's axes, whose window lies along the filter axes.
    method
        "direct" costs more for every weight. "fft" hardly does, and is faster from about 15×15 on a
        CPU and 35×35 on a GPU. Its rounding follows the largest pixel nearby, and may differ
        between devices.

    Returns
    -------
    image
        The sums, in the input's type. Whole weights on an integer image are exact.

    Examples
    --------
    >>> vc.correlate(np.uint8([10, 20, 40]), [-1, 0, 1], dtype=np.int16)
    array([10, 30, 20], dtype=int16)
    """
    return _CORRELATE(image, (weights, method), keywords)


def convolve(
    image: ArrayLike,
    weights: ArrayLike,
    *,
    method: Method = "direct",
    **keywords: Unpack[WindowKeywords],
) -> Any:
    """Convolve an image, which is to `correlate` it with reflected weights.

    The result at p is Σ w[i]·x[p − i + anchor]. `mode` is "reflect" unless given.

    Parameters
    ----------
    image
        The image to filter.
    weights
        An array with an axis for each filter axis, or any other form that `correlate` takes.
    method
        "direct", or "fft" for large weights, as in `correlate`.

    Returns
    -------
    image
        The sums, in the input's type.

    Examples
    --------
    >>> vc.convolve(np.uint8([0, 1, 0]), [1, 2, 3], mode="constant")
    array([1, 2, 3], dtype=uint8)
    """
    return _CONVOLVE(image, (weights, method), keywords)


def separable(
    image: ArrayLike, weights: Sequence[ArrayLike] | ArrayLike, **keywords: Unpack[WindowKeywords]
) -> Any:
    """Correlate with a line of weights along each axis in turn.

    The cost grows with the sum of the lines' lengths, and not with their product. `mode` is
    "reflect" unless given.

    Parameters
    ----------
    image
        The image to filter.
    weights
        A line of any length for each filter axis, or one line for them all.

    Returns
    -------
    image
        The sums, which are converted to the input's type once, at the end.

    Examples
    --------
    >>> vc.separable(np.uint8([[0, 1, 0], [0, 0, 0]]), [[1, 1], [3, 2, 1]], mode="constant")
    array([[1, 2, 3],
           [1, 2, 3]], dtype=uint8)
    """
    return _SEPARABLE(image, ([*weights] if isinstance(weights, tuple) else weights,), keywords)


def dense(
    call: Call,
    axes: Sequence[int],
    weights: NDArray[Any],
    dtype: Type,
    *,
    reflected: bool = False,
    by_fft: bool = False,
) -> Expr:
    """A correlation with weights that have these axes, and perhaps a last one for channels."""
    window, cval = call.weighted_window(axes, weights.shape[: len(axes)])
    if (order := ascending(axes)) != sorted(order):
        weights = apply(np.transpose, weights, (*order, *range(len(axes), weights.ndim)))
    if reflected:
        turned = (slice(None, None, -1),) * len(axes)
        window, weights = window.reflected(), apply(operator.getitem, weights, turned)
    channel_axis = call.channel_axis if weights.ndim > len(axes) else None
    return Correlation(dtype, window, cval, channel_axis, by_fft=by_fft)(
        call.image, parameters=[weights]
    )


def in_lines(call: Call, axes: Sequence[int], lines: Sequence[NDArray[Any]], dtype: Type) -> Expr:
    """A correlation with a line of weights along each of these axes."""
    window, cval = call.weighted_window(axes, [line.size for line in lines])
    return Correlation(dtype, window, cval)(
        call.image, parameters=[lines[i] for i in ascending(axes)]
    )


def _varying(
    call: Call,
    axes: Sequence[int],
    tables: Sequence[Expr],
    *,
    reflected: bool = False,
    by_fft: bool = False,
    channel_axis: int | None = None,
) -> Expr:
    """Return a correlation with variable weights: one table, or a line for each axis."""
    sides = [table.shape[axis] for axis, table in zip(axes, itertools.cycle(tables))]
    check_window(sides, "weights")
    window, cval = call.weighted_window(axes, sides)
    if len(tables) > 1:
        tables = [tables[i] for i in ascending(axes)]
    else:
        check_cells(sides, "weights")
    if reflected:
        window, tables = window.reflected(), [flipped(table, axes) for table in tables]
    dtype = call.dtype(smooth_type(call.image.dtype))
    return VaryingCorrelation(dtype, window, cval, False, by_fft, channel_axis)(call.image, *tables)


def _most_axes(call: Call) -> int:
    return call.axis_count + (call.channel_axis is not None)


def _table(call: Call, weights: Expr) -> tuple[Sequence[int], Expr]:
    """The filter axes, and weights that are a variable with all the image's."""
    ndim, channel = len(weights.shape), call.channel_axis
    if channel is not None and ndim == call.axis_count + 1:
        axes = call.axes(ndim - 1, "weights")
        weights = placed(weights, (*axes, channel), len(call.image.shape))
    else:
        axes = call.axes(
            None if ndim == len(call.image.shape) > call.axis_count else ndim, "weights"
        )
    return axes, as_table(call, weights, "weights", axes)


def _linear(call: Call, given: Any, method: Any, *, reflected: bool) -> Expr:
    if not isinstance(method, str) or method not in get_args(Method):
        raise ValueError(f'method must be "direct" or "fft", not {method!r}')
    manner = {"reflected": reflected, "by_fft": method == "fft"}
    if isinstance(given, Expr):
        axes, table = _table(call, given)
        own = call.channel_axis if len(given.shape) == call.axis_count + 1 else None
        return _varying(call, axes, [table], channel_axis=own, **manner)
    weights, channel_axis = apply(as_numpy, given, "weights"), call.channel_axis
    by_channel = channel_axis is not None and weights.ndim == call.axis_count + 1
    if by_channel and weights.shape[-1] not in (1, channels := call.image.shape[channel_axis or 0]):
        raise ValueError(
            f"weights are for {weights.shape[-1]} channels, but the image has {channels}"
        )
    axes = call.axes(weights.ndim - by_channel, "weights")
    check_cells(weights.shape if by_channel else (*weights.shape, 1), "weights")
    weights = apply(finite_numbers, weights, "weights")
    if by_channel:
        weights = apply(_without_equal_channels, weights)
    dtype = call.dtype(smooth_type(call.image.dtype))
    return dense(call, axes, weights, dtype, **manner)


def _without_equal_channels(weights: NDArray[Any]) -> NDArray[Any]:
    return weights[..., 0] if (weights == weights[..., :1]).all() else weights


def _lines(given: Any) -> tuple[bool, list[NDArray[Any]]]:
    """Whether there is a line for each axis, and the lines."""
    if isinstance(given, list):
        depths = {as_numpy(line, "weights").ndim for line in given}
    else:
        depths = {np.ndim(given) - 1}
    if depths not in ({0}, {1}):
        raise ValueError("weights must be a line of numbers, or such a line for each filter axis")
    lines = given if depths == {1} else [given]
    if len(lines) > 3:
        raise ValueError(f"weights is for {len(lines):,} axes: filters run along 1 to 3 axes")
    check_window([len(line) for line in lines], "weights")
    return depths == {1}, [finite_numbers(line, "weights") for line in lines]


def _varying_lines(call: Call, given: Any) -> Expr:
    if isinstance(given, Expr) and len(given.shape) == 2:
        rows, shape = range(given.shape[0]), given.shape[1:]
        given = [Index(given.dtype, shape, (Pick(None, i), Pick(0)))(given) for i in rows]
    axes = call.axes(None if isinstance(given, Expr) else len(given), "weights")
    lines = [given] * len(axes) if isinstance(given, Expr) else given
    like, ndim = next(each for each in lines if isinstance(each, Expr)), len(call.image.shape)

    def table(axis: int, line: Any) -> Expr:
        if not isinstance(line, Expr):
            line = constant_like(like, _lines([line])[1][0])
        whole: Expr = placed(line, [axis], ndim) if len(line.shape) == 1 else line
        check_batch(call, whole, "weights", dict.fromkeys(axes, 1) | {axis: None})
        return whole

    return _varying(call, axes, [*map(table, axes, lines)])


def _separable(call: Call, given: Any) -> Expr:
    if holds_variable(given):
        return _varying_lines(call, given)
    checked = apply(_lines, given)
    count = decide(lambda each: len(each[1]) if each[0] else None, checked)
    axes = call.axes(count, "weights")
    lines = [apply(_line, checked, index if count else 0) for index in range(len(axes))]
    return in_lines(call, axes, lines, call.dtype(smooth_type(call.image.dtype)))


def _line(checked: tuple[bool, list[NDArray[Any]]], index: int) -> NDArray[Any]:
    return checked[1][index]


_CORRELATE, _CONVOLVE = (
    Filter(
        name,
        "weights",
        functools.partial(_linear, reflected=name == "convolve"),
        parameters=1,
        variables=Variables([0], _most_axes),
    )
    for name in ("correlate", "convolve")
)
_SEPARABLE = Filter(
    "separable",
    "weights",
    _separable,
    parameters=1,
    variables=Variables([0], lambda call: len(call.image.shape)),
)
