"""`where`, which chooses between images pixel by pixel."""

from __future__ import annotations

from typing import Any

from vicinal._api.data_arrays import on_data_arrays
from vicinal._api.lazy import as_lazy
from vicinal._api.operators import Operators, operate
from vicinal._api.torch_graph import in_torch_graph
from vicinal._interop.arrays import (
    is_compiling,
)
from vicinal._io import xarrays


def where(condition: Any, x: Any, y: Any) -> Any:
    """Choose between two images pixel by pixel, as `numpy.where` does.

    Parameters
    ----------
    condition
        A mask.
    x
        The image or the number to take where the condition holds.
    y
        The one to take elsewhere. All three broadcast.

    Returns
    -------
    image
        The result is lazy if any argument is.

    Examples
    --------
    >>> image = vc.lazy([1.0, np.nan, 3.0])
    >>> vc.where(np.isnan(image), 0, image).compute()
    array([1., 0., 3.])
    """
    operands = condition, x, y
    if is_compiling():
        return in_torch_graph(where, *operands)
    if any(isinstance(operand, Operators) for operand in operands):
        return operate("where", operands)
    if any(map(xarrays.is_data_array, operands)):
        return on_data_arrays(where, operands, {}, None)
    return operate("where", (as_lazy(condition), x, y)).compute()
