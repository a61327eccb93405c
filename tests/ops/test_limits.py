"""Input past a limit is refused quickly, before any large allocation."""

import sys

import numpy as np
import pytest
from harness import peak_bytes, python
from samples import FILTERS, apply, filters_with, sample

import vicinal as vc
from vicinal import opencv

_IMAGE, _VAST = np.ones((4, 4), np.uint8), np.broadcast_to(1.0, (60_000, 60_000))


def _assert_refused_cheaply(call):
    def refuse():
        with pytest.raises(ValueError, match=r"\w"):
            call()

    assert peak_bytes(refuse) < 4e6


@filters_with("size", "footprint", "weights", "sigma", "high", "radius")
def test_a_window_past_the_limit(name):
    _assert_refused_cheaply(lambda: apply(name, _IMAGE, (1, 65_537)))


@filters_with("size", "footprint", "weights", "sigma", "low", "radius")
def test_a_vast_array_for_a_window(name):
    _, *others = sample(name, _IMAGE).arguments
    _assert_refused_cheaply(lambda: FILTERS[name](_IMAGE, _VAST, *others))


@filters_with("iterations")
def test_iterations_past_the_limit(name):
    _assert_refused_cheaply(lambda: FILTERS[name](_IMAGE, vc.disk(2), iterations=10**12))


@pytest.mark.parametrize(
    "call",
    [
        lambda: vc.erode(_IMAGE, 3, heights=_VAST),
        lambda: vc.erode(_IMAGE, 60_000, heights=_VAST),
        lambda: vc.separable(_IMAGE, [np.broadcast_to(1.0, 10**10)] * 2),
        lambda: vc.box_sum(_IMAGE, range(1, 10**10)),
        lambda: vc.median(_IMAGE, 60_000),
        lambda: vc.rolling_ball(_IMAGE, 30_000),
        lambda: vc.disk(30_000),
        lambda: vc.ball(30_000),
        lambda: vc.diamond(30_000),
        lambda: vc.line(10**10),
        lambda: opencv.medianBlur(_IMAGE, 60_001),
        lambda: opencv.filter2D(_IMAGE, -1, _VAST),
        lambda: opencv.erode(_IMAGE, _VAST),
        lambda: opencv.erode(_IMAGE, None, iterations=10**12),
        lambda: opencv.GaussianBlur(_IMAGE, (0, 0), 1e9),
        lambda: opencv.getStructuringElement(opencv.MORPH_ELLIPSE, (60_000, 60_000)),
    ],
)
def test_other_input_past_a_limit(call):
    _assert_refused_cheaply(call)


def test_a_chain_past_the_limit():
    def lengthen():
        image = vc.lazy(_IMAGE)
        while True:
            image = vc.erode(image, 3)

    _assert_refused_cheaply(lengthen)


_UNDER_CAPS = """
    import resource
    image, vast = np.ones((4, 4), np.float32), np.broadcast_to(1.0, (60_000, 60_000))
    vc.erode(image, 3, device="cpu")
    held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (held + 2**29,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    def endless(z):
        total = z[0, 0]
        while True:
            total = total * z[0, 1] + 1

    calls = [
        lambda: vc.histogram(image, 10**11, (0, 1)),
        lambda: vc.richardson_lucy(image, np.ones((3, 3)), 10**12),
        lambda: vc.richardson_lucy(image, vast, 1),
        lambda: vc.correlate(image, vast, method="fft"),
        lambda: vc.stencil(endless)(image),
        lambda: vc.stencil(lambda z: z[10**9, 0])(image),
        lambda: vc.stencil(lambda z: z[-255:256, -255:256].sum())(image),
        lambda: vc.frangi(image, range(1, 10**10)),
        lambda: vc.bilateral(image, 10**4, 1),
        lambda: vc.majority(image.astype(int), 10**4),
        lambda: vc.distance_transform(np.broadcast_to(True, 2**31)),
        lambda: vc.label(np.arange(600) % 2, dtype=np.uint8),
    ]
    for call in calls:
        try:
            call()
        except ValueError as error:
            print("refused:", error)
    print(len(calls))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it sets Linux's limits")
def test_the_later_limits_under_caps_on_memory_and_time():
    printed = python(_UNDER_CAPS, VICINAL_DEVICE="cpu")
    assert printed.count("refused:") == int(printed.split()[-1]), printed
