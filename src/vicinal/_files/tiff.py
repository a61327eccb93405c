"""TIFF, through tifffile."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from vicinal._files.picture import UNNAMED, Picture, mask_as_grey


@contextmanager
def _refusing_damage() -> Iterator[None]:
    """tifffile logs a stack that is cut short, and returns the pages before the cut."""
    errors: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            errors.append(record.getMessage())
        return False

    tifffile.logger().addFilter(note)
    try:
        yield
    finally:
        tifffile.logger().removeFilter(note)
    if errors:
        raise ValueError(f"it is damaged or cut short ({errors[0]})")


def read(path: Path) -> Picture:
    with _refusing_damage(), tifffile.TiffFile(path) as file:
        series = file.series[0]
        if file.flags <= {"shaped", "uniform"} and len(file.series) > 1:
            pixels, axes = _stack(file.series), UNNAMED + series.axes
        else:
            pixels, axes = series.asarray(), series.axes.replace("I", UNNAMED)
        page = series.keyframe
        # ImageJ keeps the colours that it shows measurements in as a palette.
        if page.photometric == PHOTOMETRIC.PALETTE and not file.is_imagej:
            colours: Any = page.colormap
            colours = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
            pixels, axes = colours.T.take(pixels, axis=0), axes + "S"
        elif page.photometric == PHOTOMETRIC.MINISWHITE and pixels.dtype.kind in "bu":
            pixels = pixels ^ pixels.dtype.type(2**page.bitspersample - 1)
        elif page.photometric == PHOTOMETRIC.SEPARATED:
            raise ValueError("its colours are CMYK: convert them to RGB first")
        return Picture(pixels, axes, page.iccprofile)


def _stack(series: list[tifffile.TiffPageSeries]) -> np.ndarray:
    """Pages that were appended one by one each count as a series."""
    if len({(each.shape, each.dtype) for each in series}) > 1:
        raise ValueError(f"it holds {len(series)} images that differ in shape or type")
    return np.stack([each.asarray() for each in series])


def write(file: BinaryIO, picture: Picture) -> None:
    pixels, axes = picture.pixels, picture.axes
    samples = pixels.shape[axes.index("S")] if "S" in axes else 1
    tifffile.imwrite(
        file,
        mask_as_grey(pixels) if samples > 1 else pixels,
        photometric="rgb" if samples in (3, 4) else "minisblack",
        planarconfig=None if samples == 1 else "contig" if axes.endswith("S") else "separate",
        iccprofile=picture.profile,
        metadata={"axes": axes},
    )
