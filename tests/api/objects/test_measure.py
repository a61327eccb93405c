"""Measurements against scikit-image, and where digits or labels could be lost."""

import numpy as np
import pytest
import scenes
from harness import peak_bytes
from numpy.testing import assert_allclose, assert_array_equal
from skimage.measure import regionprops_table

import vicinal as vc

NAMES = [
    *("label", "area", "bbox", "centroid", "centroid_weighted", "inertia_tensor_eigvals"),
    *("intensity_min", "intensity_max", "intensity_mean", "intensity_std"),
    *("axis_major_length", "axis_minor_length"),
]


@pytest.mark.parametrize(("shape", "spacing"), [((300, 270), (0.5, 2)), ((30, 40, 50), None)])
@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_it_is_scikit_images(each_device, shape, spacing, dtype, rng):
    labels, image = vc.label(scenes.blobs(shape, 2)), rng.uniform(1, 60_000, shape).astype(dtype)
    labels = labels if len(shape) == 2 else vc.remove_small_objects(labels, 30)
    names = NAMES + ["eccentricity", "orientation"] * (len(shape) == 2)
    table = vc.measure(labels, image, properties=names, spacing=spacing, device=each_device)
    expected = regionprops_table(labels, image.astype(float), names, spacing=spacing)
    assert [*table] == [*expected]
    for name, column in expected.items():
        if name == "orientation":  # which is the same after a half turn
            assert_allclose(np.sin(table[name] - column), 0, atol=1e-6)
        else:
            assert_allclose(table[name], column, 1e-9, 1e-6, err_msg=name)


def test_the_default_columns():
    plain = ["label", "area", "bbox-0", "bbox-1", "centroid-0"]
    assert [*vc.measure([0, 1])] == plain
    intensities = [f"intensity_{each}" for each in ("min", "max", "mean", "std", "sum")]
    assert [*vc.measure([0, 1], [5, 6])] == plain + intensities


def test_a_far_origin_and_a_high_level_cost_no_digit(device):
    labels = np.zeros((40, 30_010), np.uint8)
    labels[3:6, 30_000:30_003] = labels[6, 30_000] = 255
    image = np.broadcast_to(1e9 + np.arange(30_010) % 7 / 8, labels.shape)
    names = ["label", "centroid", "inertia_tensor_eigvals", "intensity_std"]
    far = vc.measure(labels, image, properties=names, device=device)
    near = vc.measure(labels[:, 29_995:], image[:, 29_995:] - 1e9, properties=names, device=device)
    assert (far.pop("centroid-1"), far["label"]) == (30_000.9, 255)
    for name, column in far.items():
        assert_array_equal(column, near[name])


def test_a_vast_label_costs_no_more_than_a_small_one(device):
    labels = np.zeros((50, 60), np.int64)
    labels[0, :2], labels[-1] = 2**40, 1
    table = vc.measure(labels, device=device)
    assert (table["label"].tolist(), table["area"].tolist()) == ([1, 2**40], [60, 2])
    assert peak_bytes(lambda: vc.measure(labels, device=device)) < 10e6


def test_a_table_grows_until_it_holds_every_label(device, tune, rng):
    tune(least_table=8)
    labels = rng.integers(-(2**60), 2**60, (40, 50))
    assert_array_equal(vc.measure(labels, device=device)["label"], np.unique(labels))


def test_sums_of_integers_are_exact():
    table = vc.measure([1, 1, 1], np.uint64([2**64 - 1, 2**64 - 2, 2**64 - 3]))
    assert table["intensity_sum"][0] == 3 * 2**64 - 6
    assert table["intensity_std"][0] == np.sqrt(2 / 3)


def test_a_batch_adds_a_column_with_its_axis_name():
    labels = vc.lazy(np.int32([[[1, 0]], [[0, 0]], [[2, 1]]]), axes="tyx")
    table = vc.measure(labels, properties=["label"])
    assert {name: column.tolist() for name, column in table.items()} == {
        "t": [0, 2, 2],
        "label": [1, 1, 2],
    }


def test_missing_intensities_are_left_out():
    table = vc.measure([1, 1, 1, 2], [4, -1, 8, -1], nodata=-1)
    assert table["area"].tolist() == [3, 1]
    assert_array_equal(
        [table["intensity_mean"], table["intensity_max"]], [[6, np.nan], [8, np.nan]]
    )


def test_an_image_with_channels(rng):
    labels, photo = vc.label(scenes.blobs((40, 50), 2)), rng.integers(1, 255, (40, 50, 3), np.uint8)
    names = ["label", "intensity_mean", "centroid_weighted"]
    table = vc.measure(labels, photo, properties=names)
    expected = regionprops_table(labels, photo, names)
    assert table.keys() == expected.keys()
    for name, column in expected.items():
        assert_allclose(table[name], column, 1e-12)


def test_the_columns_of_a_table_are_each_their_own():
    labels = np.arange(200).repeat(2).reshape(20, 20)
    table = vc.measure(labels, properties=["extent", "bbox", "label", "axis_major_length"])
    assert (table["extent"] == 1).all()
    assert (table["bbox-3"] - table["bbox-1"] == 2).all()
    for number, column in enumerate(table.values()):
        column[:] = number
    assert [{*column} for column in table.values()] == [{n} for n in range(len(table))]
