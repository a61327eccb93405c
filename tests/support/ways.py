"""Random ways to make one call: on any layout, on a device, fused, in blocks or in chunks."""

import cases
import numpy as np
from forced_blocks import in_blocks
from harness import library

import vicinal as vc


def _laid_out(rng, image):
    whole, index, order = cases.lay_out(
        image, rng.choice(cases.LAYOUTS), rng.choice(["start", "end"])
    )
    return whole[index].transpose(order)


def _inside(image):
    return image[(slice(1, -1),) * image.ndim]


def _as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def call(rng, function, images, device):
    """The NumPy results of a function of images and a device, which gives an image or a tuple."""
    print(way := rng.choice(["host", "host", "device", "jit", "blocks", "chunks"]))
    if way == "host":
        results = function(*(_laid_out(rng, each) for each in images), device=device)
    elif way == "device":
        results = function(*(vc.to_device(each, device) for each in images), device=None)
    elif way == "jit":  # the slices leave their neighbours in memory, for a kernel to misread
        padded = [np.pad(each, 1, constant_values=1) for each in images]
        results = vc.jit(lambda *wide: function(*map(_inside, wide), device=device))(*padded)
    elif way == "blocks":
        with in_blocks(tuple(max(n // int(rng.integers(1, 4)), 1) for n in images[0].shape)):
            results = vc.compute(*_as_tuple(function(*map(vc.lazy, images), device=device)))
    else:
        arrays = library("dask.array")
        chunked = [
            arrays.from_array(e, tuple(max(n // int(rng.integers(1, 3)), 1) for n in e.shape))
            for e in images
        ]
        results = arrays.compute(*_as_tuple(function(*chunked, device=device)), scheduler="sync")
    return [*map(np.asarray, _as_tuple(results))]
