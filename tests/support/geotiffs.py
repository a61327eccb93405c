"""GeoTIFFs as GDAL writes and reads them."""

import numpy as np
from harness import library

UTM = "EPSG:32633"
GRID = 30, 0, 500_000, 0, -30, 4_000_000


def write(path, pixels, mask=None, transform=GRID, crs=UTM, settings=None, **profile):
    """`pixels` has bands first. `settings` are attributes of the dataset, such as `scales`."""
    rasterio, bands = library("rasterio"), np.reshape(pixels, (-1, *np.shape(pixels)[-2:]))
    shape = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    place = {"crs": crs, "transform": rasterio.Affine(*transform)} if transform else {}
    with rasterio.open(path, "w", "GTiff", dtype=bands.dtype, **shape, **place, **profile) as file:
        file.write(bands)
        if mask is not None:
            file.write_mask(mask)
        for name, value in (settings or {}).items():
            setattr(file, name, value)
    return path


def opened(path, *arguments, **options):
    return library("rasterio").open(path, *arguments, **options)


def read(path, **options):
    """A masked array, without the axis of a lone band."""
    with opened(path, **options) as file:
        return file.read(1 if file.count == 1 else None, masked=True)
