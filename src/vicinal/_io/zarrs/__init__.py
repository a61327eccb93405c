"""Zarr 2 and 3, as xarray and OME-Zarr have them too."""

from vicinal._io.zarrs.reading import read
from vicinal._io.zarrs.writing import ZarrWriter

__all__ = ["ZarrWriter", "read"]
