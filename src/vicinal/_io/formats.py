"""The formats, by their suffixes. Each one's code is found by name, and imported on first use."""

from __future__ import annotations

import os
import pkgutil
from pathlib import Path
from typing import Any, NamedTuple

from vicinal._forks import without_forks
from vicinal._io.urls import Location, Url


class Format(NamedTuple):
    name: str
    reader: str
    writer: str = ""
    has_members: bool = False  # a path may go on into the file, as a.h5/name does
    takes_urls: bool = False  # or else a file is downloaded first


TIFF = Format("TIFF", "tiff:read", "tiff:TiffWriter", takes_urls=True)
ZARR = Format("Zarr", "zarrs:read", "zarrs:ZarrWriter", takes_urls=True)
_GDAL = Format("a raster of GDAL's", "rasters:read")
_OTHER = Format("an image", "microscopes:read_any")
_SUFFIXES = {
    Format("PNG", "photos:read_png", "photos:PngWriter"): "png",
    Format("JPEG", "photos:read_jpeg", "photos:JpegWriter"): "jpg jpeg",
    TIFF: "tif tiff",
    Format("NPY", "npy:read", "npy:NpyWriter"): "npy",
    ZARR: "zarr",
    Format("NIfTI", "nifti:read", "nifti:NiftiWriter"): "nii nii.gz",
    TIFF._replace(writer=""): (
        "avs bif btf eer gel lsm ndpi pcoraw ptif ptiff qpi qptiff scn seq stk svs tf2 tf8 zif"
    ),
    Format("OME's companion file", "tiff:read_set"): "companion.ome",
    Format("MRC", "mrc:read"): "mrc mrcs map rec st ali mrc.gz map.gz",
    Format("HDF5", "hdf5:read", has_members=True): "h5 hdf5 he5",
    Format("NetCDF", "netcdf:read", has_members=True): "nc nc4",
    Format("a microscope's file", "microscopes:read"): "czi nd2 lif",
    _GDAL: "vrt jp2 j2k img asc hgt dem bmp gif webp",
}
_FORMATS = {f".{suffix}": each for each, own in _SUFFIXES.items() for suffix in own.split()}


@without_forks()
def loaded(name: str) -> Any:
    try:
        return pkgutil.resolve_name(f"{__package__}.{name}")
    except ModuleNotFoundError as error:  # Windows on Arm goes without Zarr
        raise ValueError(f"this format needs a package: pip install {error.name}") from error


def _by_suffix(name: str) -> Format | None:
    parts = name.lower().split(".")[1:]
    return next(filter(None, (_FORMATS.get(".".join(["", *parts[-n:]])) for n in (2, 1))), None)


def zarr_header(path: Path) -> Path | None:
    """Return the file that makes a folder a Zarr, if it is one."""
    return next(
        filter(os.path.isfile, (path / n for n in ("zarr.json", ".zarray", ".zgroup"))), None
    )


def is_image(path: Path) -> bool:
    """Whether a path's name, or a folder's header, shows it to be an image."""
    if path.is_dir():
        return bool(zarr_header(path)) or path.suffix.lower() == ".zarr"
    return _by_suffix(path.name) is not None


def is_writable(path: Path) -> bool:
    return path.is_dir() or bool((found := _by_suffix(path.name)) and found.writer)


def format_of(path: Path) -> Format:
    """Return the format in which a path is written."""
    if path.is_dir():
        if not zarr_header(path):
            raise ValueError(f"{path} is a folder, not an image file or a Zarr")
        return ZARR
    if (found := _by_suffix(path.name)) and found.writer:
        return found
    # A new array of a group, or new labels of an image.
    if zarr_header(path.parent.parent if path.parent.name == "labels" else path.parent):
        return ZARR
    listed = ", ".join(suffix for suffix, each in _FORMATS.items() if each.writer)
    raise ValueError(f"{path} must end in one of {listed}")


def found_at(location: Location) -> tuple[Location, Format, str]:
    """Return the file that a location names, its format, and the name of any array within it."""
    file, names = location, list[str]()
    for _ in str(location).replace(os.sep, "/").split("/")[3 * isinstance(location, Url) :]:
        found = _by_suffix(file.name)
        if found == ZARR and isinstance(file, Url):
            return location, ZARR, ""
        if found and found.has_members and (isinstance(file, Url) or file.is_file()):
            return file, found, "/".join(names)
        file, names = file.parent, [file.name, *names]
    if isinstance(location, Path) and location.is_dir():
        return location, format_of(location), ""
    return location, _by_suffix(location.name) or _OTHER, ""
