"""Random calls of the drop-in's splines, against SciPy's."""

import logging

import numpy as np
import pytest
import scipy.ndimage
from harness import sweep
from numpy.testing import assert_allclose

import vicinal as vc
from vicinal import ndimage

MODES = "constant", "nearest", "reflect", "mirror", "wrap", "grid-constant", "grid-wrap"


def _draw(rng, shape, name):
    ndim = len(shape)
    return {
        "zoom": lambda: [rng.choice([0.5, 0.77, 2, 3], ndim)],
        "shift": lambda: [rng.choice([-40.25, -1.5, 0.3, 2, 7.5], ndim)],
        "rotate": lambda: [rng.choice([-90, 17.5, 45, 200]), (-1, 0), rng.random() < 0.5],
        "affine_transform": lambda: [
            rng.normal(size=(ndim,) * rng.integers(1, 3)),
            rng.normal(0, 9),
        ],
        "map_coordinates": lambda: [rng.integers(-160, 240, (ndim, 9, 5)) / 4],
        "spline_filter": list,
    }[name]()


@pytest.mark.parametrize("seed", sweep(0, 24, 600))
def test_against_scipy(seed, caplog):
    rng = np.random.default_rng(seed)
    name = ["zoom", "shift", "rotate", "affine_transform", "map_coordinates", "spline_filter"][
        seed % 6
    ]
    shape = tuple(rng.integers(14, 24, rng.integers(1 + (name == "rotate"), 4)))
    image = (rng.random(shape) * 120).astype(rng.choice(["f8", "f4", "u1", "i2"]))
    own = {
        "order": int(rng.integers(2 * (name == "spline_filter"), 6)),
        "mode": str(rng.choice(MODES)),
    }
    if name != "spline_filter":
        own |= {"cval": 3.5, "prefilter": rng.random() < 0.8}
    if name == "zoom" and own["mode"] not in ("constant", "wrap"):
        own["grid_mode"] = rng.random() < 0.5
    print(name, shape, image.dtype, arguments := _draw(rng, shape, name), own)
    with caplog.at_level(logging.DEBUG, "vicinal.ndimage"):
        found = getattr(ndimage, name)(image, *arguments, **own)
    assert caplog.messages == [f"{name} ran on Vicinal"]
    expected = getattr(scipy.ndimage, name)(image, *arguments, **own)
    exact = getattr(scipy.ndimage, name)(image.astype(float), *arguments, **own)
    assert found.dtype == expected.dtype
    is_tie = (abs(exact % 1 - 0.5) < 1e-9) & (found.dtype.kind != "f") & (own["order"] > 0)
    assert_allclose(np.where(is_tie, expected, found), expected, 2e-7, 1e-7)


def test_a_device_array_stays_there(device, rng):
    image = rng.random((20, 30))
    found = ndimage.zoom(vc.to_device(image, device), 1.5)
    assert isinstance(found, vc.DeviceArray)
    assert_allclose(found, scipy.ndimage.zoom(image, 1.5), 0, 1e-12)
