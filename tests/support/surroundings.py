"""All that may change how a call is carried out, and must not change its result."""

from contextlib import contextmanager
from dataclasses import replace

import guards
import pytest

from vicinal._devices import find
from vicinal._runtime.specialise import tuned

# With these, small images are cut as finely as huge ones are.
FINEST = {
    "tile_bytes": 512,
    "gpu_tile_bytes": 512,
    "least_side": 5,
    "halos_per_tile": 0,
    "work_per_core": 2000,
    "least_task": 16,
    "widest_row_bytes": 64,
    "cached_bytes": 0,
    "shortest_stream": 0,
    "signal_row": 4,
    "halos_per_row": 1,
    "enough_rows": 4,
    "least_thin_length": 2,
    "least_strided": 0,
    "least_band": 8,
    "least_unrolled": 0,
    "largest_band": 40,
}
# Likewise for global operations, which then also take the ways that hard images need.
FINEST_GLOBAL = {"most_narrow_items": 0, "farthest_search": 0, "most_sweeps": 0, "least_table": 2}
# Those that a small image, or a small window, would not otherwise get.
METHODS = [
    *("separate passes", "packed bits", "register blocks", "rows in a tile", "unrolled"),
    *("tables", "lines", "disks", "bisection", "histogram", "single pixels", "direct"),
    *("sorting", "columns", "sorted tile", "halves", "strips", "single outputs"),
]


def draw_tuning(rng):
    share = rng.choice([0, 0, 0.5, 0.9])
    chosen = (name for name in FINEST if rng.random() < share)
    sizes = {name: FINEST[name] * int(rng.choice([1, 2, 3, 7, 16])) for name in chosen}
    sizes["is_general"] = bool(rng.random() < share / 3)
    return sizes | {"methods": frozenset(name for name in METHODS if rng.random() < share / 2)}


@contextmanager
def drawn(rng, **tuning):
    """Random tile sizes, methods, a thread count to plan for, and guards."""
    with pytest.MonkeyPatch.context() as patch, tuned(**draw_tuning(rng) | tuning):
        cpu, cores = find("cpu"), int(rng.choice([1, 2, 3, 7, 16]))
        patch.setattr(cpu, "limits", replace(cpu.limits, cores=cores))
        if edge := rng.choice(["", "", "start", "end"]):
            guards.guard_our_own(patch, edge)
        yield


def restricted(name, **limits):
    """Another instance of a GPU."""
    original = find(name)
    device = type(original)(original.name, original.handle)
    device.limits = replace(original.limits, **limits)
    return device


def make_small(device):
    device.limits = replace(device.limits, local_bytes=16 << 10, group_threads=64)
    device.has_float64 = device.has_wide_atomics = False
