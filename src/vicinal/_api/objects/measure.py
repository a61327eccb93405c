"""Measurements of labelled objects."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._api import evaluation
from vicinal._api.arguments import as_image
from vicinal._api.chains import program_of, with_metadata
from vicinal._api.data_arrays import aligned
from vicinal._api.keywords import Call
from vicinal._api.lazy import LazyImage, as_lazy
from vicinal._api.meaning.masks import are_of_a_mask
from vicinal._api.meaning.values import check_unpacked
from vicinal._api.objects.call import may_be_mask
from vicinal._api.objects.components import label
from vicinal._api.objects.distances import Spacing
from vicinal._api.objects.measurements import Property, chosen, flattened, layout_for
from vicinal._api.objects.measurements.regions import Regions
from vicinal._api.objects.tables import Columns, TableCall, TableKeywords
from vicinal._io.advice import AdviceError, Fix
from vicinal._io.metadata import Metadata
from vicinal._io.xarrays import is_data_array
from vicinal._ops.statistics import pixels_of
from vicinal._runtime.progress import SILENT, Progress
from vicinal._runtime.storage import RegionSource


def measure(
    labels: ArrayLike,
    image: ArrayLike | None = None,
    *,
    properties: Iterable[str] | None = None,
    spacing: Spacing = None,
    **keywords: Unpack[TableKeywords],
) -> dict[str, NDArray[Any]]:
    """Measure each label, and return a table.

    Parameters
    ----------
    labels
        An image of integers. Each value but 0 is one object, whether or not it is connected.
    image
        The intensities, on the same grid. It may have an axis of channels that the labels lack:
        the one that its metadata or `channel_axis` names, or else the last.
    properties
        The names of the columns, which have the meanings of scikit-image's `regionprops_table`.
        The default is label, area, bbox and centroid, and with an image intensity_min, _max,
        _mean, _std and _sum. The manual's page on shapes lists the others.
    spacing
        The size of a pixel. By default it is a calibrated image's, whose unit a column `unit` then
        names. 1 gives pixels. Boxes are always indices.

    Returns
    -------
    dict
        A NumPy array for each column, as `pandas.DataFrame` takes it. A batch adds a column for
        each of its axes. The column of a channel ends in its name, or else its number. Lazy images
        and Dask arrays are computed at once, within `memory`.

    Examples
    --------
    >>> table = vc.measure([[1, 1, 0], [0, 7, 7]], [[2, 4, 0], [0, 9, 9]])
    >>> table["label"], table["centroid-1"], table["intensity_mean"]
    (array([1, 7]), array([0.5, 1.5]), array([3., 9.]))
    """
    return measured(labels, image, properties, spacing, keywords)


def measured(
    labels: Any,
    image: Any,
    properties: Any,
    spacing: Any,
    keywords: Any,
    progress: Progress = SILENT,
    *,
    checks: bool = True,
) -> Columns:
    """Return the table of `measure`. Unless it `checks`, a mask counts as one label."""
    labels, image = as_image(labels, "labels"), None if image is None else as_image(image, "image")
    if is_data_array(labels):
        image = aligned(image, labels, may_have_more=True) if is_data_array(image) else image
        if is_data_array(mask := keywords.get("mask")):
            keywords["mask"] = aligned(mask, labels)
    channels = {} if image is None else channels_beside(labels, as_lazy(image), keywords)
    nodata = keywords.pop("nodata", None) if channels else None
    first = next(iter(channels.values()), None)
    with TableCall("measure", on_the_grid(as_lazy(labels), first), keywords, progress) as call:
        plain = call.labels()
        wanted = chosen(properties, call.ndim, has_image=bool(channels))
        (steps, unit), columns = (
            call.sizes(spacing, None if first is None else first._metadata),
            Columns(),
        )
        if len(channels) > 1 or any(each.takes_passes for each in wanted.values()):
            plain = call.once(plain)
        for ending, channel in channels.items() if channels else [("", None)]:
            regions = _regions(call, steps, wanted.values(), plain, channel, nodata)
            with np.errstate(all="ignore"):  # a label may have no valid pixel
                for name, each in wanted.items():
                    own = flattened(name, each(regions))
                    columns |= {key + ending * each.is_of_image: column for key, column in own}
            if not (wanted := {name: each for name, each in wanted.items() if each.is_of_image}):
                break
        if checks:
            _check_is_no_mask(call, regions.rows.label)
        return call.columns(regions.rows.images, columns, unit)


def _regions(
    call: TableCall,
    steps: Sequence[float],
    wanted: Collection[Property],
    labels: LazyImage,
    image: LazyImage | None,
    nodata: Any,
) -> Regions:
    values = None if image is None else call.beside(image, "image")._narrowed(nodata, None)._masked
    layout = layout_for(wanted, call.ndim, values and pixels_of(values, "numbers"))
    if not (values and layout.intensities):
        return Regions(call, steps, layout, labels)
    check_unpacked(image._metadata, "its intensities")  # type: ignore[union-attr]
    parts = map(call.plain, filter(None, values[:2]))
    is_held = labels._expr.op is None and not isinstance(labels._expr.image, RegionSource)
    return Regions(call, steps, layout, labels, *(map(call.held, parts) if is_held else parts))


def channels_beside(labels: Any, image: LazyImage, keywords: Any) -> dict[str, LazyImage]:
    """Return an image's channels by the endings of their columns, if it has an axis for them."""
    shape, known, last = image.shape, image._metadata, image.ndim - 1
    if len(shape) != len(labels.shape) + 1:
        return {"": image}
    if (given := keywords.pop("channel_axis", None)) is not None:
        axes = [Call(image._expr, {}, known).axis(given, "channel_axis")]
    else:
        axes = [a for a, each in enumerate(known.axes if known else ()) if each.role in "CS"]
        axes += [last] * (not known or known.roles[last] not in "YX" or is_data_array(labels))
    fitting = [a for a in axes if shape[a] and shape[:a] + shape[a + 1 :] == tuple(labels.shape)]
    if not fitting:
        return {"": image}
    axis = fitting[-1]
    names = image.channel_names if known and known.band_axis == axis else ()
    are_distinct = all(names) and len({*names}) == shape[axis]
    endings = names if are_distinct else range(shape[axis])
    return {f"-{ending}": image[*[slice(None)] * axis, i] for i, ending in enumerate(endings)}


def _check_is_no_mask(call: TableCall, numbers: NDArray[Any]) -> None:
    """Refuse a mask of several objects, which would all be measured as one."""
    if not (len(numbers) and are_of_a_mask(numbers.min(), numbers.max(), call.image.dtype)):
        return
    if may_be_mask(call.image):
        labels = call.labels()
        count = label(labels, connectivity=call.ndim, axes=call.last_axes).max()
        if int(evaluation.compute(program_of([count]), count._device, call.budget)[0][0]) > 1:
            raise AdviceError(
                f"the labels are a mask of 0 and {numbers[0]}, which has several objects",
                Fix("pass them through vicinal.label", "end the steps with label"),
                Fix("convert them to int32", "add --dtype int32", "to measure them as one"),
            )


def on_the_grid(labels: LazyImage, image: LazyImage | None) -> LazyImage:
    """Return labels with the axes of their image, if they have none of their own."""
    own, other = labels._metadata, None if image is None else image._metadata
    if image is None or not other or image.shape != labels.shape or (own and not own.is_bare):
        return labels
    return with_metadata(labels, replace(own or Metadata(()), axes=other.axes), labels._validity)
