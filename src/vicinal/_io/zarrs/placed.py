"""Writes an image with a place as xarray and rioxarray would: a group with its coordinates."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from vicinal._io import cf
from vicinal._io.cf import MAPPING
from vicinal._io.metadata import Metadata
from vicinal._io.zarrs.reading import PLACED, XARRAY_NAMES
from vicinal._ir.regions import Shape

_IMAGE = "image"


def create(path: Path, metadata: Metadata, shape: Shape, options: dict[str, Any]) -> Any:
    """Return the array for the pixels, which has the options of `zarr.create_array`."""
    version, coordinates = metadata.zarr_format, cf.ground_coordinates(metadata, shape)
    names = [axis.name or f"dim_{index}" for index, axis in enumerate(metadata.axes)]
    group = zarr.create_group(
        path, zarr_format=version, attributes={PLACED: [_IMAGE, *coordinates]}
    )

    def labelled(dimensions: list[str], attributes: dict[str, Any]) -> dict[str, Any]:
        if version == 3:
            return {"attributes": attributes, "dimension_names": dimensions}
        return {"attributes": attributes | {XARRAY_NAMES: dimensions}}

    for name, (dimension, values, attributes) in coordinates.items():
        own: dict[str, Any] = labelled([dimension] if dimension else [], attributes) | (
            {"fill_value": None} if version == 2 else {}
        )
        group.create_array(name, data=np.asarray(values), **own)
    attributes = options["attributes"] | {"grid_mapping": MAPPING, "coordinates": MAPPING}
    array = group.create_array(_IMAGE, **options | labelled(names, attributes))
    consolidate(path)
    return array


def consolidate(path: Path) -> None:
    with warnings.catch_warnings():  # that version 3 does not yet specify this
        warnings.filterwarnings("ignore", "Consolidated metadata")
        zarr.consolidate_metadata(path)
