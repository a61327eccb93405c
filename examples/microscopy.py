"""Finds nuclei in a uint16 stack whose planes lie further apart than its pixels.

The stack is synthetic: bright spheres over an uneven glow, with shot noise and hot pixels.
"""

from pathlib import Path

import numpy as np
import sheet

import vicinal as vc

VOXEL = np.array([1.0, 0.4, 0.4])  # µm along z, y and x


def load(shape=(32, 256, 256)):
    rng = np.random.default_rng(0)
    z, y, x = np.ix_(*(np.arange(n) * step for n, step in zip(shape, VOXEL, strict=True)))
    light = np.broadcast_to(400 + 250 * np.sin(x / 35) + 3 * y + 4 * z, shape).copy()
    for cz, cy, cx in rng.random((np.prod(shape) // 30_000, 3)) * shape * VOXEL:
        light[(z - cz) ** 2 + (y - cy) ** 2 + (x - cx) ** 2 < rng.uniform(2.5, 4) ** 2] += 200
    stack = rng.poisson(light / 8).astype(np.uint16) * 8
    stack[rng.random(shape) < 0.001] = 4095
    return stack


def find_nuclei(stack):
    """Lengths are in µm, divided by the size of a voxel."""
    smooth = vc.gaussian(vc.median(stack, (1, 3, 3)), 0.5 / VOXEL)
    flat = vc.white_tophat(smooth, vc.ball(6 / VOXEL))
    mask = vc.opening(vc.closing(flat > 120, vc.ball(1 / VOXEL)), vc.ball(1.5 / VOXEL))
    return smooth, flat, mask


if __name__ == "__main__":
    stack = load()
    captions = "Synthetic stack, plane 16", "Denoised", "Background removed", "Cleaned mask"
    planes = (each[16] for each in (stack.clip(max=1400), *find_nuclei(stack)))
    sheet.save(Path(__file__).with_suffix(".png"), dict(zip(captions, planes, strict=True)), 4)
