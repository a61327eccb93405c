"""Where lazy images come from: arrays and files."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from vicinal import _io
from vicinal._api.checks import spacing_along, truth, whole_number
from vicinal._api.lazy import LazyImage, as_lazy, described, held, is_deferred
from vicinal._api.missing import COMPLETE, Validity, is_masked_array
from vicinal._compiler.ir import F64
from vicinal._interop.arrays import is_plain
from vicinal._io.axes import Axis, lettered
from vicinal._io.metadata import Metadata
from vicinal._kernels.numbers import is_float
from vicinal._ops.elementwise import differs
from vicinal._ops.graph import Quantity
from vicinal._ops.indexing import broadcast
from vicinal._ops.numbers import as_pixel, fractional_type

_LETTERS = "TZCYXS"


def lazy(
    array: Any,
    *,
    axes: str | None = None,
    spacing: float | Sequence[float | None] | None = None,
    units: str | Sequence[str | None] | None = None,
    like: LazyImage | None = None,
    nodata: float | None = None,
    mask: ArrayLike | None = None,
) -> LazyImage:
    """A lazy image over any kind of array that filters take. Its pixels are read on computing.

    The keywords give it what a file would have. `axes` has a letter for each axis, of t, z, c, y, x
    and s. `spacing` and `units` have one value, or one for each space axis or for every axis.
    `like` copies all that from another image. `nodata` and `mask` say which pixels are missing.

    >>> vc.lazy(np.uint8([1, 2, 3]))[1:] / 2
    LazyImage(shape=(2,), dtype=float64, steps=2)
    >>> vc.lazy(np.zeros((2, 5, 8, 8)), axes="czyx", spacing=(2, 0.5, 0.5), units="um").spacing
    (None, 2.0, 0.5, 0.5)
    """
    is_told = nodata is not None or mask is not None
    image = as_lazy(np.asarray(array) if is_told and is_foreign(array) else array)
    metadata = image._metadata if like is None else _copied(like, image)
    if axes is not None:
        metadata = _with_axes(metadata, axes, image.shape)
    if spacing is not None or units is not None:
        metadata = _measured(metadata or _assumed(image.shape, spacing), spacing, units)
    if metadata is not image._metadata:
        image = described(image, metadata, image._validity)
    if like is not None and not is_told and not image._validity.valid:
        is_alike = like.nodata is not None and (like.dtype == image.dtype or is_float(image.dtype))
        nodata = like._validity.nodata_in(image.dtype) if is_alike else None
    return image._narrowed(nodata, mask)


def is_foreign(array: Any) -> bool:
    """Whether it would warn that its own missing pixels are lost."""
    return is_plain(array) and not is_deferred(array) and not is_masked_array(array)


def _copied(like: Any, image: LazyImage) -> Metadata | None:
    if not isinstance(like, LazyImage):
        raise TypeError(f"like must be a lazy image, as open gives, not {type(like).__name__}")
    if like.shape != image.shape:
        raise ValueError(f"like has the shape {like.shape}, not {image.shape}: slice it to match")
    is_same = like.dtype == image.dtype  # else its values can hardly mean the same
    return like._metadata and like._metadata.of_quantity(
        Quantity.PIXEL if is_same else Quantity.OTHER
    )


def _with_axes(metadata: Metadata | None, letters: Any, shape: tuple[int, ...]) -> Metadata:
    if not isinstance(letters, str):
        raise TypeError(f'axes must be one string of letters, such as "zyx", not {letters!r}')
    roles = letters.upper()
    if len(roles) != len(shape) or len({*roles} & {*_LETTERS}) < len(roles):
        raise ValueError(
            f"axes must have a different letter of {_LETTERS.lower()} for each axis of the shape "
            f"{shape}, not {letters!r}"
        )
    metadata = metadata or Metadata((Axis(),) * len(shape), is_rgb=True)
    pairs = zip(metadata.axes, lettered(roles), strict=True)
    return replace(metadata, axes=tuple(replace(a, role=b.role, name=b.name) for a, b in pairs))


def _assumed(shape: tuple[int, ...], spacing: Any) -> Metadata:
    """An array of three axes with a spacing for each is a volume."""
    is_volume = len(shape) == 3 and np.ndim(spacing) == 1 and len(spacing) == 3 and all(spacing)
    return Metadata(lettered("ZYX"), is_rgb=True) if is_volume else Metadata.unnamed(shape)


def _measured(metadata: Metadata, spacing: Any, units: Any) -> Metadata:
    axes = [*metadata.axes]
    space = [index for index, axis in enumerate(axes) if axis.role in "ZYX"]

    def by_axis(given: Any, name: str) -> dict[int, Any]:
        if np.ndim(given) == 0:
            return {} if given is None else dict.fromkeys(space, given)
        if len(given) not in (len(space), len(axes)):
            raise ValueError(
                f"{name} must have one value, or one for each of the axes {metadata.roles.lower()} "
                f"or for each that is in space, not {len(given)}"
            )
        places = range(len(axes)) if len(given) == len(axes) else space
        return {axis: each for axis, each in zip(places, given, strict=True) if each is not None}

    steps, names = by_axis(spacing, "spacing"), by_axis(units, "units")
    for index in {*steps, *names}:
        step, unit = steps.get(index, axes[index].spacing), names.get(index, axes[index].unit)
        if step is None:
            raise ValueError(f"units names axis {index}, whose spacing is unknown: give that too")
        if not isinstance(unit, str | None):
            raise TypeError(f'units must be text, such as "µm", not {unit!r}')
        axes[index] = axes[index].measured(spacing_along(step, [0], 1)[0], unit)
    return replace(metadata, axes=tuple(axes))


def open(
    path: str | os.PathLike[str],
    *,
    series: int | None = None,
    level: int = 0,
    nodata: float | None = None,
    masked: bool = True,
    mask_and_scale: bool = False,
    palette: Literal["colors", "indices"] = "colors",
) -> LazyImage:
    """A lazy image over a PNG, JPEG, TIFF, NPY or Zarr. Only its header is read now.

    Filters run along its space axes, and leave channels and time alone, unless given `axes`.
    `series` picks one image of several, such as the positions of an OME-TIFF. `level` picks a
    resolution of a pyramid, where 0 is the finest and −1 the coarsest.

    The file's no-data value or mask says which pixels are missing, unless `masked` is false.
    `nodata` replaces that value. `mask_and_scale` gives physical values, as floats with NaN where
    they are missing. `palette="indices"` gives the classes of a class raster, not their colours.

    >>> vc.lazy(np.zeros((4, 5, 3), np.uint8)).save("photo.png")
    >>> vc.open("photo.png").axis_names
    ('y', 'x', 's')
    """
    if not isinstance(palette, str) or palette not in ("colors", "indices"):
        raise ValueError(f'palette must be "colors" or "indices", not {palette!r}')
    series = None if series is None else whole_number(series, "series")
    selection = _io.Selection(series, whole_number(level, "level"), palette == "indices")
    masked, mask_and_scale = truth(masked, "masked"), truth(mask_and_scale, "mask_and_scale")
    file = _io.read(_io.path_of(path), selection)
    image = held(file, file.metadata)
    if masked:
        image = described(
            image, file.metadata, _stated(file, image, is_replaced=nodata is not None)
        )
    image = image._narrowed(nodata, None)
    return _physical(image, file) if mask_and_scale else image


def _stated(file: _io.File, image: LazyImage, *, is_replaced: bool) -> Validity:
    """What a file says is missing. As in GDAL, a mask overrules the no-data value."""
    nodata = None if is_replaced else file.metadata.nodata
    nodata = None if nodata is None else as_pixel(nodata, image.dtype)
    if file.mask:
        valid = broadcast(held(file.mask)._expr, image.shape)
    elif nodata is not None:
        valid = differs(image._expr, nodata)
    else:
        return COMPLETE
    return Validity(valid, nodata, image.dtype, is_marked=True)


def _physical(image: LazyImage, file: _io.File) -> LazyImage:
    """In float32 where that tells the stored values apart."""
    metadata = file.metadata
    if metadata.unparsed:
        raise ValueError(
            f"mask_and_scale needs the {metadata.unparsed[0]} of {file.name}: {_io.NEEDS_GDAL}"
        )
    scales, offsets = metadata.by_band("scale"), metadata.by_band("offset")
    is_coarse = bool(np.any(abs(offsets) > abs(scales) * 2**16))
    type = F64 if is_coarse else np.promote_types(fractional_type(image.dtype), np.float32)
    values = image.astype(type)
    if np.any(scales != 1) or np.any(offsets != 0):
        values = values * scales.astype(type) + offsets.astype(type)
    return described(values, metadata.unscaled(), Validity(image._validity.valid))
