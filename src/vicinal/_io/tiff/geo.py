"""GeoTIFF's tags. GDAL says what they mean. Without it, they are only carried over."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from vicinal._io import gdal
from vicinal._io.metadata import Band, Marks, Metadata
from vicinal._io.urls import Location, Url

_SCALE, _TIEPOINTS, _TRANSFORM, _RPCS = _PLACEMENT = 33550, 33922, 34264, 50844
_KEYS, *_ = _CRS = 34735, 34736, 34737
_GDAL_METADATA, _NODATA = 42112, 42113
_TYPES = dict(zip((*_PLACEMENT, *_CRS, _GDAL_METADATA), "ddddHdss", strict=True))
_OF_MISSING = re.compile(b"NoDataValue|NODATA_VALUES")
_OF_SCALES = re.compile(b'<Scale>|<Offset>|role="(?:scale">(?!1<)|offset">(?!0<))')
_TABLES = b"<GDALRasterAttributeTable", b"<CategoryNames"


def _values(page: Any) -> dict[int, Any]:
    """Text stays as bytes: it is often not ASCII, and the keys point into it by the byte."""
    tags = {code: page.tags[code] for code in _TYPES if code in page.tags}
    values = {c: tag.astuple()[3] if _TYPES[c] == "s" else tag.value for c, tag in tags.items()}
    return {code: value for code, value in values.items() if _is_whole(code, np.size(value))}


def _is_whole(code: int, count: int) -> bool:
    """A tag with a part of a record places nothing."""
    rules = {_SCALE: count in (2, 3), _TIEPOINTS: count % 6 == 0, _TRANSFORM: count == 16}
    return (rules | {_KEYS: count % 4 == 0}).get(code, True)


def beside(path: Location, *endings: str, keeps_suffix: bool = True) -> list[Path]:
    """Return the sidecars that exist, whose names are a local file's and an ending."""
    if isinstance(path, Url):
        return []
    name = path.name if keeps_suffix else path.stem
    return [*filter(os.path.isfile, (path.with_name(name + ending) for ending in endings))]


def cameras_beside(path: Location) -> list[Path]:
    return beside(path, ".RPB", ".rpb", "_RPC.TXT", "_rpc.txt", keeps_suffix=False)


@contextmanager
def _for_gdal(page: Any, path: Location) -> Iterator[gdal.Dataset]:
    """Yield what GDAL is to open. It gets one pixel with the tags of a remote page."""
    if isinstance(path, Path):
        yield gdal.tiff_page(path, page.index)
        return
    tags = [page.tags[code].astuple() for code in (*_TYPES, _NODATA) if code in page.tags]
    samples = page.samplesperpixel
    is_rgb = samples - len(page.extrasamples) == 3
    layout: dict[str, Any] = {"photometric": "rgb" if is_rgb else "minisblack", "extratags": tags}
    layout |= (
        {"planarconfig": "contig", "extrasamples": page.extrasamples or None} if samples > 1 else {}
    )
    with tempfile.TemporaryDirectory() as folder:
        pixel = np.zeros((1, 1, samples)[: 2 + (samples > 1)], page.dtype)
        tifffile.imwrite(
            stand_in := Path(folder, "header.tif"),
            pixel,
            metadata=None,
            byteorder=page.parent.byteorder,
            **layout,
        )
        yield gdal.tiff_page(stand_in, 0)


def read(metadata: Metadata, page: Any, path: Location, band_axis: int | None) -> Metadata:
    tags, notes = _values(page), beside(path, ".aux.xml")
    worlds = beside(path, ".tfw", ".TFW", ".tifw", ".wld", keeps_suffix=False)
    sidecars = notes + cameras_beside(path) + worlds
    texts = [tags.pop(_GDAL_METADATA, b""), *(each.read_bytes() for each in notes)]
    unparsed = ["scales and band names"] * bool(texts[0])
    unparsed += ["RPCs"] * (_RPCS in tags) + [each.name for each in sidecars]
    metadata = replace(metadata, geo=tags, nodata=nodata_of(page), marks=Marks(is_loose=True))
    if _SCALE in tags:  # only GDAL knows its unit
        sizes = zip("XY", tags[_SCALE], strict=False)
        metadata = metadata.measured({role: (abs(n), None, True) for role, n in sizes})
    if not (tags or unparsed):
        return metadata
    if not gdal.is_installed():
        tags.pop(_RPCS, None)
        return _unread(metadata, texts, unparsed, gdal.NEEDS_GDAL)
    try:
        with _for_gdal(page, path) as dataset:
            metadata = gdal.described(metadata, dataset, band_axis)
    except OSError as error:  # tifffile knows codecs and layouts that GDAL does not
        return _unread(metadata, texts, unparsed, f"GDAL cannot open it ({error})")
    has_table = any(table in text for text in texts for table in _TABLES)
    unread = (*metadata.unread, *["table of classes"] * has_table)
    return replace(metadata, geo={} if sidecars else tags, unread=unread)  # a sidecar overrules


def _unread(metadata: Metadata, texts: Sequence[bytes], names: Sequence[str], why: str) -> Metadata:
    """Return the metadata of a file with texts that only GDAL can parse, and has not."""
    if any(map(_OF_MISSING.search, texts)):
        raise ValueError(f"its missing pixels are named in GDAL's own XML, and {why}")
    unknown_scale = why if any(map(_OF_SCALES.search, texts)) else None
    return replace(metadata, unparsed=tuple(names), unknown_scale=unknown_scale)


def is_geotiff(page: Any) -> bool:
    return any(code in page.tags for code in (*_TYPES, _NODATA))


def nodata_of(page: Any) -> float | None:
    for number in (int, float):
        try:
            return number(page.tags.valueof(_NODATA))
        except (TypeError, ValueError):
            continue
    return None


def written(metadata: Metadata, bands: Sequence[Band], *, is_rgb: bool, by_gdal: bool) -> list[Any]:
    """Return GeoTIFF's tags as tifffile's `extratags`. What is unchanged keeps its bytes."""
    tags = dict(metadata.geo) if metadata.is_on_ground else {}
    x, y = metadata.axis("X"), metadata.axis("Y")
    is_moved = (x.start, x.step, y.start, y.step) != (0, 1, 0, 1)
    if is_moved and not metadata.place and not tags.keys().isdisjoint(_PLACEMENT):
        raise ValueError(f"the place of a changed GeoTIFF has to be worked out: {gdal.NEEDS_GDAL}")
    if by_gdal:
        with tifffile.TiffFile(gdal.encoded(metadata, bands, is_rgb=is_rgb)) as file:
            new = _values(file.pages[0])
        if tags and metadata.place and is_moved:
            tags = {code: tags[code] for code in _CRS if code in tags}
            tags |= {code: new[code] for code in _PLACEMENT if code in new}
        tags = tags | {code: new[code] for code in new.keys() & {_GDAL_METADATA}} if tags else new
    values = {code: v if isinstance(v, bytes) else np.ravel(v).tolist() for code, v in tags.items()}
    extra = [(code, _TYPES[code], len(value), value, True) for code, value in values.items()]
    return extra + nodata_tag(metadata)


def nodata_tag(metadata: Metadata) -> list[Any]:
    text = repr(metadata.nodata).removesuffix(".0")
    return [] if metadata.nodata is None else [(_NODATA, "s", 0, text, False)]
