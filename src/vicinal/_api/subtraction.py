"""Subtraction that saturates."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.compiled import compiled
from vicinal._api.operators import operate


def subtract(a: ArrayLike, b: ArrayLike, *, out: Any = None) -> Any:
    """a − b, saturated to the type of the operands. It is how to take a background away.

    The two broadcast, and the result has NumPy's common type. It is lazy if either of them is.

    >>> vc.subtract(np.uint8([5, 20]), np.uint8([9, 9]))
    array([ 0, 11], dtype=uint8)
    """
    a, b = (np.asarray(each) if isinstance(each, list | tuple) else each for each in (a, b))
    return _subtract(a, b, out=out)


@compiled
def _subtract(a: Any, b: Any) -> Any:
    return operate("difference", (a, b))
