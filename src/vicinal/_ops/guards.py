"""Checks on pixels, which raise when a chain is computed."""

from __future__ import annotations

import numpy as np

from vicinal._compiler.ir import BOOL, Type
from vicinal._kernels.guard import Guard
from vicinal._ops.arithmetic import applied, operation
from vicinal._ops.elementwise import converted, substituted
from vicinal._ops.global_op import over_images
from vicinal._ops.graph import Expr, Masked
from vicinal._ops.statistics import extreme


def guarded(image: Expr, faults: Expr, message: str) -> Expr:
    """Return an image whose computation raises a `ValueError` if a mask holds anywhere."""
    if not all(faults.shape):
        return image
    axes = tuple(range(len(faults.shape)))
    is_faulty = over_images(Guard(BOOL, message), axes, extreme(Masked(faults), axes, "max"))
    return operation("where", [is_faulty, np.zeros((), image.dtype), image], image.shape)


def held_by(labels: Masked, dtype: Type) -> Expr:
    """Return labels, with a check that a conversion to another type would keep each one."""
    if dtype == BOOL or np.can_cast(labels.pixels.dtype, dtype):
        return labels.pixels
    given = substituted(labels.pixels, labels.valid, 0)
    changes = applied("not_equal", converted(converted(given, dtype), given.dtype), given)
    return guarded(
        labels.pixels, changes, f"dtype {dtype} cannot hold every label: use a wider one"
    )
