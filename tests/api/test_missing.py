"""Missing pixels through chains, arithmetic, `jit` and Dask. The fuzzer covers single filters."""

import pickle

import numpy as np
import pytest
from cases import pixels
from checks import assert_same_bits
from harness import library
from numpy.testing import assert_allclose, assert_array_equal
from samples import apply, every_filter

import vicinal as vc
from vicinal import opencv

_rng = np.random.default_rng(0)
IMAGE, OTHER = (pixels(_rng, (20, 30), "i2") // 64 for _ in "ab")
VALID, OTHER_VALID = _rng.random((2, 20, 30)) < 0.8
HOLED = np.ma.array(IMAGE, mask=~VALID)


def assert_same_masked(result, expected):
    assert_array_equal(np.ma.getmaskarray(result), np.ma.getmaskarray(expected))
    assert_same_bits(result.compressed(), expected.compressed())


def _chain(x, y):
    return vc.opening(vc.gaussian(x, 1) - y, 3) > 2


def _step_by_step():
    return vc.opening(vc.gaussian(HOLED, 1) - np.ma.array(OTHER, mask=~OTHER_VALID), 3) > 2


@pytest.mark.parametrize("memory", [None, "1MB"])
def test_validity_travels_through_a_chain(device, memory):
    chain = _chain(
        vc.lazy(IMAGE, mask=VALID), vc.lazy(np.where(OTHER_VALID, OTHER, 999), nodata=999)
    )
    chain = pickle.loads(pickle.dumps(chain))
    assert_same_masked(chain.compute(device, memory, masked=True), _step_by_step())
    assert_same_bits(chain.compute(device, memory), _step_by_step().filled(False))


def test_a_compiled_function_takes_masked_arrays():
    compiled, other = vc.jit(_chain), np.ma.array(OTHER, mask=~OTHER_VALID)
    assert not compiled(np.ma.array(IMAGE, mask=False), OTHER).mask.any()
    for _ in range(2):
        assert_same_masked(compiled(HOLED, other), _step_by_step())


@pytest.mark.parametrize("chunks", [7, (20, 4)])
def test_dask(chunks, tmp_path):
    da = library("dask.array")
    x, y = (da.from_array(each, chunks) for each in (HOLED, np.where(OTHER_VALID, OTHER, 999)))
    assert_same_masked(vc.gaussian(x, 1).compute(), vc.gaussian(HOLED, 1))
    by_mask = vc.median(da.from_array(IMAGE, chunks), 3, mask=da.from_array(VALID, 9), fill=True)
    assert_same_bits(by_mask.compute(), vc.median(IMAGE, 3, mask=VALID, fill=True))
    chain = _chain(vc.lazy(x), vc.lazy(y, nodata=999))
    assert_same_masked(chain.compute().compute(), _step_by_step())
    for name in ("a.zarr", "a.tif"):
        chain.astype("u1").save(tmp_path / name)
        result = vc.open(tmp_path / name).compute(masked=True)
        assert_same_masked(result, _step_by_step().astype("u1"))


@pytest.mark.parametrize(
    "expression",
    [
        lambda x, y, where: (x.astype("i4") + y)[::-2, 3:] * np.int16(2),
        lambda x, y, where: np.maximum(abs(x), y[:1]).astype("f4"),
        lambda x, y, where: where(IMAGE > 0, x, y),
        lambda x, y, where: where(x > 0, np.int16(1), y),
    ],
)
def test_arithmetic_follows_numpys_masked_arrays(expression):
    other = np.ma.array(OTHER, mask=~OTHER_VALID)
    result = expression(vc.lazy(HOLED), vc.lazy(other), vc.where).compute()
    assert_same_masked(result, expression(HOLED, other, np.ma.where))


def test_a_result_that_equals_the_no_data_value_is_valid_in_the_next_step():
    ones = vc.lazy(np.uint8([1, 1, 0, 3]), nodata=0)
    assert vc.box_mean(ones - 1, 3, mode="ignore").filled(9).compute().tolist() == [0, 0, 9, 2]


@every_filter
def test_a_masked_array_of_any_class_gives_one(name):
    class Reflectance(np.ma.MaskedArray):
        pass

    result = apply(name, HOLED.view(Reflectance))
    assert_same_bits(result.data, apply(name, IMAGE, mask=VALID))
    assert name == "integral" or (result.mask >= ~VALID).all()


def test_a_mask_that_cannot_be_kept_is_refused():
    class Measured:
        mask = ~VALID

        def __array__(self, dtype=None, copy=None):
            return IMAGE

    for lose in (
        lambda: vc.erode(Measured(), 3),
        lambda: vc.erode([*HOLED], 3),
        lambda: vc.erode(HOLED, 3, out=np.empty_like(IMAGE)),
        lambda: opencv.blur(vc.lazy(IMAGE, mask=VALID), (3, 3)),
    ):
        with pytest.raises(
            (TypeError, opencv.error), match=r"mask.* would be lost|take missing pixels for valid"
        ):
            lose()
    out = np.ma.zeros(IMAGE.shape, IMAGE.dtype)
    assert_same_masked(vc.erode(HOLED, 3, out=out), vc.erode(HOLED, 3))


def test_without_a_keyword_nan_spreads():
    assert np.isnan(vc.box_mean([1, np.nan, 3, 4], 3)).tolist() == [True, True, True, False]


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65_535), ("f4", 1)])
@pytest.mark.parametrize("name", ["gaussian", "box_mean", "median", "dilate", "unsharp"])
def test_a_transparent_colour_does_not_bleed(each_device, name, dtype, white):
    image = np.zeros((12, 16, 4), dtype)
    image[:, :7] = white
    result = apply(name, image, (5, 5), premultiply=True, device=each_device)
    assert_same_bits(result[..., 3], apply(name, image[..., 3], 5))
    assert_allclose(result[result[..., 3] > 0, :3], white, rtol=1e-6)


def test_premultiplying_weighs_colours_by_alpha(device, rng):
    image = rng.random((9, 40, 4), np.float32)
    padded = np.pad(image.astype(float), [(1, 1), (1, 1), (0, 0)], "symmetric")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (0, 1))
    expected = (windows[:, :, :3] * windows[:, :, 3:]).sum((3, 4)) / windows[:, :, 3:].sum((3, 4))
    for result in (
        vc.box_mean(image, 3, premultiply=True, device=device),
        vc.correlate(image, np.full((3, 3), 1 / 9), premultiply=True, device=device),
    ):
        assert_allclose(result[..., :3], expected, rtol=1e-5)
    with pytest.raises(ValueError, match="colours and then alpha"):
        vc.box_mean(image[..., :1], 3, premultiply=True)


def test_integers_that_became_floats_are_filled_with_any_float():
    image = vc.lazy(np.uint8([4, 0]), nodata=0).astype(np.float32)
    assert_array_equal(image.filled(np.nan), [4, np.nan])
