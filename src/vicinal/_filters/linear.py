"""Correlation and convolution with an array of weights."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._arrays.kinds import as_numpy
from vicinal._arrays.types import pixel_type
from vicinal._compiler.ir import BOOL, F32, I32, I64, Type
from vicinal._filters.eager import Filter
from vicinal._filters.keywords import Call, WindowKeywords, ascending, check_cells
from vicinal._filters.sums import as_numbers
from vicinal._graph.nodes import Correlate, Node
from vicinal._kernels.numbers import bounds, float_accumulator, is_float
from vicinal._kernels.wide import Recombine, digits

# Weighs an image, in which a constant border has a given value, in the type of the weights.
_Weigh: TypeAlias = Callable[[Node, float, NDArray[Any]], Node]


def correlate(image: ArrayLike, weights: ArrayLike, **keywords: Unpack[WindowKeywords]) -> Any:
    """The weighted sum Σ w[i]·x[p + i − anchor] at each pixel p.

    `weights` has an axis for each filter axis. With `channel_axis` it may have one more, last: a
    weight for each channel. Whole weights on an integer image are exact. Takes the shared
    keywords; `mode` is "reflect" unless given, and cannot be "ignore".

    The cost grows with the number of weights: above about 21×21, an FFT is faster on a CPU.

    >>> vc.correlate(np.uint8([10, 20, 40]), [-1, 0, 1], dtype=np.int16)
    array([10, 30, 20], dtype=int16)
    """
    return _CORRELATE(image, (weights,), keywords)


def convolve(image: ArrayLike, weights: ArrayLike, **keywords: Unpack[WindowKeywords]) -> Any:
    """The weighted sum Σ w[i]·x[p − i + anchor] at each pixel p: `correlate`, reflected.

    >>> vc.convolve(np.uint8([0, 1, 0]), [1, 2, 3], mode="constant")
    array([1, 2, 3], dtype=uint8)
    """
    return _CONVOLVE(image, (weights,), keywords)


def _linear(call: Call, given: Any, *, reflected: bool) -> Node:
    image, mode, cval = call.image, call.mode("reflect"), call.cval
    if mode == "ignore":
        raise ValueError('mode "ignore" has no meaning for weights: use "constant" to weigh zeros')
    axes, weights = _weights(call, given)
    window = call.window(axes, weights.shape[:-1], mode)
    weights = weights.transpose(*ascending(axes), -1)
    if reflected:
        window, weights = window.reflected(), np.flip(weights, tuple(range(len(axes))))
    channel_axis = call.channel_axis if weights.shape[-1] > 1 else None

    def weigh(pixels: Node, fill: float, taps: NDArray[Any]) -> Node:
        type, fill = taps.dtype, fill if mode == "constant" else 0
        return Correlate(
            image.shape, type, (pixels.convert(type),), window, fill, taps, channel_axis
        )

    dtype = call.dtype(F32 if image.dtype == BOOL else image.dtype)
    if not is_float(image.dtype) and (weights.dtype.kind != "f" or not (weights % 1).any()):
        return _exactly(weigh, image, int(cval), weights, dtype)
    accumulator = float_accumulator(image.dtype, dtype)
    with np.errstate(over="ignore"):
        rounded = weights.astype(accumulator)
    if not np.isfinite(rounded).all():
        raise ValueError(
            f"weights overflow {accumulator}, which sums this image: pass dtype=float64"
        )
    return weigh(image, cval, rounded).convert(dtype)


def _weights(call: Call, given: Any) -> tuple[tuple[int, ...], NDArray[Any]]:
    """The filter axes, and the weights with a last axis for channels, if only of length 1."""
    weights, channel_axis = as_numpy(given, "weights"), call.channel_axis
    type = pixel_type(weights.dtype, "weights")
    if channel_axis is None or weights.ndim != call.axis_count + 1:
        weights = weights[..., None]
    elif weights.shape[-1] not in (1, channels := call.image.shape[channel_axis]):
        raise ValueError(
            f"weights are for {weights.shape[-1]} channels, but the image has {channels}"
        )
    axes = call.axes(weights.ndim - 1, "weights")
    check_cells(weights.shape, "weights")
    weights = weights.astype(np.float64 if is_float(type) else type)
    if not np.isfinite(weights).all():
        raise ValueError("weights must be finite, but hold NaN or infinity")
    return axes, weights[..., :1] if (weights == weights[..., :1]).all() else weights


def _exactly(weigh: _Weigh, image: Node, cval: int, weights: NDArray[Any], dtype: Type) -> Node:
    """Whole weights on integers, in the cheapest type that holds every partial sum."""
    with np.errstate(over="ignore"):
        gain = np.abs(weights.astype(np.float64)).reshape(-1, weights.shape[-1]).sum(axis=0).max()
        largest = gain * float(max(map(abs, bounds(image.dtype))))
    for accumulator, limit in ((F32, 2.0**24), (I32, 2.0**31), (I64, 2.0**62)):
        if largest < limit:
            return weigh(image, cval, weights.astype(accumulator)).convert(dtype)

    whole = np.frompyfunc(int, 1, 1)(weights)
    signs, magnitudes = np.sign(whole), np.abs(whole)
    room, bits = 62 - weights[..., 0].size.bit_length(), magnitudes.max().bit_length()
    width = min(bits, room // 2)
    pixels, terms = as_numbers(image), []
    for shift in range(0, bits, width):
        taps = (signs * ((magnitudes >> shift) % 2**width)).astype(I64)
        for digit in digits(pixels.dtype, room - width) if taps.any() else ():
            terms.append((shift + digit.shift, weigh(pixels.map(digit), digit.of(cval), taps)))
    shifts, (first, *others) = zip(*terms, strict=True)
    return first.map(Recombine(shifts, dtype), *others)  # type: ignore[no-any-return]


_CORRELATE = Filter("correlate", "weights", functools.partial(_linear, reflected=False))
_CONVOLVE = Filter("convolve", "weights", functools.partial(_linear, reflected=True))
