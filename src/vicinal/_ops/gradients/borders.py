"""The adjoint of each border mode: a pixel gets the gradient of each place that it stands for."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from vicinal._ir.regions import Window
from vicinal._kernels.pointwise.validity import Pixel
from vicinal._kernels.remap import Remap, Sampling
from vicinal._ops.arithmetic import multiply
from vicinal._ops.global_op import over_images
from vicinal._ops.graph import Expr


def remapped(
    image: Expr, samplings: Mapping[int, Sampling], fill: float = 0, *, is_transposed: bool = False
) -> Expr:
    """Remap along any axes. Later ones go along if they can, which spares a transposition."""
    if not samplings:
        return image
    every = {axis: Sampling(n, n) for axis, n in enumerate(image.shape)} | {**samplings}
    axes = [*every][min(samplings) :]
    axes = axes if len(axes) <= 3 else sorted(samplings)[-3:]
    own = tuple(every[axis] for axis in axes), is_transposed, Pixel.of(fill, image.dtype)
    image = over_images(Remap(image.dtype, *own), tuple(axes), image)
    rest = {axis: each for axis, each in samplings.items() if axis not in axes}
    return remapped(image, rest, fill, is_transposed=is_transposed)


def _reach(window: Window, shape: Sequence[int]) -> dict[int, Sampling]:
    """The image's own places, and all that its windows read."""
    halos = ((axis, max(before, 0), max(after, 0)) for axis, (before, after) in window.halo.items())
    return {
        axis: Sampling(shape[axis], before + shape[axis] + after, -before, 1, window.border)
        for axis, before, after in halos
        if before or after
    }


def padded(image: Expr, window: Window, cval: float = 0) -> Expr:
    return remapped(image, _reach(window, image.shape), cval)


def is_centred(window: Window) -> bool:
    return all(before == after for before, after in window.halo.values())


def adjoint(
    gather: Callable[..., Expr],
    window: Window,
    gradients: Sequence[Expr],
    images: Sequence[Expr] = (),
    *,
    is_symmetric: bool = False,
) -> Expr:
    """The gradient of an image under a window, at the border too.

    `gather` gives it as a stencil, which need only be right in the interior. It takes the reflected
    window, and then the gradients and the images. Past a constant border, gradients are 0.

    A filter that `is_symmetric` along each axis commutes with reflection, so it needs no padding.
    """
    border, reflected = window.border, window.reflected()
    if border in ("constant", "wrap") or (border == "reflect" and is_symmetric):
        return gather(reflected, *gradients, *images)
    if border == "mirror" and is_symmetric:  # an edge is shared with its mirror image
        (gradient,) = gradients
        return _at_edges(gather(reflected, _at_edges(gradient, window, 2), *images), window, 0.5)
    zeros = replace(window, border="constant")
    larger = [*(padded(g, zeros) for g in gradients), *(padded(x, window) for x in images)]
    whole = gather(zeros.reflected(), *larger)
    return remapped(whole, _reach(window, gradients[0].shape), is_transposed=True)


def _at_edges(image: Expr, window: Window, factor: float) -> Expr:
    def factors(axis: int) -> np.ndarray:
        line = np.ones(image.shape[axis], image.dtype)
        line[[0, -1]] = factor
        return line.reshape(-1, *(1 for _ in image.shape[axis + 1 :]))

    return functools.reduce(multiply, map(factors, window.axes), image)
