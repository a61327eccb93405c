"""The same six jobs in SciPy and scikit-image, each step by its quickest usual call."""

import itertools

import numpy as np
import skimage
import tifffile
from scipy import ndimage


def _nuclei(image, sigma):
    soft = ndimage.gaussian_filter(image, sigma, output=np.float32)
    filled = ndimage.binary_fill_holes(soft > skimage.filters.threshold_otsu(soft))
    return skimage.morphology.remove_small_objects(filled, max_size=29)


def _split(mask):
    depth = ndimage.distance_transform_edt(mask).astype(np.float32)
    cross = ndimage.generate_binary_structure(mask.ndim, 1)
    peaks = skimage.morphology.local_maxima(
        skimage.morphology.reconstruction(depth - 2, depth, footprint=cross), cross
    )
    return skimage.segmentation.watershed(-depth, ndimage.label(peaks & mask)[0], mask=mask)


def _medians(labels, scan, suffix=""):
    table = skimage.measure.regionprops_table(
        labels, np.moveaxis(scan, 0, -1), ["intensity_median"]
    )
    return {name + suffix: column for name, column in table.items()}


def cells(path):
    scan = tifffile.imread(path)
    nuclei = ndimage.label(_nuclei(scan[0], 2))[0]
    cytoplasm = np.where(nuclei > 0, 0, skimage.segmentation.expand_labels(nuclei, 10))
    table = skimage.measure.regionprops_table(nuclei, properties=["area", "perimeter", "solidity"])
    return table | _medians(nuclei, scan) | _medians(cytoplasm, scan, " around")


def stack(path):
    even = ndimage.zoom(
        tifffile.imread(path), (3, 1, 1), np.float32, order=1, mode="nearest", grid_mode=True
    )
    regions = skimage.measure.regionprops(_split(_nuclei(even, 1.5)))
    # Without a blur, the steps of the voxels would add a tenth to the area.
    solids = (ndimage.gaussian_filter(np.pad(each.image, 3).astype("f4"), 0.7) for each in regions)
    areas = [
        skimage.measure.mesh_surface_area(*skimage.measure.marching_cubes(each, 0.5)[:2])
        for each in solids
    ]
    return {"area": [each.area for each in regions], "surface_area": areas}


def time_lapse(path):
    movie, frames, areas = tifffile.imread(path), [], []
    for frame in movie:
        offset, *_ = skimage.registration.phase_cross_correlation(
            movie[0].astype("f4"), frame.astype("f4"), upsample_factor=20, normalization=None
        )
        frames.append(
            ndimage.label(_nuclei(ndimage.shift(frame, offset, order=1, mode="nearest"), 2))[0]
        )
    for before, after in itertools.pairwise(frames):
        both = (before > 0) & (after > 0)
        areas.append(
            np.unique(before[both].astype(np.int64) << 32 | after[both], return_counts=True)[1]
        )
    return {"area": np.concatenate(areas)}


def foci(path):
    scan = tifffile.imread(path)
    nuclei = ndimage.label(_nuclei(scan[0], 3))[0]
    sharp = np.subtract(*(ndimage.gaussian_filter(scan[1], s, output=np.float32) for s in (1.5, 4)))
    spots = (ndimage.maximum_filter(sharp, 5) == sharp) & (sharp > 100)
    areas = np.bincount(nuclei.ravel())
    return {
        "area": areas[1:],
        "intensity_sum": np.bincount(nuclei[spots], minlength=len(areas))[1:],
    }


def slide(path):
    blue = skimage.color.rgb2hed(skimage.img_as_float32(tifffile.imread(path)))[..., 0]
    return skimage.measure.regionprops_table(
        _split(_nuclei(blue, 1.5)), blue, ["area", "eccentricity", "intensity_mean"]
    )


def network(path):
    labels = skimage.morphology.remove_small_objects(tifffile.imread(path), max_size=29)
    edge = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    labels[np.isin(labels, edge)] = 0
    for region in skimage.measure.regionprops(labels):
        labels[region.slice][region.image_filled & (labels[region.slice] == 0)] = region.label
    labels = skimage.segmentation.relabel_sequential(labels)[0].astype(np.int64)
    table = skimage.measure.regionprops_table(labels, properties=["area", "perimeter", "solidity"])
    pairs = []
    for a, b in (labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1]):
        a, b = a[touch := (a != b) & (a > 0) & (b > 0)], b[touch]
        pairs.append(np.minimum(a, b) << 32 | np.maximum(a, b))
    ends = np.concatenate(np.divmod(np.unique(np.concatenate(pairs)), 1 << 32))
    drawn, count = skimage.segmentation.find_boundaries(labels, mode="inner"), labels.max() + 1
    return table | {
        "neighbours": np.bincount(ends, minlength=count)[1:],
        "edge": np.bincount(labels[drawn], minlength=count)[1:],
    }
