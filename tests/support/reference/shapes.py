"""The tools for labels and the tables of shapes, for one image, from their definitions."""

import itertools
from collections import Counter

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull
from skimage import measure, morphology


def _numbers(labels):
    return np.unique(labels[labels != 0])


def _full(image):
    return np.ones((3,) * image.ndim)


def relabel(labels):
    return np.where(labels == 0, 0, np.searchsorted(_numbers(labels), labels) + 1)


def keep_largest(labels, n):
    numbers, sizes = np.unique(labels[labels != 0], return_counts=True)
    return labels * np.isin(labels, numbers[np.argsort(-sizes, kind="stable")[:n]])


def _nearest_other(labels, valid, distances):
    """For each pixel, the least of some distances to a valid pixel of another value."""
    cells, flat = np.argwhere(np.ones(labels.shape)), labels.ravel()
    apart = np.where(
        (flat[:, None] != flat) & valid.ravel(), distances(cells[:, None] - cells), np.inf
    )
    return apart.min(1).reshape(labels.shape)


def boundaries(labels, valid, connectivity):
    def steps(gaps):
        return np.where(abs(gaps).max(-1) > 1, np.inf, abs(gaps).sum(-1))

    return (labels != 0) & (_nearest_other(labels, valid, steps) <= connectivity)


def erode_labels(labels, valid, distance, spacing):
    nearest = _nearest_other(labels, valid, lambda gaps: np.linalg.norm(gaps * spacing, axis=-1))
    return labels * (nearest > distance)


def fill_labels(labels, valid):
    """A hole goes to the label around it, once its islands have been counted as part of it."""
    result, (holes, count) = labels.copy(), ndimage.label(labels == 0)
    for hole in (np.pad(holes == number, 1) for number in range(1, count + 1)):
        whole = ndimage.binary_fill_holes(hole, _full(hole))
        if not np.pad(valid, 1)[ndimage.binary_dilation(hole)].all():
            continue
        around = np.unique(np.pad(labels, 1)[ndimage.binary_dilation(hole) & ~whole])
        if len(around) == 1:
            result[hole[(slice(1, -1),) * labels.ndim]] = around[0]
    return result


def topology(mask):
    """The parts, the parts of the background, and the Euler number."""
    padded = np.pad(mask, 1)
    euler = measure.euler_number(padded, mask.ndim) if mask.ndim > 1 else 0
    return ndimage.label(padded, _full(mask))[1], ndimage.label(~padded)[1], euler


def can_be_thinned(mask):
    """Whether a pixel that is no line's end could go without a change in the topology near it."""
    padded = np.pad(mask, 1)
    for cell in np.argwhere(mask):
        cube = padded[tuple(slice(i, i + 3) for i in cell)]
        without = cube.copy()
        without[(1,) * mask.ndim] = False
        if without.sum() > 1 and topology(cube) == topology(without):
            return True
    return False


def overlaps(a, b):
    both = (a != 0) & (b != 0)
    return sorted(
        (*pair, n)
        for pair, n in Counter(zip(a[both].tolist(), b[both].tolist(), strict=True)).items()
    )


def contacts(labels, spacing):
    areas = Counter()
    for axis, step in enumerate(spacing):
        lines = np.moveaxis(labels, axis, 0)
        for pair in zip(lines[:-1].ravel().tolist(), lines[1:].ravel().tolist(), strict=True):
            if 0 not in pair and pair[0] != pair[1]:
                areas[min(pair), max(pair)] += np.prod(spacing) / step
    return sorted((*pair, area) for pair, area in areas.items())


def peaks(image, maxima, least, spacing):
    plateaus, count = ndimage.label(maxima, _full(image))
    firsts = [tuple(np.argwhere(plateaus == n)[0].tolist()) for n in range(1, count + 1)]
    kept = []
    for place in sorted(sorted(firsts), key=lambda each: image[each], reverse=True):
        if all(((np.subtract(place, each) * spacing) ** 2).sum() >= least**2 for each in kept):
            kept.append(place)
    return [(*place, image[place]) for place in kept]


def _hull(mask):
    corners = np.argwhere(mask)[:, None] + np.vstack([np.eye(mask.ndim), -np.eye(mask.ndim)]) / 2
    return ConvexHull(corners.reshape(-1, mask.ndim))


def properties(mask, values, spacing):
    """Those of one object. scikit-image gives what it can."""
    cell, found = np.prod(spacing), {}
    found["area_filled"] = ndimage.binary_fill_holes(mask, _full(mask)).sum() * cell
    found["intensity_count"] = values.size
    for name, q in {"median": 50, "p0": 0, "p12.5": 12.5, "p90": 90}.items():
        found[f"intensity_{name}"] = (
            np.percentile(values.astype(float), q) if values.size else np.nan
        )
    if mask.ndim == 1:
        return found | {"euler_number": ndimage.label(mask)[1]}
    (region,) = measure.regionprops(mask.astype(int), spacing=spacing)
    found |= {name: region[name] for name in ("extent", "equivalent_diameter_area")}
    found |= {"euler_number": topology(mask)[2]}
    for i, j in itertools.product(range(mask.ndim), repeat=2):
        found[f"inertia_tensor-{i}-{j}"] = region.inertia_tensor[i, j]
    planes = _hull(mask).equations
    convex = (
        np.moveaxis(np.indices(mask.shape), 0, -1) @ planes[:, :-1].T + planes[:, -1] < 1e-9
    ).all(-1)
    corners = (hull := _hull(convex)).points[hull.vertices] * spacing
    found |= {"area_convex": convex.sum() * cell, "solidity": mask.sum() / convex.sum()}
    found["feret_diameter_max"] = np.linalg.norm(corners[:, None] - corners, axis=-1).max()
    if mask.ndim == 2:
        assert (convex == morphology.convex_hull_image(mask)).all()
        normals = ConvexHull(corners).equations[:, :2]
        found["feret_diameter_min"] = np.ptp(corners @ normals.T, axis=0).min()
    if mask.ndim == 2 and {*spacing} == {1}:
        found |= {
            name: region[name] for name in ("perimeter", "perimeter_crofton", "feret_diameter_max")
        }
        found |= {f"moments_hu-{i}": each for i, each in enumerate(region.moments_hu)}
    return found
