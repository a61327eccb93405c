"""The filters by brute force, straight from their definitions. Nothing here comes from Vicinal.

Integer work is done in Python's integers and fractions. Other work is done in long doubles, and
gives the interval in which the promised error bound puts each result.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np


class Interval(NamedTuple):
    low: np.ndarray
    high: np.ndarray

    def __getitem__(self, index):
        return Interval(self.low[index], self.high[index])


def is_float(dtype):
    return np.dtype(dtype).kind not in "biu"


def limits(dtype):
    dtype = np.dtype(dtype)
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _pixel_at(index, length, mode):
    """Walks back into the image one edge at a time."""
    while not 0 <= index < length:
        if mode in ("constant", "ignore"):
            return None
        if mode == "wrap":
            index += length if index < 0 else -length
        elif mode == "nearest" or length == 1:
            index = 0 if index < 0 else length - 1
        elif mode == "reflect":
            index = -1 - index if index < 0 else 2 * length - 1 - index
        else:
            index = -index if index < 0 else 2 * length - 2 - index
    return index


def _extended(image, axes, shape, anchor, mode, fill):
    for axis, side, before in zip(axes, shape, anchor, strict=True):
        length = image.shape[axis]
        places = [_pixel_at(i - before, length, mode) for i in range(length + side - 1)]
        filled = np.concatenate([image, np.full_like(image.take([0], axis), fill)], axis)
        image = filled.take([length if place is None else place for place in places], axis)
    return image


def _shifted(extended, axes, shape, cell):
    index = [slice(None)] * extended.ndim
    for axis, side, i in zip(axes, shape, cell, strict=True):
        index[axis] = slice(i, extended.shape[axis] - side + 1 + i)
    return extended[tuple(index)]


def _fold(combine, extended, axes, mask):
    if mask.ndim > 1 and mask.all():  # axis by axis, or large rectangles would take minutes
        for axis, side in zip(axes, mask.shape, strict=True):
            extended = _fold(combine, extended, [axis], np.ones(side, bool))
        return extended
    first, *others = (_shifted(extended, axes, mask.shape, cell) for cell in np.argwhere(mask))
    for other in others:
        first = combine(first, other)
    return first


def _numbers(image):
    """Pixels in a type that sums them without overflow."""
    if is_float(image.dtype):
        return image.astype(np.float64).astype(np.longdouble)
    return image.astype(object if image.dtype.itemsize == 8 else np.int64)


_FORMATS = {  # bits of precision, least exponent, greatest exponent
    "float16": (11, -14, 15),
    "bfloat16": (8, -126, 127),
    "float32": (24, -126, 127),
    "float64": (53, -1022, 1023),
}


def _to_float(number, dtype):
    bits, least, greatest = _FORMATS[dtype.name]
    exponent = number.numerator.bit_length() - number.denominator.bit_length()
    exponent -= abs(number) < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, least) - bits + 1)
    rounded = round(number / unit) * unit
    if abs(rounded) >= 2 ** (greatest + 1):
        return math.inf if number > 0 else -math.inf
    return float(rounded)


def _convert(number, dtype, truncate):
    if dtype.kind == "b":
        return bool(number != 0)
    if number != number or abs(number) == math.inf:
        if is_float(dtype):
            return float(number)
        return 0 if number != number else limits(dtype)[int(number > 0)]
    number = Fraction(*number.as_integer_ratio())
    if is_float(dtype):
        return _to_float(number, dtype)
    least, most = limits(dtype)
    return min(max(math.trunc(number) if truncate else round(number), least), most)


def convert(numbers, dtype, truncate=False):
    """Rounded once, to nearest with ties to even, and saturating."""
    dtype = np.dtype(dtype)
    if numbers.dtype.kind in "bi" and dtype.kind in "iu" and dtype.itemsize < 8:
        return numbers.astype(np.int64).clip(*limits(dtype)).astype(dtype)
    if numbers.dtype == np.longdouble and dtype.name in ("float32", "float64"):
        return numbers.astype(dtype)
    converted = [_convert(number, dtype, truncate) for number in numbers.ravel().tolist()]
    through = np.float64 if is_float(dtype) else dtype
    return np.array(converted, through).astype(dtype).reshape(numbers.shape)


def _accumulator(source, result):
    narrow = source.itemsize <= 2 or source.name == "float32"
    return np.dtype(np.float32 if narrow and np.dtype(result).name != "float64" else np.float64)


def _within(total, magnitude, terms, accumulator, dtype, truncate=False):
    info = np.finfo(accumulator)
    error = np.where(np.isfinite(total), terms * (info.eps * magnitude + info.tiny), 0)
    low, high = total - error, total + error
    if np.dtype(dtype).kind == "b":
        return Interval(~((low <= 0) & (high >= 0)), np.ones(total.shape, bool))
    return Interval(convert(low, dtype, truncate), convert(high, dtype, truncate))


def _wrapped(numbers, dtype):
    return (numbers.astype(object) % 2**64).astype(np.uint64).astype(dtype)


def _sum_type(source, count):
    kind = "int" if source.kind == "i" else "uint"
    fits = all(
        limits(f"{kind}32")[0] <= n * count <= limits(f"{kind}32")[1] for n in limits(source)
    )
    return np.dtype(f"{kind}{32 if fits else 64}")


def correlate(image, weights, *, axes, anchor, mode, cval, dtype=None, channel_axis=None):
    dtype = dtype or (np.float32 if image.dtype.kind == "b" else image.dtype)
    is_exact = not is_float(image.dtype) and not (weights % 1).any()
    accumulator, shape = _accumulator(image.dtype, dtype), weights.shape[: len(axes)]
    if is_exact:
        weights = np.frompyfunc(int, 1, 1)(weights)
        is_small = image.dtype.itemsize <= 4 and abs(weights).sum() < 2**30
        pixels, weights = (a.astype(np.int64 if is_small else object) for a in (image, weights))
    else:
        pixels = _numbers(image).astype(np.longdouble)
        weights = weights.astype(accumulator).astype(np.longdouble)
    extended = _extended(pixels, axes, shape, anchor, mode, cval)
    total = magnitude = np.zeros_like(pixels)
    for cell in np.ndindex(shape):
        weight = weights[(*cell, ...)]
        if weight.ndim:
            weight = np.moveaxis(weight.reshape(-1, *[1] * (image.ndim - 1)), 0, channel_axis)
        term = np.where(weight != 0, weight * _shifted(extended, axes, shape, cell), 0)
        total, magnitude = total + term, magnitude + abs(term)
    if is_exact:
        return convert(total, dtype)
    return _within(total, magnitude, math.prod(shape), accumulator, dtype)


def convolve(image, weights, *, axes, anchor, **keywords):
    anchor = [side - 1 - index for side, index in zip(weights.shape, anchor, strict=False)]
    weights = np.flip(weights, tuple(range(len(axes))))
    return correlate(image, weights, axes=axes, anchor=anchor, **keywords)


def _box(pixels, size, axes, anchor, mode, fill):
    extended = _extended(pixels, axes, size, anchor, mode, 0 if mode == "ignore" else fill)
    return _fold(np.add, extended, axes, np.ones(size, bool))


def box_sum(image, size, *, axes, anchor, mode, cval, dtype=None):
    pixels, window = _numbers(image), (size, axes, anchor, mode)
    total = _box(pixels, *window, cval)
    if is_float(image.dtype):
        dtype = dtype or (np.float32 if image.dtype.itemsize == 2 else image.dtype)
        magnitude = _box(abs(pixels), *window, abs(cval))
        return _within(total, magnitude, math.prod(size), _accumulator(image.dtype, dtype), dtype)
    sides = np.minimum(size, np.take(image.shape, axes)) if mode == "ignore" else size
    dtype = np.dtype(dtype or _sum_type(image.dtype, int(np.prod(sides))))
    wraps = dtype == image.dtype and dtype.itemsize == 8
    return _wrapped(total, dtype) if wraps else convert(total, dtype)


def box_mean(image, size, *, axes, anchor, mode, cval, dtype=None, rounding="nearest"):
    dtype = np.dtype(dtype or (np.float32 if image.dtype.kind == "b" else image.dtype))
    pixels, window, truncate = _numbers(image), (size, axes, anchor, mode), rounding == "trunc"
    total, count = _box(pixels, *window, cval), _box(np.ones(image.shape, int), *window, 1)
    if not is_float(image.dtype) and not is_float(dtype):
        fractions = np.frompyfunc(Fraction, 2, 1)(total.astype(object), count.astype(object))
        return convert(fractions, dtype, truncate)
    mean, accumulator = total.astype(np.longdouble) / count, _accumulator(image.dtype, dtype)
    if not is_float(image.dtype):  # the sum is exact, so only the division rounds
        return _within(mean, abs(mean), 1, accumulator, dtype)
    magnitude = _box(abs(pixels), *window, abs(cval)) / count
    return _within(mean, magnitude, count, accumulator, dtype, truncate)


def integral(image, *, axes, pad=False, dtype=None):
    def table(pixels):
        for axis in axes:
            pixels = pixels.cumsum(axis)
            pixels = np.insert(pixels, 0, 0, axis) if pad else pixels
        return pixels

    pixels, count = _numbers(image), math.prod(image.shape[axis] for axis in axes)
    if is_float(image.dtype):
        return _within(table(pixels), table(abs(pixels)), count, np.float64, dtype or np.float64)
    dtype = np.dtype(dtype or _sum_type(image.dtype, count))
    wraps = dtype.name == "uint32" or (dtype == image.dtype and dtype.itemsize == 8)
    return _wrapped(table(pixels), dtype) if wraps else convert(table(pixels), dtype)


def _least(a, b):
    return np.where(np.isnan(a) | (a < b) | ((a == b) & np.signbit(a)), a, b)


def _greatest(a, b):
    return np.where(np.isnan(a) | (a > b) | ((a == b) & ~np.signbit(a)), a, b)


def _extreme(image, is_min, footprint, *, axes, anchor, mode, cval, iterations=1):
    mask = footprint != 0 if isinstance(footprint, np.ndarray) else np.ones(footprint, bool)
    if not is_min:
        anchor = [side - 1 - index for side, index in zip(mask.shape, anchor, strict=True)]
        mask = np.flip(mask)
    if is_float(image.dtype):
        pixels, ends, combine = image.astype(np.float64), (-np.inf, np.inf), (_greatest, _least)
    else:
        pixels, ends, combine = image, limits(image.dtype), (np.maximum, np.minimum)
    fill = ends[is_min] if mode == "ignore" else cval
    for _ in range(iterations):
        extended = _extended(pixels, axes, mask.shape, anchor, mode, fill)
        pixels = _fold(combine[is_min], extended, axes, mask)
    return pixels.astype(image.dtype)


def _difference(a, b, dtype):
    if a.dtype.kind == "b":
        return convert((a & ~b).astype(np.int64), dtype)
    exact = _numbers(a) - _numbers(b)
    if is_float(a.dtype):
        return _within(exact, abs(exact), 1, _accumulator(a.dtype, dtype), dtype)
    return convert(exact, dtype)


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
        if dtype == image.dtype:
            return terms[0]
        converted = convert(_numbers(terms[0]), dtype)
        return Interval(converted, converted)  # as numbers: a fraction has no −0

    return compute


erode, dilate = _morphology("e"), _morphology("d")
opening, closing = _morphology("ed"), _morphology("de")
white_tophat, black_tophat = _morphology("", "ed"), _morphology("de", "")
morphological_gradient = _morphology("d", "e")
