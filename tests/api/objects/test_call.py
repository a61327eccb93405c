"""What holds for every function of objects: kinds of array, chains, files and bad arguments."""

import numpy as np
import pytest
import scenes
from checks import assert_same_bits
from harness import library
from numpy.testing import assert_array_equal

import vicinal as vc
from vicinal._api.catalogue import OBJECTS, THRESHOLDS

IMAGE = (scenes.smooth((40, 70), 2) * 900 - 400).clip(0, 255).astype(np.uint8) // 16 * 16


def _call(name, image, **keywords):
    """With the further images made from the first, so that they are of its kind."""
    arguments = {
        "erode_labels": lambda: [1],
        "expand_labels": lambda: [2],
        "keep_labels": lambda: [[16, 48]],
        "map_labels": lambda: [[16, 48], np.float32([0.5, 2])],
        "hysteresis": lambda: [40, 80],
        "reconstruct": lambda: [image],
        "remove_small_holes": lambda: [9],
        "remove_small_objects": lambda: [9],
        "watershed": lambda: [image],
    }
    return getattr(vc, name)(image, *arguments.get(name, list)(), **keywords)


every_function = pytest.mark.parametrize("name", [*OBJECTS, *THRESHOLDS])
every_image_function = pytest.mark.parametrize("name", OBJECTS)


@every_function
def test_what_goes_in_comes_out(name):
    expected = _call(name, IMAGE)
    assert_same_bits(_call(name, IMAGE.tolist()) if name == "label" else expected, expected)
    assert_same_bits(_call(name, vc.lazy(IMAGE)).compute(), expected)
    assert_same_bits(vc.jit(lambda x: _call(name, x))(IMAGE), expected)
    held = _call(name, vc.to_device(IMAGE, "cpu"))
    assert isinstance(held, vc.DeviceArray)
    assert_same_bits(held, expected)


@pytest.mark.parametrize("module", ["torch", "jax.numpy", "cupy"])
def test_other_libraries(module):
    given = library(module).asarray(IMAGE)
    for name in [*OBJECTS, *THRESHOLDS]:
        result = _call(name, given)
        assert type(result) is type(given)
        assert_array_equal(result.tolist(), _call(name, IMAGE))
    assert_array_equal(vc.measure(given, given)["area"], vc.measure(IMAGE)["area"])
    assert_array_equal(vc.histogram(given)[0], np.histogram(IMAGE, 256)[0])


@every_function
def test_a_file_goes_plane_by_plane_within_its_memory(name, tmp_path):
    stack = np.stack([np.roll(IMAGE, 7 * i) for i in range(40)])
    vc.lazy(stack, axes="tyx").save(tmp_path / "in.zarr")
    np.save(tmp_path / "in.npy", stack)
    expected = _call(name, stack, axes=(1, 2))
    assert_same_bits(_call(name, vc.open(tmp_path / "in.zarr")).compute(), expected)
    if name in OBJECTS:
        assert_same_bits(
            _call(name, vc.open(tmp_path / "in.npy", axes="tyx")).compute(memory="3MB"), expected
        )


def test_a_batch_in_dask_keeps_its_chunks():
    stack = library("dask.array").from_array(np.stack([IMAGE, IMAGE[::-1]]), (1, -1, -1))
    labels = vc.label(stack > vc.threshold_otsu(stack, axes=(1, 2)), axes=(1, 2))
    assert labels.chunks == stack.chunks
    assert_same_bits(labels[1].compute(), vc.label(IMAGE[::-1] > vc.threshold_otsu(IMAGE)))


@every_image_function
def test_a_masked_array_stays_masked(name):
    image = np.ma.masked_equal(IMAGE, 48)
    assert_array_equal(_call(name, image).mask, image.mask)


@every_image_function
@pytest.mark.parametrize("shape", [(0,), (5, 0), (0, 4, 6)])
def test_an_empty_image_gives_an_empty_result(name, shape):
    assert _call(name, np.zeros(shape, np.uint8)).shape == shape


def test_an_empty_image_has_no_numbers():
    empty = np.zeros((5, 0), np.uint8)
    assert vc.label(empty, return_count=True)[1] == 0
    assert vc.threshold_otsu(empty).size == 0
    assert not any(map(len, vc.measure(empty, empty).values()))
    assert vc.histogram(empty, 3)[0].tolist() == [0, 0, 0]
    assert vc.distance_transform(empty, return_indices=True)[1].shape == (2, 5, 0)


def test_a_result_may_overwrite_its_input():
    image = IMAGE.copy()
    assert vc.fill_holes(image, out=image) is image
    assert_same_bits(image, vc.fill_holes(IMAGE))


def test_a_part_of_a_result_is_that_of_the_whole_image(device):
    labels = vc.label(vc.lazy(IMAGE))
    whole, part = vc.label(IMAGE), np.s_[20::2, ::-3]
    assert_same_bits(vc.dilate(labels[part], 3).compute(device), vc.dilate(whole[part], 3))


def test_a_photograph_is_refused_every_time():
    for _ in range(2):
        with pytest.raises(ValueError, match="channel_axis"):
            vc.label(np.zeros((5, 6, 3), bool))


def test_saved_labels_are_known_as_labels(tmp_path):
    scan = vc.lazy(np.tile(IMAGE, (8, 5)), axes="yx", spacing=0.5, units="um")
    vc.label(scan, dtype=np.uint16).save(tmp_path / "a.ome.zarr", pyramid=True)
    half = vc.open(tmp_path / "a.ome.zarr", level=1)
    assert half.spacing == (1, 1)
    assert_same_bits(half, vc.label(scan, dtype=np.uint16)[::2, ::2])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: vc.label(IMAGE, connectivity=3), "connectivity .* from 1 to 2"),
        (lambda: vc.label(IMAGE, connectivity=1.5), "connectivity must be an integer"),
        (lambda: vc.label(IMAGE, mode="reflect"), "mode must be"),
        (lambda: vc.label(IMAGE, dtype=float), "dtype must be an integer type"),
        (lambda: vc.label(IMAGE, fill=True), "takes no keyword 'fill'"),
        (lambda: vc.label(IMAGE, out=np.zeros(3, int)), "out is .* shape"),
        (lambda: vc.label(5), "at least one axis"),
        (lambda: vc.label(np.zeros((2, 2, 2, 2))), "1 to 3 axes"),
        (lambda: vc.watershed(IMAGE, IMAGE.T), r"markers must have the shape \(40, 70\)"),
        (lambda: vc.watershed(IMAGE, IMAGE / 2), "markers must be integer labels"),
        (lambda: vc.watershed(IMAGE, IMAGE > 0), "vicinal.label"),
        (lambda: vc.watershed(IMAGE, vc.label(IMAGE), dtype="u1"), "may not hold the labels"),
        (lambda: vc.watershed(IMAGE, IMAGE, mask=IMAGE), "mask must be bool"),
        (lambda: vc.reconstruct(IMAGE[1:], IMAGE), "seed must have the shape"),
        (lambda: vc.reconstruct(IMAGE, IMAGE, method="opening"), "method must be"),
        (lambda: vc.distance_transform(IMAGE, metric="l2"), "metric must be one of"),
        (lambda: vc.distance_transform(IMAGE, metric="taxicab", squared=True), "squared is for"),
        (lambda: vc.distance_transform(IMAGE, signed=True, dtype="u2"), "signed distances"),
        (lambda: vc.distance_transform(IMAGE, spacing=(1, 0)), "spacing must be above 0"),
        (lambda: vc.distance_transform(IMAGE, spacing=(1, 1e12)), "do not fit 64 bits"),
        (lambda: vc.expand_labels(IMAGE, -1), "distance must not be negative"),
        (lambda: vc.remove_small_objects(IMAGE / 2, 3), "image must be integers or bool"),
        (lambda: vc.remove_small_holes(IMAGE, "big"), "min_size must be a number"),
        (lambda: vc.local_maxima(IMAGE, h=-1), "h must not be negative"),
        (lambda: vc.hysteresis(IMAGE, None, 3), "low must be a number"),
        (lambda: vc.threshold_otsu(IMAGE, out=IMAGE), "takes no keyword 'out'"),
        (lambda: vc.measure(IMAGE > 0), "vicinal.label"),
        (lambda: vc.measure(IMAGE, IMAGE.T), "image must have the shape"),
        (lambda: vc.measure(IMAGE, properties=["girth"]), "'girth', which is none of"),
        (lambda: vc.measure(IMAGE, properties=["intensity_sum"]), "needs an image"),
        (lambda: vc.measure(IMAGE[0], properties=["orientation"]), "for 2 axes"),
        (lambda: vc.histogram(IMAGE, 0), "bins must make"),
        (lambda: vc.histogram(IMAGE, "auto"), "bins must be"),
        (lambda: vc.histogram(IMAGE, 4, (9, 1)), "bins and range"),
        (lambda: vc.histogram([1, np.inf]), "bins and range"),
    ],
)
def test_a_bad_argument_is_named(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()
