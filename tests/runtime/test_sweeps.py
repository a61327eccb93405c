"""A sweep over windows compiles a few kernels, and a repeated call gets its own."""

from dataclasses import replace

import numpy as np
import pytest
from cases import pixels
from checks import assert_same_bits
from recorder import GPU, Recorder

import vicinal as vc
from vicinal._kernels.tuning import Tuning

_LINES = [vc.line(21, angle) for angle in range(0, 180, 5)]


@pytest.fixture(autouse=True)
def _as_for_users(tune):
    tune(least_sweep=Tuning.least_sweep)


@pytest.mark.parametrize(
    ("limits", "filter", "windows", "most"),
    [
        (GPU, vc.box_mean, range(2, 42), 4),
        (GPU, vc.erode, range(2, 42), 5),
        (GPU, vc.erode, [*map(vc.disk, range(1, 31))], 3),
        (GPU, vc.median, _LINES, 3),
        (GPU, vc.gaussian, np.arange(1, 31) / 2, 8),
        (None, vc.median, _LINES, 3),
    ],
)
def test_few_kernels_are_compiled(install, limits, filter, windows, most):
    name, image = install(recorder := Recorder(limits)), np.zeros((700, 700), np.float32)
    if not limits:  # the choice among general kernels follows the width of the host's vectors
        recorder.limits = replace(recorder.limits, vector_bytes=64)
    for window in windows:
        filter(image, window, device=name)
    assert len({kernel for kernel, *_ in recorder.log} - {"read", "write"}) <= most


def test_a_repeated_call_has_its_own_kernel(launches, rng):
    image = pixels(rng, (30, 40), np.uint8)
    for window in _LINES[3:7]:
        first = vc.median(image, window, device="cpu")
    assert launches[-1].method != "network"
    assert_same_bits(vc.median(image, window, device="cpu"), first)
    assert launches[-1].method == "network"


def test_ever_new_values_get_their_own_kernel_too(install, launches):
    name, image = install(Recorder(GPU)), np.zeros((700, 700), np.float32)
    methods = []
    for sigma in 0.5, 1, *np.linspace(1.9, 2, 10):
        vc.gaussian(image, sigma, device=name)
        methods.append(launches[-1].method)
    assert (methods[3], methods[-1]) == ("rows in a tile", "unrolled")
