"""Matrices and fields: exact moves, places, streams, and what lies outside."""

import numpy as np
import pytest
import rasterio
from cases import pixels
from checks import assert_same_bits
from harness import peak_bytes
from numpy.testing import assert_allclose, assert_array_equal

import vicinal as vc
from vicinal._runtime.cache import CACHE


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8", "i8"])
@pytest.mark.parametrize("interpolation", ["linear", "spline"])
def test_whole_moves_copy_the_bits(dtype, interpolation, rng):
    image, own = pixels(rng, (9, 14), dtype, specials=True), {"interpolation": interpolation}
    cos, sin = np.cos(np.pi), np.sin(np.pi)
    assert_same_bits(vc.affine(image, [[cos, sin, 8], [-sin, cos, 13]], **own), image[::-1, ::-1])
    assert_same_bits(vc.rotate(image, -270, expand=True, **own), np.rot90(image))
    assert_same_bits(vc.shift(image, (2, -3), mode="wrap", **own), np.roll(image, (2, -3), (0, 1)))


def test_a_turn_keeps_true_proportions():
    y, x = np.ogrid[-20:21, -80:81]
    disk = vc.lazy(np.hypot(4 * y, x) < 60, axes="yx", spacing=(2, 0.5))
    turned = vc.rotate(disk, 50)
    assert (turned.compute() != disk.compute()).mean() < 0.02
    assert turned.spacing == (2, 0.5)


def test_a_deskew_keeps_its_voxels():
    stack = vc.lazy(np.ones((4, 5, 6)), axes="zyx", spacing=(2, 0.5, 0.5), units="um")
    deskewed = vc.affine(stack, [[1, 0, 0, 0], [0, 1, 0, 0], [-1.5, 0, 1, 0]], (4, 5, 12))
    assert (deskewed.spacing, deskewed.units) == (stack.spacing, stack.units)


def test_each_pixel_of_a_turned_raster_keeps_its_place(tmp_path, raster):
    path = raster("a.tif", np.add.outer(np.arange(30.0) * 100, np.arange(40.0)))
    vc.rotate(vc.open(path), 30, expand=True).save(tmp_path / "b.tif")
    with rasterio.open(path) as old, rasterio.open(tmp_path / "b.tif") as new:
        turned = new.read(1, masked=True)
        assert turned.mask[0, 0]
        for row, column in (20, 20), (15, 30):
            y, x = rasterio.transform.rowcol(old.transform, *new.xy(row, column), op=float)
            assert_allclose(turned[row, column], (y - 0.5) * 100 + x - 0.5)


def test_positions_are_exact_far_out():
    line = np.arange(3_000_000, dtype="f4") % 2
    assert_allclose(vc.affine(line, [[1 + 1e-7, 0]])[2_500_000], 0.25, atol=1e-3)


def test_a_new_angle_plans_nothing_again(launches):
    image = np.ones((40, 50), "f4")
    for angle in 10, 20.5:
        vc.rotate(image, angle, device="cpu")
    launches.clear()
    assert vc.rotate(image, 33.25, device="cpu")[20, 25] == 1
    assert not launches


@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_wild_coordinates_read_nothing_outside(mode, device):
    places = [[np.nan, 1, np.inf, -1e30, 3e9] * 8, [1, np.nan, 0, 0, -np.inf] * 8]
    found = vc.sample(np.ones((4, 4), "f4"), places, mode=mode, cval=7, device=device)
    assert found[:5].tolist() == ([7] * 5 if mode == "constant" else [0, 0, 1, 1, 1])


def test_a_bad_matrix_on_a_device_gives_cval(device):
    matrices = np.tile(np.eye(2, 3), (3, 1, 1))
    matrices[1, 0, 1], matrices[2, 1, 2] = np.nan, 1e20
    images, table = (vc.to_device(each, device) for each in (np.ones((3, 9, 20), "f4"), matrices))
    found = np.asarray(vc.affine(images, table, axes=(1, 2), cval=7))
    assert_array_equal(found, np.reshape([1, 7, 7], (3, 1, 1)) + 0 * found)


def test_the_shape_of_the_positions_is_the_results(rng):
    image = rng.random((5, 6))
    assert vc.sample(image, [1, 2]) == image[1, 2]
    assert_array_equal(vc.sample(image, np.ones((2, 3, 4, 7))), np.full((3, 4, 7), image[1, 1]))
    photo = rng.random((5, 6, 3))
    assert_array_equal(vc.sample(photo, [[0, 4], [1, 2]]), photo[[0, 4], [1, 2]])


def test_a_coarse_field_is_resized(rng):
    image, field = rng.random((60, 80), "f4"), rng.normal(0, 3, (2, 4, 5)).astype("f4")
    assert_same_bits(vc.warp(image, field), vc.warp(image, vc.resize(field, (2, 60, 80))))


@pytest.mark.parametrize(
    "move",
    [
        lambda x: vc.rotate(x, 35, axes=(0, 2), expand=True),
        lambda x: vc.affine(x, [[1, 0, 0, 0], [0, 1, 0, 0], [-0.7, 0, 1, 0]], (200, 200, 340)),
        lambda x: vc.warp(x, np.linspace(-4, 4, 81, dtype="f4").reshape(3, 3, 3, 3)),
    ],
    ids=["rotated", "deskewed", "warped"],
)
@pytest.mark.thorough
def test_a_volume_streams_within_its_budget(move, tmp_path, rng):
    np.save(tmp_path / "a.npy", volume := rng.random((200, 200, 200), "f4"))
    moved = move(vc.open(tmp_path / "a.npy", axes="zyx"))
    moved.save(tmp_path / "b.npy", "cpu", "8MB")  # compiling takes memory of its own
    CACHE.clear()
    assert peak_bytes(lambda: moved.save(tmp_path / "b.npy", "cpu", "8MB")) < volume.nbytes / 2
    assert_same_bits(np.load(tmp_path / "b.npy"), move(volume))


def test_empty_images():
    assert vc.rotate(np.ones((0, 4)), 10).shape == vc.shift(np.ones((0, 4)), 1).shape == (0, 4)
    assert vc.sample(np.ones((4, 4)), np.ones((2, 0))).shape == (0,)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: vc.affine(x, [[1, 1, 0], [2, 2, 0]]), "singular"),
        (lambda x: vc.affine(x, [[1, np.nan, 0], [0, 1, 0]]), "matrix must be finite"),
        (lambda x: vc.affine(x, np.eye(2, 4)), r"n × \(n \+ 1\)"),
        (lambda x: vc.affine(x, np.tile(np.eye(2, 3), (5, 1, 1))), "a batch of the shape"),
        (lambda x: vc.shift(x, 1e12), "may reach"),
        (lambda x: vc.shift(x, (1, 2, 3)), "offset is for 3 axes"),
        (lambda x: vc.rotate(x, "left"), "degrees must be numbers"),
        (lambda x: vc.rotate(x[0], 9), "2 axes"),
        (lambda x: vc.sample(x[:0], [[0], [0]]), "no pixel to sample"),
        (lambda x: vc.warp(x, np.ones((4, 4, 4))), "is for 4 axes"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(np.ones((4, 4)))
