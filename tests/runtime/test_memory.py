"""Memory, threads and caches stay bounded, and running out of memory is only an exception."""

import sys
import tracemalloc

import numpy as np
import pytest
from cases import pixels
from harness import peak_bytes, python
from samples import apply, every_filter

import vicinal as vc
from vicinal._devices import find, host, threads

_on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@every_filter
@pytest.mark.thorough
def test_scratch_does_not_follow_the_area(rng, name):
    """Ten times the area needs little more, besides the input and the result."""

    def scratch(side):
        image = pixels(rng, (side, side), np.uint8)
        out = apply(name, image, 7, device="cpu")
        find("cpu")._spare.clear()
        threads.pool._scratch_size = -1
        return peak_bytes(lambda: apply(name, image, 7, out=out, device="cpu"))

    per_thread = 24e6
    assert scratch(3240) <= min(10 * scratch(1024), per_thread * find("cpu").limits.cores)


@_on_linux
def test_exhausted_host_memory_is_an_error_and_the_next_call_works(device):
    printed = python(f"""
        import resource
        def attempt(shape, size):
            try:
                image = np.broadcast_to(np.float32(1), shape)
                print(vc.box_mean(image, size, device="{device}").min())
            except (MemoryError, vc.DeviceError):
                print("refused")
        attempt((900, 900), 3)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, resource.RLIM_INFINITY))
        attempt((30_000, 30_000), 3)
        attempt((900, 900), 3)
    """)
    assert printed.split() == ["1.0", "refused", "1.0"]


def test_exhausted_scratch_is_an_error_and_the_next_call_works(monkeypatch):
    image, pool = np.ones((900, 900), np.uint8), threads.Pool()
    monkeypatch.setattr(threads, "pool", pool)
    with monkeypatch.context() as patch:
        patch.setattr(threads, "aligned", lambda size: host.aligned(1 << 60))
        with pytest.raises(MemoryError):
            vc.erode(image, 3, device="cpu")
    assert not pool._busy.locked()
    assert vc.erode(image, 3, device="cpu").all()


_MANY_CALLS = """
    import gc, os, resource
    from vicinal._compiler.build import build
    from vicinal._runtime.cache import CACHE

    rng, image = np.random.default_rng(0), np.ones((200, 200), np.float32)
    def call():
        part, size = image[:, : rng.integers(1, 200)][rng.integers(199) :], rng.integers(1, 40, 2)
        part = vc.to_device(part, "{device}") if rng.random() < 0.3 else part
        mask = rng.random((4, 5)) < 0.5
        mask[0, :3] = True
        filter, window = [
            (vc.box_mean, size.tolist()),
            (vc.erode, size.tolist()),
            (vc.gaussian, rng.uniform(0.3, 4)),
            (vc.correlate, rng.random((3, 3))),
            (vc.median, mask),  # each of these needs a kernel of its own
        ][rng.choice(5, p={shares})]
        filter(part, window, device="{device}")
    for _ in range(4):
        for _ in range({calls} // 4):
            call()
        gc.collect()
        resident = int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
        threads = len(os.listdir("/proc/self/task"))
        print(resident, threads, build.cache_info().currsize, len(CACHE))
"""


@pytest.mark.slow
@_on_linux
def test_a_hundred_thousand_calls(device):
    """A GPU's compiler is slower, so it gets only a few kinds of kernel."""
    shares = [0.245, 0.245, 0.245, 0.245, 0.02] if device == "cpu" else [0, 0, 0.5, 0.5, 0]
    script = _MANY_CALLS.format(device=device, shares=shares, calls=100_000)
    _, half, _, end = ([*map(int, line.split())] for line in python(script, 1500).splitlines())
    print(half, end)
    assert end[0] - half[0] < 30e6
    assert end[1] <= half[1]
    assert end[2] <= 512
    assert end[3] <= 1024


def test_a_huge_window_is_refused_before_it_is_planned():
    image = vc.lazy(np.zeros((1200, 1200), "f4"))
    tracemalloc.start()
    with pytest.raises(ValueError, match="too little"):
        vc.median(image, 1001).compute("cpu", "16MB")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16e6
