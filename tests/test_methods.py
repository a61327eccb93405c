"""Calls that are large or odd enough to reach each method, where random ones seldom do."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import surroundings
from cases import BORDERS, Case, pixels
from checks import assert_same_bits

import vicinal as vc
from vicinal._devices import find
from vicinal._kernels import schedules
from vicinal._kernels.cpu import strip
from vicinal._plan import lower, recorder


def _check(device, name, image, window, *arguments, mode="reflect", cval=0, **keywords):
    size = np.shape(window) if isinstance(window, np.ndarray) else window
    keywords |= {"axes": tuple(range(len(size))), "mode": mode, "cval": cval}
    if name != "gaussian":
        keywords["anchor"] = tuple(side // 2 for side in size)
    Case(name, image, [window, *arguments], keywords).check(device)


@pytest.mark.parametrize(
    ("dtype", "shape", "footprint", "mode"),
    [
        (np.uint8, (70, 140), np.ones((45, 45)), "constant"),
        (np.int8, (150, 9, 3), np.ones((401, 1)), "wrap"),
        (np.uint16, (30, 90, 2), vc.disk(28), "mirror"),
        (np.int16, (300, 20), np.ones((121, 5)), "nearest"),
        (np.float16, (5, 700), np.ones((1, 301)), "reflect"),
        (np.uint16, (5, 6, 30), np.ones((3, 5, 81)), "constant"),
    ],
)
def test_a_large_rank_slides_a_histogram(device, kernels, rng, dtype, shape, footprint, mode):
    image = pixels(rng, shape, dtype, specials=True)
    _check(device, "percentile", image, footprint, 40, mode=mode, cval=7)
    assert "histogram" in kernels[0].name


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("footprint", [vc.disk(7), np.ones((2, 150))], ids=["disk", "long"])
def test_a_large_rank_of_wide_pixels(device, rng, dtype, footprint):
    _check(device, "median", pixels(rng, (70, 300), dtype), footprint)


@pytest.mark.parametrize("size", [(2, 2), (3, 3), (2, 5), (5, 5), (7, 4), (3, 3, 3), (9, 9)])
def test_a_network_over_a_rectangle(rng, size):
    image, count = pixels(rng, (5, 11, 70)[-len(size) :], np.uint8), np.prod(size)
    for rank in {1, count // 3, count // 2}:
        _check("cpu", "rank", image, size, int(rank))


@pytest.mark.parametrize("width", [70, 72])
def test_a_network_shares_sorted_lines(accelerator, rng, width):
    _check(accelerator, "median", pixels(rng, (37, width), np.float32, specials=True), (5, 4))


def test_a_mean_of_an_odd_count_rounds_exactly(device):
    totals = np.arange(255 * 2055 + 1)[1027::2055, None] + (0, 1)  # either side of each half
    image = (totals.reshape(-1, 1) + np.arange(2055)) // 2055
    means = vc.box_mean(image.astype(np.uint8), 2055, axes=1, mode="wrap", device=device)
    assert (means == np.rint(totals.reshape(-1, 1) / 2055)).all()


@pytest.mark.parametrize(("rounding", "round"), [("nearest", np.rint), ("trunc", np.floor)])
def test_a_mean_of_few_bytes_rounds_exactly(rounding, round):
    for count in range(1, 259):
        steps = 0, (count - 1) // 2, count // 2, count // 2 + 1, count - 1
        totals = (count * np.arange(256)[:, None] + steps).clip(max=255 * count).reshape(-1, 1)
        image = ((totals + np.arange(count)) // count).astype(np.uint8)
        means = vc.box_mean(image, count, axes=1, mode="wrap", rounding=rounding, device="cpu")
        assert (means == round(totals / count)).all(), count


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
def test_short_weights_sum_bytes_in_16_bits(kernels, rng, weights, dtype, summed_in):
    image = rng.integers(256, size=(40, 150), dtype=np.uint8)
    image[:20] = 255 * (image[:20] > 30)
    keywords = {"mode": "constant", "cval": 255, "device": "cpu"}
    exact = vc.separable(image.astype(np.float64), weights, **keywords)
    expected = exact.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    assert_same_bits(vc.separable(image, weights, dtype=dtype, **keywords), expected)
    dense = np.outer(weights, weights)
    assert_same_bits(vc.correlate(image, dense, dtype=dtype, **keywords), expected)
    assert [kernel.taps.type for kernel in kernels[1:]] == [summed_in] * 2


@pytest.mark.parametrize("cval", [0.5, -9, 70_000, np.nan])
def test_bytes_that_became_floats_may_have_any_border(cval):
    image, keywords = np.ones((3, 40), np.uint8), {"mode": "constant", "cval": cval, "dtype": "i4"}
    fused = vc.correlate(vc.lazy(image).astype("f4"), np.ones((3, 3)), **keywords).compute("cpu")
    assert_same_bits(fused, vc.correlate(image.astype("f4"), np.ones((3, 3)), **keywords))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("name", ["erode", "correlate", "gaussian"])
def test_a_large_result_bypasses_the_cache(kernels, monkeypatch, rng, name, dtype):
    """Rows of an odd length start at every alignment."""
    monkeypatch.setattr(strip, "_CACHED_BYTES", 0)
    window = {"erode": (4, 5), "correlate": rng.normal(size=(3, 3)), "gaussian": (1, 3)}[name]
    _check("cpu", name, pixels(rng, (20, 8195), dtype), window)
    assert kernels[0].streaming or (dtype == np.uint8 and name != "erode")


def test_a_rank_counts_past_16_bits(device):
    image = np.zeros((3, 3), np.uint8)
    image[1] = 9
    assert_same_bits(vc.median(image, 301, mode="wrap", device=device), 0 * image)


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
def test_a_mask_is_packed_into_bits(
    each_device, kernels, monkeypatch, rng, name, shape, footprint, mode
):
    monkeypatch.setattr(schedules, "_LEAST_PACKED_WORK", 0)
    mask = (rng.random(shape) < 0.003) ^ (name in ("erode", "white_tophat"))
    _check(each_device, name, mask, footprint, mode=mode, cval=1)
    assert "pack" in [kernel.name for kernel in kernels]


@pytest.mark.parametrize(
    ("name", "shape", "axis", "size", "mode"),
    [
        ("box_mean", (20_011,), 0, 30, "ignore"),
        ("white_tophat", (2, 20_011), 1, 9, "wrap"),
        ("median", (20_011, 3), 0, 5, "constant"),
    ],
)
def test_a_long_signal_is_laid_out_in_rows(device, kernels, rng, name, shape, axis, size, mode):
    keywords = {"axes": (axis,), "anchor": (1,), "mode": mode, "cval": 3}
    Case(name, pixels(rng, shape, np.int16), [(size,)], keywords, roi=np.s_[..., 1:]).check(device)
    assert len(kernels) >= 5  # for its body and its ends, here and in the plain call


def test_a_vast_footprint_on_three_axes_is_folded_in_parts(each_device, kernels, monkeypatch, rng):
    monkeypatch.setattr(lower, "_MOST_MASK_ROWS", 20)
    _check(each_device, "dilate", pixels(rng, (9, 10, 40), np.uint8), vc.ball(3), mode="ignore")
    assert len(kernels) >= 8


@pytest.mark.parametrize(("sigma", "passes"), [(0.5, 1), (2, 1), (40, 2)])
def test_a_gaussian_takes_one_trip_where_it_can(device, kernels, rng, sigma, passes):
    image = pixels(rng, (100, 140), np.float32)
    vc.gaussian(image, sigma, device=device)
    assert len(kernels) == passes
    _check(device, "gaussian", image, (sigma, sigma), mode="constant", cval=float(np.float32(0.3)))


@pytest.mark.parametrize("shape", [(2, 3, 64, 64), (2, 20, 64, 64)])
def test_a_sweep_of_sigmas_shares_kernels(device, kernels, shape):
    batch, axes = np.zeros(shape, np.float32), (2, 3) if shape[1] == 3 else (1, 2, 3)
    for sigma in np.linspace(0.7, 2, 25):
        vc.gaussian(batch, sigma, axes=axes, device=device)
    lengths = 1 if device == "cpu" else 2  # a GPU has a kernel for 9 taps, and one for 17
    assert len(set(kernels)) == lengths * (len(axes) - 1)


def test_a_gaussian_keeps_every_flat_level(device):
    levels = np.broadcast_to(np.arange(2**16, dtype=np.uint16)[:, None], (2**16, 4))
    assert_same_bits(vc.gaussian(levels, 3, axes=1, device=device), levels)
    assert (vc.gaussian(np.full((9, 9), 180, np.uint8), 3, device=device) == 180).all()


def test_a_separable_window_may_outgrow_local_memory(device, rng):
    _check(device, "gaussian", pixels(rng, (20, 30), np.float64), (56.25, 900))


def test_a_constant_extends_a_separable_filter_once(device):
    result = vc.separable(np.uint8([[0]]), [1, 2, 4], mode="constant", cval=1, device=device)
    assert result.item() == 7 * 7 - 2 * 2


def test_a_zero_in_a_line_keeps_nan_out(device):
    image = np.zeros((5, 5), np.float32)
    image[2, 2] = np.nan
    reached = np.isnan(vc.sobel(image, 1, device=device))
    assert np.argwhere(reached).tolist() == [[y, x] for y in (1, 2, 3) for x in (1, 3)]


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 2**23), (np.float64, 2**46)])
def test_a_variance_ignores_a_large_offset(each_device, rng, dtype, offset):
    signal = rng.integers(-3, 4, (40, 50)).astype(dtype)  # across a power of two, once shifted
    expected = vc.local_variance(signal.astype(np.int8), (9, 31), dtype=np.float64)
    result = vc.local_variance(signal + offset, (9, 31), device=each_device)
    np.testing.assert_allclose(result, expected, rtol=1e-4 if dtype == np.float64 else 1e-7)


@pytest.mark.parametrize("value", [np.float32(0.1), 1e9 / 3, -1e300, 1e-160, np.int64(2**63 - 5)])
def test_a_flat_window_has_no_variance(each_device, value):
    image = np.full((30, 40), value)
    image[:, :3] = 0
    assert not vc.local_std(image, (101, 7), mode="ignore", device=each_device)[:, 6:].any()


def test_a_variance_over_the_largest_window():
    share = Fraction(32_767, 65_535) ** 2  # of the window that is the corner pixel
    result = vc.local_variance(np.uint16([[65_535, 0], [0, 0]]), 65_535, mode="wrap")
    assert result[0, 0] == pytest.approx(float(65_535**2 * share * (1 - share)), rel=1e-6)


@pytest.mark.parametrize("dtype", [np.uint64, np.int64])
def test_heights_are_exact_across_the_middle_of_64_bits(each_device, rng, dtype):
    image = rng.integers(0, 20, (9, 30)).astype(dtype) + dtype(
        np.iinfo(dtype).min // 2 + np.iinfo(dtype).max // 2 - 9
    )
    for name in ("erode", "dilate"):
        _check(each_device, name, image, (2, 2), mode="ignore", heights=np.array([[3, -4], [0, 1]]))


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


@pytest.mark.parametrize(
    ("filter", "dtype", "size", "mode"),
    [
        (vc.box_sum, "f4", (131, 47), "reflect"),
        (vc.box_mean, "f4", (112, 34), "wrap"),
        (vc.erode, "i2", (40, 107), "ignore"),
    ],
)
def test_long_lines(accelerator, kernels, filter, dtype, size, mode, rng):
    image = pixels(rng, (700, 720), dtype)  # some tiles are near no edge
    result = filter(vc.to_device(image, accelerator), size, mode=mode)
    if find(accelerator).limits.local_bytes >= 48 << 10:
        assert [type(kernel).__name__ for kernel in kernels] == ["LineKernel"] * 2
    assert_same_bits(np.asarray(result), filter(image, size, mode=mode, device="cpu"))


@pytest.mark.parametrize(("dtype", "passes"), [(np.float32, 2), (np.uint8, 1)])
def test_a_ring_past_the_cache_is_split_unless_its_sum_runs(kernels, rng, dtype, passes):
    image = pixels(rng, (120, 30), dtype)
    _check("cpu", "box_sum", image, (201, 171), mode="constant", cval=3)
    kernels.clear()
    vc.box_sum(image, (201, 171), device="cpu")
    assert len(kernels) == passes


def test_tall_windows_keep_many_threads_busy(monkeypatch):
    grids, cpu = [], find("cpu")
    monkeypatch.setattr(cpu, "limits", replace(cpu.limits, cores=16))
    monkeypatch.setattr(recorder.Recorder, "launch", lambda _, launch: grids.append(launch.grid))
    surroundings.forget_plans(monkeypatch)
    for side in (101, 135, 175):
        vc.erode(np.zeros((4096, 4096), np.float32), side, device="cpu")
    rounds = np.prod(grids, axis=1) / 16
    assert len(rounds) == 3
    assert (rounds / np.ceil(rounds) > 0.8).all()


def test_the_spare_taps_of_a_gaussian_spread_no_nan(device):
    image = np.zeros((70, 300), np.float32)
    image[30, 200] = np.nan
    assert np.isnan(vc.gaussian(image, (0.75, 1.25), device=device)).sum() == 7 * 11
