"""Measurements of labelled objects."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._api import evaluation
from vicinal._api.arguments import as_image
from vicinal._api.chains import extended, program_of, stored, with_metadata
from vicinal._api.data_arrays import aligned
from vicinal._api.keywords import InputKeywords
from vicinal._api.lazy import LazyImage, as_lazy
from vicinal._api.meaning.lengths import for_measuring
from vicinal._api.meaning.masks import are_of_a_mask
from vicinal._api.meaning.values import check_unpacked
from vicinal._api.objects.call import ObjectCall, may_be_mask
from vicinal._api.objects.components import label
from vicinal._api.objects.distances import Spacing
from vicinal._api.objects.properties import OF_IMAGE, UNIT, MeasuredAxes, Table, chosen, layout_for
from vicinal._compiler.ir import BOOL, U64
from vicinal._interop.site import ANY_MEMORY
from vicinal._io.advice import AdviceError, Fix
from vicinal._io.axes import Spacing as Calibration
from vicinal._io.metadata import Metadata
from vicinal._io.xarrays import is_data_array
from vicinal._ir.access import Pick
from vicinal._kernels.measurement.moments import TableLayout
from vicinal._kernels.measurement.table import Measurement
from vicinal._kernels.numbers import is_float
from vicinal._ops.graph import Expr, Masked
from vicinal._ops.indexing import Index
from vicinal._ops.statistics import pixels_of
from vicinal._runtime import specialise
from vicinal._runtime.budget import Budget, Folder, Memory
from vicinal._runtime.progress import SILENT, Progress


def measure(
    labels: ArrayLike,
    image: ArrayLike | None = None,
    *,
    properties: Iterable[str] | None = None,
    spacing: Spacing = None,
    memory: Memory | None = None,
    temp_dir: Folder | None = None,
    **keywords: Unpack[InputKeywords],
) -> dict[str, NDArray[Any]]:
    """Measure each label. It gives a dict of columns, as `pandas.DataFrame` takes it.

    The names and their meanings are those of scikit-image's `regionprops_table`: label, area, bbox,
    centroid, inertia_tensor_eigvals, axis_major_length and axis_minor_length; in 2-D, eccentricity
    and orientation; and with an image, centroid_weighted and intensity_min, _max, _mean, _std and
    _sum. The default is the first four and the intensities. A batch adds a column for each of its
    axes, and an image with an axis of channels that the labels lack has columns for each. In a
    plain array, that axis is the last.
    Lengths are in the unit of a calibrated image, which a column `unit` names, and boxes are
    indices. `spacing=1` gives pixels. Lazy images are computed at once, within `memory`, and so are
    Dask arrays.

    >>> table = vc.measure([[1, 1, 0], [0, 7, 7]], [[2, 4, 0], [0, 9, 9]])
    >>> table["label"], table["centroid-1"], table["intensity_mean"]
    (array([1, 7]), array([0.5, 1.5]), array([3., 9.]))
    """
    return measured(labels, image, properties, spacing, Budget.of(memory, temp_dir), keywords)


def measured(
    labels: Any,
    image: Any,
    properties: Any,
    spacing: Any,
    budget: Budget,
    keywords: Any,
    progress: Progress = SILENT,
) -> dict[str, NDArray[Any]]:
    """Return the table of `measure`. It takes a pass for each channel, and tells `progress`."""
    labels, image = as_image(labels, "labels"), None if image is None else as_image(image, "image")
    if is_data_array(labels):
        image = aligned(image, labels, may_have_more=True) if is_data_array(image) else image
        if is_data_array(mask := keywords.get("mask")):
            keywords["mask"] = aligned(mask, labels)
    axis = None if image is None else _channel_axis(labels, image)
    if axis is None:
        table, names = tabulate(labels, image, properties, spacing, keywords, budget, progress)
        _check_is_no_mask(labels, table, keywords, budget)
        return table.columns(names)
    columns = dict[str, NDArray[Any]]()
    properties = [*properties] if isinstance(properties, Iterator) else properties
    with stored(as_lazy(labels), keywords.get("device"), budget, progress) as once:
        for channel in range(image.shape[axis]):
            own = measured(
                once,
                as_lazy(image)[*[slice(None)] * axis, channel],
                properties,
                spacing,
                budget,
                {**keywords},
                progress,
            )
            columns |= {
                f"{n}-{channel}" if n.startswith(OF_IMAGE) else n: c for n, c in own.items()
            }
    return dict(sorted(columns.items(), key=lambda column: column[0] == UNIT))


def _channel_axis(labels: Any, image: Any) -> int | None:
    """Return the axis of an image that its labels lack: that of its channels, or else the last."""
    shape = tuple(image.shape)
    if len(shape) != len(labels.shape) + 1:
        return None
    known, last = as_lazy(image)._metadata, len(shape) - 1
    named = [a for a, each in enumerate(known.axes if known else ()) if each.role in "CS"]
    is_last_free = not known or known.roles[last] not in "YX" or is_data_array(labels)
    axes = reversed(named + [last] * is_last_free)
    return next((a for a in axes if shape[a] and shape[:a] + shape[a + 1 :] == labels.shape), None)


def _check_is_no_mask(labels: Any, table: Table, keywords: Any, budget: Budget) -> None:
    """Refuse a mask of several objects, which would all be measured as one."""
    numbers = table.label
    if not (len(numbers) and are_of_a_mask(numbers.min(), numbers.max(), table.label_type)):
        return
    if may_be_mask(image := as_lazy(labels)):
        given = {name: keywords.get(name) for name in ("device", "mask", "nodata")}
        parts = label(
            image, connectivity=len(table.grid.measured), axes=table.grid.measured, **given
        ).filled(0)
        if int(evaluation.compute(program_of([parts.max()]), parts._device, budget)[0][0]) > 1:
            raise AdviceError(
                f"the labels are a mask of 0 and {numbers[0]}, which has several objects",
                Fix("pass them through vicinal.label", "end the steps with label"),
                Fix("convert them to int32", "add --dtype int32", "to measure them as one"),
            )


def tabulate(
    labels: Any,
    image: Any,
    properties: Any,
    spacing: Any,
    keywords: Any,
    budget: Budget = ANY_MEMORY,
    progress: Progress = SILENT,
) -> tuple[Table, list[str]]:
    """The totals that some properties need, and their names. `nodata` is the image's, if any."""
    nodata = None if image is None else keywords.pop("nodata", None)
    labels = as_lazy(as_image(labels, "labels"))
    image = None if image is None else as_lazy(as_image(image, "image"))
    call = ObjectCall("measure", _on_the_grid(labels, image), keywords, InputKeywords)
    if is_float(type := call.image.dtype) or type == BOOL:
        raise TypeError(f"labels must be integers, not {type}: make them with vicinal.label")
    call.require_one_channel()
    values = None if image is None else call.beside(image, "image")._narrowed(nodata, None)._masked
    names = chosen(properties, len(call.axes), has_image=bool(values))
    if spacing is None:
        known = None if image is None else image._metadata
        spacing = for_measuring(call.given._metadata, known, call.axes) or 1
    unit = spacing.units[call.axes[-1]] if isinstance(spacing, Calibration) else None
    steps = call.spacing(spacing)
    layout = layout_for(names, len(call.axes), values and pixels_of(values, "numbers"))
    if layout.intensities:
        check_unpacked(image._metadata, "its intensities")
    totals = _totals(call, values if layout.intensities else None, layout, budget, progress)
    axes = [
        (name or f"axis-{axis}", length)
        for axis, (name, length) in enumerate(
            zip(call.image.axis_names, call.image.shape, strict=True)
        )
    ]
    return Table(*totals, layout, type, MeasuredAxes(axes, call.axes, steps, unit)), names


def _on_the_grid(labels: LazyImage, image: LazyImage | None) -> LazyImage:
    """Return labels with the axes of their image, if they have none of their own."""
    own, other = labels._metadata, None if image is None else image._metadata
    if image is None or not other or image.shape != labels.shape or (own and not own.is_bare):
        return labels
    return with_metadata(labels, replace(own or Metadata(()), axes=other.axes), labels._validity)


def _totals(
    call: ObjectCall, values: Masked | None, layout: TableLayout, budget: Budget, progress: Progress
) -> tuple[NDArray[np.uint64], bool]:
    """A row for each of the layout's fields and a column for each slot, and if those are hashed."""
    image, device = call.image, call.keywords.get("device")

    def lazily(expr: Expr) -> LazyImage:
        return extended("measure", expr, [image], expr.shape, None, device)

    labels = lazily(image.filled(0)._expr)
    if not labels.size:
        return np.empty((len(layout.fields), 0), U64), False
    inputs = [_batch_first(each, call.axes) for each in (labels._expr, *(values or ())[:2]) if each]
    program, asked = program_of([*map(lazily, inputs)]), labels._device
    measurement = Measurement(inputs[0].shape, labels.dtype, layout, specialise.tuning.least_table)
    table, is_whole = evaluation.table(measurement, program, asked, budget, progress)
    return table if is_whole else (table.T, False)


def _batch_first(image: Expr, axes: tuple[int, ...]) -> Expr:
    order = [axis for axis in range(len(image.shape)) if axis not in axes] + [*axes]
    if order == sorted(order):
        return image
    picks = tuple(Pick(order.index(axis)) for axis in range(len(order)))
    return Index(image.dtype, tuple(image.shape[axis] for axis in order), picks)(image)
