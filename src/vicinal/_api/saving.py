"""Saves images: checks what that would destroy, and finds values to mark missing pixels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from vicinal import _io
from vicinal._api import evaluation
from vicinal._api.chains import Chain, named_device, program_of
from vicinal._api.meaning import alpha
from vicinal._api.meaning.sources import Meant
from vicinal._compiler.ir import BOOL, U8, U16
from vicinal._interop.devices import name_of
from vicinal._io.advice import AdviceError, Fix
from vicinal._io.metadata import Metadata
from vicinal._io.nodata import ClashError, Sentinel
from vicinal._io.outputs import check_apart, check_output
from vicinal._ops.elementwise import substituted
from vicinal._ops.graph import Program
from vicinal._runtime.progress import SILENT, Progress


class _Saved:
    """An image that is to be written, with the values that could still mark its missing pixels."""

    def __init__(self, path: Path, chain: Chain, options: _io.Options) -> None:
        if not chain.shape:
            raise ValueError("a single number is no image to save: use compute")
        image, format = chain._meant, _io.format_of(path).name
        image = image._replace(metadata=Metadata.or_guessed(image.metadata, chain.shape))
        if format != "Zarr" or options.pyramid or path.stem.lower().endswith(".ome"):
            image = image._replace(metadata=_as_it_lies(image.metadata))
        if image.pixels.dtype == BOOL and format in ("PNG", "TIFF"):
            image = alpha.for_a_file(image, U8)
        elif image.pixels.dtype in (U8, U16):
            image = alpha.for_a_file(image, image.pixels.dtype)
        if image.metadata and image.metadata.is_premultiplied and format not in ("TIFF", "Zarr"):
            image = alpha.straightened(image)
        self.path, self.image, self._options = path, image, options
        dtype, validity = image.pixels.dtype, image.validity
        own = validity.nodata_in(dtype) if validity.valid else None
        others = [each for each in Sentinel.choices(own, dtype) if repr(each) != repr(own)]
        self._marks, self._clashes = [own, *others], set[str]()

    def writer(self) -> _io.Writer:
        """Return a new writer, with the best mark that no valid pixel has been found to hold."""
        pixels, known, validity = self.image
        assert known
        for nodata in self._marks:
            metadata = replace(known, nodata=nodata, has_missing=bool(validity.valid))
            writer = _io.writer_for(self.path, pixels.shape, pixels.dtype, metadata, self._options)
            if repr(writer.metadata.nodata) not in self._clashes:
                return writer
        raise AdviceError(
            f"{self.path} marks missing pixels only by a value, and valid ones hold all that could "
            "serve",
            Fix("save a wider type, with astype", "add --dtype with a wider type"),
            Fix("save image.filled(0)", "add the step filled:0"),
        )

    def rule_out(self, writer: _io.Writer) -> None:
        self._clashes.add(repr(writer.metadata.nodata))


def save(
    images: Sequence[tuple[Path, Chain]],
    device: Any,
    options: _io.Options,
    progress: Progress = SILENT,
) -> None:
    """Write each image to its path, in one job.

    If a valid pixel turns out to equal a no-data value, it starts again with another.
    """
    chains, outputs = [chain for _, chain in images], [_Saved(*each, options) for each in images]
    inputs = program_of(chains).images
    for path, chain in images:
        check_output(path, inputs, chain.shape, overwrite=options.overwrite)
    check_apart([path for path, _ in images])
    asked = named_device(chains) if device is None else name_of(device)
    while outputs:
        writers = [output.writer() for output in outputs]
        programs = (
            _program(o.image, w.metadata.nodata) for o, w in zip(outputs, writers, strict=True)
        )
        program = Program(tuple(expr for each in programs for expr in each.outputs))
        try:
            evaluation.backend(program, asked, options.budget, progress).write(writers)
        except ClashError as clash:
            index = [output.path for output in outputs].index(clash.args[0])
            outputs[index].rule_out(writers[index])
            progress.expect(1)
        else:
            for writer in writers:
                writer.announce()
            return


def _as_it_lies(metadata: Metadata | None) -> Metadata | None:
    """Return metadata whose space axes are Z, Y and X in order, as a transposed image is shown."""
    axes = [*metadata.axes] if metadata else []
    space = [index for index, axis in enumerate(axes) if axis.role in "ZYX"]
    roles = [axes[index].role for index in space]
    usual = [*"ZYX"[3 - len(space) :]] if metadata and metadata.affine else sorted(roles)[::-1]
    if not metadata or roles == usual:
        return metadata
    if metadata.is_on_ground:
        raise ValueError(
            "a raster with a place needs its rows before its columns: transpose it back"
        )
    new = dict(zip("ZYX"[-len(space) :], roles, strict=True))  # each role, from the old one
    for index, role in zip(space, new, strict=True):
        axes[index] = replace(axes[index], role=role, name=role.lower())
    rest = iter(sorted({*"XYZ"} - {*roles}))
    to_old = np.eye(4)[:, [*("XYZ".index(new.get(role) or next(rest)) for role in "XYZ"), 3]]
    return replace(
        metadata, axes=tuple(axes), affine=metadata.affine and metadata.affine.after(to_old)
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
