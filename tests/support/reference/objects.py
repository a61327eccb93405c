"""The functions of objects by brute force, for one image. Nothing here comes from Vicinal.

Each takes the image and its validity, in which a NaN is already missing. What a result holds at a
missing pixel does not matter, unless it is a label.
"""

import heapq
import itertools
import math
from fractions import Fraction

import numpy as np

from reference.arithmetic import is_float, limits


def around(place, valid, connectivity, wraps=False):
    """The valid neighbours of a pixel. None stands for one that is outside, or missing."""
    for step in itertools.product((-1, 0, 1), repeat=valid.ndim):
        if 0 < np.count_nonzero(step) <= connectivity:
            other = [p + s for p, s in zip(place, step, strict=True)]
            other = tuple(p % n if wraps else p for p, n in zip(other, valid.shape, strict=True))
            is_inside = all(0 <= p < n for p, n in zip(other, valid.shape, strict=True))
            yield other if is_inside and valid[other] else None


def _places(mask):
    return [*map(tuple, np.argwhere(mask).tolist())]


def _components(values, inside, connectivity, wraps=False):
    """The pixels of each connected set of one value, in the order of their first."""
    seen = set()
    for start in _places(inside):
        if start not in seen:
            seen.add(start)
            found = [start]
            for place in found:
                for other in around(place, inside, connectivity, wraps):
                    if other and other not in seen and values[other] == values[start]:
                        seen.add(other)
                        found.append(other)
            yield found


def _objects(image, valid, connectivity):
    values = np.unique(image[valid & (image != 0)])
    if len(values) == 1 and (image.itemsize == 1 or values[0] == limits(image.dtype)[1]):  # a mask
        return _components(image, valid & (image != 0), connectivity)
    return (_places(valid & (image == value)) for value in values)


def _only(image, groups):
    kept = np.zeros_like(image)
    for place in itertools.chain(*groups):
        kept[place] = image[place]
    return kept


def label(image, valid, connectivity=1, mode="ignore"):
    labels = np.zeros(image.shape, np.int32)
    for number, places in enumerate(
        _components(image, valid & (image != 0), connectivity, mode == "wrap"), 1
    ):
        labels[*zip(*places, strict=True)] = number
    return labels


def remove_small_objects(image, valid, min_size, connectivity=1):
    return _only(
        image, (each for each in _objects(image, valid, connectivity) if len(each) >= min_size)
    )


def remove_small_holes(image, valid, min_size, connectivity=1):
    return ~remove_small_objects(image == 0, valid, min_size, connectivity)


def clear_border(image, valid, connectivity=1):
    def is_cut(places):
        return any(None in around(place, valid, connectivity) for place in places)

    return _only(image, itertools.filterfalse(is_cut, _objects(image, valid, connectivity)))


def hysteresis(image, valid, low, high, connectivity=1):
    weak, strong = image > low, image > high
    return _only(
        weak, (c for c in _objects(weak, valid, connectivity) if any(strong[p] for p in c))
    )


def _ordered(image):
    """Whole numbers in the pixels' order, in which −0 is below +0, and the pixel for each."""
    keyed = [
        ((float(v), math.copysign(1, v)) if is_float(image.dtype) else int(v)) for v in image.flat
    ]
    keyed = [
        (math.inf, 2) if is_float(image.dtype) and math.isnan(key[0]) else key for key in keyed
    ]
    pixel_of = dict(zip(keyed, image.flat, strict=True))
    rank = {key: index for index, key in enumerate(sorted(pixel_of))}
    ranks = np.reshape([rank[key] for key in keyed], image.shape)
    return ranks, np.array([pixel_of[key] for key in rank], image.dtype)


def _lowest_levels(starts, heights, valid, connectivity):
    """The least, over all paths from a start, of the greatest height on the way."""
    levels, queue = {}, [(level, place) for place, level in starts.items()]
    heapq.heapify(queue)
    while queue:
        level, place = heapq.heappop(queue)
        if place not in levels:
            levels[place] = level
            for other in filter(None, around(place, valid, connectivity)):
                heapq.heappush(queue, (max(level, heights[other]), other))
    return np.reshape([levels.get(place, 0) for place in np.ndindex(valid.shape)], valid.shape)


def reconstruct(limit, valid, seed, method="dilation", connectivity=1):
    (seed, limit), pixels = _ordered(np.stack([seed, limit]))
    sign = -1 if method == "dilation" else 1
    starts = {place: max(sign * seed[place], sign * limit[place]) for place in _places(valid)}
    return pixels[sign * _lowest_levels(starts, sign * limit, valid, connectivity)]


def fill_holes(image, valid, connectivity=1):
    heights, pixels = _ordered(image)
    rim = {p: heights[p] for p in _places(valid) if None in around(p, valid, connectivity)}
    return pixels[_lowest_levels(rim, heights, valid, connectivity)]


def _extrema(image, valid, h, connectivity, sign, may_be_flat=False):
    if h and is_float(image.dtype):
        wide = np.float64 if image.dtype == np.float64 else np.float32
        moved = (image.astype(wide) - wide(sign) * np.array(h, image.dtype).astype(wide)).astype(
            image.dtype
        )
    elif h:
        moved = np.clip(image.astype(object) - sign * math.floor(h), *limits(image.dtype)).astype(
            image.dtype
        )
    if h:
        image = reconstruct(
            image, valid, moved, "dilation" if sign > 0 else "erosion", connectivity
        )
    if not may_be_flat and not (image[valid] != image[valid][:1]).any():
        return np.zeros(image.shape, bool)
    is_beyond = np.greater if sign > 0 else np.less

    def is_top(plateau):
        others = (other for place in plateau for other in around(place, valid, connectivity))
        return not any(other and is_beyond(image[other], image[plateau[0]]) for other in others)

    return _only(
        np.ones(image.shape, bool), filter(is_top, _components(image, valid, connectivity))
    )


def local_maxima(image, valid, h=0, connectivity=1):
    return _extrema(image, valid, h, connectivity, 1)


def local_minima(image, valid, h=0, connectivity=1):
    return _extrema(image, valid, h, connectivity, -1)


def watershed(image, valid, markers, connectivity=1):
    """A path's cost is (level, steps). A pixel takes the least label of its cheapest neighbours."""
    heights = image.astype(float) if is_float(image.dtype) else image.astype(object)
    costs, queue = {}, [((heights[place], 0), place) for place in _places(valid & (markers != 0))]
    heapq.heapify(queue)
    while queue:
        (level, steps), place = heapq.heappop(queue)
        if place not in costs:
            costs[place] = level, steps
            for other in filter(None, around(place, valid, connectivity)):
                cost = (heights[other], 0) if heights[other] > level else (level, steps + 1)
                heapq.heappush(queue, (cost, other))
    labels = np.where(valid, markers, np.zeros_like(markers))
    for place in sorted(costs, key=costs.get):
        if not markers[place]:
            others = [other for other in around(place, valid, connectivity) if other in costs]
            least = min(costs[other] for other in others)
            labels[place] = min(labels[other] for other in others if costs[other] == least)
    return labels


def nearest(targets, spacing, metric):
    """Each pixel's distance, squared if it is Euclidean, and the first target in Fortran order."""
    steps = [Fraction(str(step)) for step in np.broadcast_to(spacing, targets.ndim)]
    unit = math.lcm(*(step.denominator for step in steps))
    sites = np.argwhere(targets.T)[:, ::-1]
    places = np.indices(targets.shape).reshape(targets.ndim, -1).T
    if not len(sites):
        return np.full(targets.shape, np.inf), np.full((targets.ndim, *targets.shape), -1)
    apart = np.abs(places[:, None] - sites) * [int(step * unit) for step in steps]
    power = 2 if metric == "euclidean" else 1
    costs = apart.max(axis=2) if metric == "chessboard" else (apart**power).sum(axis=2)
    first = sites[costs.argmin(axis=1)].T.reshape(-1, *targets.shape)
    return (costs.min(axis=1) / np.longdouble(unit**power)).reshape(targets.shape), first


def distance_transform(image, valid, spacing=1, metric="euclidean", squared=False, signed=False):
    """In long doubles, and the indices."""
    is_set = image != 0
    costs, indices = nearest(valid & ~is_set, spacing, metric)
    if signed:
        outside, others = nearest(valid & is_set, spacing, metric)
        costs, indices = np.where(is_set, costs, outside), np.where(is_set, indices, others)
    lengths = np.sqrt(costs) if metric == "euclidean" and not squared else costs
    return np.where(signed & ~is_set, -lengths, lengths), np.where(valid, indices, -1)


def expand_labels(image, valid, distance, spacing=1):
    costs, indices = nearest(valid & (image != 0), spacing, "euclidean")
    return np.where(costs <= distance**2 + 1e-9, image[*indices], np.zeros_like(image))


def split_objects(image, valid, h=2, connectivity=1):
    depth, solid = distance_transform(image, valid)[0].astype("f4"), valid & (image != 0)
    peaks = _extrema(depth, valid, h, connectivity, 1, may_be_flat=True) & solid
    thin = _only(
        solid, (c for c in _objects(solid, valid, connectivity) if not any(peaks[p] for p in c))
    )
    return watershed(-depth, solid, label(peaks | thin, valid, connectivity), connectivity)


def measure(labels, image, valid, spacing):
    """A row for each label, as a dict."""
    for value in np.unique(labels[labels != 0]):
        places = np.argwhere(labels == value)
        covariance = np.atleast_2d(np.cov((places * spacing).T, bias=True))
        inertia = np.trace(covariance) * np.eye(labels.ndim) - covariance
        counted, variances = (labels == value) & valid, np.linalg.eigvalsh(covariance).clip(0)
        values = [(float if is_float(image.dtype) else int)(v) for v in image[counted]]
        exact, n = [*map(Fraction, values)], len(values)
        row = {
            "label": value,
            "area": len(places) * np.prod(spacing),
            "bbox": [*places.min(axis=0), *places.max(axis=0) + 1],
            "centroid": [*(places * spacing).mean(axis=0)],
            "inertia_tensor_eigvals": [*np.linalg.eigvalsh(inertia)[::-1]],
            "axis_major_length": math.sqrt(4 * (labels.ndim + 2) * variances[-1]),
            "intensity_min": min(values, default=np.nan),
            "intensity_max": max(values, default=np.nan),
            "intensity_sum": sum(values),
            "intensity_mean": float(sum(exact) / n) if n else np.nan,
            "intensity_std": math.sqrt((n * sum(v * v for v in exact) - sum(exact) ** 2) / n**2)
            if n
            else np.nan,
        }
        moments = [
            sum(v * int(p) for v, p in zip(exact, own, strict=True)) for own in np.nonzero(counted)
        ]
        row["centroid_weighted"] = [
            float(moment / sum(exact)) * step if sum(exact) else None
            for moment, step in zip(moments, spacing, strict=True)
        ]
        yield row
