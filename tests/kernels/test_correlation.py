"""Correlations that are large or odd enough to reach each method, where random ones seldom do."""

import functools

import numpy as np
import pytest
from cases import check_call, pixels
from checks import assert_same_bits
from recorder import GPU, Recorder
from scipy import ndimage
from surroundings import restricted

import vicinal as vc


@pytest.mark.parametrize(
    ("weights", "dtype", "summed_in"),
    [
        ([0.25, 0.5, 0.25], np.uint8, np.uint16),
        (np.array([1, 4, 6, 4, 1]) / 16, np.uint8, np.uint16),
        ([-0.25, 1.5, -0.25], np.int8, np.int16),
        ([-3, 0, 8], np.int16, np.int16),
        ([-4, 0, 8], np.int32, np.float32),  # a sum could pass 32,767
        ([8, 9], np.uint32, np.float32),
        ([1 / 32, 1 / 32], np.uint8, np.float32),
    ],
)
def test_short_weights_sum_bytes_in_16_bits(launches, rng, weights, dtype, summed_in):
    image = rng.integers(256, size=(40, 150), dtype=np.uint8)
    image[:20] = 255 * (image[:20] > 30)
    keywords = {"mode": "constant", "cval": 255, "device": "cpu"}
    exact = vc.separable(image.astype(np.float64), weights, **keywords)
    expected = exact.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    assert_same_bits(vc.separable(image, weights, dtype=dtype, **keywords), expected)
    dense = np.outer(weights, weights)
    assert_same_bits(vc.correlate(image, dense, dtype=dtype, **keywords), expected)
    assert [kernel.taps.type for kernel, *_ in launches[1:]] == [summed_in] * 2


@pytest.mark.parametrize("cval", [0.5, -9, 70_000, np.nan])
def test_bytes_that_became_floats_may_have_any_border(cval):
    image, keywords = np.ones((3, 40), np.uint8), {"mode": "constant", "cval": cval, "dtype": "i4"}
    fused = vc.correlate(vc.lazy(image).astype("f4"), np.ones((3, 3)), **keywords).compute("cpu")
    assert_same_bits(fused, vc.correlate(image.astype("f4"), np.ones((3, 3)), **keywords))


@pytest.mark.parametrize(("sigma", "passes"), [(0.5, 1), (2, 1), (40, 2)])
def test_a_gaussian_takes_one_trip_where_it_can(device, launches, rng, sigma, passes):
    image = pixels(rng, (100, 140), np.float32)
    vc.gaussian(image, sigma, device=device)
    assert len(launches) == passes
    check_call(
        device, "gaussian", image, (sigma, sigma), mode="constant", cval=float(np.float32(0.3))
    )


@pytest.mark.parametrize("shape", [(2, 3, 64, 64), (2, 20, 64, 64)])
def test_a_sweep_of_sigmas_shares_kernels(device, launches, shape):
    batch, axes = np.zeros(shape, np.float32), (2, 3) if shape[1] == 3 else (1, 2, 3)
    for sigma in np.linspace(0.7, 2, 25):
        vc.gaussian(batch, sigma, axes=axes, device=device)
    lengths = 1 if device == "cpu" else 2  # a GPU has a kernel for 9 taps, and one for 17
    assert len({launch.kernel for launch in launches}) == lengths * (len(axes) - 1)


def test_a_gaussian_keeps_every_flat_level(device):
    levels = np.broadcast_to(np.arange(2**16, dtype=np.uint16)[:, None], (2**16, 4))
    assert_same_bits(vc.gaussian(levels, 3, axes=1, device=device), levels)
    assert (vc.gaussian(np.full((9, 9), 180, np.uint8), 3, device=device) == 180).all()


def test_a_separable_window_may_outgrow_local_memory(each_device, rng):
    check_call(each_device, "gaussian", pixels(rng, (20, 30), np.float64), (56.25, 900))


def test_a_constant_extends_a_separable_filter_once(device):
    result = vc.separable(np.uint8([[0]]), [1, 2, 4], mode="constant", cval=1, device=device)
    assert result.item() == 7 * 7 - 2 * 2


def test_a_zero_in_a_line_keeps_nan_out(device):
    image = np.zeros((5, 5), np.float32)
    image[2, 2] = np.nan
    reached = np.isnan(vc.sobel(image, 1, device=device))
    assert np.argwhere(reached).tolist() == [[y, x] for y in (1, 2, 3) for x in (1, 3)]


@pytest.mark.parametrize("dtype", [np.uint64, np.int64])
def test_heights_are_exact_across_the_middle_of_64_bits(each_device, rng, dtype):
    image = rng.integers(0, 20, (9, 30)).astype(dtype) + dtype(
        np.iinfo(dtype).min // 2 + np.iinfo(dtype).max // 2 - 9
    )
    for name in ("erode", "dilate"):
        check_call(
            each_device, name, image, (2, 2), mode="ignore", heights=np.array([[3, -4], [0, 1]])
        )


def test_the_spare_taps_of_a_gaussian_spread_no_nan(device):
    image = np.zeros((70, 300), np.float32)
    image[30, 200] = np.nan
    assert np.isnan(vc.gaussian(image, (0.75, 1.25), device=device)).sum() == 7 * 11


@pytest.mark.parametrize(
    ("shape", "is_single"), [((9000, 5, 4), True), ((90, 5, 4), False), ((900, 50, 40), False)]
)
def test_a_gpu_takes_many_tiny_planes_without_tiles(install, launches, shape, is_single):
    image, device = np.zeros(shape, np.float32), install(Recorder(GPU))
    vc.correlate(image, np.ones((5, 5, 5)), axes=(0, 1, 2), device=device)
    assert (launches[0].method == "single outputs") == is_single


def test_dense_weights_on_a_large_image_get_tall_blocks(accelerator, install, launches, rng):
    image, weights = pixels(rng, (300, 210), np.float32), rng.normal(size=(15, 15))
    result = vc.correlate(image, weights, device=install(restricted(accelerator, cores=2)))
    assert launches[0].kernel.tiling.rows == 32
    assert_same_bits(result, vc.correlate(image, weights, device="cpu"))


@pytest.mark.parametrize("mode", ["reflect", "wrap", "nearest", "constant"])
def test_the_cpu_takes_a_column_of_taps_on_one_row_in_place(launches, rng, mode):
    image, weights = pixels(rng, (1, 700), np.float32), rng.normal(size=(9, 1)).astype(np.float32)
    weights[3] = 0
    check_call("cpu", "correlate", image, weights, mode=mode, cval=2)
    assert (launches[0].method == "one row") == (mode != "constant")


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("sides", [(9, 13), (2, 3, 5)])
def test_the_cpu_finds_each_gap_among_full_windows(tune, rng, sides, is_streamed):
    if is_streamed:  # blocks then start wherever a row of the result is aligned
        tune(cached_bytes=0, shortest_stream=0)
    image = rng.random((*[4] * (len(sides) - 2), 150, 403), np.float32)
    valid = rng.random(image.shape) > 0.0005
    lines = [rng.random(side, np.float32) + 0.1 for side in sides]
    dense = functools.reduce(np.multiply.outer, lines)
    keywords = {"mask": valid, "mode": "wrap", "device": "cpu"}
    expected = ndimage.correlate(image * valid, dense, float, mode="wrap") * dense.sum()
    expected /= ndimage.correlate(valid * 1.0, dense, mode="wrap")
    for found in vc.correlate(image, dense, **keywords), vc.separable(image, lines, **keywords):
        np.testing.assert_allclose(found[valid], expected[valid], rtol=2e-5)
