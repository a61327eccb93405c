"""Writes small files with one release of Vicinal, and notes all that this release reads from them.

    PYTHONPATH=RELEASE/src python tests/support/released_files.py tests/io/released/COMMIT.zip

An archive is made once, by its release, and never again.
"""

import json
import os
import shutil
import sys
import tempfile
import warnings

import geotiffs
import numpy as np
import tifffile
from PIL import Image

import vicinal as vc

STACK = (np.arange(3 * 2 * 6 * 8) ** 2 % 4001).astype(np.uint16).reshape(3, 2, 6, 8)
_SIZES = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2}


def described(path):
    """What a user can see of a file. The first release knew no names or missing pixels."""
    image = vc.open(path)
    facts = {"pixels": np.asarray(image).tolist(), "type": image.dtype.name}
    facts |= {name: [*getattr(image, name)] for name in ("axis_names", "spacing", "units")}
    if hasattr(image, "valid"):
        facts |= {"valid": np.asarray(image.valid).tolist(), "channels": [*image.channel_names]}
    return facts


def _images():
    channels = {"Channel": {"Name": ["DAPI", "GFP"]}}
    tifffile.imwrite("in.ome.tif", STACK, metadata={"axes": "ZCYX", **_SIZES, **channels})
    fields = {"axes": "ZCYX", "spacing": 2, "unit": "um"}
    tifffile.imwrite("in.imagej.tif", STACK, imagej=True, resolution=(4, 2), metadata=fields)
    Image.fromarray(STACK[0, 0]).save("in.print.tif", dpi=(300, 300))
    geotiffs.write("in.map.tif", STACK[0, 0], nodata=0)
    images = {name: vc.open(f"in.{name}.tif") for name in ("ome", "imagej", "print", "map")}
    images |= {"mask": images["ome"][0, 0] > 99, "plain": vc.lazy(STACK[:, 0])}
    images["floats"] = images["imagej"][:, 0].astype(np.float64)
    images["colour"] = vc.lazy(STACK[:, 0].T.astype(np.uint8))
    if hasattr(vc.LazyImage, "valid"):
        images["holes"] = vc.lazy(images["ome"], mask=STACK % 5 > 0)
        images["holed mask"] = images["map"] > 99
        images["labels"] = vc.label(images["mask"])
    return images


def _write_all():
    savings = {".tif": {}, ".zarr": {}, ".ome.tif": {}, ".ome.zarr": {}}
    if hasattr(vc.LazyImage, "valid"):
        savings |= {".zstd.tif": {"compression": "zstd"}}
        savings |= {f".pyramid{suffix}": {"pyramid": True} for suffix in (".tif", ".zarr")}
    os.mkdir("files")
    seen = {}
    for name, image in _images().items():
        for suffix, options in savings.items():
            try:
                image.save(path := f"files/{name}{suffix}", **options)
            except ValueError:
                continue
            seen[name + suffix] = described(path)
    with open("files/seen.json", "w", encoding="utf-8") as file:
        json.dump(seen, file)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    archive = os.path.abspath(sys.argv[1]).removesuffix(".zip")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        _write_all()
        shutil.make_archive(archive, "zip", "files")
