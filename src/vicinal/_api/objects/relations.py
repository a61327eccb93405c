"""Tables of the objects that overlap in two images, and of those that touch in one."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.arguments import as_image
from vicinal._api.objects.call import ObjectCall
from vicinal._api.objects.distances import Spacing
from vicinal._api.objects.tables import (
    ENDS,
    STARTS,
    Column,
    Columns,
    TableCall,
    TableKeywords,
    run_ends,
)
from vicinal._compiler.ir import I64, U64, Type
from vicinal._kernels.blocks.tables import (
    Table,
    run_starts,
    summed,
)
from vicinal._kernels.listing import MARK_BITS

_SIGN = np.int64(-(2**63))


def overlaps(
    a: ArrayLike, b: ArrayLike, *, spacing: Spacing = None, **keywords: Unpack[TableKeywords]
) -> Columns:
    """List the pairs of objects that share pixels, such as spots and the cells that hold them.

    Parameters
    ----------
    a, b
        Two images of labels on one grid.
    spacing
        The size of a pixel, as for `measure`.

    Returns
    -------
    dict
        The columns `a`, `b` and `area`, sorted, and without the background.

    Examples
    --------
    >>> vc.overlaps([1, 1, 1, 2, 2], [0, 7, 7, 7, 0])
    {'a': array([1, 2]), 'b': array([7, 7]), 'area': array([2., 1.])}
    """
    call = TableCall("overlaps", a, keywords)
    other = call.beside(as_image(b, "b"), "b")
    second = ObjectCall("overlaps", other, {"axes": call.axes}, TableKeywords).whole_labels()
    images, (steps, unit) = (
        [call.labels(), call.plain(second)],
        call.sizes(spacing, other._metadata),
    )
    marks = run_ends(call, *images)
    types = [each.dtype for each in images]
    table = call.totalled(
        "pairs", functools.partial(_run_lengths, call.pixels, types), marks, *images
    )
    return _pairs(call, table, types, table[:, -1] * math.prod(steps), unit)


def _in_order(bits: Column, type: Type) -> Column:
    """Return listed labels as int64, in their own order."""
    return bits ^ _SIGN if type == U64 else bits.astype(type).astype(I64)


def _run_lengths(pixels: int, types: Sequence[Type], listed: Table) -> Table:
    """Return rows that add up to each pair's pixels, even if blocks cut its runs."""
    places, marks = listed[:, 0] >> MARK_BITS, listed[:, 0]
    lengths = (places + 1) * (marks & ENDS > 0) - places * (marks & STARTS > 0)
    return np.stack([places // pixels, *map(_in_order, listed.T[1:], types), lengths]).T


def _pairs(
    call: TableCall, table: Table, types: Sequence[Type], areas: Column, unit: str | None
) -> Columns:
    a, b = (
        (e ^ _SIGN).view(U64) if t == U64 else e.copy()
        for e, t in zip(table.T[1:3], types, strict=True)
    )
    return call.columns(table[:, 0], {"a": a, "b": b, "area": areas}, unit)


def contacts(
    labels: ArrayLike, *, spacing: Spacing = None, **keywords: Unpack[TableKeywords]
) -> Columns:
    """List the pairs of objects that touch at a face of a pixel.

    Parameters
    ----------
    labels
        An image of integers. To find objects that are only near, apply `expand_labels` first.
    spacing
        The size of a pixel, as for `measure`.

    Returns
    -------
    dict
        The columns `a`, `b` and `area`, sorted, with `a < b`. The area is that of the shared faces,
        so in a plane it is a length.

    Examples
    --------
    >>> vc.contacts([[1, 1, 0], [2, 2, 3]])
    {'a': array([1, 2]), 'b': array([2, 3]), 'area': array([2., 1.])}
    """
    with TableCall("contacts", labels, keywords) as call:
        image, (steps, unit), tables = call.once(call.labels()), call.sizes(spacing), []
        for index, axis in enumerate(call.last_axes):
            a, b = (image[*[slice(None)] * axis, part] for part in (slice(-1), slice(1, None)))
            pixels = max(math.prod(a.shape[-call.ndim :]), 1)
            count = functools.partial(_faces, pixels, image.dtype, index)
            tables.append(call.totalled("pairs", count, (a != b) & (a != 0) & (b != 0), a, b))
    table = summed(tables)
    starts, faces = run_starts([*table.T[:3]]), math.prod(steps) / np.array(steps)
    areas = np.add.reduceat(table[:, -1] * faces[table[:, 3]], starts)
    return _pairs(call, table[starts], [image.dtype] * 2, areas, unit)


def _faces(pixels: int, type: Type, axis: int, listed: Table) -> Table:
    (a, b), ones = (_in_order(each, type) for each in listed.T[1:]), np.ones(len(listed), I64)
    images = (listed[:, 0] >> MARK_BITS) // pixels
    return np.stack([images, np.minimum(a, b), np.maximum(a, b), ones * axis, ones]).T
