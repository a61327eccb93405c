"""Seeded images go through every writer, and come back through another library and through ours."""

import contextlib
import os
import re
import warnings

import geotiffs
import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr
from cases import pixels
from checks import assert_same_bits
from harness import scaled

import vicinal as vc

_AXES = "x", "yx", "yx", "yxs", "yxs", "yxc", "syx", "zyx", "cyx", "zyxs", "czyx", "tzcyx"
_TYPES = "?", "u1", "u1", "u2", "i2", "i4", "u8", "f2", "f4", "f8"
_NAMES = "a.tif", "imagej.tif", "a.ome.tif", "map.tif", "a.zarr", "a.ome.zarr", "a.npy", "a.png"
# Every way in which a writer may decline.
_REFUSALS = (
    r"PNG cannot hold|needs rows and columns|image\.filled|bands of one image|OME-Zarr holds"
)

pytestmark = pytest.mark.filterwarnings("ignore:Dataset has no geotransform")


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def _pick(rng, choices):
    return choices[rng.integers(len(choices))]


def _draw(rng):
    """A name, a lazy image, its pixels, their validity, and how to save them."""
    name = _pick(rng, _NAMES)
    axes = _pick(rng, {"a.png": ["yx", "yxs"], "map.tif": ["yx", "yx", "syx"]}.get(name, _AXES))
    sides = {"y": [1, 2, 9, 300, 530], "x": [1, 1, 2, 3, 17, 400], "s": [1, 1, 2, 3, 4]}
    shape = [_pick(rng, sides.get(axis, [1, 2, 3])) for axis in axes]
    values = pixels(rng, shape, _pick(rng, _TYPES[:4] if name == "a.png" else _TYPES))
    image = vc.lazy(values, axes=axes if rng.random() < 0.8 or "zarr" in name else None)
    if name == "map.tif" and (axes == "yx" or shape[0] > 1):
        geotiffs.write(
            "like.tif", np.zeros(shape, "u1"), interleave="band", photometric="minisblack"
        )
        image = vc.lazy(values, like=vc.open("like.tif"))
    elif name == "imagej.tif" and axes in "tzcyx" and len(shape) > 1 and min(shape[:-1]) > 1:
        wide = [*shape[:-1], shape[-1] + 1]  # tifffile could not write one that is a pixel wide
        tifffile.imwrite(
            "like.tif", np.zeros(wide, "u1"), imagej=True, metadata={"axes": axes.upper()}
        )
        image = vc.lazy(values, like=vc.open("like.tif")[..., :-1])
    valid = np.ones(shape, bool)
    if (missing := _pick(rng, ["none", "none", "mask", "value"])) == "mask":
        image = vc.lazy(image, mask=(valid := rng.random(shape) < 0.8))
    elif missing == "value" and values.dtype != bool:
        image, valid = vc.lazy(image, nodata=values.flat[0]), values != values.flat[0]
    options = {"memory": _pick(rng, [None, "16MB"])}
    if name.endswith(".tif"):
        options["compression"] = _pick(rng, [None, "zstd", "deflate", "lzw"])
    if name.endswith((".tif", ".zarr")):
        options["pyramid"] = _pick(rng, [False, False, "nearest"])
    return name, image, values, valid, options


def _levels_by_others(name):
    if name.endswith(".tif"):
        with tifffile.TiffFile(name) as file:
            return [level.asarray() for level in file.series[0].levels]
    if name.endswith(".zarr"):
        store = zarr.open(name, mode="r")
        return [store[...]] if hasattr(store, "shape") else [store[k][...] for k in sorted(store)]
    return [np.load(name) if name.endswith(".npy") else imagecodecs.imread(name)]


def _as_stored(array, image, opened):
    """Formats may order the axes in their own way, and may drop or add those of length 1."""
    order = [each.replace("s", "c") for each in opened.axis_names if each]
    own = [(each or "").replace("s", "c") for each in image.axis_names]
    return (
        array.transpose(np.argsort([order.index(n) for n in own])) if {*own} <= {*order} else array
    )


def _assert_holds(stored, values, valid):
    assert stored.squeeze().shape == values.squeeze().shape
    stored = stored.reshape(values.shape)
    assert_same_bits((stored != 0 if values.dtype == bool else stored)[valid], values[valid])


def _round_trip(seed):
    """Return whether the image was written."""
    name, image, values, valid, options = _draw(np.random.default_rng(seed))
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*(cannot keep the input's|so .* is a plain)")
            image.save(name, **options)
    except ValueError as error:
        if not re.search(_REFUSALS, str(error)):
            raise
        assert not [each for each in os.listdir() if each != "like.tif"]
        return False
    opened, (full, *levels) = vc.open(name), _levels_by_others(name)
    if name.endswith(".zarr"):
        values, valid = (_as_stored(each, image, opened) for each in (values, valid))
    is_placed = name == "map.tif" and os.path.exists("like.tif")
    if not (is_placed and options["pyramid"]):  # GDAL then orders the bands in its own way
        _assert_holds(full, values, valid)
    if is_placed and opened.axis_names[-1] == "s":
        opened = np.moveaxis(opened.compute(masked=True), -1, 0)
    _assert_holds(np.asarray(opened), values, valid)
    if not name.endswith(".npy"):  # its only mark is a NaN
        _assert_holds(vc.lazy(opened).valid.compute(), valid, np.ones_like(valid))
    if is_placed and values.dtype != "f2":
        by_gdal = geotiffs.read(name)
        _assert_holds(by_gdal.data, values, valid)
        _assert_holds(~np.ma.getmaskarray(by_gdal), valid, np.ones_like(valid))
    for level, stored in enumerate(() if is_placed else levels, 1):  # GDAL picks other pixels
        names = opened.axis_names
        part = tuple(slice(None, None, 2**level if n in ("y", "x") else 1) for n in names)
        expected = (each.reshape(opened.shape)[part] for each in (values, valid))
        _assert_holds(stored, *expected)
    return True


@pytest.mark.parametrize("batch", scaled(0, 10))
@pytest.mark.thorough
def test_what_is_written_comes_back(batch, tmp_path):
    written = 0
    for seed in range(20 * batch, 20 * batch + 20):
        (folder := tmp_path / f"seed {seed}").mkdir()
        with contextlib.chdir(folder):
            try:
                written += _round_trip(seed)
            except Exception as error:
                error.add_note(f"The seed is {seed}.")
                raise
    assert written >= 10


@pytest.mark.parametrize("compression", ["zstd", "deflate", "lzw"])
@pytest.mark.parametrize("shape", [(300, 400, 1), (300, 1), (1, 300), (5, 300, 1), (1, 1)])
def test_a_thin_tiff(shape, compression, rng):
    vc.lazy(values := pixels(rng, shape, "u2")).save("a.tif", compression=compression)
    assert_same_bits(tifffile.imread("a.tif"), values)
    assert_same_bits(vc.open("a.tif"), values)
