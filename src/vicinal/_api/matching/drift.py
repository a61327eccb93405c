"""The shift between two images, from coarse to fine.

The device shrinks each image to a thumbnail, in which the host tries every shift. Finer levels
correct that on a few patches, where the reference has the most structure.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._api.arguments import as_image
from vicinal._api.checks import positive_number
from vicinal._api.keywords import InputKeywords
from vicinal._api.lazy import LazyImage, as_lazy, held
from vicinal._api.matching.correlations import REACH, Patches, Vector, peak_near, scored, smoothed
from vicinal._api.pairs import PairCall, axes_like
from vicinal._api.resampling.resizing import resize
from vicinal._compiler.ir import F32
from vicinal._forks import cached_property
from vicinal._interop.arrays import adapter_of, as_numpy, is_dask, is_tracked
from vicinal._kernels.numbers import float_accumulator
from vicinal._runtime.storage import RegionSource

_THUMBNAIL, _PATCH = (4096, 64, 32), (1024, 44, 12)  # their longest sides, by the number of axes
_STEP = 8  # the most that one level shrinks the one before
_PATCHES = 3, 6, 24, 96, 384  # that are tried in turn, until they are enough for the precision
_MOST_ON_HOST = 1 << 19  # pixels of a level that is quicker to fetch whole than patch by patch
_BLUR = 2  # pixels on each side, which make a peak smooth enough to interpolate


def find_shift(
    reference: ArrayLike,
    image: ArrayLike,
    *,
    precision: float = 0.05,
    **keywords: Unpack[InputKeywords],
) -> NDArray[np.float64]:
    """Find the offset for `shift` that lays an image on a reference.

    The two are compared where they overlap, so they need not wrap, and may be smooth or differ in
    brightness and contrast. Missing pixels and NaN are left out. Lazy images are read at once.

    Parameters
    ----------
    reference
        The image that stays where it is. Its batch broadcasts over the image's.
    image
        The image to move, of the same size. It may be off by up to half of that along each axis.
    precision
        The offset is rounded to a multiple of this. A finer one reads more of a noisy image.

    Returns
    -------
    numpy.ndarray
        It has a number for each axis, after the axes of any batch. A flat image gives zeros.

    Examples
    --------
    >>> y, x = np.ogrid[:32, :32]
    >>> blob = lambda down, across: np.exp(-((y - down) ** 2 + (x - across) ** 2) / 128)
    >>> vc.find_shift(blob(16, 16), blob(18, 19.5))
    array([-2. , -3.5])
    """
    precision = positive_number(precision, "precision")
    given, other = (
        as_lazy(as_image(*each)) for each in ((image, "image"), (reference, "reference"))
    )
    call = PairCall("find_shift", given, axes_like(given, other, {**keywords}), InputKeywords)
    moving, fixed = (
        call.image,
        call.other(other._narrowed(keywords.get("nodata"), None), "reference"),
    )
    if any(fixed.shape[axis] != moving.shape[axis] for axis in call.axes):
        raise ValueError(f"reference has the shape {other.shape}, but image has {given.shape}")
    batch = [axis for axis in range(moving.ndim) if axis not in call.axes]
    offsets = np.zeros((*(moving.shape[axis] for axis in batch), len(call.axes)))

    def pyramid(whole: LazyImage, *place: int) -> _Pyramid:
        own = dict(zip(batch, place, strict=True))
        return _Pyramid(
            _part(whole, tuple(own.get(a, slice(None)) for a in range(whole.ndim))),
            keywords.get("device"),
        )

    of_reference = functools.lru_cache(4)(functools.partial(pyramid, fixed))
    for place in np.ndindex(offsets.shape[:-1]) if moving.size else ():
        own = (index % fixed.shape[axis] for axis, index in zip(batch, place, strict=True))
        offsets[place] = -_lag(of_reference(*own), pyramid(moving, *place), precision)
    steps: NDArray[np.float64] = np.rint(
        offsets[..., [*map(call.axes.index, call.listed_axes)]] / precision
    )
    return steps / (1 / precision) + 0.0


def _part(image: LazyImage, index: tuple[Any, ...]) -> LazyImage:
    """Return a part of an image. An array gives it itself, since a new index would need a plan."""
    array = image._expr.image
    if array is None or image._validity.valid or isinstance(array, RegionSource):
        return image[index]
    return held((adapter_of(array).detached(array) if is_tracked(array) else array)[index])


class _Pyramid:
    """One image at ever coarser levels. The last is the thumbnail."""

    def __init__(self, image: LazyImage, device: Any) -> None:
        type = float_accumulator(image.dtype, F32)
        if image._validity.valid:
            image = image.astype(type).filled(np.nan)
        is_ready = image._expr.op is None and not isinstance(image._expr.image, RegionSource)
        self.levels = [image if is_ready else image.persist(device)]
        shrink = np.divide(image.shape, _THUMBNAIL[image.ndim - 1]).clip(1)
        count = math.ceil(math.log(shrink.max(), _STEP))
        self.step = np.ceil(shrink ** (1 / max(count, 1))).astype(int)
        self.shapes = [image.shape // self.step**level for level in range(count + 1)]
        own: dict[str, Any] = {"axes": (*range(image.ndim),), "dtype": type, "device": device}
        for nodata in None, np.nan:  # leaving NaN out takes longer, and is seldom needed
            del self.levels[1:]
            for shape in self.shapes[1:]:
                blocks = _part(self.levels[-1], tuple(map(slice, (shape * self.step).tolist())))
                self.levels.append(_shrunk(blocks, shape.tolist(), own | {"nodata": nodata}))
            thumbnail = self.patches(count, [np.zeros_like(self.step)], self.shapes[-1])
            if not np.isnan(thumbnail).any():
                break
        self.slopes = _slopes(thumbnail, float(np.finfo(type).eps))
        if np.isnan(self.slopes).all() and not np.isnan(thumbnail).all():
            raise ValueError(
                "too few of an image's pixels are valid to find its shift: pass image.filled(0) "
                "to match the pattern of the missing ones too"
            )

    @cached_property
    def structure(self) -> Any:
        """The thumbnail's slopes around each place. A few very steep ones count for little."""
        slopes = np.sqrt(abs(np.nan_to_num(self.slopes, posinf=0, neginf=0))).sum(0, keepdims=True)
        return smoothed(slopes, _radii(slopes.shape[1:], _BLUR))[0]

    def patches(self, level: int, corners: Sequence[Vector], sides: Vector) -> Patches:
        """Return some boxes of one level, with NaN for what lies outside it."""
        found = np.full((len(corners), *sides), np.nan)
        for patch, corner in zip(found, corners, strict=True):
            first, stop = np.clip([corner, corner + sides], 0, self.shapes[level])
            part = _part(self.levels[level], tuple(map(slice, first.tolist(), stop.tolist())))
            pixels = part._expr.image if part._expr.op is None else part.compute()
            patch[*map(slice, first - corner, stop - corner)] = as_numpy(pixels, "image")
        return found


def _shrunk(image: LazyImage, shape: Sequence[int], keywords: dict[str, Any]) -> LazyImage:
    """Return the means of an image's blocks, as an image that has been computed."""
    keywords, array = keywords | {"interpolation": "area"}, image._expr.image
    if array is None or isinstance(array, RegionSource) or is_dask(array):
        lazily: LazyImage = resize(image, shape, **keywords).filled(np.nan).persist()
        return lazily
    means = resize(array, shape, **keywords)
    return held(as_numpy(means, "image") if math.prod(shape) <= _MOST_ON_HOST else means)


def _radii(sides: Sequence[int], most: int) -> Vector:
    """Return the radius of a blur along each axis, which is less along a short one."""
    return np.minimum(np.floor_divide(sides, 10), most)


def _slopes(thumbnail: Patches, rounding: float) -> Patches:
    """Return the differences along each axis, on which uneven light has little bearing."""
    soft = smoothed(thumbnail, _radii(thumbnail.shape[1:], 1))[0]
    here = [slice(-1 if length > 1 else None) for length in soft.shape]
    moved = (
        (*here[:axis], slice(length > 1, None), *here[axis + 1 :])
        for axis, length in enumerate(soft.shape)
    )
    slopes = np.stack([soft[each] - soft[*here] for each in moved])
    slopes[abs(slopes) <= 4 * rounding * abs(soft[*here])] = 0  # means of equal pixels may differ
    return slopes


def _lag(fixed: _Pyramid, moving: _Pyramid, precision: float) -> Vector:
    """Return how far the content of one image lies beyond that of the other."""
    top, (_, *sides) = len(fixed.levels) - 1, fixed.slopes.shape
    reach = np.minimum(fixed.shapes[top] // 2 + 1, np.multiply(sides, 2) // 3)
    correlation, count = scored(fixed.slopes, moving.slopes, -reach, reach, has_mean=False)
    if not correlation.any():
        return np.zeros(len(sides))
    # A small overlap is easily matched by chance, so the likelihood counts. Ties go to a short lag.
    evidence = -np.sqrt(count) * np.log1p(-(correlation.clip(0, 1 - 1e-9) ** 2))
    lag = _nearest_best(evidence) - reach
    for level in reversed(range(max(top, 1))):
        step = fixed.step if top else np.ones_like(reach)
        lag = _refined(
            fixed,
            moving,
            level,
            np.rint(lag * step).astype(int),
            -(-step // 2),
            1 if level else precision,
        )
    return lag


def _nearest_best(scores: NDArray[Any]) -> Vector:
    """Return the index of the highest score. Of equal ones, it is the nearest to the centre."""
    best = np.argwhere(scores >= scores.max() - 1e-9 * abs(scores.max()))
    return best[np.square(best - np.floor_divide(scores.shape, 2)).sum(1).argmin()]


def _refined(
    fixed: _Pyramid, moving: _Pyramid, level: int, lag: Vector, doubt: Vector, precision: float
) -> Vector:
    """Return a lag that was right within some `doubt`, corrected on patches of one level."""
    shape = fixed.shapes[level]
    overlap = shape - abs(lag)
    blur = _radii(overlap, _BLUR)
    reach = np.minimum(doubt + REACH, (overlap - 2 * blur) // 4)
    margin = blur + reach  # so that every lag has the same pixels, and the scores are smooth
    first, stop = np.maximum(blur, margin - lag), np.minimum(shape - blur, shape - margin - lag)
    counts = -(-(stop - first) // _PATCH[len(shape) - 1])
    sides = (stop - first) // counts
    corners = _by_structure(
        fixed, level, first + np.indices(counts).reshape(len(shape), -1).T * sides, sides
    )
    for count in _PATCHES[level == 0 :]:
        chosen = corners[:count]
        a = smoothed(fixed.patches(level, chosen - blur, sides + 2 * blur), blur)
        b = smoothed(moving.patches(level, chosen + lag - margin, sides + 2 * margin), blur)
        correlation, pixels = scored(a, b, 0 * reach, 2 * reach)
        index = _nearest_best(correlation)
        place, height = peak_near(correlation, index)
        if (
            count >= len(corners)
            or _error(correlation, index, height, pixels[*index]) < precision / 3
        ):
            break
    return lag + place - reach


def _by_structure(fixed: _Pyramid, level: int, corners: Any, sides: Vector) -> Any:
    """Return the corners of patches, first those where the thumbnail has the steepest slopes."""
    scale = fixed.step ** (len(fixed.levels) - 1 - level)
    centres = (corners + sides // 2) // scale - (fixed.shapes[-1] - fixed.structure.shape) // 2
    steepness = fixed.structure[*centres.clip(0, np.subtract(fixed.structure.shape, 1)).T]
    return corners[np.argsort(-steepness, kind="stable")]


def _error(correlation: NDArray[Any], index: Vector, height: float, pixels: float) -> float:
    """Return roughly the standard error of a peak's place, from its height and its curvature."""
    lines = (
        correlation[*index[:axis], max(i - 1, 0) : i + 2, *index[axis + 1 :]]
        for axis, i in enumerate(index)
    )
    curvature = min((-np.diff(line, 2)[0] for line in lines if len(line) == 3), default=0)
    independent = pixels / (2 * _BLUR) ** len(index)
    return (
        math.sqrt(2 * max(1 - height, 0) / (independent * curvature)) if curvature > 0 else math.inf
    )
