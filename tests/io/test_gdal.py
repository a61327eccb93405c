"""A GeoTIFF's pixels are missing just where GDAL says so, over the codecs and layouts it writes."""

import geotiffs
import numpy as np
import pytest
from checks import assert_same_bits
from harness import library, sweep

import vicinal as vc

_LEAST = float(np.finfo("f4").min)
_CODECS = "none", "lzw", "deflate", "zstd", "packbits", "lzma", "lerc", "lerc_deflate", "lerc_zstd"
_NODATA = {
    "u1": [None, 0, 255],
    "u2": [None, 0, 65535],
    "i2": [None, -9999, -32768],
    "i4": [None, -1],
    "f4": [None, np.nan, -9999, _LEAST, -3.402823e38, -3.4e38, 1e20, -np.inf],
    "f8": [None, np.nan, -9999.9, _LEAST, -1.7976931348623157e308],
}


def _pick(rng, choices):
    return choices[rng.integers(len(choices))]


def _write(path, rng):
    """Some blocks are never written, and some pixels hold the no-data value or nearly that."""
    rasterio, dtype = library("rasterio"), np.dtype(_pick(rng, [*_NODATA, "f4", "f4"]))
    nodata, count = _pick(rng, _NODATA[dtype.str[1:]]), _pick(rng, [1, 1, 2, 3, 4])
    profile = {"compress": _pick(rng, _CODECS), "interleave": _pick(rng, ["pixel", "band"])}
    profile |= {
        "sparse_ok": rng.random() < 0.5,
        "endianness": _pick(rng, ["little", "little", "big"]),
    }
    profile |= (
        {"tiled": True, "blockxsize": 16, "blockysize": 16}
        if rng.random() < 0.6
        else {"blockysize": 8}
    )
    if profile["compress"] in ("lzw", "deflate", "zstd") and profile["endianness"] == "little":
        profile["predictor"] = _pick(rng, [1, 3 if dtype.kind == "f" else 2])
    values = rng.integers(1, 200, (count, 40, 50)).astype(dtype)
    holes = rng.random(values.shape[rng.integers(2) :]) < 0.2
    if nodata is not None:
        values[..., holes] = _LEAST if nodata == -3.402823e38 else nodata
    if dtype.kind == "f" and nodata is not None and rng.random() < 0.5:
        values[:, 3, 4:9] = np.nan
    if has_alpha := dtype.kind == "u" and count in (2, 4) and rng.random() < 0.6:
        values[-1, 5:9], profile["alpha"] = 0, "yes"
    profile["photometric"] = "rgb" if has_alpha and count == 4 else "minisblack"
    grid = {"crs": geotiffs.UTM, "transform": rasterio.Affine(*geotiffs.GRID), "nodata": nodata}
    with rasterio.open(path, "w", "GTiff", 50, 40, count, dtype=dtype, **grid, **profile) as file:
        file.write(values[:, :16], window=((0, 16), (0, 50)))
        file.write(values[:, 32:], window=((32, 40), (0, 50)))
        if rng.random() < 0.15:
            file.write_mask(rng.random((40, 50)) < 0.8)
    return dtype, nodata, count, profile


@pytest.mark.filterwarnings("ignore:The dataset's nodata attribute is shadowing")
@pytest.mark.parametrize("seed", sweep(0, 120, 3000))
def test_missing_pixels_are_gdals(seed, tmp_path):
    print(*_write(path := tmp_path / "a.tif", np.random.default_rng(seed)))
    expected, image = geotiffs.read(path), vc.open(path)
    found = image.compute(masked=True)
    found = np.moveaxis(found, -1, 0) if image.axis_names[-1] == "s" else found
    missing = np.ma.getmaskarray(expected) | np.isnan(expected.data)
    assert_same_bits(np.ma.getmaskarray(found) | np.isnan(found.data), missing)
    assert_same_bits(found.data[~missing], expected.data[~missing])
