"""Arrays that lie otherwise than kernels need, as inputs and as outputs."""

import numpy as np
import pytest
from cases import pixels
from checks import assert_same_bits

import vicinal as vc

_VIEWS = {
    "Fortran": lambda x: np.asfortranarray(x),
    "turned": lambda x: np.rot90(np.rot90(x, -1).copy()),
    "last axis reversed": lambda x: x[..., ::-1].copy()[..., ::-1],
    "one of three": lambda x: np.stack([x] * 3, -1)[..., 1],
    "swapped Fortran": lambda x: np.asfortranarray(x, x.dtype.newbyteorder()),
}


@pytest.mark.parametrize("view", _VIEWS)
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((150, 37), "u1"),
        ((17, 140), "f8"),
        ((33, 9, 18), "i2"),
        ((70, 300, 3), "f4"),
        ((9, 1), "u2"),
    ],
)
def test_any_layout_is_read_and_written(each_device, tune, rng, shape, dtype, view):
    tune(least_strided=0)
    image = pixels(rng, shape, dtype)
    expected = vc.erode(image, 3, mode="wrap", axes=(0, 1), device="cpu")
    out = _VIEWS[view](np.zeros_like(image))
    vc.erode(_VIEWS[view](image), 3, mode="wrap", axes=(0, 1), out=out, device=each_device)
    assert_same_bits(out.astype(dtype), expected)


def test_the_tiles_of_a_transposed_crop_stay_inside_it(each_device, tune, rng):
    tune(least_strided=0, tile_bytes=2000, gpu_tile_bytes=4000, least_side=20)
    image, canvas = pixels(rng, (90, 70), "u1"), np.zeros((100, 80), np.uint8, "F")
    vc.dilate(image.T.copy().T, 5, mode="wrap", out=canvas[5:-5, 5:-5], device=each_device)
    assert_same_bits(canvas, np.pad(vc.dilate(image, 5, mode="wrap", device="cpu"), 5))


def test_a_large_array_in_fortrans_order_is_transposed_in_vectors(launches, rng):
    vc.erode(np.asfortranarray(pixels(rng, (300, 400), "u1")), 3, device="cpu")
    assert launches[0].method == "squares"


def test_a_gpu_transposes_it_rather_than_the_host(accelerator, launches, rng):
    vc.erode(np.asfortranarray(pixels(rng, (300, 400), "u1")), 3, device=accelerator)
    assert launches[0].method == "strided"
