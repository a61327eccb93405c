"""Moves by a field: an image at any positions, or displaced pixel by pixel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.arguments import as_image
from vicinal._api.composite import Window
from vicinal._api.lazy import LazyImage
from vicinal._api.meaning.grids import unplaced
from vicinal._api.resampling.call import (
    Interpolation,
    MoveKeywords,
    ResamplingCall,
    ResamplingFunction,
)
from vicinal._compiler.ir import F32
from vicinal._io.axes import Axis
from vicinal._io.metadata import Metadata
from vicinal._ir.access import Pick
from vicinal._ir.tracing import static
from vicinal._kernels.resampling.interpolants import LINEAR
from vicinal._kernels.resampling.lines import Line
from vicinal._ops.elementwise import converted, substituted
from vicinal._ops.graph import Expr
from vicinal._ops.indexing import broadcast, placed
from vicinal._ops.resampling import Moving, Resizing


def sample(
    image: ArrayLike,
    coordinates: ArrayLike,
    *,
    interpolation: Interpolation | None = None,
    **keywords: Unpack[MoveKeywords],
) -> Any:
    """Interpolate an image at any positions.

    Parameters
    ----------
    image
        The image to sample.
    coordinates
        The positions along each axis: a list of arrays, or one array whose first axis counts them.
        For an image with a batch, arrays with all its axes give each image its own positions.
    interpolation
        "nearest", "linear", "cubic", "lanczos" or "spline", with the default of `resize`.

    Returns
    -------
    image
        The shape of the positions takes the place of the axes that are sampled. A position outside
        the image is as for `affine`, and so is one that is NaN.

    Examples
    --------
    >>> vc.sample(np.float32([[0, 10], [20, 30]]), [[0, 0.5], [0.25, 1]])
    array([ 2.5, 20. ], dtype=float32)
    """
    return _SAMPLE(image, (interpolation, *_as_arrays(coordinates, "coordinates")), keywords)


def warp(
    image: ArrayLike,
    displacement: ArrayLike,
    *,
    interpolation: Interpolation | None = None,
    **keywords: Unpack[MoveKeywords],
) -> Any:
    """Give each pixel the value at its own position plus a displacement.

    Parameters
    ----------
    image
        The image to warp.
    displacement
        The pixels to go along each axis, laid out as the coordinates of `sample` are. A field with
        other lengths than the image is resized linearly on the way, and keeps its values.
    interpolation
        "nearest", "linear", "cubic", "lanczos" or "spline", with the default of `resize`.

    Returns
    -------
    image
        It has the input's shape, type and grid. A position outside the image is as for `affine`.

    Examples
    --------
    >>> vc.warp(np.float32([0, 10, 20]), [[0.5, 1, -2]])
    array([ 5., 20.,  0.], dtype=float32)
    """
    return _WARP(image, (interpolation, *_as_arrays(displacement, "displacement")), keywords)


def _as_arrays(given: Any, name: str) -> list[Any]:
    """Return whether a field is a list, and then its arrays, which are not copied."""
    if (
        isinstance(given, tuple | list)
        and given
        and all(getattr(each, "shape", ()) for each in given)
    ):
        return [True, *(as_image(each, name) for each in given)]
    return [False, as_image(given, name)]


def _count(interpolation: Any, is_list: bool, *arrays: LazyImage) -> Window:
    return len(arrays) if is_list else int(arrays[0].shape[0]), "the field"


def _parts(call: ResamplingCall, name: str, is_list: bool, *arrays: LazyImage) -> list[Expr]:
    """Return a float for each axis. All have one shape, and missing ones are NaN."""
    if (count := _count(None, is_list, *arrays)[0]) != len(call.axes):
        raise ValueError(
            f"{name} must have an array for each of {len(call.axes)} axes, not {count}"
        )
    parts = [*map(call.taken, arrays if is_list else (arrays[0][i] for i in range(len(call.axes))))]
    try:
        shape = np.broadcast_shapes(*(static(each._expr.shape) for each in parts))
    except ValueError:
        raise ValueError(f"the arrays of {name} have unequal shapes") from None
    entry = np.result_type(F32, *(each.dtype for each in parts))
    floats = (substituted(converted(e._expr, entry), e._validity.valid, math.nan) for e in parts)
    return [broadcast(each, shape) for each in floats]


def _in_batch(call: ResamplingCall, part: Expr, name: str) -> Expr:
    """Return a part of a field with all the image's axes, and a length of 1 where it is shared."""
    if len(part.shape) <= len(call.axes):
        axes = call.listed_axes[len(call.axes) - len(part.shape) :]
        return placed(part, axes if len(axes) == len(call.axes) else sorted(axes), call.image.ndim)
    pairs = enumerate(zip(part.shape, call.image.shape, strict=False))
    if len(part.shape) != call.image.ndim or any(
        n not in (1, m) and a not in call.axes for a, (n, m) in pairs
    ):
        raise ValueError(
            f"the arrays of {name} have the shape {part.shape}, but must have {len(call.axes)} "
            f"axes, or else those of the image, {call.image.shape}"
        )
    return part


def moving_by(call: ResamplingCall, parts: Sequence[Expr], kind: str) -> Moving:
    """Return the warp by a field whose parts have all the image's axes."""
    own = parts[0].shape
    shape = tuple(own[a] if a in call.axes else n for a, n in enumerate(call.image.shape))
    images = tuple(broadcast(each, shape) for each in parts)
    lengths = static(tuple(shape[axis] for axis in call.listed_axes))
    return call.moving(lengths, kind, parts[0].dtype, images=images)


def _sample(call: ResamplingCall, interpolation: Any, is_list: bool, *arrays: LazyImage) -> Any:
    parts, image = _parts(call, "coordinates", is_list, *arrays), call.given
    ndim = max(each.ndim for each in arrays) - (not is_list)
    if (extra := ndim - image.ndim) > 0 and image.ndim == len(call.axes):  # they become a batch
        shape = *parts[0].shape[:extra], *image.shape
        wide = image._picked("broadcast", shape, tuple(map(Pick, range(extra, ndim))))
        axes = [axis + extra for axis in call.listed_axes]
        keywords = {**call.keywords, "axes": axes}
        call = ResamplingCall(call.name, wide, keywords, MoveKeywords)
        return _sample(call, interpolation, is_list, *arrays)
    moving = moving_by(
        call, [_in_batch(call, each, "coordinates") for each in parts], "coordinates"
    )

    def placed(metadata: Metadata) -> Metadata:
        metadata = unplaced(metadata, call.axes)
        if ndim >= len(call.axes):
            return metadata
        axes = (Axis(name=f"dim_{i}") if i in call.axes else a for i, a in enumerate(metadata.axes))
        return replace(metadata, axes=tuple(axes))

    result = call.resampled(moving, call.interpolant(interpolation), placed, call.outside)
    if not (gone := call.listed_axes[: max(len(call.axes) - ndim, 0)]):
        return result
    return result[*(0 if axis in gone else slice(None) for axis in range(image.ndim))]


def _warp(call: ResamplingCall, interpolation: Any, is_list: bool, *arrays: LazyImage) -> Any:
    lines = tuple(Line(length, LINEAR) for length in call.ascending(call.lengths))
    parts = [
        _in_batch(call, e, "displacement") for e in _parts(call, "displacement", is_list, *arrays)
    ]
    if call.image.size and not all(parts[0].shape):
        raise ValueError("displacement is empty, though the image is not")
    fine = [Resizing(each.dtype, call.axes, lines)(each) for each in parts]
    moving = moving_by(call, fine, "displacement")
    return call.resampled(moving, call.interpolant(interpolation), None, call.outside)


_SAMPLE = ResamplingFunction("sample", _sample, MoveKeywords, window=_count)
_WARP = ResamplingFunction("warp", _warp, MoveKeywords, window=_count)
