"""The median, and any other place in the order of a window's pixels."""

from __future__ import annotations

import functools
from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.checks import real_number, whole_number
from vicinal._api.filter import Filter, takes_footprint
from vicinal._api.filters.elements import element_of
from vicinal._api.keywords import Call, WindowKeywords
from vicinal._ops.graph import Expr
from vicinal._ops.limits import check_cells
from vicinal._ops.ranks import Rank

_Choice: TypeAlias = tuple[int, Fraction, int]  # the index, share and offset of a `Rank`


@takes_footprint
def rank(
    image: ArrayLike, footprint: ArrayLike, rank: int, **keywords: Unpack[WindowKeywords]
) -> Any:
    """Sort the pixels under a footprint, and take one of them.

    A NaN in the window gives NaN, and −0 is below +0. `mode` is "reflect" unless given.

    Parameters
    ----------
    image
        The image to filter.
    footprint
        The size of a box, as one number or one for each filter axis, or an array whose non-zero
        cells count, such as `disk(3)`.
    rank
        The place in that order: 0 is the least, and −1 the greatest. Where pixels are missing, it
        counts among the valid ones, and stops at the last.

    Returns
    -------
    image
        The result has the input's shape and type.

    Examples
    --------
    >>> vc.rank(np.uint8([5, 3, 8, 9, 7]), 5, -2)
    array([5, 8, 8, 8, 9], dtype=uint8)
    """
    return _RANK(image, (footprint, rank), keywords)


@takes_footprint
def percentile(
    image: ArrayLike, footprint: ArrayLike, q: float, **keywords: Unpack[WindowKeywords]
) -> Any:
    """Take a percentile of the pixels under a footprint.

    Of n cells, it is the one of `rank` min(⌊n·q/100⌋, n − 1). `mode` is "reflect" unless given.

    Parameters
    ----------
    image
        The image to filter.
    footprint
        The size of a box, as one number or one for each filter axis, or an array whose non-zero
        cells count, such as `disk(3)`.
    q
        The percentile, from 0 to 100.

    Returns
    -------
    image
        The result has the input's shape and type.

    Examples
    --------
    >>> vc.percentile(np.uint8([5, 3, 8, 9, 7]), 5, 25)
    array([3, 5, 5, 7, 7], dtype=uint8)
    """
    return _PERCENTILE(image, (footprint, q), keywords)


@takes_footprint
def median(image: ArrayLike, footprint: ArrayLike, **keywords: Unpack[WindowKeywords]) -> Any:
    """Take the median under a footprint, which removes specks and keeps edges.

    Of an even number of cells, it is the upper of the middle two. `mode` is "reflect" unless given.

    Parameters
    ----------
    image
        The image to filter.
    footprint
        The size of a box, as one number or one for each filter axis, or an array whose non-zero
        cells count, such as `disk(3)`.

    Returns
    -------
    image
        The exact medians, in the input's type. Missing pixels are left out.

    Examples
    --------
    >>> vc.median(np.uint8([4, 4, 255, 5, 0, 6]), 3)
    array([4, 4, 5, 5, 5, 6], dtype=uint8)
    """
    return _MEDIAN(image, (footprint, 50), keywords)


def _given_rank(given: Any, count: int) -> _Choice:
    if not -count <= (index := whole_number(given, "rank")) < count:
        raise ValueError(
            f"rank must be from {-count:,} to {count - 1:,} for a footprint of {count:,} cells, "
            f"not {index}"
        )
    return index % count, Fraction(index < 0), index


def _rank_of_percentile(given: Any, count: int) -> _Choice:
    if not 0 <= (q := real_number(given, "q")) <= 100:
        raise ValueError(f"q must be from 0 to 100, not {given}")
    return min(int(count * q / 100), count - 1), Fraction(repr(q)) / 100, 0


def _ranked(
    call: Call, footprint: Any, which: Any, *, choose: Callable[[Any, int], _Choice]
) -> Expr:
    (element, _), image = element_of(call, footprint, "reflect"), call.image
    check_cells(element.window.shape, "footprint")
    choice = choose(which, int(np.count_nonzero(element.footprint.cells)))
    return Rank(call.dtype(image.dtype), element, *choice)(image)


_RANK = Filter("rank", "footprint", functools.partial(_ranked, choose=_given_rank))
_PERCENTILE, _MEDIAN = (
    Filter(name, "footprint", functools.partial(_ranked, choose=_rank_of_percentile))
    for name in ("percentile", "median")
)
