"""Seeded random calls of OpenCV's filters."""

import inspect

import numpy as np

from vicinal import opencv as cv

MAKERS = {"getGaussianKernel", "getStructuringElement"}


OBJECTS = {"connectedComponents", "connectedComponentsWithStats", "distanceTransform", "threshold"}
GEOMETRY = {"resize", "warpAffine", "warpPerspective", "remap", "pyrDown", "pyrUp"}
TONES = {"cvtColor", "LUT", "equalizeHist", "createCLAHE", "adaptiveThreshold", "matchTemplate"}
EDGES = {"Canny", "bilateralFilter"}


FILTERS = sorted(
    {n for n in cv.__all__ if inspect.isfunction(getattr(cv, n))}
    - MAKERS
    - OBJECTS
    - EDGES
    - GEOMETRY
    - TONES
)


EXACT = {"erode", "dilate", "morphologyEx", "medianBlur"}


_BORDERS = [cv.BORDER_CONSTANT, cv.BORDER_REPLICATE, cv.BORDER_REFLECT, cv.BORDER_REFLECT_101]


_DEPTHS = {
    "u1": [-1, cv.CV_16S, cv.CV_32F, cv.CV_64F],
    "u2": [-1, cv.CV_32F, cv.CV_64F],
    "i2": [-1, cv.CV_32F, cv.CV_64F],
    "f4": [-1],
    "f8": [-1],
}


def draw(seed):
    """A function's name, an image, and the other arguments by name. OpenCV takes them all."""
    rng, name = np.random.default_rng(seed), FILTERS[seed % len(FILTERS)]

    def pick(*options):
        return options[rng.integers(len(options))]

    dtype, op = pick("u1", *_DEPTHS), int(rng.integers(8))
    shape = (*rng.integers(2, 30, 2), *pick((), (), (1,), (3,), (4,)))
    if name == "morphologyEx" and op == cv.MORPH_HITMISS:
        dtype, shape = "u1", shape[:2]
    dtype = "u1" if name == "medianBlur" and dtype == "f8" else dtype
    most = 100 if dtype[0] == "f" else np.iinfo(dtype).max
    image = rng.uniform(-most * (dtype[0] != "u"), most, shape).astype(dtype)
    width, height = rng.integers(1, 7, 2).tolist()
    cells = pick(np.ones((height, width)), rng.random((height, width)) < 0.6).astype(np.uint8)
    if name == "morphologyEx" and op == cv.MORPH_HITMISS:
        cells = rng.integers(-1, 2, (height, width), np.int32)
    odd = pick(1, 3, 5, 7, 9, 11)
    dx, dy = pick((1, 0), (0, 1), *[(2, 0), (1, 1), (1, 2)] * (name == "Sobel"))
    sigmas = {"sigmaX": pick(0, 0.6, 1.7), "sigmaY": pick(0, 0, 1.1)}
    sizes = {
        "GaussianBlur": (pick(odd, 0 if sigmas["sigmaX"] else 3), pick(1, 3, 9)),
        "medianBlur": odd if dtype == "u1" else pick(3, 5),
        "Sobel": pick(1, 3, 5, 7, -1 if dx + dy == 1 else 3),
        "Laplacian": pick(1, 3, 5, 7),
    }
    offers = sigmas | {
        "ddepth": -1 if name == "sqrBoxFilter" else pick(*_DEPTHS[dtype]),
        "kernel": pick(cells, cells, None) if name in EXACT else rng.normal(size=cells.shape) / 3,
        "kernelX": rng.normal(size=width) / 2,
        "kernelY": rng.normal(size=(height, 1)) / 2,
        "ksize": sizes.get(name, (width, height)),
        "anchor": pick((-1, -1), (int(rng.integers(width)), int(rng.integers(height)))),
        "delta": pick(0, 0, 17, -2.5),
        "scale": pick(1, 1, 0.125, -0.3),
        "normalize": pick(True, False),
        "borderType": pick(*_BORDERS),
        "borderValue": pick(None, None, 90, (7.5, 300, -4, 50), (60,) * 4),
        "iterations": pick(1, 1, 0, 2, 3),
        "sdepth": pick(-1, cv.CV_64F),
        "op": op,
        "dx": dx,
        "dy": dy,
    }
    if offers["kernel"] is None:
        offers["anchor"] = pick((-1, -1), (0, 2))
    takes = inspect.signature(getattr(cv, name)).parameters
    return name, image, {key: value for key, value in offers.items() if key in takes}
