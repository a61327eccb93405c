"""The accessor, which has a method for each function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import xarray

import vicinal as vc
from vicinal._api.catalogue import (
    FEATURES,
    FILTERS,
    OBJECTS,
    RESAMPLINGS,
    TABLES,
    THRESHOLDS,
    TONES,
)


class VicinalAccessor:
    """Each function is a method: `array.vicinal.gaussian(2)` is `vc.gaussian(array, 2)`."""

    def __init__(self, array: xarray.DataArray) -> None:
        self._array = array

    def lazy(self, **keywords: Any) -> vc.LazyImage:
        """Return a lazy image, to chain or to save. It takes the keywords of `vicinal.lazy`."""
        return vc.lazy(self._array, **keywords)

    def stencil(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """Call a function that `vicinal.stencil` has made, with this array first."""
        return function(self._array, *arguments, **keywords)


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: VicinalAccessor, *arguments: Any, **keywords: Any) -> Any:
        return function(self._array, *arguments, **keywords)

    method.__name__ = function.__name__
    method.__doc__ = f"Call `vicinal.{function.__name__}` with this array first."
    return method


for _name in (
    *FILTERS,
    *FEATURES,
    *TONES,
    *RESAMPLINGS,
    *OBJECTS,
    *THRESHOLDS,
    "threshold_multiotsu",
    "subtract",
    "find_shift",
    *TABLES,
    "histogram",
):
    setattr(VicinalAccessor, _name, _method(getattr(vc, _name)))
