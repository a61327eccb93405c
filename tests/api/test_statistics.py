"""The statistics of lazy images and device arrays, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import vicinal as vc

NAMES = "min", "max", "sum", "mean", "std"


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 1), (0, 2)], ids=str)
@pytest.mark.parametrize("dtype", ["u2", "f8"])
def test_along_any_axes_of_a_large_image(each_device, axis, dtype, rng):
    image = rng.uniform(0, 60_000, (7, 40, 301)).astype(dtype)
    held = vc.to_device(image, each_device)
    for name in NAMES:
        expected = getattr(image, name)(axis)
        assert_allclose(np.asarray(getattr(held, name)(axis)), expected, rtol=1e-12, strict=True)
    found = held.percentile([0, 12.5, 99], axis, keepdims=True)
    assert_allclose(
        np.asarray(found), np.percentile(image, [0, 12.5, 99], axis, keepdims=True), rtol=1e-14
    )


@pytest.mark.parametrize("name", NAMES)
def test_numpys_own_functions_still_give_its_values(name, rng):
    image = rng.random((9, 70), np.float32)
    for given in (vc.lazy(image), vc.to_device(image, "cpu")):
        for keywords in ({}, {"axis": 1, "keepdims": True}):
            found, expected = (getattr(np, name)(each, **keywords) for each in (given, image))
            assert type(found) is type(expected)
            np.testing.assert_allclose(found, expected, rtol=1e-6, strict=True)


def test_they_are_lazy_and_broadcast(rng):
    image = rng.random((3, 20, 30))
    x, each = vc.lazy(image), {"axis": (1, 2), "keepdims": True}
    scores = (x - x.mean(**each)) / x.std(**each)
    assert_allclose(scores.compute(), (image - image.mean(**each)) / image.std(**each), atol=1e-12)


def test_a_nan_spreads_and_a_missing_pixel_does_not():
    image = np.float32([[1, np.nan], [3, 5]])
    for name in NAMES:
        assert np.isnan(getattr(vc.lazy(image), name)().compute())
        expected = getattr(np, f"nan{name}")(image)
        assert_allclose(getattr(vc.lazy(image, nodata=np.nan), name)().compute(), expected, 1e-6)
    none = vc.lazy(image, mask=np.array([[False], [True]])).mean(1).compute(masked=True)
    assert none.tolist() == [None, 4]


def test_a_projection_keeps_its_axes():
    stack = vc.lazy(np.ones((3, 4, 5)), axes="zyx", spacing=(2, 0.5, 0.5))
    assert (stack.max("z").axis_names, stack.max("z").spacing) == (("y", "x"), (0.5, 0.5))


def test_nothing_has_a_sum_but_no_minimum():
    empty = vc.lazy(np.zeros((3, 0), np.uint8))
    assert_array_equal(empty.sum(1).compute(), np.zeros(3, np.uint64), strict=True)
    assert empty.min(0).compute().shape == (0,)
    with pytest.raises(ValueError, match="no min"):
        empty.min()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: x.mean(2), "axis is 2"),
        (lambda x: x.sum((0, 0)), "different axes"),
        (lambda x: x.percentile(101), "q must be"),
        (lambda x: x.percentile("half"), "q must be a number"),
        (float, "no one number"),
    ],
)
def test_a_bad_argument_is_named(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call(vc.lazy(np.ones((2, 3))))
