"""Seconds for a sweep over windows, each used once, with a cold cache of kernels."""

import argparse
import os
import tempfile
import time

import numpy as np
from measure import heading, line

import vicinal as vc

_SWEEPS = {
    "box means of 2 to 41": (vc.box_mean, range(2, 42)),
    "erosions by disks of 1 to 30": (vc.erode, [*map(vc.disk, range(1, 31))]),
    "medians over a line of 21, at 36 angles": (vc.median, [vc.line(21, 5 * i) for i in range(36)]),
    "Gaussians of sigma 0.5 to 15": (vc.gaussian, np.arange(1, 31) / 2),
}


def _seconds(image, filter, windows, device):
    start = time.perf_counter()
    for window in windows:
        np.asarray(filter(image, window, device=device))
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device")
    device = parser.parse_args().device
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"VICINAL_CACHE_DIR": folder, "CUDA_CACHE_DISABLE": "1"}
        image = vc.to_device(np.random.default_rng(0).random((1024, 1024), np.float32), device)
        heading(["On 1024² float32"], ["Seconds"])
        for title, sweep in _SWEEPS.items():
            line(title, _seconds(image, *sweep, device))
