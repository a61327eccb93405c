"""The image past its edges, and the cells of a window on it."""

import numpy as np


def _pixel_at(index, length, mode):
    """Walks back into the image one edge at a time."""
    while not 0 <= index < length:
        if mode in ("constant", "ignore"):
            return None
        if mode == "wrap":
            index += length if index < 0 else -length
        elif mode == "nearest" or length == 1:
            index = 0 if index < 0 else length - 1
        elif mode == "reflect":
            index = -1 - index if index < 0 else 2 * length - 1 - index
        else:
            index = -index if index < 0 else 2 * length - 2 - index
    return index


def extend(image, axes, shape, anchor, mode, fill):
    for axis, side, before in zip(axes, shape, anchor, strict=True):
        length = image.shape[axis]
        places = [_pixel_at(i - before, length, mode) for i in range(length + side - 1)]
        filled = np.concatenate([image, np.full_like(image.take([0], axis), fill)], axis)
        image = filled.take([length if place is None else place for place in places], axis)
    return image


def shift(extended, axes, shape, cell):
    index = [slice(None)] * extended.ndim
    for axis, side, i in zip(axes, shape, cell, strict=True):
        index[axis] = slice(i, extended.shape[axis] - side + 1 + i)
    return extended[tuple(index)]


def fold(combine, extended, axes, mask):
    if mask.ndim > 1 and mask.all():  # axis by axis, or large rectangles would take minutes
        for axis, side in zip(axes, mask.shape, strict=True):
            extended = fold(combine, extended, [axis], np.ones(side, bool))
        return extended
    first, *others = (shift(extended, axes, mask.shape, cell) for cell in np.argwhere(mask))
    for other in others:
        first = combine(first, other)
    return first
