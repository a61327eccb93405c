"""Six jobs from a file to a table, with no step outside Vicinal."""

import numpy as np

import vicinal as vc


def _nuclei(image, sigma):
    soft = vc.gaussian(image, sigma, dtype=np.float32)
    return vc.remove_small_objects(vc.fill_holes(soft > vc.threshold_otsu(soft)), 30)


def cells(path):
    """Nuclei and their cytoplasm in three channels"""
    scan = vc.open(path)
    nuclei = vc.label(_nuclei(scan.sel(c=0), 2)).persist()
    cytoplasm = vc.where(nuclei > 0, 0, vc.expand_labels(nuclei, 10))
    table = vc.measure(
        nuclei, scan, properties=["area", "perimeter", "solidity", "intensity_median"]
    )
    around = vc.measure(cytoplasm, scan, properties=["intensity_median"])
    return table | {f"{name} around": column for name, column in around.items()}


def stack(path):
    """A stack resized to equal voxels, split, with surface areas"""
    even = vc.resize(vc.open(path), pixel_size="isotropic", dtype=np.float32)
    return vc.measure(
        vc.split_objects(_nuclei(even, 1.5).persist()), properties=["area", "surface_area"]
    )


def time_lapse(path):
    """A time-lapse corrected for drift, segmented and linked"""
    movie = vc.open(path).persist()
    steady = vc.shift(movie, vc.find_shift(movie[0], movie), mode="nearest")
    labels = vc.label(_nuclei(steady, 2)).persist()
    return {"area": vc.overlaps(labels[:-1], labels[1:])["area"]}


def foci(path):
    """Foci in each nucleus"""
    scan = vc.open(path)
    nuclei = vc.label(_nuclei(scan.sel(c=0), 3))
    sharp = vc.difference_of_gaussians(scan.sel(c=1), 1.5, 4)
    spots = (vc.dilate(sharp, 5) == sharp) & (sharp > 100)
    return vc.measure(nuclei, spots, properties=["area", "intensity_sum"])


def slide(path):
    """Nuclei of a stained slide"""
    blue = vc.convert_color(vc.open(path), "rgb", "hed").sel(s=0).persist()
    return vc.measure(
        vc.split_objects(_nuclei(blue, 1.5)),
        blue,
        properties=["area", "eccentricity", "intensity_mean"],
    )


def network(path):
    """A network's labels cleaned, measured, related and drawn"""
    given = vc.open(path)
    labels = vc.relabel(
        vc.fill_labels(vc.clear_border(vc.remove_small_objects(given, 30)))
    ).persist()
    table, touching = (
        vc.measure(labels, properties=["area", "perimeter", "solidity"]),
        vc.contacts(labels),
    )
    edges = vc.measure(labels, vc.boundaries(labels), properties=["intensity_sum"])["intensity_sum"]
    neighbours = np.bincount(
        np.concatenate([touching["a"], touching["b"]]), minlength=len(edges) + 1
    )
    return table | {"neighbours": neighbours[1:], "edge": edges}
