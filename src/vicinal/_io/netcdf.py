"""A variable of a NetCDF file, through xarray."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from vicinal._io import cf, xarrays
from vicinal._io.access import Contents, Reinterpreted, Selection, Sliced, StoredPixels
from vicinal._io.extras import library


def read(path: Path, selection: Selection) -> Contents:
    unwritten = library("netCDF4", "netcdf").default_fillvals
    *groups, name = selection.member.split("/")
    own = {"group": "/".join(groups) or None, "mask_and_scale": False, "decode_coords": "all"}
    with library("xarray", "netcdf").open_dataset(
        path, engine="netcdf4", cache=False, decode_timedelta=False, **own
    ) as file:
        shapes = {key: each.shape for key, each in file.data_vars.items()}
        array = file[selection._replace(member=name).of_members(shapes)]
        metadata = xarrays.metadata_of(array)
        size = sum(
            each.size * each.encoding["dtype"].itemsize
            for each in file.variables.values()
            if each.dtype.kind in "iuf"
        )
    with path.open("rb") as file:  # netCDF reads zeros past the end of a classic file
        if file.read(3) == b"CDF" and size > path.stat().st_size:
            raise ValueError("it is cut short")
    if array.dtype.itemsize > 1 and not {cf.FILL_VALUE, cf.UNSIGNED} & {*array.attrs}:
        values = *metadata.marks.values, unwritten[array.dtype.str[1:]]
        metadata = replace(metadata, marks=metadata.marks._replace(values=values))
    pixels: StoredPixels = Sliced(array.variable, array.encoding.get("chunksizes"))
    meant = cf.meant_type(pixels.dtype, array.attrs)
    return Contents(pixels if meant == pixels.dtype else Reinterpreted(pixels, meant), metadata)
