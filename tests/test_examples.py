"""Each job in examples/ against the same job in SciPy and scikit-image."""

import documents
import elevation
import geotiffs
import jobs
import microscopy
import nuclei
import numpy as np
import pytest
import remote_sensing
import terrain
import training
from harness import library
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import vicinal as vc


@pytest.fixture(autouse=True)
def _on_each_device(each_device, monkeypatch):
    monkeypatch.setenv("VICINAL_DEVICE", each_device)


def _assert_nearly_same_mask(mask, expected):
    """A pixel right on a threshold may fall either way, since the peers sum in float64."""
    assert 0.003 < expected.mean() < 0.5
    assert (mask != expected).sum() <= expected.sum() / 200


def test_microscopy():
    stack = microscopy.load((14, 72, 72))
    (*greys, mask) = microscopy.find_nuclei(stack)
    (*expected, expected_mask) = jobs.find_nuclei(stack)
    assert_allclose(np.array(greys, int), expected, atol=1)
    _assert_nearly_same_mask(mask, expected_mask)


def test_documents():
    page = documents.load()
    (flat, *masks), (expected, *expected_masks) = documents.read_page(page), jobs.read_page(page)
    assert_allclose(flat.astype(int), expected, atol=1)
    for mask, expected_mask in zip(masks, expected_masks, strict=True):
        _assert_nearly_same_mask(mask, expected_mask)


def test_remote_sensing():
    scene, clouds = remote_sensing.load()
    near_cloud, smooth = remote_sensing.smooth_around_holes(scene, clouds)
    expected_near, expected = jobs.smooth_around_holes(scene, clouds)
    assert_array_equal(near_cloud, expected_near)
    assert_array_equal(np.isnan(smooth[0]), near_cloud)  # every stripe is filled
    assert_allclose(smooth, expected, rtol=1e-5)


def test_training(each_device):
    batch, is_cuda = training.load(4, 64), each_device == "cuda"
    held = library("torch").from_numpy(batch).cuda() if is_cuda else batch
    for sigma in training.SIGMAS[:4]:
        results = [r.cpu() if is_cuda else r for r in training.augment(held, sigma)]
        assert_allclose(np.stack(results), jobs.augment(batch, sigma), atol=1e-5)


def test_learning_with_torch(each_device):
    learning = library("torch") and library("learning")
    images = learning.load(48).to("cuda" if each_device == "cuda" else "cpu")
    for apply, unknown in ((learning.blur, learning.BLUR), (learning.dilate, learning.ELEMENT)):
        found, losses = learning.recover(apply, images, apply(images, unknown))
        assert_allclose(found, unknown, atol=1e-3)
        assert losses[-1] < 1e-5 * losses[0]


def test_elevation(tmp_path):
    elevation.survey(source := tmp_path / "in.tif")
    elevation.smooth(source, target := tmp_path / "out.tif")
    model, smooth = geotiffs.read(source), geotiffs.read(target)
    land = ~model.mask
    total, weight = (ndimage.gaussian_filter(each * 1.0, 5) for each in (model.filled(0), land))
    assert 0.2 < land.mean() < 0.8
    assert_array_equal(smooth.mask, model.mask)
    assert_allclose(smooth.data[land], total[land] / weight[land], atol=0.501)
    with geotiffs.opened(source) as before, geotiffs.opened(target) as after:
        assert (after.crs, after.transform) == (before.crs, before.transform)
        assert after.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert after.overviews(1)


def test_terrain():
    heights = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 300, (20, 30)), 2)
    south, east = (ndimage.sobel(heights, axis) / (8 * 30) for axis in (0, 1))
    steepness, downhill = np.arctan(np.hypot(east, south)), np.arctan2(-east, south)
    light = np.cos(steepness) + np.sin(steepness) * np.cos(np.radians(315) - downhill)
    assert_allclose(terrain.slope(heights, 30), np.degrees(steepness), atol=1e-4)
    assert_allclose(terrain.hillshade(heights, 30), (light * np.sqrt(0.5)).clip(0), atol=1e-5)


def test_nuclei(each_device):
    scan = nuclei.load()
    solid, cells = map(np.asarray, nuclei.find_cells(vc.to_device(scan, each_device)))
    expected_solid, expected = jobs.find_cells(scan)
    _assert_nearly_same_mask(solid, expected_solid)
    assert cells.max() == expected.max() > vc.label(solid).max()
    assert (cells != expected).sum() < solid.sum() / 100  # where the two break ties otherwise
    assert_array_equal(nuclei.measure_cells(vc.lazy(scan))["area"], np.bincount(cells.ravel())[1:])
