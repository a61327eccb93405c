"""SciPy's B-splines: zooms, shifts, rotations, affine maps and any coordinates.

Each works out its positions in float64 as SciPy does, and then samples the image there.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

import vicinal as vc
from vicinal import LazyImage
from vicinal._api.compat import (
    F64,
    Interpolant,
    Type,
    compiled,
    convert,
    is_float,
    on_host,
    prefilter,
)
from vicinal.ndimage._conventions import (
    UnsupportedError,
    all_of,
    axis_of,
    cast,
    cast_numbers,
    is_sequence,
    per_axis,
    real,
)
from vicinal.ndimage._dispatch import destination, image_of, is_array, stand_in

_MARGIN = 12  # pixels by which SciPy pads an image whose border its prefilter lacks
_GRAIN = 2.0**-52
# By SciPy's mode, the border of the prefilter and that of the taps.
_BORDERS: dict[str, tuple[Any, Any]] = {
    **dict.fromkeys(("mirror", "wrap", "constant"), ("mirror", "mirror")),
    **dict.fromkeys(("reflect", "grid-mirror"), ("reflect", "reflect")),
    "nearest": ("reflect", "nearest"),
    "grid-wrap": ("wrap", "wrap"),
    "grid-constant": ("mirror", "constant"),
}


class ScipySpline(NamedTuple):
    """The arguments that all these functions share."""

    order: int
    mode: str
    cval: float
    prefilters: bool

    @classmethod
    def of(cls, order: Any, mode: Any, cval: Any = 0.0, prefilters: Any = True) -> ScipySpline:
        if not 0 <= order <= 5:
            raise RuntimeError("spline order not supported")
        if is_sequence(mode) or mode not in _BORDERS:
            raise RuntimeError(f"mode must be one of {', '.join(_BORDERS)}, not {mode!r}")
        return cls(operator.index(order), mode, real(cval, "cval").item(), bool(prefilters))

    @property
    def interpolant(self) -> Interpolant:
        return Interpolant("b-spline", self.order + 1)

    def filtered(self, image: LazyImage, axes: Sequence[int], dtype: Type = F64) -> LazyImage:
        """Return the spline's coefficients, which take a type after each axis."""
        for axis in axes if self.order > 1 else ():
            taps, border = prefilter(self.interpolant, _GRAIN), _BORDERS[self.mode][0]
            image = cast(vc.correlate(cast(image, F64), taps, axes=axis, mode=border), dtype)
        return cast(image, dtype)

    def folded(self, position: Any, length: int) -> Any:
        """Return positions that lie in the image, wherever its taps alone would not do the same."""
        last = length - 1
        if self.mode == "wrap" and last:
            turns = vc.where(position < 0, np.trunc(position / last) - 1, np.trunc(position / last))
            return vc.where((position < 0) | (position > last), position - last * turns, position)
        if (
            _BORDERS[self.mode][0] == "wrap"
            or self.mode.endswith("constant")
            or self.mode == "nearest"
        ):
            return position
        if self.order or not last:
            return position
        edge = 0.5 * (self.mode != "mirror")  # a tie between two pixels goes by the folded position
        period = 2 * (last + 2 * edge)
        phase = abs(position + edge) % period
        return vc.where(
            abs(position - last / 2) <= last / 2 + edge,
            position,
            np.minimum(phase, period - phase) - edge,
        )

    def sampled(self, image: LazyImage, positions: Sequence[Any], axes: Sequence[int]) -> Any:
        """Return the image at some positions, as float64."""
        border, values = _BORDERS[self.mode][1], cast(image, F64)
        own: dict[str, Any] = {"axes": (*axes,), "mode": border, "cval": self.cval}
        if self.prefilters and self.order > 1:
            if border in ("nearest", "constant"):
                padding = np.column_stack([np.eye(len(axes)), [-_MARGIN] * len(axes)])
                lengths = [image.shape[axis] + 2 * _MARGIN for axis in axes]
                held = cast_numbers(np.array(self.cval), image.dtype).item()
                values = vc.affine(values, padding, lengths, **own | {"cval": held})
                positions = [each + _MARGIN for each in positions]
            values = self.filtered(values, sorted(axes))
        lengths, interpolant = [values.shape[axis] for axis in axes], self.interpolant
        folded = [*map(self.folded, positions, lengths)]
        result = vc.sample(values, folded, interpolation=interpolant, **own)  # type: ignore[arg-type]
        if self.mode != "constant":
            return result
        inside = ((each >= 0) & (each <= n - 1) for each, n in zip(positions, lengths, strict=True))
        return vc.where(functools.reduce(operator.and_, inside), result, self.cval)


def _rounded(values: LazyImage, dtype: Type) -> LazyImage:
    """Return float64 values in a type as SciPy stores them: with ties away from 0, and clipped."""
    if is_float(dtype) or dtype.kind == "b":
        return cast(values, dtype)
    whole: LazyImage = convert(np.trunc(values + np.copysign(0.5, values)), dtype)
    return whole


@compiled
def _resampled(
    image: LazyImage,
    dtype: Type,
    spline: ScipySpline,
    axes: tuple[int, ...],
    place: Callable[..., Sequence[Any]],
    numbers: Any,
    *arrays: LazyImage,
) -> LazyImage:
    """`place` gives the positions along the axes, from the numbers and the arrays."""
    return _rounded(spline.sampled(image, place(numbers, *arrays), axes), dtype)


def _run(
    image: Any, output: Any, shape: Sequence[int], spline: ScipySpline, *arguments: Any
) -> Any:
    if not all(shape) or not shape:
        raise UnsupportedError("the result is empty, or has no axes")
    dtype, out = destination(image, output, image.dtype, shape)
    return _resampled(image, dtype, spline, *arguments, out=out)


def _indices(shape: Sequence[int], axes: Sequence[int]) -> list[Any]:
    """Return the index along each of some axes, as arrays that broadcast over a shape."""
    every = np.indices(shape, F64, sparse=True)
    return [every[axis] for axis in axes]


def _as_given(_: None, coordinates: LazyImage) -> list[LazyImage]:
    return [cast(coordinates[axis], F64) for axis in range(coordinates.shape[0])]


def _by_matrix(rows: Any, *indices: LazyImage) -> list[Any]:
    return [sum(map(operator.mul, indices, row), row[-1]) for row in rows]


def _by_lines(_: None, *lines: LazyImage) -> Sequence[LazyImage]:
    return lines


@stand_in
def map_coordinates(
    input: Any,
    coordinates: Any,
    output: Any = None,
    order: Any = 3,
    mode: Any = "constant",
    cval: Any = 0.0,
    prefilter: Any = True,
) -> Any:
    axes, spline = all_of(input), ScipySpline.of(order, mode, cval, prefilter)
    positions = image_of(coordinates)
    if len(positions.shape) < 2 or positions.shape[0] != len(axes):
        raise UnsupportedError("coordinates does not suit input")
    return _run(input, output, positions.shape[1:], spline, axes, _as_given, None, positions)


@stand_in
def affine_transform(
    input: Any,
    matrix: Any,
    offset: Any = 0.0,
    output_shape: Any = None,
    output: Any = None,
    order: Any = 3,
    mode: Any = "constant",
    cval: Any = 0.0,
    prefilter: Any = True,
) -> Any:
    axes, spline = all_of(input), ScipySpline.of(order, mode, cval, prefilter)
    shape = (output if is_array(output) else input).shape if output_shape is None else output_shape
    cells, count = real(on_host(matrix), "matrix"), len(axes)
    if cells.shape == (count + 1,) * 2 and (cells[-1] == np.eye(count + 1)[-1]).all():
        cells = cells[:-1]
    if cells.shape == (count, count + 1):
        cells, offset = cells[:, :-1], cells[:, -1]
    if cells.shape not in ((count,), (count, count)) or len(shape) != count:
        raise UnsupportedError("matrix is not square, or does not suit input")
    offsets, indices = (
        real(per_axis(on_host(offset), count, "offset"), "offset"),
        _indices(shape, axes),
    )
    if cells.ndim == 1:
        with np.errstate(all="ignore"):
            lines = map(operator.mul, map(operator.add, indices, offsets / cells), cells)
            return _run(input, output, shape, spline, axes, _by_lines, None, *lines)
    rows = np.column_stack([cells, offsets]).tolist()
    return _run(input, output, shape, spline, axes, _by_matrix, rows, *indices)


@stand_in
def shift(
    input: Any,
    shift: Any,
    output: Any = None,
    order: Any = 3,
    mode: Any = "constant",
    cval: Any = 0.0,
    prefilter: Any = True,
) -> Any:
    axes, spline = all_of(input), ScipySpline.of(order, mode, cval, prefilter)
    offsets = real(per_axis(on_host(shift), len(axes), "shift"), "shift")
    lines = map(operator.sub, _indices(input.shape, axes), offsets)
    return _run(input, output, input.shape, spline, axes, _by_lines, None, *lines)


@compiled
def _copied(image: LazyImage, dtype: Type) -> LazyImage:
    return image.astype(dtype)


@stand_in
def zoom(
    input: Any,
    zoom: Any,
    output: Any = None,
    order: Any = 3,
    mode: Any = "constant",
    cval: Any = 0.0,
    prefilter: Any = True,
    *,
    grid_mode: Any = False,
) -> Any:
    axes, spline = all_of(input), ScipySpline.of(order, mode, cval, prefilter)
    factors = per_axis(on_host(zoom), len(axes), "zoom")
    shape = [round(length * factor) for length, factor in zip(input.shape, factors, strict=True)]
    if grid_mode and mode in ("constant", "wrap"):
        raise UnsupportedError("SciPy warns of this mode")
    if all(factor == 1 for factor in factors) and prefilter:
        dtype, out = destination(input, output, input.dtype)
        return _copied(input, dtype, out=out)
    lines, half = [], 0.5 * bool(grid_mode)
    for index, old, new in zip(_indices(shape, axes), input.shape, shape, strict=True):
        step = (old - (not half)) / (new - (not half)) if new > (not half) else 1
        lines.append((index + half) * step - half)
    return _run(input, output, shape, spline, axes, _by_lines, None, *lines)


@stand_in
def rotate(
    input: Any,
    angle: Any,
    axes: Any = (1, 0),
    reshape: Any = True,
    output: Any = None,
    order: Any = 3,
    mode: Any = "constant",
    cval: Any = 0.0,
    prefilter: Any = True,
) -> Any:
    spline, ndim = ScipySpline.of(order, mode, cval, prefilter), len(input.shape)
    is_plane = (
        is_sequence(axes) and len(axes) == 2 and all(each in range(-ndim, ndim) for each in axes)
    )
    if not (is_plane and all(input.shape)) or (axes[0] - axes[1]) % ndim == 0:
        raise UnsupportedError("axes is no plane of input")
    plane = tuple(sorted(int(axis) % ndim for axis in axes))
    cos, sin = special.cosdg(angle), special.sindg(angle)
    turn, old = np.array([[cos, sin], [-sin, cos]]), np.take(input.shape, plane)
    corners = turn @ (old[:, None] * [[0, 0, 1, 1], [0, 1, 0, 1]])
    new = (np.ptp(corners, axis=1) + 0.5).astype(int) if reshape else old
    shape = [int(new[plane.index(a)]) if a in plane else n for a, n in enumerate(input.shape)]
    rows = np.column_stack([turn, (old - 1) / 2 - turn @ ((new - 1) / 2)]).tolist()
    return _run(input, output, shape, spline, plane, _by_matrix, rows, *_indices(shape, plane))


@compiled
def _filtered(image: LazyImage, dtype: Type, spline: ScipySpline, axes: Sequence[int]) -> LazyImage:
    return spline.filtered(image, axes, dtype)


@stand_in
def spline_filter(
    input: Any, order: Any = 3, output: Any = np.float64, mode: Any = "mirror"
) -> Any:
    dtype, out = destination(input, output, input.dtype)
    return _filtered(input, dtype, ScipySpline.of(order, mode), all_of(input), out=out)


@stand_in
def spline_filter1d(
    input: Any, order: Any = 3, axis: Any = -1, output: Any = np.float64, mode: Any = "mirror"
) -> Any:
    if not input.shape:
        raise UnsupportedError("input has no axes")
    dtype, out = destination(input, output, input.dtype)
    return _filtered(input, dtype, ScipySpline.of(order, mode), (axis_of(input, axis),), out=out)
