"""Smooths an elevation model with a coast, from a GeoTIFF to a cloud-optimised one.

The model is synthetic: a rough island, in a sea of the no-data value −9999.
"""

import tempfile
from pathlib import Path

import numpy as np
import rasterio
import sheet

import vicinal as vc

SEA = -9999


def survey(path, side=600):
    rng = np.random.default_rng(3)
    hills = sum(vc.gaussian(rng.normal(size=(side, side)), s) * s**1.7 for s in (1, 4, 12, 40))
    from_centre = np.hypot(*np.indices(hills.shape) / side - 0.5)
    metres = 700 - 1800 * from_centre + 30 * hills
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 500_000, 0, -30, 4_000_000)}
    with rasterio.open(path, "w", "GTiff", side, side, 1, dtype="int16", nodata=SEA, **place) as f:
        f.write(np.where(metres > 0, metres, SEA).astype(np.int16), 1)


def smooth(source, target):
    """The sigma is in metres. The sea takes no part, and stays no-data."""
    model = vc.open(source)
    vc.gaussian(model, 150, spacing=model.spacing).save(target, compression="zstd", pyramid=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        survey(source := Path(folder, "island.tif"))
        smooth(source, target := Path(folder, "smooth.tif"))
        blended = vc.gaussian(vc.open(source, masked=False), 5)
        models = {
            "A synthetic island, with no-data in magenta": vc.open(source),
            "Blended with the sea's -9999": vc.lazy(blended, mask=blended > 0),
            "Smoothed over the land alone": vc.open(target),
        }
        pictures = {
            caption: np.dstack([model[::2, ::2].astype(float).compute()] * 3)
            for caption, model in models.items()
        }
    sheet.save(Path(__file__).with_suffix(".png"), pictures)
