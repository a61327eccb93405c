"""What GeoTIFF adds to TIFF, through GDAL: the place on the ground, and what the bands mean.

GDAL reads those from the file and its sidecars. To write them, it is given an image of one pixel,
whose tags then go into ours. The pixels themselves never pass through it, but for a COG.
"""

from __future__ import annotations

import importlib
import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from vicinal._devices.forks import without_forks
from vicinal._devices.host import thread_count
from vicinal._io.metadata import Band, Metadata, Place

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


def described(metadata: Metadata, path: Path, page: int, band_axis: int | None) -> Metadata:
    """With all that GDAL knows of one page of a TIFF."""
    name = f"GTIFF_DIR:{page + 1}:{path}" if page else path
    with _session() as rasterio, rasterio.open(name, driver="GTiff") as file:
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
                None,
                scale,
                offset,
                unit or None,
                (*_tags(file.tags(i)).items(),),
            )
            for i, (name, colour, scale, offset, unit) in enumerate(zip(*columns, strict=True), 1)
        ]
        if "NODATA_VALUES" in file.tags() or len({*map(repr, file.nodatavals)}) > 1:
            warnings.warn(
                f"{path} has a no-data value for each band, which is not read: pass nodata=",
                stacklevel=7,
            )
        elif file.nodata is not None and abs(file.nodata) < 2**53:  # else the tag has more digits
            metadata = replace(metadata, nodata=file.nodata)
        metadata = replace(
            metadata, attributes=_tags(file.tags()), place=place if any(place) else None
        )
        if transform:
            unit = crs.linear_units if crs and crs.linear_units in ("metre", "foot") else None
            a, b, _, d, e, _ = transform
            metadata = metadata.measured(
                {"X": (math.hypot(a, d), unit), "Y": (math.hypot(b, e), unit)}
            )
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
            if any(band.scale != 1 or band.offset for band in bands):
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
    """That of a slice or a level, in which each pixel keeps its place on the ground."""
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


def optimise(source: Path, target: Path, nodata: float | None, memory: int, **options: Any) -> None:
    """Copy a GeoTIFF as a cloud-optimised one, with a new no-data value if one is given."""
    # Its cache gets a quarter of the memory. Its threads and their buffers take about as much.
    settings = {"GDAL_CACHEMAX": max(memory // 4, 1 << 20), "GDAL_PAM_ENABLED": "NO"}
    with _session(**settings, GDAL_NUM_THREADS=str(thread_count())) as rasterio:
        try:
            if nodata is not None:
                with rasterio.open(source, "r+") as file:
                    file.nodata = nodata
            rasterio.shutil.copy(source, target, driver="COG", bigtiff="IF_SAFER", **options)
        except (rasterio._err.CPLE_BaseError, rasterio.errors.RasterioError) as error:
            raise OSError(f"GDAL could not write it: {error}") from error
