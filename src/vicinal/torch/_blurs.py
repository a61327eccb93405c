"""Gaussian blurs as modules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

import vicinal as vc
from vicinal._api.checks import for_each, one_or_more, positive_number, real_number, whole_number
from vicinal._api.keywords import Mode

_PLANE = -2, -1
_TRUNCATE = 4


def _radius(given: int | None, sigma: float) -> int:
    return int(_TRUNCATE * sigma + 0.5) if given is None else whole_number(given, "radius")


class GaussianBlur(torch.nn.Module):  # type: ignore[misc]
    """Blurs each channel with a Gaussian.

    Parameters
    ----------
    sigma
        One number, or one down and one across.
    radius
        Where the window ends, in pixels. The default is four times the first sigma.
    mode
        What lies past the edge, as in `vicinal.gaussian`.
    learnable
        True makes the sigma a parameter. The window then stays at `radius`.

    Examples
    --------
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

    It draws from PyTorch's generator on the images' device, and waits for nothing. In evaluation
    mode it leaves the images as they are.

    Parameters
    ----------
    sigma
        The least and the greatest sigma.
    radius
        Where the window ends, in pixels. The default is four times the greatest sigma.
    p
        The probability that a sample is blurred.
    mode
        What lies past the edge, as in `vicinal.gaussian`.

    Examples
    --------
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
