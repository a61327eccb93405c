"""Transposes, joins, projections, strides, `persist` and `save`."""

import gc
import os
import tracemalloc

import numpy as np
import pytest
import tifffile
import ways
from cases import pixels
from checks import assert_same_bits
from harness import library

import vicinal as vc


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def _by_some_way(rng, function, images, device):
    def lazily(*arrays, device):
        result = function(*map(vc.lazy, arrays))
        return result if isinstance(arrays[0], vc.LazyImage) else result.compute(device)

    return ways.call(rng, lazily, images, device)[0]


@pytest.mark.parametrize("seed", range(12))
def test_joins_and_transposes(seed, device):
    rng = np.random.default_rng(seed)
    a, b = (pixels(rng, (5, 6, 17), dtype) for dtype in rng.choice(["u1", "i2", "f4"], 2))
    axis, order = int(rng.integers(3)), rng.permutation(4).tolist()

    def steps(module, a, b, done):
        row = module.concatenate([a, done(vc.erode(b, 3)), a], axis)
        both = module.stack([row, done(vc.dilate(row, 3))], axis + 1)
        return both.transpose(order)[1:]

    ours = _by_some_way(rng, lambda a, b: steps(vc, a, b, lambda x: x), [a, b], device)
    assert_same_bits(ours, steps(np, a, b, np.asarray))


def test_names_and_calibration_follow():
    scan = vc.lazy(np.zeros((4, 6, 8), "u1"), axes="zyx", spacing=(2, 0.5, 0.25), units="um")
    turned = vc.stack([scan, scan], "t").transpose("txzy")
    assert (turned.axis_names, turned.spacing) == (tuple("txzy"), (None, 0.25, 2, 0.5))
    assert vc.concatenate([scan, scan], "z").T.spacing == (0.25, 0.5, 2)
    assert scan.median("z").axis_names == scan.argmax("z").axis_names == ("y", "x")
    with pytest.raises(ValueError, match="same pixel sizes"):
        vc.concatenate([scan, scan[::2]])
    with pytest.raises(ValueError, match="same axes"):
        vc.stack([scan[:, :4, :4], scan[:, :4, :4].T])
    with pytest.raises(ValueError, match="each of the image's 3 axes"):
        scan.transpose("yx")


def test_channels_keep_their_names():
    names = {"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}}
    tifffile.imwrite("a.ome.tif", np.zeros((2, 5, 6), "u1"), metadata=names)
    scan = vc.open("a.ome.tif")
    assert vc.stack([scan.sel(c="GFP"), scan.sel(c=0)], "c").channel_names == ("GFP", "DAPI")
    assert vc.concatenate([scan, scan[:1]], "c").channel_names == ("DAPI", "GFP", "DAPI")


def test_missing_pixels_are_joined():
    both = vc.concatenate([vc.lazy([1, -9], nodata=-9), [-9, 4]])
    assert both.valid.compute().tolist() == [True, False, True, True]


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif", "a.zarr", "a.ome.zarr", "a.png"])
def test_a_transposed_image_is_saved_as_it_lies(name, rng):
    image = vc.lazy(pixels(rng, (5, 6), "u1"), axes="yx").T
    image.save(name)
    assert_same_bits(vc.open(name).compute(), image.compute())


@pytest.mark.parametrize("order", ["syx", "ysx"])
def test_a_picture_gets_its_colours_last(order, rng):
    vc.lazy(image := pixels(rng, (5, 6, 3), "u1"), axes="yxs").transpose(order).save("a.png")
    assert_same_bits(vc.open("a.png").compute(), image)


def test_a_transposed_raster_keeps_each_pixels_place():
    rasterio = library("rasterio")
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(2, 0, 100, 0, -3, 900)}
    with rasterio.open("a.tif", "w", "GTiff", 6, 5, 1, dtype="uint8", **place) as file:
        file.write(np.arange(30, dtype="u1").reshape(1, 5, 6))
    with pytest.raises(ValueError, match="transpose"):
        vc.open("a.tif").T.save("b.tif")
    vc.open("a.tif").T.T.save("b.tif")
    with rasterio.open("b.tif") as file:
        assert file.transform == place["transform"]


@pytest.mark.parametrize("name", ["argmax", "argmin", "median"])
@pytest.mark.parametrize("seed", range(10))
def test_statistics(name, seed, device):
    rng = np.random.default_rng(seed)
    image = (rng.random((6, 17, 19)) * 20 - 9).astype(rng.choice(["i1", "i2", "f4", "i8"]))
    if image.dtype.kind == "f":
        image[2, 3, 4] = image[4, 3, 4] = np.nan
    axis = [0, 0, 1, 2, None][seed % 5]
    ours = _by_some_way(rng, lambda x: getattr(x, name)(axis, keepdims=True), [image], device)
    np.testing.assert_allclose(ours, getattr(np, name)(image, axis, keepdims=True), 1e-6)


def test_projections_leave_missing_pixels_out(rng, device):
    image = np.ma.masked_less(rng.integers(0, 99, (7, 16, 18)), 30)
    lazy = vc.lazy(image)
    assert_same_bits(lazy.median(0).compute(device).filled(-1), np.ma.median(image, 0).filled(-1))
    assert_same_bits(lazy.argmin(0).compute(device).filled(0), image.argmin(0))
    assert_same_bits(lazy.percentile([0, 100], 0).compute(device)[1].data, image.max(0).data * 1.0)


def test_the_sum_and_mean_of_words():
    planes = vc.lazy(np.full((3, 16, 16), 60000, "u2"), axes="zyx")
    assert (planes.sum("z").compute()[0, 0], planes.mean("z").compute()[0, 0]) == (180000, 60000)


@pytest.mark.parametrize("source", ["array", "file"])
def test_a_projection_never_holds_the_stack(source):
    stack = np.ones((64, 1024, 1024), "f4")
    if source == "file":
        np.save("stack.npy", stack)
    scan = vc.lazy(stack, axes="zyx") if source == "array" else vc.open("stack.npy", axes="zyx")
    projection = vc.gaussian(scan, 1, axes="yx").max("z")
    tracemalloc.start()
    result, peak = projection.compute("cpu"), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.allclose(result, 1)
    assert peak < stack.nbytes / 2


@pytest.mark.parametrize("seed", range(16))
def test_strides(seed, device):
    rng = np.random.default_rng(seed)
    image = pixels(rng, [(70, 40), (13, 30, 20)][seed % 2], rng.choice(["u1", "f4"]))
    mode, axes = rng.choice(["reflect", "wrap", "constant"]), (-2, -1) if seed % 4 < 2 else None
    function = [vc.median, vc.erode, vc.box_mean, vc.sauvola][seed // 4]
    index = tuple(
        slice(int(rng.integers(3)), None, int(rng.choice([2, 5, -4]))) for _ in image.shape
    )

    def steps(x):
        return np.maximum(function(x, 3, mode=mode, axes=axes), x)[index]

    assert_same_bits(_by_some_way(rng, steps, [image], device), steps(image))


def test_a_stride_of_an_integral_keeps_every_row_that_it_sums(rng):
    image = pixels(rng, (40, 30), "u1")
    sums = vc.integral(vc.median(vc.lazy(image), 3), axes=0)[::5].compute("cpu")
    assert_same_bits(sums, vc.integral(vc.median(image, 3), axes=0)[::5])


def test_a_stride_spares_the_rows_that_it_drops(launches):
    vc.median(vc.lazy(np.zeros((800, 100), "u1")), 7)[::8, ::8].compute("cpu")
    medians = [each for each in launches if "copy" not in each.kernel.name]
    assert {each.arguments["height"] for each in medians} == {1}


@pytest.mark.parametrize("memory", [None, "3MB"])
def test_persist(memory, rng):
    image = pixels(rng, (1500, 1400), "u2")
    vc.lazy(image, axes="yx", spacing=2, units="um", nodata=7).save("a.tif")
    soft = vc.erode(vc.open("a.tif"), 3)
    expected, kept = soft.compute(masked=True), soft.persist(memory=memory)
    os.remove("a.tif")
    part = kept[5:]
    del kept
    gc.collect()
    assert (part.spacing, part.nodata) == ((2, 2), 7)
    assert_same_bits(part.compute(), expected.data[5:])
    assert_same_bits(part.valid.compute(), ~expected.mask[5:])


def test_persist_on_dask(rng):
    array = library("dask.array").from_array(image := rng.random((30, 20)), 9)
    kept = vc.erode(vc.lazy(array), 3).persist()
    assert_same_bits(np.asarray(kept + 0), vc.erode(image, 3))


def test_several_results(rng):
    soft = vc.median(vc.lazy(image := pixels(rng, (40, 50), "u1"), nodata=0), 3)
    results = {"a.tif": soft, "b.zarr": soft - soft, "c.png": soft.filled(0) > 99}
    vc.save({**results, "d.npy": vc.lazy(image).max(0)}, "cpu")
    assert_same_bits(np.load("d.npy"), image.max(0))
    for name, result in results.items():
        saved = vc.open(name).compute(masked=True)
        assert np.array_equal(
            saved.astype(result.dtype).filled(1), result.compute(masked=True).filled(1)
        )


def test_no_result_appears_unless_all_do():
    image = vc.lazy(np.uint8([[1, 0]]), nodata=0)
    with pytest.raises(ValueError, match="missing pixels"):
        vc.save({"a.tif": image, "b.npy": image})
    with pytest.raises(ValueError, match="overwrite each other"):
        vc.save({"a.tif": image, "./a.tif": image})
    assert os.listdir() == []
