"""Resampling from its definitions: a dense row of weights for each output, along each axis."""

import itertools

import numpy as np

_REACH = 40  # of the cardinal spline, past which it is below float64's rounding


def _b_spline(d):
    d = abs(d)
    return np.where(d < 1, 2 / 3 - d**2 + d**3 / 2, np.maximum(2 - d, 0) ** 3 / 6)


def _keys(d):
    d = abs(d)
    far = np.where(d < 2, -0.5 * d**3 + 2.5 * d**2 - 4 * d + 2, 0)
    return np.where(d < 1, 1.5 * d**3 - 2.5 * d**2 + 1, far)


def _cardinal(d):
    knots = (np.floor(d) + k for k in (-1, 0, 1, 2))
    return sum(3**0.5 * (-1) ** k * (2 - 3**0.5) ** abs(k) * _b_spline(d - k) for k in knots)


FUNCTIONS = {  # of a pixel's index less the position
    "nearest": lambda d: 1.0 * ((d > -0.5) & (d <= 0.5)),
    "linear": lambda d: np.maximum(1 - abs(d), 0),
    "cubic": _keys,
    "lanczos": lambda d: np.sinc(d) * np.sinc(d / 3) * (abs(d) < 3) * ((d == 0) | (d % 1 != 0)),
    "spline": _cardinal,
}


def _stand_ins(indices, length, mode):
    """The pixel for each index, or `length` for what lies outside."""
    if mode == "constant":
        return np.where((indices >= 0) & (indices < length), indices, length)
    margin, names = int(abs(indices).max(initial=0)), {"reflect": "symmetric", "mirror": "reflect"}
    line = np.pad(np.arange(length), margin, (names | {"nearest": "edge"}).get(mode, mode))
    return line[indices + margin]


def _rows(positions, length, function, mode, reach=_REACH):
    """For each position, the weight of each pixel and then of the outside."""
    indices = np.floor(positions).astype(int)[:, None] + np.arange(-reach, reach + 1)
    weights, rows = function(indices - positions[:, None]), np.zeros((len(positions), length + 1))
    np.add.at(rows, (np.arange(len(rows))[:, None], _stand_ins(indices, length, mode)), weights)
    return rows / rows.sum(1, keepdims=True)


def sample(image, positions, interpolation, mode, cval):
    """One image at positions, which have the axes first."""
    points, values = (
        positions.reshape(len(positions), -1),
        np.pad(image, (0, 1), constant_values=cval),
    )
    rows = [
        _rows(p, n, FUNCTIONS[interpolation], mode)
        for p, n in zip(points, image.shape, strict=True)
    ]
    found = np.tensordot(rows[0], values, 1)
    for row in rows[1:]:
        found = np.einsum("pi,pi...->p...", row, found)
    return found.reshape(positions.shape[1:])


def resize(image, shape, interpolation, antialias=True):
    for axis, (length, count) in enumerate(zip(image.shape, shape, strict=True)):
        step, centres = length / count, (2 * np.arange(count) + 1) * length / (2 * count) - 0.5
        width = max(step, 1) if antialias and interpolation != "nearest" else 1

        def function(d, step=step, width=width):
            if interpolation == "area":
                return np.maximum(np.minimum(d + 0.5, step / 2) - np.maximum(d - 0.5, -step / 2), 0)
            return FUNCTIONS[interpolation](d / width)

        mode = "reflect" if interpolation == "spline" else "constant"
        rows = _rows(centres, length, function, mode, int(_REACH * max(step, 1)))[:, :-1]
        image = np.moveaxis(
            np.tensordot(rows / rows.sum(1, keepdims=True), image, (1, axis)), 0, axis
        )
    return image


def with_holes(resample, image, valid, interpolation, outside):
    """The values that a result may have, and where it is valid. `resample` takes a `cval`."""
    known = resample(1.0 * valid, "nearest", outside is not None) > 0.5
    zeroed, plain = np.where(valid, image, 0), interpolation
    plain = "linear" if plain in ("cubic", "lanczos", "spline") else plain
    with np.errstate(all="ignore"):
        mean = resample(zeroed, plain, outside or 0) / resample(
            1.0 * valid, plain, outside is not None
        )
    return mean, resample(zeroed, interpolation, outside or 0), known


def _commonest(values):
    kinds, counts = np.unique(values, return_counts=True)
    return kinds[counts.argmax()]


def block_reduce(image, valid, sides, how):
    """Floats, which are NaN for a block without a valid pixel."""
    result = np.full([-(-n // side) for n, side in zip(image.shape, sides, strict=True)], np.nan)
    for index in itertools.product(*map(range, result.shape)):
        block = tuple(slice(i * side, (i + 1) * side) for i, side in zip(index, sides, strict=True))
        if (values := image[block][valid[block]].astype(float)).size:
            result[index] = _commonest(values) if how == "majority" else getattr(np, how)(values)
    return result
