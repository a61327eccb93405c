"""Measurements of labelled objects."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._api import evaluation
from vicinal._api.arguments import as_image
from vicinal._api.keywords import InputKeywords
from vicinal._api.lazy import as_lazy, held, program_of, stored
from vicinal._api.objects.call import ObjectCall
from vicinal._api.objects.distances import Spacing
from vicinal._api.objects.properties import OF_IMAGE, Table, chosen, layout_for
from vicinal._compiler.ir import BOOL, U64
from vicinal._interop.arrays import as_numpy
from vicinal._interop.site import ANY_MEMORY
from vicinal._ir.nodes import Pick
from vicinal._kernels.global_node import Algorithm
from vicinal._kernels.measurement.moments import Layout
from vicinal._kernels.numbers import is_float
from vicinal._ops.global_op import Axes, over_images
from vicinal._ops.graph import Expr, Masked, Program
from vicinal._ops.indexing import Index
from vicinal._ops.statistics import pixels_of
from vicinal._runtime import specialise
from vicinal._runtime.budget import Budget, Folder, Memory
from vicinal._runtime.out_of_core.measurements import (
    PIXELS_PER_SLOT,
    Measurement,
    rows_of,
    slots_of,
)
from vicinal._runtime.out_of_core.worker import Worker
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
    axes, and an image with one more axis, which is last, has columns for each of its channels.
    Lazy images are computed at once, within `memory`, and so are Dask arrays.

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
    """It makes one pass for each channel, besides those that `progress` is told to expect."""
    labels, image = as_image(labels, "labels"), None if image is None else as_image(image, "image")
    if image is None or image.shape[:-1] != labels.shape or not image.shape[-1]:
        table, names = tabulate(labels, image, properties, spacing, keywords, budget, progress)
        return table.columns(names)
    columns = dict[str, NDArray[Any]]()
    properties = [*properties] if isinstance(properties, Iterator) else properties
    with stored(as_lazy(labels), keywords.get("device"), budget, progress) as once:
        for channel in range(image.shape[-1]):
            own = measured(
                once,
                as_lazy(image)[..., channel],
                properties,
                spacing,
                budget,
                {**keywords},
                progress,
            )
            columns |= {
                f"{n}-{channel}" if n.startswith(OF_IMAGE) else n: c for n, c in own.items()
            }
    return columns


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
    call = ObjectCall("measure", as_image(labels, "labels"), keywords, InputKeywords)
    if is_float(type := call.image.dtype) or type == BOOL:
        raise TypeError(f"labels must be integers, not {type}: make them with vicinal.label")
    values = None
    if image is not None:
        given = call.beside(as_image(image, "image"), "image")._narrowed(nodata, None)
        values = Masked(given._expr, given._validity.valid)
    names, steps = chosen(properties, len(call.axes), has_image=bool(values)), call.spacing(spacing)
    layout = layout_for(names, len(call.axes), values and pixels_of(values, "numbers"))
    totals = _totals(call, values if layout.intensities else None, layout, budget, progress)
    lengths = dict(enumerate(call.image.shape))
    shape = [lengths.pop(axis) for axis in call.axes]
    batch = {call.image.axis_names[axis] or f"axis-{axis}": n for axis, n in lengths.items()}
    return Table(*totals, layout, type, shape, steps, batch), names


def _totals(
    call: ObjectCall, values: Masked | None, layout: Layout, budget: Budget, progress: Progress
) -> tuple[NDArray[np.uint64], bool]:
    """A row for each of the layout's fields and a column for each slot, and if those are hashed."""
    labels = call.numbers(call.image.filled(0)._expr)
    if not labels.size:
        return np.empty((len(layout.fields), 0), U64), False
    inputs = [_batch_first(each, call.axes) for each in (labels._expr, *(values or ())[:2]) if each]
    program, asked = program_of([*map(call.numbers, inputs)]), labels._device
    room = max(specialise.tuning.least_table, labels.size // PIXELS_PER_SLOT)
    size = labels.size * sum(each.dtype.itemsize for each in inputs) + room * rows_of(layout).bytes
    if specialise.tuning.block_sides or not evaluation.fits(program, size, asked, budget):
        measurement = Measurement(inputs[0].shape, labels.dtype, layout)
        return evaluation.measured(program, measurement, asked, budget, progress).T, False

    def run(algorithm: Algorithm, axes: Axes, *inputs: Expr, values: Any = ()) -> NDArray[Any]:
        expr = over_images(algorithm, axes, *inputs, parameters=values)
        return as_numpy(evaluation.compute(Program((expr,)), asked, budget)[0], "labels")

    if labels._expr.op:  # it is read more than once
        inputs[0] = held(evaluation.compute(Program((inputs[0],)), asked, budget)[0])._expr
    return slots_of(run, inputs, layout, room, Worker(budget=budget))


def _batch_first(image: Expr, axes: tuple[int, ...]) -> Expr:
    order = [axis for axis in range(len(image.shape)) if axis not in axes] + [*axes]
    if order == sorted(order):
        return image
    picks = tuple(Pick(order.index(axis)) for axis in range(len(order)))
    return Index(image.dtype, tuple(image.shape[axis] for axis in order), picks)(image)
