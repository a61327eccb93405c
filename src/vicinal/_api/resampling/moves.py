"""Moves by a matrix: affine maps and perspectives, shifts and rotations."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.checks import real_number, truth
from vicinal._api.composite import Window
from vicinal._api.keywords import PerAxis
from vicinal._api.lazy import LazyImage
from vicinal._api.meaning.grids import Matrix, transformed, unplaced
from vicinal._api.numbers import derived, fixed
from vicinal._api.resampling import matrices
from vicinal._api.resampling.call import (
    Interpolation,
    MoveKeywords,
    ResamplingCall,
    ResamplingFunction,
    as_lengths,
)
from vicinal._compiler.ir import F64
from vicinal._io.axes import Spacing
from vicinal._io.metadata import Metadata
from vicinal._ir.regions import Shape
from vicinal._ir.tracing import decide, static
from vicinal._kernels.resampling.interpolants import NEAREST
from vicinal._ops.graph import Expr


class RotateKeywords(MoveKeywords, total=False):
    """The keywords of `rotate`."""

    spacing: float | Sequence[float | None] | None


def affine(
    image: ArrayLike,
    matrix: ArrayLike,
    shape: PerAxis | None = None,
    *,
    interpolation: Interpolation | None = None,
    **keywords: Unpack[MoveKeywords],
) -> Any:
    """Move an image by a matrix, which takes each output's index to its position in the input.

    Parameters
    ----------
    image
        The image to move.
    matrix
        For n axes it is n × (n + 1), and its last column is the offset. One of (n + 1)² may be a
        perspective. Axes before those two give a matrix for each image of a batch.
    shape
        The lengths of the result. By default they are the image's.
    interpolation
        "nearest", "linear", "cubic", "lanczos" or "spline", with the default of `resize`.

    Returns
    -------
    image
        It has the input's type. What lies outside the image is `cval`, unless `mode` says
        otherwise. If the image has a place or missing pixels, it is missing instead. Under one
        affine matrix, each pixel keeps its place, and the pixel size follows.

    Examples
    --------
    >>> vc.affine(np.uint8([[1, 2, 3], [4, 5, 6]]), [[1, 0, 0], [1, 1, 0]])
    array([[1, 2, 3],
           [5, 6, 0]], dtype=uint8)
    """
    if isinstance(matrix := matrices.taken(matrix, "matrix", 2), np.ndarray):
        _count_axes(matrix)
        matrix = matrices.checked(matrix)
    return _AFFINE(image, (matrix, as_lengths(shape), interpolation), keywords)


def _count_axes(matrix: Any, *others: Any) -> Window:
    if isinstance(matrix, tuple):
        sides = {len(row) if isinstance(row, tuple) else getattr(row, "size", 0) for row in matrix}
        shape = len(matrix), *sorted(sides)
    else:
        shape = getattr(matrix, "shape", ())
    if len(shape) < 2 or shape[-1] - shape[-2] not in (0, 1) or not 2 <= shape[-1] <= 4:
        raise ValueError(
            f"matrix must be n × (n + 1) or (n + 1)², for 1 to 3 axes, but has the shape {shape}"
        )
    return int(shape[-1]) - 1, f"a matrix of {shape[-2]} × {shape[-1]}"


def _affine(call: ResamplingCall, matrix: Any, shape: Any, interpolation: Any) -> LazyImage:
    lengths = call.lengths if shape is None else call.new_lengths(shape)
    if isinstance(matrix, LazyImage):
        is_perspective = matrix.shape[-1] == matrix.shape[-2]
        table = matrices.as_table(call, matrix)
        return _moved(call, table, lengths, interpolation, is_perspective=is_perspective)
    cells = [[row[i] for i in range(len(call.axes) + 1)] for row in matrix]
    if not any(isinstance(cell, LazyImage) for row in cells for cell in row):
        return _moved(call, matrix, lengths, interpolation)
    factors = [cell for row in cells for cell in row]
    terms = np.eye(len(factors) + 1, len(factors)).reshape(-1, len(cells), len(cells[0]))
    table = matrices.combined(call, factors, terms, "matrix")
    return _moved(call, table, lengths, interpolation, is_perspective=len(cells) > len(lengths))


def _moved(
    call: ResamplingCall,
    matrix: Any,
    lengths: Shape,
    interpolation: Any,
    *,
    is_perspective: bool = False,
    keeps_grid: bool = False,
    sizes: Sequence[float | None] = (),
) -> LazyImage:
    """Return the image under a matrix on the host, or a table, whose pixels may have `sizes`."""
    interpolant, axes = call.interpolant(interpolation), call.listed_axes
    if isinstance(matrix, Expr):
        entries: dict[str, Any] = {"images": (matrix,)}
    else:
        matrix = derived(matrices.on_host, matrix, lengths)
        entries, is_perspective = {"matrix": matrix}, matrix.shape[0] > len(lengths)
        if interpolant.kind != "b-spline" or interpolant.interpolates:
            interpolant = NEAREST if decide(matrices.is_whole, matrix) else interpolant

    def placed(metadata: Metadata) -> Metadata:
        if is_perspective or isinstance(matrix, Expr):
            return unplaced(metadata, axes, sizes)
        return transformed(metadata, axes, static(matrix), lengths)

    moving = call.moving(lengths, "perspective" if is_perspective else "affine", **entries)
    return call.resampled(moving, interpolant, None if keeps_grid else placed, call.outside)


def shift(
    image: ArrayLike,
    offset: ArrayLike,
    *,
    interpolation: Interpolation | None = None,
    **keywords: Unpack[MoveKeywords],
) -> Any:
    """Move an image's content over its grid, which stays where it is.

    Parameters
    ----------
    image
        The image to move.
    offset
        The pixels by which the content moves: one number, or one for each axis. Axes before that
        one give an offset for each image of a batch. Whole numbers copy the pixels exactly.
    interpolation
        "nearest", "linear", "cubic", "lanczos" or "spline", with the default of `resize`.

    Returns
    -------
    image
        It has the input's shape and type. What comes in from outside is as for `affine`.

    Examples
    --------
    >>> vc.shift(np.float32([2, 4, 8]), 0.5, mode="nearest")
    array([2., 3., 6.], dtype=float32)
    """
    return _SHIFT(image, (matrices.taken(offset, "offset", 1), interpolation), keywords)


def _offset_axes(offset: Any, *others: Any) -> Window:
    shape = (len(offset),) if isinstance(offset, tuple) else getattr(offset, "shape", ())
    return int(shape[-1]) if shape else None, "offset"


def _shift(call: ResamplingCall, offset: Any, interpolation: Any) -> LazyImage:
    count = len(call.axes)
    if _offset_axes(offset)[0] is None:
        offset = (offset,) * count
    elif (given := _offset_axes(offset)[0]) != count:
        raise ValueError(f"offset must have one number or {count}, not {given}")
    factors = offset if isinstance(offset, tuple) else [offset[..., i] for i in range(count)]
    terms = np.zeros((count + 1, count, count + 1))
    terms[:-1, :, -1], terms[-1] = -np.eye(count), np.eye(count, count + 1)
    matrix = matrices.combined(call, factors, terms, "offset")
    return _moved(call, matrix, call.lengths, interpolation, keeps_grid=True)


def rotate(
    image: ArrayLike,
    degrees: ArrayLike,
    *,
    expand: bool = False,
    interpolation: Interpolation | None = None,
    **keywords: Unpack[RotateKeywords],
) -> Any:
    """Turn an image anticlockwise about its centre, in its true proportions.

    It turns in the plane of the last two space axes, or of the two that `axes` names.

    Parameters
    ----------
    image
        The image to turn.
    degrees
        The angle, or an array with one for each image of a batch. Right angles copy the pixels
        exactly, if their centres land on centres, as they do with `expand`.
    expand
        Whether the result grows to hold the whole image. It needs a single angle.
    interpolation
        "nearest", "linear", "cubic", "lanczos" or "spline", with the default of `resize`.

    Returns
    -------
    image
        It has the input's type and pixel size. Its corners are as for `affine`.

    Examples
    --------
    >>> vc.rotate(np.uint8([[1, 2, 3], [4, 5, 6]]), 90, expand=True)
    array([[3, 6],
           [2, 5],
           [1, 4]], dtype=uint8)
    """
    angle = matrices.taken(degrees, "degrees", 0)
    if is_host_array := isinstance(angle, np.ndarray):
        angle = np.moveaxis(_turn(angle), 0, -1)
    return _ROTATE(image, (angle, is_host_array, expand, interpolation), keywords)


def _turn(degrees: Any) -> Matrix:
    """Return the cosine and the sine of some angles, exactly at right angles."""
    radians = np.radians(np.fmod(degrees, 360))
    turn = np.array([np.cos(radians), np.sin(radians)])
    return np.where(np.fmod(degrees, 90) == 0, np.rint(turn), turn)


def _part_of_turn(degrees: float, index: int) -> float:
    return float(_turn(real_number(degrees, "degrees"))[index])


def _plane(call: ResamplingCall) -> Matrix:
    """Return the size of a pixel down and across, in the order of the call's axes."""
    if len(call.axes) != 2:
        raise ValueError(f"rotate turns in the plane of 2 axes, not {len(call.axes)}: name them")
    return np.array(call.spacing(call.keywords.get("spacing")))[[*call.order]]


def _rotate(
    call: ResamplingCall, angle: Any, is_turn: bool, expand: Any, interpolation: Any
) -> Any:
    (down, across), lengths = _plane(call), call.lengths
    if is_turn:
        turn = [angle[..., 0], angle[..., 1]]
    elif isinstance(angle, LazyImage):
        radians = angle.astype(F64) * (math.pi / 180)
        turn = [np.cos(radians), np.sin(radians)]
    else:
        turn = [derived(_part_of_turn, angle, index) for index in (0, 1)]
    parts = np.array([np.eye(2), [[0, across / down], [-down / across, 0]]])
    if truth(expand, "expand"):
        if isinstance(angle, LazyImage):
            raise ValueError("expand needs one angle as a number, since that settles the shape")
        spans = abs(np.tensordot(fixed(turn), parts, 1)) @ lengths
        lengths = tuple(math.ceil(span - 1e-6) for span in spans)
    old_centre, new_centre = (np.subtract([call.lengths, lengths], 1) / 2)[:, :, None]
    terms = np.array(
        [
            *(np.hstack([p, -p @ new_centre]) for p in parts),
            np.hstack([np.zeros((2, 2)), old_centre]),
        ]
    )
    sizes = [Spacing.of(call.given._axes)[axis] for axis in call.listed_axes]
    return _moved(
        call, matrices.combined(call, turn, terms, "degrees"), lengths, interpolation, sizes=sizes
    )


_AFFINE = ResamplingFunction("affine", _affine, MoveKeywords, window=_count_axes, bound=[0])
_SHIFT = ResamplingFunction("shift", _shift, MoveKeywords, window=_offset_axes, bound=[0])
_ROTATE = ResamplingFunction(
    "rotate", _rotate, RotateKeywords, window=lambda *own: (2, "a rotation"), bound=[0]
)
