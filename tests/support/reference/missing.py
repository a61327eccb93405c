"""The filters over images with missing pixels. Each gives its result, and where that is valid.

A step of a composite filter keeps the holes that it finds. Only the last one fills.
"""

import functools
import math
from fractions import Fraction

import numpy as np

from reference import linear, order, sums
from reference.arithmetic import (
    accumulator_for,
    as_numbers,
    convert,
    fractional_type,
    is_float,
    limits,
    within,
)
from reference.windows import extend, fold, shift


def _count(valid, cells, *, axes, anchor, mode, **_):
    """The valid ones among some cells of each window. A constant border is valid."""
    if not cells.any():
        return np.zeros(valid.shape, int)
    extended = extend(valid.astype(int), axes, cells.shape, anchor, mode, mode != "ignore")
    return fold(np.add, extended, axes, cells)


def _kept(valid, has_cells, fill):
    return has_cells & (valid | fill)


def _zeroed(image, valid):
    return np.where(valid, image, np.array(-0.0 if is_float(image.dtype) else 0, image.dtype))


# Sums over boxes.


def box_sum(image, valid, fill, size, **keywords):
    count = _count(valid, np.ones(size, bool), **keywords)
    return sums.box_sum(_zeroed(image, valid), size, **keywords), _kept(valid, count > 0, fill)


def _of_box(function):
    def compute(image, valid, fill, size, **keywords):
        count = _count(valid, order._mask(size), **keywords)
        result = function(_zeroed(image, valid), size, valid=valid, **keywords)
        return result, _kept(valid, count > 0, fill)

    return compute


box_mean, local_variance, local_std, sauvola = map(
    _of_box, (sums.box_mean, sums.local_variance, sums.local_std, sums.sauvola)
)
local_mean = box_mean


def integral(image, valid, fill, **keywords):
    return sums.integral(_zeroed(image, valid), **keywords), True


# Order.


def _extreme(letter, image, valid, fill, footprint, *, iterations=1, dtype=None, **keywords):
    cells, window = order._mask(footprint), dict(keywords)
    if letter == "d":
        cells, window["anchor"] = np.flip(cells), np.subtract(cells.shape, keywords["anchor"]) - 1
    function = order.erode if letter == "e" else order.dilate
    for step in reversed(range(iterations)):
        pixels = getattr(image, "low", image)
        image = function(pixels, footprint, valid=valid, dtype=None if step else dtype, **keywords)
        valid = _kept(valid, _count(valid, cells, **window) > 0, fill and not step)
    return image, valid


erode, dilate = functools.partial(_extreme, "e"), functools.partial(_extreme, "d")


def _morphology(*chains):
    def compute(image, valid, fill, footprint, *, dtype=None, **keywords):
        dtype, terms = np.dtype(dtype or image.dtype), []
        for chain in chains:
            term = image, valid
            for index, letter in enumerate(chain, 1):
                term = _extreme(letter, *term, fill and index == len(chain), footprint, **keywords)
            terms.append(term)
        if len(terms) == 1:
            return order._converted(terms[0][0], dtype), terms[0][1]
        (a, first), (b, second) = terms
        if "" not in chains:
            return order._difference(a, b, dtype), first & second
        a, b = (np.where(first & second, each, np.zeros((), image.dtype)) for each in (a, b))
        return order._difference(a, b, dtype), second if chains[1] else first  # filled with 0

    return compute


opening, closing = _morphology("ed"), _morphology("de")
white_tophat, black_tophat = _morphology("", "ed"), _morphology("de", "")
morphological_gradient = _morphology("d", "e")


def rolling_ball(image, valid, fill, radius, **keywords):
    cells, _ = order.ball_depths(radius, exact=False)
    count = _count(valid, cells, anchor=[int(r) for r in radius], **keywords)
    return order.rolling_ball(image, radius, valid=valid, **keywords), _kept(valid, count > 0, fill)


def _ranked(choose, image, valid, fill, footprint, *which, axes, anchor, mode, cval, dtype=None):
    cells = order._mask(footprint)

    def windows(array, outside):
        extended = extend(array, axes, cells.shape, anchor, mode, outside)
        return np.stack([shift(extended, axes, cells.shape, c) for c in np.argwhere(cells)], -1)

    pixels = windows(image.astype(np.float64) if is_float(image.dtype) else image, cval)
    counts = windows(valid, mode != "ignore")
    count = counts.sum(-1)
    ranks = np.array([max(choose(n, *which), 0) for n in range(cells.sum() + 1)])[count]
    signs = ~np.signbit(pixels) if is_float(image.dtype) else pixels
    places = np.take_along_axis(np.lexsort((signs, pixels, ~counts)), ranks[..., None], -1)
    found = np.take_along_axis(pixels, places, -1)[..., 0]
    if is_float(image.dtype):
        found = np.where((np.isnan(pixels) & counts).any(-1), np.nan, found)
    result = order._converted(found.astype(image.dtype), dtype or image.dtype)
    return result, _kept(valid, count > 0, fill)


rank = functools.partial(_ranked, lambda n, index: min(index, n - 1) if index >= 0 else n + index)
percentile = functools.partial(_ranked, lambda n, q: min(math.floor(n * q / 100), n - 1))
median = functools.partial(_ranked, lambda n: n // 2)


# Weights.


def _sums(image, valid, weights, *, axes, anchor, mode, cval, channel_axis=None):
    """Over the valid cells: w·x, |w·x|, w and w ≠ 0. Then the last two over all the cells."""
    shape, ones = weights.shape[: len(axes)], np.ones(image.shape, int)
    pixels = as_numbers(_zeroed(image, valid)).astype(weights.dtype)
    pixels = extend(pixels, axes, shape, anchor, mode, cval if mode == "constant" else 0)
    counts = extend(valid.astype(int), axes, shape, anchor, mode, mode != "ignore")
    totals = [0 * ones] * 6
    for cell in np.ndindex(shape):
        w = weights[(*cell, ...)]
        w = np.moveaxis(w.reshape(-1, *[1] * (image.ndim - 1)), 0, channel_axis) if w.ndim else w
        x, v = (shift(each, axes, shape, cell) for each in (pixels, counts))
        term = np.where(w != 0, w * x, 0)
        terms = term, abs(term), w * v, (w != 0) * v, w * ones, (w != 0) * ones
        totals = [total + each for total, each in zip(totals, terms, strict=True)]
    return totals


def _normalised(image, valid, weights, **window):
    """The weighted sum as if nothing were missing, its magnitude, and where it has cells."""
    weights = weights.astype(np.longdouble)
    total, magnitude, part, cells, whole, _ = _sums(image, valid, weights, **window)
    gain = np.where(part > 0, whole / np.where(part > 0, part, 1), 1)
    return total * gain, magnitude * gain, cells > 0


def correlate(image, valid, fill, weights, *, dtype=None, terms=None, **window):
    dtype = np.dtype(dtype or (np.float32 if image.dtype.kind == "b" else image.dtype))
    accumulator = accumulator_for(image.dtype, dtype)
    if (weights < 0).any():
        *_, cells, _, wanted = _sums(image, valid, (weights != 0).astype(np.longdouble), **window)
        result = linear.correlate(_zeroed(image, valid), weights, dtype=dtype, **window)
        return result, _kept(valid, cells == wanted, fill)
    is_whole = not is_float(image.dtype) and not (weights % 1).any()
    gain = weights.astype(float).sum(tuple(range(len(window["axes"])))).max()
    if (
        is_whole
        and not is_float(dtype)
        and max(gain, 1) ** 2 * max(map(abs, limits(image.dtype))) < 2**51
    ):
        total, _, part, cells, whole, _ = _sums(
            image, valid, weights.astype(int).astype(object), **window
        )
        exact = np.frompyfunc(Fraction, 2, 1)(total * whole, np.maximum(part, 1))
        return convert(exact, dtype), _kept(valid, cells > 0, fill)
    value, magnitude, has_cells = _normalised(image, valid, weights, **window)
    terms = 3 * (terms or math.prod(weights.shape[: len(window["axes"])])) + 4
    return within(value, magnitude, terms, accumulator, dtype), _kept(valid, has_cells, fill)


def convolve(image, valid, fill, weights, *, axes, anchor, **keywords):
    anchor = [side - 1 - index for side, index in zip(weights.shape, anchor, strict=False)]
    weights = np.flip(weights, tuple(range(len(axes))))
    return correlate(image, valid, fill, weights, axes=axes, anchor=anchor, **keywords)


def _outer(lines):
    return functools.reduce(np.multiply.outer, [line.astype(np.longdouble) for line in lines])


def separable(image, valid, fill, weights, *, anchor=None, **keywords):
    keywords["anchor"] = anchor or [len(line) // 2 for line in weights]
    is_signed = any((line < 0).any() for line in weights)
    if is_signed:
        window = {k: v for k, v in keywords.items() if k != "dtype"}
        cells = (_outer(weights) != 0).astype(np.longdouble)
        *_, found, _, wanted = _sums(image, valid, cells, **window)
        result = linear.separable(_zeroed(image, valid), weights, **keywords)
        return result, _kept(valid, found == wanted, fill)
    return correlate(image, valid, fill, _outer(weights), terms=sum(map(len, weights)), **keywords)


def gaussian(image, valid, fill, sigma, *, order=None, truncate=4.0, dtype=None, **keywords):
    dtype = dtype or (fractional_type(image.dtype) if any(order or []) else None)
    lines = linear._gaussian_lines(sigma, order, truncate)
    return separable(image, valid, fill, lines, dtype=dtype, **keywords)


def _blurred(image, valid, sigma, keywords):
    lines = linear._gaussian_lines(sigma)
    anchor = [len(line) // 2 for line in lines]
    found = _normalised(image, valid, _outer(lines), anchor=anchor, **keywords)
    return *found, 3 * sum(map(len, lines)) + 8


def unsharp(image, valid, fill, sigma, amount, *, dtype=None, **keywords):
    dtype = dtype or (np.float32 if image.dtype.kind == "b" else image.dtype)
    accumulator, x = accumulator_for(image.dtype, dtype), as_numbers(image).astype(np.longdouble)
    blurred, magnitude, has_cells, terms = _blurred(image, valid, sigma, keywords)
    value = np.where(valid, x + amount * (x - blurred), blurred)
    magnitude = np.where(valid, abs(x) + abs(amount) * (abs(x) + magnitude), magnitude)
    return within(value, magnitude, terms, accumulator, dtype), _kept(valid, has_cells, fill)


def difference_of_gaussians(image, valid, fill, low, high, *, dtype=None, **keywords):
    dtype = dtype or fractional_type(image.dtype)
    accumulator = accumulator_for(image.dtype, dtype)
    a, b = (_blurred(image, valid, sigma, keywords) for sigma in (low, high))
    result = within(a[0] - b[0], a[1] + b[1], max(a[3], b[3]), accumulator, dtype)
    return result, _kept(valid, a[2] & b[2], fill)


def _gradient(smoothing, image, valid, fill, axis, *, axes, dtype=None, **keywords):
    lines = [np.array([-1, 0, 1] if each == axis else smoothing) for each in axes]
    dtype = dtype or fractional_type(image.dtype)
    return separable(image, valid, fill, lines, axes=axes, dtype=dtype, **keywords)


sobel, scharr = functools.partial(_gradient, [1, 2, 1]), functools.partial(_gradient, [3, 10, 3])


def laplacian(image, valid, fill, *, axes, dtype=None, **keywords):
    cells = np.abs(np.indices((3,) * len(axes)) - 1).sum(0) <= 1
    count = _count(valid, cells, axes=axes, anchor=(1,) * len(axes), **keywords)
    result = linear.laplacian(_zeroed(image, valid), axes=axes, dtype=dtype, **keywords)
    return result, _kept(valid, count == cells.sum(), fill)
