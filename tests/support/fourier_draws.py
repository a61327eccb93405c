"""Random correlations by FFT, against the direct sum in extended precision."""

import cases
import draws
import numpy as np
import ways
from draws import _pick
from numpy.testing import assert_array_equal
from reference import is_float, limits
from reference.windows import extend

import vicinal as vc


def direct(image, weights, axes, anchor, mode, cval=0):
    """`weights` has the image's axes, with the window along `axes`. Zeros are left out."""
    sides = [weights.shape[axis] for axis in axes]
    padded = extend(image.astype(np.longdouble), axes, sides, anchor, mode, cval)
    total = np.zeros(image.shape, np.longdouble)
    for cell in np.ndindex(*sides):
        at, part = [slice(None)] * image.ndim, [slice(None)] * image.ndim
        for axis, i in zip(axes, cell, strict=True):
            at[axis], part[axis] = slice(i, i + 1), slice(i, i + image.shape[axis])
        with np.errstate(invalid="ignore"):
            total += np.where(weights[*at] != 0, weights[*at] * padded[*part], 0)
    return total


def assert_within_bound(found, expected, image, weights, axes, cval=0):
    """10·ε·Σ|w|·max|x| for each image of a batch, beside the rounding to the result's type."""
    is_single = image.itemsize <= 2 or image.dtype == np.float32
    sizes = abs(np.nan_to_num(image.astype(float), posinf=0, neginf=0))
    largest = np.maximum(sizes.max(axes, keepdims=True), abs(cval) if np.isfinite(cval) else 0)
    gain = abs(weights).sum(axes, keepdims=True)
    bound, exists = (
        10 * np.finfo("f4" if is_single else "f8").eps * gain * largest,
        np.isfinite(expected),
    )
    if is_float(found.dtype):
        assert_array_equal(found[~exists].astype(float), expected[~exists])
        slack = (abs(expected[exists]) * 2.0**-8 + 2.0**-25) * (found.itemsize == 2)
    else:
        expected, slack = np.clip(expected, *limits(found.dtype)), 0.5
    errors = abs(found[exists].astype(np.longdouble) - expected[exists]) - slack
    assert (errors <= np.broadcast_to(bound, found.shape)[exists]).all(), (
        errors.max(),
        bound.max(),
    )


def check(seed, device):
    rng = np.random.default_rng([seed, 9])
    shape, axes, channel = draws._geometry(rng)
    dtype = _pick(rng, [*cases.TYPES[1:], *map(np.dtype, ["f4"] * 8)])
    image = cases.pixels(rng, shape, dtype, specials=rng.random() < 0.5)
    size = draws._size(rng, len(axes), [[4, 40, 700], [3, 9, 20], [3, 6]])
    others = [axis for axis in range(len(shape)) if axis not in axes]
    kind = _pick(rng, ["shared", "by channel" if channel is not None else "by sample"])
    batch = [
        shape[a] if kind == "by sample" or (kind, a) == ("by channel", channel) else 1
        for a in others
    ]
    given = rng.normal(0, 1 / np.sqrt(np.prod(size)), (*size, *batch)).astype(np.float32)
    given *= rng.random(given.shape) < _pick(rng, [1, 1, 0.3])
    weights = np.moveaxis(given, range(len(axes)), axes)
    given = (
        weights
        if kind == "by sample" and others
        else given.reshape(*size, *[-1] * (kind == "by channel"))
    )
    own = draws._border(rng, image, size, ignore=False) | {"axes": axes, "channel_axis": channel}
    own["cval"] = own["cval"] if own["mode"] == "constant" else 0
    print(seed, shape, dtype, size, kind, own)

    def call(image, device):
        return vc.correlate(image, given, method="fft", device=device, **own)

    (found,) = ways.call(rng, call, [image], device)
    expected = direct(image, weights, axes, own["anchor"], own["mode"], own["cval"])
    assert_within_bound(found, expected, image, weights, axes, own["cval"])
