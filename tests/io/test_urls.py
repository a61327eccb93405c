"""Files behind a URL, on a server that the tests start."""

import itertools
import pickle
import traceback
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from checks import assert_same_bits
from server import serving

import vicinal as vc
from vicinal._cli import main
from vicinal._io import urls

PIXELS = np.random.default_rng(0).integers(1, 60000, (1024, 1536), np.uint16)
NAMES = ["tiles.tif", "strips.tif", "cog.tif", "plain.zarr", "shards.zarr", "a.ome.zarr"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    tifffile.imwrite(folder / "tiles.tif", PIXELS, tile=(256, 256), compression="zlib")
    tifffile.imwrite(folder / "strips.tif", PIXELS)
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 4e6)}
    sizes = {"height": 1024, "width": 1536, "count": 1, "dtype": "uint16", "blocksize": 256}
    with rasterio.open(folder / "cog.tif", "w", "COG", nodata=0, **sizes, **place) as file:
        file.write(PIXELS, 1)
    zarr.create_array(folder / "plain.zarr", data=PIXELS, chunks=(256, 256))
    zarr.create_array(folder / "shards.zarr", data=PIXELS, chunks=(128, 128), shards=(512, 512))
    vc.lazy(PIXELS, axes="yx").save(folder / "a.ome.zarr")
    np.save(folder / "a.npy", PIXELS[:9])
    return folder


@pytest.fixture
def server(folder, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(urls, "_PAUSES", (0, 0, 0))
    with serving(folder) as server:
        yield server


@pytest.mark.parametrize("name", NAMES)
def test_a_region_takes_only_its_own_bytes(server, name):
    image = pickle.loads(pickle.dumps(vc.open(server.url(name))))
    assert_same_bits(image[300:320, 700:720].compute(), PIXELS[300:320, 700:720])
    assert server.sent < PIXELS.nbytes / (1.4 if "ome" in name else 5)
    assert_same_bits(image.compute(), PIXELS)


def test_a_geotiff_keeps_its_place_and_has_its_levels(server):
    vc.open(server.url("cog.tif"), level=1)[8:].save("half.tif")
    with rasterio.open("half.tif") as file:
        assert (file.crs, file.nodata, file.shape) == ("EPSG:32633", 0, (504, 768))
        assert file.transform == rasterio.Affine(20, 0, 5e5, 0, -20, 4e6 - 160)


def test_other_formats_and_lists_are_fetched_too(server):
    assert_same_bits(vc.open([server.url("a.npy")] * 2).compute(), np.stack([PIXELS[:9]] * 2))


@pytest.mark.parametrize("name", NAMES[:5])
def test_requests_overlap(server, name):
    image, server.delay = vc.open(server.url(name)), 0.03
    assert_same_bits(image.compute(), PIXELS)
    assert server.most_waiting > 2


@pytest.mark.parametrize("name", ["tiles.tif", "plain.zarr", "shards.zarr"])
def test_a_server_without_ranges_serves_too(server, name):
    server.has_ranges = False
    assert_same_bits(vc.open(server.url(name)).compute(), PIXELS)


@pytest.mark.parametrize("name", NAMES[:5])
@pytest.mark.parametrize("fault", [503, 429, "cut"])
def test_a_failed_request_is_tried_again(server, name, fault):
    faults = itertools.chain([fault, None, fault, fault], itertools.repeat(None))
    server.fault = lambda name: next(faults)
    image = vc.open(server.url(name))
    faults = itertools.chain([fault] * 3, itertools.repeat(None))
    assert_same_bits(image.compute(), PIXELS)


@pytest.mark.parametrize("name", NAMES[:5])
@pytest.mark.parametrize("fault", [500, 403, "cut", "short"])
def test_a_lasting_failure_is_an_error_and_never_zeros(server, name, fault):
    image, server.fault = vc.open(server.url(name)), lambda name: fault
    with pytest.raises((OSError, ValueError), match=f"{name} cannot be (fetched|read)"):
        image.compute()


def test_a_chunk_that_was_never_written_is_empty(server, folder):
    array = zarr.create_array(folder / "sparse.zarr", shape=(4, 4), chunks=(2, 2), dtype="u1")
    array[:2, :2] = 7
    assert_same_bits(vc.open(server.url("sparse.zarr")).compute(), array[...])


@pytest.mark.parametrize("name", ["nothing.tif", "nothing.zarr", "nothing.png"])
def test_a_file_that_is_not_there_is_named(server, name):
    with pytest.raises((FileNotFoundError, ValueError), match=name):
        vc.open(server.url(name))


@pytest.mark.parametrize("name", ["cog.tif", "plain.zarr"])
def test_secrets_reach_the_server_and_nothing_else(server, name, capsys):
    server.query = secret = "signature=se%2Fsame"
    url = server.url(name).replace("//", "//ali:baba@")
    image = vc.open(url)
    image[:8, :8].save("out.tif")
    assert main(["info", url]) == main(["explain", url, "erode:3"]) == 0
    server.fault = lambda name: 500
    assert main(["apply", url, "a.tif", "erode:3"]) == 1
    with pytest.raises(SystemExit):
        main(["info", url, url])
    with pytest.raises(OSError, match="the server answered 500") as caught:
        image.compute()
    with pytest.raises(ValueError, match="local path") as refused:
        image.save(url)
    errors = (traceback.format_exception(each.value) for each in (caught, refused))
    texts = *capsys.readouterr(), image._repr_html_(), image.explain(), *itertools.chain(*errors)
    said = "".join(texts) + Path("out.tif").read_text("latin-1")
    assert name in said
    assert "baba" not in said
    assert secret[-4:] + " " not in said.replace("the same ", "")
    assert "signature=" not in said
