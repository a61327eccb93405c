"""Rank filters that reach each method."""

import numpy as np
import pytest
from cases import check_call, pixels
from checks import assert_same_bits

import vicinal as vc

_LARGE = [
    (np.uint8, (70, 140), np.ones((45, 45)), "constant"),
    (np.int8, (150, 9, 3), np.ones((401, 1)), "wrap"),
    (np.uint16, (30, 90, 2), vc.disk(18), "mirror"),
    (np.int16, (300, 20), np.ones((121, 5)), "nearest"),
    (np.float16, (5, 700), np.ones((1, 301)), "reflect"),
    (np.uint16, (5, 6, 30), np.ones((3, 5, 81)), "constant"),
    (np.float32, (50, 90), np.ones((9, 14)), "reflect"),
    (np.int64, (40, 50), vc.disk(6), "wrap"),
]


@pytest.mark.parametrize(("dtype", "shape", "footprint", "mode"), _LARGE)
def test_a_histogram_slides(device, tune, launches, rng, dtype, shape, footprint, mode):
    tune(methods={"histogram"})
    image = pixels(rng, shape, dtype, specials=True)
    check_call(device, "percentile", image, footprint, 40, mode=mode, cval=7)
    assert launches[0].method == "histogram"


@pytest.mark.parametrize(("dtype", "shape", "footprint", "mode"), [_LARGE[i] for i in (1, 2, 6, 7)])
@pytest.mark.thorough
def test_a_tile_is_sorted(accelerator, tune, launches, rng, dtype, shape, footprint, mode):
    tune(methods={"sorted tile"})
    image = pixels(rng, shape, dtype, specials=True)
    check_call(accelerator, "percentile", image, footprint, 40, mode=mode, cval=7)
    assert launches[0].method == "sorted tile"


@pytest.mark.parametrize(
    ("dtype", "shape", "size"),
    [
        (np.uint8, (70, 300), (45, 45)),
        (np.int8, (20, 30, 3), (270, 9)),
        (np.uint8, (4, 9, 40), (3, 9, 21)),
        (np.uint8, (30, 70), (15, 17)),
    ],
)
def test_columns_keep_histograms(tune, launches, rng, dtype, shape, size):
    tune(methods={"columns"})
    check_call("cpu", "percentile", pixels(rng, shape, dtype), np.ones(size), 70, mode="mirror")
    assert launches[0].method == "columns"


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("footprint", [vc.disk(7), np.ones((2, 150))], ids=["disk", "long"])
def test_a_large_rank_of_wide_pixels(each_device, rng, dtype, footprint):
    check_call(each_device, "median", pixels(rng, (70, 300), dtype), footprint)


@pytest.mark.parametrize("size", [(2, 2), (3, 3), (2, 5), (5, 5), (7, 4), (3, 3, 3), (9, 9)])
def test_a_network_over_a_rectangle(rng, size):
    image, count = pixels(rng, (5, 11, 70)[-len(size) :], np.uint8), np.prod(size)
    for rank in {1, count // 3, count // 2}:
        check_call("cpu", "rank", image, size, int(rank))


@pytest.mark.parametrize("width", [70, 72])
def test_a_network_shares_sorted_lines(accelerator, rng, width):
    check_call(accelerator, "median", pixels(rng, (37, width), np.float32, specials=True), (5, 4))


def test_a_rank_counts_past_16_bits(device):
    image = np.zeros((3, 3), np.uint8)
    image[1] = 9
    assert_same_bits(vc.median(image, 301, mode="wrap", device=device), 0 * image)
