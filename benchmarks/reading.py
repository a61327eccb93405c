"""Times reading a whole file and a region of it, beside the format's own library.

python benchmarks/reading.py
"""

import os
import statistics
import tempfile
import time

import h5py
import mrcfile
import netCDF4
import nibabel
import numpy as np
import rasterio
import rasterio.shutil
import tifffile
import zarr

import vicinal as vc

SHAPE, TILE = (16, 2048, 2048), 256
REGIONS = {"whole": np.s_[:, :, :], "region": np.s_[4:8, 512:1536, 256:1280]}


def write():
    noise = np.random.default_rng(0).integers(0, 4000, SHAPE, np.int16)
    pixels, chunks = vc.gaussian(noise, 3, axes=(1, 2)), (1, TILE, TILE)
    tifffile.imwrite("a.tif", pixels, tile=chunks[1:], compression="zlib")
    zarr.create_array("a.zarr", data=pixels, chunks=chunks)
    mrcfile.write("a.mrc", pixels)
    for name in ("a.nii", "a.nii.gz"):
        nibabel.save(nibabel.Nifti1Image(pixels.T, np.eye(4)), name)
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("a", data=pixels, chunks=chunks, compression="gzip")
    with netCDF4.Dataset("a.nc", "w") as file:
        axes = [file.createDimension(*each) for each in zip("zyx", SHAPE, strict=True)]
        file.createVariable("a", "i2", axes, "zlib", chunksizes=chunks)[:] = pixels
    sizes = dict(zip(("count", "height", "width"), SHAPE, strict=True))
    layout = {"tiled": True, "compress": "deflate", "interleave": "band", "dtype": "int16"}
    with rasterio.open("b.tif", "w", transform=rasterio.Affine.scale(2), **sizes, **layout) as file:
        file.write(pixels)
    rasterio.shutil.copy("b.tif", "a.vrt", driver="VRT")
    return pixels


def by_tifffile(name, region):
    return tifffile.imread(name, selection=None if region is REGIONS["whole"] else region)


def by_rasterio(name, region):
    bands, *window = (range(n)[part] for n, part in zip(SHAPE, region, strict=True))
    with rasterio.open(name) as file:
        return file.read([b + 1 for b in bands], window=tuple((w.start, w.stop) for w in window))


def by_netcdf(name, region):
    with netCDF4.Dataset(name) as file:
        return file["a"][region]


def by_nibabel(name, region):
    return np.require(nibabel.load(name, mmap=False).dataobj[region[::-1]].T)


PEERS = {
    "a.tif": by_tifffile,
    "a.zarr": lambda name, region: zarr.open(name)[region],
    "a.mrc": lambda name, region: np.array(mrcfile.mmap(name).data[region]),
    "a.nii": by_nibabel,
    "a.nii.gz": by_nibabel,
    "a.h5": lambda name, region: h5py.File(name)["a"][region],
    "a.nc": by_netcdf,
    "a.vrt": by_rasterio,
}


def by_vicinal(name, region):
    return vc.open(name)[region].compute()


def seconds(read, name, region):
    start = time.perf_counter()
    read(name, region)
    return time.perf_counter() - start


def main():
    pixels = write()
    print("| File | Part | Vicinal, ms | Its library, ms | Ratio |\n" + "| --- " * 5 + "|")
    for name, peer in PEERS.items():
        for part, region in REGIONS.items():
            for read in (by_vicinal, peer):
                assert np.array_equal(read(name, region), pixels[region])
            turns = [[seconds(read, name, region) for read in (by_vicinal, peer)] for _ in range(5)]
            own, theirs = (1e3 * statistics.median(each) for each in zip(*turns, strict=True))
            print(
                f"| {name} | {part} | {own:.0f} | {theirs:.0f} | {own / theirs:.2f} |", flush=True
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
