"""Calls that could mean two things are refused: on packed values, on colours, and across grids."""

import geotiffs
import numpy as np
import pytest
from PIL import Image

import vicinal as vc

COUNTS = np.arange(14_000, 16_000, dtype=np.uint16).reshape(40, 50)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x > 300,
        lambda x: x - 273,
        lambda x: x.mean(),
        np.median,
        vc.histogram,
        vc.threshold_otsu,
        lambda x: vc.hysteresis(x, 290, 300),
        lambda x: vc.local_maxima(x, h=2),
        lambda x: vc.bilateral(x, 1, 2),
        lambda x: vc.guided(x, x, 3, 1),
        lambda x: vc.canny(x, 1, 1, 2),
        lambda x: vc.measure(np.ones(x.shape, "i4"), x),
        vc.stencil(lambda z: z[0, 1] + 1),
    ],
)
def test_packed_values_wait_for_a_choice(call):
    geotiffs.write("a.tif", COUNTS, settings={"scales": [0.02]})
    with pytest.raises(ValueError, match="mask_and_scale=True for physical values"):
        call(vc.median(vc.open("a.tif"), 3))
    for choice in True, False:
        assert call(vc.open("a.tif", mask_and_scale=choice)) is not None


@pytest.mark.parametrize(
    "call",
    [
        vc.label,
        vc.clear_border,
        vc.distance_transform,
        vc.split_objects,
        vc.measure,
        lambda x: vc.remove_small_objects(x, 5),
        lambda x: vc.expand_labels(x, 5),
    ],
)
def test_colours_are_no_mask(call):
    Image.new("RGB", (5, 6), "white").save("a.png")
    with pytest.raises(ValueError, match="red, green and blue: pick one channel"):
        call(vc.open("a.png"))
    assert call(vc.open("a.png").sel(s=0)) is not None


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"crs": "EPSG:32634"}, "coordinate systems"),
        ({"transform": (30, 0, 500_030, 0, -30, 4e6)}, "corners"),
    ],
)
def test_rasters_on_different_grids_do_not_meet(other, cause):
    a, same = (vc.open(geotiffs.write(name, COUNTS)) for name in ("a.tif", "same.tif"))
    b = vc.open(geotiffs.write("b.tif", COUNTS, **other))
    for meet in np.subtract, vc.measure, vc.reconstruct, lambda x, y: vc.erode(x, 3, mask=y > 0):
        with pytest.raises(ValueError, match=f"their {cause}"):
            meet(a, b)
    assert not np.any(a - same)
    assert not np.any(a - vc.lazy(b, like=a))


def test_channels_are_found_by_their_role(rng):
    image, labels = rng.random((4, 4, 4)), np.ones((4, 4), "i4")
    table = vc.measure(labels, vc.lazy(image, axes="cyx"))
    assert np.allclose([table[f"intensity_mean-{c}"][0] for c in range(4)], image.mean((1, 2)))
    with pytest.raises(ValueError, match="must have the shape"):
        vc.measure(labels, vc.lazy(image, axes="zyx"))


def test_differences_do_not_wrap():
    assert np.diff(vc.lazy(np.uint8([9, 2, 200]))).compute().tolist() == [-7, 198]


def test_missing_floats_are_nan_in_an_npy(tmp_path):
    vc.lazy(np.float32([1, -9]), nodata=-9).save(tmp_path / "a.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), [1, np.nan])
