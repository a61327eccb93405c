"""Blurs, sharpens and takes the edges of a batch on the GPU, with a new sigma at every step.

It needs PyTorch, and uses the CPU where there is no GPU. The batch is cut from photographs that
scikit-image ships: Chelsea the cat (Stefan van der Walt) and coffee (Rachel Michetti), both CC0.
"""

import time
from pathlib import Path

import numpy as np
import sheet
from skimage import data

import vicinal as vc

SIGMAS = np.random.default_rng(0).uniform(0.5, 2, 200)


def load(count=64, side=224):
    """N×C×H×W, in float32."""
    rng, photos = np.random.default_rng(0), (data.chelsea(), data.coffee())
    corners = rng.integers(0, 300 - side, (count, 2))
    crops = [photos[i % 2][y : y + side, x : x + side] for i, (y, x) in enumerate(corners)]
    return np.ascontiguousarray(np.moveaxis(crops, -1, 1) / np.float32(255))


def augment(batch, sigma):
    """Sigma is bound at the call, so a new one seldom needs a new kernel or a new plan."""
    blurred = vc.gaussian(batch, sigma, axes=(2, 3))
    sharpened = vc.unsharp(batch, sigma, 1.5, axes=(2, 3))
    dy, dx = (vc.sobel(blurred, axis, axes=(2, 3)) for axis in (2, 3))
    return blurred, sharpened, (dy**2 + dx**2) ** 0.5


if __name__ == "__main__":
    import torch

    batch = torch.from_numpy(load()).to("cuda" if torch.cuda.is_available() else "cpu")
    start = time.perf_counter()
    for sigma in SIGMAS:
        results = augment(batch, sigma)
    shown = [each[0].permute(1, 2, 0).clamp(0, 1).cpu().numpy() for each in (batch, *results)]
    print(f"{len(SIGMAS)} steps on {batch.device} took {time.perf_counter() - start:.2f} s")
    captions = "First of the batch", f"Blurred, sigma {sigma:.2f}", "Sharpened", "Edges"
    sheet.save(Path(__file__).with_suffix(".png"), dict(zip(captions, shown, strict=True)), 4)
