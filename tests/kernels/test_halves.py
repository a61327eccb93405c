"""A GPU works on both halves of an image of narrow pixels at once."""

from dataclasses import replace

import numpy as np
import pytest
from cases import check_call, pixels
from checks import assert_same_bits
from harness import slow
from recorder import GPU, Recorder
from surroundings import restricted

import vicinal as vc
from vicinal._compiler.build import source_of
from vicinal._devices import find

_CASES = [
    ("median", (21, 48), "i2", (3, 3), "constant"),
    ("box_mean", (41, 50, 3), "u1", (5, 7), "ignore"),
    *slow(
        ("erode", (20, 48), "u1", (3, 3), "ignore"),
        ("white_tophat", (90, 40), "f2", vc.disk(4), "wrap"),
        ("dilate", (90, 70), "i1", (41, 35), "nearest"),
        ("box_sum", (4, 21, 50), "u1", (3, 5, 7), "mirror"),
    ),
]


@pytest.mark.parametrize("case", _CASES)
def test_it_gives_the_references_result(accelerator, tune, launches, rng, case):
    name, shape, dtype, window, mode = case
    tune(methods={"halves"})
    check_call(accelerator, name, pixels(rng, shape, dtype), window, mode=mode, cval=1)
    assert launches[0].method.endswith("in halves")


@pytest.mark.parametrize(
    ("compares_pairs", "footprint", "is_halved"),
    [(True, 5, True), (False, 5, False), (True, 4, False), (True, np.tri(5, dtype=bool), False)],
)
def test_it_takes_a_gpu_that_gains_and_a_symmetric_window(
    install, launches, compares_pairs, footprint, is_halved
):
    device = install(Recorder(replace(GPU, compares_pairs=compares_pairs)))
    vc.erode(np.zeros((1024, 1024), np.uint8), footprint, device=device)
    assert launches[0].method.endswith("in halves") == is_halved


@pytest.mark.parametrize("side", [3, 7])
def test_the_smallest_window_of_colours_or_with_a_mask_stays_whole(install, launches, side):
    device = install(Recorder(replace(GPU, compares_pairs=True)))
    image = np.zeros((1024, 256, 4), np.uint8)
    vc.erode(image, side, channel_axis=-1, device=device)
    vc.erode(plane := image.reshape(1024, -1), side, mask=plane == 0, device=device)
    assert [launch.method.endswith("in halves") for launch in launches] == [side > 3] * 2


def test_multipliers_take_a_part_of_a_network(accelerator, install, launches, rng):
    image, device = pixels(rng, (9, 40), np.int32), restricted(accelerator, multiplies_apart=True)
    assert_same_bits(vc.median(image, (2, 5), device=install(device)), vc.median(image, (2, 5)))
    assert "p.zero" in source_of(launches[0].kernel, find(accelerator))
