"""Lines of one level, by marching squares (Lorensen and Cline 1987)."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.checks import real_number
from vicinal._api.objects.tables import (
    Column,
    TableCall,
    TableKeywords,
)
from vicinal._compiler.ir import F64
from vicinal._ir.regions import Shape
from vicinal._kernels.blocks.tables import (
    chains,
    find,
    run_starts,
)
from vicinal._ops.elementwise import converted, substituted
from vicinal._ops.numbers import fractional_type

_CORNERS = np.array([(0, 0), (0, 1), (1, 1), (1, 0)])  # of a square; side i goes from i to i + 1


def find_contours(image: ArrayLike, level: float, **keywords: Unpack[TableKeywords]) -> list[Any]:
    """Trace the lines at which a plane has a given value, as scikit-image does.

    Parameters
    ----------
    image
        A plane, or a batch of planes. A line stops at the edge, at missing pixels and at NaN.
    level
        The value to follow. For a mask, take 0.5.

    Returns
    -------
    list
        An array for each line, with the row and the column of each point. A closed line ends where
        it starts. A batch gives nested lists, with such a list for each plane.

    Examples
    --------
    >>> vc.find_contours([[0, 4], [0, 2]], 1)
    [array([[1.  , 0.5 ],
           [0.  , 0.25]])]
    """
    height = real_number(level, "level")
    with TableCall("find_contours", image, keywords, window=(2, "a contour")) as call:
        if call.ndim != 2:
            raise ValueError(f"find_contours takes planes, not images of {call.ndim} axes")
        call.check_unpacked()
        pixels, valid = call.masked[:2]
        floats = substituted(converted(pixels, fractional_type(pixels.dtype)), valid, math.nan)
        plane, (rows, columns) = call.once(call.plain(floats if valid else pixels)), call.sides
        corners: list[Any] = [
            plane[..., y : rows - 1 + y, x : columns - 1 + x] for y, x in _CORNERS.tolist()
        ]
        above, below = (functools.reduce(e, corners).astype(F64) for e in (np.maximum, np.minimum))
        places, _, values = call.listed(
            "squares on contours", (above > height) & (below <= height), *corners
        )
    images, *cells = np.unravel_index(
        places, [max(n, 1) for n in (math.prod(call.batch), rows - 1, columns - 1)]
    )
    lines: list[list[Any]] = [[] for _ in range(math.prod(call.batch))]
    for first, line in _lines(
        images * (rows + 1), np.column_stack(cells), np.array(values, F64).T, height, columns
    ):
        lines[images[first]].append(line)
    return _nested(lines, call.batch)


def _nested(items: list[Any], shape: Shape) -> list[Any]:
    if not shape:
        return items[0]  # type: ignore[no-any-return]
    size = math.prod(shape[1:])
    return [_nested(items[i * size : (i + 1) * size], shape[1:]) for i in range(shape[0])]


def _lines(
    tops: Column, cells: Column, values: Column, level: float, width: int
) -> Iterator[tuple[int, Any]]:
    """Yield each line with the first square that it crosses, in the order of those."""
    is_high = values > level
    squares, starts = np.nonzero(is_high & ~np.roll(is_high, -1, 1))
    ends = starts - 1  # a segment goes back around the high corners that it cuts off
    for _ in range(2):
        ends = ends - is_high[squares, ends % 4]

    def crossing(sides: Column) -> tuple[Column, Column]:
        """Return a number for the side of the grid at each segment's end, and the point on it."""
        first, second = np.array([0, 1, 3, 0])[sides], np.array([1, 2, 2, 3])[sides]
        low, high, start = (
            values[squares, first],
            values[squares, second],
            cells[squares] + _CORNERS[first],
        )
        with np.errstate(invalid="ignore"):
            share = np.nan_to_num((level - low) / (high - low), nan=1)
        point = start + share[:, None] * (_CORNERS[second] - _CORNERS[first])
        return 2 * ((tops[squares] + start[:, 0]) * width + start[:, 1]) + sides % 2, point

    (sources, heads), (targets, tails) = crossing(starts), crossing(ends % 4)
    rows, is_there = find(sources[order := np.argsort(sources)], targets)
    successors = np.where(is_there, order.take(rows, mode="clip") if len(order) else 0, -1)
    for chain in sorted(chains(successors), key=min):
        at = chain.index(max(chain)) + 1 if successors[chain[-1]] >= 0 else 0  # where a ring closes
        points = np.vstack([heads[chain[at:] + chain[:at]], tails[chain[at - 1]]])
        if len(points := points[run_starts([*points.T])]) > 1:
            yield int(squares[min(chain)]), points
