"""Tables of peaks: in an image, and over the scales of its Laplacian of Gaussian."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.chains import remade
from vicinal._api.checks import positive_number, real_number
from vicinal._api.choosing import where
from vicinal._api.features.derivatives import laplacian_of_gaussian
from vicinal._api.filters.morphology import dilate
from vicinal._api.lazy import LazyImage, on_host
from vicinal._api.meaning.sources import Meant
from vicinal._api.objects.components import label
from vicinal._api.objects.distances import Spacing
from vicinal._api.objects.tables import (
    STARTS,
    Column,
    Columns,
    TableCall,
    TableKeywords,
    neighbours_in,
    offsets_around,
    on_tables,
    run_ends,
)
from vicinal._compiler.ir import F64, I64
from vicinal._ir.regions import Shape
from vicinal._kernels.blocks.tables import (
    joined,
)
from vicinal._kernels.numbers import is_float
from vicinal._kernels.suppression import suppress
from vicinal._ops.graph import Masked
from vicinal._ops.objects import Objects

_MOST_SCALES = 64


def find_peaks(
    image: ArrayLike,
    min_distance: float = 1,
    threshold: Any = None,
    *,
    spacing: Spacing = None,
    **keywords: Unpack[TableKeywords],
) -> Columns:
    """List an image's local maxima, highest first.

    A maximum is a plateau with no higher neighbour at full connectivity, and is given by its first
    pixel. One on the border counts, and a flat image has none.

    Parameters
    ----------
    image
        The image to search. Missing pixels and NaN are left out.
    min_distance
        A peak is dropped if one that has been kept before it is nearer than this. It is in the unit
        of `spacing`, or else in pixels of the image's finest axis.
    threshold
        Only peaks above this count. It may be an array that broadcasts.
    spacing
        The size of a pixel.

    Returns
    -------
    dict
        The indices `position-0` and so on, and `value`. Equal values are in C order. A batch adds a
        column for each of its axes, and its images follow each other.

    Examples
    --------
    >>> vc.find_peaks([0, 5, 0, 0, 7, 0, 6], min_distance=3)
    {'position-0': array([4, 1]), 'value': array([7, 5])}
    """
    with TableCall("find_peaks", image, keywords) as call:
        if (least := real_number(min_distance, "min_distance")) < 0:
            raise ValueError(f"min_distance must not be negative, but is {min_distance}")
        call.check_unpacked()
        steps, pixels = call.spacing(spacing), call.once(call.plain(call.masked.pixels))
        valid, objects = (
            call.masked.valid and call.plain(call.masked.valid)._expr,
            Objects(call.last_axes, call.ndim),
        )
        tops = remade(pixels, Meant(objects.maxima(Masked(pixels._expr, valid), 0), None))
        if threshold is not None:
            tops &= call.plain(
                call.beside(call.image > threshold, "threshold, when it is broadcast,")
                .filled(0)
                ._expr
            )
        plateaus = call.once(label(tops, connectivity=call.ndim, axes=call.last_axes))
        marks = run_ends(call, plateaus) & STARTS
        places, _, (numbers, values) = call.listed("peaks", marks, plateaus, pixels)
    _, firsts = np.unique(places // call.pixels * call.pixels + numbers, return_index=True)
    rows = _highest_first(call, places, values, firsts)
    if least > 2 * min(steps) and len(rows):  # no two maxima are neighbours
        rows = rows[_are_kept(call, places[rows], steps, least)]
    places = places[rows]
    return call.columns(
        places // call.pixels, call.positions("position", places) | {"value": values[rows]}
    )


def _first_of_each(places: Column, sides: Shape) -> Column:
    """Return the row of the first pixel of each touching group, among ascending places."""
    every, links = np.arange(len(places)), [np.empty((0, 2), I64)]
    for offset in offsets_around(len(sides))[: 3 ** len(sides) // 2] if len(places) else ():
        others = neighbours_in(places, sides, offset)
        links.append(np.column_stack([every[others >= 0], others[others >= 0]]))
    return np.delete(every, joined(links)[:, 0])


def _highest_first(call: TableCall, places: Column, values: Column, rows: Column) -> Column:
    falling = -values[rows].astype(F64) if is_float(values.dtype) else ~values[rows]
    return rows[np.lexsort((places[rows], falling, places[rows] // call.pixels))]


def _are_kept(call: TableCall, places: Column, steps: Sequence[float], least: float) -> Column:
    count, slots = len(places), 1 << (2 * len(places)).bit_length()
    points = np.column_stack([places // call.pixels, *call.positions("", places).values()])
    arrays = {
        "points": points,
        "counts": np.array([count, slots]),
        "sizes": np.array([*steps, least]),
    }
    return on_tables(_SUPPRESS[call.ndim], 1, I64, 2 * count + slots, **arrays)[:count] > 0


_SUPPRESS = {ndim: lambda workers, ndim=ndim: suppress(workers, ndim) for ndim in (1, 2, 3)}


def find_blobs(
    image: ArrayLike,
    sigmas: ArrayLike,
    threshold: float,
    *,
    spacing: Spacing = None,
    **keywords: Unpack[TableKeywords],
) -> Columns:
    """List bright blobs with their sizes (Lindeberg 1998).

    They are the peaks of the Laplacian of Gaussian times −sigma², over space and over the scales.

    Parameters
    ----------
    image
        The image to search. For dark blobs, negate it.
    sigmas
        The scales to try, in the unit of `spacing`, or else in pixels of the image's finest axis.
        A round blob on n axes has a radius of about sigma·√n.
    threshold
        Only peaks above this count. In a plane, a Gaussian spot's peak is half its height.
    spacing
        The size of a pixel.

    Returns
    -------
    dict
        The columns of `find_peaks`, and `sigma`.

    Examples
    --------
    >>> y, x = np.ogrid[:40, :40]
    >>> spot = 100 * np.exp(-((y - 12) ** 2 + (x - 25) ** 2) / (2 * 3**2))
    >>> blobs = vc.find_blobs(spot, [1, 2, 3, 4], 10)
    >>> blobs["position-1"], blobs["sigma"]
    (array([25]), array([3.]))
    """
    scales = np.unique(
        [
            positive_number(each, "every item of sigmas")
            for each in np.ravel(on_host(sigmas, "sigmas")).tolist()
        ]
    )
    if not 1 <= len(scales) <= _MOST_SCALES:
        raise ValueError(f"sigmas must have 1 to {_MOST_SCALES} scales, not {len(scales)}")
    level, found = real_number(threshold, "threshold"), []
    with TableCall("find_blobs", image, keywords) as call:
        call.check_unpacked()
        steps, given = call.spacing(spacing), call.once(call.image)

        def response(sigma: float) -> LazyImage:
            found = laplacian_of_gaussian(given, sigma, axes=call.axes, spacing=steps) * -(sigma**2)
            return call.once(
                call.plain(where(np.isnan(found), -np.inf, found).filled(-np.inf)._expr)
            )

        responses = [*map(response, scales.tolist())]
        for index, each in enumerate(responses):
            near: list[Any] = responses[max(index - 1, 0) : index + 2]
            highest = functools.reduce(np.maximum, near)
            around = dilate(highest, (3,) * call.ndim, axes=call.last_axes, mode="nearest")
            places, _, (values,) = call.listed("blobs", (each >= around) & (each > level), each)
            found.append((places * len(scales) + index, values))
    cells, values = map(np.concatenate, zip(*found, strict=True))
    cells, values = cells[order := np.argsort(cells)], values[order]
    places, which = np.divmod(cells, len(scales))
    rows = _highest_first(call, places, values, _first_of_each(cells, (*call.sides, len(scales))))
    own = call.positions("position", places[rows]) | {
        "value": values[rows],
        "sigma": scales[which[rows]],
    }
    return call.columns(places[rows] // call.pixels, own)
