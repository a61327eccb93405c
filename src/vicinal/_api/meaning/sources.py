"""Turns what a file or a `DataArray` stores and says into the image that it means."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from vicinal._api.missing import COMPLETE, Validity
from vicinal._compiler.ir import BOOL, F32, F64, U8, U16
from vicinal._io import File
from vicinal._io.access import Coloured, Differing, Reinterpreted
from vicinal._io.axes import UNNAMED, lettered
from vicinal._io.metadata import Band, Marks, Metadata
from vicinal._ops.arithmetic import add, applied, multiply
from vicinal._ops.elementwise import both, converted, differs, numbers_among
from vicinal._ops.graph import Expr
from vicinal._ops.indexing import broadcast, last_along
from vicinal._ops.numbers import as_pixel, fractional_type

_LETTERS = "TZCYXS"


class Meant(NamedTuple):
    """Pixels, with what is known of them."""

    pixels: Expr
    metadata: Metadata | None
    validity: Validity = COMPLETE


def as_shown(file: File, palette: str | None) -> File:
    """Return a file whose pixels are what it means: a picture's colours, and any other's values."""
    metadata = file.metadata
    if file.white is not None:
        file = file.through(Reinterpreted(file.pixels, file.dtype, file.white))
        file.metadata = replace(metadata, is_negative=False)
        return file
    entries = np.frombuffer(metadata.palette or b"", U8).reshape(-1, 4)
    if palette == "colors" and metadata.band_axis is None and (lut := metadata.bands[0].lut):
        entries = np.insert(np.frombuffer(lut, U8).reshape(3, -1).T, 3, 255, axis=1)
    is_wanted = palette == "colors" or (palette is None and file.is_picture)
    if not (is_wanted and len(entries)) or (not metadata.palette and file.dtype != U8):
        return file
    return _through_palette(file, entries, may_be_grey=palette is None)


def _through_palette(file: File, entries: Any, *, may_be_grey: bool) -> File:
    is_grey = may_be_grey and bool((entries[:, :3] == entries[:, :1]).all())
    kept = {"gray": 0} if is_grey else {"red": 0, "green": 1, "blue": 2}
    kept |= {"alpha": 3} if (entries[:, 3] < 255).any() else {}
    colours, metadata = entries[:, [*kept.values()]], replace(file.metadata, palette=None)
    if len(kept) == 1:
        ramp = np.arange(count := len(entries)) * 256 // count
        is_stored = count >= 256 and np.array_equal(colours[:, 0], ramp)
        file = file.through(file.pixels if is_stored else Coloured(file.pixels, colours[:, 0]))
        file.metadata = replace(metadata, profile=None)
        return file
    shown = file.through(Coloured(file.pixels, colours))
    if file.mask or metadata.nodata is not None:  # both are those of the indices
        stored, value = (file.mask.pixels, 0) if file.mask else (file.pixels, metadata.nodata or 0)
        shown.mask = file.through(Differing(stored, value, gains_axis=True))
    metadata = replace(metadata, axes=metadata.axes + lettered("S"), is_rgb=True, nodata=None)
    shown.metadata = metadata.with_bands([Band(colour=name) for name in kept], len(file.shape))
    return shown


def resolved(pixels: Expr, metadata: Metadata, mask: Expr | None, *, masked: bool) -> Meant:
    """Return the image that stored pixels mean. Unless it is `masked`, none of them is missing."""
    metadata = replace(metadata, is_packed=metadata.is_scaled, heeds_alpha=masked)
    validity = _stated(pixels, metadata, mask) if masked else COMPLETE
    return Meant(pixels, replace(metadata, nodata=None, marks=Marks()), validity)


def _stated(pixels: Expr, metadata: Metadata, mask: Expr | None) -> Validity:
    """Return what a source calls missing. As in GDAL: its mask, else its values, else its alpha."""
    marks, type = metadata.marks, pixels.dtype
    given = (each for each in (metadata.nodata, *marks.values) if each is not None)
    values = [held for each in given if (held := as_pixel(each, type)) is not None]
    if mask:
        valid = numbers_among(pixels, broadcast(mask, pixels.shape))
    else:
        is_loose = marks.is_loose and type in (F32, F64)
        tests = [
            differs(pixels, value, is_loose=is_loose and 0 < abs(value) < math.inf)
            for value in dict.fromkeys(values)
        ]
        ends = ("greater_equal", marks.least), ("less_equal", marks.most)
        tests += [applied(name, pixels, end) for name, end in ends if end is not None]
        valid = both(*tests) or _opaque(pixels, metadata)
    is_marked = len(values) < 2 and marks.least is None and marks.most is None
    return (
        Validity(valid, next(iter(values), None), type, is_marked=is_marked) if valid else COMPLETE
    )


def _opaque(pixels: Expr, metadata: Metadata) -> Expr | None:
    """Return where the alpha of a GeoTIFF is not 0. That band itself is valid everywhere."""
    axis = replace(metadata, heeds_alpha=True).alpha_axis
    if axis is None or not metadata.is_on_ground or pixels.dtype not in (U8, U16):
        return None
    return applied("logical_or", converted(last_along(pixels, axis), BOOL), metadata.alpha_channel)


def with_scale(image: Meant, mask_and_scale: bool | None) -> Meant:
    """Return an image's physical values, or its stored counts, or with None leave that open."""
    if mask_and_scale is None:
        return image
    pixels, metadata, validity = image
    if not mask_and_scale:
        return image._replace(metadata=metadata and replace(metadata, is_packed=False))
    metadata = metadata or Metadata.bare(len(pixels.shape))
    if metadata.unknown_scale:
        raise ValueError(f"mask_and_scale cannot give physical values: {metadata.unknown_scale}")
    scales, offsets = metadata.by_band("scale"), metadata.by_band("offset")
    is_coarse = bool(np.any(abs(offsets) > abs(scales) * 2**16))  # for float32 to tell values apart
    type = F64 if is_coarse else np.promote_types(fractional_type(pixels.dtype), F32)
    values = converted(pixels, type)
    if metadata.is_scaled:
        values = add(multiply(values, scales.astype(type)), offsets.astype(type))
    is_masked_array = validity.is_masked_array
    return Meant(values, metadata.unscaled(), Validity(validity.valid, None, None, is_masked_array))


def with_axes(metadata: Metadata | None, letters: Any, shape: tuple[int, ...]) -> Metadata:
    """Return the metadata with a role for each axis, from the caller's letters."""
    if not isinstance(letters, str):
        raise TypeError(f'axes must be one string of letters, such as "zyx", not {letters!r}')
    roles = letters.upper()
    if len(roles) != len(shape) or len({*roles} & {*_LETTERS}) < len(roles):
        raise ValueError(
            f"axes must have a different letter of {_LETTERS.lower()} for each axis of the shape "
            f"{shape}, not {letters!r}"
        )
    metadata = metadata or Metadata.bare(len(shape))
    axes = []
    for axis, new in zip(metadata.axes, lettered(roles), strict=True):
        is_other = axis.role not in (UNNAMED, new.role) and "T" in (axis.role, new.role)
        own = new if is_other else axis  # a step in time is no length, nor the reverse
        axes.append(replace(own, role=new.role, name=new.name, is_guessed=False))
    if metadata.band_axis is not None and roles[metadata.band_axis] not in "CS":
        metadata = metadata.mixed([metadata.band_axis])
    return replace(metadata, axes=tuple(axes))
