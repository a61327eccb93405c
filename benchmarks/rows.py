"""What the benchmark times."""

from dataclasses import dataclass

import numpy as np

import vicinal as vc


@dataclass(frozen=True, eq=False)
class Row:
    title: str
    filter: str
    window: np.ndarray | None  # weights, or a footprint

    @property
    def side(self):
        return 1 if self.window is None else len(self.window)

    @property
    def is_square(self):
        return bool(self.window.all())

    def result_type(self, dtype):
        if self.filter != "integral":
            return np.dtype(dtype)
        return np.dtype(np.uint32 if dtype == np.uint8 else np.float64)

    @property
    def multiply_adds(self):
        """For each pixel, where the arithmetic can outlast the copy."""
        return self.window.size if self.filter == "correlate" else 0


def _weights(side):
    weights = np.random.default_rng(side).random((side, side), np.float32) + 0.1
    return weights / weights.sum()


ROWS = [
    *(Row(f"correlate {n}×{n}", "correlate", _weights(n)) for n in (3, 7, 15)),
    *(Row(f"box mean {n}", "box_mean", np.ones((n, n), bool)) for n in (3, 15, 101)),
    Row("integral", "integral", None),
    *(Row(f"erode {n}×{n}", "erode", np.ones((n, n), bool)) for n in (3, 15, 101)),
    *(Row(f"erode, disk {r}", "erode", vc.disk(r)) for r in (7, 25)),
]


def random_image(shape, dtype):
    rng = np.random.default_rng(0)
    return rng.integers(0, 256, shape, dtype) if dtype == np.uint8 else rng.random(shape, dtype)
