"""NVIDIA's NPP, through ctypes, on CuPy's memory.

Most routes read past the image instead of treating its border, so each image has spare rows.
"""

import ctypes
import functools

import numpy as np
from libraries import CuPy, as_numbers, is_colour

_TYPES = {"uint8": "8u", "uint16": "16u", "float32": "32f"}
_REPLICATE = 2
_SPARE_ROWS = 64
_LARGEST_DENSE = 15  # a larger box takes far longer at once than by rows and columns


class Pair(ctypes.Structure):
    """NppiSize and NppiPoint."""

    _fields_ = (("x", ctypes.c_int), ("y", ctypes.c_int))


class _Context(ctypes.Structure):
    _fields_ = (
        ("stream", ctypes.c_void_p),
        *((name, ctypes.c_int) for name in ("device", "units", "unit_threads", "block_threads")),
        ("block_memory", ctypes.c_size_t),
        *((name, ctypes.c_int) for name in ("major", "minor", "flags", "reserved")),
    )


_PROPERTIES = (
    *("multiProcessorCount", "maxThreadsPerMultiProcessor", "maxThreadsPerBlock"),
    *("sharedMemPerBlock", "major", "minor"),
)


class Npp(CuPy):
    name = "NPP"

    def __init__(self):
        super().__init__()
        from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

        try:
            found = [load_nvidia_dynamic_lib(f"npp{part}") for part in ("c", "if", "im", "ist")]
        except DynamicLibNotFoundError as error:
            raise ImportError("its libraries were not found") from error
        self._libraries = [ctypes.CDLL(each.abs_path) for each in found]
        version = self._libraries[0].nppGetLibVersion
        version.restype = ctypes.POINTER(ctypes.c_int)
        self.version = ".".join(map(str, version()[:3]))
        properties = self.cupy.cuda.runtime.getDeviceProperties(0)
        self._context = _Context(None, 0, *(properties[name] for name in _PROPERTIES))
        self.put = self._padded

    def _padded(self, array):
        padded = self.cupy.zeros((len(array) + 2 * _SPARE_ROWS, *array.shape[1:]), array.dtype)
        padded[_SPARE_ROWS:-_SPARE_ROWS].set(array)
        return padded[_SPARE_ROWS:-_SPARE_ROWS]

    def prepare(self, row, image):
        """Every route that NPP has for this type, and accepts."""
        routes = row.ndim == 2 and super().prepare(row, as_numbers(image))
        return [route for route in routes or () if route and route() is not None]

    def _function(self, name):
        return next((getattr(each, name) for each in self._libraries if hasattr(each, name)), None)

    def _named(self, name, image):
        channels = image.shape[2] if image.ndim > 2 else 1
        return self._function(f"nppi{name}_{_TYPES[image.dtype.name]}_C{channels}R_Ctx")

    def _bound(self, function, out, *arguments):
        plain = [ctypes.c_void_p(a.data.ptr) if hasattr(a, "data") else a for a in arguments]
        # It holds the arguments, and so their memory.
        return function and (lambda _=arguments: None if function(*plain, self._context) else out)

    def _route(self, name, image, out, *own, last=()):
        size = Pair(image.shape[1], len(image))
        source = (image, image.strides[0], *((size, Pair(0, 0)) if "Border" in name else ()))
        own += (_REPLICATE,) * ("Border" in name)
        return self._bound(
            self._named(name, image), out, *source, out, out.strides[0], size, *own, *last
        )

    def _routes(self, name, image, out, *own):
        return [self._route(name + border, image, out, *own) for border in ("", "Border")]

    def _in_two(self, image, out, across, down):
        between = self._padded(np.zeros(image.shape, image.dtype))
        first = self._route(across[0], image, between, *across[1:])
        second = self._route(down[0], between, out, *down[1:])
        return first and second and (lambda: None if first() is None else second())

    def _square(self, name, row, image, out):
        side, half = row.side, row.side // 2
        across, down = (Pair(side, 1), Pair(half, 0)), (Pair(1, side), Pair(0, half))
        dense = self._routes(name, image, out, *_window(row)) if side <= _LARGEST_DENSE else []
        return [*dense, self._in_two(image, out, (name, *across), (name, *down))]

    def correlate(self, row, image, out):
        weights, floats = self.cupy.asarray(row.window[::-1, ::-1].copy()), _floats(image)
        names = f"Filter{floats}", f"FilterBorder{floats}"
        return [self._route(name, image, out, weights, *_window(row)) for name in names]

    def box_mean(self, row, image, out):
        size, extent = ctypes.c_int(), Pair(image.shape[1], len(image))
        channels = image.shape[2] if is_colour(row, image) else 1
        self._function("nppiFilterBoxBorderAdvancedGetDeviceBufferSize")(
            extent, channels, ctypes.byref(size)
        )
        buffer = self.cupy.empty(size.value, np.uint8)
        advanced = self._route("FilterBoxBorderAdvanced", image, out, *_window(row), last=[buffer])
        return [*self._square("FilterBox", row, image, out), advanced]

    def integral(self, row, image, out):
        if image.dtype != np.uint8:
            return None
        table = self.cupy.zeros((len(image) + 1, image.shape[1] + 1), np.uint32)
        places = image, image.strides[0], table, table.strides[0], Pair(*image.shape[::-1])
        return [self._bound(self._function("nppiIntegral_8u32s_C1R_Ctx"), table, *places, 0)]

    def erode(self, row, image, out):
        if not row.is_square:
            cells = self.cupy.asarray(row.window.astype(np.uint8))
            return self._routes("Erode", image, out, cells, *_window(row))
        special = self._routes("Erode3x3", image, out) if row.side == 3 else []
        return special + self._square("FilterMin", row, image, out)

    def gaussian(self, row, image, out):
        bell = np.exp(-0.5 * ((np.arange(row.side) - row.side // 2) / row.sigma) ** 2)
        taps = self.cupy.asarray(bell / bell.sum(), np.float32)
        lines = (
            (f"Filter{way}{_floats(image)}", taps, row.side, row.side // 2)
            for way in ("Row", "Column")
        )
        return [
            *self._routes("FilterGaussAdvanced", image, out, row.side, taps),
            self._in_two(image, out, *lines),
        ]

    def median(self, row, image, out):
        size, extent = ctypes.c_uint32(), Pair(image.shape[1], len(image))
        ask = functools.partial(
            self._named("FilterMedianGetBufferSize", image), extent, _window(row)[0]
        )
        ask(ctypes.byref(size), self._context)
        buffer = self.cupy.empty(max(size.value, 1), np.uint8)
        return [self._route("FilterMedian", image, out, *_window(row), buffer)]


def _window(row):
    return Pair(row.side, row.side), Pair(row.side // 2, row.side // 2)


def _floats(image):
    """What marks a function of integers that takes float weights."""
    return "" if image.dtype == np.float32 else "32f"
