"""Masks that are hard for labelling, and the smooth ones that are usual."""

import numpy as np
from scipy import ndimage


def smooth(shape, sigma, seed=0):
    return ndimage.gaussian_filter(np.random.default_rng(seed).random(shape, np.float32), sigma)


def blobs(shape, sigma=None, seed=0):
    field = smooth(shape, sigma or (3 if len(shape) == 3 else 6), seed)
    return field > field.mean() + field.std() / 2


def noise(shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32) < 0.5


def checkerboard(shape):
    return sum(np.ix_(*(np.arange(n, dtype=np.uint8) % 2 for n in shape))) % 2 == 0


def spiral(shape):
    """One path, a pixel wide, from a corner to the middle. A volume has one in every 2nd plane."""
    if len(shape) == 1:
        return np.ones(shape, bool)
    *lead, height, width = shape
    plane = np.zeros((height, width), bool)
    for ring in range(0, (min(height, width) + 1) // 2, 2):
        bottom, right = height - 1 - ring, width - 1 - ring
        plane[ring, max(ring - 2, 0) : right + 1] = plane[ring : bottom + 1, right] = True
        plane[bottom, ring : right + 1] = plane[ring + 2 : bottom + 1, ring] = True
    return plane & (np.arange(*lead) % 2 == 0)[:, None, None] if lead else plane


def speck(shape):
    """All but one pixel, so that distances are as long as they can be."""
    mask = np.ones(shape, bool)
    mask[tuple(n // 3 for n in shape)] = False
    return mask


SCENES = {
    "blobs": blobs,
    "noise": noise,
    "spiral": spiral,
    "checkerboard": checkerboard,
    "empty": lambda shape: np.zeros(shape, bool),
    "full": lambda shape: np.ones(shape, bool),
    "speck": speck,
}
