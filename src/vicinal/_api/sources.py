"""Where lazy images come from: arrays and files."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from vicinal import _io
from vicinal._api.arguments import is_foreign
from vicinal._api.chains import remade, with_metadata
from vicinal._api.checks import spacing_along, truth, whole_number
from vicinal._api.lazy import LazyImage, as_lazy, held
from vicinal._api.meaning.sources import as_shown, resolved, with_axes, with_scale
from vicinal._api.meaning.values import check_same_grid
from vicinal._api.numbers import fixed
from vicinal._io import stacks
from vicinal._io.access import Sliced
from vicinal._io.advice import AdviceError
from vicinal._io.axes import UNNAMED, Spacing
from vicinal._io.metadata import Marks, Metadata
from vicinal._io.xarrays import is_data_array
from vicinal._kernels.numbers import is_float
from vicinal._ops.graph import Quantity

_IN_FILES = ("zarr", "Array"), ("h5py", "Dataset")


def lazy(
    array: Any,
    *,
    axes: str | None = None,
    spacing: float | Sequence[float | None] | None = None,
    units: str | Sequence[str | None] | None = None,
    like: LazyImage | None = None,
    nodata: float | None = None,
    mask: ArrayLike | None = None,
    masked: bool = True,
    mask_and_scale: bool | None = None,
) -> LazyImage:
    """Wrap an array as a lazy image, and give it the metadata that a file would have.

    Parameters
    ----------
    array
        Any kind of array. Its pixels are read when a result is computed. A `DataArray` brings its
        own metadata.
    axes
        A letter for each axis: t, z, c, y, x, or s for the samples of a colour.
    spacing
        The size of a pixel: one number, or one for each space axis or for every axis.
    units
        The unit of that size, such as "um", in the same forms.
    like
        A lazy image from which to copy the axes, the calibration and the place.
    nodata
        A value that marks missing pixels.
    mask
        A bool array that is false where pixels are missing.
    masked
        False ignores what a `DataArray` says of its missing pixels.
    mask_and_scale
        For a `DataArray` whose values have a scale, True gives physical values, and False the
        stored counts.

    Returns
    -------
    LazyImage
        Functions of it give further lazy images.

    Examples
    --------
    >>> vc.lazy(np.uint8([1, 2, 3]))[1:] / 2
    LazyImage(shape=(2,), dtype=float64, steps=2)
    >>> vc.lazy(np.zeros((2, 5, 8, 8)), axes="czyx", spacing=(2, 0.5, 0.5), units="um").spacing
    (None, 2.0, 0.5, 0.5)
    """
    is_told, array = nodata is not None or mask is not None, _by_blocks(array)
    masked, array = (
        truth(masked, "masked"),
        np.asarray(array) if is_told and is_foreign(array) else array,
    )
    if not (masked or is_data_array(array)):
        raise TypeError("masked=False is for a DataArray or a file: use filled, or an array's data")
    image, spacing = as_lazy(array, masked=masked), fixed(spacing)
    image = image._of(image.shape, image._meant, image._history._replace(is_array=False))
    metadata = image._metadata if like is None else _copied(like, image)
    if axes is not None:
        metadata = with_axes(metadata, axes, image.shape)
    if spacing is not None or units is not None:
        metadata = _measured(_assumed(metadata, image.shape, spacing), spacing, units)
    if metadata is not image._metadata:
        image = with_metadata(image, metadata, image._validity)
    if like is not None and not is_told and not image._validity.valid:
        is_alike = like.nodata is not None and (like.dtype == image.dtype or is_float(image.dtype))
        nodata = like._validity.nodata_in(image.dtype) if is_alike else None
    return _scaled(image._narrowed(nodata, mask), mask_and_scale)


def _by_blocks(array: Any) -> Any:
    """Return an array of Zarr or h5py as an image that reads it by blocks, and not all at once."""
    kinds = (getattr(sys.modules.get(module), name, ()) for module, name in _IN_FILES)
    is_stored = any(isinstance(array, kind) for kind in kinds)
    return held(Sliced(array, array.chunks)) if is_stored and array.shape else array


def _scaled(image: LazyImage, mask_and_scale: Any) -> LazyImage:
    wish = None if mask_and_scale is None else truth(mask_and_scale, "mask_and_scale")
    return remade(image, with_scale(image._meant, wish))


def _copied(like: Any, image: LazyImage) -> Metadata | None:
    if not isinstance(like, LazyImage):
        raise TypeError(f"like must be a lazy image, as open gives, not {type(like).__name__}")
    if like.shape != image.shape:
        raise ValueError(f"like has the shape {like.shape}, not {image.shape}: slice it to match")
    if not (copied := like._metadata):
        return None
    if (own := image._metadata) and own.source:  # a file keeps the meaning of its own values
        return replace(
            own, axes=copied.axes, place=copied.place, geo=copied.geo, affine=copied.affine
        )
    return copied.of_quantity(Quantity.PIXEL if like.dtype == image.dtype else Quantity.OTHER)


def _assumed(metadata: Metadata | None, shape: tuple[int, ...], spacing: Any) -> Metadata:
    """Return the metadata to calibrate. Three unnamed axes with a spacing each are a volume."""
    is_volume = len(shape) == 3 and np.ndim(spacing) == 1 and len(spacing) == 3 and all(spacing)
    known = Metadata.or_guessed(metadata, shape)
    is_open = known.roles[0] == UNNAMED or any(axis.is_guessed for axis in known.axes)
    return with_axes(known, "zyx", shape) if is_volume and is_open else known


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

    units = spacing.units if units is None and isinstance(spacing, Spacing) else units
    steps, names = by_axis(spacing, "spacing"), by_axis(units, "units")
    for index in {*steps, *names}:
        own = None if axes[index].is_nominal and index in steps else axes[index].unit
        step, unit = steps.get(index, axes[index].spacing), names.get(index, own)
        if step is None:
            raise ValueError(f"units names axis {index}, whose spacing is unknown: give that too")
        if not isinstance(unit, str | None):
            raise TypeError(f'units must be text, such as "µm", not {unit!r}')
        axes[index] = axes[index].measured(spacing_along(step, [0], 1)[0], unit)
    return replace(metadata, axes=tuple(axes))


def _file(given: Any, selection: _io.Selection, palette: str | None) -> _io.File:
    paths = stacks.listed(given)
    first, *_ = files = [
        as_shown(_io.read(each, selection), palette) for each in paths or [_io.location_of(given)]
    ]
    if paths is None:
        return first
    for file in files:
        try:
            check_same_grid([first.metadata, file.metadata])
        except AdviceError as error:
            raise ValueError(
                f"{file.name} does not fit the stack of {first.name}: {error.args[0]}"
            ) from None
    return stacks.stacked(files, f"the stack of {first.name}")


def open(
    path: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    axes: str | None = None,
    series: int | None = None,
    level: int = 0,
    nodata: float | None = None,
    masked: bool = True,
    mask_and_scale: bool | None = None,
    palette: Literal["colors", "indices"] | None = None,
) -> LazyImage:
    """Open an image file as a lazy image. Only its header is read now.

    Functions run along the file's space axes, and leave its channels and time alone.

    Parameters
    ----------
    path
        A file or a URL, which may go on into the file, as "a.h5/name" does. A folder, a pattern
        such as "z*.tif" or a list is a stack along a new first axis. A list keeps its order, and
        the others have 2 before 10. The manual's page on files lists the formats.
    axes
        A letter for each axis, such as "zyx", for a file that does not name them.
    series
        Which image of several, such as the positions of an OME-TIFF, from 0.
    level
        Which resolution of a pyramid: 0 is the finest, and −1 the coarsest.
    nodata
        A value that marks missing pixels, in place of the file's own.
    masked
        False ignores the file's no-data value and its mask, and takes its alpha for a plain
        channel.
    mask_and_scale
        For values that have a scale, True gives physical ones as floats, and False the stored
        counts.
    palette
        "colors" or "indices". By default a picture opens as its colours, and a scientific file as
        its values.

    Returns
    -------
    LazyImage
        It has the file's axes, pixel size, place and missing pixels.

    Examples
    --------
    >>> vc.lazy(np.zeros((4, 5, 3), np.uint8)).save("photo.png")
    >>> vc.open("photo.png").axis_names
    ('y', 'x', 's')
    """
    if palette is not None and (
        not isinstance(palette, str) or palette not in ("colors", "indices")
    ):
        raise ValueError(f'palette must be "colors" or "indices", not {palette!r}')
    series = None if series is None else whole_number(series, "series")
    selection = _io.Selection(series, whole_number(level, "level"))
    file = _file(path, selection, palette)
    image, metadata = held(file), file.metadata
    if axes is not None:
        metadata = with_axes(metadata, axes, file.shape)
    if nodata is not None:
        metadata = replace(metadata, nodata=None, marks=Marks())
    mask = held(file.mask)._expr if file.mask else None
    image = remade(image, resolved(image._expr, metadata, mask, masked=truth(masked, "masked")))
    if not masked and (file.mask or metadata.nodata is not None):
        file.metadata = replace(metadata, unread=(*metadata.unread, "marks of missing pixels"))
    return _scaled(image._narrowed(nodata, None), mask_and_scale)
