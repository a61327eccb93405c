"""NumPy's basic indexing and its broadcasting, as slices, and its stacking."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vicinal._ir.access import Pick
from vicinal._ir.nodes import Join, Node, Slice, Stack
from vicinal._ir.regions import Box, sides, whole
from vicinal._ops.elementwise import Elementwise
from vicinal._ops.graph import Expr, Masked, Op
from vicinal._records import frozen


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


@frozen
class Index(Op):
    """Pixels of an image, picked along each of its axes."""

    lengths: tuple[int, ...]
    picks: tuple[Pick, ...]

    def shape(self, *inputs: Expr) -> tuple[int, ...]:
        return self.lengths

    def lower(self, *operands: Any) -> Node:
        return Slice(self.lengths, self.dtype, operands, self.picks)


class Stacking(Op):
    """Images of one shape and type, along a new first axis."""

    def shape(self, *inputs: Expr) -> tuple[int, ...]:
        return len(inputs), *inputs[0].shape

    def lower(self, *operands: Any) -> Node:
        return Stack((len(operands), *operands[0].shape), self.dtype, operands, 0)


@frozen
class Joining(Op):
    """Images of one type, one after another along an axis."""

    axis: int

    def shape(self, *inputs: Expr | Node) -> tuple[int, ...]:
        length = sum(each.shape[self.axis] for each in inputs)
        return *inputs[0].shape[: self.axis], length, *inputs[0].shape[self.axis + 1 :]

    def lower(self, *operands: Any) -> Node:
        return Join(self.shape(*operands), self.dtype, operands, self.axis)


def cropped(image: Expr, box: Box) -> Expr:
    picks = tuple(Pick(axis, span.start) for axis, span in enumerate(box))
    return image if box == whole(image.shape) else Index(image.dtype, sides(box), picks)(image)


def strided(image: Expr, axes: Sequence[int], steps: Sequence[int]) -> Expr:
    """Return every so many pixels along some axes, from the first on."""
    own = dict(zip(axes, steps, strict=True))
    picks = tuple(Pick(axis, 0, own.get(axis, 1)) for axis in range(len(image.shape)))
    shape = tuple(-(-n // pick.step) for n, pick in zip(image.shape, picks, strict=True))
    return Index(image.dtype, shape, picks)(image)


def flipped(image: Expr, axes: Sequence[int]) -> Expr:
    picks = (Pick(a, n - 1, -1) if a in axes else Pick(a) for a, n in enumerate(image.shape))
    return Index(image.dtype, image.shape, tuple(picks))(image)


def placed(image: Expr, axes: Sequence[int], ndim: int) -> Expr:
    """Return an image with its axes as some of `ndim`. The others have a length of 1."""
    lengths = dict(zip(axes, image.shape, strict=True))
    shape = tuple(lengths.get(axis, 1) for axis in range(ndim))
    return Index(image.dtype, shape, tuple(map(Pick, axes)))(image)


def first_along(image: Expr, axes: Sequence[int]) -> Expr:
    """Cut to a length of 1 along some axes."""
    return cropped(image, whole([1 if a in axes else n for a, n in enumerate(image.shape)]))


def last_along(image: Expr, axis: int) -> Expr:
    """Return the last pixel along an axis, such as an alpha, at every place along that axis."""
    picks = (Pick(None, n - 1) if a == axis else Pick(a) for a, n in enumerate(image.shape))
    return Index(image.dtype, image.shape, tuple(picks))(image)


def broadcasts(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    pairs = zip(reversed(shape), reversed(to), strict=False)
    return len(shape) <= len(to) and all(own in (1, length) for own, length in pairs)


def broadcast(image: Expr, shape: tuple[int, ...]) -> Expr:
    if image.shape == shape:
        return image
    lengths = enumerate(image.shape, len(shape) - len(image.shape))
    picks = tuple(Pick(axis if length == shape[axis] else None) for axis, length in lengths)
    return Index(image.dtype, shape, picks)(image)


def indexed(image: Masked, index: Index) -> Masked:
    """Pick the same pixels of an image and of its validity."""
    pixels, valid = index(image.pixels), image.valid
    if valid and isinstance(valid.op, Elementwise) and valid.inputs == (image.pixels,):
        return Masked(pixels, valid.op(pixels))  # so it is found as the pixels are loaded
    return Masked(pixels, valid and replace(index, dtype=valid.dtype)(valid))
