"""Checks a result, times a call, and measures the floor that no library can beat."""

import functools
import statistics
import time

import numpy as np

_RUNS, _SECONDS = 9, 1.5


def milliseconds(library, call):
    """The median of warm runs. A call that takes seconds gets fewer of them."""
    times, deadline = [], time.perf_counter() + _SECONDS
    while len(times) < _RUNS and time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(library.queue):
            result = call()
        library.wait(result)
        times.append(1000 * (time.perf_counter() - start) / library.queue)
    return statistics.median(times)


def agrees(row, result, expected, *, is_peer):
    """Peers differ in how they round and how they treat the border, so they get some slack."""
    result, expected = (a[-min(len(result), len(expected)) :] for a in (result, expected))
    width = min(result.shape[1], expected.shape[1])  # OpenCV pads its integral
    result, expected = result[:, -width:], expected[:, -width:].astype(result.dtype)
    if is_peer:
        inside = (slice(row.side, -row.side),) * 2
        result, expected = result[inside], expected[inside]
    if row.filter == "erode" or (row.filter == "integral" and result.dtype.kind != "f"):
        return np.array_equal(result, expected)
    if result.dtype.kind == "f":
        return bool((abs(result - expected) <= 1e-4 * expected).all())
    return bool((np.maximum(result, expected) - np.minimum(result, expected)).max() <= 1 + is_peer)


class Floor:
    """The longer of a copy of the bytes that must move, and the arithmetic at a BLAS's rate."""

    def __init__(self, library):
        self._library = library
        self._copy = functools.cache(self._time_copy)
        side = 2048 if library.queue == 1 else 4096
        matrix = library.put(np.random.default_rng(0).random((side, side), np.float32))
        self._multiply_add = self._warm(lambda: matrix @ matrix) / side**3

    def _warm(self, call):
        self._library.wait(call())
        return milliseconds(self._library, call)

    def _time_copy(self, size):
        source, target = (self._library.put(np.ones(size, np.uint8)) for _ in range(2))
        return self._warm(self._library.copy(source, target))

    def milliseconds(self, row, image):
        moved = image.nbytes + image.size * row.result_type(image.dtype).itemsize
        return max(self._copy(moved // 2), self._multiply_add * row.multiply_adds * image.size)
