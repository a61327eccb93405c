"""The correlation of small patches at each lag, and its peak. They are NumPy arrays of float64.

A patch's first axis counts its like, whose sums are pooled. NaN marks a missing pixel.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Patches: TypeAlias = NDArray[np.float64]
Vector: TypeAlias = Any  # an array with a number for each axis

REACH = 3  # lags on each side of a peak, through which it is interpolated
_NOISE = 1e-10  # of all the contrast, below which the FFT's errors hide it


class Scores(NamedTuple):
    """The normalised correlation at each lag, and the number of pixels behind it."""

    correlation: NDArray[np.float64]
    pixels: NDArray[np.float64]


@functools.cache
def _fast_length(least: int) -> int:
    return min(odd << (-(-least // odd) - 1).bit_length() for odd in (1, 3, 5, 9, 15))


def scored(
    fixed: Patches,
    moving: Patches,
    first: Vector,
    last: Vector,
    *,
    has_mean: bool = True,
) -> Scores:
    """Correlate fixed[p] with moving[p + lag] where both exist, from one lag to another.

    The sums come from FFTs (Padfield 2012). Unless the patches have a mean, none is taken off.
    """
    axes, sides = (
        tuple(range(1, fixed.ndim)),
        zip(fixed.shape[1:], moving.shape[1:], first, last, strict=True),
    )
    lengths = [_fast_length(int(max(n + high, m - low))) for n, m, low, high in sides]
    lags: Any = np.ix_(
        *(np.arange(a, b + 1) % n for a, b, n in zip(first, last, lengths, strict=True))
    )

    def spectra(patches: Patches) -> list[Any]:
        """Return the spectra of the validity and of the pixels, and the pixels' squares."""
        exists = np.isfinite(patches)
        pixels = np.where(exists, patches, 0)
        if has_mean:
            pixels -= exists * (
                pixels.sum(axes, keepdims=True) / exists.sum(axes, keepdims=True).clip(1)
            )
        pixels /= abs(pixels).max() or 1
        shared = exists[:1] if (exists == exists[0]).all() else exists
        return [*(np.fft.rfftn(each, lengths, axes) for each in (shared, pixels)), pixels * pixels]

    def sums(a: Any, b: Any, *, is_pooled: bool = True) -> Any:
        products = a.conj() * b
        return np.fft.irfftn(
            products.sum(0, keepdims=True) if is_pooled else products, lengths, axes
        )[..., *lags]

    def squares(own: Any, other: Any) -> Any:
        return np.fft.rfftn(own.sum(0, keepdims=True) if len(other) == 1 else own, lengths, axes)

    (a0, a1, a2), (b0, b1, b2) = spectra(fixed), spectra(moving)
    count = np.rint(sums(a0, b0, is_pooled=False))
    ab, aa, bb = sums(a1, b1)[0], sums(squares(a2, b0), b0)[0], sums(a0, squares(b2, a0))[0]
    if has_mean:
        a, b = (
            sums(*pair, is_pooled=False) / np.sqrt(count.clip(1)) for pair in ((a1, b0), (a0, b1))
        )
        ab, aa, bb = ab - (a * b).sum(0), aa - (a * a).sum(0), bb - (b * b).sum(0)
    has_contrast = (aa > _NOISE * a2.sum()) & (bb > _NOISE * b2.sum())
    correlation = np.where(has_contrast, ab / np.sqrt(np.where(has_contrast, aa * bb, 1)), 0)
    return Scores(correlation.clip(-1, 1), count.sum(0) * (len(fixed) / len(count)))


def smoothed(patches: Patches, radii: Vector) -> Patches:
    """Return patches under a binomial blur, without the margin that it cannot know."""
    for axis, radius in enumerate(radii, 1):
        for _ in range(2 * radius):
            patches = 0.5 * (
                patches[*[slice(None)] * axis, 1:] + patches[*[slice(None)] * axis, :-1]
            )
    return patches


@functools.cache
def _lagrange(count: int) -> NDArray[np.float64]:
    return np.linalg.inv(np.vander(np.arange(count) - count // 2))


def peak_near(surface: NDArray[np.float64], index: Vector) -> tuple[NDArray[np.float64], float]:
    """Return the place and the height of the top of a polynomial through the lags around one."""
    reach = [min(REACH, i, n - 1 - i) for i, n in zip(index, surface.shape, strict=True)]
    near = surface[*(slice(i - r, i + r + 1) for i, r in zip(index, reach, strict=True))]
    place, steps = np.zeros(len(index)), np.array([0, *range(-16, 0), *range(1, 17)])
    for size in 16.0 ** -np.arange(1, 4):
        values = near
        for own, length in zip(place, near.shape, strict=True):
            values = np.tensordot(
                values, np.vander(own + size * steps, length) @ _lagrange(length), (0, 1)
            )
        place += size * steps[[*np.unravel_index(values.argmax(), values.shape)]]
    return place + index, float(values.max())
