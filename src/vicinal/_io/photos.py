"""PNG and JPEG, which hold one plane, and are read and written whole.

PNG goes through libpng, since Pillow cuts colour to 8 bits.
"""

from __future__ import annotations

import functools
import io
import math
import struct
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, NoReturn

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, JpegImagePlugin, PngImagePlugin

from vicinal._io import writer
from vicinal._io.access import LARGEST_CHUNK, Contents, ReadAtOnce, Selection, as_grey
from vicinal._io.axes import from_resolution, lettered
from vicinal._io.metadata import Metadata
from vicinal._io.writer import LossyError
from vicinal._ir.regions import Box, Shape, slices

_PNG_HEADER = struct.Struct(">24xBB7x")  # the signature and IHDR, for the depth and the colour type
_PNG_SIGNATURE, _PNG_CHUNK = 8, struct.Struct(">I4s")  # a chunk ends in 4 bytes of checksum
_PNG_TEXTS = b"tEXt", b"zTXt", b"iTXt"
_PNG_INDEXED = 3
_PNG_SAMPLES = {0: 1, 2: 3, 4: 2, 6: 4}
_COLOURS = {2: ["gray", "alpha"], 4: ["red", "green", "blue", "alpha"]}
_EXIF_RESOLUTION = ExifTags.Base.XResolution, ExifTags.Base.ResolutionUnit


def _described(
    height: int, width: int, samples: int, profile: Any, dpi: Any
) -> tuple[Shape, Metadata]:
    shape = (height, width, samples)[: 2 + (samples > 1)]
    metadata = Metadata(lettered("YXS"[: len(shape)]), is_rgb=True, profile=profile or None)
    densities = zip("XY", dpi or (), strict=False)
    spacings = {role: from_resolution(float(n), "inch") for role, n in densities if n}
    return shape, metadata.measured(spacings).by_channel(shape, colour=_COLOURS.get(samples, ()))


def _png_orientation(file: BinaryIO) -> int:
    """Return the orientation in a PNG's EXIF, which may come after its pixels."""
    file.seek(_PNG_SIGNATURE)
    while len(start := file.read(_PNG_CHUNK.size)) == _PNG_CHUNK.size:
        length, kind = _PNG_CHUNK.unpack(start)
        if kind == b"eXIf":
            with suppress(SyntaxError, struct.error):  # viewers pass over a damaged one too
                (exif := Image.Exif()).load(file.read(min(length, LARGEST_CHUNK)))
                turn = exif.get(ExifTags.Base.Orientation, 1)
                return int(turn) if turn in range(1, 9) else 1
            break
        file.seek(length + 4, io.SEEK_CUR)
    return 1


def _upright(decode: Callable[[Path], NDArray[Any]], path: Path, orientation: int) -> NDArray[Any]:
    """Decode a picture, and turn it as one of EXIF's eight orientations says."""
    pixels = decode(path).swapaxes(0, 1) if orientation > 4 else decode(path)
    down, across = [(1, 1), (1, -1), (-1, -1), (-1, 1)][(orientation - 1) % 4]
    return pixels[::down, ::across]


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
        header, orientation = _without_text(file), _png_orientation(file)
    with PngImagePlugin.PngImageFile(header) as image:
        depth, kind = _PNG_HEADER.unpack_from(header.getvalue())
        info, colours, turn = image.info, image.palette, -1 if orientation > 4 else 1
        (width, height), dpi = image.size[::turn], info.get("dpi", ())[::turn]
    samples = 1 if kind == _PNG_INDEXED else _PNG_SAMPLES[kind] + ("transparency" in info)
    shape, metadata = _described(height, width, samples, info.get("icc_profile"), dpi)
    decode, dtype = _decode_png, np.dtype(np.uint16 if depth == 16 else np.uint8)
    if kind == _PNG_INDEXED:
        palette = _palette(colours and colours.palette, info.get("transparency"))
        decode, metadata = _decode_indices, replace(metadata, palette=palette)
    pixels = ReadAtOnce(shape, dtype, functools.partial(_upright, decode, path, orientation))
    return Contents(pixels, metadata, is_picture=True)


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
        ReadAtOnce(shape, np.dtype(np.uint8), functools.partial(_decode_jpeg, path)), metadata
    )


def _decode_jpeg(path: Path) -> NDArray[Any]:
    with JpegImagePlugin.JpegImageFile(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(image.convert("RGB") if image.mode == "CMYK" else image)


class _PhotoWriter(writer.Writer):
    seeks_each_row = False
    types: ClassVar[tuple[str, ...]]
    samples: ClassVar[tuple[int, ...]]
    longest_side: ClassVar[int]
    density: ClassVar[tuple[str, int]]  # its unit, and the most pixels to that
    is_lossy = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        if self.is_lossy and (
            self.dtype == bool or self.metadata.is_labels or self.metadata.palette
        ):
            self._refuse_lossy()
        if self.dtype.name not in ("bool", *self.types):
            raise (LossyError if self.metadata.is_labels else ValueError)(
                f"{self.format} cannot hold {self.dtype}: pass --dtype {' or '.join(self.types)} "
                "(in Python, use astype), or write .tif, .npy or .zarr"
            )
        roles, size = self.metadata.roles, math.prod(self.shape)
        lengths = dict(zip(roles, self.shape, strict=True))
        self._order = np.argsort(["YXS".find(role) for role in roles], stable=True)
        self._plane = height, width, samples = tuple(lengths.get(role, 1) for role in "YXS")
        if len(self.shape) == 2 and "S" not in roles:  # any two axes make a picture
            self._plane = height, width, samples = *self.shape, 1
            self._order = np.arange(2)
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

    def _refuse_lossy(self) -> NoReturn:
        raise LossyError(
            f"{self.format} would change the values of a mask or of labels: "
            f"write {self.path.with_suffix('.png')} or .tif"
        )

    def memory(self, block: Shape) -> int:
        return 3 * math.prod(self.shape) * self.dtype.itemsize

    def begin(self, draft: Path, block: Shape) -> None:
        self._draft = draft
        self._pixels = np.empty(self.shape, np.uint8 if self.dtype == bool else self.dtype)

    def write(self, box: Box, pixels: NDArray[Any]) -> None:
        self._pixels[slices(box)] = as_grey(pixels)

    def _picture(self) -> NDArray[Any]:
        pixels = self._pixels.transpose(self._order)
        return np.ascontiguousarray(pixels.reshape(self._plane[: 2 + (self._plane[2] > 1)]))

    def _density(self, unit: str, most: int) -> list[int]:
        """Pixels to the unit, across and down, if the format's integers can say it within 1%."""
        spacings = (self.metadata.axis(role).spacing_in(unit) for role in "XY")
        density = [1 / spacing for spacing in spacings if spacing]
        fits = all(n <= most and abs(round(n) - n) < 0.01 * n for n in density)
        return [*map(round, density)] if len(density) == 2 and fits else []


class PngWriter(_PhotoWriter):
    format, types, samples, longest_side = "PNG", ("uint8", "uint16"), (1, 2, 3, 4), 1_000_000
    density = "m", 2**31 - 1

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        if self.metadata.palette and self.dtype == np.uint8 and self._plane[2] == 1:
            self.keeps.add("palette")

    def memory(self, block: Shape) -> int:
        return super().memory(block) + math.prod(self.shape) * self.metadata.has_missing

    def begin(self, draft: Path, block: Shape) -> None:
        super().begin(draft, block)
        has_marks = self.metadata.has_missing and self.metadata.alpha_axis is not None
        self._valid = np.empty(self.shape, bool) if has_marks else None

    def write_masked(self, box: Box, pixels: NDArray[Any], valid: NDArray[np.bool_]) -> None:
        if self._valid is None:
            super().write_masked(box, pixels, valid)
        else:
            self._valid[slices(box)] = valid
            self.write(box, pixels)

    def _mark_by_alpha(self, valid: NDArray[np.bool_], axis: int) -> None:
        """Make transparent the pixels that lack all of their colours."""
        first, *others, _ = np.moveaxis(valid, axis, 0)
        if not all(np.array_equal(first, other) for other in others):
            self.refuse_missing()
        np.moveaxis(self._pixels, axis, 0)[-1][~first] = 0

    def _encoded(self) -> bytes:
        if "palette" not in self.keeps:
            # Its own guess at the size forgets the byte that starts each row.
            room = 2 * (picture := self._picture()).nbytes + 2 * len(picture) + 4096
            return bytes(imagecodecs.png_encode(picture, out=room))
        image = Image.fromarray(self._picture())
        image.putpalette((self.metadata.palette or b"")[: 4 * 256].ljust(4 * 256, b"\xff"), "RGBA")
        image.save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    def finish(self) -> None:
        if self._valid is not None:
            self._mark_by_alpha(self._valid, self.metadata.alpha_axis or 0)
        encoded = memoryview(self._encoded())
        with self._draft.open("wb") as file:
            file.write(encoded[: _PNG_HEADER.size])
            if profile := self.metadata.profile:
                PngImagePlugin.putchunk(file, b"iCCP", b"ICC\0\0", zlib.compress(profile))
            if density := self._density(*self.density):
                PngImagePlugin.putchunk(file, b"pHYs", struct.pack(">IIB", *density, 1))
            file.write(encoded[_PNG_HEADER.size :])


class JpegWriter(_PhotoWriter):
    format, types, samples, longest_side = "JPEG", ("uint8",), (1, 3), 65_500
    density, is_lossy = ("inch", 2**16 - 1), True

    def finish(self) -> None:
        lit = np.count_nonzero(self._pixels)
        is_mask = (
            0 < lit == np.count_nonzero(self._pixels == self._pixels.max()) < self._pixels.size
        )
        if is_mask and self._plane[2] == 1:
            self._refuse_lossy()
        dpi = tuple(self._density(*self.density) or (0, 0))
        Image.fromarray(self._picture()).save(
            self._draft,
            "JPEG",
            quality=95,
            subsampling=0,
            icc_profile=self.metadata.profile,
            dpi=dpi,
        )
