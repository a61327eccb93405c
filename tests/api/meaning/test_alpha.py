"""A file's alpha is no colour."""

import numpy as np
import pytest
import tifffile
from cases import pixels
from checks import assert_same_bits
from PIL import Image

import vicinal as vc

COLOURS = pixels(np.random.default_rng(0), (20, 30, 3), "u1")
STEPS = {
    "threshold": lambda x: x > 99,
    "otsu": lambda x: x > vc.threshold_otsu(x),
    "top-hat": lambda x: vc.white_tophat(x, 5),
    "canny": lambda x: vc.canny(x, 1, 20, 50),
    "sobel": lambda x: vc.sobel(x, "x", dtype="u1"),
    "negative": lambda x: 255 - x,
    "blur": lambda x: vc.gaussian(x, 1),
}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def _through(step, picture):
    Image.fromarray(picture).save("in.png")
    step(vc.open("in.png")).save("out.png")
    return np.asarray(Image.open("out.png"))


@pytest.mark.parametrize("name", STEPS)
def test_an_opaque_picture_stays_opaque(name):
    result = _through(STEPS[name], np.insert(COLOURS, 3, 255, axis=2))
    assert (result[..., 3] == 255).all()
    assert abs(result[..., :3] - _through(STEPS[name], COLOURS).astype(int)).max() <= (
        name == "blur"
    )


@pytest.mark.parametrize("name", [*STEPS][:-1])
def test_a_picture_stays_as_opaque_as_it_was(name):
    alpha = COLOURS[::-1, :, 0]
    assert_same_bits(_through(STEPS[name], np.dstack([COLOURS, alpha]))[..., 3], alpha)


def test_a_blur_beside_transparency_has_no_dark_fringe():
    picture = np.pad(np.full((9, 9, 4), (250, 200, 10, 255), "u1"), [(9, 9), (9, 9), (0, 0)])
    result = _through(STEPS["blur"], picture)
    assert 0 < result[8, 12, 3] < 255
    assert (result[result[..., 3] > 0, :3] == (250, 200, 10)).all()
    assert _through(lambda x: vc.gaussian(x, 1, premultiply=False), picture)[8, 12, 0] < 99


def test_a_premultiplied_tiff_is_not_darkened_as_a_png():
    stored = np.full((4, 5, 4), (100, 50, 0, 128), "u1")
    tifffile.imwrite("in.tif", stored, photometric="rgb", extrasamples=["assocalpha"])
    vc.open("in.tif").save("out.png")
    assert Image.open("out.png").getpixel((0, 0)) == (199, 100, 0, 128)


def test_statistics_leave_the_alpha_out():
    Image.fromarray(np.insert(COLOURS, 3, 255, axis=2)).save("in.png")
    assert np.mean(vc.open("in.png")) == pytest.approx(COLOURS.mean())
    assert vc.histogram(vc.open("in.png"))[0].sum() == COLOURS.size


@pytest.mark.parametrize(
    ("step", "scale"),
    [
        (lambda x: x + 10, 257),
        (lambda x: vc.gaussian(x, 1, dtype="u2"), 257),
        (lambda x: vc.gaussian(x * 0.5, 1).astype("u1"), 1),
    ],
)
def test_another_type_is_as_opaque(step, scale):
    Image.fromarray(np.dstack([COLOURS, np.full((20, 30), 200, "u1")])).save("in.png")
    step(vc.open("in.png")).save("out.tif")
    assert {*tifffile.imread("out.tif")[..., 3].flat} == {200 * scale}
