"""Files as people have them: their pixels, by region, and what they say about them."""

import io
import pickle
import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr
from cases import TYPES, pixels
from checks import assert_same_bits
from PIL import Image, ImageCms, PngImagePlugin

import vicinal as vc

_rng = np.random.default_rng(0)
GREY, COLOUR = pixels(_rng, (70, 90), "u2"), pixels(_rng, (70, 90, 3), "u1")
STACK = pixels(_rng, (2, 4, 3, 40, 50), "u2")
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
_PLAIN = {"photometric": "minisblack"}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_holds(path, expected):
    """Whole, in a part that straddles chunks, and in another process."""
    image = vc.open(path)
    part = tuple(slice(n // 3, n - n // 4) for n in expected.shape)
    assert_same_bits(image.compute(), expected)
    assert_same_bits(pickle.loads(pickle.dumps(image))[part].compute(), expected[part])


def copied(source, target):
    vc.erode(vc.open(source), 1).save(target)
    return vc.open(target)


@pytest.mark.parametrize(
    ("image", "options"),
    [
        (GREY, {}),
        (GREY, {"byteorder": ">", "bigtiff": True, "rowsperstrip": 7}),
        (GREY, {"byteorder": ">", "compression": "lzw", "predictor": True, "rowsperstrip": 16}),
        (GREY, {"tile": (32, 48)}),
        (GREY >> 4, {"bitspersample": 12}),
        (GREY.astype("f4"), {"tile": (16, 16), "compression": "zstd", "predictor": True}),
        (GREY > 9999, {"rowsperstrip": 9, **_PLAIN}),
        (GREY > 9999, {"compression": "packbits", "photometric": "minisblack"}),
        (COLOUR, {"tile": (32, 32), "compression": "zlib"}),
        (
            COLOUR.transpose(2, 0, 1),
            {"photometric": "rgb", "planarconfig": "separate", "tile": (32, 32)},
        ),
        (STACK, {"compression": "zlib", **_PLAIN}),
        (STACK, {"imagej": True}),
        (STACK, {"imagej": True, "truncate": True}),
        (STACK, {"ome": True, "tile": (16, 32), **_PLAIN}),
        (STACK[0, :, 0], {"volumetric": True, "tile": (2, 16, 16), **_PLAIN}),
        (STACK[:1, :, :1, :, :, None], {"compression": "zlib", **_PLAIN}),
        (GREY.ravel(), {"compression": "zlib"}),
    ],
)
def test_tiff(image, options):
    tifffile.imwrite("in.tif", image, **options)
    assert_holds("in.tif", image)


def test_tiffs_from_other_writers():
    Image.fromarray(GREY > 9999).save("fax.tif", compression="group4")
    assert_holds("fax.tif", GREY > 9999)
    tifffile.imwrite("white.tif", GREY > 9999, photometric="miniswhite", metadata=None)
    assert_holds("white.tif", GREY <= 9999)
    tifffile.imwrite("mask.tif", GREY > 9999)  # which tifffile tags as min-is-white unasked
    assert_holds("mask.tif", GREY > 9999)
    Image.fromarray(COLOUR).save("jpeg.tif", compression="jpeg")
    assert_holds("jpeg.tif", tifffile.imread("jpeg.tif"))
    pages = [Image.fromarray(COLOUR[..., i]) for i in range(3)]
    pages[0].save("pages.tif", save_all=True, append_images=pages[1:], compression="tiff_lzw")
    assert_holds("pages.tif", COLOUR.transpose(2, 0, 1))
    (indexed := Image.fromarray(COLOUR).quantize(9)).save("palette.tif", compression="tiff_lzw")
    assert_holds("palette.tif", np.asarray(indexed.convert("RGB")))


def test_a_pyramid_gives_its_full_resolution_and_a_missing_tile_is_blank():
    tiles = [GREY[:32, :32], None]
    with tifffile.TiffWriter("in.tif") as file:
        file.write(iter(tiles), shape=(32, 64), dtype="u2", tile=(32, 32), metadata=None)
        file.write(GREY[:9, :20], subfiletype=1, metadata=None)
    assert_holds("in.tif", np.hstack([tiles[0], 0 * tiles[0]]))


def _png(values, depth, kind, *chunks):
    """Pillow and imagecodecs each write only some kinds."""
    rows = values.reshape(len(values), -1)
    bits = np.unpackbits(rows.astype(">u2")[..., None].view("u1"), axis=-1)[..., -depth:]
    lines = np.pad(np.packbits(bits.reshape(len(rows), -1), axis=-1), ((0, 0), (1, 0)))
    file, header = io.BytesIO(), struct.pack(">IIBB3x", values.shape[1], len(values), depth, kind)
    for chunk in [
        (b"IHDR", header),
        *chunks,
        (b"IDAT", zlib.compress(lines.tobytes())),
        (b"IEND",),
    ]:
        PngImagePlugin.putchunk(file, *chunk)
    Path("in.png").write_bytes(b"\x89PNG\r\n\x1a\n" + file.getvalue())


@pytest.mark.parametrize(
    ("kind", "samples", "depth"),
    [(0, 1, n) for n in (1, 2, 4, 8, 16)]
    + [(*k, n) for k in ((2, 3), (4, 2), (6, 4)) for n in (8, 16)],
)
def test_png(kind, samples, depth, rng):
    values = rng.integers(0, 2**depth, (9, 13, samples), "u2" if depth == 16 else "u1").squeeze()
    scaled = values * max(255 // (2**depth - 1), 1)
    _png(values, depth, kind)
    assert_holds("in.png", scaled)
    if samples in (1, 3):
        _png(values, depth, kind, (b"tRNS", np.array(values[0, 0], ">u2").tobytes()))
        is_shown = (values != values[0, 0]).reshape(9, 13, -1).any(axis=-1)
        assert_holds(
            "in.png", np.dstack([scaled, is_shown * values.dtype.type(np.iinfo(values.dtype).max)])
        )


@pytest.mark.parametrize("depth", [1, 2, 4, 8])
def test_a_png_with_a_palette(depth, rng):
    indices, colours = rng.integers(0, 2**depth, (9, 13)), pixels(rng, (2**depth, 4), "u1")
    palette = b"PLTE", colours[:, :3].tobytes()
    _png(indices, depth, 3, palette)
    assert_holds("in.png", colours[indices, :3])
    _png(indices, depth, 3, palette, (b"tRNS", colours[:, 3].tobytes()))
    assert_holds("in.png", colours[indices])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_jpeg_is_turned_upright(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(COLOUR).save("in.jpg", exif=exif)
    stored = np.asarray(Image.open(io.BytesIO(Path("in.jpg").read_bytes())))
    upright = stored.transpose(1, 0, 2) if orientation > 4 else stored
    down, across = [(1, 1), (1, -1), (-1, -1), (-1, 1)][(orientation - 1) % 4]
    assert_holds("in.jpg", upright[::down, ::across])


@pytest.mark.parametrize("image", [STACK, np.asfortranarray(STACK), GREY.astype(">f8"), GREY[:0]])
def test_npy(image):
    np.save("in.npy", image)
    assert_holds("in.npy", image.astype(image.dtype.newbyteorder("=")))


@pytest.mark.parametrize(
    "options", [{"zarr_format": 2}, {"zarr_format": 2, "order": "F"}, {"shards": (32, 64)}]
)
def test_zarr(options):
    zarr.create_array("in.zarr", data=GREY, chunks=(16, 32), **options)
    assert_holds("in.zarr", GREY)
    copied("in.zarr", "out.zarr")
    assert zarr.open("out.zarr").metadata.zarr_format == options.get("zarr_format", 3)


def test_a_zarr_group_needs_the_name_of_an_array():
    group = zarr.create_group("in.zarr")
    group.create_array("scene", data=STACK[0, 0], dimension_names=["band", "lat", "lon"])
    assert vc.open("in.zarr").axis_names == ("band", "lat", "lon")
    assert_same_bits(vc.erode(vc.open("in.zarr"), 3), vc.erode(STACK[0, 0], 3, channel_axis=0))
    group.create_array("other", data=GREY)
    with pytest.raises(ValueError, match="a group of other, scene"):
        vc.open("in.zarr")
    assert_holds("in.zarr/other", GREY)


@pytest.mark.parametrize("dtype", [dtype for dtype in TYPES if dtype.kind != "V"])
def test_every_type_is_written_as_other_readers_expect(dtype, rng):
    for shape in [(2, 30, 77), (30, 20, 3), (50,)]:
        image = pixels(rng, shape, dtype)
        for name, read in [("a.npy", np.load), ("a.zarr", zarr.load), ("a.tif", tifffile.imread)]:
            vc.lazy(image).save(name)
            is_grey = dtype.kind == "b" and name == "a.tif" and shape != (2, 30, 77)
            assert_same_bits(read(name), image * np.uint8(255) if is_grey else image)


@pytest.mark.parametrize("name", ["a.tif", "a.zarr", "a.npy", "a.png"])
def test_a_mask_is_written_in_many_blocks(name, rng):
    image = pixels(rng, (333, 1001), "f4")
    mask = vc.dilate(vc.lazy(image), 21) > 250
    mask.save(name, "cpu", "1300kB" if name == "a.png" else "200kB")
    assert_same_bits(vc.open(name) > 0, mask)


def _ome_zarr(version):
    axes = [{"name": "t", "type": "time", "unit": "second"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    levels = [
        {
            "path": f"s{i}",
            "coordinateTransformations": [{"type": "scale", "scale": [3, 1, 2, n, n]}],
        }
        for i, n in enumerate((0.5, 1))
    ]
    fields = {"multiscales": [{"axes": axes, "datasets": levels}]}
    group = zarr.create_group(
        "in.zarr", zarr_format=version, attributes=fields if version == 2 else {"ome": fields}
    )
    group.create_array("s0", data=STACK.swapaxes(1, 2), chunks=(1, 1, 2, 16, 16))
    group.create_array("s1", data=STACK.swapaxes(1, 2)[..., ::2, ::2])
    return "in.zarr"


def _ome_tiff():
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2, "TimeIncrement": 3}
    tifffile.imwrite(
        "in.ome.tif", STACK.swapaxes(1, 2), metadata={"axes": "TCZYX", **sizes}, **_PLAIN
    )
    return "in.ome.tif"


def _imagej():
    fields = {"axes": "TZCYX", "spacing": 2, "unit": "micron", "finterval": 3}
    tifffile.imwrite("in.tif", STACK, imagej=True, resolution=(2, 2), metadata=fields)
    return "in.tif"


@pytest.mark.parametrize("make", [_imagej, _ome_tiff, lambda: _ome_zarr(2), lambda: _ome_zarr(3)])
def test_a_stack_keeps_its_axes_and_is_filtered_in_space(make):
    image, order = vc.open(source := make()), "tzcyx" if make is _imagej else "tczyx"
    sizes = {"t": (3, "s"), "c": (None, None), "z": (2, "µm"), "y": (0.5, "µm"), "x": (0.5, "µm")}
    for each in [image, *(copied(source, name) for name in ("a.tif", "a.ome.tif", "a.zarr"))]:
        assert each.axis_names == tuple(order)
        assert [*zip(each.spacing, each.units, strict=True)] == [sizes[name] for name in order]
    stack = STACK if make is _imagej else STACK.swapaxes(1, 2)
    assert_same_bits(vc.erode(image, 3), vc.erode(stack, 3, axes=[*map(order.index, "zyx")]))
    part = (image + 1)[0, :, :, ::4]
    assert (part.axis_names, part.spacing[-2:]) == (tuple(order[1:]), (2, 0.5))


def test_imagej_stays_imagej_while_it_can_hold_the_type():
    copied(_imagej(), "a.tif")
    vc.box_sum(vc.open("a.tif"), 3).save("b.tif")
    with tifffile.TiffFile("a.tif") as a, tifffile.TiffFile("b.tif") as b:
        assert (a.imagej_metadata["spacing"], a.pages[0].resolution, b.is_ome) == (2, (2, 2), True)


@pytest.mark.parametrize("source", ["in.png", "in.jpg", "in.tif"])
@pytest.mark.parametrize("target", ["out.png", "out.jpg", "out.tif"])
def test_a_photo_keeps_its_profile_and_resolution(source, target):
    Image.fromarray(COLOUR).save(source, icc_profile=PROFILE, dpi=(300, 150))
    assert copied(source, target).axis_names == ("y", "x", "s")
    with Image.open(target) as image:
        assert image.info["icc_profile"] == PROFILE
        assert [*map(float, image.info["dpi"])] == pytest.approx([300, 150], abs=0.1)


def test_a_scene_keeps_its_place_on_the_ground(rng):
    keys = (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32633)
    tags = {
        33550: (10.0, 20.0, 0.0),
        33922: (0.0, 0.0, 0.0, 5e5, 4e6, 0.0),
        34735: keys,
        42113: "0",
    }
    extra = [(code, kind, len(v), v) for (code, v), kind in zip(tags.items(), "ddHs", strict=True)]
    tifffile.imwrite(
        "in.tif", pixels(rng, (30, 40, 4), "u2"), planarconfig="contig", extratags=extra, **_PLAIN
    )
    assert copied("in.tif", "a.tif").spacing == (20, 10, None)
    vc.open("in.tif")[4:, 7::3, 0].save("b.tif")
    with tifffile.TiffFile("a.tif") as a, tifffile.TiffFile("b.tif") as b:
        assert {code: a.pages[0].tags[code].value for code in tags} == tags
        assert a.pages[0].photometric == tifffile.PHOTOMETRIC.MINISBLACK
        (across, down, _), (i, j, _, east, north, _) = (
            b.pages[0].tags[c].value for c in (33550, 33922)
        )
    centre = east + (0.5 - i) * across, north - (0.5 - j) * down
    assert centre == pytest.approx((5e5 + 7.5 * 10, 4e6 - 4.5 * 20), abs=1e-6)


@pytest.mark.parametrize(
    ("image", "name", "cause"),
    [
        (GREY / 2, "a.png", "PNG cannot hold float64: pass --dtype"),
        (GREY, "a.jpg", "JPEG cannot hold uint16"),
        (STACK, "a.png", "write .tif"),
        (np.dstack([COLOUR, COLOUR[..., 0]]), "a.jpg", "cannot hold the shape"),
        (GREY.astype(TYPES[-3]), "a.npy", "bfloat16: pass --dtype"),
        (GREY[:0], "a.tif", "empty"),
        (STACK[None], "a.ome.zarr", "one each of T, C and Z"),
    ],
)
def test_what_a_format_cannot_hold(image, name, cause):
    with pytest.raises(ValueError, match=cause):
        vc.lazy(image).save(name)
    assert not [*Path().iterdir()]


def test_sixteen_bit_colour_is_written_as_it_is(rng):
    vc.lazy(image := pixels(rng, (9, 13, 3), "u2")).save("a.png")
    assert_same_bits(imagecodecs.png_decode(Path("a.png").read_bytes()), image)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_pickled_chunks_are_refused():
    zarr.create_array("in.zarr", data=GREY, zarr_format=2, compressors={"id": "pickle"})
    with pytest.raises(ValueError, match="pickle"):
        vc.open("in.zarr")
