"""Vicinal and its peers behind one interface, each by its fastest route.

`prepare` does all that can be done ahead, and returns the call to time, or a list of routes to
choose from. A call returns its result. Every library reflects at the border if it can, but a median
repeats the edge, as OpenCV's must. Peers see a batch as one tall image, and are spared its edges.
"""

import functools
import importlib
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import vicinal as vc
from vicinal._devices.host import thread_count

THREADS = thread_count()  # for every library. VICINAL_NUM_THREADS lowers it.


def is_colour(row, image):
    return image.ndim > row.ndim and image.shape[-1] <= 4


def as_numbers(image):
    return image.view(np.uint8) if image.dtype == bool else image


class Library:
    queue = 1  # calls between two waits
    gpu = None  # the name of the one that it runs on

    def put(self, array):
        return array

    def get(self, array):
        return np.asarray(array)

    def wait(self, result):
        pass

    def prepare(self, row, image):
        out = self.put(np.zeros(image.shape, row.result_type(image.dtype)))
        method = getattr(self, row.filter, None)
        return method and method(row, self.put(image), out)


class Vicinal(Library):
    def __init__(self, device, on_host=False, is_compiled=False):
        self.name, self.device = f"Vicinal {device}{', jit' * is_compiled}", device
        self._is_compiled = is_compiled
        if device != "cpu" and not on_host:
            self.queue = 50
            self.put = lambda array: vc.to_device(array, device)
            self.wait = lambda result: result.synchronize()

    def filter_for(self, row, image):
        """A function of the image and of further keywords."""
        footprint = row.side if row.window is None or row.is_square else row.window
        arguments = {"correlate": [row.window], "integral": [], "gaussian": [row.sigma]}
        own, keywords = arguments.get(row.filter, [footprint]), {"device": self.device}
        if row.filter == "median":
            keywords["mode"] = "nearest"
        if image.ndim > row.ndim:
            keywords["channel_axis"] = -1 if is_colour(row, image) else 0
        filter = getattr(vc, row.filter)
        return lambda image, out=None: filter(image, *own, out=out, **keywords)

    def prepare(self, row, image):
        filter = self.filter_for(row, image)
        out = np.zeros(image.shape, row.result_type(image.dtype))
        filter = vc.jit(filter) if self._is_compiled else filter
        return functools.partial(filter, self.put(image), out=self.put(out))


class OpenCv(Library):
    name = "OpenCV"

    def __init__(self):
        self.cv = importlib.import_module("cv2")
        self.version = self.cv.__version__
        self.cv.setNumThreads(THREADS)

    def prepare(self, row, image):
        if row.ndim == 3:
            return None
        if row.filter != "integral":
            return super().prepare(row, as_numbers(image))
        is_bytes = image.dtype == np.uint8
        table = np.zeros(np.add(image.shape, 1), np.int32 if is_bytes else np.float64)
        image, table = self.put(image), self.put(table)
        return lambda: self.cv.integral(
            image, table, self.cv.CV_32S if is_bytes else self.cv.CV_64F
        )

    def correlate(self, row, image, out):
        border = self.cv.BORDER_REFLECT
        return lambda: self.cv.filter2D(image, -1, row.window, out, borderType=border)

    def box_mean(self, row, image, out):
        return lambda: self.cv.blur(image, row.window.shape, out, borderType=self.cv.BORDER_REFLECT)

    def erode(self, row, image, out):
        footprint = row.window.astype(np.uint8)
        return lambda: self.cv.erode(image, footprint, out)

    def gaussian(self, row, image, out):
        size, border = row.window.shape, self.cv.BORDER_REFLECT
        return lambda: self.cv.GaussianBlur(image, size, row.sigma, out, borderType=border)

    def median(self, row, image, out):
        return lambda: self.cv.medianBlur(image, row.side, out)


class OpenCvOpenCl(OpenCv):
    name, queue = "OpenCV (OpenCL)", 50

    def __init__(self):
        os.environ.setdefault("OPENCV_OPENCL_DEVICE", ":GPU:0")  # else it takes any, silently
        super().__init__()
        if not self.cv.ocl.useOpenCL():
            raise ImportError("it found no GPU")
        self.gpu = self.cv.ocl.Device_getDefault().name()

    def put(self, array):
        return self.cv.UMat(array)

    def get(self, array):
        return array.get()

    def wait(self, result):
        self.cv.ocl.finish()


class SciPy(Library):
    name = "SciPy"

    def __init__(self):
        self.ndimage = importlib.import_module("scipy.ndimage")
        self.version = importlib.import_module("scipy").__version__

    @staticmethod
    def _window(row, image):
        return row.window[..., None] if is_colour(row, image) else row.window

    def correlate(self, row, image, out):
        weights = self.put(self._window(row, image))
        return lambda: self.ndimage.correlate(image, weights, out)

    def box_mean(self, row, image, out):
        size = self._window(row, image).shape
        return lambda: self.ndimage.uniform_filter(image, size, out)

    def integral(self, row, image, out):
        return lambda: image.cumsum(1, out.dtype).cumsum(0, out.dtype, out)

    def erode(self, row, image, out):
        cells = self.put(self._window(row, image))
        if image.dtype == bool and (row.side == 3 or not row.is_square):
            return lambda: self.ndimage.binary_erosion(image, cells, output=out, border_value=1)
        window = {"size": cells.shape} if row.is_square else {"footprint": cells}
        return lambda: self.ndimage.minimum_filter(image, output=out, **window)

    def gaussian(self, row, image, out):
        sigmas = (row.sigma,) * row.ndim + (0,) * is_colour(row, image)
        return lambda: self.ndimage.gaussian_filter(image, sigmas, output=out)

    def median(self, row, image, out):
        size = self._window(row, image).shape
        return lambda: self.ndimage.median_filter(image, size, output=out, mode="nearest")


class DipLib(Library):
    name = "DIPlib"

    def __init__(self):
        self.dip = importlib.import_module("diplib")
        self.version = self.dip.__version__
        self.dip.SetNumberOfThreads(THREADS)

    def prepare(self, row, image):
        return None if image.ndim > row.ndim else super().prepare(row, image)

    def _call(self, function, image, out, **keywords):
        image, target = self.dip.Image(image, None), self.dip.Image(out, None)
        target.Protect()  # or it makes an output of its own
        return lambda: function(image, out=target, **keywords) or out

    def box_mean(self, row, image, out):
        return self._call(
            self.dip.Uniform, image, out, kernel=self.dip.Kernel(row.side, "rectangular")
        )

    def erode(self, row, image, out):
        shape = (row.side, "rectangular") if row.is_square else (self.dip.Image(row.window, None),)
        return self._call(self.dip.Erosion, image, out, se=self.dip.SE(*shape))

    def gaussian(self, row, image, out):
        return self._call(
            self.dip.Gauss, image, out, sigmas=[row.sigma], method="FIR", truncation=4
        )

    def median(self, row, image, out):
        kernel = self.dip.Kernel(row.side, "rectangular")
        return self._call(self.dip.MedianFilter, image, out, kernel=kernel)


class CuPy(SciPy):
    name, queue = "CuPy", 50

    def __init__(self):
        self.cupy = importlib.import_module("cupy")
        self.ndimage = importlib.import_module("cupyx.scipy.ndimage")
        self.version = self.cupy.__version__
        self.gpu = self.cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
        self.put, self.get = self.cupy.asarray, self.cupy.asnumpy

    def wait(self, result):
        self.cupy.cuda.Device().synchronize()

    def copy(self, source, target):
        return lambda: self.cupy.copyto(target, source)


class Clesperanto(Library):
    name, queue = "pyclesperanto", 50

    def __init__(self):
        self.cle = cle = importlib.import_module("pyclesperanto")
        if not cle.list_available_devices("gpu"):
            raise ImportError("it found no GPU")
        self.version, self.gpu = cle.__version__, cle.select_device(0, "gpu").name
        cle.wait_for_kernel_to_finish(False)
        self.put, self.get, self._token = cle.push, cle.pull, cle.push(np.zeros((1, 1), np.uint8))

    def wait(self, result):
        self.cle.pull(self._token)  # its queue is in order

    def prepare(self, row, image):
        is_offered = row.filter != "integral" and image.ndim == row.ndim
        return super().prepare(row, as_numbers(image)) if is_offered else None

    @staticmethod
    def _radii(row):
        return row.side // 2, row.side // 2, row.side // 2 * (row.ndim == 3)

    def correlate(self, row, image, out):
        weights = self.put(row.window)
        return lambda: self.cle.convolve(image, weights, out)

    def box_mean(self, row, image, out):
        return lambda: self.cle.mean_filter(image, out, *self._radii(row), "box")

    def erode(self, row, image, out):
        shape = "box" if row.is_square else "sphere"
        return lambda: self.cle.minimum_filter(image, out, *self._radii(row), shape)

    def gaussian(self, row, image, out):
        sigmas = row.sigma, row.sigma, row.sigma * (row.ndim == 3)
        return lambda: self.cle.gaussian_blur(image, out, *sigmas)

    def median(self, row, image, out):
        return lambda: self.cle.median(image, out, *self._radii(row), "box")


class PyTorch(Library):
    """It filters only floats, pads only with zeros, and cannot write to a given output."""

    name, queue = "PyTorch", 50

    def __init__(self):
        self.torch = torch = importlib.import_module("torch")
        if not torch.cuda.is_available():
            raise ImportError("it found no GPU")
        self.version, self.functional = torch.__version__, torch.nn.functional
        self.gpu = torch.cuda.get_device_name()
        torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False

    def put(self, array):
        return self.torch.from_numpy(array).cuda()

    def get(self, array):
        return array.cpu().numpy()

    def wait(self, result):
        self.torch.cuda.synchronize()

    def prepare(self, row, image):
        return super().prepare(row, as_numbers(image)) if image.ndim == 2 else None

    def _in_floats(self, function, image):
        return lambda: function(image[None, None].float())[0, 0].to(image.dtype)

    def _pooled(self, pool, side, x):
        if side <= 3:
            return pool(x, side, 1, side // 2)
        return pool(pool(x, (1, side), 1, (0, side // 2)), (side, 1), 1, (side // 2, 0))

    def correlate(self, row, image, out):
        weights = self.put(row.window)[None, None]
        return self._in_floats(lambda x: self.functional.conv2d(x, weights, padding="same"), image)

    def box_mean(self, row, image, out):
        return self._in_floats(
            lambda x: self._pooled(self.functional.avg_pool2d, row.side, x), image
        )

    def integral(self, row, image, out):
        dtype = self.torch.float64 if image.is_floating_point() else self.torch.int32
        return lambda: image.cumsum(1, dtype=dtype).cumsum(0, dtype=dtype)

    def erode(self, row, image, out):
        pool = self.functional.max_pool2d
        return row.is_square and self._in_floats(lambda x: -self._pooled(pool, row.side, -x), image)


class NumPy(Library):
    """Not a peer: it measures the CPU's floor."""

    def copy(self, source, target):
        count = THREADS
        threads = ThreadPoolExecutor(count)
        parts = np.array_split(target, count), np.array_split(source, count)
        return lambda: list(threads.map(np.copyto, *parts))


def installed(kinds, pattern=""):
    found = []
    for kind in (kind for kind in kinds if re.search(pattern, kind.name, re.IGNORECASE)):
        try:
            found.append(kind())
        except ImportError as error:
            print(f"{kind.name} is left out: {error}", file=sys.stderr)
    return found
