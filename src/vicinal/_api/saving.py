"""Saves an image: checks what that would destroy, and finds a value to mark missing pixels."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from vicinal import _io
from vicinal._api import evaluation
from vicinal._api.meaning import alpha
from vicinal._api.meaning.sources import Meant
from vicinal._compiler.ir import BOOL, U8, U16
from vicinal._io.advice import AdviceError, Fix
from vicinal._io.metadata import Metadata
from vicinal._io.nodata import ClashError, Sentinel
from vicinal._io.outputs import check_output
from vicinal._ops.elementwise import substituted
from vicinal._ops.graph import Program
from vicinal._runtime.progress import Progress


def save(
    image: Meant,
    inputs: Sequence[object],
    path: Path,
    device: str | None,
    options: _io.Options,
    progress: Progress,
) -> None:
    """Write an image that is made of some inputs.

    If a valid pixel turns out to equal the no-data value, it starts again with another.
    """
    format, shape = _io.format_of(path), image.pixels.shape
    check_output(path, inputs, shape, overwrite=options.overwrite)
    image = image._replace(metadata=Metadata.or_guessed(image.metadata, shape))
    if image.pixels.dtype == BOOL and format.name in ("PNG", "TIFF"):
        image = alpha.for_a_file(image, U8)
    elif image.pixels.dtype in (U8, U16):
        image = alpha.for_a_file(image, image.pixels.dtype)
    if image.metadata and image.metadata.is_premultiplied and format.name not in ("TIFF", "Zarr"):
        image = alpha.straightened(image)

    dtype, validity = image.pixels.dtype, image.validity
    own = validity.nodata_in(dtype) if validity.valid else None
    others = [each for each in Sentinel.choices(own, dtype) if repr(each) != repr(own)]
    tried = set[str]()
    for nodata in own, *others:
        assert image.metadata
        metadata = replace(image.metadata, nodata=nodata, has_missing=bool(validity.valid))
        writer = _io.writer_for(path, shape, dtype, metadata, options)
        if (value := repr(writer.metadata.nodata)) in tried:
            continue
        tried.add(value)
        with suppress(ClashError):
            evaluation.backend(
                _program(image, writer.metadata.nodata), device, options.budget, progress
            ).write([writer])
            writer.announce()
            return
        progress.expect(1)
    raise AdviceError(
        f"{path} marks missing pixels only by a value, and valid ones hold all that could serve",
        Fix("save a wider type, with astype", "add --dtype with a wider type"),
        Fix("save image.filled(0)", "add the step filled:0"),
    )


def _program(image: Meant, nodata: float | None) -> Program:
    """Return the program of the pixels, and then of their validity if some may be missing."""
    pixels, _, validity = image
    if not validity.valid:
        return Program((pixels,))
    marked = (
        validity.marked(pixels) if nodata is None else substituted(pixels, validity.valid, nodata)
    )
    return Program((marked, validity.valid))
