"""The structural similarity, as a loss."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

import vicinal as vc
from vicinal._api.checks import positive_number
from vicinal._api.keywords import Mode

_PLANE = -2, -1


def ssim(
    a: Any,
    b: Any,
    *,
    data_range: float = 1.0,
    sigma: float = 1.5,
    radius: int = 5,
    mode: Mode = "reflect",
    reduction: Literal["mean", "none"] = "mean",
) -> Any:
    """Find the structural similarity of two images (Wang et al. 2004).

    Parameters
    ----------
    a, b
        Tensors of one shape, whose last two axes are the height and the width.
    data_range
        The span of their values, such as 255.
    sigma, radius, mode
        The Gaussian window in which the images are compared, as in `vicinal.gaussian`.
    reduction
        "mean" averages over all pixels and channels, and "none" gives an image.

    Returns
    -------
    torch.Tensor
        The similarity, which is 1 where the images are equal. As a loss, take 1 less the result.

    Examples
    --------
    >>> import torch
    >>> image = torch.rand(3, 32, 32)
    >>> round(float(ssim(image, image)), 4), bool(ssim(image, 1 - image) < 0)
    (1.0, True)
    """
    if reduction not in ("mean", "none"):
        raise ValueError(f'reduction must be "mean" or "none", not {reduction!r}')
    if a.shape != b.shape:
        raise ValueError(f"a has the shape {tuple(a.shape)}, but b has {tuple(b.shape)}")
    similarity = _similarity(a, b, data_range, sigma, radius, mode)
    return similarity.mean() if reduction == "mean" else similarity


@vc.jit
def _similarity(a: Any, b: Any, data_range: float, sigma: float, radius: int, mode: Mode) -> Any:
    """Variances cancel, so 16-bit pixels are widened first."""
    dtype = np.float64 if np.float64 in (a.dtype, b.dtype) else np.float32
    a, b, span = a.astype(dtype), b.astype(dtype), positive_number(data_range, "data_range")

    def mean(image: Any) -> Any:
        return vc.gaussian(image, sigma, radius=radius, mode=mode, axes=_PLANE)

    mean_a, mean_b = mean(a), mean(b)
    squares, gap = mean_a * mean_a + mean_b * mean_b, (mean_a - mean_b) ** 2
    variances = np.maximum(mean(a * a + b * b) - squares, 0)
    spread = np.clip(mean((a - b) ** 2) - gap, 0, 2 * variances)  # the variance of a − b
    # Each factor is 1 less a share that is never negative, so that rounding cannot pass 1.
    c1, c2 = (0.01 * span) ** 2, (0.03 * span) ** 2
    return (1 - gap / (squares + c1)) * (1 - spread / (variances + c2))
