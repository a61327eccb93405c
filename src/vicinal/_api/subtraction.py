"""Subtraction that saturates."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.compiled import compiled
from vicinal._api.operators import operate


def subtract(a: ArrayLike, b: ArrayLike, *, out: Any = None) -> Any:
    """Take one image from another without wrapping, as for a background.

    Parameters
    ----------
    a
        The image.
    b
        An image or a number to take away. The two broadcast.
    out
        An array to write the result to.

    Returns
    -------
    image
        The difference, saturated to NumPy's common type of the two. It is lazy if either of them
        is.

    Examples
    --------
    >>> vc.subtract(np.uint8([5, 20]), np.uint8([9, 9]))
    array([ 0, 11], dtype=uint8)
    """
    a, b = (np.asarray(each) if isinstance(each, list | tuple) else each for each in (a, b))
    return _subtract(a, b, out=out)


@compiled
def _subtract(a: Any, b: Any) -> Any:
    return operate("difference", (a, b))
