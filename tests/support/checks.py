"""Assertions on arrays that say where they failed."""

import numpy as np
from reference import Interval, is_float


def _comparable(array):
    return array.astype(np.float64) if is_float(array.dtype) else array


def _report(right, result, *expected):
    if not right.all():
        place = tuple(np.argwhere(~right)[0].tolist())
        wanted = " to ".join(str(array[place]) for array in expected)
        raise AssertionError(
            f"{np.count_nonzero(~right)} of {right.size} differ; "
            f"the first, at {place}, is {result[place]} and should be {wanted}"
        )


def assert_same_bits(result, expected):
    """A NaN's payload is outside the promise."""
    result, expected = np.asarray(result), np.asarray(expected)
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    bits = f"u{result.itemsize}"
    a, b = _comparable(result), _comparable(expected)
    _report((result.view(bits) == expected.view(bits)) | ((a != a) & (b != b)), result, expected)


def assert_matches(result, expected):
    """`expected` is what the reference gave: an array, or an interval."""
    if not isinstance(expected, Interval):
        assert_same_bits(result, expected)
        return
    assert (result.dtype, result.shape) == (expected.low.dtype, expected.low.shape)
    value, low, high = (_comparable(array) for array in (result, expected.low, expected.high))
    right = ((low <= value) & (value <= high)) | ((value != value) & (low != low))
    _report(right, result, low, high)
