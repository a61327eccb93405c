"""Types, conversion and error bounds."""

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


def as_numbers(image):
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
    if number == 0 and is_float(dtype):
        return float(number)  # with its sign, which a fraction has not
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


def accumulator_for(source, result):
    narrow = source.itemsize <= 2 or source.name == "float32"
    return np.dtype(np.float32 if narrow and np.dtype(result).name != "float64" else np.float64)


def within(total, magnitude, terms, accumulator, dtype, truncate=False):
    info = np.finfo(accumulator)
    error = np.where(np.isfinite(total), terms * (info.eps * magnitude + info.tiny), 0)
    low, high = total - error, total + error
    if np.dtype(dtype).kind == "b":
        return Interval(~((low <= 0) & (high >= 0)), np.ones(total.shape, bool))
    return Interval(convert(low, dtype, truncate), convert(high, dtype, truncate))


def wrapped(numbers, dtype):
    return (numbers.astype(object) % 2**64).astype(np.uint64).astype(dtype)


def sum_type(source, count):
    kind = "int" if source.kind == "i" else "uint"
    fits = all(
        limits(f"{kind}32")[0] <= n * count <= limits(f"{kind}32")[1] for n in limits(source)
    )
    return np.dtype(f"{kind}{32 if fits else 64}")


def fractional_type(source):
    return source if is_float(source) else np.dtype(np.float32 if source.itemsize <= 2 else float)


def as_numpy_would(function, *operands):
    """Arithmetic in NumPy's own result type, to which `astype` takes a widened result back."""
    examples = (np.ones(1, each.dtype) if hasattr(each, "shape") else each for each in operands)
    with np.errstate(all="ignore"):
        return function(*operands).astype(function(*examples).dtype)
