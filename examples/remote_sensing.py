"""Grows a cloud mask by 50 pixels, and smooths every band of a scene around its holes.

The scene is the sample of Sentinel-2's four 10 m bands that spyndex ships. It contains modified
Copernicus Sentinel data. The clouds and the holes are synthetic.
"""

import json
from importlib import metadata
from pathlib import Path

import numpy as np
import sheet

import vicinal as vc


def load():
    """Reflectance by band, row and column, and the cloud mask."""
    path = metadata.distribution("spyndex").locate_file("spyndex/data/S2_10m.json")
    scene = np.array(json.loads(path.read_bytes()), np.float32) / 10_000
    y, x = np.indices(scene.shape[1:])
    clouds = (np.hypot(y - 60, (x - 235) / 2) < 11) | (np.hypot(y - 265, x - 30) < 8)
    scene[:, clouds | ((y + x // 9) % 70 < 3)] = np.nan  # with the stripes of a failed detector
    return scene, clouds


def smooth_around_holes(scene, clouds):
    near_cloud = vc.dilate(clouds, vc.disk(50))
    clear = vc.lazy(scene, nodata=np.nan, mask=~near_cloud)
    smooth = vc.gaussian(clear, 2, channel_axis=0, fill=True)
    return near_cloud, vc.where(near_cloud, np.nan, smooth).compute()


if __name__ == "__main__":
    scene, clouds = load()
    near_cloud, smooth = smooth_around_holes(scene, clouds)
    before, after = (np.dstack(bands[2::-1]).clip(max=0.2) for bands in (scene, smooth))
    pictures = {
        "Copernicus Sentinel-2, synthetic holes": before,
        "Clouds, grown by 50 pixels": near_cloud + clouds * 1.0,
        "Smoothed around the holes": after,
    }
    sheet.save(Path(__file__).with_suffix(".png"), pictures)
