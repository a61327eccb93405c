"""Compiled functions: a function of arrays, traced once with lazy images and then run fused."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from vicinal._api.compiled import Compiled
from vicinal._interop.devices import DeviceLike, name_of


def jit(function: Callable[..., Any] | None = None, /, *, device: DeviceLike | None = None) -> Any:
    """Turn a function of arrays into one fused program. It also serves as a decorator.

    The function runs once with lazy images in place of its arrays, for each combination of their
    shapes and types. Later calls run none of it, even with a new sigma or level, unless it branches
    on that number or something that it captures has changed.

    Parameters
    ----------
    function
        A function that returns an image, or a tuple of images.
    device
        Where to run, such as "cpu" or "cuda". By default Vicinal chooses.

    Returns
    -------
    callable
        The compiled function. It also takes `out=`, with an array for each result.

    Examples
    --------
    >>> @vc.jit
    ... def edges(image, level):
    ...     slope = abs(vc.sobel(image, 0))
    ...     return slope, slope > level
    >>> edges(np.float32([0, 1, 5, 5]), 3)
    (array([1., 5., 4., 0.], dtype=float32), array([False,  True,  True, False]))
    """
    if function is None:
        return functools.partial(jit, device=device)
    if not callable(function):
        raise TypeError(f"jit takes a function, not {type(function).__name__}")
    return Compiled(function, None if device is None else name_of(device)).as_function()
