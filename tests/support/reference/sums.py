"""Sums over boxes, and what is made of them."""

import math
from fractions import Fraction

import numpy as np

from reference.arithmetic import (
    accumulator_for,
    as_numbers,
    convert,
    fractional_type,
    is_float,
    limits,
    sum_type,
    within,
    wrapped,
)
from reference.windows import extend, fold, shift


def box_total(pixels, size, axes, anchor, mode, fill):
    cells = size if isinstance(size, np.ndarray) else np.ones(size, bool)
    extended = extend(pixels, axes, cells.shape, anchor, mode, 0 if mode == "ignore" else fill)
    return fold(np.add, extended, axes, cells)


def box_sum(image, size, *, axes, anchor, mode, cval, dtype=None):
    pixels, window = as_numbers(image), (size, axes, anchor, mode)
    total = box_total(pixels, *window, cval)
    if is_float(image.dtype):
        dtype = dtype or (np.float32 if image.dtype.itemsize == 2 else image.dtype)
        magnitude = box_total(abs(pixels), *window, abs(cval))
        return within(total, magnitude, math.prod(size), accumulator_for(image.dtype, dtype), dtype)
    sides = np.minimum(size, np.take(image.shape, axes)) if mode == "ignore" else size
    dtype = np.dtype(dtype or sum_type(image.dtype, int(np.prod(sides))))
    wraps = dtype == image.dtype and dtype.itemsize == 8
    return wrapped(total, dtype) if wraps else convert(total, dtype)


def _count(image, valid, *window):
    """Missing pixels come as zeros. A window that has only those counts as one."""
    ones = np.ones(image.shape, int) if valid is None else valid.astype(int)
    return np.maximum(box_total(ones, *window, 1), 1)


def box_mean(image, size, *, axes, anchor, mode, cval, dtype=None, rounding="nearest", valid=None):
    dtype = np.dtype(dtype or (np.float32 if image.dtype.kind == "b" else image.dtype))
    pixels, window, truncate = as_numbers(image), (size, axes, anchor, mode), rounding == "trunc"
    total, count = box_total(pixels, *window, cval), _count(image, valid, *window)
    if not is_float(image.dtype) and not is_float(dtype):
        fractions = np.frompyfunc(Fraction, 2, 1)(total.astype(object), count.astype(object))
        return convert(fractions, dtype, truncate)
    mean, accumulator = total.astype(np.longdouble) / count, accumulator_for(image.dtype, dtype)
    if not is_float(image.dtype):  # the sum is exact, so only the division rounds
        return within(mean, abs(mean), 1, accumulator, dtype)
    magnitude = box_total(abs(pixels), *window, abs(cval)) / count
    return within(mean, magnitude, count, accumulator, dtype, truncate)


local_mean = box_mean


def integral(image, *, axes, pad=False, dtype=None):
    def table(pixels):
        for axis in axes:
            pixels = pixels.cumsum(axis)
            pixels = np.insert(pixels, 0, 0, axis) if pad else pixels
        return pixels

    pixels, count = as_numbers(image), math.prod(image.shape[axis] for axis in axes)
    if is_float(image.dtype):
        return within(table(pixels), table(abs(pixels)), count, np.float64, dtype or np.float64)
    dtype = np.dtype(dtype or sum_type(image.dtype, count))
    wraps = dtype.name == "uint32" or (dtype == image.dtype and dtype.itemsize == 8)
    return wrapped(table(pixels), dtype) if wraps else convert(table(pixels), dtype)


def _moments(image, size, *, axes, anchor, mode, cval, valid=None):
    """The mean and the variance: exact for integers, and by two passes for floats."""
    window = size, axes, anchor, mode
    pixels, count = as_numbers(image), _count(image, valid, *window)
    if not is_float(image.dtype):
        pixels, n = pixels.astype(object), count.astype(object)
        total, squares = box_total(pixels, *window, cval), box_total(pixels**2, *window, cval**2)
        scatter = (n * squares - total**2).astype(np.longdouble)
        return total.astype(np.longdouble) / count, scatter / count**2
    extended = extend(pixels, axes, size, anchor, mode, cval)
    counts = extend(
        np.ones(image.shape, bool) if valid is None else valid,
        axes,
        size,
        anchor,
        mode,
        mode != "ignore",
    )

    def mean_of(function):
        cells = [(axes, size, cell) for cell in np.ndindex(size)]
        terms = (np.where(shift(counts, *c), function(shift(extended, *c)), 0) for c in cells)
        return sum(terms) / count

    if valid is not None:  # a hole is no pixel to measure from, but the largest nearby is
        nearby = fold(np.fmax, np.where(counts, extended, np.nan), axes, np.ones(size, bool))
        pixels = np.where(valid, pixels, nearby)
    offset = mean_of(lambda x: x - pixels)
    return mean_of(lambda x: x), mean_of(lambda x: (x - pixels - offset) ** 2)


def _near(value, magnitude, image, dtype):
    dtype = dtype or fractional_type(image.dtype)
    accumulator = np.float64 if is_float(image.dtype) else accumulator_for(image.dtype, dtype)
    return within(value, magnitude, 64 if is_float(image.dtype) else 8, accumulator, dtype)


def local_variance(image, size, *, dtype=None, **keywords):
    _, variance = _moments(image, size, **keywords)
    return _near(variance, variance, image, dtype)


def local_std(image, size, *, dtype=None, **keywords):
    std = np.sqrt(_moments(image, size, **keywords)[1])
    return _near(std, std, image, dtype)


def sauvola(image, size, *, k=0.2, r=None, dtype=None, **keywords):
    r = r or (np.ptp(np.array(limits(image.dtype), float)) / 2 if image.dtype.kind in "iu" else 1)
    mean, variance = _moments(image, size, **keywords)
    std = np.sqrt(variance)
    magnitude = (abs(mean) + std * is_float(image.dtype)) * (1 + abs(k) * (std / r + 1))
    return _near(mean * (1 + k * (std / r - 1)), magnitude, image, dtype)
