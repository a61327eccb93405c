"""Checks a result, times a call, and prints a table."""

import statistics
import time

import numpy as np

_RUNS, _SECONDS = 9, 0.6
_SLOW = 0.01  # seconds; beside this, waiting for a GPU costs nothing


class OnHost(float):
    """A time that a GPU's library seems to have spent on the CPU."""


def milliseconds(library, call, pick=statistics.median, seconds=_SECONDS):
    """Of warm runs. A slow call gets fewer of them, and a shorter queue."""
    times, queue, deadline = [], library.queue, time.perf_counter() + seconds

    def run(calls):
        start = time.perf_counter()
        for _ in range(calls):
            result = call()
        library.wait(result)
        return (time.perf_counter() - start) / calls

    # After a first call on general kernels, the second compiles. So a slow one is tried again.
    if queue > 1 and run(1) > _SLOW and (once := run(1)) > _SLOW:
        if once > _SECONDS / 8:
            return 1000 * once
        queue = 2
    while not times or (len(times) < _RUNS and time.perf_counter() < deadline):
        times.append(1000 * run(queue))
    return pick(times)


def in_turns(library, calls, rounds=5):
    """The time of each. A change in the machine's pace meets all alike, and so does going first."""
    times = [[] for _ in calls]
    for turn in range(rounds * len(calls)):
        index = (turn + turn // len(calls)) % len(calls)
        times[index].append(milliseconds(library, calls[index]))
    return [*map(statistics.median, times)]


def holds_the_host(library, call):
    """A call that works on a GPU returns long before that work is done."""
    start = time.perf_counter()
    result = call()
    returned = time.perf_counter() - start
    library.wait(result)
    return returned > max(_SLOW / 5, 0.8 * (time.perf_counter() - start))


def agrees(row, result, expected, *, is_peer):
    """Peers differ in how they round and how they treat the border, so they get some slack."""
    if row.filter == "integral":  # OpenCV pads it
        rows, columns = np.minimum(result.shape, expected.shape)
        result, expected = result[-rows:, -columns:], expected[-rows:, -columns:]
    result = result[tuple(map(slice, expected.shape))]
    if is_peer:
        inside = (slice(row.side, -row.side),) * (row.ndim - 1)
        inside += (slice(row.side, 4 * row.side + 64),)
        result, expected = result[inside], expected[inside]
    expected = expected.astype(result.dtype)
    is_whole = result.dtype.kind != "f"
    if row.filter in ("erode", "median") or (row.filter == "integral" and is_whole):
        return np.array_equal(result, expected)
    if not is_whole:
        return bool((abs(result - expected) <= 1e-4 * expected).all())
    slack = 3 if is_peer else 1  # SciPy truncates after each axis, and OpenCV rounds its taps
    return bool((np.maximum(result, expected) - np.minimum(result, expected)).max() <= slack)


def _text(cell):
    if isinstance(cell, list):
        return " / ".join(map(_text, cell))
    if not isinstance(cell, float):
        return cell or "-"
    return (f"{cell:.0f}" if cell >= 99.95 else f"{cell:#.3g}") + "†" * isinstance(cell, OnHost)


def line(*cells):
    print("|", " | ".join(map(_text, cells)), "|", flush=True)


def heading(labels, figures):
    line(*labels, *figures)
    line(*["---"] * len(labels), *["--:"] * len(figures))
