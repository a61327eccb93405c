"""Calls as programs really write them, mistakes included, give what OpenCV gives."""

import cv2
import numpy as np
import pytest
from harness import python

from vicinal import opencv as cv

RNG = np.random.default_rng(0)
COLOUR = cv2.GaussianBlur(RNG.integers(0, 256, (24, 32, 3), np.uint8), (3, 3), 0)
GREY = COLOUR[..., 0].copy()
NAMES = {"np": np, "c": COLOUR, "g": GREY, "m": (GREY > 140) * np.uint8(255), "f": GREY / 255}
NAMES |= {"k": np.ones((3, 3), np.uint8), "M": cv2.getRotationMatrix2D((16, 12), 90, 1)}

IDIOMS = """
GaussianBlur(g, (5, 5), 0, 0)
GaussianBlur(g, (5, 5), 1.5, 1.5)
GaussianBlur(g, [3, 3], cv.BORDER_DEFAULT)
GaussianBlur(f, (0, 0), sigmaX=2, sigmaY=2, borderType=cv.BORDER_REPLICATE)
GaussianBlur(src=f, ksize=np.array([5, 5]), sigmaX=0)
GaussianBlur(c[..., ::-1], (3, 3), 0, None, 0)
blur(g, (3, 3), 0)
blur(g, (3, 3), cv.BORDER_DEFAULT)
boxFilter(g, -1, (5, 5), False)
boxFilter(f, cv.CV_64FC1, (5, 5), normalize=0)
boxFilter(c, 0, (3, 3), c.copy(), (-1, -1), 1)
medianBlur(c, 5, 0)
medianBlur(g, np.int64(3))
medianBlur(g, 1)
bilateralFilter(g, 9, 75, 75, 0)
dilate(m, k, 1)
dilate(m, k, 3)
dilate(m, None, iterations=2)
dilate(m, (3, 3), iterations=2)
dilate(m, k, (-1, -1))
dilate(m, np.ones((2, 2)))
dilate(m, np.ones(3))
erode(m, np.array([]))
erode(m, k, cv.BORDER_REFLECT)
erode(m, k, anchor=(-1, -1), iterations=1, borderType=cv.BORDER_CONSTANT, borderValue=-1)
morphologyEx(m, cv.MORPH_CLOSE, k, 2)
morphologyEx(m, cv.MORPH_OPEN, (5, 5))
morphologyEx(m, cv.MORPH_OPEN, k, None, None, 2, cv.BORDER_REFLECT101)
getStructuringElement(cv.MORPH_ELLIPSE, (5, 5), (2, 2))
getStructuringElement(shape=cv.MORPH_RECT, ksize=[9, 1])
filter2D(c, cv.CV_8UC3, k / 9)
filter2D(g, -1, np.array([[0, -1, 0], [-1, 5, -1], [0, -1, 0]]))
filter2D(g, cv.CV_32F, k, 0)
sepFilter2D(g, -1, cv.getGaussianKernel(3, 0), cv.getGaussianKernel(3, 0).T)
Sobel(g, cv.CV_64F, 1, 0, 3)
Sobel(g, cv.CV_64F, 1, 0, 5)
Sobel(g, cv.CV_32FC1, dx=0, dy=1, ksize=-1)
Sobel(g, cv.CV_8U, 1, 0, ksize=3, scale=1, delta=0, borderType=cv.BORDER_DEFAULT)
Scharr(g, cv.CV_16S, 1, 0, 3)
Laplacian(g, cv.CV_64F, 3)
Laplacian(c, cv.CV_16S, ksize=3)
Canny(g, 50, 150, 3)
Canny(g, 150, 50, None, 3)
Canny(g, 50.0, 150.0, apertureSize=5, L2gradient=1)
Canny(cv.Sobel(g, cv.CV_16S, 1, 0), cv.Sobel(g, cv.CV_16S, 0, 1), 50, 150)
threshold(g, 127, 255, 0)
threshold(g, 0, 255, cv.THRESH_BINARY_INV | cv.THRESH_OTSU)
threshold(g, g.mean(), 1, cv.THRESH_BINARY, g.copy())
threshold(c, 127, 256, cv.THRESH_TOZERO)
adaptiveThreshold(g, 255, 0, 1, 11, 2)
connectedComponents(m, 4)
connectedComponents(m, connectivity=4)[0]
connectedComponentsWithStats(m, 4, cv.CV_32S)
connectedComponentsWithStats(m, None, None, None, 4, cv.CV_32S)
distanceTransform(m, cv.DIST_L1, 3, 0)
distanceTransform(m, distanceType=cv.DIST_L2, maskSize=0)
integral(g, cv.CV_32F)
resize(c, (16, 12), cv.INTER_AREA)
resize(c, None, fx=0.5, fy=0.5, interpolation=cv.INTER_AREA)
resize(c, (0, 0), None, 2, 2)
resize(g, g.shape[::-1], 0, 0, cv.INTER_NEAREST)
resize(f, dsize=[8, 6], interpolation=0)
resize(g, (16, 12), fx=0, fy=0)
warpAffine(c, M, (32, 24), cv.INTER_CUBIC)
warpAffine(c, np.float32([[1, 0, 3], [0, 1, 2]]), c.shape[1::-1], borderValue=(255, 255, 255))
warpPerspective(g, np.eye(3), (32, 24), 0)
pyrDown(c, (16, 12))
pyrUp(g, dstsize=(64, 48))
cvtColor(c, cv.COLOR_BGR2GRAY, 0)
cvtColor(c, cv.COLOR_BGR2HLS)
cvtColor(g, cv.COLOR_GRAY2BGR, None, 3)
equalizeHist(g, 0)
createCLAHE(2, (4, 4)).apply(g, 0)
LUT(c, np.arange(256, dtype=np.uint8)[None, ::-1])
matchTemplate(g, g[4:12, 4:12], cv.TM_CCOEFF_NORMED, 0)
blur(cv.UMat(g), (3, 3)).get()
""".strip().splitlines()


def _results(module, call):
    results = eval(f"cv.{call}", NAMES | {"cv": module})
    return [*map(np.asarray, results if isinstance(results, tuple) else [results])]


@pytest.mark.parametrize("call", IDIOMS)
def test_an_idiom(call):
    for own, theirs in zip(_results(cv, call), _results(cv2, call), strict=True):
        assert (own.shape, own.dtype) == (theirs.shape, theirs.dtype)
        if call.startswith("connected"):  # the numbers of labels may come in another order
            own, theirs = (np.sort(np.unique(a, return_counts=True)[1]) for a in (own, theirs))
        is_rounded = own.dtype == np.uint8 and not call.startswith(("thr", "ada", "Canny"))
        slack = 3 if call.startswith("Gauss") else 1
        np.testing.assert_allclose(own, theirs, atol=slack if is_rounded else 1e-4)


def test_one_clause_catches_both_libraries_errors():
    for call in (lambda: cv.blur(None, (3, 3)), lambda: cv.findContours(None, 9, 9)):
        with pytest.raises(cv.error):
            call()
    with pytest.raises(cv2.error) as caught:
        cv.medianBlur(GREY, 4)
    assert isinstance(caught.value, ValueError)


def test_types_of_several_channels_need_no_opencv():
    names = [f"CV_{depth}C{count}" for depth in ("8U", "16S", "64F") for count in (1, 3, 4)]
    assert [getattr(cv, name) for name in names] == [getattr(cv2, name) for name in names]


@pytest.mark.processes
def test_without_opencv_an_error_is_still_caught():
    script = (
        "import sys; sys.modules['cv2'] = None; from vicinal import opencv as cv\n"
        "try: cv.blur(None, 3)\nexcept cv.error as error: print(isinstance(error, ValueError))"
    )
    assert python(script) == "True\n"
