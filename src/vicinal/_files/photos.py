"""PNG and JPEG, which hold one plane. PNG goes through libpng: Pillow cuts colour to 8 bits."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from vicinal._files.picture import Picture, mask_as_grey


def read_png(path: Path) -> Picture:
    pixels = imagecodecs.png_decode(path.read_bytes())
    return Picture(pixels, "YXS"[: pixels.ndim])


def write_png(file: BinaryIO, picture: Picture) -> None:
    file.write(imagecodecs.png_encode(_plane(picture, "PNG", ("uint8", "uint16"), (1, 2, 3, 4))))


def read_jpeg(path: Path) -> Picture:
    with Image.open(path, formats=["JPEG"]) as image:
        upright = ImageOps.exif_transpose(image)
    if upright.mode == "CMYK":
        return Picture(np.asarray(upright.convert("RGB")), "YXS")
    pixels = np.asarray(upright)
    return Picture(pixels, "YXS"[: pixels.ndim], upright.info.get("icc_profile"))


def write_jpeg(file: BinaryIO, picture: Picture) -> None:
    image = Image.fromarray(_plane(picture, "JPEG", ("uint8",), (1, 3)))
    image.save(file, "JPEG", quality=95, subsampling=0, icc_profile=picture.profile)


def _plane(
    picture: Picture, format: str, types: Sequence[str], samples: Sequence[int]
) -> NDArray[Any]:
    """The pixels by row, column and sample, if the format can hold them as they are."""
    pixels, axes = mask_as_grey(picture.pixels), picture.axes
    if pixels.dtype.name not in types:
        raise ValueError(
            f"{format} cannot hold {pixels.dtype}: pass --dtype {' or '.join(types)}, "
            "or write .tif or .npy"
        )
    lengths = dict(zip(axes, pixels.shape, strict=True))
    shape = lengths.get("Y", 1), lengths["X"], lengths.get("S", 1)
    if np.prod(shape) != pixels.size or shape[2] not in samples or not pixels.size:
        raise ValueError(
            f"{format} cannot hold the shape {pixels.shape}, with axes {axes}: write .tif or .npy"
        )
    if "S" in axes:
        pixels = np.moveaxis(pixels, axes.index("S"), -1)
    return np.ascontiguousarray(pixels.reshape(shape if shape[2] > 1 else shape[:2]))
