"""Times users' stencils and the feature filters beside their peers, and Frangi's memory."""

import argparse
import ctypes
import functools
import importlib
import re
import sys
import tracemalloc
from typing import Any, NamedTuple

import npp
import numpy as np
from libraries import CuPy, Library
from measure import heading, line, milliseconds

import vicinal as vc
from vicinal import opencv

_SIGMA, _LOW, _HIGH = 2, 10, 25
_RADIUS, _SPATIAL, _RANGE = 4, 2.0, 20.0


class Row(NamedTuple):
    name: str
    dtype: str
    ndim: int = 2
    own: Any = None


ROWS = [
    *(Row("weighted", "f4", 2, side) for side in (3, 7)),
    *(Row("contrast", "f4", 2, side) for side in (3, 7)),
    Row("slope", "f4"),
    *(
        Row(name, "f4", ndim)
        for name in ("magnitude", "log", "hessian", "structure")
        for ndim in (2, 3)
    ),
    *(Row("frangi", "f4", ndim, gamma) for ndim in (2, 3) for gamma in (15.0, None)),
    Row("canny", "u1"),
    Row("opencv_canny", "u1"),
    *(Row("bilateral", dtype) for dtype in ("u1", "f4")),
    Row("bilateral", "u1", 2, "RGB"),
    Row("guided", "u1"),
    Row("majority", "u1", 2, 5),
]


def _weights(side):
    return np.random.default_rng(0).random((side, side), np.float32)


def _body(row):
    """A stencil's function, in the Python that both Vicinal and Numba take."""
    weights, r = _weights(row.own or 1), (row.own or 1) // 2

    def weighted(z):
        total = np.float32(0)
        for y in range(-r, r + 1):
            for x in range(-r, r + 1):
                total += weights[y + r, x + r] * z[y, x]
        return total

    def contrast(z):
        total = np.float32(0)
        for y in range(-r, r + 1):
            for x in range(-r, r + 1):
                total += abs(z[y, x] - z[0, 0])
        return total

    def slope(z):
        dx, dy = (z[0, 1] - z[0, -1]) / np.float32(60), (z[1, 0] - z[-1, 0]) / np.float32(60)
        return np.degrees(np.arctan(np.hypot(dx, dy)))

    return {each.__name__: each for each in (weighted, contrast, slope)}[row.name]


class Vicinal(Library):
    """Each method gives the call to time, as a peer's does."""

    def __init__(self, device):
        self.name = f"Vicinal {device}"
        if device != "cpu":
            vc.to_device(0, device)  # before a peer loads another OpenCL library
            self.queue, self.put = 50, lambda array: vc.to_device(array, device)
            self.wait = lambda result: result.synchronize()

    def _call(self, function, image, *own, **keywords):
        out = function(image, *own, **keywords)
        return functools.partial(function, image, *own, **keywords, out=out)

    def weighted(self, row, image):
        return self._call(vc.stencil(_body(row)), image, mode="nearest")

    contrast = slope = weighted

    def magnitude(self, row, image):
        return self._call(vc.gradient_magnitude, image, _SIGMA)

    def log(self, row, image):
        return self._call(vc.laplacian_of_gaussian, image, _SIGMA)

    def hessian(self, row, image):
        return self._call(vc.hessian_eigenvalues, image, _SIGMA)

    def structure(self, row, image):
        return self._call(vc.structure_tensor_eigenvalues, image, 1, _SIGMA)

    def frangi(self, row, image):
        return self._call(vc.frangi, image, [_SIGMA], gamma=row.own)

    def canny(self, row, image):
        return self._call(vc.canny, image, _SIGMA, _LOW, _HIGH)

    def opencv_canny(self, row, image):
        return functools.partial(opencv.Canny, image, 4 * _LOW, 4 * _HIGH)

    def bilateral(self, row, image):
        channels = {"channel_axis": -1} if row.own else {}
        return self._call(vc.bilateral, image, _SPATIAL, _RANGE, radius=_RADIUS, **channels)

    def guided(self, row, image):
        return self._call(vc.guided, image, image, 9, 100)

    def majority(self, row, image):
        return self._call(vc.majority, image >> 5, row.own)


class Correlate(Vicinal):
    """Our own filter for a weighted sum, which is no peer."""

    def weighted(self, row, image):
        return self._call(vc.correlate, image, _weights(row.own), mode="nearest")


class Numba(Library):
    """Its stencils leave the border out."""

    name = "Numba"

    def __init__(self):
        self.numba = importlib.import_module("numba")

    def weighted(self, row, image):
        r, out = (row.own or 3) // 2, np.zeros_like(image)
        kernel = self.numba.stencil(_body(row), neighborhood=((-r, r), (-r, r)))
        compiled = self.numba.njit(lambda image, out: kernel(image, out=out), parallel=True)
        return lambda: (compiled(image, out), out)[1]

    contrast = slope = weighted


class OpenCv(Library):
    name = "OpenCV"

    def __init__(self):
        self.cv = importlib.import_module("cv2")

    def canny(self, row, image):
        soft, out = np.empty_like(image), np.empty_like(image)
        blur = functools.partial(self.cv.GaussianBlur, image, (17, 17), _SIGMA, soft)
        return lambda: self.cv.Canny(blur(), _LOW, _HIGH, out, L2gradient=True)

    def opencv_canny(self, row, image):
        return functools.partial(self.cv.Canny, image, 4 * _LOW, 4 * _HIGH)

    def bilateral(self, row, image):
        own = 2 * _RADIUS + 1, _RANGE, _SPATIAL, np.empty_like(image)
        return functools.partial(self.cv.bilateralFilter, image, *own)


class BioimageCpp(Library):
    name = "bioimage-cpp"

    def __init__(self):
        self.filters = importlib.import_module("bioimage_cpp").filters

    def magnitude(self, row, image):
        return lambda: self.filters.gaussian_gradient_magnitude(image, _SIGMA)

    def log(self, row, image):
        return lambda: self.filters.laplacian_of_gaussian(image, _SIGMA)

    def hessian(self, row, image):
        return lambda: self.filters.hessian_of_gaussian_eigenvalues(image, _SIGMA)

    def structure(self, row, image):
        return lambda: self.filters.structure_tensor_eigenvalues(image, 1, _SIGMA)


class ScikitImage(Library):
    name, package = "scikit-image", "skimage"

    def __init__(self):
        self.filters, self.feature = (
            importlib.import_module(f"{self.package}.{each}") for each in ("filters", "feature")
        )

    def frangi(self, row, image):
        return lambda: self.filters.frangi(image, [_SIGMA], gamma=row.own)

    def canny(self, row, image):
        return lambda: self.feature.canny(image, _SIGMA, _LOW, _HIGH)

    def majority(self, row, image):
        return functools.partial(self.filters.rank.majority, image >> 5, np.ones((row.own,) * 2))


class CuCim(CuPy, ScikitImage):
    name, package, majority = "cuCIM", "cucim.skimage", None

    def __init__(self):
        CuPy.__init__(self)
        ScikitImage.__init__(self)

    def hessian(self, row, image):
        matrix = functools.partial(self.feature.hessian_matrix, use_gaussian_derivatives=False)
        return lambda: self.feature.hessian_matrix_eigvals(matrix(image, _SIGMA))


class CuPyKernels(CuPy):
    """An `ElementwiseKernel` with its window unrolled, which repeats the edge."""

    def weighted(self, row, image):
        r, weights = (row.own or 3) // 2, _weights(row.own or 1)
        cells = [(y, x) for y in range(-r, r + 1) for x in range(-r, r + 1)]
        formula = {
            "weighted": lambda: "+".join(f"{weights[y + r, x + r]}f*Z({y},{x})" for y, x in cells),
            "contrast": lambda: "+".join(f"fabsf(Z({y},{x})-Z(0,0))" for y, x in cells),
            "slope": lambda: "57.29578f*atanf(hypotf((Z(0,1)-Z(0,-1))/60,(Z(1,0)-Z(-1,0))/60))",
        }[row.name]()
        kernel = self.cupy.ElementwiseKernel(
            "raw float32 z, int32 h, int32 w",
            "float32 out",
            f"int y = (int)i / w, x = (int)i % w; out = {formula};",
            preamble="#define Z(a, b) z[min(max(y + a, 0), h - 1) * w + min(max(x + b, 0), w - 1)]",
        )
        return functools.partial(kernel, image, *image.shape, self.cupy.empty_like(image))

    contrast = slope = weighted

    def magnitude(self, row, image):
        return lambda: self.ndimage.gaussian_gradient_magnitude(image, _SIGMA)

    def log(self, row, image):
        return lambda: self.ndimage.gaussian_laplace(image, _SIGMA)


class Npp(npp.Npp):
    def bilateral(self, row, image):
        """Its window is a square."""
        variances = (ctypes.c_float(sigma**2) for sigma in (_RANGE, _SPATIAL))
        out = self.cupy.empty_like(image)
        return self._route("FilterBilateralGaussBorder", image, out, _RADIUS, 1, *variances)


def _peers(is_gpu):
    for make in (CuPyKernels, CuCim, Npp) if is_gpu else (Numba, OpenCv, BioimageCpp, ScikitImage):
        try:
            yield make()
        except ImportError as error:
            print(f"{make.name} is left out: {error}")


@functools.cache
def _scene(shape):
    """Blobs under noise, from 0 to 255."""
    noise = np.random.default_rng(0).random(shape, np.float32)
    field = vc.gaussian(noise, 4, axes=range(2 if shape[-1] == 3 else len(shape)), device="cpu")
    return (128 + (field - 0.5) * (40 / field.std()) + 12 * (noise - 0.5)).clip(0, 255)


def _time(library, row, image, expected):
    """Our devices must give the bits of the CPU, and other stencils its values."""
    if not (
        call := (method := getattr(library, row.name, None)) and method(row, library.put(image))
    ):
        return None
    result = library.get(call())
    if type(library) is Vicinal and not np.array_equal(result, expected):
        sys.exit(f"{library.name} differs from the CPU on {row}")
    inside = np.s_[4:-4, 4:99]
    if row.name in ("weighted", "contrast", "slope") and not np.allclose(
        result[inside], expected[inside], 1e-4, 1e-4
    ):
        sys.exit(f"{library.name} gives another result on {row}")
    return milliseconds(library, call)


def speed(options):
    ours = [*map(Vicinal, options.devices)]
    is_gpu, correlate = ours[0].queue > 1, Correlate(options.devices[0])
    peers = [*_peers(is_gpu)] if options.peers else []
    heading(["Row"], [*(each.name for each in (*ours, *peers)), "Speed-up", "Over correlate"])
    for row in (row for row in ROWS if re.search(options.rows, f"{row.name}{row.ndim}")):
        shape = ((4096 if row.ndim == 2 else 256) * (1 + is_gpu),) * row.ndim
        image = _scene(shape + (3,) * (row.own == "RGB")).astype(row.dtype)
        expected = getattr(Vicinal("cpu"), row.name)(
            row, vc.to_device(image, "cpu") if is_gpu else image
        )()
        own, theirs = (
            [_time(each, row, image, expected) for each in group] for group in (ours, peers)
        )
        base = _time(correlate, row, image, expected) if row.name == "weighted" else None
        title = f"{row.name}, {image.dtype}, {row.ndim}-D" + f", {row.own}" * bool(row.own)
        line(
            title,
            *own,
            *theirs,
            min(filter(None, theirs), default=0) / own[0] or None,
            base and own[0] / base,
        )


def memory(options):
    heading(["Frangi of 256³ on the CPU"], ["Peak beyond the result, in inputs"])
    image = _scene((256,) * 3)
    for sigmas, gamma in [([2], 15), ([2], None), ([1, 2, 3, 4], 15), ([1, 2, 3, 4], None)]:
        vc.frangi(image[:99], sigmas, gamma=gamma, device="cpu")  # compiles
        tracemalloc.start()
        vc.frangi(image, sigmas, gamma=gamma, device="cpu")
        line(
            f"sigmas={sigmas}, gamma={gamma}", tracemalloc.get_traced_memory()[1] / image.nbytes - 1
        )
        tracemalloc.stop()


if __name__ == "__main__":
    tables = {table.__name__: table for table in (speed, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("devices", nargs="*", default=["cpu"], help="the first meets the peers")
    parser.add_argument(
        "--rows", default="", help="a pattern for the rows to time, such as frangi3"
    )
    parser.add_argument("--peers", action=argparse.BooleanOptionalAction, default=True)
    tables[(options := parser.parse_args()).table](options)
