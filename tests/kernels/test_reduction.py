"""Sums, minima and maxima that reach each method."""

import numpy as np
import pytest
from cases import check_call, pixels
from checks import assert_same_bits

import vicinal as vc
from vicinal._devices import find
from vicinal._runtime.cache import CACHE


@pytest.mark.parametrize(
    ("name", "shape", "footprint", "mode"),
    [
        ("erode", (333, 150), vc.disk(6), "ignore"),
        ("dilate", (400, 70, 3), vc.line(31, 20), "wrap"),
        ("white_tophat", (300, 2100), (33, 71), "constant"),
        ("closing", (70, 12, 40), vc.ball(3), "mirror"),
        ("dilate", (90, 5, 40), vc.diamond(3)[None], "ignore"),
    ],
)
def test_a_mask_is_packed_into_bits(each_device, launches, tune, rng, name, shape, footprint, mode):
    tune(methods={"packed bits"})
    mask = (rng.random(shape) < 0.003) ^ (name in ("erode", "white_tophat"))
    check_call(each_device, name, mask, footprint, mode=mode, cval=1)
    assert "pack" in [kernel.name for kernel, *_ in launches]


def test_a_vast_footprint_on_three_axes_is_folded_in_parts(each_device, launches, tune, rng):
    tune(most_mask_rows=20)
    check_call(each_device, "dilate", pixels(rng, (9, 10, 40), np.uint8), vc.ball(3), mode="ignore")
    assert len(launches) >= 8


@pytest.mark.parametrize(
    ("filter", "dtype", "size", "mode"),
    [
        (vc.box_sum, "f4", (131, 47), "reflect"),
        (vc.box_mean, "f4", (112, 34), "wrap"),
        (vc.erode, "i2", (40, 107), "ignore"),
    ],
)
@pytest.mark.slow
def test_long_lines(accelerator, launches, filter, dtype, size, mode, rng):
    image = pixels(rng, (700, 720), dtype)  # some tiles are near no edge
    result = filter(vc.to_device(image, accelerator), size, mode=mode)
    if find(accelerator).limits.local_bytes >= 48 << 10:
        assert [launch.method for launch in launches] == ["lines"] * 2
    assert_same_bits(np.asarray(result), filter(image, size, mode=mode, device="cpu"))


@pytest.mark.parametrize(("dtype", "passes"), [(np.float32, 2), (np.uint8, 1)])
def test_a_ring_past_the_cache_is_split_unless_its_sum_runs(launches, rng, dtype, passes):
    image = pixels(rng, (120, 30), dtype)
    check_call("cpu", "box_sum", image, (201, 171), mode="constant", cval=3)
    launches.clear()
    CACHE.clear()
    vc.box_sum(image, (201, 171), device="cpu")
    assert len(launches) == passes
