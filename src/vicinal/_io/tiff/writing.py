"""Writes a TIFF. Its pixels go first into plain rows, whose places are known, in any order.

Those are the file's own strips, unless it is to be compressed or a pyramid. Then they are a
temporary file, from which tifffile makes tiles, or GDAL a cloud-optimised GeoTIFF.
"""

from __future__ import annotations

import functools
import math
import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, U8
from vicinal._io import gdal, pyramids, writer
from vicinal._io.access import Shape, as_grey
from vicinal._io.drafts import scratch_folder
from vicinal._io.metadata import Band
from vicinal._io.nodata import Sentinel
from vicinal._io.tiff import geo, ome, tags, tiles
from vicinal._io.tiff.masks import Mask
from vicinal._io.tiff.strips import LARGEST_CLASSIC, Strips
from vicinal._ir.regions import Box
from vicinal._runtime.raw import Raw, Spill, check_room

_RGB = ["red", "green", "blue"]
_OF_LEVELS = "photometric", "planarconfig", "extrasamples", "colormap"


class Writer(writer.Writer):
    format, compressions = "TIFF", writer.COMPRESSIONS

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.refuse_bfloat16()
        if not all(self.shape):
            raise ValueError(f"TIFF cannot hold the empty shape {self.shape}: write .npy or .zarr")
        pyramid = self.options.pyramid
        self._is_cog = bool(pyramid) and self.metadata.is_on_ground and not self.is_named_ome
        self._is_tiled = bool(pyramid or self.options.compression) and not self._is_cog
        wants_ome = self.is_named_ome or (bool(pyramid) and not self._is_cog)
        if wants_ome and not re.search("YX.$", self.metadata.roles.replace("S", "")):
            self.metadata = self.metadata.with_roles("ZTC")
        roles, shape = self.metadata.roles, self.shape
        self._is_interleaved = bool(re.search("YX.$", roles)) and shape[-1] > 1
        self._is_planar = roles.endswith("SYX") and shape[-3] > 1
        self._roles = roles[:-1] + "S" if self._is_interleaved else roles
        last = len(shape) - 1
        self._sample_axis = last if self._is_interleaved else last - 2 if self._is_planar else None
        self._samples = 1 if self._sample_axis is None else shape[self._sample_axis]
        self._plane_axes = last - self._is_interleaved - 1, last - self._is_interleaved
        if roles.endswith("YX", 0, -1) and shape[-1] == 1:  # a lone sample, which tifffile drops
            self._plane_axes = last - 2, last - 1
        self._is_one_page = len(shape) > 1 and math.prod(shape) == self._samples * math.prod(
            shape[axis] for axis in self._plane_axes
        )
        self._check_layout()
        self._choose_dialect(wants_ome=wants_ome)
        self._note_what_is_kept()

    def _check_layout(self) -> None:
        if self._is_tiled and len(self.shape) < 2:
            raise ValueError("a compressed TIFF needs rows and columns: write .zarr")
        if self._is_cog and not gdal.is_installed():
            raise ValueError(f"a GeoTIFF's pyramid is a cloud-optimised one: {gdal.NEEDS_GDAL}")
        if self._is_cog and not self._is_one_page:
            raise ValueError(
                f"a cloud-optimised GeoTIFF holds the bands of one image, not the axes "
                f"{self.metadata.roles}: save them one by one, or write .ome.zarr"
            )

    def _choose_dialect(self, *, wants_ome: bool) -> None:
        """The input's, where that can hold the image. ImageJ reads no tiles."""
        metadata, dialect = self.metadata, "ome" if wants_ome else self.metadata.dialect
        is_plain = not (self._is_tiled or metadata.palette)
        if dialect == "imagej" and not (
            is_plain and tags.suits_imagej(metadata, self._roles, self.dtype)
        ):
            dialect = "ome"
        if self._is_cog or (dialect == "ome" and not ome.suits(self._roles, self.dtype)):
            dialect = ""
        if wants_ome and not dialect:
            warnings.warn(
                f"OME-TIFF cannot hold {self.dtype} with the axes {metadata.roles}, "
                f"so {self.path} is a plain TIFF",
                stacklevel=6,
            )
        self.metadata = replace(metadata, dialect=dialect)

    def _note_what_is_kept(self) -> None:
        metadata, dialect = self.metadata, self.metadata.dialect
        self.keeps |= {"orientation tag", "min-is-white tag", "pixel size", "extra band"}
        is_by_sample = (
            metadata.band_axis == self._sample_axis and len(metadata.bands) == self._samples
        )
        common = Band.common(*metadata.bands)
        self._bands = (
            metadata.bands
            if is_by_sample
            else (replace(common, name=None, colour=None),) * self._samples
        )
        is_scaled = not {"scale and offset", "unit"}.isdisjoint(metadata.facts(self.dtype))
        needs_gdal = metadata.place or is_scaled or metadata.attributes
        self._by_gdal = bool(needs_gdal) and gdal.is_installed()
        meanings = {(band.scale, band.offset, band.unit) for band in metadata.bands}
        kept = {
            "place on the ground": self._by_gdal or metadata.geo,
            "scale and offset": self._by_gdal and (is_by_sample or len(meanings) == 1),
            "unit": self._by_gdal and (is_by_sample or len(meanings) == 1),
            "channel names": dialect != "ome" or ome.names_channels(metadata),
            "position": dialect == "ome"
            and all(a.unit and a.role != "T" for a in metadata.axes if a.origin),
            "palette": self._samples == 1,
        }
        self.keeps |= {fact for fact, is_kept in kept.items() if is_kept}
        # To OME and ImageJ, a mask would be one more plane. Levels of ours have none either.
        if self._is_one_page and not dialect and (self._is_cog or not self.options.pyramid):
            self.keeps.add("missing pixels")
        else:
            self.mark_missing_by_value()
        if not self.keeps_missing or self.dtype == BOOL:
            self.metadata = replace(self.metadata, nodata=None)

    def advice(self, fact: str) -> str:
        is_gdals = fact in ("place on the ground", "scale and offset", "unit")
        if is_gdals and not gdal.is_installed():
            return gdal.NEEDS_GDAL
        return (
            "use to_xarray"
            if fact == "coordinates"
            else "save its planes one by one, or write .ome.zarr"
        )

    def _description(self) -> dict[str, Any]:
        """Arguments of `tifffile.imwrite`, for all but the pixels and their layout."""
        metadata, colours = self.metadata, [band.colour for band in self._bands]
        is_rgb = (
            colours[:3] == _RGB if all(colours) else metadata.is_rgb and self._samples in (3, 4)
        )
        facts = metadata.facts(self.dtype)
        grey = "miniswhite" if "min-is-white tag" in facts else "minisblack"
        options = tags.written(metadata, self._roles, self.shape)
        options["extratags"] += geo.written(
            metadata, self._bands, is_rgb=is_rgb, by_gdal=self._by_gdal
        )
        if self._is_cog:  # tifffile would take its masks and levels for a damaged stack
            options["metadata"] = None
        options["photometric"] = "rgb" if is_rgb else grey if len(self.shape) > 1 else None
        if self._sample_axis is not None:
            options["planarconfig"] = "contig" if self._is_interleaved else "separate"
            if all(colours):
                alpha = "assocalpha" if metadata.is_premultiplied else "unassalpha"
                extra = colours[3 if is_rgb else 1 :]
                options["extrasamples"] = [alpha if c == "alpha" else "unspecified" for c in extra]
        elif "palette" in facts and metadata.palette and len(self.shape) > 1:
            entries = np.frombuffer(metadata.palette, U8).reshape(-1, 4)[: 256**self.dtype.itemsize]
            options["colormap"] = colormap = np.zeros((3, 256**self.dtype.itemsize), np.uint16)
            colormap[:, : len(entries)] = entries[:, :3].T * np.uint16(257)
            options["photometric"] = "palette"
        return options

    def begin(self, draft: Path, block: Shape) -> None:
        self._draft, self._folder, self._mask = draft, scratch_folder(draft), None
        has_mask = self.keeps_missing and not self.sentinel
        if has_mask or self._is_tiled or self._is_cog:
            self._folder.mkdir()
        if has_mask:
            nodata = self.metadata.nodata
            sentinel = None if nodata is None else Sentinel(nodata, self.dtype)
            self._mask = Mask(self._folder / "mask", self.shape, self._sample_axis, sentinel)
        # A mask is written as bits, where it has rows of them. GDAL would give those a palette.
        has_rows = self._samples == 1 and len(self.shape) > 1 and self.shape[-1] > 1
        self._stored = U8 if self.dtype == BOOL and (self._is_cog or not has_rows) else self.dtype
        self._rows: Spill | Strips
        if self._is_tiled:
            check_room(draft, math.prod(self.shape) * self.dtype.itemsize)
            self._rows = Spill(self._folder / "0", self.shape, self._stored)
        else:
            path = self._folder / "plain.tif" if self._is_cog else draft
            width = math.prod(self.shape[-1 - self._is_interleaved :])
            self._rows = Strips(
                path, self.shape, self._stored, width, self._description(), has_mask=has_mask
            )

    def write(self, box: Box, pixels: NDArray[Any]) -> None:
        self._rows.write(box, pixels if self._stored == BOOL else as_grey(pixels))

    def write_masked(self, box: Box, pixels: NDArray[Any], valid: NDArray[np.bool_]) -> int:
        if not self._mask:
            return super().write_masked(box, pixels, valid)
        self._mask.note(box, pixels, valid)
        self.write(box, pixels)
        return 0

    def finish(self) -> None:
        mask = self._mask if self._mask and self._mask.is_needed else None
        if self._is_cog:
            self._optimise(mask)
            return
        if self._is_tiled:
            self._write_tiles()
        if mask:
            mask.append(self._draft, self._rows.raw, self.options.budget.bytes)

    def _write_tiles(self) -> None:
        budget, options = self.options.budget, self._description()
        levels = [self._rows.raw]
        shapes = pyramids.level_shapes(self.shape, self._plane_axes) if self.options.pyramid else []
        for shape in shapes:
            spill = Spill(self._folder / str(len(levels)), shape, self._stored)
            pyramids.halve(
                levels[-1], spill, self._plane_axes, self.sentinel, budget, averages=self.averages
            )
            levels.append(spill.raw)
        is_short_integer = self._stored.kind in "iu" and self._stored.itemsize < 8
        # Bio-Formats has no predictor for floats.
        predicts = is_short_integer or (self._stored.kind == "f" and not options["ome"])
        coding: dict[str, Any] = {
            "compression": self.options.compression,
            "predictor": predicts and bool(self.options.compression) and "colormap" not in options,
        }
        is_big = 1.5 * sum(level.end for level in levels) > LARGEST_CLASSIC  # LZW can grow noise
        is_interleaved = self._plane_axes[1] < len(self.shape) - 1
        if (is_ome := options.pop("ome")) and not self._is_interleaved:  # it has no lone sample
            options["metadata"]["axes"] = self._roles[: self._plane_axes[1] + 1]
        with tifffile.TiffWriter(self._draft, bigtiff=is_big, ome=is_ome) as file:
            options["subifds"] = len(levels) - 1
            for level in levels:
                read = functools.partial(tiles.part_of, level)
                pixels = tiles.arguments(
                    read, level.shape, level.dtype, budget.bytes, is_interleaved=is_interleaved
                )
                if not self._is_interleaved and (is_ome or level is not levels[0]):
                    pixels["shape"] = level.shape[: self._plane_axes[1] + 1]
                file.write(**pixels, **coding, **options)
                kept = {name: options[name] for name in _OF_LEVELS if name in options}
                options = kept | {"subfiletype": 1, "extratags": geo.nodata_tag(self.metadata)}

    def _optimise(self, mask: Mask | None) -> None:
        plain, memory, nodata = self._folder / "plain.tif", self.options.budget.bytes, None
        if mask and mask.is_shared(self._rows.raw, memory):
            mask.append(plain, self._rows.raw, memory)
        elif mask and self.dtype != BOOL:  # such a file has room for only one mask
            nodata = self._mark_by_value(mask, self._rows.raw).value
        compression, options = self.options.compression, dict[str, Any]()
        if count := len(pyramids.level_shapes(self.shape, self._plane_axes)):
            options["overview_count"] = count
        if compression and self.dtype != BOOL and not self.metadata.palette:
            options["predictor"] = "YES"
        gdal.optimise(
            plain,
            done := self._folder / "done.tif",
            nodata,
            memory,
            compress=compression or "NONE",
            blocksize=pyramids.TILE,
            overview_resampling="AVERAGE" if self.averages else "NEAREST",
            **options,
        )
        done.replace(self._draft)

    def _mark_by_value(self, mask: Mask, image: Raw) -> Sentinel:
        self.sentinel = sentinel = Sentinel.of(self.metadata.nodata, self.dtype)
        memory, size = self.options.budget.bytes, self.dtype.itemsize
        for box in tiles.runs(self.shape, size, memory, is_interleaved=self._is_interleaved):
            valid, pixels = mask.valid(image, box), tiles.part_of(image, box)
            self.moved += sentinel.separate(pixels, valid)
            pixels[~valid] = sentinel.value
            image.write(box, pixels)
        return sentinel

    def announce(self) -> None:
        """GDAL would trust an older file's sidecars over the new one."""
        super().announce()
        stale = [".ovr", ".ovr.aux.xml", ".msk", ".msk.ovr"]
        is_unread = f"{self.path.name}.aux.xml" in self.metadata.unparsed  # and the only copy
        path = self.path.resolve()
        cameras = (
            geo.cameras_beside(path) if self.metadata.place and self.metadata.place.rpcs else []
        )
        for sidecar in geo.beside(path, *stale, *[".aux.xml"] * (not is_unread)) + cameras:
            sidecar.unlink()
