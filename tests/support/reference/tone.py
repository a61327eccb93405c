"""Changes of tone and matching by their definitions. Images are float64, with NaN where missing."""

import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reference.windows import extend


def rescale_intensity(image, low, high):
    return image * 0 if low == high else ((image - low) / (high - low)).clip(0, 1)


def equalize(image, is_float):
    values = image[~np.isnan(image)]
    if not is_float or values.min() == values.max():
        return (values <= image[..., None]).mean(-1)
    counts, edges = np.histogram(values, 256)
    return np.interp(image, (edges[1:] + edges[:-1]) / 2, counts.cumsum() / values.size)


def match_histogram(image, reference):
    values, counts = np.unique(reference[~np.isnan(reference)], return_counts=True)
    return np.interp(equalize(image, False), counts.cumsum() / counts.sum(), values)


def _curve(bins, clip, top):
    """Return a tile's value for each of 256 bins. What is cut off is dealt out in whole pixels."""
    if not bins.size:
        return np.rint(np.arange(1, 257) * top / 256)
    counts = np.bincount(bins, minlength=256)
    kept = np.minimum(counts, max(int(clip * bins.size / 256), 1))
    share, rest = divmod(bins.size - kept.sum(), 256)
    kept[np.arange(rest) * (256 // max(rest, 1))] += 1
    return np.rint(np.cumsum(kept + share) * (top / bins.size))


def clahe(image, tile, clip, is_bytes):
    """Return the share of the whole range that each pixel gets."""
    valid, top = ~np.isnan(image), 255 if is_bytes else 65535
    levels = (
        image if is_bytes else top * rescale_intensity(image, np.nanmin(image), np.nanmax(image))
    )
    levels, tile = np.rint(np.nan_to_num(levels)).astype(int), np.minimum(tile, image.shape)
    bins, result = levels * 256 // (top + 1), np.zeros(image.shape)
    grid = -(-np.array(image.shape) // tile)
    for index in itertools.product(*map(range, grid)):
        starts = np.minimum(np.multiply(index, tile), np.subtract(image.shape, tile))
        box = tuple(map(slice, starts, starts + tile))
        curve = _curve(bins[box][valid[box]], clip, top)
        values = np.interp((levels + 1) * 256 / (top + 1), range(257), [0, *curve])
        for place, i, side, count in zip(np.indices(image.shape), index, tile, grid, strict=True):
            values *= (1 - abs((place / side - 0.5).clip(0, count - 1) - i)).clip(0)
        result += values
    return result / top


def variance_within(image, thresholds):
    """Return the variance that is left within the classes of some thresholds."""
    values = image[~np.isnan(image)]
    classes = np.searchsorted(thresholds, values)
    return sum(values[classes == c].var() * (classes == c).mean() for c in np.unique(classes))


def least_variance_within(image, classes):
    values = np.unique(image[~np.isnan(image)])
    choices = itertools.combinations_with_replacement(values, classes - 1)
    return min(variance_within(image, each) for each in choices)


def match_template(image, template):
    axes = tuple(range(-image.ndim, 0))
    windows = sliding_window_view(image, template.shape)
    a, b = (each - each.mean(axes, keepdims=True) for each in (windows, template))
    is_flat = (np.ptp(windows, axes) == 0) | ((np.ptp(template) == 0) & ~np.isnan(a).any(axes))
    norms = np.sqrt((a * a).sum(axes) * (b * b).sum())
    return np.where(is_flat, 0, (a * b).sum(axes) / np.where(is_flat, 1, norms))


def under_footprint(image, footprint, mode, cval):
    """Return the values under a footprint at each pixel, as a masked array."""
    anchor, axes = np.floor_divide(footprint.shape, 2), range(image.ndim)
    border, outside = ("constant", np.nan) if mode == "ignore" else (mode, cval)
    extended = extend(image, axes, footprint.shape, anchor, border, outside)
    return np.ma.masked_invalid(sliding_window_view(extended, footprint.shape)[..., footprint])


def overlay(colours, labels, palette):
    picture = colours.copy()
    for *outer, y, x in np.argwhere(labels):
        plane = labels[*outer]
        if len({*plane[max(y - 1, 0) : y + 2, x], *plane[y, max(x - 1, 0) : x + 2]}) > 1:
            picture[*outer, y, x] = palette[int(plane[y, x]) % len(palette)]
    return picture
