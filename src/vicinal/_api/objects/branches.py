"""The branches of a skeleton, between its ends and its junctions."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.objects.distances import Spacing
from vicinal._api.objects.tables import (
    Column,
    Columns,
    TableCall,
    TableKeywords,
    neighbours_in,
    offsets_around,
)
from vicinal._compiler.ir import F64, I64
from vicinal._ir.regions import Shape
from vicinal._kernels.blocks.tables import (
    Table,
    joined,
    order_by,
    roots_in,
)
from vicinal._ops.objects import solid_pixels

_KINDS = np.array(["end-end", "junction-end", "junction-junction", "cycle", "point"])


def branches(
    skeleton: ArrayLike, *, spacing: Spacing = None, **keywords: Unpack[TableKeywords]
) -> Columns:
    """List the branches of a skeleton, with their ends and their lengths.

    Two pixels that touch at a corner are joined only if no third lies between them. An *end* is
    then joined to one pixel, and a *junction* to three or more.

    Parameters
    ----------
    skeleton
        A mask of thin lines, as `skeletonize` gives.
    spacing
        The size of a pixel, as for `measure`.

    Returns
    -------
    dict
        `skeleton` is the number that `label` gives the branch's object at full connectivity.
        `start-0`, `end-0` and so on are indices. `kind` is "end-end", "junction-end",
        "junction-junction", "cycle" for a ring without a junction, or "point" for a lone pixel.
        `length` goes from centre to centre.

    Examples
    --------
    >>> table = vc.branches([[1, 1, 1, 1], [0, 1, 0, 0]])
    >>> table["length"], str(table["kind"][0])
    (array([1., 2., 1.]), 'junction-end')
    """
    call = TableCall("branches", skeleton, keywords)
    call.require_one_channel()
    (steps, unit), mask = call.sizes(spacing), call.plain(solid_pixels(call.masked))
    places = call.listed("pixels of a skeleton", mask).places
    links, lengths = _links(places, call.sides, steps)
    degrees = np.bincount(links.ravel(), minlength=len(places))
    (lone,) = np.nonzero(degrees == 0)
    links, lengths = (
        np.vstack([links, np.column_stack([lone, lone])]),
        np.append(lengths, 0.0 * lone),
    )
    # Two links belong to one branch if they meet at a pixel that has no others.
    pixels = links.ravel()
    (inner,) = np.nonzero(degrees[pixels] == 2)
    meeting = (inner[order_by([pixels[inner]])] // 2).reshape(-1, 2)
    _, firsts, owners = np.unique(
        roots_in(joined([meeting]), np.arange(len(links))), return_index=True, return_inverse=True
    )
    starts, ends, is_outer = (
        np.full(len(firsts), len(places)),
        np.full(len(firsts), -1),
        degrees[pixels] != 2,
    )
    np.minimum.at(starts, owners.repeat(2), np.where(is_outer, pixels, len(places)))
    np.maximum.at(ends, owners.repeat(2), np.where(is_outer, pixels, -1))
    if (is_cycle := ends < 0).any():
        least = np.full(len(firsts), len(places))
        np.minimum.at(least, owners, links[:, 0])
        starts[is_cycle] = ends[is_cycle] = least[is_cycle]
    kinds = np.select(
        [is_cycle, degrees[starts] == 0],
        [3, 4],
        np.add(degrees[starts] > 2, degrees[ends] > 2, dtype=int),
    )
    order, images = order_by([starts, ends]), places // call.pixels
    roots = roots_in(joined([links]), np.arange(len(places)))
    numbers = np.cumsum(roots == np.arange(len(places)))
    numbers = numbers[roots] - numbers[np.searchsorted(images, images)] + 1
    starts, ends = starts[order], ends[order]
    own = (
        {"skeleton": numbers[starts]}
        | call.positions("start", places[starts])
        | call.positions("end", places[ends])
    )
    own |= {"kind": _KINDS[kinds[order]], "length": np.bincount(owners, lengths)[order].astype(F64)}
    return call.columns(images[starts], own, unit)


def _links(places: Column, sides: Shape, steps: Sequence[float]) -> tuple[Table, Column]:
    """Return the pairs of rows that are joined, and the distance between each."""
    offsets = offsets_around(len(sides)) if len(places) else []
    near = {offset: neighbours_in(places, sides, offset) for offset in offsets}
    links, lengths = [np.empty((0, 2), I64)], [np.empty(0)]
    for offset in offsets[len(offsets) // 2 :]:
        between = {*itertools.product(*({0, step} for step in offset))} & near.keys() - {offset}
        (rows,) = np.nonzero(
            functools.reduce(np.logical_and, (near[e] < 0 for e in between), near[offset] >= 0)
        )
        links.append(np.column_stack([rows, near[offset][rows]]))
        lengths.append(np.full(len(rows), math.hypot(*np.multiply(offset, steps))))
    return np.concatenate(links), np.concatenate(lengths)
