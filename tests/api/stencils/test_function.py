"""`vicinal.stencil`, as a user calls it. The fuzzer checks its arithmetic."""

import math
import pickle

import numpy as np
import pytest
from cases import pixels
from checks import assert_same_bits
from harness import library, python
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import vicinal as vc
from vicinal._compiler.build import build

IMAGE = np.random.default_rng(0).random((30, 50), np.float32) * 100


@vc.stencil
def slope(z, cell=30.0):
    """In degrees."""
    dx, dy = (z[0, 1] - z[0, -1]) / (2 * cell), (z[1, 0] - z[-1, 0]) / (2 * cell)
    return np.degrees(np.arctan(np.hypot(dx, dy)))


def test_it_gives_what_numpy_does(each_device):
    dy, dx = (each[1:-1, 1:-1] for each in np.gradient(np.pad(IMAGE, 1, "edge").astype(float), 7.0))
    result = slope(IMAGE, cell=7.0, mode="nearest", device=each_device)
    assert result.dtype == np.float32
    assert_allclose(result, np.degrees(np.arctan(np.hypot(dx, dy))), rtol=1e-5)
    assert (slope.__name__, slope.__doc__) == ("slope", "In degrees.")


def test_a_new_number_neither_traces_nor_compiles():
    runs = []

    @vc.stencil
    def blur(z, sigma):
        runs.append(sigma)
        y, x = np.mgrid[-2:3, -2:3]
        weights = np.exp(-(x * x + y * y) / (2 * sigma**2))
        return (z[-2:3, -2:3] * (weights / weights.sum())).sum()

    blur(IMAGE, 1.0)
    compiled = build.cache_info().misses
    for sigma in (0.7, 2.0, 9.5):
        assert_allclose(
            blur(IMAGE, sigma), ndimage.gaussian_filter(IMAGE, sigma, output=float, radius=2)
        )
    assert (len(runs), build.cache_info().misses) == (1, compiled)


def test_numbers_promote_as_in_numpy_but_never_wrap():
    image, scaled = np.uint8([0, 200, 255]), vc.stencil(lambda z, k: z[0] * k)
    above = vc.stencil(lambda z, k: z[0] > k)
    for number in (2.5, np.float32(2), np.int64(3), True):
        assert_same_bits(scaled(image, number), image * number)
    for level in (-1, 199, 255, 10**20):
        assert_same_bits(above(image, level), image > level)
    for number in (2, 300, -7, 2**40):
        assert scaled(image, number).tolist() == [0, 200 * number, 255 * number]


def test_a_number_may_not_change_the_structure():
    scaled = vc.stencil(lambda z, n: z[0] * 2 ** (n - 5))
    assert scaled([8], 8).tolist() == [64]
    with pytest.raises(TypeError, match=r"pow .* another type or shape"):
        scaled([8], 3)


def test_other_arguments_are_part_of_the_structure():
    @vc.stencil
    def weighed(z, weights, *, how="sum"):
        return getattr(z[-1:2] * weights, how)()

    assert weighed([1, 2, 4], (1, 0, -1)).tolist() == [-1, -3, -2]
    assert weighed([1, 2, 4], (1, 0, -1), how="max").tolist() == [1, 1, 2]


def test_a_window_is_a_small_array():
    @vc.stencil
    def parts(z):
        window = z[-1:2, -1:2]
        return window.max(axis=0).min(), np.sum(window.T[0]), sum(np.flip(window, 1).ravel()[::4])

    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(image := IMAGE.astype(int), 1, "wrap"), (3, 3)
    )
    expected = windows.max(2).min(2), windows[..., 0].sum(2), np.trace(windows[..., ::-1], 0, 2, 3)
    assert_array_equal(parts(image, mode="wrap"), expected)


def test_images_broadcast_and_a_statistic_is_a_number():
    lit = vc.stencil(lambda z, light, level: z[0, 1] * light[0, 0] > level)
    level = vc.lazy(IMAGE).mean()
    expected = np.roll(IMAGE, -1, 1) * IMAGE[0] > level.compute()
    assert_same_bits(lit(IMAGE, IMAGE[0], level, mode="wrap").compute(), expected)


def test_out_takes_a_type_for_each_result_and_may_be_the_input():
    both = vc.stencil(lambda z: (z[0, 1], z[1, 0] * 3))
    image, other = IMAGE.copy(), np.zeros(IMAGE.shape, np.uint8)
    assert both(image, mode="wrap", out=(image, other))[1] is other
    assert_same_bits(image, np.roll(IMAGE, -1, 1))
    assert_same_bits(other, (np.roll(IMAGE, -1, 0) * 3).round().clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize("dtype", [np.int16, np.int32])
def test_a_negation_survives_a_chain_of_maxima(each_device, rng, dtype):
    """NVIDIA's assembler has lost it."""
    image = np.append(pixels(rng, 98, dtype), [np.iinfo(dtype).min] * 2).astype(dtype)
    a, b, c = (np.roll(image, -i) for i in range(3))
    forms = np.negative, abs, lambda x: x * -1, lambda x: x * -8, lambda x: 0 - x
    greatest = vc.stencil(lambda z: [np.maximum(np.maximum(z[0], f(z[1])), z[2]) for f in forms])
    for result, form in zip(greatest(image, mode="wrap", device=each_device), forms, strict=True):
        exact = form(b.astype(np.int32))  # 16 bits are widened, and 32 wrap
        np.testing.assert_array_equal(result, np.maximum(np.maximum(a, exact), c))


def test_roi_and_empty_images():
    assert_same_bits(slope(IMAGE, roi=np.s_[3:9, 40:]), slope(IMAGE)[3:9, 40:])
    assert slope(np.zeros((0, 4))).shape == (0, 4)


def test_a_missing_pixel_spoils_what_reads_it():
    step, image = vc.stencil(lambda a, b: a[1] - b[-1]), np.float32([1, 2, -9, 8, 16, 32])
    assert step(image, image, nodata=-9).tolist() == [1, -9, -9, -9, 24, 16]
    assert step(image, image, nodata=-9, fill=True).tolist() == [1, -9, 6, -9, 24, 16]
    assert step(np.ma.masked_equal(image, 32), image).tolist() == [1, -10, 6, 25, None, None]


def test_it_fuses_and_streams(tmp_path):
    np.save(tmp_path / "in.npy", image := np.tile(IMAGE, (20, 12)))
    chain = slope(vc.gaussian(vc.open(tmp_path / "in.npy"), 1)) > 3
    assert "formula of 3×3 along axes (0, 1), greater -> bool" in chain.explain()
    assert_same_bits(chain.compute(memory="2MB"), slope(vc.gaussian(image, 1)) > 3)


@pytest.mark.parametrize("module", ["torch", "jax.numpy", "cupy", "dask.array"])
def test_what_goes_in_comes_out(module):
    result = slope(given := library(module).asarray(IMAGE))
    assert type(result) is type(given)
    assert_array_equal(np.asarray(result) if "dask" in module else result.tolist(), slope(IMAGE))


def _plain(z):
    return z[0, 1] - z[0, 0]


def test_it_pickles_and_so_does_its_chain():
    for stencil in (slope, vc.stencil(_plain)):
        assert_same_bits(pickle.loads(pickle.dumps(stencil))(IMAGE), stencil(IMAGE))
    chain = vc.stencil(lambda z, k: z[1, 1] * k)(vc.lazy(IMAGE), 2)
    assert_same_bits(pickle.loads(pickle.dumps(chain)).compute(), chain.compute())


def test_one_from_a_script_reaches_a_worker(tmp_path):
    library("cloudpickle")
    path = str(tmp_path / "pickle")
    python(f"""
import cloudpickle, vicinal as vc
@vc.stencil
def step(z):
    return z[1] - z[0]
open({path!r}, "wb").write(cloudpickle.dumps(step))
""")
    assert pickle.loads((tmp_path / "pickle").read_bytes())([1, 4]).tolist() == [3, 0]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda z, k: z[0, 0] if z[0, 1] > 0 else 0, "branch on a pixel"),
        (lambda z, k: max(z[0, 0], z[0, 1]), "numpy.maximum"),
        (lambda z, k: z[0, 0] if k > 0 else z[0, 1], "branch on a number"),
        (lambda z, k: z[0, z[0, 0].astype(int)], "must be constant"),
        (lambda z, k: z[0, k], "must be constant"),
        (lambda z, k: z[0, -k : k + 1].sum(), "must be constant"),
        (lambda z, k: sum(z[0, i] for i in range(k)), "must be constant"),
        (lambda z, k: z[0, 0.5], "float"),
        (lambda z, k: z[0, :].sum(), "both of its ends"),
        (lambda z, k: z[0, 1:1].sum(), "empty"),
        (lambda z, k: z[0, 256], "from -255 to 255"),
        (lambda z, k: z * 2, "whole image"),
        (lambda z, k: z[0, 0] + z, "whole image"),
        (lambda z, k: z[0, 0] / z.shape[0], "shape of an image"),
        (lambda z, k: z[0, 0] + vc.lazy(IMAGE), "not one of its arguments"),
        (lambda z, k: math.sqrt(z[0, 0]), "math's"),
        (lambda z, k: z[0, 0] * math.exp(k), "math's"),
        (lambda z, k: np.arcsinh(z[0, 0]), "arcsinh"),
        (lambda z, k: np.median(z[0, -1:2]), "numpy.median"),
        (lambda z, k: z[0, -1:2].std(), "std"),
        (lambda z, k: z[0, -1:2].argmax(), "argmax"),
        (lambda z, k: np.arange(9)[z[0, 0].astype(int)], "index"),
        (lambda z, k: vc.gaussian(z[0, -1:2], 1), "pixels in a NumPy array"),
        (lambda z, k: z[-255:256, -255:256].sum(), "3,000 operations"),
        (lambda z, k: sum(z[0, 0] for _ in range(10**9)), "3,000 operations"),
    ],
)
def test_an_error_names_its_cause_and_the_line(function, cause):
    with pytest.raises((TypeError, ValueError), match=cause) as caught:
        vc.stencil(function)(IMAGE, 2)
    assert f"line {function.__code__.co_firstlineno} of {__file__}: (lambda z" in str(caught.value)


@pytest.mark.parametrize(
    ("function", "images", "keywords", "cause"),
    [
        (lambda z: z[0, -1:2], [IMAGE], {}, "reduce a window"),
        (lambda z: None, [IMAGE], {}, "must return a pixel"),
        (lambda z: z[0] + z[0, 0], [IMAGE], {}, "same number of offsets"),
        (lambda z: z[0], [IMAGE], {}, "axes="),
        (lambda z: z[0, 0], [IMAGE], {"mode": "ignore"}, "no meaning"),
        (lambda z: z[0, 0], [IMAGE], {"anchor": 1}, "no keyword 'anchor'"),
        (lambda z: z[0, 0], [3], {}, "needs an array"),
        (lambda z, w: z[0, 0], [IMAGE, np.eye(3)], {}, "pass it as a tuple"),
        (lambda *z: z[0][0, 0], [IMAGE] * 17, {}, "16 images"),
        (lambda z: z[-99, -99, -99] + z[9, 9, 9], [IMAGE[None]], {}, "262,144 cells"),
    ],
)
def test_a_bad_call_is_named(function, images, keywords, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        vc.stencil(function)(*images, **keywords)


@pytest.mark.slow
def test_the_largest_body_and_the_farthest_offsets(each_device):
    largest = vc.stencil(lambda z: z[-18:19, -18:19].max())
    assert_same_bits(largest(IMAGE, device=each_device), ndimage.maximum_filter(IMAGE, 37))
    farthest = vc.stencil(lambda z: z[-255, -255] - z[255, 255])
    expected = np.roll(IMAGE, 255, (0, 1)) - np.roll(IMAGE, -255, (0, 1))
    assert_same_bits(farthest(IMAGE, mode="wrap", device=each_device), expected)
