"""A file means the same in Python, in the xarray accessor and in the command."""

import csv
from pathlib import Path

import geotiffs
import numpy as np
import pytest
import tifffile
from harness import library
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import vicinal as vc
from vicinal._cli import main


def _balls():
    """Two of radius 6 µm, in voxels of 2 × 0.25 × 0.25."""
    z, y, x = np.ogrid[:11, :60, :120]
    inside = (2 * z - 10) ** 2 + (y / 4 - 7.4) ** 2 + (x % 60 / 4 - 7.4) ** 2 <= 36
    return np.where(inside, 3000, 100).astype(np.uint16)


BALLS = _balls()
PLANE = (BALLS[5] // 15).astype(np.uint8)
_SIZES = {"PhysicalSizeX": 250, "PhysicalSizeY": 250, "PhysicalSizeZ": 2}
_SIZES |= {"PhysicalSizeXUnit": "nm", "PhysicalSizeYUnit": "nm"}
_FALLING = np.tile(np.arange(255, -1, -1, dtype=np.uint16) * 257, (3, 1))


def _imagej(path, pixels, colormap=None, **fields):
    tifffile.imwrite(
        path, pixels, imagej=True, resolution=(4, 4), colormap=colormap, metadata=fields
    )


def _grey_palette(path):
    image = Image.fromarray(255 - PLANE)
    image.putpalette((_FALLING.T // 257).astype(np.uint8).tobytes())
    image.save(path)


# How to write each file, the number of its rows, the first one's area, and the unit.
_VOXELS, _PIXELS = np.count_nonzero(BALLS > 100) // 2, np.count_nonzero(PLANE > 100) // 2
FILES = {
    "imagej.tif": (
        lambda p: _imagej(p, BALLS, axes="ZYX", spacing=2, unit="um"),
        2,
        _VOXELS / 8,
        "µm",
    ),
    "no spacing.tif": (lambda p: _imagej(p, BALLS, axes="ZYX", unit="um"), 2, _VOXELS / 16, "µm"),
    "channels.tif": (
        lambda p: _imagej(p, np.stack([BALLS] * 2, 1), axes="ZCYX", spacing=2, unit="um"),
        4,
        _VOXELS / 8,
        "µm",
    ),
    "units.ome.tif": (
        lambda p: tifffile.imwrite(p, BALLS, metadata={"axes": "ZYX", **_SIZES}),
        2,
        _VOXELS / 8e-9,
        "nm",
    ),
    "inverted.tif": (lambda p: _imagej(p, PLANE, _FALLING, unit="um"), 2, _PIXELS / 16, "µm"),
    "print.tif": (lambda p: Image.fromarray(PLANE).save(p, dpi=(72, 72)), 2, _PIXELS, None),
    "palette.tif": (_grey_palette, 2, _PIXELS, None),
    "palette.png": (_grey_palette, 2, _PIXELS, None),
    "metres.tif": (
        lambda p: geotiffs.write(
            p, np.where(np.indices(PLANE.shape)[0] < 2, 255, PLANE), nodata=255
        ),
        2,
        _PIXELS * 900,
        "m",
    ),
    "degrees.tif": (
        lambda p: geotiffs.write(p, PLANE, None, (0.1, 0, 5, 0, -0.1, 50), "EPSG:4326"),
        2,
        _PIXELS,
        None,
    ),
}
# How to write each file, and the fix that Python and the command name.
REFUSED = {
    "pages.tif": (lambda p: tifffile.imwrite(p, BALLS, metadata=None), "axes=", "--axes zyx"),
    "colour.png": (lambda p: Image.fromarray(PLANE).convert("RGB").save(p), "sel", "--sel s=0"),
    "photo.npy": (lambda p: np.save(p, np.dstack([PLANE] * 3)), "channel", "--axes yxs"),
    "packed.tif": (
        lambda p: geotiffs.write(p, PLANE, settings={"scales": [0.5]}),
        "mask_and_scale",
        "--mask-and-scale",
    ),
}
STEPS = {
    "gaussian:1": lambda x: vc.gaussian(x, 1),
    "opening:disk=2": lambda x: vc.opening(x, vc.disk(2)),
    "gradient_magnitude:2": lambda x: vc.gradient_magnitude(x, 2),
}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    library("vicinal.xarray")


def _by_python(image):
    return vc.measure(vc.label(image > vc.threshold_otsu(image)), image)


def _by_accessor(array):
    level = array.vicinal.threshold_otsu()  # xarray's own `>` would not heed a fill value
    return array.vicinal.hysteresis(level, level).vicinal.label().vicinal.measure(array)


@pytest.mark.parametrize("name", FILES)
def test_the_three_measure_alike(name):
    write, count, area, unit = FILES[name]
    write(name)
    table = _by_python(vc.open(name))
    assert_allclose(table["area"], [area] * count)
    assert [*table.get("unit", [None] * count)] == [unit] * count
    assert main(["measure", name, "t.csv", "threshold:otsu", "label"]) == 0
    rows = [*csv.DictReader(Path("t.csv").read_text(encoding="utf-8").splitlines())]
    for other in (
        _by_accessor(vc.open(name).to_xarray()),
        {n: [row[n] for row in rows] for n in rows[0]},
    ):
        assert [*other] == [*table]
        for column, values in table.items():
            if column == "unit":
                assert [*other[column]] == [*values]
            else:
                assert_allclose(np.array(other[column], float), values, err_msg=column)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("name", ["channels.tif", "units.ome.tif", "metres.tif"])
def test_the_three_filter_alike(name, step):
    FILES[name][0](name)
    expected = STEPS[step](vc.open(name)).compute()
    assert_array_equal(STEPS[step](vc.open(name).to_xarray()), expected)
    assert main(["apply", name, "out.tif", step]) == 0
    assert_array_equal(vc.open("out.tif"), expected)


@pytest.mark.parametrize("name", REFUSED)
def test_the_three_refuse_alike(name, capsys):
    write, in_python, in_command = REFUSED[name]
    write(name)
    with pytest.raises(ValueError, match=in_python):
        _by_python(vc.open(name))
    with pytest.raises(ValueError, match=in_python):
        _by_accessor(vc.open(name).to_xarray())
    assert main(["measure", name, "t.csv", "threshold:otsu", "label"]) == 1
    assert in_command in capsys.readouterr().err
    fix = in_command.replace("yxs", "yxc").split()
    assert main(["measure", name, "t.csv", "threshold:otsu", "label", *fix]) == 0


def test_a_ball_is_round_and_has_its_volume():
    FILES["imagej.tif"][0]("a.tif")
    names = ["area", "axis_major_length", "axis_minor_length"]
    table = vc.measure(labels := vc.label(vc.open("a.tif") > 100), properties=names)
    assert_allclose([table[name][0] for name in names], [905, 12, 12], rtol=0.06)
    assert vc.measure(labels, spacing=1)["area"][0] == _VOXELS
    assert vc.measure(labels.compute(), vc.open("a.tif"))["area"][0] == table["area"][0]
    assert vc.distance_transform(labels).max().compute() == pytest.approx(24, abs=1)


@pytest.mark.parametrize(
    ("option", "area", "unit"), [("1", _VOXELS, None), ("4x1x1mm", 4 * _VOXELS, "mm")]
)
def test_the_command_takes_another_spacing(option, area, unit):
    FILES["imagej.tif"][0]("a.tif")
    assert main(["measure", "a.tif", "t.csv", "threshold:100", "label", "--spacing", option]) == 0
    row = next(csv.DictReader(Path("t.csv").read_text().splitlines()))
    assert (float(row["area"]), row.get("unit")) == (area, unit)
