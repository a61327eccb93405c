"""The drop-in's labels, distances and statistics against SciPy itself, on any device."""

import logging

import numpy as np
import pytest
import scenes
import scipy.ndimage
from checks import assert_same_bits
from harness import library
from numpy.testing import assert_allclose, assert_array_equal

import vicinal as vc
from vicinal import ndimage

MASK = scenes.blobs((50, 70), 2)
LABELS = scipy.ndimage.label(MASK)[0]


@pytest.fixture(autouse=True)
def _none_goes_to_scipy(caplog):
    caplog.set_level(logging.DEBUG, "vicinal.ndimage")
    yield
    assert not [each for each in caplog.get_records("call") if "went to SciPy" in each.getMessage()]


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("label", {}),
        ("label", {"structure": np.ones((3, 3)), "output": np.uint8}),
        ("distance_transform_edt", {}),
        ("distance_transform_edt", {"sampling": (0.3, 0.71), "return_indices": True}),
        ("distance_transform_cdt", {}),
        ("distance_transform_cdt", {"metric": "cityblock"}),
        ("distance_transform_bf", {}),
        ("distance_transform_bf", {"metric": "chessboard"}),
        ("binary_fill_holes", {"structure": np.ones((3, 3))}),
        ("binary_fill_holes", {"axes": 1}),
        ("binary_propagation", {"mask": scenes.noise(MASK.shape), "border_value": 1}),
    ],
)
def test_images(each_device, name, keywords):
    for image in (LABELS * 0.5, ~MASK, np.ones_like(MASK), np.zeros_like(MASK)):
        expected = getattr(scipy.ndimage, name)(image, **keywords)
        found = getattr(ndimage, name)(vc.to_device(image, each_device), **keywords)
        pairs = (
            zip(found, expected, strict=True) if type(expected) is tuple else [(found, expected)]
        )
        for ours, theirs in pairs:
            stays = each_device != "cpu" or name.startswith("binary")
            assert type(ours) is (vc.DeviceArray if stays and np.ndim(theirs) else type(theirs))
            assert_same_bits(ours, theirs)


def test_boxes(device):
    gapped = vc.to_device(LABELS * (LABELS != 2), device)
    for most in (0, 3, 99):
        assert ndimage.find_objects(gapped, most) == scipy.ndimage.find_objects(
            np.asarray(gapped), most
        )


def test_too_narrow_an_output():
    with pytest.raises(RuntimeError, match="bit-depth"):
        ndimage.label(scenes.checkerboard((30, 30)), output=np.uint8)


@pytest.mark.parametrize(
    "name",
    [
        "sum_labels",
        "mean",
        "variance",
        "standard_deviation",
        "minimum",
        "maximum",
        "center_of_mass",
    ],
)
@pytest.mark.parametrize("dtype", ["i2", "f8"])
def test_statistics(name, dtype, rng):
    image = rng.uniform(1, 999, MASK.shape).astype(dtype)
    if dtype == "f8":
        image.flat[np.flatnonzero(LABELS == 1)[0]] = np.nan
    for chosen in [(), (LABELS,), (LABELS, 2), (LABELS, [3, 0, 1, 500]), (LABELS[0], np.arange(3))]:
        with np.errstate(all="ignore"):
            expected = getattr(scipy.ndimage, name)(image, *chosen)
        found = getattr(ndimage, name)(image, *chosen)
        assert type(found) is type(expected)
        assert_allclose(found, expected, rtol=1e-12, strict=True)


def test_a_lazy_image_stays_lazy():
    labels, count = ndimage.label(ndimage.binary_fill_holes(vc.lazy(MASK)))
    expected = scipy.ndimage.label(scipy.ndimage.binary_fill_holes(MASK))
    for ours, theirs in zip(vc.compute(labels, count), expected, strict=True):
        assert_array_equal(ours, theirs)


def test_a_dask_array_is_computed_as_scipy_computes_it():
    chunked = library("dask.array").from_array(LABELS, 20)
    for name in ("binary_fill_holes", "distance_transform_edt", "maximum"):
        found, expected = getattr(ndimage, name)(chunked), getattr(scipy.ndimage, name)(LABELS)
        assert type(found) is type(expected)
        assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "name", ["median", "extrema", "minimum_position", "maximum_position", "histogram"]
)
@pytest.mark.parametrize("groups", [(), (LABELS,), (LABELS, 2), (LABELS, [3, 0, 1])])
def test_statistics_of_order(name, groups, rng):
    image = rng.permutation(MASK.size).reshape(MASK.shape) / 7
    arguments = image, *(50, 400, 7) * (name == "histogram"), *groups
    found, expected = (getattr(each, name)(*arguments) for each in (ndimage, scipy.ndimage))
    is_listed = name == "histogram" and groups[1:] == ([3, 0, 1],)
    np.testing.assert_equal(*(map(list, (found, expected)) if is_listed else (found, expected)))
