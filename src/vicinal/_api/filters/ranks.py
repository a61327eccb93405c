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
    """The pixel of this rank in the footprint: 0 is the least, and −1 the greatest.

    `footprint` is a size or an array, as for `erode`. The result is exact. A NaN in the window
    gives NaN, and −0 is below +0. Takes the shared keywords; `mode` is "reflect" unless given.
    Where pixels are missing, the rank counts among the valid ones, and stops at the last.

    >>> vc.rank(np.uint8([5, 3, 8, 9, 7]), 5, -2)
    array([5, 8, 8, 8, 9], dtype=uint8)
    """
    return _RANK(image, (footprint, rank), keywords)


@takes_footprint
def percentile(
    image: ArrayLike, footprint: ArrayLike, q: float, **keywords: Unpack[WindowKeywords]
) -> Any:
    """`rank` min(⌊n·q/100⌋, n − 1) of the footprint's n cells, for `q` from 0 to 100.

    >>> vc.percentile(np.uint8([5, 3, 8, 9, 7]), 5, 25)
    array([3, 5, 5, 7, 7], dtype=uint8)
    """
    return _PERCENTILE(image, (footprint, q), keywords)


@takes_footprint
def median(image: ArrayLike, footprint: ArrayLike, **keywords: Unpack[WindowKeywords]) -> Any:
    """`rank` ⌊n/2⌋ of the footprint's n cells: of an even number, the upper of the middle two.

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
