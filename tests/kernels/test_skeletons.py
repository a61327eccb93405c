"""The loops and tiles that all families' schedules share."""

from dataclasses import replace

import numpy as np
import pytest
from cases import BORDERS, Case, check_call, pixels

import vicinal as vc
from vicinal._compiler.build import source_of
from vicinal._devices import find
from vicinal._runtime.cache import CACHE


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("name", ["erode", "correlate", "gaussian"])
@pytest.mark.thorough
def test_a_large_result_bypasses_the_cache(launches, tune, rng, name, dtype):
    """Rows of an odd length start at every alignment."""
    window = {"erode": (4, 5), "correlate": rng.normal(size=(3, 3)), "gaussian": (1, 3)}[name]
    image, cpu = pixels(rng, (20, 8195), dtype), find("cpu")
    # A store has to be 16 bytes to bypass the cache, and a vector of floats narrows to a quarter.
    stored = cpu.limits.vector_bytes // (4 if dtype == np.uint8 and name != "erode" else 1)
    for cached_bytes, is_streamed in ((image.nbytes, False), (0, stored >= 16)):
        tune(cached_bytes=cached_bytes)
        launches.clear()
        check_call("cpu", name, image, window)
        assert ("!nontemporal" in source_of(launches[0].kernel, cpu)) == is_streamed


def _narrow_case(seed):
    """Rows of whole packs, under the smallest windows."""
    rng = np.random.default_rng(seed)
    name = ["erode", "box_mean", "correlate", "median", "white_tophat", "box_sum"][seed % 6]
    size = [(3, 3), (2, 3), (5, 4), (1, 5), (3, 1), (2, 3, 3)][rng.integers(6)]
    shape = (
        *rng.integers(1, 12, len(size) - 1),
        16 * rng.integers(1, 4),
        *[(), (), (3,)][seed % 3],
    )
    image = pixels(rng, shape, rng.choice(["u1", "i1", "u2", "i2", "f2", "?"]), specials=True)
    keywords = {"axes": tuple(range(len(size))), "anchor": tuple(rng.integers(size).tolist())}
    keywords |= {"mode": str(rng.choice(BORDERS)), "cval": 1, "channel_axis": None}
    return Case(name, image, (rng.normal(size=size) if name == "correlate" else size,), keywords)


@pytest.mark.parametrize("seed", range(3))
def test_narrow_pixels_in_packs(opencl, seed):
    _narrow_case(seed).check(opencl)


@pytest.mark.parametrize("seed", range(48))
def test_narrow_pixels_in_packs_on_cuda(cuda, seed):
    _narrow_case(seed).check(cuda)


def test_tall_windows_keep_many_threads_busy(launches, monkeypatch):
    cpu = find("cpu")
    monkeypatch.setattr(cpu, "limits", replace(cpu.limits, cores=16))
    for side in (101, 135, 175):
        vc.erode(vc.lazy(np.zeros((4096, 4096), np.float32)), side).explain("cpu")
    CACHE.clear()
    rounds = np.prod([launch.grid for launch in launches], axis=1) / 16
    assert len(rounds) == 3
    assert (rounds / np.ceil(rounds) > 0.8).all()
