"""PNG and JPEG, which hold one plane, and are read and written whole.

PNG goes through libpng, since Pillow cuts colour to 8 bits.
"""

from __future__ import annotations

import functools
import io
import math
import struct
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, ClassVar

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, JpegImagePlugin, PngImagePlugin

from vicinal._io import writer
from vicinal._io.access import LARGEST_CHUNK, Contents, Selection, Shape, Whole, as_grey
from vicinal._io.axes import lettered
from vicinal._io.metadata import Metadata
from vicinal._ir.regions import Box, slices

_PNG_HEADER = struct.Struct(">24xBB7x")  # the signature and IHDR, for the depth and the colour type
_PNG_SIGNATURE, _PNG_CHUNK = 8, struct.Struct(">I4s")  # a chunk ends in 4 bytes of checksum
_PNG_TEXTS = b"tEXt", b"zTXt", b"iTXt"
_PNG_INDEXED = 3
_PNG_SAMPLES = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}
_EXIF_RESOLUTION = ExifTags.Base.XResolution, ExifTags.Base.ResolutionUnit


def _described(
    height: int, width: int, samples: int, profile: Any, dpi: Any
) -> tuple[Shape, Metadata]:
    shape = (height, width, samples)[: 2 + (samples > 1)]
    metadata = Metadata(lettered("YXS"[: len(shape)]), is_rgb=True, profile=profile or None)
    spacings = {role: (1 / float(n), "inch") for role, n in zip("XY", dpi or (), strict=False) if n}
    return shape, metadata.measured(spacings)


def _without_text(file: BinaryIO) -> io.BytesIO:
    """A PNG up to its pixels, less its text, of which Pillow refuses more than a megabyte."""
    kept, kind = io.BytesIO(), b""
    kept.write(file.read(_PNG_SIGNATURE))
    while kind != b"IDAT":
        length, kind = _PNG_CHUNK.unpack(start := file.read(_PNG_CHUNK.size))
        if kind in _PNG_TEXTS:
            file.seek(length + 4, io.SEEK_CUR)
        else:
            kept.write(start + file.read(0 if kind == b"IDAT" else min(length + 4, LARGEST_CHUNK)))
    kept.seek(0)
    return kept


def read_png(path: Path, selection: Selection) -> Contents:
    with selection.only(path).open("rb") as file:
        header = _without_text(file)
    with PngImagePlugin.PngImageFile(header) as image:
        depth, kind = _PNG_HEADER.unpack_from(header.getvalue())
        info, size, colours = image.info, image.size[::-1], image.palette and image.palette.palette
    if selection.as_indices and kind == _PNG_INDEXED:
        shape, metadata = _described(*size, 1, None, info.get("dpi"))
        indices = Whole(shape, np.dtype(np.uint8), functools.partial(_decode_indices, path))
        return Contents(
            indices, replace(metadata, palette=_palette(colours, info.get("transparency")))
        )
    samples = _PNG_SAMPLES[kind] + ("transparency" in info)
    shape, metadata = _described(*size, samples, info.get("icc_profile"), info.get("dpi"))
    dtype = np.dtype(np.uint16 if depth == 16 else np.uint8)
    return Contents(Whole(shape, dtype, functools.partial(_decode_png, path)), metadata)


def _palette(colours: Any, transparency: bytes | int | None) -> bytes:
    """Pillow gives the alpha of each entry, or the index of the only transparent one."""
    entries = np.insert(np.frombuffer(colours, np.uint8).reshape(-1, 3), 3, 255, axis=1)
    if isinstance(transparency, bytes):
        entries[: len(transparency), 3] = [*transparency[: len(entries)]]
    elif transparency is not None:
        entries[transparency, 3] = 0
    return entries.tobytes()


def _decode_indices(path: Path) -> NDArray[Any]:
    with path.open("rb") as file:
        whole = io.BytesIO(_without_text(file).getvalue() + file.read())
    with PngImagePlugin.PngImageFile(whole) as image:
        return np.asarray(image)


def _decode_png(path: Path) -> NDArray[Any]:
    return imagecodecs.png_decode(path.read_bytes())


def read_jpeg(path: Path, selection: Selection) -> Contents:
    with JpegImagePlugin.JpegImageFile(selection.only(path)) as image:
        turn = -1 if (exif := image.getexif()).get(ExifTags.Base.Orientation) in (5, 6, 7, 8) else 1
        (width, height), info = image.size[::turn], image.info
        profile = None if image.mode == "CMYK" else info.get("icc_profile")
        samples = 1 if image.mode == "L" else 3
    # Where EXIF lacks either tag, Pillow says 72 dpi.
    has_dpi = info.get("jfif_unit") or {*_EXIF_RESOLUTION} <= exif.keys()
    dpi = info.get("dpi", ())[::turn] if has_dpi else ()
    shape, metadata = _described(height, width, samples, profile, dpi)
    return Contents(
        Whole(shape, np.dtype(np.uint8), functools.partial(_decode_jpeg, path)), metadata
    )


def _decode_jpeg(path: Path) -> NDArray[Any]:
    with JpegImagePlugin.JpegImageFile(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(image.convert("RGB") if image.mode == "CMYK" else image)


class _Writer(writer.Writer):
    seeks_each_row = False
    types: ClassVar[tuple[str, ...]]
    samples: ClassVar[tuple[int, ...]]
    longest_side: ClassVar[int]
    density: ClassVar[tuple[str, int]]  # its unit, and the most pixels to that

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        if self.dtype.name not in ("bool", *self.types):
            raise ValueError(
                f"{self.format} cannot hold {self.dtype}: pass --dtype {' or '.join(self.types)} "
                "(in Python, use astype), or write .tif, .npy or .zarr"
            )
        roles, size = self.metadata.roles, math.prod(self.shape)
        lengths = dict(zip(roles, self.shape, strict=True))
        self._plane = height, width, samples = tuple(lengths.get(role, 1) for role in "YXS")
        if len(self.shape) == 2 and "S" not in roles:  # any two axes make a picture
            self._plane = height, width, samples = *self.shape, 1
        is_held = samples in self.samples and max(height, width) <= self.longest_side
        if (
            not is_held
            or not 0 < height * width * samples == size <= LARGEST_CHUNK // self.dtype.itemsize
        ):
            raise ValueError(
                f"{self.format} cannot hold the shape {self.shape}, with axes {roles}: "
                "write .tif, .npy or .zarr"
            )
        if self._density(*self.density) and not self.metadata.axis("Z").spacing:
            self.keeps.add("pixel size")

    def memory(self, block: Shape) -> int:
        return 3 * math.prod(self.shape) * self.dtype.itemsize

    def begin(self, draft: Path, block: Shape) -> None:
        self._draft = draft
        self._pixels = np.empty(self.shape, np.uint8 if self.dtype == bool else self.dtype)

    def write(self, box: Box, pixels: NDArray[Any]) -> None:
        self._pixels[slices(box)] = as_grey(pixels)

    def _picture(self) -> NDArray[Any]:
        pixels, roles = self._pixels, self.metadata.roles
        pixels = np.moveaxis(pixels, roles.index("S"), -1) if "S" in roles else pixels
        return np.ascontiguousarray(pixels.reshape(self._plane[: 2 + (self._plane[2] > 1)]))

    def _density(self, unit: str, most: int) -> list[int]:
        """Pixels to the unit, across and down, if the format's integers can say it within 1%."""
        spacings = (self.metadata.axis(role).spacing_in(unit) for role in "XY")
        density = [1 / spacing for spacing in spacings if spacing]
        fits = all(n <= most and abs(round(n) - n) < 0.01 * n for n in density)
        return [*map(round, density)] if len(density) == 2 and fits else []


class PngWriter(_Writer):
    format, types, samples, longest_side = "PNG", ("uint8", "uint16"), (1, 2, 3, 4), 1_000_000
    density = "m", 2**31 - 1

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        if self.metadata.palette and self.dtype == np.uint8 and self._plane[2] == 1:
            self.keeps.add("palette")

    def _encoded(self) -> bytes:
        if "palette" not in self.keeps:
            return imagecodecs.png_encode(self._picture())  # type: ignore[return-value]
        image = Image.fromarray(self._picture())
        image.putpalette((self.metadata.palette or b"")[: 4 * 256].ljust(4 * 256, b"\xff"), "RGBA")
        image.save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    def finish(self) -> None:
        encoded = memoryview(self._encoded())
        with self._draft.open("xb") as file:
            file.write(encoded[: _PNG_HEADER.size])
            if profile := self.metadata.profile:
                PngImagePlugin.putchunk(file, b"iCCP", b"ICC\0\0", zlib.compress(profile))
            if density := self._density(*self.density):
                PngImagePlugin.putchunk(file, b"pHYs", struct.pack(">IIB", *density, 1))
            file.write(encoded[_PNG_HEADER.size :])


class JpegWriter(_Writer):
    format, types, samples, longest_side = "JPEG", ("uint8",), (1, 3), 65_500
    density = "inch", 2**16 - 1

    def finish(self) -> None:
        dpi = tuple(self._density(*self.density) or (0, 0))
        Image.fromarray(self._picture()).save(
            self._draft,
            "JPEG",
            quality=95,
            subsampling=0,
            icc_profile=self.metadata.profile,
            dpi=dpi,
        )
