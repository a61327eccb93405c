"""`vicinal.opencv` against OpenCV itself."""

import inspect
import sys

import cv2
import numpy as np
import pytest
from checks import assert_same_bits
from harness import python, scaled
from opencv_draws import EDGES, EXACT, FILTERS, MAKERS, OBJECTS, draw

import vicinal as vc
from vicinal import opencv as cv


def _compare(name, image, keywords, result):
    expected = getattr(cv2, name)(image, **keywords)
    if name == "integral2":
        _compare("integral", image, keywords, result[0])
        result, expected = result[1], expected[1]
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    if name in EXACT or (name.startswith("integral") and image.dtype.kind != "f"):
        assert_same_bits(result, expected)
        return
    wide = keywords | ({"ddepth": -1} if "ddepth" in keywords else {})
    if name == "GaussianBlur" and image.dtype == np.uint8 and not keywords["ksize"][0]:
        wide["ksize"] = round(6 * keywords["sigmaX"] + 1) | 1, keywords["ksize"][1]
    exact = getattr(cv2, name)(image.astype(np.float64), **wide)
    exact = exact[1] if name == "integral2" else exact
    if result.dtype.kind == "f":
        scale = max(np.abs(exact).max(), np.abs(image.astype(float)).max())
        np.testing.assert_allclose(result, exact, rtol=0, atol=1e-5 * scale)
    else:
        limits = np.iinfo(result.dtype)
        assert np.abs(result - exact.clip(limits.min, limits.max)).max() < 1


@pytest.mark.parametrize("seed", scaled(0, 10 * len(FILTERS)))
def test_a_random_call(seed):
    name, image, keywords = draw(seed)
    _compare(name, image, keywords, getattr(cv, name)(image, **keywords))


@pytest.mark.parametrize("seed", scaled(9000, 3 * len(FILTERS)))
def test_a_random_call_stays_on_cuda(cuda, seed):
    name, image, keywords = draw(seed)
    results = getattr(cv, name)(vc.to_device(image, cuda), **keywords)
    results = results if name == "integral2" else (results,)
    assert {each.device for each in results} == {"cuda:0"}
    results = [*map(np.asarray, results)]
    _compare(name, image, keywords, results if name == "integral2" else results[0])


def test_the_constants():
    names = [
        name for name in cv.__all__ if isinstance(getattr(cv, name), int) and hasattr(cv2, name)
    ]
    assert len(names) > 25
    assert [getattr(cv, name) for name in names] == [getattr(cv2, name) for name in names]


@pytest.mark.parametrize("name", [*FILTERS, *sorted(MAKERS | OBJECTS | EDGES)])
def test_the_arguments_are_in_order(name):
    theirs = getattr(cv2, name).__doc__.split("(")[1].split(")")[0]
    names = theirs.replace("[", "").replace("]", "").split(", ")
    assert list(inspect.signature(getattr(cv, name)).parameters) == names


def test_the_structuring_elements():
    for shape, width, height in np.ndindex(4, 24, 24):
        arguments = shape, (width + 1, height + 1), (width // 3, -1)
        assert_same_bits(
            cv.getStructuringElement(*arguments), cv2.getStructuringElement(*arguments)
        )


@pytest.mark.parametrize("sigma", [0, -1, 0.4, 3])
def test_the_gaussian_weights(sigma):
    for size in range(1, 20):
        expected = cv2.getGaussianKernel(size, sigma)
        np.testing.assert_allclose(cv.getGaussianKernel(size, sigma), expected, 1e-12, strict=True)


def test_an_integral_of_bytes_wraps():
    image = np.full((3000, 3000), 255, np.uint8)
    assert cv.integral(image)[-1, -1] == 255 * 3000**2 - 2**32


def test_dst_is_written_only_if_it_fits(rng):
    image = rng.integers(0, 255, (9, 12, 3), np.uint8)
    expected, wrong = cv2.medianBlur(image, 3), np.zeros((9, 12, 3), np.int16)
    assert_same_bits(cv.medianBlur(image, 3, wrong), expected)
    assert not wrong.any()
    assert cv.medianBlur(image, 3, image) is image
    assert_same_bits(image, expected)


def test_a_result_is_in_c_order(rng):
    assert cv.blur(rng.random((3, 9, 12)).transpose(1, 2, 0), (3, 3)).flags.c_contiguous


def test_a_lazy_image_stays_lazy(rng):
    image = rng.random((9, 12), np.float32)
    result = cv.erode(cv.GaussianBlur(vc.lazy(image), (5, 5), 0), None)
    assert_same_bits(result.compute(), cv.erode(cv.GaussianBlur(image, (5, 5), 0), None))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: cv.blur(x, 3), "ksize"),
        (lambda x: cv.blur(x, (3, 0)), "size"),
        (lambda x: cv.blur(x, (3, 3), anchor=(3, 0)), "anchor"),
        (lambda x: cv.blur(x, (3, 3), borderType=5), "borderType"),
        (lambda x: cv.blur(None, (3, 3)), "src"),
        (lambda x: cv.GaussianBlur(x, (4, 3), 1), "ksize"),
        (lambda x: cv.GaussianBlur(x, (0, 0), 1e9), "ksize"),
        (lambda x: cv.medianBlur(x, 4), "ksize"),
        (lambda x: cv.Sobel(x, 31, 1, 0), "ddepth"),
        (lambda x: cv.Sobel(x, -1, 3, 0), "order"),
        (lambda x: cv.Scharr(x, -1, 1, 1), "dx"),
        (lambda x: cv.morphologyEx(x, 8, None), "op"),
        (lambda x: cv.erode(x, None, iterations=-1), "iterations"),
        (lambda x: cv.sepFilter2D(x, -1, x, x), "kernelY"),
        (lambda x: cv.getStructuringElement(9, (3, 3)), "shape"),
    ],
)
def test_a_bad_argument_is_named(call, cause):
    with pytest.raises(cv.error, match=cause):
        call(np.zeros((4, 5), np.uint8))


def test_it_needs_no_opencv():
    script = "import sys; from vicinal import opencv; print({'cv2', 'scipy'} & set(sys.modules))"
    assert python(script) == "set()\n"


def test_other_names_are_opencvs_own(monkeypatch):
    assert (cv.imread, cv.__version__) == (cv2.imread, cv2.__version__)
    assert cv.blur is not cv2.blur
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(AttributeError, match="install OpenCV"):
        cv.imread  # noqa: B018
