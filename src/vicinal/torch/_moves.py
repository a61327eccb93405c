"""Random moves for training, which move each sample of a batch in its own way."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import vicinal as vc
from vicinal._api.checks import (
    for_each,
    one_or_more,
    positive_number,
    real_number,
    whole_number,
    whole_numbers,
)
from vicinal._api.keywords import Mode
from vicinal._api.resampling.call import Interpolation

_SMOOTHING = 8  # points of a displacement, between which it is linear, for each that is drawn


def _range(given: Any, name: str, middle: float = 0) -> tuple[float, ...]:
    """Return the ends of a range. One number reaches so far to either side of the middle."""
    ends = one_or_more(real_number, given, name)
    low, high = (
        for_each(ends, 2, name) if isinstance(ends, tuple) else (middle - ends, middle + ends)
    )
    if low > high or (middle and low <= 0):
        raise ValueError(
            f"{name} must be a range (low, high){' above 0' * bool(middle)}, not {given}"
        )
    return low, high


def _evenly(ends: Sequence[float], *shape: int) -> NDArray[np.float64]:
    """Draw from PyTorch's generator on the host, where a few numbers cost no launch."""
    draws: NDArray[np.float64] = torch.rand(shape, dtype=torch.float64, device="cpu").numpy()
    return ends[0] + (ends[1] - ends[0]) * draws


class _RandomMove(torch.nn.Module):  # type: ignore[misc]
    """Moves images and, if they are given, their labels alike."""

    def __init__(
        self, ndim: int, p: float, interpolation: Interpolation, mode: Mode, cval: float
    ) -> None:
        super().__init__()
        if whole_number(ndim, "ndim") not in (2, 3):
            raise ValueError(f"ndim must be 2 for images or 3 for volumes, not {ndim}")
        if not 0 <= real_number(p, "p") <= 1:
            raise ValueError(f"p must be from 0 to 1, not {p}")
        self.ndim, self.p, self.interpolation, self.mode, self.cval = (
            ndim,
            p,
            interpolation,
            mode,
            cval,
        )

    def drawn(self, count: int, sides: tuple[int, ...], device: Any) -> Callable[..., Any] | None:
        """Return a function of so many samples with channels, and of its keywords, if any moves."""
        raise NotImplementedError

    def forward(self, images: Any, labels: Any = None, *, ignore_index: int = 0) -> Any:
        """Return the moved images, or those and their labels, which are never mixed.

        Labels have the images' shape, with any number of channels or without that axis. Those from
        outside the image become `ignore_index`.
        """
        if images.ndim not in (self.ndim + 1, self.ndim + 2):
            raise ValueError(
                f"images must have channels and {self.ndim} axes of space, and may have a batch, "
                f"but have the shape {tuple(images.shape)}: for volumes, pass ndim=3"
            )
        batch, sides = tuple(images.shape[: -self.ndim - 1]), tuple(images.shape[-self.ndim :])
        if labels is not None and (labels.shape[: len(batch)], labels.shape[-self.ndim :]) != (
            batch,
            sides,
        ):
            raise ValueError(
                f"labels has the shape {tuple(labels.shape)}, but images has {tuple(images.shape)}"
            )
        move = self.drawn(count := math.prod(batch), sides, images.device)

        def moved(given: Any, interpolation: str, cval: float) -> Any:
            if move is None:
                return given
            own = {"axes": (*range(-self.ndim, 0),), "mode": self.mode, "cval": cval}
            lead = given.shape[: -self.ndim]
            if batch and len(lead) == 2:
                return move(given, interpolation=interpolation, **own)
            samples = given.reshape(count, math.prod(lead[len(batch) :]), *sides)
            result = move(samples, interpolation=interpolation, **own)
            return result.reshape(*lead, *result.shape[2:])

        result = moved(images, self.interpolation, self.cval)
        return result if labels is None else (result, moved(labels, "nearest", ignore_index))

    def by_matrices(
        self, linear: NDArray[Any], centres: NDArray[Any], sides: tuple[int, ...], device: Any
    ) -> Callable[..., Any]:
        """Return the move that takes the middle of a result with some sides to each centre."""
        offsets = centres - linear @ (np.subtract(sides, 1) / 2)
        matrices = torch.from_numpy(np.concatenate([linear, offsets[..., None]], -1))
        matrices = matrices.to(device, non_blocking=True)
        return lambda samples, **own: vc.affine(samples, matrices, sides, **own)


class RandomAffine(_RandomMove):
    """Turns, scales, shears and shifts each sample about its centre, with probability `p`.

    In evaluation mode it leaves the images as they are.

    Parameters
    ----------
    degrees, shear
        The range of the angle, or its largest size. A volume gets one in each of its three planes.
    translate
        The largest shift, as a share of each side.
    scale
        The range of the magnification.
    ndim
        2 for images of (batch, channels, height, width), or 3 for volumes.

    Examples
    --------
    >>> images, labels = torch.rand(8, 3, 32, 32), torch.randint(5, (8, 32, 32))
    >>> images, labels = RandomAffine(30, 0.1, (0.8, 1.25))(images, labels)
    >>> labels.shape, labels.dtype
    (torch.Size([8, 32, 32]), torch.int64)
    """

    def __init__(
        self,
        degrees: float | tuple[float, float] = 0,
        translate: float | Sequence[float] = 0,
        scale: tuple[float, float] = (1, 1),
        shear: float | tuple[float, float] = 0,
        *,
        ndim: int = 2,
        p: float = 1.0,
        interpolation: Interpolation = "linear",
        mode: Mode = "constant",
        cval: float = 0,
    ) -> None:
        super().__init__(ndim, p, interpolation, mode, cval)
        self.degrees, self.shear = _range(degrees, "degrees"), _range(shear, "shear")
        self.translate = for_each(
            one_or_more(real_number, translate, "translate"), ndim, "translate"
        )
        self.scale = _range(scale, "scale", 1)

    def drawn(self, count: int, sides: tuple[int, ...], device: Any) -> Callable[..., Any] | None:
        if not self.training:
            return None
        same = np.eye(self.ndim)
        linear = same / _evenly(self.scale, count, 1, 1)
        for down, across in itertools.combinations(range(self.ndim), 2):
            angle = np.radians(_evenly(self.degrees, count))
            slant = np.tan(np.radians(_evenly(self.shear, count))) if any(self.shear) else 0
            turn, cos, sin = same + np.zeros((count, 1, 1)), np.cos(angle), np.sin(angle)
            turn[:, down, down], turn[:, down, across] = cos, sin
            turn[:, across, down], turn[:, across, across] = slant * cos - sin, slant * sin + cos
            linear = linear @ turn
        shifts = _evenly((-1, 1), count, self.ndim) * np.multiply(self.translate, sides)
        if self.p < 1:
            stays = _evenly((0, 1), count) >= self.p
            linear[stays], shifts[stays] = same, 0
        centres = np.subtract(sides, 1) / 2 - (linear @ shifts[..., None])[..., 0]
        return self.by_matrices(linear, centres, sides, device)

    def extra_repr(self) -> str:
        names = "degrees", "translate", "scale", "shear", "p"
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


class RandomResizedCrop(_RandomMove):
    """Cuts a random box out of each sample, and resizes it. A shrink is not antialiased.

    In evaluation mode it resizes the whole image.

    Parameters
    ----------
    size
        The sides of the result: one number, or one for each axis.
    scale
        The range of the box's share of the area or volume.
    ratio
        The range of the box's width over its height. A box that would not fit is cut to the image.
    ndim
        2 for images of (batch, channels, height, width), or 3 for volumes.

    Examples
    --------
    >>> RandomResizedCrop(16)(torch.rand(8, 3, 32, 48)).shape
    torch.Size([8, 3, 16, 16])
    """

    def __init__(
        self,
        size: int | Sequence[int],
        scale: tuple[float, float] = (0.08, 1.0),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
        *,
        ndim: int = 2,
        interpolation: Interpolation = "linear",
    ) -> None:
        super().__init__(ndim, 1, interpolation, "nearest", 0)
        self.size = for_each(whole_numbers(size, "size"), ndim, "size")
        self.scale, self.ratio = _range(scale, "scale", 1), _range(ratio, "ratio", 1)

    def drawn(self, count: int, sides: tuple[int, ...], device: Any) -> Callable[..., Any] | None:
        box = np.tile(np.array(sides, float), (count, 1))
        if self.training:
            box *= _evenly(self.scale, count, 1) ** (1 / self.ndim)
            ratios = np.exp(_evenly(np.log(self.ratio).tolist(), count, 1))
            box[:, -2:] = np.sqrt(box[:, -2:].prod(1, keepdims=True) * ratios ** [-1, 1])
            box = np.minimum(box, sides)
        centres = (box - 1) / 2 + (sides - box) * (
            _evenly((0, 1), count, self.ndim) if self.training else 0
        )
        return self.by_matrices(
            np.eye(self.ndim) * (box / self.size)[:, None], centres, self.size, device
        )

    def extra_repr(self) -> str:
        return f"size={self.size}, scale={self.scale}, ratio={self.ratio}"


class RandomElastic(_RandomMove):
    """Bends each sample by a smooth random displacement, with probability `p`.

    As in the U-Net (Ronneberger et al. 2015), it draws the displacement on a coarse grid.

    In evaluation mode it leaves the images as they are.

    Parameters
    ----------
    sigma
        The standard deviation of the displacement at the grid's points, in pixels.
    spacing
        The pixels between those points: one number, or one for each axis.
    ndim
        2 for images of (batch, channels, height, width), or 3 for volumes.

    Examples
    --------
    >>> RandomElastic(2, 16, ndim=3)(torch.rand(2, 1, 16, 32, 32)).shape
    torch.Size([2, 1, 16, 32, 32])
    """

    def __init__(
        self,
        sigma: float = 4.0,
        spacing: float | Sequence[float] = 32.0,
        *,
        ndim: int = 2,
        p: float = 1.0,
        interpolation: Interpolation = "linear",
        mode: Mode = "reflect",
        cval: float = 0,
    ) -> None:
        super().__init__(ndim, p, interpolation, mode, cval)
        self.sigma = positive_number(sigma, "sigma")
        self.spacing = for_each(one_or_more(positive_number, spacing, "spacing"), ndim, "spacing")

    def drawn(self, count: int, sides: tuple[int, ...], device: Any) -> Callable[..., Any] | None:
        if not self.training:
            return None
        points = [math.ceil(side / step) for side, step in zip(sides, self.spacing, strict=True)]
        field = torch.randn(self.ndim, count, 1, *points, device=device) * self.sigma
        if self.p < 1:
            field = field * (torch.rand(count, *[1] * (1 + self.ndim), device=device) < self.p)
        finer = [min(_SMOOTHING * n, side) for n, side in zip(points, sides, strict=True)]
        field = vc.resize(field, finer, interpolation="cubic", axes=(*range(-self.ndim, 0),))
        return lambda samples, **own: vc.warp(samples, field, **own)

    def extra_repr(self) -> str:
        return f"sigma={self.sigma}, spacing={self.spacing}, p={self.p}"
