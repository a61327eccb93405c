"""The matrix of a move: one on the host, or a table with one for each image of a batch."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._api.checks import finite_numbers
from vicinal._api.lazy import LazyImage
from vicinal._api.meaning.grids import Matrix
from vicinal._api.meaning.sources import Meant
from vicinal._api.numbers import TracedNumber, derived, fixed
from vicinal._api.resampling.call import ResamplingCall
from vicinal._compiler.ir import F64
from vicinal._interop.arrays import is_plain
from vicinal._ir.regions import Axes, Shape
from vicinal._kernels.resampling.positions import FARTHEST
from vicinal._ops.arithmetic import add, operation
from vicinal._ops.elementwise import converted
from vicinal._ops.graph import Expr
from vicinal._ops.indexing import Joining, broadcast, placed

_WHOLE_WITHIN = 1e-12  # as the sine of a half turn is


def taken(given: Any, name: str, ndim: int) -> Any:
    """Return an argument as numbers if it has up to `ndim` axes, and else as an array.

    Numbers are bound at the call. An array of a framework or on a GPU stays where it is.
    """
    if isinstance(given, tuple | list) and ndim and any(map(_is_special, given)):
        return tuple(taken(each, name, ndim - 1) for each in given)
    if _is_special(given):
        return given
    try:
        numbers = finite_numbers(given, name).astype(F64)
    except TypeError:
        raise TypeError(f"{name} must be numbers, not {given!r}") from None
    return numbers if numbers.ndim > ndim else _as_tuples(numbers.tolist())


def _is_special(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(map(_is_special, value))
    return type(value) is TracedNumber or isinstance(value, LazyImage) or not is_plain(value)


def _as_tuples(items: Any) -> Any:
    return tuple(map(_as_tuples, items)) if isinstance(items, list) else items


def checked(matrices: Matrix) -> Matrix:
    """Return matrices on the host without a last row that does nothing. Bad ones are refused."""
    *_, rows, columns = matrices.shape
    if not np.isfinite(matrices).all():
        raise ValueError("matrix must be finite, but holds NaN or infinity")
    whole = np.rint(matrices)
    if rows == columns and (matrices[..., -1, :] == np.eye(rows)[-1]).all():
        return checked(matrices[..., :-1, :])
    square = matrices[..., :rows]
    if (abs(np.linalg.det(square)) <= 1e-14 * np.linalg.norm(square, axis=-1).prod(-1)).any():
        raise ValueError("matrix is singular, so it would flatten the image: use vicinal.sample")
    is_rounded = rows < columns and abs(matrices - whole) < _WHOLE_WITHIN
    return np.where(is_rounded, whole, matrices)


def on_host(rows: Any, lengths: Shape) -> Matrix:
    """Return the matrix of one image, whose result has some lengths."""
    matrix = checked(np.array(rows, F64))
    is_affine = len(matrix) == len(lengths)
    if is_affine and (abs(matrix) @ [*lengths, 1]).max() >= FARTHEST:
        raise ValueError(
            f"a move may reach {FARTHEST:,} pixels from the image, but this goes further"
        )
    return matrix


def is_whole(matrix: Matrix) -> bool:
    """Whether a matrix takes every pixel's centre to a pixel's centre."""
    return len(matrix) < matrix.shape[1] and bool((matrix == np.rint(matrix)).all())


def combined(call: ResamplingCall, factors: Sequence[Any], terms: Matrix, name: str) -> Any:
    """Return the last of some matrices, plus a multiple of each other one.

    A factor is a number, or has one for each image of a batch, which makes the result a table.
    """
    if not any(isinstance(each, LazyImage) for each in factors):
        return derived(_combined, tuple(factors), terms)
    cells = _as_cells(terms, call.axes, call.image.ndim)
    products = []
    for factor, term in zip(factors, cells, strict=False):
        if isinstance(factor, LazyImage):
            each = converted(by_image(call, factor, name, 0)._expr, F64)
            products.append(
                operation("multiply", [each, term], np.broadcast_shapes(each.shape, term.shape))
            )
        else:
            cells[-1] += term * fixed(factor)
    shape = np.broadcast_shapes(*(each.shape for each in products))
    return add(functools.reduce(add, (broadcast(each, shape) for each in products)), cells[-1])


def _combined(factors: Sequence[float], terms: Matrix) -> Matrix:
    return np.asarray(sum(map(operator.mul, factors, terms), terms[-1]))


def _as_cells(matrices: Matrix, axes: Axes, ndim: int) -> NDArray[np.float64]:
    """Return a copy of some matrices, each laid out as a table is."""
    sides = dict(zip(axes[::-1], matrices.shape[:0:-1], strict=False))
    return matrices.reshape(-1, *(sides.get(axis, 1) for axis in range(ndim))).copy()


def by_image(call: ResamplingCall, given: LazyImage, name: str, own: int) -> LazyImage:
    """Return an array with all the image's axes. Its `own` last ones take the last sampled axes.

    Its others go along the first axes of the batch.
    """
    shape, ndim = call.image.shape, call.image.ndim
    batch, lead = (
        [axis for axis in range(ndim) if axis not in call.axes],
        given.shape[: given.ndim - own],
    )
    if len(lead) == ndim and all(lead[axis] == 1 for axis in call.axes):
        return by_image(
            call, given[*(0 if a in call.axes else slice(None) for a in range(ndim))], name, own
        )
    if len(lead) > len(batch) or any(
        n not in (1, shape[a]) for n, a in zip(lead, batch, strict=False)
    ):
        raise ValueError(
            f"{name} has values for a batch of the shape {lead}, but the image's batch has the "
            f"shape {tuple(shape[axis] for axis in batch)}: name the other axes with axes="
        )
    axes = [*batch[: len(lead)], *call.axes[len(call.axes) - own :]]
    expr = placed(call.taken(given)._expr, axes or [0], ndim)
    return given._of(expr.shape, Meant(expr, None), given._history)


def as_table(call: ResamplingCall, matrices: LazyImage) -> Expr:
    """Return an array of matrices as a warp takes it. Along one axis, their rows are joined."""
    if len(call.axes) > 1:
        return by_image(call, matrices, "matrix", 2)._expr
    rows = (
        by_image(call, matrices[..., row, :], "matrix", 1)._expr
        for row in range(matrices.shape[-2])
    )
    return Joining(matrices.dtype, call.axes[0])(*rows)
