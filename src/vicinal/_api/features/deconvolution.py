"""Deconvolution by the iteration of Richardson (1972) and Lucy (1974)."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.arguments import as_image, typed_as
from vicinal._api.checks import finite_numbers, whole_number
from vicinal._api.choosing import where
from vicinal._api.composite import Composite, CompositeCall, Window
from vicinal._api.filters.linear import convolve, correlate
from vicinal._api.keywords import PlainBorderKeywords
from vicinal._api.lazy import LazyImage, as_lazy, on_host
from vicinal._api.torch_graph import in_torch_graph
from vicinal._api.variables import is_followed
from vicinal._interop.arrays import as_numpy, is_compiling
from vicinal._kernels.numbers import float_accumulator
from vicinal._ops.elementwise import converted
from vicinal._ops.graph import Quantity
from vicinal._ops.limits import MOST_ITERATIONS, check_cells
from vicinal._ops.numbers import fractional_type


def richardson_lucy(
    image: ArrayLike, psf: ArrayLike, iterations: int, **keywords: Unpack[PlainBorderKeywords]
) -> Any:
    """Undo a known blur (Richardson 1972; Lucy 1974).

    The convolutions go by FFT. `mode` is "reflect" unless given.

    Parameters
    ----------
    image
        The blurred image, which may not be negative.
    psf
        The point spread function, which is the picture that the blur makes of one point. It may not
        be negative, and its scale does not matter.
    iterations
        Each one sharpens further, and amplifies more noise. From 10 to 50 are usual.

    Returns
    -------
    image
        The estimate. Integers give a float.

    Examples
    --------
    >>> blurred = vc.convolve(np.float32([1, 1, 9, 1, 1]), psf := [0.25, 0.5, 0.25])
    >>> blurred, vc.richardson_lucy(blurred, psf, 1000).round()
    (array([1., 3., 5., 3., 1.], dtype=float32), array([1., 1., 9., 1., 1.], dtype=float32))
    """
    if is_compiling():
        return in_torch_graph(richardson_lucy, image, psf, iterations, **keywords)
    if not 1 <= (count := whole_number(iterations, "iterations")) <= MOST_ITERATIONS:
        raise ValueError(f"iterations must be from 1 to {MOST_ITERATIONS:,}, not {count}")
    if not is_followed(psf):
        check_cells((given := as_numpy(on_host(psf, "psf"), "psf")).shape, "psf")
        weights = finite_numbers(given, "psf")
        if not weights.any() or weights.min() < 0:
            raise ValueError("psf must have a weight above 0, and none below")
        psf = (weights / weights.sum(),)  # so `jit` sees no image
    image, estimate = image if "nodata" in keywords else as_image(image, "image"), None
    shared = {name: value for name, value in keywords.items() if name not in ("out", "roi")}
    shared |= typed_as(keywords.get("out"), keywords)
    for _ in range(count - 1):  # each is a call of its own, so one plan serves them all
        estimate = _ITERATION(image, (estimate, psf, False), {**shared})
    return _ITERATION(image, (estimate, psf, True), keywords)


def _weights(psf: Any) -> Any:
    return psf[0] if isinstance(psf, tuple) else psf


def _window(estimate: Any, psf: Any, is_last: bool) -> Window:
    """Return the axes of the weights. Those that have a length of 1 may be a batch's."""
    shape = _weights(psf).shape
    return None if len(shape) > 2 and 1 in shape else len(shape), "psf"


def _iteration(call: CompositeCall, estimate: Any, psf: Any, is_last: bool) -> LazyImage:
    """A missing pixel has an estimate too, but no say."""
    call.check_unpacked()
    dtype, psf = call.call.dtype(fractional_type(call.image.dtype)), _weights(psf)
    observed = call.image.astype(type := float_accumulator(call.image.dtype, dtype))
    call.call.axes(len(psf.shape) if len(psf.shape) < observed.ndim else None, "psf")
    own: dict[str, Any] = {
        "method": "fft",
        "axes": call.listed_axes,
        "mode": call.call.mode("reflect"),
    }
    before = (
        where(observed.valid, type.type(1), type.type(1))
        if estimate is None
        else as_lazy(estimate).filled(0)
    )
    blurred = convolve(before, psf, cval=call.call.cval, **own)
    ratio = observed / where(blurred > np.finfo(type).tiny, blurred, np.inf)
    after = before * np.maximum(correlate(ratio, psf, fill=True, **own), 0)
    if not is_last:
        return call.numbers(after.filled(0)._expr)
    valid = after._validity.valid if call.call.flag("fill") else call.image._validity.valid
    return call.result(
        converted(after._expr, dtype), Quantity.LEVEL, call.image._validity.of(valid)
    )


_ITERATION = Composite("richardson_lucy", _iteration, PlainBorderKeywords, window=_window)
