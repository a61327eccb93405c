"""A dataset of an HDF5 file, through h5py."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL
from vicinal._devices.host import native
from vicinal._io import cf
from vicinal._io.access import Contents, Selection, StoredPixels
from vicinal._io.axes import named
from vicinal._io.extras import library
from vicinal._io.metadata import Metadata
from vicinal._ir.regions import Box, slices

_SIZES = "element_size_um"  # as ilastik and Fiji note a voxel's size


def read(path: Path, selection: Selection) -> Contents:
    h5py, shapes = library("h5py", "hdf5"), {}

    def note(name: str, member: Any) -> None:
        if isinstance(member, h5py.Dataset) and member.shape:
            shapes[name] = member.shape

    with h5py.File(path, "r") as file:
        note(selection.member, file.get(selection.member or "/"))
        if not shapes:
            file.visititems(note)
        dataset = file[selection.of_members(shapes)]
        fields = {
            name: _plain(value) for name, value in dataset.attrs.items() if not name.isupper()
        }
        pixels, names = _Hdf5Pixels(path, dataset), [each.label or None for each in dataset.dims]
    if isinstance(tags := fields.pop("axistags", None), str):  # ilastik's
        names = [axis["key"] for axis in json.loads(tags)["axes"]]
    sizes = np.ravel(fields.pop(_SIZES, ())).tolist()
    if len(sizes) == len(names) == 3 and not any(names):
        names = [*"zyx"]
    metadata = cf.described(Metadata(named(names, pixels.shape), is_rgb=True), fields)
    metadata = metadata.measured(
        {role: (n, "µm") for role, n in zip("XYZ", sizes[::-1], strict=False)}
    )
    return Contents(
        pixels,
        metadata if pixels.dtype == BOOL else cf.with_missing(metadata, fields, pixels.dtype, {}),
    )


def _plain(value: Any) -> Any:
    """Return an attribute as text or numbers."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if np.asarray(value).dtype.kind in "biufU" else str(value)


class _Hdf5Pixels(StoredPixels):
    def __init__(self, path: Path, dataset: Any) -> None:
        self._path, self._name = path, dataset.name
        self.shape, self.dtype = dataset.shape, native(dataset.dtype)
        self.chunk_shape = dataset.chunks or (*(1 for _ in self.shape[1:]), max(self.shape[-1], 1))

    def read(self, box: Box, into: NDArray[Any]) -> None:
        with library("h5py", "hdf5").File(self._path, "r") as file:
            if into.flags.c_contiguous and into.size:
                file[self._name].read_direct(into, slices(box))
            else:
                into[...] = file[self._name][slices(box)]
