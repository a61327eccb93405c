"""The options that say how to open a file, and `vicinal info`, which shows what it then holds."""

from __future__ import annotations

import argparse
import itertools
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from vicinal import _io
from vicinal._api import sources
from vicinal._api.keywords import Call
from vicinal._api.lazy import LazyImage
from vicinal._api.meaning.axes import are_names
from vicinal._cli.grammar import Length, read_lengths
from vicinal._cli.reports import printable
from vicinal._cli.steps import Axes
from vicinal._io import stacks
from vicinal._io.gdal import moved_place
from vicinal._io.grids import parse_number
from vicinal._io.metadata import Band, Metadata
from vicinal._kernels.stencil import by

_DIALECTS = {"ome": "OME-", "imagej": "ImageJ ", "": ""}
_PALETTES = "applied: --palette indices reads the classes", "kept: --palette colors applies it"


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--axes", help="the axes to work along, or names for all of a file's, such as zyx")
    add("--spacing", type=read_lengths, help="a pixel's size, such as 2x0.3x0.3um; 1 gives pixels")
    add("--series", type=int, help="which image of several in a file, from 0")
    add("--level", type=int, default=0, help="which resolution of a pyramid")
    add(
        "--sel",
        type=_choice,
        action="append",
        default=[],
        metavar="AXIS=CHOICE",
        help="one channel or plane, such as c=DAPI or t=0",
    )
    add("--nodata", type=parse_number, help="the value of missing pixels, in place of the file's")
    add(
        "--masked",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="heed the file's missing pixels and its alpha",
    )
    add(
        "--mask-and-scale",
        action=argparse.BooleanOptionalAction,
        help="read physical values, or the stored counts",
    )
    add(
        "--palette",
        choices=["colors", "indices"],
        help="how to read a file that has a palette",
    )


def _choice(text: str) -> tuple[str, Any]:
    axis, equals, choice = text.partition("=")
    if not (axis and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not an axis and a choice, such as c=DAPI")
    return axis, choice


def opened(path: _io.Location, options: argparse.Namespace) -> tuple[LazyImage, Axes]:
    """Return a file's image, and the axes that --axes picks. Those count from the end."""
    names = "series", "level", "nodata", "masked", "mask_and_scale", "palette"
    image = sources.open(cast(Path, path), **{name: getattr(options, name) for name in names})
    if (letters := options.axes) and image._metadata and are_names(letters, image._metadata):
        image, letters = sources.lazy(image, axes=letters), None
    image = _selected(image, options)
    if isinstance(size := options.spacing, Length):
        image = sources.lazy(image, spacing=size.numbers, units=size.unit)
    return image, None if letters is None else _picked(image, letters)


def _picked(image: LazyImage, letters: str) -> Axes:
    try:
        axes = Call(image._expr, {}, image._metadata).given_axes([*letters])
    except ValueError as error:
        raise ValueError(
            f"{error}, and its shape {image.shape}. Choose from those with --axes"
        ) from None
    return tuple(axis - image.ndim for axis in axes)


def _selected(image: LazyImage, options: argparse.Namespace) -> LazyImage:
    for axis, choice in options.sel:  # a channel may be named 488
        is_index = re.fullmatch(r"-?\d+", choice) and choice not in image.channel_names
        try:
            image = image.sel(**{axis: int(choice) if is_index else choice})
        except IndexError as error:
            raise ValueError(f"--sel {axis}={choice}: {error}") from None
    return image


def info(options: argparse.Namespace) -> bool:
    options.series = options.series or 0  # the others are listed
    image, _ = opened(options.input, options)
    path, *others = stacks.listed(options.input) or [options.input]
    file = _io.read(path, _io.Selection(options.series))
    metadata = image._metadata or file.metadata
    lines = {
        "file": f"{path} ({_DIALECTS[metadata.dialect]}{file.format.name})",
        "stack": others and f"{1 + len(others):,} files, up to {others[-1]}",
        "series": metadata.series > 1 and f"{options.series} of 0 to {metadata.series - 1}",
        "shape": by(image.shape),
        "type": image.dtype.name,
        "axes": " ".join(name or "?" for name in image.axis_names),
        "spacing": ", ".join(
            f"{a.name} {a.spacing:g} {a.unit or ''}".strip() for a in metadata.axes if a.spacing
        )
        + " (not applied unless asked for)" * any(a.is_nominal for a in metadata.axes),
        "origin": ", ".join(
            f"{a.name} {a.origin:g} {a.unit or ''}".strip() for a in metadata.axes if a.origin
        ),
        "levels": len(levels := [*_levels(path, options.series)]) > 1 and ", ".join(levels),
        "chunks": by(file.chunk_shape),
        "missing": _missing(image, file),
        "palette": file.metadata.palette and _PALETTES[bool(metadata.palette)],
        **_place(metadata),
        "unread": metadata.unparsed and f"{', '.join(metadata.unparsed)}: {_io.NEEDS_GDAL}",
    }
    bands = ((f"band {index}", _band(band)) for index, band in enumerate(metadata.bands))
    series = (
        (f"series {i}", _series(path, i)) for i in range(metadata.series) if metadata.series > 1
    )
    for name, text in (*lines.items(), *bands, *series):
        if text:
            print(printable(f"{name:<8} {text}"))
    return True


def _series(path: _io.Location, index: int) -> str:
    file = _io.read(path, _io.Selection(index))
    return f"{by(file.shape)} {file.dtype.name}, {file.metadata.roles.lower().replace('q', '?')}"


def _levels(path: _io.Location, series: int) -> Iterator[str]:
    with warnings.catch_warnings(action="ignore"), suppress(ValueError):
        for level in itertools.count():
            yield by(_io.read(path, _io.Selection(series, level)).shape)


def _missing(image: LazyImage, file: _io.File) -> str:
    if not image._validity.valid:
        return ""
    value = [f"no-data value {image.nodata}"] * (image._validity.nodata is not None)
    return ", ".join(value + ["a mask"] * (bool(file.mask) or not value))


def _place(metadata: Metadata) -> dict[str, Any]:
    if not metadata.is_on_ground or not (place := moved_place(metadata)):
        return {"place": metadata.is_on_ground and "by GeoTIFF's tags"}
    crs, ways = place.crs or "", ["RPCs"] * bool(place.rpcs)
    ways += [f"{len(place.points)} control points"] * bool(place.points)
    if place.transform:
        ways.append(f"a corner at {place.transform[2]:.12g}, {place.transform[5]:.12g}")
    name, code = re.match(r'\w+\["([^"]*)"', crs), re.search(r'"(\w+)","?(\d+)"?\]\]$', crs)
    names = [name[1]] if name else []
    return {
        "crs": ", ".join(names + ([f"{code[1]}:{code[2]}"] if code else [])),
        "place": f"by {' and '.join(ways)}" * bool(ways),
    }


def _band(band: Band) -> str:
    parts = [
        band.name,
        band.colour not in ("gray", "undefined") and band.colour,
        band.scale != 1 and f"scale {band.scale:g}",
        band.offset and f"offset {band.offset:g}",
        band.unit and f"in {band.unit}",
    ]
    return ", ".join(part for part in parts if isinstance(part, str) and part)
