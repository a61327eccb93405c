"""Modules and a loss for PyTorch. Their images have the shape (..., channels, height, width).

Every filter of Vicinal takes tensors and has its gradients, so these are only conveniences.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch

import vicinal as vc
from vicinal._api.checks import for_each, one_or_more, positive_number, real_number, whole_number
from vicinal._api.keywords import Mode

__all__ = ["GaussianBlur", "RandomGaussianBlur", "ssim"]

_PLANE = -2, -1
_TRUNCATE = 4


def _radius(given: int | None, sigma: float) -> int:
    return int(_TRUNCATE * sigma + 0.5) if given is None else whole_number(given, "radius")


class GaussianBlur(torch.nn.Module):  # type: ignore[misc]
    """Blurs each channel. `sigma` is one number, or one down and one across.

    If it is `learnable`, it is a parameter. The window then stays at `radius` pixels, which is by
    default four times the sigma that it starts from.

    >>> blur = GaussianBlur(1.0, learnable=True)
    >>> blur(torch.rand(8, 3, 32, 32)).std().backward()
    >>> bool(blur.sigma.grad < 0)
    True
    """

    def __init__(
        self,
        sigma: float | Sequence[float],
        radius: int | None = None,
        *,
        mode: Mode = "reflect",
        learnable: bool = False,
    ) -> None:
        super().__init__()
        sigmas = one_or_more(positive_number, sigma, "sigma")
        self.sigma = torch.nn.Parameter(torch.tensor(sigmas)) if learnable else sigmas
        largest = max(for_each(sigmas, 2, "sigma"))
        self.radius = _radius(radius, largest) if learnable or radius is not None else None
        self.mode = mode

    def forward(self, images: Any) -> Any:
        sigma = self.sigma.abs() if isinstance(self.sigma, torch.Tensor) else self.sigma
        return vc.gaussian(images, sigma, radius=self.radius, mode=self.mode, axes=_PLANE)

    def extra_repr(self) -> str:
        sigma = self.sigma.tolist() if isinstance(self.sigma, torch.Tensor) else self.sigma
        return f"sigma={sigma}, radius={self.radius}, mode={self.mode!r}"


class RandomGaussianBlur(torch.nn.Module):  # type: ignore[misc]
    """Blurs each sample with probability `p`, by its own sigma, drawn evenly from a range.

    It draws from PyTorch's generator on the images' device, and waits for nothing. `radius` is by
    default four times the largest sigma. In evaluation mode it leaves the images as they are.

    >>> RandomGaussianBlur((0.1, 2.0), p=0.5)(torch.rand(8, 3, 32, 32)).shape
    torch.Size([8, 3, 32, 32])
    """

    def __init__(
        self,
        sigma: tuple[float, float] = (0.1, 2.0),
        radius: int | None = None,
        *,
        p: float = 1.0,
        mode: Mode = "reflect",
    ) -> None:
        super().__init__()
        low, high = for_each(one_or_more(real_number, sigma, "sigma"), 2, "sigma")
        if not 0 <= low <= high:
            raise ValueError(f"sigma must be a range (low, high) from 0 up, not {sigma}")
        if not 0 <= real_number(p, "p") <= 1:
            raise ValueError(f"p must be from 0 to 1, not {p}")
        self.sigma, self.radius, self.p, self.mode = (low, high), _radius(radius, high), p, mode

    def forward(self, images: Any) -> Any:
        if not self.training:
            return images
        shape = (*images.shape[:-3], *(1 for _ in images.shape[-3:]))
        sigmas = torch.empty(shape, device=images.device).uniform_(*self.sigma)
        if self.p < 1:  # a sigma of 0 changes nothing
            sigmas = sigmas * (torch.rand_like(sigmas) < self.p)
        return vc.gaussian(images, sigmas, radius=self.radius, mode=self.mode, axes=_PLANE)

    def extra_repr(self) -> str:
        return f"sigma={self.sigma}, radius={self.radius}, p={self.p}, mode={self.mode!r}"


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
    """The structural similarity of two images, which is 1 where they are equal (Wang et al. 2004).

    `data_range` is the span of their values, such as 255. The result is the mean over all pixels
    and channels, or with `reduction="none"` an image. As a loss, take 1 less the result.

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
