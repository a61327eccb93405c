"""Measurements of labelled objects."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._api.keywords import InputKeywords
from vicinal._api.lazy import as_lazy
from vicinal._api.objects.call import ObjectCall, as_image
from vicinal._api.objects.distances import Spacing
from vicinal._api.objects.properties import OF_IMAGE, Table, chosen, layout_for
from vicinal._compiler.ir import BOOL, I64, U64
from vicinal._interop.arrays import as_numpy
from vicinal._ir.nodes import Pick
from vicinal._kernels.measurement.moments import Layout, Measure
from vicinal._kernels.numbers import is_float
from vicinal._kernels.statistics.totals import Extremes
from vicinal._ops.global_op import over_images
from vicinal._ops.graph import Expr, Masked
from vicinal._ops.indexing import Index
from vicinal._ops.statistics import pixels_of, side_by_side
from vicinal._runtime import specialise
from vicinal._runtime.budget import Memory

_GROWTH = 8  # of a table that has run out of slots
_PIXELS_PER_SLOT = 128  # a table that large costs little beside reading the image


def measure(
    labels: ArrayLike,
    image: ArrayLike | None = None,
    *,
    properties: Iterable[str] | None = None,
    spacing: Spacing = None,
    memory: Memory | None = None,
    **keywords: Unpack[InputKeywords],
) -> dict[str, NDArray[Any]]:
    """Measure each label. It gives a dict of columns, as `pandas.DataFrame` takes it.

    The names and their meanings are those of scikit-image's `regionprops_table`: label, area, bbox,
    centroid, inertia_tensor_eigvals, axis_major_length and axis_minor_length; in 2-D, eccentricity
    and orientation; and with an image, centroid_weighted and intensity_min, _max, _mean, _std and
    _sum. The default is the first four and the intensities. A batch adds a column for each of its
    axes, and an image with one more axis, which is last, has columns for each of its channels.
    Lazy images are computed at once.

    >>> table = vc.measure([[1, 1, 0], [0, 7, 7]], [[2, 4, 0], [0, 9, 9]])
    >>> table["label"], table["centroid-1"], table["intensity_mean"]
    (array([1, 7]), array([0.5, 1.5]), array([3., 9.]))
    """
    labels = as_image(labels, "labels")
    image = None if image is None else as_image(image, "image")
    if image is None or image.shape[:-1] != labels.shape or not image.shape[-1]:
        table, names = tabulate(labels, image, properties, spacing, memory, keywords)
        return table.columns(names)
    columns = dict[str, NDArray[Any]]()
    properties = [*properties] if isinstance(properties, Iterator) else properties
    for channel in range(image.shape[-1]):
        own = measure(
            labels,
            as_lazy(image)[..., channel],
            properties=properties,
            spacing=spacing,
            memory=memory,
            **keywords,
        )
        columns |= {f"{n}-{channel}" if n.startswith(OF_IMAGE) else n: c for n, c in own.items()}
    return columns


def tabulate(
    labels: Any, image: Any, properties: Any, spacing: Any, memory: Memory | None, keywords: Any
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
    totals = _totals(call, values if layout.intensities else None, layout, memory)
    lengths = dict(enumerate(call.image.shape))
    shape = [lengths.pop(axis) for axis in call.axes]
    batch = {call.image.axis_names[axis] or f"axis-{axis}": n for axis, n in lengths.items()}
    return Table(*totals, layout, type, shape, steps, batch), names


def _totals(
    call: ObjectCall, values: Masked | None, layout: Layout, memory: Memory | None
) -> tuple[NDArray[np.uint64], bool]:
    """A row for each of the layout's fields and a column for each slot, and if those are hashed."""
    labels, every = call.image.filled(0), tuple(range(call.image.ndim))
    if not labels.size:
        return np.empty((len(layout.fields), 0), U64), False
    if labels._expr.op:  # it is read more than once
        labels = as_lazy(call.numbers(labels._expr).compute(memory=memory))

    def computed(expr: Expr) -> NDArray[Any]:
        return as_numpy(call.numbers(expr).compute(memory=memory), "labels").ravel()

    least, most = computed(
        side_by_side(Masked(labels._expr), every, Extremes.of(labels.dtype))
    ).tolist()
    images = math.prod(n for axis, n in enumerate(labels.shape) if axis not in call.axes)
    inputs = [_batch_first(each, call.axes) for each in (labels._expr, *(values or ())[:2]) if each]
    needed = images * (most - least + 1)
    room = max(specialise.tuning.least_table, labels.size // _PIXELS_PER_SLOT)
    while True:
        is_direct = needed <= room
        capacity = _rounded_up(needed) if is_direct else room
        parameters = np.array(least, U64), (most - least + 1) * is_direct
        algorithm = Measure(I64, labels.dtype, layout, capacity)
        table = computed(over_images(algorithm, every, *inputs, parameters=parameters)).view(U64)
        if not table[0]:
            return table[1:].reshape(-1, capacity), not is_direct
        room = needed if needed <= labels.size else room * _GROWTH  # the labels are many


def _rounded_up(count: int) -> int:
    """To a few binary digits, so that images with about as many labels share a plan."""
    step = 1 << max(count.bit_length() - 4, 6)
    return -(-count // step) * step


def _batch_first(image: Expr, axes: tuple[int, ...]) -> Expr:
    order = [axis for axis in range(len(image.shape)) if axis not in axes] + [*axes]
    if order == sorted(order):
        return image
    picks = tuple(Pick(order.index(axis)) for axis in range(len(order)))
    return Index(image.dtype, tuple(image.shape[axis] for axis in order), picks)(image)
