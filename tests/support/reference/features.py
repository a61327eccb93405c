"""The feature filters, of one image along all its axes, in float64.

Each takes the image and its validity, and gives the result and the result's validity.
"""

import collections
import functools
import itertools

import numpy as np
from scipy import ndimage

from reference.linear import _gaussian_lines
from reference.windows import extend


def _windows(image, shape, mode, fill, anchor=None):
    """The window of each pixel, along a last axis."""
    anchor = anchor or [side // 2 for side in shape]
    mode = "constant" if mode == "ignore" else mode
    extended = extend(image, range(len(shape)), shape, anchor, mode, fill)
    views = np.lib.stride_tricks.sliding_window_view(extended, shape, range(len(shape)))
    return views.reshape(*image.shape, -1)


def _both_windows(image, valid, shape, mode, cval, anchor=None):
    zeroed = np.where(valid, image, image.dtype.type(0))
    cells = _windows(zeroed, shape, mode, cval * (mode == "constant"), anchor)
    return cells, _windows(valid, shape, mode, mode != "ignore", anchor)


def _gaussian(image, valid, sigma, order, mode, cval):
    weights = functools.reduce(np.multiply.outer, _gaussian_lines(sigma, order))
    cells, known = _both_windows(image.astype(float), valid, weights.shape, mode, cval)
    total, weights = cells @ weights.ravel(), weights.ravel()
    if weights.min() < 0:
        return total, valid & known[..., abs(weights) > 1e-17 * abs(weights).max()].all(-1)
    return total / np.maximum(known @ weights, 1e-300) * weights.sum(), valid


def _derivatives(image, valid, sigma, degree, mode, cval, spacing):
    """The gradient or the Hessian, along the last axes."""
    steps = np.broadcast_to(np.array(spacing or 1.0, float), image.ndim)
    result, known = np.empty(image.shape + (image.ndim,) * degree), valid
    for axes in itertools.product(range(image.ndim), repeat=degree):
        order = [axes.count(axis) for axis in range(image.ndim)]
        values, own = _gaussian(image, valid, sigma / steps, order, mode, cval)
        result[..., *axes], known = values / np.prod(steps[[*axes]]), known & own
    return result, known


def _largest_first(matrices):
    return np.moveaxis(np.linalg.eigvalsh(matrices)[..., ::-1], -1, 0)


def gradient_magnitude(image, valid, sigma, *, mode, cval, spacing):
    gradient, known = _derivatives(image, valid, sigma, 1, mode, cval, spacing)
    return np.linalg.norm(gradient, axis=-1), known


def laplacian_of_gaussian(image, valid, sigma, *, mode, cval, spacing):
    steps = np.broadcast_to(np.array(spacing or 1.0, float), image.ndim)
    orders = 2 * np.eye(image.ndim, dtype=int)
    parts = [_gaussian(image, valid, sigma / steps, [*order], mode, cval) for order in orders]
    total = sum(values / step**2 for (values, _), step in zip(parts, steps, strict=True))
    return total, np.all([known for _, known in parts], axis=0)


def hessian_eigenvalues(image, valid, sigma, *, mode, cval, spacing):
    hessian, known = _derivatives(image, valid, sigma, 2, mode, cval, spacing)
    return _largest_first(hessian), known


def structure_tensor_eigenvalues(image, valid, inner, outer, *, mode, cval, spacing):
    gradient, known = _derivatives(image, valid, inner, 1, mode, cval, spacing)
    sigma = outer / np.broadcast_to(spacing or 1.0, image.ndim)
    tensor = gradient[..., None] * gradient[..., None, :]
    for index in np.ndindex(tensor.shape[-2:]):
        tensor[..., *index] = _gaussian(tensor[..., *index], known, sigma, None, mode, 0)[0]
    return _largest_first(tensor), known


def frangi(image, valid, sigmas, *, black_ridges, alpha, beta, gamma, mode, cval, spacing):
    scales = [_derivatives(image, valid, sigma, 2, mode, cval, spacing) for sigma in sigmas]
    roots = [np.linalg.eigvalsh(each * s**2) for (each, _), s in zip(scales, sigmas, strict=True)]
    known = np.all([own for _, own in scales], axis=0)
    gamma = gamma or np.linalg.norm(roots, axis=-1)[:, known].max(initial=0) / 2 or 1
    best = np.zeros(image.shape)
    for each, place in itertools.product(roots, np.ndindex(image.shape)):
        first, *rest = values = sorted(each[place] * (1 if black_ridges else -1), key=abs)
        if min(rest or values) > 0:
            result = 1 - np.exp(-np.dot(values, values) / (2 * gamma**2))
            if rest:
                result *= np.exp(-(first**2) / (rest[0] * rest[-1]) / (2 * beta**2))
            if len(rest) == 2:
                result *= 1 - np.exp(-((rest[0] / rest[1]) ** 2) / (2 * alpha**2))
            best[place] = max(best[place], result)
    return best, known


def canny(image, valid, sigma, low, high, *, mode, cval, spacing, slack):
    """With `slack` added to the winning side of each comparison. Nothing may be missing."""
    assert valid.all()
    mode = "ignore" if mode == "constant" and not cval else mode
    soft, _ = _gaussian(
        image, valid, sigma / np.broadcast_to(spacing or 1.0, image.ndim), None, mode, cval
    )
    gradient = np.array([ndimage.sobel(soft, axis) for axis in range(image.ndim)])
    length, places = np.linalg.norm(gradient, axis=0), np.indices(image.shape)
    step = gradient / np.maximum(abs(gradient).max(0), 1e-300)
    sides = [
        ndimage.map_coordinates(length, places + way * step, order=1, mode="nearest")
        for way in (1, -1)
    ]
    is_crest = ndimage.binary_erosion(valid, np.ones((3,) * image.ndim)) & (
        length + slack >= np.max(sides, axis=0)
    )
    weak, strong = (is_crest & (length + slack >= level) for level in (low, high))
    return ndimage.binary_propagation(strong, np.ones((3,) * image.ndim), weak), valid


def bilateral(image, valid, sigma_spatial, sigma_range, *, radius, mode, cval, fill):
    """Its last axis is the channels."""
    valid, ndim = valid & valid.all(-1, keepdims=True), image.ndim - 1
    radius = np.ceil(3 * sigma_spatial) if radius is None else radius
    squares = ((np.indices((2 * int(radius) + 1,) * ndim) - int(radius)) ** 2).sum(0)
    cells, known = _both_windows(image.astype(float), valid, squares.shape, mode, cval)
    distances = ((cells - np.where(valid, image, 0).astype(float)[..., None]) ** 2).sum(
        -2, keepdims=True
    )
    exponents = squares.ravel() / sigma_spatial**2 + valid[..., None] * distances / sigma_range**2
    weights = np.exp(-exponents / 2) * (known & (squares.ravel() <= radius**2))
    total = weights.sum(-1)
    return (weights * cells).sum(-1) / np.maximum(total, 1e-300), (total > 0) if fill else valid


def majority(image, valid, footprint, *, anchor, mode, cval, fill):
    cells, known = _both_windows(image, valid, footprint.shape, mode, cval, anchor)
    result, known = np.zeros_like(image), known & footprint.ravel()
    for place in np.ndindex(image.shape):
        counts = collections.Counter(cells[place][known[place]].tolist())
        result[place] = min(counts, key=lambda value: (-counts[value], value), default=0)
    return result, (known.any(-1) | (valid.all() and not fill)) & (valid | fill)


def guided(image, valid, guide, size, eps, *, mode, cval, dtype):
    """The guide's last axis is its channels. Each window gets a ridge regression of its own."""
    shape, count = (size,) * image.ndim, guide.shape[-1]
    targets, known = _both_windows(image.astype(float), valid, shape, mode, cval)
    inputs, _ = _both_windows(guide.astype(float), valid[..., None], shape, mode, cval)
    whole = valid
    for _ in range(2):  # no missing pixel may be in the window of a fit that covers a pixel
        whole = _windows(whole, shape, mode, True).all(-1)
    fits = np.zeros((*image.shape, count + 1))
    for place in map(tuple, np.argwhere(valid)):
        rows, n = inputs[place].T[known[place]], known[place].sum()
        matrix = np.block([[rows, np.ones((n, 1))], [np.eye(count, count + 1) * np.sqrt(n * eps)]])
        fits[place] = np.linalg.lstsq(matrix, [*targets[place][known[place]], *[0] * count])[0]
    means = [
        (
            _both_windows(fits[..., i], valid, shape, mode, cval * (i == count))[0].sum(-1)
            / np.maximum(known.sum(-1), 1)
        )
        for i in range(count + 1)
    ]
    return (np.sum(np.stack(means[:-1], -1) * guide.astype(float), -1) + means[-1]).astype(
        dtype
    ), whole


def richardson_lucy(image, psf, iterations, mode, axes):
    """For a `psf` whose sides are odd."""
    mode = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"}[mode]
    halves = dict(zip(axes, np.array(psf.shape) // 2, strict=True))

    def correlated(x, weights):
        padded = np.pad(x, [(halves.get(axis, 0),) * 2 for axis in range(x.ndim)], mode)
        windows = np.lib.stride_tricks.sliding_window_view(padded, weights.shape, axes)
        return np.tensordot(windows, weights / weights.sum(), weights.ndim)

    estimate = np.ones(image.shape)
    for _ in range(iterations):
        estimate *= correlated(image.astype(float) / correlated(estimate, np.flip(psf)), psf)
    return estimate
