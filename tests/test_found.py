"""What the fuzzers have found, each as its smallest case."""

import numpy as np
import pytest
import tifffile
import zarr
from autodiff import Differentiated
from cases import Case, check_call, pixels
from checks import assert_same_bits
from scipy import ndimage

import vicinal as vc
from vicinal._cli import steps
from vicinal._runtime.specialise import tuned

IMAGE = np.arange(12, dtype=np.uint8).reshape(3, 4)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_tails_of_a_gaussian_are_scipys(device):
    impulse = np.pad([1.0], 3)
    for sigma in (0.13, 0.163, 0.7):
        expected = ndimage.gaussian_filter(impulse, sigma)
        assert_same_bits(vc.gaussian(impulse, sigma, device=device), expected)


def test_a_name_may_start_with_a_tilde():
    vc.lazy(IMAGE).save("~scan.npy")
    assert_same_bits(vc.open("~scan.npy"), IMAGE)
    assert_same_bits(*steps.parse(["correlate:~scan.npy"])[0].arguments, IMAGE)


def test_an_angle_beside_two_shapes():
    with pytest.raises(ValueError, match="needs one argument"):
        steps.parse(["erode:line=3,angle=9,disk=1"])


def test_less_than_a_byte_of_memory():
    with pytest.raises(ValueError, match="above 0"):
        vc.lazy(IMAGE).compute(memory=0.1)


def test_a_geotiff_tag_with_half_a_record_can_be_sliced():
    tifffile.imwrite("in.tif", IMAGE, extratags=[(33922, "d", 9, [1.0] * 9, True)])
    vc.open("in.tif")[::2].save("out.tif")
    assert_same_bits(tifffile.imread("out.tif"), IMAGE[::2])


def test_an_ome_zarr_that_names_too_few_axes():
    scales = [{"axes": ["y", "x"], "datasets": [{"path": "0"}]}]
    group = zarr.create_group("in.zarr", attributes={"multiscales": scales})
    group.create_array("0", shape=(2, 3, 4), dtype="u1")
    with pytest.raises(ValueError, match="names 2 axes"):
        vc.open("in.zarr")


@pytest.mark.parametrize("channels", [2, 3, 5])
def test_an_integral_carries_each_channel_from_vector_to_vector(device, rng, channels):
    image = rng.integers(0, 256, (4, 70, channels), np.uint8)
    expected = image.cumsum(0).cumsum(1).astype(np.uint32)
    assert_same_bits(vc.integral(image, axes=(0, 1), dtype=np.uint32, device=device), expected)


def test_a_sum_that_overflows_float32_is_right_in_float64(device):
    image, lines = np.full((3, 3), 256, np.float16), [[2.0**60, -(2.0**61)], [2.0**60, 2.0**60]]
    assert not np.isfinite(vc.separable(image, lines, device=device)).any()
    wide = vc.separable(image, lines, dtype=np.float64, device=device)
    assert_same_bits(wide, np.full((3, 3), -(2.0**129)))


@pytest.mark.parametrize("radii", [(8.3973942028475, 7.156896564299108), (11, 15)])
def test_a_ball_keeps_its_digits_at_the_rim(device, radii):
    pit = np.pad([[0.0]], 15, constant_values=99)  # its background is the ball's own shape
    Case("rolling_ball", pit, [radii], {"axes": (0, 1), "mode": "ignore", "cval": 0}).check(device)


@pytest.mark.parametrize("unit", ["°", "\\u00B0"])
def test_a_unit_of_imagej_need_not_be_ascii(unit):
    fields = {"axes": "TYX", "unit": "?", "finterval": 2, "tunit": "?s"}
    tifffile.imwrite("in.tif", np.zeros((2, 6, 8), np.uint8), imagej=True, metadata=fields)
    text = tifffile.tiffcomment("in.tif").replace("?s", "µs").replace("?", unit)
    tifffile.tiffcomment("in.tif", text.encode())
    vc.open("in.tif").save("out.tif")
    vc.open("out.tif").save("out.ome.tif")
    assert 'PhysicalSizeXUnit="°"' in tifffile.tiffcomment("out.ome.tif")
    assert 'TimeIncrementUnit="µs"' in tifffile.tiffcomment("out.ome.tif")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_citation_of_a_geotiff_keeps_its_bytes(encoding):
    citation = "Réseau Géodésique Français|".encode(encoding) + b"\0"
    tags = [(34737, "s", 0, citation, True)]
    tifffile.imwrite("in.tif", np.zeros((6, 8), np.uint8), extratags=tags)
    vc.open("in.tif").save("out.tif")
    with tifffile.TiffFile("out.tif") as file:
        assert file.pages[0].tags[34737].astuple()[3] == citation


def test_tables_decline_the_sum_of_a_rectangle(accelerator):
    with tuned(methods=frozenset(["tables"])):
        assert_same_bits(vc.box_sum(IMAGE, (3, 2), device=accelerator), vc.box_sum(IMAGE, (3, 2)))


def test_a_footprint_with_an_empty_layer_between_full_ones(each_device, rng):
    footprint = np.ones((3, 3, 3), bool)
    footprint[1] = False
    check_call(each_device, "erode", pixels(rng, (5, 6, 9), np.uint8), footprint)


@pytest.mark.parametrize("shape", [(1, 7, 3), (6, 1, 3)])
def test_a_line_of_weights_for_each_channel(accelerator, rng, shape):
    image, weights = pixels(rng, (20, 30, 3), np.float32), rng.random(shape)
    found, expected = (
        vc.correlate(image, weights, channel_axis=2, device=each) for each in (accelerator, "cpu")
    )
    assert_same_bits(found, expected)


def test_a_window_beside_its_pixel_wraps_two_images_that_are_stored_unalike(rng):
    image, mask = pixels(rng, (18, 3), np.uint8), rng.random((18, 3)) < 0.8
    cells, roi = np.pad(np.ones((2, 1), bool), ((0, 1), (0, 3))), np.s_[4:11, 1:3]
    keywords = {"iterations": 2, "mode": "wrap", "anchor": (1, 2), "mask": mask}
    whole = vc.erode(image, cells, **keywords)
    assert_same_bits(vc.erode(image, cells, **keywords, roi=roi), whole[roi])


def test_one_negative_weight_counts_for_all_channels_where_the_weights_are_learnt(rng):
    image, weights = rng.random((9, 2)), np.array([[0.5, -1], [0.5, 2]])
    keywords = {"axes": 0, "channel_axis": 1, "mask": np.arange(9)[:, None] != 4}
    learnt = Differentiated(lambda x, w: vc.correlate(x, w, **keywords), [image, weights])
    np.testing.assert_allclose(learnt(image, weights), vc.correlate(image, weights, **keywords))


@pytest.mark.parametrize("given", [{}, {"fill_value": 3}])
def test_a_masked_array_of_bfloat16(given):
    image = np.ma.array(np.array([1, 9, 2], "bfloat16"), mask=[0, 1, 0], **given)
    assert vc.dilate(image, 3).astype(float).tolist() == [1, None, 2]
