"""Writes a TIFF. Its pixels go first into plain rows, whose places are known, in any order.

Those are the file's own strips, unless it is to be compressed or a pyramid. Then they are a
temporary file, from which tifffile makes tiles, or GDAL a cloud-optimised GeoTIFF.
"""

from __future__ import annotations

import functools
import math
import re
import shutil
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, U8, U16
from vicinal._io import gdal, pyramids, writer
from vicinal._io.access import as_grey
from vicinal._io.drafts import scratch_folder
from vicinal._io.metadata import Band
from vicinal._io.nodata import ClashError, Sentinel
from vicinal._io.tiff import geo, imagej, ome, tags, tiles
from vicinal._io.tiff.masks import Mask
from vicinal._io.tiff.strips import LARGEST_CLASSIC, Strips
from vicinal._ir.regions import Box, Shape
from vicinal._runtime.raw import Spill, check_room

_RGB = ["red", "green", "blue"]
_OF_LEVELS = "photometric", "planarconfig", "extrasamples", "colormap"
# These keep tifffile from dropping a width of 1, as it would a lone sample.
_AS_IT_IS = {"planarconfig": "contig", "extrasamples": ()}


class TiffWriter(writer.Writer):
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
        if self.metadata.roles == "CYX" and self.metadata.is_on_ground and not self.is_ome:
            bands, *plane = self.metadata.axes  # GDAL would see only the first of several pages
            axes = replace(bands, role="S"), *plane
            self.metadata = replace(self.metadata, axes=axes, is_rgb=False)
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
        self._is_one_column = shape[self._plane_axes[1]] == 1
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
        is_plain = not (self._is_tiled or metadata.palette or self._is_one_column)
        if dialect == "imagej" and not (
            is_plain and imagej.suits(metadata, self._roles, self.dtype)
        ):
            dialect = "ome"
        # tifffile cannot describe a stack of lone samples that is one pixel wide.
        is_thin = self._is_one_column and self._roles.endswith("XS") and self.shape[-1] == 1
        if self._is_cog or (
            dialect == "ome" and (is_thin or not ome.suits(self._roles, self.dtype))
        ):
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
        self.keeps |= {"orientation tag", "pixel size", "extra band", "premultiplied alpha"}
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
        needs_gdal = metadata.place or (is_scaled and dialect != "imagej") or metadata.attributes
        self._by_gdal = bool(needs_gdal) and gdal.is_installed()
        meanings = {(band.scale, band.offset, band.unit) for band in metadata.bands}
        has_meaning = (self._by_gdal and is_by_sample) or (
            (self._by_gdal or dialect == "imagej") and len(meanings) == 1
        )
        kept = {
            "place on the ground": self._by_gdal or metadata.geo,
            "scale and offset": has_meaning and not metadata.unknown_scale,
            "unit": has_meaning,
            "channel names": dialect != "ome" or ome.names_channels(metadata),
            "position": not metadata.is_on_ground
            and (not dialect or all(a.role != "T" for a in metadata.axes if a.origin))
            and (dialect != "ome" or all(a.unit for a in metadata.axes if a.origin)),
            "palette": self._samples == 1,
            # Readers invert the unsigned pixels of any other file that has this tag.
            "min-is-white tag": dialect == "imagej"
            or metadata.is_on_ground
            or self.dtype.kind != "u",
        }
        self.keeps |= {fact for fact, is_kept in kept.items() if is_kept}
        # To OME and ImageJ, a mask would be one more plane. Levels of ours have none either.
        has_room = self._is_one_page and not dialect and (self._is_cog or not self.options.pyramid)
        self._has_mask = (
            metadata.has_missing
            and has_room
            and self._plane_axes[1] + self._is_interleaved == len(self.shape) - 1
        )
        if not self._has_mask:
            self.mark_missing_by_value()
        if self.dtype == BOOL:
            self.metadata = replace(self.metadata, nodata=None)

    def advice(self, fact: str) -> str:
        is_gdals = fact in ("place on the ground", "scale and offset", "unit")
        if is_gdals and not gdal.is_installed():
            return gdal.NEEDS_GDAL
        if fact == "min-is-white tag":
            return "its values are as they were, and a viewer shows them the other way round"
        by_plane = "save its planes one by one, or write .ome.zarr"
        return super().advice(fact) if fact == "coordinates" else by_plane

    def _description(self) -> dict[str, Any]:
        """Arguments of `tifffile.imwrite`, for all but the pixels and their layout."""
        metadata, colours = self.metadata, [band.colour for band in self._bands]
        is_rgb = (
            colours[:3] == _RGB if all(colours) else metadata.is_rgb and self._samples in (3, 4)
        )
        facts = metadata.facts(self.dtype)
        grey = "miniswhite" if "min-is-white tag" in {*facts} & self.keeps else "minisblack"
        options = tags.written(metadata, self._roles, self.shape, self.dtype)
        options["extratags"] += geo.written(
            metadata, self._bands, is_rgb=is_rgb, by_gdal=self._by_gdal
        )
        if self._is_cog:  # tifffile would take its masks and levels for a damaged stack
            options["metadata"] = None
        options.setdefault(
            "photometric", "rgb" if is_rgb else grey if len(self.shape) > 1 else None
        )
        if self._sample_axis is not None:
            options["planarconfig"] = "contig" if self._is_interleaved else "separate"
            if all(colours):
                alpha = "assocalpha" if metadata.is_premultiplied else "unassalpha"
                extra = colours[3 if is_rgb else 1 :]
                options["extrasamples"] = [alpha if c == "alpha" else "unspecified" for c in extra]
        elif self._is_one_column and self._plane_axes[1] == len(self.shape) - 1:
            options |= _AS_IT_IS
        if (
            self._sample_axis is None
            and "palette" in facts
            and metadata.palette
            and len(self.shape) > 1
        ):
            entries = np.frombuffer(metadata.palette, U8).reshape(-1, 4)[: 256**self.dtype.itemsize]
            options["colormap"] = colormap = np.zeros((3, 256**self.dtype.itemsize), np.uint16)
            colormap[:, : len(entries)] = entries[:, :3].T * np.uint16(257)
            options["photometric"] = "palette"
        return options

    def begin(self, draft: Path, block: Shape) -> None:
        self._draft, self._folder, self._mask = draft, scratch_folder(draft), None
        if (has_mask := self._has_mask) or self._is_tiled or self._is_cog:
            self._folder.mkdir(0o700)
        if has_mask:
            nodata = self.metadata.nodata
            sentinel = None if nodata is None else Sentinel(nodata, self.dtype)
            self._mask = Mask(
                self._folder / "mask",
                self.shape,
                self._sample_axis,
                sentinel,
                has_alpha=self.metadata.alpha_axis is not None
                and self.metadata.alpha_axis == self._sample_axis,
            )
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

    def write_masked(self, box: Box, pixels: NDArray[Any], valid: NDArray[np.bool_]) -> None:
        if self._mask:
            self._mask.note(box, pixels, valid)
            self.write(box, pixels)
        else:
            super().write_masked(box, pixels, valid)

    def finish(self) -> None:
        mask = self._mask if self._mask and self._mask.is_needed else None
        if (
            mask
            and self.metadata.is_on_ground
            and self._stored in (U8, U16)
            and self._samples in (2, 4)
        ):
            mask = (
                None if mask.is_said_by_alpha(self._rows.raw, self.options.budget.bytes) else mask
            )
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
        # A lone sample has no place in OME, in a level, or in a stack that is one pixel wide.
        is_ome, kept_axes = options.pop("ome"), slice(self._plane_axes[1] + 1)
        if is_cut := not self._is_interleaved and (
            is_ome or (self._is_one_column and len(self.shape) > 3)
        ):
            options["metadata"]["axes"] = self._roles[kept_axes]
            options |= {} if self._is_planar else _AS_IT_IS
        with tifffile.TiffWriter(self._draft, bigtiff=is_big, ome=is_ome) as file:
            options["subifds"] = len(levels) - 1
            for level in levels:
                read = functools.partial(tiles.part_of, level)
                pixels = tiles.arguments(
                    read, level.shape, level.dtype, budget.bytes, is_interleaved=is_interleaved
                )
                if is_cut or (not self._is_interleaved and level is not levels[0]):
                    pixels["shape"] = level.shape[kept_axes]
                file.write(**pixels, **coding, **options)
                kept = {name: options[name] for name in _OF_LEVELS if name in options}
                kept |= _AS_IT_IS if self._sample_axis is None else {}
                options = kept | {"subfiletype": 1, "extratags": geo.nodata_tag(self.metadata)}

    def _optimise(self, mask: Mask | None) -> None:
        plain, memory = self._folder / "plain.tif", self.options.budget.bytes
        if mask and mask.is_shared(self._rows.raw, memory):
            mask.append(plain, self._rows.raw, memory)
        elif mask and self.dtype == BOOL:
            self.refuse_missing()
        elif mask:  # such a file has room for only one mask, so a value has to serve
            raise ClashError(self.path)
        compression, options = self.options.compression, dict[str, Any]()
        if count := len(pyramids.level_shapes(self.shape, self._plane_axes)):
            options["overview_count"] = count
        if compression and self.dtype != BOOL and not self.metadata.palette:
            options["predictor"] = "YES"
        gdal.optimise(
            plain,
            done := self._folder / "done.tif",
            memory,
            compress=compression or "NONE",
            blocksize=pyramids.TILE,
            overview_resampling="AVERAGE" if self.averages else "NEAREST",
            **options,
        )
        shutil.copymode(self._draft, done)
        done.replace(self._draft)

    def announce(self) -> None:
        """GDAL would trust an older file's sidecars over the new one."""
        super().announce()
        stale = [".ovr", ".ovr.aux.xml", ".msk", ".msk.ovr"]
        is_unread = f"{self.path.name}.aux.xml" in self.metadata.unparsed  # and the only copy
        path = self.path.resolve()
        namesakes = geo.beside(path.with_suffix(""), ".tif", ".tiff", ".TIF", ".TIFF")
        has_camera = self.metadata.place and self.metadata.place.rpcs
        is_alone = all(map(path.samefile, namesakes))  # or else the camera may be another's
        cameras = geo.cameras_beside(path) if has_camera and is_alone else []
        for sidecar in geo.beside(path, *stale, *[".aux.xml"] * (not is_unread)) + cameras:
            sidecar.unlink()
