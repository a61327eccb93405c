"""The accessor, which has a method for each function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import numpy as np
import xarray

from vicinal._api.catalogue import FEATURES, FILTERS, OBJECTS, THRESHOLDS
from vicinal._api.keywords import Call
from vicinal._api.lazy import LazyImage
from vicinal._api.objects.histogram import histogram
from vicinal._api.objects.measure import measure
from vicinal._api.subtraction import subtract
from vicinal.xarray._arrays import from_xarray, values_of

_SPACE = {"x", "y", "z", "lon", "lat", "longitude", "latitude"}
_PACKING = "dtype", "scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned"


class VicinalAccessor:
    """Each filter is a method, which gives a `DataArray`. Dask inside it stays lazy.

    NaN is missing, and so is a `_FillValue`. Axes go by their names. By default they are those
    named x, y, z, lon, lat, longitude or latitude, in any letter case, or else all.
    """

    def __init__(self, array: xarray.DataArray) -> None:
        self._array = array

    def lazy(self) -> LazyImage:
        """A lazy image with its metadata and its missing pixels, to chain or to save."""
        return from_xarray(self._array)

    def subtract(self, other: Any) -> xarray.DataArray:
        """As `vicinal.subtract`."""
        return self._like(subtract(self.lazy(), self._beside(other, "other")), self._array)

    def stencil(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """Call a function that `vicinal.stencil` has made, with this array first."""
        self._name_axes(image := self.lazy(), keywords)
        others = (self._beside(each, "an argument") for each in arguments)
        result = function(image, *others, **keywords)
        if isinstance(result, tuple):
            return tuple(self._like(each, self._array, keywords) for each in result)
        return self._like(result, self._array, keywords)

    def _index(self, name: Any, argument: str) -> Any:
        if not isinstance(name, str):
            return name
        if name not in self._array.dims:
            raise ValueError(
                f"{argument} names {name!r}, but the dimensions are {self._array.dims}"
            )
        return self._array.dims.index(name)

    def _axes(self, given: Any, channel_axis: int | None) -> Any:
        dims = self._array.dims
        if given is None:
            others = [i for i in range(len(dims)) if channel_axis not in (i, i - len(dims))]
            return tuple(i for i in others if str(dims[i]).lower() in _SPACE) or tuple(others)
        if isinstance(given, str) and (given in dims or not {*given} <= {*dims}):
            given = [given]
        return (
            tuple(self._index(name, "axes") for name in given)
            if isinstance(given, Sequence)
            else given
        )

    def _aligned(self, other: xarray.DataArray, name: str) -> xarray.DataArray:
        """With our dimensions, in our order. Those that it lacks have a length of 1."""
        dims = self._array.dims
        if extra := {*other.dims} - {*dims}:
            raise ValueError(f"{name} has the dimension {extra.pop()!r}, which is not among {dims}")
        xarray.align(self._array, other, join="exact", copy=False)
        return other.expand_dims([dim for dim in dims if dim not in other.dims]).transpose(*dims)

    def _beside(self, value: Any, name: str) -> Any:
        """A further image of a call, as a lazy one."""
        return (
            from_xarray(self._aligned(value, name))
            if isinstance(value, xarray.DataArray)
            else value
        )

    def _name_axes(self, image: LazyImage, keywords: Any) -> None:
        """`keywords` gets the axes as numbers, and a mask along them."""
        channel_axis = self._index(keywords.get("channel_axis"), "channel_axis")
        keywords["channel_axis"] = channel_axis
        if keywords.get("premultiply"):
            channel_axis = Call(image._expr, keywords, image._metadata).channel_axis
        keywords["axes"] = self._axes(keywords.get("axes"), channel_axis)
        if isinstance(mask := keywords.get("mask"), xarray.DataArray):
            keywords["mask"] = self._aligned(mask, "mask").data

    def _call(self, function: Callable[..., Any], arguments: Sequence[Any], keywords: Any) -> Any:
        self._name_axes(image := self.lazy(), keywords)
        bound = inspect.signature(function).bind(image, *arguments, **keywords)
        for name, value in bound.arguments.items():
            bound.arguments[name] = (
                self._index(value, name) if name == "axis" else self._beside(value, name)
            )
        return function(*bound.args, **bound.kwargs)

    def _for_each_image(self, numbers: LazyImage, axes: Sequence[int]) -> xarray.DataArray:
        """Without the dimensions that one image has."""
        array = self._array.isel(
            {self._array.dims[axis]: 0 for axis in np.atleast_1d(axes)}, drop=True
        )
        index = tuple(slice(None) if dim in array.dims else 0 for dim in self._array.dims)
        numbers = numbers[index] if numbers.shape else numbers
        return xarray.DataArray(numbers.compute(), array.coords, array.dims, array.name)

    def _threshold(self, function: Callable[..., Any], **keywords: Any) -> xarray.DataArray:
        return self._for_each_image(self._call(function, (), keywords), keywords["axes"])

    def _objects(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        result = self._call(function, arguments, keywords)
        if not isinstance(result, tuple):
            return self._like(result, self._array, keywords)
        first = self._like(result[0], self._array, keywords)
        if keywords.get("return_count"):
            return first, self._for_each_image(result[1], keywords["axes"])
        return first, xarray.DataArray(result[1].compute(), first.coords, ("axis", *first.dims))

    def measure(self, image: Any = None, **keywords: Any) -> dict[str, Any]:
        """As `vicinal.measure`, of the labels that this array holds."""
        table: dict[str, Any] = self._call(measure, (image,), keywords)
        return table

    def histogram(self, *arguments: Any, **keywords: Any) -> Any:
        """As `vicinal.histogram`."""
        if keywords.get("axes") is None and keywords.get("channel_axis") is None:
            mask = keywords.get("mask")
            return histogram(
                self.lazy(), *arguments, **keywords | {"mask": self._beside(mask, "mask")}
            )
        return self._call(histogram, arguments, keywords)

    def _filter(
        self, function: Callable[..., Any], *arguments: Any, **keywords: Any
    ) -> xarray.DataArray:
        array, result = self._array, self._call(function, arguments, keywords)
        if result.ndim > array.ndim:
            roi = keywords.get("roi", ())
            keywords["roi"] = slice(None), *(roi if isinstance(roi, tuple) else [roi or ...])
            return self._like(result, array.expand_dims(eigenvalue=len(result)), keywords)
        if keywords.get("pad"):  # the corners of the pixels have no coordinates
            grown = {array.dims[axis] for axis in Call(result._expr, keywords).axes(None)}
            return self._like(
                result,
                array.drop_vars([n for n, c in array.coords.items() if grown & {*c.dims}]),
                keywords,
                grown,
            )
        return self._like(result, array, keywords)

    @staticmethod
    def _like(
        image: LazyImage,
        array: xarray.DataArray,
        keywords: Any = None,
        grown: Collection[Hashable] = (),
    ) -> xarray.DataArray:
        """With the dimensions and the coordinates of an array, or of its part that `roi` names."""
        shape = [n + (dim in grown) for dim, n in array.sizes.items()]
        box = Call(image._expr, keywords or {}).box(shape)
        parts = {
            dim: slice(s.start, s.stop)
            for dim, s in zip(array.dims, box, strict=True)
            if dim not in grown
        }
        data, attributes = values_of(image)
        result = xarray.DataArray(
            data, array.isel(parts).coords, array.dims, array.name, attributes
        )
        # How the input was packed into a file may not hold the result's values.
        is_unpacked = array.encoding.get("dtype", image.dtype) == image.dtype == array.dtype
        kept = ["grid_mapping", "coordinates", *_PACKING * is_unpacked]
        result.encoding = {name: array.encoding[name] for name in kept if name in array.encoding}
        return result


def _method(
    name: str, function: Callable[..., Any], call: Callable[..., Any]
) -> Callable[..., Any]:
    def method(self: VicinalAccessor, *arguments: Any, **keywords: Any) -> Any:
        return call(self, function, *arguments, **keywords)

    method.__name__, method.__doc__ = name, f"As `vicinal.{name}`."
    return method


for _functions, _call in (
    ({**FILTERS, **FEATURES}, VicinalAccessor._filter),
    (OBJECTS, VicinalAccessor._objects),
    (THRESHOLDS, VicinalAccessor._threshold),
):
    for _name, _function in _functions.items():
        setattr(VicinalAccessor, _name, _method(_name, _function, _call))
