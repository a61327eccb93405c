"""Whatever else GDAL opens, such as VRT and JPEG 2000."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from vicinal._io import gdal
from vicinal._io.access import Contents, Selection
from vicinal._io.axes import lettered
from vicinal._io.extras import library
from vicinal._io.metadata import Marks, Metadata

_PICTURES = "BMP", "GIF", "WEBP", "PNG", "JPEG"  # drivers


def read(path: Path, selection: Selection) -> Contents:
    library("rasterio", "geo")
    with (dataset := gdal.Dataset(path, {})).opened() as file:
        if not file.count:
            names = [each.replace(str(path), path.name) for each in file.subdatasets]
            contents = _contents(gdal.Dataset(selection.of_series(file.subdatasets), {}), selection)
            unread = tuple(name for name in names if name != selection.of_series(names))
            return contents._replace(
                metadata=replace(contents.metadata, series=len(names), unread=unread)
            )
    return _contents(selection.of_series([dataset]), selection)


def _contents(dataset: gdal.Dataset, selection: Selection) -> Contents:
    with dataset.opened() as file:
        level = selection.of_levels([None, *range(len(file.overviews(1)))])
        full, colours, others = file.shape, [each.name for each in file.colorinterp], file.files[1:]
        is_picture = file.driver in _PICTURES and not file.crs
        is_planar = colours[:3] != ["red", "green", "blue"] and not is_picture
        roles = "YX" if file.count == 1 else "SYX" if is_planar else "YXS"
        palette = file.colormap(1) if colours == ["palette"] else {}
        has_mask = any(
            [each.name for each in flags] == ["per_dataset"] for flags in file.mask_flag_enums
        )
        if len({*file.dtypes}) > 1:
            raise ValueError(f"its bands have different types: {', '.join(file.dtypes)}")
    metadata = Metadata(lettered(roles), is_rgb=not is_planar, marks=Marks(is_loose=True))
    metadata = gdal.described(metadata, dataset, roles.index("S") if "S" in roles else None)
    if level is not None:
        dataset = dataset._replace(options={"overview_level": level})
    with dataset.opened() as file:
        sides, blocks = (
            dict(zip("SYX", (file.count, *each), strict=True))
            for each in (file.shape, file.block_shapes[0])
        )
        blocks["S"] = 1 if is_planar else file.count
        shapes = (tuple(each[role] for role in roles) for each in (sides, blocks))
        pixels = gdal.Raster(dataset, roles, next(shapes), next(shapes), np.dtype(file.dtypes[0]))
    if level is not None:
        factors = {role: n / sides[role] for role, n in zip("YX", full, strict=True)}
        metadata = replace(metadata.reduced(factors), unread=("full resolution",))
    metadata = replace(
        metadata, palette=bytes(each for entry in palette.values() for each in entry) or None
    )
    has_mask = has_mask or metadata.marks.is_gdals
    mask = gdal.Raster.like(dataset, pixels, roles, is_mask=True) if has_mask else None
    return Contents(pixels, metadata, mask, is_picture, others=tuple(map(Path, others)))
