"""Makes mixed calls from several threads for a long time, and fails if the process keeps growing.

    python tests/support/soak.py DEVICE MINUTES

Shapes, windows and values are ever new. It reads Linux's /proc.
"""

import gc
import os
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import vicinal as vc
from vicinal._devices import cache

_THREADS, _ROUNDS = 3, 12
_SLACK = 1.15  # of memory, over the second half


@vc.stencil
def _edges(z, gain):
    return np.hypot(z[0, 1] - z[0, -1], z[1, 0] - z[-1, 0]) * gain


@vc.jit
def _spots(image, level):
    return vc.gaussian(image, 1) - vc.gaussian(image, 3) > level


def _through_a_file(rng, image, folder, device):
    path = Path(folder, "image" + rng.choice([".tif", ".npy", ".zarr"]))
    vc.erode(vc.lazy(image), 3).save(path, device, "64MB", overwrite=True)
    return vc.label(vc.open(path) > 99).compute(device, "64MB")


def _call(rng, folder, device):
    x = (255 * rng.random(rng.integers(1, 400, 2))).astype(rng.choice(["u1", "u2", "f4"]))
    size, value, on = rng.integers(1, 30, 2).tolist(), rng.uniform(0.4, 4), {"device": device}
    cells = np.pad(rng.random((3, 4)) < 0.5, (0, 1), constant_values=True)
    calls = [
        lambda: vc.box_mean(x, size, **on),
        lambda: vc.gaussian(x, value, mask=x > 9, **on),
        lambda: vc.erode(vc.to_device(x, device), vc.disk(3 * value)),
        lambda: vc.median(x, cells, **on),
        lambda: vc.correlate(x, rng.random(size), method=rng.choice(["direct", "fft"]), **on),
        lambda: vc.bilateral(x, 1, 9 * value, **on),
        lambda: vc.hessian_eigenvalues(x, value, **on),
        lambda: vc.measure(vc.label(x > 50 * value, **on), x, **on)["label"],
        lambda: vc.distance_transform(x > value, **on),
        lambda: _edges(x.astype("f4"), value, **on),
        lambda: _spots(vc.to_device(x, device), value),
        lambda: _through_a_file(rng, x, folder, device),
    ]
    np.asarray(rng.choice(calls)())


def _work(seed, seconds, device):
    """It gives the number of its calls."""
    rng, end, count = np.random.default_rng(seed), time.monotonic() + seconds, 0
    with tempfile.TemporaryDirectory() as folder:
        while time.monotonic() < end:
            _call(rng, folder, device)
            count += 1
    return count


def _usage(kernels):
    gc.collect()
    # Zarr's pool grows as it is needed, up to a bound that follows the number of cores.
    of_zarr = sum(thread.name.startswith("asyncio") for thread in threading.enumerate())
    return {
        "memory": int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE"),
        "files": len(os.listdir("/proc/self/fd")),
        "threads": len(os.listdir("/proc/self/task")) - of_zarr,
        "kernel cache": sum(path.stat().st_size for path in Path(kernels).iterdir()),
    }


def main(device, minutes):
    with tempfile.TemporaryDirectory() as kernels, ThreadPoolExecutor(_THREADS) as pool:
        os.environ["VICINAL_CACHE_DIR"], rounds = kernels, []
        for turn in range(_ROUNDS):
            jobs = [([turn, i], 60 * minutes / _ROUNDS, device) for i in range(_THREADS)]
            calls = sum(pool.map(_work, *zip(*jobs, strict=True)))
            rounds.append(_usage(kernels))
            print(f"{calls} more calls:", rounds[-1], flush=True)
    half, last = rounds[_ROUNDS // 2], rounds[-1]
    assert last["memory"] < _SLACK * half["memory"]
    assert last["files"] <= half["files"]
    assert last["threads"] <= half["threads"]
    assert last["kernel cache"] < _SLACK * cache._MOST_BYTES


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
