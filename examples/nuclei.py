"""Counts and measures nuclei, some of which touch: from the pixels to a table.

The image is synthetic: textured ellipses, a few with a dark nucleolus, among specks and shot noise.
"""

from pathlib import Path

import numpy as np
import sheet

import vicinal as vc


def load(side=300):
    rng = np.random.default_rng(1)
    light, (y, x) = np.zeros((side + 40, side + 40)), np.mgrid[-20:20, -20:20]
    for top, left in rng.integers(side, size=(side**2 // 1700, 2)):
        turned = (x + 1j * y) * np.exp(1j * rng.uniform(0, np.pi))
        reach = np.hypot(turned.real / rng.uniform(10, 14), turned.imag / rng.uniform(8, 10))
        patch = light[top : top + 40, left : left + 40]
        if np.count_nonzero(patch[reach < 1]) < 25:  # they may touch, but not pile up
            patch[(reach < 1) & (reach > rng.choice([-1, -1, 0.35]))] = rng.uniform(260, 340)
    light[rng.random(light.shape) < 0.0005] += 4000
    return rng.poisson((light[20:-20, 20:-20] + 100) / 8).astype(np.uint16) * np.uint16(8)


def find_solid(scan):
    soft = vc.gaussian(scan, 2)
    return vc.remove_small_objects(vc.fill_holes(soft > vc.threshold_otsu(soft)), 50)


def find_cells(scan):
    solid = find_solid(scan)
    depth = vc.distance_transform(solid)
    cells = vc.watershed(-depth, vc.label(vc.local_maxima(depth, h=2) & solid), mask=solid)
    return solid, cells


def measure_cells(scan):
    return vc.measure(find_cells(scan)[1], scan)


if __name__ == "__main__":
    solid, cells = find_cells(scan := load())
    table = vc.measure(cells, scan)
    colours = np.random.default_rng(0).integers(70, 256, (cells.max() + 1, 3), np.uint8)
    colours[0] = 0
    pictures = {
        "Synthetic nuclei": scan.clip(max=550),
        "Thresholded, filled and cleaned": solid,
        f"Split at their necks into {len(table['label'])} labels": colours[cells],
    }
    sheet.save(Path(__file__).with_suffix(".png"), pictures)
