import json

import geotiffs
import numpy as np
import rasterio.features

import vicinal as vc


def test_gdal_draws_a_rasters_outlines_in_their_place(tmp_path, rng):
    labels = rng.integers(0, 3, (9, 12), "u1")
    scene = vc.open(geotiffs.write(tmp_path / "a.tif", labels))
    found = json.loads(json.dumps(vc.outlines(scene[2:])))
    assert found["crs"]["properties"]["name"] == "urn:ogc:def:crs:EPSG::32633"
    shapes = [(each["geometry"], each["properties"]["label"]) for each in found["features"]]
    drawn = rasterio.features.rasterize(
        shapes, labels.shape, transform=rasterio.Affine(*geotiffs.GRID)
    )
    assert (drawn[2:] == labels[2:]).all()


def test_a_batch_and_nothing():
    stack = vc.lazy(np.int32([[[0]], [[4]]]), axes="tyx")
    assert [each["properties"] for each in vc.outlines(stack)["features"]] == [{"t": 1, "label": 4}]
    assert vc.find_contours(stack, 1) == [[], []]
    assert (
        vc.outlines(np.zeros((0, 3), int))["features"]
        == vc.find_contours(np.zeros((0, 3)), 1)
        == []
    )
