"""Recovers an unknown blur and an unknown structuring element from pairs of images, by training.

It needs PyTorch, and Matplotlib for its picture. The photograph is Chelsea the cat (Stefan van der
Walt, CC0), which scikit-image ships.
"""

from pathlib import Path

import numpy as np
import torch
from skimage import data

import vicinal as vc

SIDE, PLANE = 7, (1, 2)
_Y, _X = np.mgrid[-3:4, -3:4]
BLUR = np.float32(vc.gaussian(1.0 * (_Y == _X) * (abs(_X) < 3), 0.5, mode="constant"))  # a shake
BLUR /= BLUR.sum()
ELEMENT = np.float32(-0.03 * (abs(_Y) + 0.5 * abs(_X)))  # a ridge


def load(side=96):
    """Three channels of a photograph, with the noise of a sensor, and a mean of 0."""
    pixels = np.moveaxis(data.chelsea()[80 : 80 + side, 130 : 130 + side], -1, 0) / 255
    pixels += np.random.default_rng(0).normal(0, 0.1, pixels.shape)
    return torch.tensor(pixels - pixels.mean((1, 2), keepdims=True)).float()


def blur(images, weights):
    return vc.convolve(images, weights, axes=PLANE)


def dilate(images, heights):
    return vc.dilate(images, SIDE, heights=heights, axes=PLANE)


def recover(apply, before, after, steps=400):
    """The window with which `apply` makes `after` of `before`, and the loss at each step."""
    window = torch.zeros(SIDE, SIDE, device=before.device, requires_grad=True)
    optimiser, losses = torch.optim.Adam([window], 0.01, (0.9, 0.99)), []
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        loss = (apply(before, window) - after).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.detach())
    return window.detach().cpu().numpy(), torch.stack(losses).cpu().numpy()


if __name__ == "__main__":
    from matplotlib import pyplot

    images = load().to("cuda" if torch.cuda.is_available() else "cpu")
    figure, rows = pyplot.subplots(2, 4, figsize=(11, 5.4), layout="constrained")
    jobs = ("blur", blur, BLUR), ("structuring element", dilate, ELEMENT)
    for (given, true, learnt, plot), (name, apply, unknown) in zip(rows, jobs, strict=True):
        found, losses = recover(apply, images, after := apply(images, unknown))
        print(f"The {name} is right to within {abs(found - unknown).max():.1g}.")
        given.imshow(after.mean(0).cpu(), cmap="gray")
        given.set(title="Filtered image")
        for panel, title, window in ((true, "True", unknown), (learnt, "Learnt", found)):
            panel.imshow(window, vmin=unknown.min(), vmax=unknown.max())
            panel.set(title=f"{title} {name}")
        for panel in (given, true, learnt):
            panel.set_axis_off()
        plot.semilogy(losses)
        plot.set(title="Mean squared error", xlabel="Step")
    figure.savefig(Path(__file__).with_suffix(".png"), dpi=80)
