"""What follows from an object's convex hull, with scikit-image's meanings."""

from __future__ import annotations

import importlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._api.objects.measurements.regions import Regions
from vicinal._api.objects.tables import Column, on_tables
from vicinal._compiler.ir import F64
from vicinal._kernels.blocks.tables import run_starts
from vicinal._kernels.measurement import hulls

_TOLERANCE = 1e-9  # by which a centre on a hull's face counts as inside


def _of_planes(regions: Regions) -> NDArray[np.float64]:
    objects, ys, starts, stops = regions.spans
    bbox, count = regions.totals.bbox, len(regions)
    sides = np.array([height := int((bbox[2] - bbox[0]).max()), regions.call.sides[1]])
    arrays = {"firsts": np.searchsorted(objects, np.arange(count + 1)), "ys": ys, "lefts": starts}
    arrays |= {"rights": stops - 1, "sides": sides, "spacing": np.array(regions.spacing, F64)}
    found = on_tables(
        hulls.hulls, count, F64, count * hulls.RESULTS, hulls.scratch_for(height), **arrays
    )
    return found.reshape(count, -1).T


def _hull_around(qhull: Any, lines: NDArray[Any], firsts: NDArray[Any], lasts: NDArray[Any]) -> Any:
    """Return the hull of the middles of the faces of some runs of voxels."""
    ends = np.concatenate([np.column_stack([lines, each]) for each in (firsts, lasts)])
    return qhull((ends[:, None] + np.vstack([np.eye(3), -np.eye(3)]) / 2).reshape(-1, 3))


def _of_volume(spatial: Any, spacing: Sequence[float], *runs: NDArray[Any]) -> tuple[float, float]:
    """Return the voxels of one object's convex image, and its greatest diameter."""
    planes = _hull_around(spatial.ConvexHull, *runs).equations
    planes = planes[np.lexsort(planes.T)]  # one face may come as several triangles
    planes = planes[run_starts([*planes.T])]
    lines = np.argwhere(np.ones(runs[0].max(0) + 1))
    slopes, ends = planes[:, 2], np.empty((2, len(lines)))
    for part in np.array_split(np.arange(len(lines)), len(lines) * len(planes) // 2**20 + 1):
        room = _TOLERANCE - planes[:, 3] - lines[part] @ planes[:, :2].T
        limits = room / np.where(abs(slopes) < _TOLERANCE**2, _TOLERANCE**2, slopes)
        ends[:, part] = (
            limits[:, slopes <= -(_TOLERANCE**2)].max(1),
            limits[:, slopes > -(_TOLERANCE**2)].min(1),
        )
    firsts, lasts = np.ceil(ends[0]), np.floor(ends[1])
    inside = firsts <= lasts
    hull = _hull_around(spatial.ConvexHull, lines[inside], firsts[inside], lasts[inside])
    corners = hull.points[hull.vertices] * spacing
    farthest = (
        spatial.distance.cdist(e, corners).max()
        for e in np.array_split(corners, len(corners) // 999 + 1)
    )
    return (lasts - firsts + 1)[inside].sum(), max(farthest)


def _of_volumes(regions: Regions) -> NDArray[np.float64]:
    try:
        spatial = importlib.import_module("scipy.spatial")
    except ImportError as error:
        raise ImportError(
            'a hull in 3-D needs the extra scipy: pip install "vicinal[scipy]"'
        ) from error
    objects, lines, starts, stops = regions.spans
    z0, y0, x0 = (each[objects] for each in regions.totals.bbox[:3])
    z, y = np.divmod(lines, regions.call.sides[1])
    columns = np.column_stack([z - z0, y - y0]), starts - x0, stops - 1 - x0
    parts = (np.split(each, run_starts([objects])[1:]) for each in columns)
    return np.array(
        [_of_volume(spatial, regions.spacing, *own) for own in zip(*parts, strict=True)]
    ).T


def _hulls(regions: Regions) -> NDArray[np.float64]:
    if not len(regions):
        return np.empty((hulls.RESULTS, 0))
    return _of_planes(regions) if regions.ndim == 2 else _of_volumes(regions)


def area_convex(regions: Regions) -> Column:
    return regions.shared(_hulls)[0] * math.prod(regions.spacing)


def solidity(regions: Regions) -> Column:
    return regions.totals.field("area") / regions.shared(_hulls)[0]


def feret_diameter_max(regions: Regions) -> Column:
    return regions.shared(_hulls)[1].copy()


def feret_diameter_min(regions: Regions) -> Column:
    return regions.shared(_hulls)[2].copy()
