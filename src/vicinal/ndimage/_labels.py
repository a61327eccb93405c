"""SciPy's labelling, and the boxes of labels."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

import vicinal as vc
from vicinal import LazyImage
from vicinal._api.compat import BOOL, I32, I64, Type, as_numpy, bounds, compiled, is_float, tabulate
from vicinal.ndimage._conventions import UnsupportedError, all_of, connectivity_of, counted
from vicinal.ndimage._dispatch import destination, is_array, of_whole_images


@compiled
def _labelled(image: LazyImage, dtype: Type, connectivity: int) -> Any:
    return vc.label(image.astype(BOOL), connectivity=connectivity, axes=all_of(image), dtype=dtype)


_converted = compiled(LazyImage.astype)


def _count(labels: Any) -> Any:
    count = vc.lazy(labels).max()
    return count if isinstance(labels, LazyImage) else int(count)


@of_whole_images
def label(input: Any, structure: Any = None, output: Any = None) -> Any:
    axes, connectivity = all_of(input), 1
    if structure is not None:
        if not (
            found := connectivity_of(cells := as_numpy(structure, "structure"))
        ) or cells.ndim != len(axes):
            raise UnsupportedError("its structure is none that generate_binary_structure makes")
        connectivity = found
    if is_array(output) and tuple(output.shape) != tuple(input.shape):
        raise ValueError(f"output has the shape {output.shape}, but input has {input.shape}")
    natural = I32 if np.prod(input.shape) < bounds(I32)[1] - 1 else I64
    dtype, out = destination(input, output, natural)
    if not is_float(dtype) and dtype.itemsize >= natural.itemsize:
        count = _count(labels := _labelled(input, dtype, connectivity, out=out))
    else:
        count = _count(labels := _labelled(input, natural, connectivity))
        if int(count) > (2 ** (np.finfo(dtype).nmant + 1) if is_float(dtype) else bounds(dtype)[1]):
            raise RuntimeError("insufficient bit-depth in requested output type")
        labels = _converted(labels, dtype, out=out)
    return count if is_array(output) else (labels, count)


@of_whole_images
def find_objects(input: Any, max_label: Any = 0) -> list[tuple[slice, ...] | None]:
    axes, labels = all_of(input), vc.lazy(input)
    if is_float(labels.dtype):
        raise UnsupportedError("its labels are floats")
    table = tabulate(labels.astype(counted(labels.dtype)), None, "label", "bbox")
    numbers, *ends = (column.tolist() for column in table.values())
    count = operator.index(max_label) if max_label >= 1 else max(numbers, default=0)
    boxes: list[tuple[slice, ...] | None] = [None] * count
    sides = zip(*(map(slice, ends[axis], ends[axis + len(axes)]) for axis in axes), strict=True)
    for number, box in zip(numbers, sides, strict=True):
        if 0 < number <= count:
            boxes[number - 1] = box
    return boxes
