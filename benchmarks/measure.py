"""Checks a result, times a call, and prints a table."""

import statistics
import time

import numpy as np

_RUNS, _SECONDS = 9, 1.5


def milliseconds(library, call, pick=statistics.median):
    """Of warm runs. A call that takes seconds gets fewer of them."""
    times, deadline = [], time.perf_counter() + _SECONDS
    while len(times) < _RUNS and time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(library.queue):
            result = call()
        library.wait(result)
        times.append(1000 * (time.perf_counter() - start) / library.queue)
    return pick(times)


def agrees(row, result, expected, *, is_peer):
    """Peers differ in how they round and how they treat the border, so they get some slack."""
    result, expected = (a[-min(len(result), len(expected)) :] for a in (result, expected))
    width = min(result.shape[1], expected.shape[1])  # OpenCV pads its integral
    result, expected = result[:, -width:], expected[:, -width:].astype(result.dtype)
    if is_peer:
        inside = (slice(row.side, -row.side), slice(row.side, 4 * row.side + 64))
        result, expected = result[inside], expected[inside]
    if row.filter == "erode" or (row.filter == "integral" and result.dtype.kind != "f"):
        return np.array_equal(result, expected)
    if result.dtype.kind == "f":
        return bool((abs(result - expected) <= 1e-4 * expected).all())
    return bool((np.maximum(result, expected) - np.minimum(result, expected)).max() <= 1 + is_peer)


def _text(cell):
    if isinstance(cell, list):
        return " / ".join(map(_text, cell))
    if not isinstance(cell, float):
        return cell or "-"
    return f"{cell:.0f}" if cell >= 99.95 else f"{cell:#.3g}"


def line(*cells):
    print("|", " | ".join(map(_text, cells)), "|", flush=True)


def heading(labels, figures):
    line(*labels, *figures)
    line(*["---"] * len(labels), *["--:"] * len(figures))
