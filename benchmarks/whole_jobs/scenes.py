"""Generated scenes for the whole jobs, each written as its instrument would write it."""

import numpy as np
import tifffile

import vicinal as vc


def _objects(rng, shape, cell, radius, stretch=1):
    """Return labels of round objects near the points of a grid. `stretch` is a voxel's depth."""
    scale = np.array([stretch, 1, 1][-len(shape) :])
    grid = np.indices(np.multiply(shape, scale) // cell).reshape(len(shape), -1).T
    centres = (grid + rng.uniform(0.2, 0.8, grid.shape)) * cell / scale
    seeds = np.zeros(shape, np.int32)
    seeds[*centres.astype(int).T] = rng.permutation(len(centres)) + 1
    own = {"axes": tuple(range(len(shape))), "spacing": scale.tolist()}
    ripple = vc.gaussian(rng.normal(size=shape).astype("f4"), 5 / scale, axes=own["axes"])
    is_inside = vc.distance_transform(seeds == 0, **own) < radius * (
        1 + 0.07 * ripple / ripple.std()
    )
    return vc.expand_labels(seeds, 2 * radius, **own) * is_inside


def _exposed(rng, light):
    return rng.poisson(light + 100).astype(np.uint16)


def cells(path, rng):
    nuclei = _objects(rng, (2048, 2048), 56, 11)
    bodies = vc.expand_labels(nuclei, 12)
    light = [(nuclei > 0) * 900, (bodies > 0) * 300 + bodies % 200, bodies % 450]
    tifffile.imwrite(path, _exposed(rng, np.stack(light)), imagej=True, metadata={"axes": "CYX"})


def stack(path, rng):
    light = (_objects(rng, (48, 384, 384), 36, 11, stretch=3) > 0) * 700
    tifffile.imwrite(
        path,
        _exposed(rng, light),
        imagej=True,
        metadata={"axes": "ZYX", "spacing": 3, "unit": "um"},
        resolution=(1, 1),
    )


def time_lapse(path, rng):
    light = (_objects(rng, (1224, 1224), 48, 10) > 0) * 600
    corners = 100 + np.cumsum(rng.integers(-4, 5, (16, 2)), axis=0)
    frames = np.stack([light[y : y + 1024, x : x + 1024] for y, x in corners])
    tifffile.imwrite(path, _exposed(rng, frames), imagej=True, metadata={"axes": "TYX"})


def foci(path, rng):
    nuclei = _objects(rng, (2048, 2048), 90, 26) > 0
    spots = vc.gaussian(((rng.random(nuclei.shape) < 0.002) & nuclei) * np.float32(9000), 1.5)
    light = np.stack([nuclei * 800, nuclei * 150 + spots])
    tifffile.imwrite(path, _exposed(rng, light), imagej=True, metadata={"axes": "CYX"})


def slide(path, rng):
    nuclei = _objects(rng, (2560, 2560), 34, 8) > 0
    tissue = vc.gaussian(rng.random(nuclei.shape, "f4"), 3) * 0.06
    stains = np.dstack([0.01 + 0.08 * nuclei, tissue, 0 * tissue]) + rng.normal(
        0, 0.003, (*nuclei.shape, 3)
    )
    tifffile.imwrite(path, vc.convert_color(stains, "hed", "rgb", dtype=np.uint8), tile=(512, 512))


def network(path, rng):
    labels = vc.expand_labels(_objects(rng, (2048, 2048), 36, 12), 5)
    labels[rng.random(labels.shape) < 0.001] = 0  # holes
    specks = np.flatnonzero((labels == 0) & (rng.random(labels.shape) < 0.0005))
    labels.flat[specks] = labels.max() + 1 + np.arange(len(specks))
    tifffile.imwrite(path, labels.astype(np.uint16))
