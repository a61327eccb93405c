"""SciPy's binary morphology, with its masks and its iterating until nothing changes."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import vicinal as vc
from vicinal import LazyImage
from vicinal._api.compat import (
    BOOL,
    Mask,
    Type,
    compiled,
    is_deferred,
    is_plain,
    on_host,
)
from vicinal.ndimage._conventions import (
    UnsupportedError,
    all_axes,
    axes_of,
    connectivity_of,
    expanded,
    extremum,
    per_axis,
    reflected,
    window_of,
)
from vicinal.ndimage._dispatch import Function, destination, image_of, is_array, stand_in, whole

_AT_ONCE = 16  # iterations, between two looks at whether anything changes
_MOST_DEFERRED = 100


class _Probe(NamedTuple):
    """An erosion or a dilation, as the caller gave it. Only a call's first planning reads it."""

    structure: Any
    origin: Any
    border: Any
    axes: Any
    is_dilation: bool
    is_turned: bool

    @classmethod
    def of(cls, structure: Any, origin: Any, border: Any, axes: Any, is_dilation: bool) -> _Probe:
        return cls(on_host(structure), origin, border, axes, is_dilation, is_turned=is_dilation)

    def placed(self, ndim: int) -> tuple[Mask, list[int]]:
        """Return the probe's cells and its origin, on all axes of the image."""
        axes = axes_of(ndim, self.axes)
        own = _structure(self.structure, len(axes))
        origin = per_axis(self.origin, len(axes), "origin")
        cells = expanded(own, axes, ndim, "structure")
        if self.is_turned:
            cells, origin = np.flip(cells), reflected(origin, own.shape)
        origins = [*map(operator.index, all_axes(origin, axes, ndim, "origin", 0))]
        if not all(0 <= n // 2 + o < n for n, o in zip(cells.shape, origins, strict=True)):
            raise UnsupportedError("origin lies outside the structure")
        return cells, origins

    def as_keywords(self, ndim: int) -> dict[str, Any] | None:
        """Return the keywords of a function of objects, if the cells are a plain connectivity."""
        axes = tuple(sorted(axes_of(ndim, self.axes)))
        cells, origins = self.placed(ndim)
        connectivity = connectivity_of(cells.reshape([cells.shape[axis] for axis in axes]))
        return (
            {"axes": axes, "connectivity": connectivity}
            if connectivity and not any(origins)
            else None
        )

    def apply(self, image: LazyImage, times: int = 1) -> Any:
        cells, origins = self.placed(len(image.shape))
        if not cells.any():
            return image & False if self.is_dilation else image | True
        window = window_of(image, cells.shape, origins, "constant")
        outside = operator.index(self.border) != 0
        return extremum(image, "max" if self.is_dilation else "min", window, cells, outside, times)


def _structure(given: Any, count: int) -> Mask:
    if given is None:
        return np.asarray(np.abs(np.indices((3,) * count) - 1).sum(axis=0) <= 1)
    return np.asarray(given, bool)


@compiled
def _in_turn(
    image: LazyImage, dtype: Type, given: tuple[Any, ...], dilations: Sequence[bool], times: int
) -> LazyImage:
    """Plain arguments, which a warm call finds again quickest."""
    image, (structure, origin, border, axes) = image.astype(BOOL), given
    for is_dilation in dilations:
        image = _Probe.of(structure, origin, border, axes, is_dilation).apply(image, times)
    return image.astype(dtype)


@compiled
def _hit_or_miss(image: LazyImage, dtype: Type, hit: _Probe, miss: _Probe) -> Any:
    image = image.astype(BOOL)
    if miss.structure is None:
        miss = miss._replace(
            structure=~_structure(hit.structure, len(axes_of(len(image.shape), hit.axes)))
        )
    return (hit.apply(image) > miss.apply(image)).astype(dtype)


@compiled
def _filled(image: LazyImage, dtype: Type, keywords: dict[str, Any]) -> Any:
    return vc.fill_holes(image.astype(BOOL), dtype=dtype, **keywords)


_converted = compiled(LazyImage.astype)


def _apply(fused: Function, image: Any, output: Any, *arguments: Any) -> Any:
    if not image.shape:
        raise UnsupportedError("input has no axes")
    dtype, out = destination(image, output if is_array(output) else None, BOOL)
    return fused(image, dtype, *arguments, out=out)


def _undivided(image: Any) -> Any:
    """A Dask array is computed, as SciPy would have it."""
    return whole(image) if is_deferred(image) else image


def _in_steps(image: Any, output: Any, steps: Sequence[_Probe], times: int) -> Any:
    """Apply some steps, which differ only in whether they are dilations."""
    first, dilations = steps[0], [step.is_dilation for step in steps]
    return _apply(_in_turn, image, output, first[:4], dilations, times)


def _repeat(image: LazyImage, step: _Probe, times: int, mask: LazyImage | None) -> LazyImage:
    if mask is None:
        return vc.lazy(_in_steps(image, None, [step], times)) if times else image
    for _ in range(times):
        image = vc.where(mask, _in_steps(image, None, [step], 1), image)
    return image


def _settled(image: LazyImage, step: _Probe, times: float, mask: LazyImage | None) -> LazyImage:
    axes = tuple(range(-min(image.ndim, 3), 0))
    totals = (slice(None),) * (image.ndim - len(axes)) + (slice(-1, None),) * len(axes)
    while times > 0:
        before = vc.lazy(_repeat(image, step, int(min(times, _AT_ONCE)) - 1, mask).compute())
        image, times = vc.lazy(_repeat(before, step, 1, mask).compute()), times - _AT_ONCE
        if not np.asarray(vc.integral(image != before, axes=axes, roi=totals)).any():
            break
    return image


def _iterated(given: Any, image: LazyImage, step: _Probe, iterations: int, mask: Any) -> LazyImage:
    """`given` is the caller's image."""
    if 1 <= iterations <= (_MOST_DEFERRED if is_deferred(given) else _AT_ONCE):
        return _repeat(image, step, iterations, mask)
    if is_deferred(given):
        raise UnsupportedError("it iterates over the whole image")
    times = iterations if iterations >= 1 else math.inf
    is_masked_growth = mask is not None and step.is_dilation and times == math.inf
    if is_masked_growth and (keywords := step.as_keywords(image.ndim)):
        return vc.lazy(image | vc.reconstruct(step.apply(image), mask, **keywords))
    if mask is not None and times > _MOST_DEFERRED and is_plain(given):
        raise UnsupportedError("it follows a mask for many steps, which a queue does sooner")
    return _settled(image, step, times, mask)


def _deliver(result: LazyImage, given: Any, output: Any) -> Any:
    image = result if isinstance(given, LazyImage) else result.compute()
    is_final = not is_array(output) and (type(image) is not np.ndarray or image.flags.c_contiguous)
    return image if is_final else _apply(_converted, image, output)


def _run(input: Any, steps: Sequence[_Probe], iterations: Any, mask: Any, output: Any) -> Any:
    if not hasattr(iterations, "__index__"):
        raise TypeError(f"iterations must be an integer, not {iterations!r}")
    iterations = operator.index(iterations)
    if mask is None and 1 <= iterations <= _AT_ONCE:
        return _in_steps(input, output, steps, iterations)
    if mask is not None and (mask := vc.lazy(image_of(mask)) != 0).shape != tuple(input.shape):
        raise RuntimeError(f"mask has the shape {mask.shape}, but input has {input.shape}")
    image = vc.lazy(input) != 0
    for step in steps:
        image = _iterated(input, image, step, iterations, mask)
    return _deliver(image, input, output)


def _single(name: str, *, is_dilation: bool) -> Function:
    def run(
        input: Any,
        structure: Any = None,
        iterations: Any = 1,
        mask: Any = None,
        output: Any = None,
        border_value: Any = 0,
        origin: Any = 0,
        brute_force: Any = False,
        *,
        axes: Any = None,
    ) -> Any:
        step = _Probe.of(structure, origin, border_value, axes, is_dilation)
        return _run(input, [step], iterations, mask, output)

    return stand_in(run, name=name)


def _pair(name: str, *dilations: bool) -> Function:
    def run(
        input: Any,
        structure: Any = None,
        iterations: Any = 1,
        output: Any = None,
        origin: Any = 0,
        mask: Any = None,
        border_value: Any = 0,
        brute_force: Any = False,
        *,
        axes: Any = None,
    ) -> Any:
        steps = [_Probe.of(structure, origin, border_value, axes, each) for each in dilations]
        return _run(input, steps, iterations, mask, output)

    return stand_in(run, name=name)


binary_erosion = _single("binary_erosion", is_dilation=False)
binary_dilation = _single("binary_dilation", is_dilation=True)
binary_opening = _pair("binary_opening", False, True)
binary_closing = _pair("binary_closing", True, False)


@stand_in
def binary_hit_or_miss(
    input: Any,
    structure1: Any = None,
    structure2: Any = None,
    output: Any = None,
    origin1: Any = 0,
    origin2: Any = None,
    *,
    axes: Any = None,
) -> Any:
    hit = _Probe.of(structure1, origin1, 0, axes, is_dilation=False)
    miss = _Probe.of(structure2, origin1 if origin2 is None else origin2, 0, axes, is_dilation=True)
    result = _apply(_hit_or_miss, input, output, hit, miss._replace(is_turned=False))
    return None if is_array(output) else result


@stand_in
def binary_propagation(
    input: Any,
    structure: Any = None,
    mask: Any = None,
    output: Any = None,
    border_value: Any = 0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    step = _Probe.of(structure, origin, border_value, axes, is_dilation=True)
    given = None if mask is None else _undivided(image_of(mask))
    return _run(_undivided(input), [step], -1, given, output)


@stand_in
def binary_fill_holes(
    input: Any, structure: Any = None, output: Any = None, origin: Any = 0, *, axes: Any = None
) -> Any:
    step, empty = _Probe.of(structure, origin, 1, axes, is_dilation=True), vc.lazy(input) == 0
    if input.shape and (keywords := step.as_keywords(len(input.shape))):
        result = _apply(_filled, _undivided(input), output, keywords)
    else:
        result = _deliver(~_iterated(input, empty & False, step, -1, empty), input, output)
    return None if is_array(output) else result
