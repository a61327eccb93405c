"""New values for whole labels: new numbers, a choice among them, or those of a table."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._api.checks import whole_number
from vicinal._api.keywords import ImageKeywords
from vicinal._api.lazy import LazyImage, on_host
from vicinal._api.meaning.masks import shows_labels
from vicinal._api.numbers import derived
from vicinal._api.objects.call import ObjectCall, ObjectFunction
from vicinal._api.objects.components import chosen_objects
from vicinal._compiler.ir import BOOL, F32, I64, Type
from vicinal._interop.arrays import as_numpy
from vicinal._ir.types import pixel_type
from vicinal._kernels.measurement.ordering import RankLabels
from vicinal._kernels.measurement.painting import MapLabels, keys_of
from vicinal._kernels.numbers import bounds, storage
from vicinal._ops.elementwise import converted, substituted
from vicinal._ops.global_op import over_images
from vicinal._ops.graph import Expr, Masked, Quantity
from vicinal._ops.numbers import as_pixel
from vicinal._ops.objects import index_type


def relabel(labels: ArrayLike, **keywords: Unpack[ImageKeywords]) -> Any:
    """Number the labels from 1 without gaps, in the order of their old numbers.

    Parameters
    ----------
    labels
        An image of integers, which may be negative, sparse or huge.

    Returns
    -------
    image
        It has the type that `label` gives. Each image of a batch starts again at 1.

    Examples
    --------
    >>> vc.relabel([0, 70, 70, -3, 9000])
    array([0, 2, 2, 1, 3], dtype=int32)
    """
    return _RELABEL(labels, (), keywords)


def _relabel(call: ObjectCall) -> LazyImage:
    labels, _ = call.whole_labels(), call.label_type()
    ranking = RankLabels(index_type(labels.shape, call.axes), labels.dtype)
    return call.result(over_images(ranking, call.axes, labels), is_labels=True)


def keep_largest(
    image: ArrayLike, n: int = 1, *, connectivity: int = 1, **keywords: Unpack[ImageKeywords]
) -> Any:
    """Keep only the largest objects. Of equally large ones, the lowest labels come first.

    Parameters
    ----------
    image
        Labels, or a mask, whose objects are its connected parts.
    n
        How many to keep in each image.
    connectivity
        For a mask, the most axes along which a neighbour may differ.

    Returns
    -------
    image
        The input, with 0 in place of the other objects.

    Examples
    --------
    >>> vc.keep_largest([4, 0, 7, 7, 0, 2, 2])
    array([0, 0, 0, 0, 0, 2, 2])
    """
    return _KEEP_LARGEST(image, (n, connectivity, shows_labels(image, keywords)), keywords)


def _count(n: Any) -> NDArray[np.int64]:
    if whole_number(n, "n") < 0:
        raise ValueError(f"n must not be negative, but is {n}")
    return np.array(min(n, 2**62), I64)


def _keep_largest(call: ObjectCall, n: Any, connectivity: Any, is_labels: bool) -> LazyImage:
    call.require_labels(call.image, "image")
    objects, count = call.objects(connectivity), derived(_count, n)

    def choose(image: Masked) -> Expr:
        labels = substituted(image.pixels, image.valid, 0)
        if labels.dtype == BOOL:
            labels = objects.label(image, index_type(labels.shape, call.axes))
        kept = over_images(
            RankLabels(labels.dtype, labels.dtype), call.axes, labels, parameters=[count]
        )
        return converted(kept, image.pixels.dtype)

    return chosen_objects(call, choose, is_labels=is_labels)


def keep_labels(labels: ArrayLike, wanted: ArrayLike, **keywords: Unpack[ImageKeywords]) -> Any:
    """Keep only some labels, such as those of the rows that are left in a table.

    Parameters
    ----------
    labels
        An image of integers.
    wanted
        The numbers to keep, in any order. They hold for every image of a batch.

    Returns
    -------
    image
        The input, with 0 in place of the other labels.

    Examples
    --------
    >>> vc.keep_labels([4, 0, 7, 7, 2], [7, 2])
    array([0, 0, 7, 7, 2])
    """
    return _KEEP(labels, (_listed(wanted),), _along_any_axis(keywords))


def map_labels(
    labels: ArrayLike,
    keys: ArrayLike,
    values: ArrayLike,
    default: float = 0,
    **keywords: Unpack[ImageKeywords],
) -> Any:
    """Paint each object with its own value, such as one from a column of a table.

    Parameters
    ----------
    labels
        An image of integers.
    keys, values
        Different labels, and a number for each. They hold for every image of a batch.
    default
        The value of every label that is not among the keys, and so of the background.

    Returns
    -------
    image
        It has a type that holds the values and the default.

    Examples
    --------
    >>> labels = [0, 4, 4, 7]
    >>> table = vc.measure(labels)
    >>> vc.map_labels(labels, table["label"], table["area"], np.nan)
    array([nan,  2.,  2.,  1.])
    """
    return _MAP(labels, (_listed(keys), _listed(values), default), _along_any_axis(keywords))


def _along_any_axis(keywords: ImageKeywords) -> ImageKeywords:
    """Return the keywords for a function of single pixels, to which the axes do not matter."""
    return keywords | {"axes": -1, "channel_axis": None}


def _listed(column: Any) -> tuple[Any]:
    """Return a column within a tuple, where it is not taken for an image."""
    return (
        column
        if isinstance(column, LazyImage)
        else as_numpy([*column] if isinstance(column, set) else column, "a column"),
    )


def _as_labels(given: Any, name: str, type: Type) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Return those of some whole numbers that a type holds, and which those are."""
    numbers = np.ravel(on_host(given, name))
    if numbers.dtype.kind not in "iuf" or (numbers != np.trunc(numbers)).any():
        raise TypeError(f"{name} must be the numbers of labels, not {numbers.dtype}")
    fits = (numbers >= bounds(type)[0]) & (numbers <= bounds(type)[1])
    return numbers[fits].astype(type), fits


def _painted(
    call: ObjectCall, keys: NDArray[Any], values: NDArray[Any], default: NDArray[Any]
) -> Expr:
    labels, order = call.whole_labels(), np.argsort(keys)
    table = np.concatenate(
        [[*values[keys == 0], default][:1], [default], values[order], [default]], dtype=values.dtype
    )
    padded = keys_of(keys[order] if len(keys) else np.zeros(1, keys.dtype))
    algorithm = MapLabels(values.dtype, labels.dtype)
    return over_images(
        algorithm, call.axes, labels, parameters=[padded, table.view(storage(table.dtype))]
    )


def _keep(call: ObjectCall, wanted: tuple[Any]) -> LazyImage:
    keys = np.unique(_as_labels(*wanted, "wanted", call.whole_labels().dtype)[0])
    return call.result(
        _painted(call, keys, keys, np.zeros((), keys.dtype)), Quantity.PIXEL, keeps_labels=True
    )


def _map(call: ObjectCall, listed: tuple[Any], given: tuple[Any], default: Any) -> LazyImage:
    (keys, fits), values = (
        _as_labels(*listed, "keys", call.whole_labels().dtype),
        np.asarray(on_host(*given, "values")),
    )
    if values.shape != fits.shape:
        raise ValueError(
            f"values must have a number for each of {len(fits)} keys, not {values.shape}"
        )
    if len(np.unique(keys)) < len(keys):
        raise ValueError(
            "keys has a label twice, as the table of a batch does: map one image at a time"
        )
    dtype = pixel_type(values.dtype, "values")
    if as_pixel(default, dtype) is None:
        dtype = np.result_type(dtype, np.min_scalar_type(default), *[F32] * bool(default % 1))
    return call.result(_painted(call, keys, values[fits].astype(dtype), np.array(default, dtype)))


_RELABEL = ObjectFunction("relabel", _relabel, image_name="labels")
_KEEP_LARGEST = ObjectFunction("keep_largest", _keep_largest, bound=[0])
_KEEP = ObjectFunction("keep_labels", _keep, image_name="labels")
_MAP = ObjectFunction("map_labels", _map, image_name="labels")
