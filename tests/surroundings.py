"""All that may change how a call is carried out, and must not change its result."""

from dataclasses import replace

import guards

from vicinal._devices import find
from vicinal._filters import eager
from vicinal._kernels import schedules
from vicinal._kernels.cpu import fold, integral, strip
from vicinal._lazy import evaluation
from vicinal._plan import Kept, signals, tiles

_FINEST = [
    (tiles, "_TILE_BYTES_PER_THREAD", 512),
    (tiles, "_GPU_TILE_BYTES", 512),
    (tiles, "_LEAST_SIDE", 5),
    (tiles, "_HALOS_PER_TILE", 0),
    (tiles, "_WORK_PER_CORE", 2000),
    (strip, "_LEAST_TASK", 16),
    (strip, "_WIDEST_ROW_BYTES", 64),
    (strip, "_CACHED_BYTES", 0),
    (strip, "_SHORTEST_STREAM", 0),
    (fold, "_LARGEST_CACHED_RING", 4096),
    (signals, "_ROW", 4),
    (signals, "_HALOS_PER_ROW", 1),
    (signals, "_ENOUGH_ROWS", 4),
    (schedules, "_LEAST_PACKED_WORK", 0),
    (integral, "_LEAST_BAND", 8),
    (integral, "_LARGEST_BAND", 40),
]


def forget_plans(patch):
    patch.setattr(eager, "_programs", Kept())
    patch.setattr(evaluation, "_programs", Kept())


def cut_finely(patch):
    """Cut small images as finely as huge ones are cut."""
    forget_plans(patch)
    for module, name, value in _FINEST:
        patch.setattr(module, name, value)


def draw(patch, rng):
    """Random tile sizes, a thread count to plan for, and guards."""
    forget_plans(patch)
    share = rng.choice([0, 0, 0.5, 0.9])
    for module, name, value in _FINEST:
        if rng.random() < share:
            patch.setattr(module, name, value * int(rng.choice([1, 2, 3, 7, 16])))
    cpu = find("cpu")
    patch.setattr(cpu, "limits", replace(cpu.limits, cores=int(rng.choice([1, 2, 3, 7, 16]))))
    if edge := rng.choice(["", "", "start", "end"]):
        guards.guard_our_own(patch, edge)


def restricted(name, **limits):
    """Another instance of a GPU."""
    original = find(name)
    device = type(original)(original.name, original.handle)
    device.limits = replace(original.limits, **limits)
    return device


def make_small(device):
    device.limits = replace(device.limits, local_bytes=16 << 10, group_threads=64)
    device.has_float64 = False
