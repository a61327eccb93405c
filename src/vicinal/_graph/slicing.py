"""NumPy's basic indexing and its broadcasting, as slices."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from vicinal._graph.nodes import Node, Pick, Slice
from vicinal._graph.regions import Box, whole


def parse_index(index: Any, shape: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[Pick, ...]]:
    """The shape of `array[index]`, and a pick for each axis of the array."""
    parts = list(index) if isinstance(index, tuple) else [index]
    for part in parts:
        is_integer = isinstance(part, int | np.integer) and not isinstance(part, bool)
        if not (is_integer or isinstance(part, slice) or part is None or part is ...):
            raise TypeError(
                "this array is indexed only by integers, slices, None and ...: "
                "to choose pixels by a mask, use vicinal.where"
            )
    spare = len(shape) - sum(part is not None and part is not ... for part in parts)
    if spare < 0 or parts.count(...) > 1:
        raise IndexError(f"the index {index!r} has too many parts for the shape {shape}")
    at = parts.index(...) if ... in parts else len(parts)
    parts[at : at + 1] = [slice(None)] * spare

    lengths, picks = list[int](), list[Pick]()
    for part in parts:
        if part is None:
            lengths.append(1)
        elif isinstance(part, slice):
            span = range(shape[len(picks)])[part]
            picks.append(Pick(len(lengths), span.start, span.step if len(span) > 1 else 1))
            lengths.append(len(span))
        elif -(length := shape[len(picks)]) <= part < length:
            picks.append(Pick(None, operator.index(part) % length))
        else:
            raise IndexError(f"index {part} is outside axis {len(picks)}, of length {length}")
    return tuple(lengths), tuple(picks)


def cropped(image: Node, box: Box) -> Node:
    if box == whole(image.shape):
        return image
    picks = tuple(Pick(axis, span.start) for axis, span in enumerate(box))
    return Slice(tuple(map(len, box)), image.dtype, (image,), picks)


def broadcast(image: Node, shape: tuple[int, ...]) -> Node:
    if image.shape == shape:
        return image
    lengths = enumerate(image.shape, len(shape) - len(image.shape))
    picks = tuple(Pick(axis if length == shape[axis] else None) for axis, length in lengths)
    return Slice(shape, image.dtype, (image,), picks)
