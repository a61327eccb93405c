"""What the benchmark times."""

import re
from dataclasses import dataclass, replace

import numpy as np

import vicinal as vc


@dataclass(frozen=True, eq=False)
class Row:
    title: str
    filter: str
    window: np.ndarray | None  # weights, or a footprint
    types: tuple = (np.uint8, np.float32)
    sigma: float = 0

    @property
    def side(self):
        return 1 if self.window is None else len(self.window)

    @property
    def is_square(self):
        return bool(self.window.all())

    @property
    def ndim(self):
        return 2 if self.window is None else self.window.ndim

    def result_type(self, dtype):
        if self.filter != "integral":
            return np.dtype(dtype)
        return np.dtype(np.uint32 if dtype == np.uint8 else np.float64)

    @property
    def multiply_adds(self):
        """For each pixel, where the arithmetic can outlast the copy."""
        if self.filter == "gaussian":
            return self.ndim * self.side
        return self.window.size if self.filter == "correlate" else 0


def _weights(side, ndim=2):
    weights = np.random.default_rng(side).random((side,) * ndim, np.float32) + 0.1
    return weights / weights.sum()


def _box(side, ndim=2):
    return np.ones((side,) * ndim, bool)


ROWS = [
    *(Row(f"correlate {n}×{n}", "correlate", _weights(n)) for n in (3, 7, 15)),
    *(Row(f"box mean {n}", "box_mean", _box(n)) for n in (3, 15, 101)),
    Row("integral", "integral", None),
    *(Row(f"erode {n}×{n}", "erode", _box(n)) for n in (3, 15, 101)),
    *(Row(f"erode, disk {r}", "erode", vc.disk(r)) for r in (7, 25)),
    *(Row(f"Gaussian, sigma {s}", "gaussian", _box(8 * s + 1), sigma=s) for s in (2, 8)),
    *(Row(f"median {n}×{n}", "median", _box(n)) for n in (3, 5)),
    Row("median 15×15", "median", _box(15), (np.uint8,)),
    *(Row(f"mask, erode {n}×{n}", "erode", _box(n), (bool,)) for n in (3, 15)),
    *(Row(f"mask, erode, disk {r}", "erode", vc.disk(r), (bool,)) for r in (7, 25)),
]
_COMMON = "correlate [37]|box mean (3|15)|erode (3|15)×|erode, disk 7|Gaussian, sigma 2|median 3"
COMMON_ROWS = [row for row in ROWS if re.match(_COMMON, row.title)]
_BYTES, _FLOATS = (np.uint8,), (np.float32,)
SMALL_ROWS = [
    *(Row(f"median {n}×{n}", "median", _box(n), _BYTES) for n in (3, 5)),
    *(Row(f"erode {n}×{n}", "erode", _box(n), _BYTES) for n in (3, 15)),
    *(Row(f"box mean {n}", "box_mean", _box(n), _BYTES) for n in (5, 15)),
    Row("Gaussian, sigma 0.5", "gaussian", _box(5), _BYTES, 0.5),
    Row("Gaussian, sigma 2", "gaussian", _box(17), sigma=2),
    *(Row(f"correlate {n}×{n}", "correlate", _weights(n), _FLOATS) for n in (3, 7)),
]
VOLUME_ROWS = [
    Row("volume, correlate 3×3×3", "correlate", _weights(3, 3)),
    Row("volume, box mean 5", "box_mean", _box(5, 3)),
    Row("volume, erode 3×3×3", "erode", _box(3, 3)),
    Row("volume, erode, ball 3", "erode", vc.ball(3)),
    Row("volume, Gaussian, sigma 2", "gaussian", _box(17, 3), sigma=2),
    Row("volume, median 3×3×3", "median", _box(3, 3)),
]


def forms(is_cpu):
    """The rows and the shape of each table. A GPU gets larger images, where their size is free."""
    side, scale = (4096, 1) if is_cpu else (8192, 2)
    return {
        "square": (ROWS, (side, side)),
        "small": (SMALL_ROWS, (2048, 2048)),
        "volume": (VOLUME_ROWS, (256 * scale,) * 3),
        "1080p": (ROWS if is_cpu else COMMON_ROWS, (1080, 1920)),
        "odd": (COMMON_ROWS, (4093, 4099)),
        "RGB": (COMMON_ROWS, (side // 2, side // 2, 3)),
        "RGBA": (COMMON_ROWS, (side // 2, side // 2, 4)),
        "uint16": ([replace(row, types=(np.uint16,)) for row in COMMON_ROWS], (side, side)),
        "batch": (COMMON_ROWS, (256 * scale, 224, 224)),
    }


def random_image(shape, dtype):
    rng = np.random.default_rng(0)
    if dtype is bool:
        return rng.random(shape, np.float32) > 0.001  # so that an erosion leaves something
    if dtype == np.float32:
        return rng.random(shape, dtype)
    return rng.integers(np.iinfo(dtype).max, size=shape, dtype=dtype, endpoint=True)
