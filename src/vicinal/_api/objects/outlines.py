"""The polygons of objects, along the edges of their pixels, as GeoJSON."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.choosing import where
from vicinal._api.meaning import grids
from vicinal._api.objects.components import label
from vicinal._api.objects.tables import (
    Column,
    TableCall,
    TableKeywords,
)
from vicinal._api.stencils.function import stencil
from vicinal._compiler.ir import I64
from vicinal._io import gdal
from vicinal._kernels.blocks.tables import (
    chains,
    order_by,
)

_CORNERS = (0, 0), (0, 1), (1, 0), (1, 1)  # down and across. A pixel has a bit for each, twice.


def outlines(labels: ArrayLike, **keywords: Unpack[TableKeywords]) -> dict[str, Any]:
    """Trace each object's polygons along the edges of its pixels, for QGIS, QuPath or Shapely.

    Parameters
    ----------
    labels
        A plane of labels, or a batch of planes.

    Returns
    -------
    dict
        A GeoJSON feature collection, for `json.dump`. Each object is a polygon with its holes, or
        several if it has parts that share no edge. Its properties are its `label`, and its place in
        a batch. Coordinates are those of a raster's CRS, which the member `crs` names. Without one,
        they are x and y in pixels, from the image's top left corner.

    Examples
    --------
    >>> vc.outlines([[0, 7, 7]])["features"][0]["geometry"]
    {'type': 'Polygon', 'coordinates': [[[1, 0], [3, 0], [3, 1], [1, 1], [1, 0]]]}
    """
    with TableCall("outlines", labels, keywords, window=(2, "an outline")) as call:
        if call.ndim != 2:
            raise ValueError(f"outlines takes planes, not images of {call.ndim} axes")
        image = call.once(call.labels())
        marks, parts = (
            _turns(image, axes=call.last_axes, mode="constant"),
            label(image, axes=call.last_axes),
        )
        places, bits, (numbers, parts) = call.listed("corners of objects", marks, image, parts)
    pixels, turns = np.nonzero(np.unpackbits(bits[:, None], axis=1, bitorder="little"))
    images, within = np.divmod(places[pixels], call.pixels)
    corners = np.column_stack(np.divmod(within, max(call.sides[1], 1))) + np.take(
        _CORNERS, turns % 4, 0
    )
    rings = chains(_successors(images * call.pixels + parts[pixels], corners, turns))
    to_map, extra = _placing(call)
    points = (
        corners[:, ::-1] if to_map is None else (corners - 0.5) @ to_map[:2, :2].T + to_map[:2, 2]
    ).tolist()
    is_mirrored = to_map is not None and np.linalg.det(to_map) > 0
    names, objects = (corners @ [call.sides[1] + 1, 1]).tolist(), dict[Any, dict[int, list[Any]]]()
    owners = [*zip(images.tolist(), numbers[pixels].tolist(), parts[pixels].tolist(), strict=True)]
    for ring in rings:  # a part's shell has its first corner, and so comes before its holes
        *owner, part = owners[ring[0]]
        for simple in _simple_rings(ring, names):
            closed = [points[each] for each in (*simple, simple[0])]
            objects.setdefault((*owner,), {}).setdefault(part, []).append(
                closed[::-1] if is_mirrored else closed
            )
    keys = sorted(objects)
    table = call.columns(
        np.array([image for image, _ in keys], I64),
        {"label": np.array([n for _, n in keys], numbers.dtype)},
    )
    rows = (
        dict(zip(table, row, strict=True))
        for row in zip(*(each.tolist() for each in table.values()), strict=True)
    )
    features = [
        _feature([*objects[key].values()], row) for key, row in zip(keys, rows, strict=True)
    ]
    return {"type": "FeatureCollection", **extra, "features": features}


@stencil
def _turns(labels: Any) -> Any:
    """A bit for each corner at which the outline turns inwards, and then for each outwards."""
    own, bits = labels[0, 0], list[Any]()
    for index, (y, x) in enumerate((2 * down - 1, 2 * across - 1) for down, across in _CORNERS):
        beside, above, diagonal = (labels[each] == own for each in ((0, x), (y, 0), (y, x)))
        bits += (
            where(~beside & ~above, np.uint8(1 << index), 0),
            where(beside & above & ~diagonal, np.uint8(16 << index), 0),
        )
    return where(own == 0, 0, functools.reduce(np.bitwise_or, bits))


def _successors(parts: Column, corners: Column, turns: Column) -> Column:
    """Return the next corner of each, with the object on the right as the image is shown."""
    is_concave, sides, ends = turns >= 4, np.take(_CORNERS, turns % 4, 0), []
    for axis in 0, 1:  # along a line of the grid, the corners of a part pair off
        goes_on = sides[:, axis] == is_concave
        order = order_by([parts, corners[:, 1 - axis], corners[:, axis], goes_on.astype(I64)])
        ends.append(np.empty_like(order))
        ends[-1][order] = order.reshape(-1, 2)[:, ::-1].ravel()
    return np.where((sides[:, 0] == sides[:, 1]) != is_concave, ends[1], ends[0])


def _simple_rings(ring: list[int], names: Sequence[int]) -> list[list[int]]:
    """Split a ring wherever it touches itself. The outermost part comes first."""
    path, seen, loops = list[int](), dict[int, int](), []
    for corner in ring:
        if (at := seen.get(name := names[corner])) is not None:
            loops.append(path[at:])
            for gone in path[at:]:
                del seen[names[gone]]
            del path[at:]
        seen[name] = len(path)
        path.append(corner)
    return [path, *loops]


def _placing(call: TableCall) -> tuple[Any, dict[str, Any]]:
    """Return any matrix from a pixel's indices to the map, and the name of its CRS."""
    known = call.given._metadata
    if not (
        known and known.is_on_ground and {known.roles[axis] for axis in call.axes} == {"X", "Y"}
    ):
        return None, {}
    order, crs = (
        [0, 1, 2] if known.roles[call.axes[0]] == "Y" else [1, 0, 2],
        grids.place_of(known).crs,
    )
    named = {"crs": {"type": "name", "properties": {"name": gdal.name_of_crs(crs)}}} if crs else {}
    return grids.to_ground(known, "labels")[:, order], named


def _feature(polygons: list[Any], properties: dict[str, Any]) -> dict[str, Any]:
    kind, coordinates = ("MultiPolygon", polygons) if polygons[1:] else ("Polygon", polygons[0])
    geometry = {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": properties}
