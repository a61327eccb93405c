"""The drop-in's colours, tables, equalisations and matching, against OpenCV's."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from skimage import data

from vicinal import opencv as cv
from vicinal.opencv import _calls

_CODES = {getattr(cv, name): name[6:] for name in cv.__all__ if name.startswith("COLOR_")}
_GREY = data.camera()[100:228, 200:360]


def _agree(call, slack=0):
    found, expected = call(cv), call(cv2)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert_allclose(found.astype(float), expected, 0, slack)


def test_the_constants_are_opencvs():
    names = [name for name in cv.__all__ if name.startswith(("COLOR_", "TM_", "ADAPTIVE_"))]
    assert [getattr(cv, name) for name in names] == [getattr(cv2, name) for name in names]


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("code", _CODES, ids=_CODES.get)
def test_cvtcolor(rng, code, dtype):
    source, target = _CODES[code].upper().split("2")
    image = rng.random((9, 37, *{"GRAY": [], "RGBA": [4], "BGRA": [4]}.get(source, [3])))
    image = (image * {"u1": 255, "u2": 65535, "f4": 1}[dtype]).astype(dtype)
    if dtype == "u2" and {source, target} & {"HSV", "LAB"}:
        with pytest.raises(cv2.error):
            cv.cvtColor(image, code)
        return
    if source in ("HSV", "LAB"):
        image = cv2.cvtColor(image, getattr(cv2, f"COLOR_RGB2{source}"))
    of_bytes = 2 if "LAB" in (source, target) else int(source == "HSV")
    of_floats = {"LAB": 0.5, "HSV": 0.01}.get(target, 1e-3)
    _agree(lambda m: m.cvtColor(image, code), of_floats if dtype == "f4" else of_bytes)


def test_what_is_not_offered_goes_to_opencv(monkeypatch):
    _agree(lambda m: m.cvtColor(_GREY, cv2.COLOR_BayerBG2BGR))
    _agree(lambda m: m.matchTemplate(_GREY, _GREY[:9, :9], 3, mask=np.tri(9, dtype="u1")))
    monkeypatch.setattr(_calls, "_opencv", lambda: None)
    with pytest.raises(cv.error, match=r"code 46 is none.*install OpenCV"):
        cv.cvtColor(_GREY, 46)


def test_tables_and_equalisation(rng):
    photo, table = rng.integers(0, 256, (9, 30, 3), "u1"), rng.random((1, 256, 3), "f4")
    _agree(lambda m: m.LUT(photo, table))
    _agree(lambda m: m.LUT(photo, photo.ravel()[:256]))
    for image in _GREY, _GREY * 0 + 7:
        _agree(lambda m, image=image: m.equalizeHist(image))


@pytest.mark.parametrize("image", [_GREY, _GREY[:101], _GREY[:, :77] * np.uint16(200)])
@pytest.mark.parametrize("limit", [0, 2.5])
def test_clahe(image, limit):
    _agree(lambda m: m.createCLAHE(limit, (4, 8)).apply(image), 1)


@pytest.mark.parametrize("method", [0, 1])
@pytest.mark.parametrize(("kind", "constant"), [(0, 2.5), (1, 2.5), (1, -3)])
def test_adaptivethreshold(method, kind, constant):
    _agree(lambda m: m.adaptiveThreshold(_GREY, 200, method, kind, 11, constant))


@pytest.mark.parametrize("method", range(6))
def test_matchtemplate(rng, method):
    for image in _GREY, rng.random((30, 40, 3), "f4"):
        scale = abs(cv2.matchTemplate(image, template := image[10:30, 5:28], method)).max()
        _agree(lambda m, given=(image, template): m.matchTemplate(*given, method), 3e-4 * scale)
    with pytest.raises(cv.error, match="does not fit"):
        cv.matchTemplate(_GREY[:9], _GREY[:, :9], method)
