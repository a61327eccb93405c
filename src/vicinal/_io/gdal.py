"""What GeoTIFF adds to TIFF, through GDAL: the place on the ground, and what the bands mean.

GDAL reads those from the file and its sidecars. To write them, it is given an image of one pixel,
whose tags then go into ours. Pixels pass through it only for a COG, and where it alone knows
which are missing.
"""

from __future__ import annotations

import functools
import importlib
import io
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, Type
from vicinal._devices.host import thread_count
from vicinal._forks import without_forks
from vicinal._io.access import StoredPixels
from vicinal._io.metadata import Band, Marks, Metadata, Place
from vicinal._ir.regions import Box, Shape
from vicinal._records import frozen
from vicinal._runtime.storage import RegionSource

NEEDS_GDAL = 'that takes GDAL, which the extra geo installs: pip install "vicinal[geo]"'
_UNTRUE_TAGS = "STATISTICS_", "TIFFTAG_", "OVR_", "NODATA_VALUES"  # once the image has changed


def is_installed() -> bool:
    try:
        with without_forks():
            importlib.import_module("rasterio")
    except ImportError:
        return False
    return True


@contextmanager
def _session(**settings: Any) -> Iterator[Any]:
    with without_forks():
        import rasterio.shutil

    quiet = warnings.catch_warnings(
        action="ignore", category=rasterio.errors.NotGeoreferencedWarning
    )
    with quiet, rasterio.Env(**settings):
        yield rasterio


def _tags(tags: dict[str, str]) -> dict[str, str]:
    return {name: text for name, text in tags.items() if not name.startswith(_UNTRUE_TAGS)}


class Dataset(NamedTuple):
    """What GDAL is to open, with the arguments of `rasterio.open`."""

    name: str | Path
    options: Mapping[str, Any]

    @contextmanager
    def opened(self, **settings: Any) -> Iterator[Any]:
        with _session(**settings) as rasterio, rasterio.open(self.name, **self.options) as file:
            yield file


def tiff_page(path: Path, page: int) -> Dataset:
    return Dataset(f"GTIFF_DIR:{page + 1}:{path}" if page else path, {"driver": "GTiff"})


def on_ground(step: float, crs: Any) -> tuple[float, str | None, bool]:
    """Return the arguments of `Axis.measured` for a step in a CRS. Degrees are no length."""
    if not crs or not is_installed():
        return step, None, True
    with _session() as rasterio:
        try:
            name, metres = rasterio.CRS.from_user_input(crs).linear_units_factor
        except rasterio.errors.CRSError:  # it is not projected
            return step, None, True
    return (step, name, False) if name in ("metre", "foot") else (step * metres, "m", False)


@functools.lru_cache(maxsize=16)
def is_same_crs(first: str | None, second: str | None) -> bool:
    """Whether two texts are one CRS, which only GDAL can tell if they differ."""
    if first == second or not (first and second and is_installed()):
        return first == second
    with _session() as rasterio:
        return bool(rasterio.CRS.from_wkt(first) == rasterio.CRS.from_wkt(second))


def name_of_crs(text: str) -> str:
    """Return a CRS as GeoJSON names it: by its authority, or else as its whole text."""
    with _session() as rasterio:
        found = rasterio.CRS.from_wkt(text).to_authority(confidence_threshold=100)
    return f"urn:ogc:def:crs:{found[0]}::{found[1]}" if found else text


def reprojected(source: str, target: str, x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
    """Return points in another CRS. Those that have no place there become infinite."""
    with _session(OGR_ENABLE_PARTIAL_REPROJECTION="YES") as rasterio:
        transform = importlib.import_module("rasterio.warp").transform
        try:
            return np.array(transform(source, target, x, y))
        except rasterio._err.CPLE_BaseError as error:
            raise ValueError(f"GDAL cannot take one CRS to the other: {error}") from error


@frozen
class Raster(StoredPixels):
    """A dataset as GDAL decodes it, or with the type bool, which of its pixels GDAL calls valid."""

    dataset: Dataset
    roles: str
    shape: Shape
    chunk_shape: Shape
    dtype: Type

    @classmethod
    def like(cls, dataset: Dataset, pixels: RegionSource, roles: str, *, is_mask: bool) -> Raster:
        return cls(
            dataset, roles, pixels.shape, pixels.chunk_shape, BOOL if is_mask else pixels.dtype
        )

    def read(self, box: Box, into: NDArray[Any]) -> None:
        order = [self.roles.index(role) for role in "SYX" if role in self.roles]
        *bands, rows, columns = (box[axis] for axis in order)
        indexes = [band + 1 for band in bands[0]] if bands else 1
        window = (rows.start, rows.stop), (columns.start, columns.stop)
        with self.dataset.opened(GDAL_NUM_THREADS=str(thread_count())) as file:
            if self.dtype == BOOL:
                into.transpose(order)[...] = file.read_masks(indexes, window=window)
            else:
                file.read(indexes, window=window, out=into.transpose(order))


def described(metadata: Metadata, dataset: Dataset, band_axis: int | None) -> Metadata:
    """Return the metadata with all that GDAL knows of a dataset."""
    with dataset.opened() as file:
        (points, points_crs), rpcs = file.gcps, file.rpcs
        transform = None if file.transform.is_identity else file.transform[:6]
        crs = file.crs or points_crs
        controls = tuple((p.row, p.col, p.x, p.y, p.z) for p in points)
        place = Place(crs.to_wkt() if crs else None, transform, controls, rpcs and rpcs.to_dict())
        columns = file.descriptions, file.colorinterp, file.scales, file.offsets, file.units
        bands = [
            Band(
                name,
                colour.name,
                scale=scale,
                offset=offset,
                unit=unit or None,
                tags=(*_tags(file.tags(i)).items(),),
            )
            for i, (name, colour, scale, offset, unit) in enumerate(zip(*columns, strict=True), 1)
        ]
        if "NODATA_VALUES" in file.tags() or len({*map(repr, file.nodatavals)}) > 1:
            metadata = replace(metadata, nodata=None, marks=Marks(is_gdals=True))
        elif file.nodata is not None and (abs(file.nodata) < 2**53 or "float" in file.dtypes[0]):
            metadata = replace(metadata, nodata=file.nodata)  # else the tag has more digits
        metadata = replace(
            metadata, attributes=_tags(file.tags()), place=place if any(place) else None
        )
        if transform:
            a, b, _, d, e, _ = transform
            across, down = math.hypot(a, d), math.hypot(b, e)
            is_sheared = abs(a * b + d * e) > 1e-3 * across * down  # so no product is an area
            own = None if is_sheared else crs
            metadata = metadata.measured({"X": on_ground(across, own), "Y": on_ground(down, own)})
    return metadata.with_bands(bands, band_axis)


def encoded(metadata: Metadata, bands: Sequence[Band], *, is_rgb: bool) -> io.BytesIO:
    """A GeoTIFF of one pixel, which says all that is true of an image with these bands."""
    shape = {"width": 1, "height": 1, "count": len(bands), "dtype": "uint8"}
    kind = {"photometric": "RGB" if is_rgb else "MINISBLACK", "alpha": "UNSPECIFIED"}
    with _session(GDAL_PAM_ENABLED="NO") as rasterio, rasterio.MemoryFile() as memory:
        with memory.open(driver="GTiff", **shape, **kind) as file:
            texts = {
                k: v for k, v in metadata.attributes.items() if isinstance(v, str | int | float)
            }
            file.update_tags(**{k: v for k, v in texts.items() if k not in ("bidx", "ns")})
            if metadata.is_on_ground and (place := moved_place(metadata)):
                _put(rasterio, file, place)
            if all(band.colour not in (None, "palette") for band in bands):
                file.colorinterp = [rasterio.enums.ColorInterp[band.colour] for band in bands]
            if any(band.is_scaled for band in bands):
                file.scales, file.offsets = [b.scale for b in bands], [b.offset for b in bands]
            for index, band in enumerate(bands, 1):
                file.set_band_description(index, band.name or "")
                file.set_band_unit(index, band.unit or "")
                file.update_tags(index, **dict(band.tags))
        return io.BytesIO(memory.read())


def _put(rasterio: Any, file: Any, place: Place) -> None:
    crs = rasterio.CRS.from_wkt(place.crs) if place.crs else None
    if place.points:
        points = [rasterio.control.GroundControlPoint(*point) for point in place.points]
        file.gcps = points, crs or rasterio.CRS()
    elif crs:
        file.crs = crs
    if place.transform:
        file.transform = rasterio.Affine(*place.transform)
    if place.rpcs:
        file.rpcs = rasterio.rpc.RPC(**place.rpcs)


def moved_place(metadata: Metadata) -> Place | None:
    """Return the place of a slice or a level, in which each pixel stays where it was."""
    if not (place := metadata.place):
        return None
    x, y = metadata.axis("X"), metadata.axis("Y")
    left, top = (axis.start + (1 - axis.step) / 2 for axis in (x, y))  # in the file's pixels
    if place.transform:
        a, b, c, d, e, f = place.transform
        transform = a * x.step, b * y.step, a * left + b * top + c
        place = place._replace(
            transform=(*transform, d * x.step, e * y.step, d * left + e * top + f)
        )
    if place.rpcs:  # these count from the centre of the first pixel
        rpcs = dict(place.rpcs)
        for name, axis in (("line", y), ("samp", x)):
            rpcs[f"{name}_off"] = (rpcs[f"{name}_off"] - axis.start) / axis.step
            rpcs[f"{name}_scale"] /= axis.step
        place = place._replace(rpcs=rpcs)
    points = (((r - top) / y.step, (c - left) / x.step, *rest) for r, c, *rest in place.points)
    return place._replace(points=tuple(points))


def optimise(source: Path, target: Path, memory: int, **options: Any) -> None:
    """Copy a GeoTIFF as a cloud-optimised one."""
    # Its cache gets a quarter of the memory. Its threads and their buffers take about as much.
    settings = {"GDAL_CACHEMAX": max(memory // 4, 1 << 20), "GDAL_PAM_ENABLED": "NO"}
    with _session(**settings, GDAL_NUM_THREADS=str(thread_count())) as rasterio:
        try:
            rasterio.shutil.copy(source, target, driver="COG", bigtiff="IF_SAFER", **options)
        except (rasterio._err.CPLE_BaseError, rasterio.errors.RasterioError) as error:
            raise OSError(f"GDAL could not write it: {error}") from error
