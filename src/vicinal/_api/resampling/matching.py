"""One image on the grid of another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.arguments import as_image
from vicinal._api.lazy import LazyImage, as_lazy, is_deferred
from vicinal._api.meaning import grids
from vicinal._api.meaning.grids import Matrix, Run
from vicinal._api.resampling import matrices
from vicinal._api.resampling.call import (
    Interpolation,
    MoveKeywords,
    ResamplingCall,
    ResamplingFunction,
    changed_axes,
)
from vicinal._api.resampling.fields import moving_by
from vicinal._api.resampling.resizing import resized
from vicinal._compiler.ir import F32, F64
from vicinal._io import gdal
from vicinal._io.metadata import Metadata
from vicinal._io.projections import Reprojection
from vicinal._io.xarrays import is_data_array
from vicinal._ir.regions import Shape
from vicinal._ir.tracing import static
from vicinal._kernels.resampling.interpolants import AREA, LINEAR
from vicinal._kernels.resampling.lines import Line
from vicinal._ops.indexing import placed
from vicinal._ops.resampling import Padded, Regridding, Resampling, Resizing, Smoothed
from vicinal._records import frozen

_WHOLE_WITHIN = 1e-6  # of a pixel, over the whole grid
_LEAST_SHRINK = 1.5  # at which a turned or reprojected image is smoothed first
_LARGEST_IN_FLOAT32 = 4096


@frozen(eq=False)
class TargetGrid:
    """An image without its pixels."""

    sides: Shape
    metadata: Metadata


def resample_like(
    image: ArrayLike,
    other: ArrayLike,
    *,
    interpolation: Interpolation | Literal["area"] | None = None,
    **keywords: Unpack[MoveKeywords],
) -> Any:
    """Put an image on the grid of another, by their places and their pixel sizes.

    Rasters may have different coordinate systems. Images that do not say where they lie are taken
    to cover the same extent. A coarser grid is antialiased, as in `resize`.

    Parameters
    ----------
    image
        The image to resample. It keeps its channels, and any space axis that `other` lacks.
    other
        The image whose grid is wanted. Its pixels are not read.
    interpolation
        As for `resize`.

    Returns
    -------
    image
        It has the lengths, pixel size and place of `other`. Where that reaches past the image, it
        is as for `affine`.

    Examples
    --------
    >>> fine = vc.lazy(np.float32([[0, 2, 4, 6]] * 2), axes="yx", spacing=0.5)
    >>> coarse = vc.lazy(np.zeros((1, 2)), axes="yx", spacing=1)
    >>> vc.resample_like(fine, coarse, interpolation="area").compute()
    array([[1., 5.]], dtype=float32)
    """
    other, image = as_lazy(as_image(other, "other")), as_image(image, "image")
    known = other._metadata if other._metadata and not other._metadata.is_bare else None
    sides, roles = static(other.shape), known.roles if known else ""
    space = "".join(role for role in "ZYX" if role in roles)
    own = as_lazy(image)._metadata if is_deferred(image) or is_data_array(image) else None
    if not (known and own and {*own.roles} & {*space}):
        lengths = tuple(sides[roles.index(role)] for role in space) or sides
        changed_axes(image, lengths, keywords)
        return _LIKE(image, (lengths, interpolation), keywords)
    if keywords.get("axes") is None:
        keywords["axes"] = tuple(own.roles.index(role) for role in space if role in own.roles)
    return _LIKE(image, (TargetGrid(sides, known), interpolation), keywords)


def _like(call: ResamplingCall, grid: TargetGrid | Shape, interpolation: Any) -> LazyImage:
    if isinstance(grid, tuple):
        return resized(call, call.new_lengths(grid), interpolation, antialias=True)
    own, other = call.given._metadata, grid.metadata
    assert own
    roles = "".join(own.roles[axis] for axis in call.listed_axes)
    if lacking := {*roles} - {*other.roles}:
        raise ValueError(f"other has no {lacking.pop()} axis, so leave that out of axes")
    theirs = {axis: other.roles.index(own.roles[axis]) for axis in call.listed_axes}
    lengths = tuple(grid.sides[index] for index in theirs.values())
    is_on_ground = own.is_on_ground and other.is_on_ground and sorted(roles) == ["X", "Y"]

    def placed(metadata: Metadata) -> Metadata:
        axes = [*metadata.axes]
        for axis, index in theirs.items():
            axes[axis] = replace(other.axes[index], name=axes[axis].name, is_resampled=True)
        is_grounded = other.is_on_ground and {"X", "Y"} <= {*roles}
        place, geo = (other.place, other.geo) if is_grounded else (None, {})
        return replace(
            metadata,
            axes=tuple(axes),
            place=place,
            geo=geo,
            affine=other.affine,
            source=other.source,
        )

    if is_on_ground:
        resampling = _on_ground(call, own, other, lengths, is_transposed=roles == "XY")
    elif own.affine and other.affine and {*roles} <= {*"XYZ"}:
        resampling = _by_matrix(call, grids.between_scans(own, other, roles), lengths)
    else:
        is_kin = own.source is not None and own.source == other.source
        pairs = zip(theirs.items(), call.lengths, lengths, strict=True)
        runs = [
            grids.run_between(own.axes[a], n, other.axes[i], m, is_kin=is_kin)
            for (a, i), n, m in pairs
        ]
        resampling = _by_runs(call, runs)
    is_within = isinstance(resampling, Regridding)
    interpolant = call.interpolant(interpolation, area=AREA)
    return call.resampled(resampling, interpolant, placed, 0 if is_within else call.outside)


def _rounded(run: Run) -> Run:
    """Return a run without the errors that the digits of two files' places have left in it."""
    start, step = round(2 * run.start) / 2, round(run.step)
    is_whole = abs(run.start - start) + abs(run.step - step) * run.length < _WHOLE_WITHIN
    return Run(start, step, run.length) if is_whole else run


def _by_runs(call: ResamplingCall, runs: Sequence[Run]) -> Resampling:
    """Return a resize of the part that the grids share, padded if that is not all."""
    lines, firsts, lengths = {}, [], tuple(run.length for run in runs)
    for axis, length, run in zip(call.listed_axes, call.lengths, map(_rounded, runs), strict=True):
        centres = run.start + run.step * np.arange(run.length)
        (inside,) = np.nonzero((centres >= -0.5) & (centres <= length - 0.5))
        first = int(inside[0]) if inside.size else run.length
        placing = run.start + run.step * first, run.step
        lines[axis] = Line(max(inside.size, bool(run.length)), LINEAR, placing=placing)
        firsts.append(first)
    shared = Regridding.along(call.image._expr, lines)
    if not any(firsts) and shared.lengths == call.ascending(lengths):
        return shared
    matrix = np.column_stack([np.eye(len(runs)), np.negative(firsts)])
    return Padded(shared, call.moving(lengths, "affine", matrix=matrix))


def _on_ground(
    call: ResamplingCall, own: Metadata, other: Metadata, lengths: Shape, *, is_transposed: bool
) -> Resampling:
    order = [1, 0, 2] if is_transposed else [0, 1, 2]
    source, target = (
        grids.to_ground(*each)[:, order] for each in ((own, "image"), (other, "other"))
    )
    systems = [grids.place_of(each).crs for each in (own, other)]
    if systems[0] and systems[1] and not gdal.is_same_crs(*systems):
        pair = Reprojection(systems[0], source, call.lengths, systems[1], target, lengths)
        return _reprojected(call, pair)
    return _by_matrix(call, np.linalg.solve(source, target)[:2].astype(float), lengths)


def _by_matrix(call: ResamplingCall, matrix: Matrix, lengths: Shape) -> Resampling:
    linear = matrix[:, :-1]
    if (abs(linear - np.diag(linear.diagonal())) @ lengths).sum() < _WHOLE_WITHIN:
        return _by_runs(
            call, [*map(Run, matrix[:, -1].tolist(), linear.diagonal().tolist(), lengths)]
        )
    shrink, scales = _shrink(call, np.linalg.norm(linear, axis=1))
    offsets = np.outer((scales - 1) / 2, np.eye(len(lengths) + 1)[-1])
    matrix = matrices.on_host(matrix * scales[:, None] + offsets, lengths)
    return Smoothed(shrink, call.moving(lengths, "affine", matrix=matrix))


def _shrink(call: ResamplingCall, steps: Matrix) -> tuple[Regridding, Matrix]:
    """Return the resize that antialiases a warp with steps of so many pixels, and its scales."""
    pairs = zip(call.lengths, steps, strict=True)
    counts = [max(round(n / step), 1) if step >= _LEAST_SHRINK else n for n, step in pairs]
    lines = {
        axis: Line(count, LINEAR) for axis, count in zip(call.listed_axes, counts, strict=True)
    }
    return Regridding.along(call.image._expr, lines), np.divide(counts, np.maximum(call.lengths, 1))


def _reprojected(call: ResamplingCall, pair: Reprojection) -> Resampling:
    coarse, step = pair.coarse_positions()
    slopes = np.hypot(*np.gradient(coarse, step, axis=(1, 2))).reshape(2, -1)
    known = slopes[:, np.isfinite(slopes).all(0)]
    shrink, scales = _shrink(call, np.median(known, axis=1) if known.size else np.ones(2))
    entry = F32 if max(call.lengths) <= _LARGEST_IN_FLOAT32 else F64
    lines = [Line(n, LINEAR, antialias=False, placing=(0, 1 / step)) for n in pair.target_shape]
    fine = Resizing(entry, call.axes, call.ascending(lines))
    parts = ((coarse + 0.5) * scales[:, None, None] - 0.5).astype(entry)
    tables = (placed(as_lazy(each)._expr, call.listed_axes, call.image.ndim) for each in parts)
    return Smoothed(shrink, moving_by(call, [*map(fine, tables)], "coordinates"))


_LIKE = ResamplingFunction(
    "resample_like",
    _like,
    MoveKeywords,
    window=lambda grid, _: (len(grid) if isinstance(grid, tuple) else None, "other"),
)
