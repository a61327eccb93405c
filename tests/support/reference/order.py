"""Minima, maxima and ranks."""

import functools
import math
from fractions import Fraction

import numpy as np

from reference.arithmetic import (
    Interval,
    accumulator_for,
    as_numbers,
    convert,
    is_float,
    limits,
    within,
)
from reference.windows import extend, fold, shift


def _least(a, b):
    return np.where(np.isnan(a) | (a < b) | ((a == b) & np.signbit(a)), a, b)


def _greatest(a, b):
    return np.where(np.isnan(a) | (a > b) | ((a == b) & ~np.signbit(a)), a, b)


def _mask(footprint):
    return footprint != 0 if isinstance(footprint, np.ndarray) else np.ones(footprint, bool)


def _extreme(image, is_min, footprint, *, axes, anchor, mode, cval, iterations=1, valid=True):
    mask = _mask(footprint)
    if not is_min:
        anchor = [side - 1 - index for side, index in zip(mask.shape, anchor, strict=True)]
        mask = np.flip(mask)
    if is_float(image.dtype):
        pixels, ends, combine = image.astype(np.float64), (-np.inf, np.inf), (_greatest, _least)
    else:
        pixels, ends, combine = image, limits(image.dtype), (np.maximum, np.minimum)
    fill = ends[is_min] if mode == "ignore" else cval
    for _ in range(iterations):
        pixels = np.where(valid, pixels, np.array(ends[is_min], pixels.dtype))
        extended = extend(pixels, axes, mask.shape, anchor, mode, fill)
        pixels = fold(combine[is_min], extended, axes, mask)
    return pixels.astype(image.dtype)


def _difference(a, b, dtype):
    if a.dtype.kind == "b":
        return convert((a & ~b).astype(np.int64), dtype)
    exact = as_numbers(a) - as_numbers(b)
    if is_float(a.dtype):
        return within(exact, abs(exact), 1, accumulator_for(a.dtype, dtype), dtype)
    return convert(exact, dtype)


def _converted(image, dtype):
    if np.dtype(dtype) == image.dtype:
        return image
    converted = convert(as_numbers(image), dtype)
    return Interval(converted, converted)  # as numbers: a fraction has no −0


def _morphology(*chains):
    """Each chain is a string of e for erode and d for dilate. Two chains are subtracted."""

    def compute(image, footprint, *, dtype=None, **keywords):
        dtype, terms = np.dtype(dtype or image.dtype), []
        for chain in chains:
            term = image
            for letter in chain:
                term = _extreme(term, letter == "e", footprint, **keywords)
            terms.append(term)
        if len(terms) == 2:
            return _difference(*terms, dtype)
        return _converted(terms[0], dtype)

    return compute


opening, closing = _morphology("ed"), _morphology("de")
white_tophat, black_tophat = _morphology("", "ed"), _morphology("de", "")
morphological_gradient = _morphology("d", "e")


def _probed(image, is_min, mask, heights, dtype, *, axes, anchor, mode, cval, valid=True):
    """The least or greatest of x ∓ height. Each such sum rounds once, so floats are exact too."""
    is_exact = not is_float(image.dtype) and not (heights % 1).any()
    accumulator = object if is_exact else accumulator_for(image.dtype, dtype)
    terms = np.frompyfunc(int, 1, 1)(heights) if is_exact else heights.astype(accumulator)
    terms = -terms if is_min else terms
    losing = np.inf if is_min else -np.inf
    pixels = image.astype(np.uint8 if image.dtype.kind == "b" else image.dtype).astype(accumulator)
    pixels = np.where(valid, pixels, np.array(losing, pixels.dtype))
    extended = extend(pixels, axes, mask.shape, anchor, mode, losing if mode == "ignore" else cval)
    sums = (shift(extended, axes, mask.shape, c) + terms[tuple(c)] for c in np.argwhere(mask))
    combine = (np.maximum, np.minimum) if is_exact else (_greatest, _least)
    found = functools.reduce(combine[is_min], sums)
    if not is_float(image.dtype):
        found = np.where(found == losing, np.array(limits(image.dtype)[is_min], accumulator), found)
    return convert(found, dtype) if is_exact else _converted(found, dtype)


def _with_heights(letter):
    def compute(image, footprint, *, heights=None, iterations=1, dtype=None, **keywords):
        mask = _mask(footprint)
        if heights is None or not heights[mask].any():
            flat = _morphology(letter)
            return flat(image, footprint, iterations=iterations, dtype=dtype, **keywords)
        terms = np.where(mask, heights, 0)
        if letter == "d":
            mask, terms = np.flip(mask), np.flip(terms)
            keywords["anchor"] = np.subtract(mask.shape, keywords["anchor"]) - 1
        for type in [image.dtype] * (iterations - 1) + [dtype or image.dtype]:
            image = _probed(
                getattr(image, "low", image), letter == "e", mask, terms, type, **keywords
            )
        return image

    return compute


erode, dilate = _with_heights("e"), _with_heights("d")


def ball_depths(radius, *, exact):
    """The ball's cells, and how far each lies below its top: rounded down, unless `exact`."""
    top = Fraction(max(radius))
    shape, anchor = [2 * int(r) + 1 for r in radius], [int(r) for r in radius]
    mask, depths = np.zeros(shape, bool), np.zeros(shape)
    for cell in np.ndindex(*shape):
        steps = zip(cell, anchor, radius, strict=True)
        squared = top**2 * (1 - sum(((i - a) / Fraction(r)) ** 2 for i, a, r in steps if i != a))
        mask[cell] = squared >= 0
        if squared >= 0 and exact:
            depths[cell] = top - math.sqrt(squared)
        elif squared >= 0:
            depths[cell] = max(d for d in range(int(top) + 1) if (top - d) ** 2 >= squared)
    return mask, depths


def rolling_ball(image, radius, *, dtype=None, **keywords):
    dtype, top, anchor = dtype or image.dtype, max(radius), [int(r) for r in radius]
    mask, depths = ball_depths(radius, exact=is_float(image.dtype) or is_float(dtype))
    if not (depths % 1).any() or np.dtype(dtype).kind == "b":
        return _probed(image, True, mask, -depths, dtype, anchor=anchor, **keywords)
    # The depths are irrational, so the last bit of each is free.
    margin = 4 * top * np.finfo(accumulator_for(image.dtype, dtype)).eps
    lower, upper = (
        _probed(image, True, mask, -depths - sign * float(margin), dtype, anchor=anchor, **keywords)
        for sign in (-1, 1)
    )
    return Interval(getattr(lower, "low", lower), getattr(upper, "high", upper))


def rank(image, footprint, rank, *, axes, anchor, mode, cval, dtype=None):
    mask = _mask(footprint)
    pixels = image.astype(np.float64) if is_float(image.dtype) else image
    extended = extend(pixels, axes, mask.shape, anchor, mode, cval)
    windows = np.stack([shift(extended, axes, mask.shape, c) for c in np.argwhere(mask)], -1)
    found = np.sort(windows)[..., rank]
    if is_float(image.dtype):
        is_negative = np.signbit(windows).sum(-1) > rank % windows.shape[-1]
        found = np.where(np.isnan(windows).any(-1), np.nan, np.copysign(found, 0.5 - is_negative))
    return _converted(found.astype(image.dtype), dtype or image.dtype)


def percentile(image, footprint, q, **keywords):
    count = int(_mask(footprint).sum())
    return rank(image, footprint, min(math.floor(count * q / 100), count - 1), **keywords)


def median(image, footprint, **keywords):
    return rank(image, footprint, int(_mask(footprint).sum()) // 2, **keywords)
