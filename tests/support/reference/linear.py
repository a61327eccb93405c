"""Weighted sums."""

import functools
import math
from fractions import Fraction

import numpy as np
from scipy import ndimage

from reference.arithmetic import (
    accumulator_for,
    as_numbers,
    convert,
    fractional_type,
    is_float,
    within,
)
from reference.windows import extend, shift


def correlate(image, weights, *, axes, anchor, mode, cval, dtype=None, channel_axis=None):
    dtype = dtype or (np.float32 if image.dtype.kind == "b" else image.dtype)
    is_exact = not is_float(image.dtype) and not (weights % 1).any()
    accumulator, shape = accumulator_for(image.dtype, dtype), weights.shape[: len(axes)]
    if is_exact:
        weights = np.frompyfunc(int, 1, 1)(weights)
        is_small = image.dtype.itemsize <= 4 and abs(weights).sum() < 2**30
        pixels, weights = (a.astype(np.int64 if is_small else object) for a in (image, weights))
    else:
        pixels = as_numbers(image).astype(np.longdouble)
        weights = weights.astype(accumulator).astype(np.longdouble)
    extended = extend(pixels, axes, shape, anchor, mode, cval)
    total = magnitude = np.zeros_like(pixels)
    for cell in np.ndindex(shape):
        weight = weights[(*cell, ...)]
        if weight.ndim:
            weight = np.moveaxis(weight.reshape(-1, *[1] * (image.ndim - 1)), 0, channel_axis)
        term = np.where(weight != 0, weight * shift(extended, axes, shape, cell), 0)
        total, magnitude = total + term, magnitude + abs(term)
    if is_exact:
        return convert(total, dtype)
    return within(total, magnitude, math.prod(shape), accumulator, dtype)


def convolve(image, weights, *, axes, anchor, **keywords):
    anchor = [side - 1 - index for side, index in zip(weights.shape, anchor, strict=False)]
    weights = np.flip(weights, tuple(range(len(axes))))
    return correlate(image, weights, axes=axes, anchor=anchor, **keywords)


def _weighed(image, lines, accumulator, *, axes, anchor=None, mode, cval):
    """The sum and the sum of magnitudes; exact, if there is no accumulator."""
    shape = [len(line) for line in lines]
    pixels = as_numbers(image).astype(np.longdouble if accumulator else object)
    total = extend(pixels, axes, shape, anchor or [n // 2 for n in shape], mode, cval)
    magnitude = abs(total)
    for axis, line in zip(axes, lines, strict=True):
        weights = line.astype(accumulator).astype(np.longdouble) if accumulator else map(int, line)
        taps = [(w, (axis,), (len(line),), (i,)) for i, w in enumerate(weights)]
        nothing = np.zeros_like(shift(total, *taps[0][1:]))
        total = sum((w * shift(total, *at) for w, *at in taps if w), nothing)
        magnitude = sum((abs(w) * shift(magnitude, *at) for w, *at in taps if w), nothing)
    return total, magnitude


def separable(image, weights, *, dtype=None, **keywords):
    dtype = dtype or (np.float32 if image.dtype.kind == "b" else image.dtype)
    if not is_float(image.dtype) and not any((line % 1).any() for line in weights):
        return convert(_weighed(image, weights, None, **keywords)[0], dtype)
    accumulator = accumulator_for(image.dtype, dtype)
    sums = _weighed(image, weights, accumulator, **keywords)
    return within(*sums, sum(map(len, weights)) + 2, accumulator, dtype)


def _fitted_derivative(sigma, order, radius):
    """The weights that give the derivative of a polynomial fitted under a Gaussian, exactly."""
    steps = range(-radius, radius + 1)
    bell = np.exp(-0.5 / max(sigma, math.sqrt(order) / 4) ** 2 * np.square(steps))
    powers = np.array([[Fraction(k) ** n for k in steps] for n in range(order + 1)])
    weighted = powers * [*map(Fraction, bell)]
    rows = np.hstack([weighted @ powers.T, weighted])  # the normal equations, for any pixels
    for n in range(order):
        rows[n + 1 :] -= np.outer(rows[n + 1 :, n] / rows[n, n], rows[n])
    return (rows[order, order + 1 :] / rows[order, order] * math.factorial(order)).astype(float)


def _gaussian_lines(sigma, order=None, truncate=4.0):
    """A blur's are SciPy's response to an impulse."""
    lines = []
    for width, degree in zip(sigma, order or [0] * len(sigma), strict=True):
        radius = max(int(truncate * width + 0.5), (degree + 1) // 2)
        if degree:
            lines.append(_fitted_derivative(width, degree, radius))
        else:
            impulse = np.pad([1.0], radius)
            lines.append(
                ndimage.gaussian_filter(impulse, width, truncate=truncate, mode="constant")
            )
    return lines


def gaussian(image, sigma, *, order=None, truncate=4.0, dtype=None, **keywords):
    dtype = dtype or (fractional_type(image.dtype) if any(order or []) else None)
    return separable(image, _gaussian_lines(sigma, order, truncate), dtype=dtype, **keywords)


def _blurred(image, sigma, accumulator, keywords):
    """With the number of roundings that it may take."""
    lines = _gaussian_lines(sigma)
    return *_weighed(image, lines, accumulator, **keywords), sum(map(len, lines)) + 4


def unsharp(image, sigma, amount, *, dtype=None, **keywords):
    dtype = dtype or (np.float32 if image.dtype.kind == "b" else image.dtype)
    accumulator, x = accumulator_for(image.dtype, dtype), as_numbers(image).astype(np.longdouble)
    blurred, magnitude, terms = _blurred(image, sigma, accumulator, keywords)
    magnitude = abs(x) + abs(amount) * (abs(x) + magnitude)
    return within(x + amount * (x - blurred), magnitude, terms, accumulator, dtype)


def difference_of_gaussians(image, low, high, *, dtype=None, **keywords):
    dtype = dtype or fractional_type(image.dtype)
    accumulator = accumulator_for(image.dtype, dtype)
    a, b = (_blurred(image, sigma, accumulator, keywords) for sigma in (low, high))
    return within(a[0] - b[0], a[1] + b[1], max(a[2], b[2]), accumulator, dtype)


def _gradient(smoothing, image, axis, *, axes, dtype=None, **keywords):
    lines = [np.array([-1, 0, 1] if each == axis else smoothing) for each in axes]
    return separable(
        image, lines, axes=axes, dtype=dtype or fractional_type(image.dtype), **keywords
    )


sobel, scharr = functools.partial(_gradient, [1, 2, 1]), functools.partial(_gradient, [3, 10, 3])


def laplacian(image, *, axes, dtype=None, **keywords):
    weights, centre = np.zeros((3,) * len(axes), int), (1,) * len(axes)
    for axis in range(len(axes)):
        weights[(*centre[:axis], slice(None), *centre[axis + 1 :])] += [1, -2, 1]
    dtype = dtype or fractional_type(image.dtype)
    return correlate(image, weights, axes=axes, anchor=centre, dtype=dtype, **keywords)
