"""NIfTI, whose header nibabel reads and writes.

Its first index runs fastest, so the axes come in the reverse of nibabel's order: T, Z, Y and X.
"""

from __future__ import annotations

import gzip
import math
import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, U8
from vicinal._io import writer
from vicinal._io.access import Contents, Gzipped, Selection, raw
from vicinal._io.affines import Affine
from vicinal._io.axes import UNNAMED, converted, lettered
from vicinal._io.drafts import scratch_folder
from vicinal._io.extras import MissingExtraError, library
from vicinal._io.metadata import Band, Metadata
from vicinal._ir.regions import Box, Shape
from vicinal._runtime.raw import Raw, check_room

_LENGTHS, _TIMES = (
    {"meter": "m", "mm": "mm", "micron": "µm"},
    {"sec": "s", "msec": "ms", "usec": "µs"},
)
_LABELS = 1002  # an intent
_ALIGNED = 2  # a space
_LONGEST_IN_VERSION_1 = 2**15 - 1


def read(path: Path, selection: Selection) -> Contents:
    image = library("nibabel", "nifti").load(selection.only(path))
    if not hasattr(image, "get_sform"):
        raise ValueError("it holds no voxels")
    header, data = image.header, image.dataobj
    shape, stored = tuple(map(int, data.shape[::-1])), data.dtype
    roles = "TZYX".rjust(len(shape), UNNAMED)[-len(shape) :]
    if stored.names:  # red, green, blue and perhaps alpha
        shape, roles, stored = (*shape, len(stored.names)), f"{roles}S", U8
    length, time = header.get_xyzt_units()
    unit, space = _LENGTHS.get(length), int(header["sform_code"] or header["qform_code"])
    steps = np.linalg.norm(image.affine[:3, :3], axis=0)
    sizes = {role: (float(f"{step:.7g}"), unit) for role, step in zip("XYZ", steps, strict=True)}
    sizes["T"] = float(f"{header['pixdim'][4]:.7g}"), _TIMES.get(time)
    metadata = Metadata(
        lettered(roles),
        is_rgb=True,
        bands=(Band(scale=float(data.slope), offset=float(data.inter)),),
        is_labels=int(header["intent_code"]) == _LABELS and stored.kind in "iu",
        affine=Affine(tuple(image.affine.ravel().tolist()), unit, space),
    ).measured(sizes)
    if _is_compressed(path):
        return Contents(Gzipped(path, data.offset, shape, stored), metadata)
    return Contents(raw(path, data.offset, shape, stored), metadata)


def _is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


class NiftiWriter(writer.Writer):
    format = "NIfTI"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        try:
            self._nibabel = library("nibabel", "nifti")
        except MissingExtraError as error:
            raise ValueError(f"{self.path} {error}") from None
        self.metadata = metadata = self.metadata.with_roles("ZT")
        if metadata.roles not in ("YX", "ZYX", "TYX", "TZYX") or not all(self.shape):
            raise ValueError(
                f"NIfTI holds the axes T, Z, Y and X, not {metadata.roles} of {self.shape}: "
                "pick one channel, or write a .tif"
            )
        if self.dtype.kind not in "biu" and self.dtype.itemsize == 2:
            raise ValueError(f"NIfTI cannot hold {self.dtype}: pass --dtype float32, or use astype")
        if metadata.has_missing and self.dtype.kind == "f":
            self.metadata = replace(metadata, nodata=math.nan)
        self.keeps |= {"affine", "pixel size", "position"}
        self.keeps |= {"scale and offset"} if not metadata.unknown_scale else set()

    def _affine(self) -> Affine:
        metadata = self.metadata
        if metadata.affine:
            return metadata.affine.of_pixels(metadata.axes)
        own = metadata.axis("X").unit if metadata.axis("X").is_calibrated else None
        unit = (
            own if own in _LENGTHS.values() else "µm" if own and converted(1, own, "µm") else None
        )
        matrix = np.eye(4)
        for index, axis in enumerate(map(metadata.axis, "XYZ")):
            if axis.is_calibrated and (factor := converted(1, axis.unit, unit) if unit else 1):
                matrix[index, [index, 3]] = np.multiply(
                    [axis.spacing or 1, axis.position or 0], factor
                )
        return Affine(tuple(matrix.ravel().tolist()), unit, _ALIGNED)

    def _header(self) -> Any:
        metadata, affine, time = self.metadata, self._affine(), self.metadata.axis("T")
        is_long = max(self.shape) > _LONGEST_IN_VERSION_1
        header = self._nibabel.Nifti2Header() if is_long else self._nibabel.Nifti1Header()
        shape = (self.shape[0], 1, *self.shape[1:]) if metadata.roles == "TYX" else self.shape
        header.set_data_shape(shape[::-1])
        header.set_data_dtype(U8 if self.dtype == BOOL else self.dtype)
        header.set_qform(affine.matrix, affine.space or _ALIGNED)
        header.set_sform(affine.matrix, affine.space or _ALIGNED)
        seconds = {"min": 60, "h": 3600, "d": 86400}.get(time.unit or "")
        header["pixdim"][4] = (time.spacing or 1) * (seconds or 1)
        names = {symbol: name for name, symbol in (_LENGTHS | _TIMES).items()}
        header.set_xyzt_units(
            names.get(affine.unit or ""), names.get("s" if seconds else time.unit or "")
        )
        header.set_slope_inter(metadata.bands[0].scale, metadata.bands[0].offset)
        header.set_intent(_LABELS * metadata.is_labels)
        return header

    def begin(self, draft: Path, block: Shape) -> None:
        check_room(
            draft, math.prod(self.shape) * self.dtype.itemsize * (1 + _is_compressed(self.path))
        )
        self._draft = path = draft
        if _is_compressed(self.path):
            (path := scratch_folder(draft) / "plain").parent.mkdir(0o700)
        with path.open("wb") as file:
            (header := self._header()).write_to(file)
        self._raw = Raw(path, header.get_data_offset(), self.shape, self.dtype)
        os.truncate(path, self._raw.end)

    def write(self, box: Box, pixels: NDArray[Any]) -> None:
        self._raw.write(box, pixels)

    def finish(self) -> None:
        if self._raw.path != self._draft:
            with (
                self._raw.path.open("rb") as plain,
                self._draft.open("wb") as file,
                gzip.GzipFile("", "wb", 1, file, 0) as packed,
            ):
                shutil.copyfileobj(plain, packed, 1 << 20)
