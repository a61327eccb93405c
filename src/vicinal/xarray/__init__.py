"""Vicinal's filters as methods of xarray's `DataArray`: importing this adds `.vicinal` to it.

>>> import xarray as xr
>>> import vicinal.xarray
>>> depth = xr.DataArray([2.0, np.nan, 4.0, 6.0], dims="x", attrs={"units": "m"})
>>> depth.vicinal.box_mean(3, fill=True)
<xarray.DataArray (x: 4)> Size: 32B
array([2.        , 3.        , 5.        , 5.33333333])
Dimensions without coordinates: x
Attributes:
    units:    m
"""

from __future__ import annotations

try:
    import xarray
except ImportError as error:
    raise ImportError('this needs the extra xarray: pip install "vicinal[xarray]"') from error

from vicinal.xarray._accessor import VicinalAccessor

__all__ = ["VicinalAccessor"]

xarray.register_dataarray_accessor("vicinal")(VicinalAccessor)  # type: ignore[no-untyped-call]
