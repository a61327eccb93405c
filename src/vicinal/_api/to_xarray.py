"""A lazy image as an xarray `DataArray`."""

from __future__ import annotations

import warnings
from typing import Any

from vicinal._api.chains import Chain, computed, program_of, with_metadata
from vicinal._api.evaluation import distributed
from vicinal._api.meaning.values import check_unpacked
from vicinal._api.missing import Validity
from vicinal._compiler.ir import BOOL
from vicinal._io import cf
from vicinal._io.cf import MAPPING
from vicinal._io.gdal import NEEDS_GDAL, moved_place
from vicinal._io.metadata import Band, Metadata
from vicinal._kernels.numbers import is_float
from vicinal._ops.numbers import fractional_type
from vicinal._runtime.budget import Budget


def _nodata(image: Chain) -> float | None:
    return image._validity.nodata_in(image.dtype) if image._validity.valid else None


def values_of(image: Chain, chunks: Any = None) -> tuple[Any, dict[str, Any]]:
    """Return an image's array and attributes. Integers with no fill value become floats."""
    if image._validity.valid and _nodata(image) is None:
        image = image.astype(fractional_type(image.dtype))
    attributes = cf.attributes_of(image._metadata) if image._metadata else {}
    if (nodata := _nodata(image)) is not None and nodata == nodata and image.dtype != BOOL:
        attributes[cf.FILL_VALUE] = image.dtype.type(nodata)
    image = with_metadata(image, None, image._validity._replace(is_masked_array=False))
    if chunks is None:
        return computed([image], None, Budget.of(None))[0], attributes
    from dask.array.core import normalize_chunks

    program, sizes = program_of([image]), normalize_chunks(chunks, image.shape, dtype=image.dtype)
    return distributed(program, program.images, image._device, sizes)[0], attributes


def to_xarray(image: Chain, chunks: Any) -> Any:
    """Return a lazy image as a `DataArray`, with coordinates as xarray and rioxarray have them."""
    try:
        import xarray
    except ImportError as error:
        raise ImportError('this needs the extra xarray: pip install "vicinal[xarray]"') from error

    metadata, encoding = Metadata.or_guessed(image._metadata, image.shape), dict[str, Any]()
    if not Band.common(*metadata.bands).is_scaled:  # attributes hold one scale for all bands
        check_unpacked(metadata, "a DataArray")
    if is_float(image.dtype) and _nodata(image) is not None:  # decoded, as xarray opens a file
        encoding[cf.FILL_VALUE] = _nodata(image)
        image = with_metadata(image, metadata, Validity(image._validity.valid))
    data, attributes = values_of(image, chunks)
    coordinates, names = coordinates_of(metadata, image.shape), metadata.channel_names
    if metadata.is_on_ground:
        encoding |= {"grid_mapping": MAPPING} if MAPPING in coordinates else {}
        attributes.pop("grid_mapping", None)
    name = names[0] if names and metadata.band_axis is None else None
    result = xarray.DataArray(data, coordinates, _dimensions(metadata), name, attributes)
    result.encoding = encoding
    return result


def _dimensions(metadata: Metadata) -> list[str]:
    return [axis.name or f"dim_{index}" for index, axis in enumerate(metadata.axes)]


def coordinates_of(metadata: Metadata, shape: tuple[int, ...]) -> dict[Any, Any]:
    """Return an image's coordinates, as `DataArray` takes them."""
    dimensions = _dimensions(metadata)
    coordinates: dict[Any, Any] = {
        name: (name, values, {"units": axis.unit} if axis.unit else {})
        for name, axis, length in zip(dimensions, metadata.axes, shape, strict=True)
        if (values := cf.coordinates_of(axis, length)) is not None
    }
    if all(names := metadata.channel_names) and names and metadata.band_axis is not None:
        coordinates[dimensions[metadata.band_axis]] = [*names]
    if colours := cf.colours_of(metadata, shape):
        coordinates[cf.COLOURS] = dimensions[metadata.roles.index("S")], colours
    return _on_ground(metadata, shape, coordinates) if metadata.is_on_ground else coordinates


def _on_ground(
    metadata: Metadata, shape: tuple[int, ...], coordinates: dict[Any, Any]
) -> dict[Any, Any]:
    """Return the coordinates with those of the pixels' centres on the map."""
    x, y = (metadata.roles.index(role) for role in "XY")
    for index in x, y:
        coordinates.pop(metadata.axes[index].name, None)
    if not (place := moved_place(metadata)):
        raise ValueError(f"the coordinates of a GeoTIFF have to be worked out: {NEEDS_GDAL}")
    if not place.transform:
        warnings.warn("a DataArray cannot keep control points or RPCs", stacklevel=5)
        return coordinates
    return coordinates | cf.ground_coordinates(metadata, shape)
