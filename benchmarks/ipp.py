"""Intel's IPP, through ctypes. Its functions use one thread, so each thread takes a band."""

import ctypes
import importlib.metadata
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from libraries import THREADS, Library, as_numbers
from npp import Pair

_TYPES = {"uint8": ("8u", 1, ctypes.c_uint8), "uint16": ("16u", 5, ctypes.c_uint16)}
_TYPES |= {"float32": ("32f", 13, ctypes.c_float)}
_REPLICATE, _ROWS_ABOVE, _ROWS_BELOW, _ROUND_TO_NEAREST = 1, 0x10, 0x20, 1


def _address(array):
    return ctypes.c_void_p(array.ctypes.data)


class _Band:
    """Some rows of an image, as IPP's functions take them."""

    def __init__(self, ipp, image, out, rows):
        self._ipp, (self.suffix, self.type, scalar) = ipp, _TYPES[image.dtype.name]
        self.size, self.zero = Pair(image.shape[1], len(image[rows])), scalar()
        self.border = _REPLICATE | _ROWS_ABOVE * (rows.start > 0)
        self.border |= _ROWS_BELOW * (rows.stop < len(image))
        self._planes = _address(image[rows]), image.strides[0], _address(out[rows]), out.strides[0]
        self._held = [image, out]

    def memory(self, name, count, *arguments):
        """Return the buffers whose sizes a function gives."""
        sizes = [ctypes.c_int() for _ in range(count)]
        self._ipp.call(name, *arguments, *map(ctypes.byref, sizes))
        self._held += (buffers := [np.zeros(size.value + 64, np.uint8) for size in sizes])
        return [*map(_address, buffers)]

    def filter(self, name, *arguments):
        name = f"{name}_{self.suffix}_C1R"
        return lambda: self._ipp.call(name, *self._planes, self.size, *arguments, holding=self)


class Ipp(Library):
    name = "IPP"

    def __init__(self):
        try:
            self.version = importlib.metadata.version("ipp")
        except importlib.metadata.PackageNotFoundError as error:
            raise ImportError("the wheel ipp is not installed") from error
        # IPP looks for each processor's library beside itself, under a name that the wheel lacks.
        self._folder = tempfile.TemporaryDirectory()
        for path in Path(sys.prefix, "lib").glob("libipp*.so.12"):
            for ending in ("", ".0", ".1"):
                Path(self._folder.name, path.name + ending).symlink_to(path)
        paths = (f"{self._folder.name}/libipp{part}.so.12" for part in ("core", "s", "i", "cv"))
        self._libraries = [ctypes.CDLL(path, ctypes.RTLD_GLOBAL) for path in paths]
        self._threads = ThreadPoolExecutor(THREADS)

    def call(self, name, *arguments, holding=None):
        home = next(each for each in self._libraries if hasattr(each, f"ippi{name}"))
        if (status := getattr(home, f"ippi{name}")(*arguments)) < 0:
            raise RuntimeError(f"ippi{name} gave the status {status}")

    def prepare(self, row, image):
        if image.ndim != 2 or (row.filter == "integral" and image.dtype != np.uint8):
            return None
        if row.filter == "integral":
            table = np.zeros(np.add(image.shape, 1), np.int32)
            planes = _address(image), image.strides[0], _address(table), table.strides[0]
            return lambda: (
                self.call("Integral_8u32s_C1R", *planes, Pair(*image.shape[::-1]), 0) or table
            )
        image = as_numbers(image)
        out, ends = (
            np.zeros_like(image),
            np.linspace(0, len(image), THREADS + 1, dtype=int).tolist(),
        )
        bands = (_Band(self, image, out, rows) for rows in map(slice, ends, ends[1:]))
        first, *others = [
            getattr(self, row.filter)(row, b, Pair(row.side, row.side)) for b in bands
        ]

        def run():
            waiting = [*map(self._threads.submit, others)]
            first()
            for each in waiting:
                each.result()
            return out

        return run

    def _plain(self, name, band, window, value):
        memory = band.memory(f"{name}GetBufferSize", 1, band.size, window, band.type, 1)
        return band.filter(name, window, band.border, value, *memory)

    def box_mean(self, row, band, window):
        return self._plain("FilterBoxBorder", band, window, ctypes.byref(band.zero))

    def median(self, row, band, window):
        return self._plain("FilterMedianBorder", band, window, band.zero)

    def erode(self, row, band, window):
        if row.is_square:
            return self._plain("FilterMinBorder", band, window, band.zero)
        ending = f"_{band.suffix}_C1R"
        memory = band.memory(f"MorphologyBorderGetSize{ending}", 2, band.size, window)
        self.call(f"MorphologyBorderInit{ending}", band.size, _address(row.window), window, *memory)
        return band.filter("ErodeBorder", band.border, band.zero, *memory)

    def gaussian(self, row, band, window):
        memory = band.memory("FilterGaussianGetBufferSize", 2, band.size, row.side, band.type, 1)
        own = band.size, row.side, ctypes.c_float(row.sigma), band.border, band.type, 1
        self.call("FilterGaussianInit", *own, *memory)
        return band.filter("FilterGaussianBorder", band.zero, *memory)

    def correlate(self, row, band, window):
        floats = _TYPES["float32"][1]
        memory = band.memory("FilterBorderGetSize", 2, window, band.size, band.type, floats, 1)
        own = _address(row.window), window, band.type, 1, _ROUND_TO_NEAREST
        self.call("FilterBorderInit_32f", *own, memory[0])
        return band.filter("FilterBorder", band.border, ctypes.byref(band.zero), *memory)
