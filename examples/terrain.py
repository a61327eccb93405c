"""The slope and the shaded relief of an elevation model, each as a stencil of a few lines.

The model is the synthetic island of elevation.py.
"""

import tempfile
from pathlib import Path

import elevation
import numpy as np
import sheet

import vicinal as vc


def gradient(z, cell):
    """Towards the east and the north, by Horn's weights."""
    weights = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], np.float32)
    window = z[-1:2, -1:2].astype(np.float32)
    return (window * weights).sum() / (8 * cell), (window * -weights.T).sum() / (8 * cell)


@vc.stencil
def slope(z, cell):
    return np.degrees(np.arctan(np.hypot(*gradient(z, cell))))


@vc.stencil
def hillshade(z, cell, azimuth=315.0, altitude=45.0):
    """The cosine of the angle between the ground's normal and the sun."""
    east, north = gradient(z, cell)
    turn, rise = np.radians(azimuth), np.radians(altitude)
    x, y, up = np.sin(turn) * np.cos(rise), np.cos(turn) * np.cos(rise), np.sin(rise)
    return np.maximum(up - x * east - y * north, 0) / np.sqrt(1 + east**2 + north**2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        elevation.survey(path := Path(folder, "island.tif"))
        model = vc.open(path)
        images = {
            "A synthetic island, with no-data in magenta": model,
            "slope": slope(model, model.spacing[-1]),
            "hillshade": hillshade(model, model.spacing[-1]),
        }
        pictures = {
            caption: np.dstack([image[::2, ::2].astype(float).compute()] * 3)
            for caption, image in images.items()
        }
    sheet.save(Path(__file__).with_suffix(".png"), pictures)
