"""Where the pixels of a resampled image lie, and where one image's grid lies in another's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vicinal._io import gdal
from vicinal._io.axes import Axis, Spacing, converted
from vicinal._io.metadata import Metadata, Place

Matrix: TypeAlias = NDArray[np.float64]

_EVEN_WITHIN = 0.01  # of a pixel


class Run(NamedTuple):
    """A new axis, whose pixel i lies at start + step·i of the old one."""

    start: float
    step: float
    length: int

    @classmethod
    def over(cls, old: int, new: int) -> Run:
        """Return the run that covers the same extent with another number of pixels."""
        step = old / new if old and new else 1
        return cls((step - 1) / 2, step, new)


def regridded(metadata: Metadata, runs: Mapping[int, Run]) -> Metadata:
    """Return the metadata of an image that has a new grid along some axes."""
    axes = (a.regridded(*runs[i]) if i in runs else a for i, a in enumerate(metadata.axes))
    return replace(metadata, axes=tuple(axes))


def unplaced(
    metadata: Metadata, axes: Sequence[int], sizes: Sequence[float | None] = ()
) -> Metadata:
    """Return the metadata of an image whose pixels have no known place, but perhaps these sizes."""
    new, units = [*metadata.axes], Spacing.of(metadata.axes).units
    for axis, size in zip(axes, sizes or [None] * len(axes), strict=True):
        new[axis] = replace(new[axis], unit=units[axis]).unplaced(size)
    result = replace(metadata, axes=tuple(new), source=metadata.source and f"{metadata.source}*")
    result = (
        replace(result, affine=None) if {*"ZYX"} & {metadata.roles[a] for a in axes} else result
    )
    is_grounded = any(metadata.roles[axis] in "YX" for axis in axes)
    return replace(result, place=None, geo={}) if is_grounded else result


def transformed(
    metadata: Metadata, axes: Sequence[int], matrix: Matrix, lengths: Sequence[int]
) -> Metadata:
    """Return the metadata after an affine map, under which each pixel keeps its place."""
    linear, count = matrix[:, :-1], len(axes)
    if np.count_nonzero(linear) == np.count_nonzero(linear.diagonal()):
        runs = map(Run, matrix[:, -1].tolist(), linear.diagonal().tolist(), lengths)
        return regridded(metadata, dict(zip(axes, runs, strict=True)))
    spacing, sizes = Spacing.of(metadata.axes), list[float]()
    if all(spacing[axis] for axis in axes) and len({spacing.units[axis] for axis in axes}) == 1:
        # Under a shear, an axis counts only its step away from the later ones, so volumes are true.
        backwards = np.argsort(axes)[::-1]
        steps = np.array([spacing[axis] for axis in axes])[:, None] * linear[:, backwards]
        heights = abs(np.linalg.qr(steps).R.diagonal())[np.argsort(backwards)]
        sizes = [float(f"{height:.12g}") for height in heights]
    result, roles = unplaced(metadata, axes, sizes), [metadata.roles[axis] for axis in axes]
    if metadata.affine and {*roles} <= {*"XYZ"}:
        places, to_old = [*map("XYZ".index, roles)], np.eye(4)
        to_old[np.ix_(places, [*places, 3])] = matrix
        own = metadata.affine.of_pixels(metadata.axes[axis] for axis in axes)
        return replace(result, affine=own.after(to_old), source=f"{result.source}{to_old}")
    if not metadata.is_on_ground or sorted(roles) != ["X", "Y"]:
        return result
    order = [roles.index("Y"), roles.index("X"), count]
    moved = _of_corners(matrix[order[:2]][:, order])
    return replace(
        result, place=_moved(place_of(metadata), moved), source=f"{result.source}{moved}"
    )


def between_scans(own: Metadata, other: Metadata, roles: str) -> Matrix:
    """Return the matrix from one scan's indices along some axes to those of the image's own."""
    assert own.affine
    assert other.affine
    source, target = (each.affine.of_pixels(each.axes).matrix for each in (own, other))  # type: ignore[union-attr]
    target[:3] *= converted(1, other.affine.unit, own.affine.unit) or 1
    places = [*map("XYZ".index, roles)]
    matrix: Matrix = np.linalg.solve(source, target)
    if abs(np.delete(matrix[:3, places], places, 0)).max(initial=0) > 1e-4:
        raise ValueError(
            "the scans are turned against each other, so all three axes must be resampled"
        )
    return matrix[np.ix_(places, [*places, 3])]


def place_of(metadata: Metadata) -> Place:
    if not (place := gdal.moved_place(metadata)):
        raise ValueError(f"the place of a changed GeoTIFF has to be worked out: {gdal.NEEDS_GDAL}")
    return place


def _of_corners(matrix: Matrix) -> Matrix:
    """Return a map of (row, column) centres as a square one of GDAL's (column, row) corners."""
    square: Matrix = _TO_CORNERS @ np.vstack([matrix, [0, 0, 1]]) @ np.linalg.inv(_TO_CORNERS)
    return square


_TO_CORNERS = np.array([[0, 1, 0.5], [1, 0, 0.5], [0, 0, 1]])


def _square(transform: Sequence[float]) -> Matrix:
    return np.reshape([*transform, 0, 0, 1], (3, 3))


def _moved(place: Place, to_old: Matrix) -> Place:
    """Return a place for new pixels. A camera's model cannot follow a turn."""
    transform = place.transform and (*(_square(place.transform) @ to_old)[:2].ravel().tolist(),)
    to_new = np.linalg.inv(to_old)
    points = ((*(to_new @ [c, r, 1])[1::-1].tolist(), *rest) for r, c, *rest in place.points)
    return Place(place.crs, transform, tuple(points))


def to_ground(metadata: Metadata, name: str) -> Matrix:
    """Return the square matrix that takes a pixel's (row, column) to its (x, y) on the ground."""
    if not (transform := place_of(metadata).transform):
        raise ValueError(
            f"{name} is placed only by control points or a camera: rectify it with gdalwarp first"
        )
    square: Matrix = _square(transform) @ _TO_CORNERS
    return square


def run_between(own: Axis, length: int, other: Axis, count: int, *, is_kin: bool) -> Run:
    """Return where the pixels of another image's axis lie along an image's own.

    Axes that are `is_kin` come from one file. Those that say nothing cover the same extent.
    """
    if own.has_coordinates and other.has_coordinates and min(length, count) > 1:
        return _by_coordinates(own, other)
    if is_kin:
        return Run((other.start - own.start) / own.step, other.step / own.step, count)
    size = other.spacing_in(own.unit) if own.is_calibrated and other.is_calibrated else None
    if not (own.spacing and size):
        return Run.over(length, count)
    step, origins = size / own.spacing, (own.origin is not None) + (other.origin is not None)
    if origins == 1 and abs(count * step - length) <= max(step, 1):
        return Run.over(length, count)  # one file has lost the position of the stage
    if not origins:  # the files share their first corner
        first, others_first = ((axis.start + 0.5) / abs(axis.step) for axis in (own, other))
        ways = np.sign([own.step, other.step]).tolist()
        return Run((others_first * step - first) * ways[0], step * ways[0] * ways[1], count)
    gap = (converted(other.position or 0, other.unit, own.unit) or 0) - (own.position or 0)
    return Run(gap / own.spacing, step, count)


def _by_coordinates(own: Axis, other: Axis) -> Run:
    assert own.coordinates is not None
    assert other.coordinates is not None
    given = other.coordinates
    if factor := converted(1, other.unit, own.unit) if given.dtype.kind in "iuf" else None:
        given = given * factor
    ours, theirs = (_shares(each, own.coordinates) for each in (own.coordinates, given))
    for places in ours, theirs:
        even = np.linspace(places[0], places[-1], len(places))
        if not (abs(places - even) <= _EVEN_WITHIN * max(abs(even[1] - even[0]), 1)).all():
            raise ValueError(
                f"the coordinates along {own.name} are not evenly spaced: work out each pixel's "
                "position, and use vicinal.sample"
            )
    return Run(float(theirs[0]), float(theirs[-1] - theirs[0]) / (len(given) - 1), len(given))


def _shares(values: NDArray[Any], along: NDArray[Any]) -> Matrix:
    """Return the indices at which some numbers or dates would lie among evenly spaced ones."""
    first, last = along[[0, -1]].astype(float if along.dtype.kind in "iuf" else along.dtype)
    return np.asarray((values - first) / (last - first) * (len(along) - 1), float)
