"""Joins lazy images along an axis."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vicinal._api.chains import extended, with_metadata
from vicinal._api.checks import whole_number
from vicinal._api.lazy import LazyImage, as_lazy
from vicinal._api.meaning import values
from vicinal._api.missing import joined
from vicinal._api.statistics import named_axes
from vicinal._compiler.ir import BOOL
from vicinal._io.axes import lettered
from vicinal._io.metadata import Metadata
from vicinal._ops.arithmetic import cast
from vicinal._ops.elementwise import everywhere, numbers_among
from vicinal._ops.indexing import Joining
from vicinal._ops.widening import hull, span_in


def concatenate(images: Iterable[Any], axis: int | str = 0) -> LazyImage:
    """Join images along an axis that they have. Nothing is computed yet.

    Parameters
    ----------
    images
        Lazy images or arrays, which have the same lengths along every other axis.
    axis
        The axis to join along, by its number or its letter.

    Returns
    -------
    LazyImage
        Its type holds all the images' types. It has the axes and the calibration of the images,
        which must agree, and the channels of all of them.

    Examples
    --------
    >>> vc.concatenate([vc.lazy([1, 2]), [3]]).compute()
    array([1, 2, 3])
    """
    parts = _lazily(images)
    known = next((each for each in parts if each._metadata), parts[0])
    (index,) = named_axes(known._expr, known._metadata, [axis])
    if (
        len({(*e.shape[:index], *e.shape[index + 1 :], e.ndim) for e in parts}) > 1
        or not known.ndim
    ):
        raise ValueError(f"images must have one shape, but for axis {index}, not {_shapes(parts)}")
    return _joined("concatenate", parts, index)


def stack(images: Iterable[Any], axis: int | str = 0) -> LazyImage:
    """Join images of one shape along a new axis. Nothing is computed yet.

    Parameters
    ----------
    images
        Lazy images or arrays.
    axis
        The place of the new axis, which then has no name. Or else its letter: "t", "z" or "c" makes
        it the first axis, and "s" the last.

    Returns
    -------
    LazyImage
        As for `concatenate`.

    Examples
    --------
    >>> plane = vc.lazy(np.zeros((8, 9)), axes="yx")
    >>> both = vc.stack([plane, plane + 1], "c")
    >>> both.shape, both.axis_names
    ((2, 8, 9), ('c', 'y', 'x'))
    """
    parts = _lazily(images)
    if len({each.shape for each in parts}) > 1:
        raise ValueError(f"images must have one shape, not {_shapes(parts)}")
    ndim, letter = parts[0].ndim, axis.upper() if isinstance(axis, str) else None
    index = (ndim if letter == "S" else 0) if letter else whole_number(axis, "axis")
    if not -ndim - 1 <= index <= ndim or letter not in (None, *"TZCS"):
        raise ValueError(f'axis must be from {-ndim - 1} to {ndim}, or one of "tzcs", not {axis!r}')
    index %= ndim + 1

    def raised(image: LazyImage) -> LazyImage:
        if letter:
            known = Metadata.or_guessed(image._metadata, image.shape)
            if letter in known.roles:
                raise ValueError(f"the images have a {letter} axis already: use concatenate")
            image = with_metadata(image, known, image._validity)
        image = image[*[slice(None)] * index, None]
        if not (letter and (own := image._metadata)):
            return image
        axes = *own.axes[:index], *lettered(letter), *own.axes[index + 1 :]
        return with_metadata(image, replace(own, axes=axes), image._validity)

    return _joined("stack", [*map(raised, parts)], index)


def _lazily(images: Iterable[Any]) -> list[LazyImage]:
    if isinstance(images, str) or not isinstance(images, Iterable | LazyImage):
        raise TypeError(f"images must be a list of images, not {type(images).__name__}")
    if not (parts := [*map(as_lazy, images)]):
        raise ValueError("images must hold at least one image")
    return parts


def _shapes(parts: Sequence[LazyImage]) -> str:
    return " and ".join(map(str, [*dict.fromkeys(each.shape for each in parts)][:3]))


def _joined(name: str, parts: Sequence[LazyImage], axis: int) -> LazyImage:
    dtype = np.result_type(*{each.dtype for each in parts})
    metadata = _metadata_of(name, parts, axis)
    parts = [each for each in parts if each.shape[axis]] or parts[:1]
    pixels, valid = Joining(dtype, axis)(*(cast(each._expr, dtype) for each in parts)), None
    if any(each._validity.valid for each in parts):
        masks = (
            each._validity.valid or numbers_among(each._expr, everywhere(each._expr))
            for each in parts
        )
        valid = Joining(BOOL, axis)(*filter(None, masks))
    spans = [span for each in parts if (span := span_in(each.dtype, each._expr.span))]
    pixels.span = hull(*spans) if len(spans) == len(parts) else None
    validity = joined([each._validity for each in parts], valid)
    return extended(name, pixels, parts, pixels.shape, metadata, validity=validity)


def _metadata_of(name: str, parts: Sequence[LazyImage], axis: int) -> Metadata | None:
    """Return what is true of joined images. Those that disagree about their pixels are refused."""
    given = [each._metadata or Metadata.bare(each.ndim) for each in parts]
    if not (known := [each for each in given if not each.is_bare]):
        return None
    first, own = known[0], known[0].axes[axis]
    for other in known[1:]:
        sizes = (
            (a.spacing, b.spacing_in(a.unit)) for a, b in zip(first.axes, other.axes, strict=True)
        )
        if other.roles != first.roles or any(a and b and abs(a - b) > 1e-3 * a for a, b in sizes):
            what = "axes" if other.roles != first.roles else "pixel sizes"
            raise ValueError(
                f"{name} takes images with the same {what}: resample or transpose them"
            )
    if own.role not in "YX":
        values.check_same_grid(given)
    shape = tuple(
        sum(e.shape[a] for e in parts) if a == axis else n for a, n in enumerate(parts[0].shape)
    )
    result = Metadata.joined(known, given, shape)
    if own.role in "CS" and all(each.band_axis in (None, axis) for each in given):
        pairs = zip(given, parts, strict=True)
        bands = [b for g, e in pairs for b in (g.bands * e.shape[axis])[: e.shape[axis]]]
        is_rgb = [band.colour for band in bands[:3]] == ["red", "green", "blue"]
        result = replace(
            result.with_bands(bands, axis),
            is_rgb=is_rgb or (own.role == "S" and not first.is_on_ground),
        )
    else:
        values.check_same_scale(given, name)
    listed: list[Any] = [each.axes[axis].coordinates for each in given]
    coordinates = np.concatenate(listed) if all(c is not None for c in listed) else None
    axes = *result.axes[:axis], replace(own, coordinates=coordinates), *result.axes[axis + 1 :]
    return replace(result, axes=axes, is_labels=False)
