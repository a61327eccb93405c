"""Seeded random calls of `scipy.ndimage`'s filters and morphology."""

import inspect

import numpy as np
import scipy.ndimage

from vicinal.ndimage._dispatch import OURS

_MEASURING = {
    *("label", "find_objects", "sum", "sum_labels", "mean", "variance", "standard_deviation"),
    *("minimum", "maximum", "center_of_mass", "median", "extrema", "histogram"),
    *("minimum_position", "maximum_position"),
    *(f"distance_transform_{kind}" for kind in ("edt", "cdt", "bf")),
}
_INTERPOLATING = {"zoom", "shift", "rotate", "affine_transform", "map_coordinates"}
_INTERPOLATING |= {"spline_filter", "spline_filter1d"}
# The filters. The others have tests of their own.
NAMES = sorted(OURS.keys() - _MEASURING - _INTERPOLATING)

_TYPES = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "i8", "f4", "f8", "u1", "f4", "f8"]
_MODES = ["reflect", "mirror", "nearest", "wrap", "constant", "constant", "grid-wrap"]


def _image(rng, name, shape):
    dtype = np.dtype(rng.choice(_TYPES))
    if name.startswith("binary") or dtype.kind == "b":
        image = (rng.random(shape) < rng.choice([0.1, 0.5, 0.9])).astype(dtype)
    elif dtype.kind == "f":
        image = (rng.normal(size=shape) * 100).astype(dtype)
        # SciPy's running sum drifts, unless it is exact.
        image = image.round() if name.startswith("uniform") else image
    else:
        image = rng.integers(-128 * (dtype.kind == "i"), 128, shape).astype(dtype)
    return np.asfortranarray(image) if rng.random() < 0.2 else image


def _line(rng, length):
    line = rng.integers(-3, 4, length) if rng.random() < 0.3 else rng.normal(size=length)
    return line + rng.choice([0, 1, -1]) * line[::-1]


def draw(seed):
    """A function's name, an image, and the other arguments by name."""
    rng, name = np.random.default_rng(seed), NAMES[seed % len(NAMES)]
    takes = set(inspect.signature(getattr(scipy.ndimage, name)).parameters)
    ndim = int(rng.integers(1, 5))
    shape = (*rng.integers(5, 9, ndim - 1), rng.choice([5, 9, 21]))
    count = int(rng.integers(1, min(ndim, 3) + 1)) if "axes" in takes else 1
    count = ndim if name == "gaussian_gradient_magnitude" and ndim < 4 else count
    sides, image = rng.integers(1, 5, count), _image(rng, name, shape)
    footprint = rng.random(sides) < 0.7
    footprint.flat[rng.integers(footprint.size)] = True
    is_line, is_binary = name.endswith("1d"), name.startswith("binary")

    def each(pick, *, can_be_many=True):
        many = [pick(side) for side in sides.tolist()]
        return many[0] if is_line else many if can_be_many else many[0]

    def origin(side):
        return int(rng.integers(side)) - side // 2

    is_separable = name.startswith(("gaussian", "uniform", "laplace"))
    offers = {
        "axis": int(rng.integers(-ndim, ndim)),
        "axes": tuple(sorted(rng.permutation(ndim)[:count].tolist())),
        "weights": _line(rng, sides[0]) if is_line else rng.normal(size=sides) * footprint,
        "sigma": each(lambda _: float(rng.choice([0.4, 0.8, 1.3]))),
        "order": each(lambda _: int(rng.choice([0, 0, 1, 2]))),
        "mode": each(lambda _: str(rng.choice(_MODES)), can_be_many=is_separable),
        "cval": float(rng.choice([0, 1, 7, 2.5, -3 * (image.dtype.kind not in "ub")])),
        "origin": each(origin),
        "origin1": each(origin),
        "rank": int(rng.integers(-footprint.sum(), footprint.sum())),
        "percentile": float(rng.uniform(-100, 100)),
        "structure1": footprint,
        "iterations": int(rng.choice([1, 1, 2, 3, 20, -1])),
        "border_value": int(rng.integers(2)),
        "mask": rng.random(shape) < 0.7 if rng.random() < 0.5 else None,
        "output": np.dtype(rng.choice(_TYPES[1:])) if rng.random() < 0.3 else None,
    }
    # On a signal, SciPy's ranks take a footprint for its whole length.
    is_box = rng.random() < 0.4 or (
        ndim == 1 and name.split("_")[0] in ("rank", "median", "percentile")
    )
    if is_binary:
        offers["structure"] = footprint
        if offers["iterations"] < 1 or "iterations" not in takes:  # or it may never settle
            footprint[tuple(sides // 2 + offers["origin"])] = True
    elif is_box or "footprint" not in takes:
        offers["size"] = each(int)
    else:
        offers["footprint"] = footprint
        offers["structure"] = rng.uniform(-9, 9, sides) if rng.random() < 0.5 else None
    return name, image, {key: value for key, value in offers.items() if key in takes}
