"""`overlay`, and what a notebook or a viewer gets of a lazy image."""

import base64
import gc
import re

import dask.array as da
import imagecodecs
import numpy as np
import pytest
import tifffile
from checks import assert_same_bits
from reference.tone import overlay

import vicinal as vc
from vicinal._api import evaluation, scrolling
from vicinal._api.palettes import LABEL_COLOURS
from vicinal._cli import main

RNG = np.random.default_rng(0)
LABELS = np.kron(RNG.integers(-2, 30, (2, 5, 6)), np.ones((1, 4, 4), np.int32))
STACK = RNG.integers(100, 4000, LABELS.shape, np.uint16)


def _drawn(colours, labels):
    return overlay(np.stack(colours, -1), labels, LABEL_COLOURS)


def _stretched(image):
    return np.interp(image, np.percentile(image, (0.1, 99.9)), (0, 255)).round()


def test_each_plane_of_a_stack_gets_its_own_outlines(device):
    picture = vc.overlay(STACK, LABELS, device=device)
    assert picture.dtype == np.uint8
    np.testing.assert_allclose(picture, _drawn([_stretched(STACK)] * 3, LABELS), atol=1)


def test_a_photograph_keeps_its_colours_and_a_mask_is_one_object():
    colours = [*RNG.integers(9, 99, (4, *LABELS.shape[1:]), np.uint8)]
    picture = vc.overlay(np.dstack(colours), LABELS[0] > 9)
    assert_same_bits(picture, _drawn(colours[:3], LABELS[0] > 9))


def test_two_channels_are_green_and_magenta_and_missing_pixels_black(tmp_path):
    image = vc.lazy(STACK, axes="cyx", spacing=0.5, units="um", nodata=STACK[0, 1, 1])
    vc.overlay(image, 0 * LABELS[0]).save(tmp_path / "a.tif")
    picture = vc.open(tmp_path / "a.tif")
    assert (picture.axis_names, picture.spacing) == ((*"yxs",), (0.5, 0.5, None))
    green, magenta = map(_stretched, STACK)
    for shown, stored in zip((green, magenta), STACK, strict=True):
        shown[stored == STACK[0, 1, 1]] = 0
    np.testing.assert_allclose(picture, np.dstack([magenta, green, magenta]), atol=1)


def test_arguments_in_the_wrong_order_or_of_other_shapes_are_refused():
    with pytest.raises(TypeError, match="the image comes first"):
        vc.overlay(LABELS, STACK / 2)
    with pytest.raises(ValueError, match="the image's shape"):
        vc.overlay(STACK, LABELS[:, 1:])


def test_the_command_saves_the_overlay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", STACK[0])
    assert main(["measure", "a.npy", "a.csv", "threshold:3000", "label", "--overlay", "a.png"]) == 0
    assert_same_bits(imagecodecs.imread("a.png"), vc.overlay(STACK[0], vc.label(STACK[0] > 3000)))


def test_a_stacks_overlay_is_refused_as_png_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", STACK)
    job = ["measure", "a.npy", "a.csv", "threshold:3000", "label", "--axes", "zyx"]
    assert main([*job, "--labels", "b.npy", "--overlay", "a.png"]) == 1
    assert main([*job, "--labels", "b.npy", "--overlay", "a.tif"]) == 0
    assert_same_bits(vc.open("a.tif"), vc.overlay(STACK, np.load("b.npy")))


def _thumbnail(image):
    found = re.search('base64,([^"]*)', image._repr_html_())
    return found and imagecodecs.png_decode(base64.b64decode(found[1]))


def test_a_notebook_shows_the_middle_plane_and_the_units():
    image = vc.lazy(STACK, axes="zyx", spacing=(2, 0.5, 0.5), units="um")
    assert "<td>0.5 µm</td>" in image._repr_html_()
    assert_same_bits(_thumbnail(image)[..., 0], _stretched(STACK[1]).astype(np.uint8))
    labels = vc.label(image > 3000)
    assert_same_bits(_thumbnail(labels).any(axis=2), STACK[1] > 3000)


@pytest.mark.parametrize(
    "pixels", [np.full((3, 3), np.nan), np.ones((1, 900), bool), np.ones((0, 3)), [1, 2], 5]
)
def test_any_image_can_be_shown(pixels):
    assert "LazyImage of" in vc.lazy(pixels)._repr_html_()


def test_showing_never_starts_a_long_computation():
    huge = vc.lazy(np.broadcast_to(np.uint8(1), (4000, 600, 600)), axes="zyx")
    assert _thumbnail(vc.erode(huge, 3)).shape == (200, 200, 3)
    for costly in (vc.label(huge), huge.max(axis=0), vc.lazy(da.ones((9, 9))), huge - huge.mean()):
        assert _thumbnail(costly) is None


def test_names_from_a_file_stay_text(tmp_path):

    names = {"axes": "CYX", "Channel": {"Name": ["a", "b"]}}
    tifffile.imwrite(path := tmp_path / "a.ome.tif", STACK, metadata=names)
    xml = tifffile.tiffcomment(path).replace('Name="a"', 'Name="&lt;script&gt;"')
    tifffile.tiffcomment(path, xml)
    text = vc.open(path)._repr_html_()
    assert "&lt;script&gt;, b" in text
    assert "<script" not in text


@pytest.fixture
def kept(monkeypatch):
    """The shapes of the global steps that have been computed for a viewer."""
    shapes, persisted = [], evaluation.persisted
    monkeypatch.setattr(
        evaluation,
        "persisted",
        lambda *own: shapes.append(own[0].outputs[0].shape) or persisted(*own),
    )
    return shapes


def test_scrolling_runs_the_global_steps_once_for_each_volume(kept, monkeypatch):
    monkeypatch.setattr(scrolling, "_LEAST_PIXELS", 1)
    movie = RNG.random((3, 4, 9, 10)) > 0.7
    labels = vc.dilate(vc.label(vc.lazy(movie, axes="tzyx")), 3)
    expected = labels.compute()
    for t, z in [(1, 0), (1, 3), (2, 3), (1, 2)]:
        assert_same_bits(np.asarray(labels[t, z]), expected[t, z])
    assert kept == [(1, 4, 9, 10)] * 2
    del labels
    gc.collect()
    assert not any(each.shape == movie.shape for each in scrolling._KEPT)


def test_scrolling_notices_an_edited_array(kept):
    volume = STACK.copy()
    centred = vc.lazy(volume) - vc.lazy(volume).min()
    for value in (7, 7, 3):
        volume[1, 0, 0] = value
        np.testing.assert_array_equal(centred[0], volume[0] - value)
    assert len(kept) == 2
