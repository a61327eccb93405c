"""Each kind of fault in test_faults.py, ruled out in every filter that could have it."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import draws
import numpy as np
import pytest
import surroundings
from cases import BORDERS, pixels
from checks import assert_same_bits
from samples import FILTERS, apply, every_filter, filters_with, sample

import vicinal as vc


def _with(image, index, value):
    image[index] = value
    return image


# An image, and the side of the window.
_TRAPS = {
    "NaN along a sum": (_with(np.ones(9), 2, np.nan), 3),
    "NaN in a large window": (_with(np.ones((32, 32), np.float32), (16, 16), np.nan), 13),
    "NaN from the left": (np.array([1, 2, np.nan, 4, 5, 6]), 3),
    "NaN from the right": (np.array([6, 5, 4, np.nan, 2, 1]), 3),
    "a sum that drifts": (_with(np.ones(9), 2, 1e17), 3),
    "a flat float": (np.full(9, 1e7 + 0.1), 3),
    "a flat level": (np.full((7, 7), 180, np.uint8), 25),
    "an even window": (np.ones((7, 7), np.uint8), 6),
    "an integer that no float holds": (np.full(5, 2**62 + 12345), 3),
    "a sum past 32 bits": (np.full((2, 2), 2**32 - 1, np.uint32), 3),
    "a result past its type": (np.uint8([[200, 100, 0, 255]]), 3),
    "a block in a mask": (np.pad(np.ones((2, 2), bool), 2), 2),
    "a full mask": (np.ones((5, 5), bool), 3),
}


def test_every_filter_is_fuzzed():
    assert set(dict(draws.FILTERS)) == set(FILTERS)


@every_filter
@pytest.mark.thorough
def test_the_traps(each_device, name):
    for title, (image, side) in _TRAPS.items():
        print(title)
        sample(name, image, side).check(each_device)


@filters_with("weights")
def test_a_tiny_weight_counts(each_device, name):
    result = FILTERS[name](np.float32([1e20]), [1e-17], device=each_device)
    assert result[0] == pytest.approx(1000)


@filters_with("mode")
def test_the_border_folds_as_often_as_needed(each_device, name):
    for mode in BORDERS:
        sample(name, np.array([1.0, 2]), 17, mode).check(each_device)


@filters_with("size", "footprint", "weights")
def test_a_degenerate_window_is_refused(device, name):
    image = np.ones((4, 4), np.uint8)
    with pytest.raises(ValueError, match="must span"):
        apply(name, image, 0, device=device)
    with pytest.raises(ValueError, match="anchor"):
        apply(name, image, 3, anchor=3, device=device)


@filters_with("footprint")
def test_an_empty_footprint_is_refused(device, name):
    _, *others = (case := sample(name, np.ones((4, 4)))).arguments
    with pytest.raises(ValueError, match="no non-zero cell"):
        FILTERS[name](case.image, np.zeros((3, 3), bool), *others, device=device)


@every_filter
def test_the_output_may_be_the_input(each_device, rng, name):
    image = pixels(rng, (300, 21), np.float32).round()
    expected = apply(name, image, dtype=np.float32, device="cpu")
    for held in (image.copy(), vc.to_device(image, each_device)):
        assert apply(name, held, out=held, device=each_device) is held
        assert_same_bits(held, expected)


@every_filter
def test_layout_makes_no_difference(each_device, rng, tmp_path, name):
    image = pixels(rng, (9, 21), np.float32).round()
    np.save(tmp_path / "image.npy", image)
    for view in (
        np.broadcast_to(image[0], image.shape),
        np.broadcast_to(image[:, :1], image.shape),
        image[::-1, ::-1],
        np.asfortranarray(image),
        image.astype(">f4"),
        np.load(tmp_path / "image.npy", mmap_mode="r"),
    ):
        expected = apply(name, np.array(view, np.float32, order="C"), device="cpu")
        assert_same_bits(apply(name, view, device=each_device), expected)


@every_filter
def test_an_empty_image_gives_an_empty_result(device, name):
    empty = np.empty((0, 5), np.uint8)
    for image in (empty, vc.to_device(empty, device), vc.lazy(empty)):
        assert np.asarray(apply(name, image, device=device)).shape == (0, 5)


@every_filter
def test_threads_do_not_share_arguments(each_device, rng, name):
    calls = [(pixels(rng, (90 + i, 200), np.float32).round(), 3 + i % 2 * 10) for i in range(4)]
    in_turn = [apply(name, *call, device=each_device) for call in calls]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda call: apply(name, *call, device=each_device), calls * 8)
        for result, expected in zip(results, in_turn * 8, strict=True):
            assert_same_bits(result, expected)


@pytest.mark.slow
@every_filter
def test_a_window_may_outgrow_local_memory(accelerator, rng, name):
    image = pixels(rng, (5, 7), np.float64).round()
    assert_same_bits(
        apply(name, image, 451, device=accelerator), apply(name, image, 451, device="cpu")
    )


@pytest.mark.slow
@every_filter
def test_an_image_may_outgrow_a_buffer(install, accelerator, rng, name):
    device = install(surroundings.restricted(accelerator, largest_buffer=1 << 20))
    image = pixels(rng, (1100, 1300), np.uint8)
    assert_same_bits(apply(name, image, device=device), apply(name, image, device="cpu"))


@pytest.mark.slow
def test_a_table_may_outgrow_a_buffer(install, accelerator, rng):
    device = install(surroundings.restricted(accelerator, largest_buffer=1 << 20))
    image = pixels(rng, (700, 900), np.uint8)
    table = vc.integral(image, pad=True, device=device)
    assert_same_bits(table[1:, 1:], image.cumsum(0, np.uint32).cumsum(1, np.uint32))
    assert vc.rect_sums(table, [[1, 2]], [[699, 900]], device=device) == image[1:699, 2:].sum()


def test_a_long_integral_goes_in_blocks(each_device, tune, rng):
    tune(longest_scan=1000)
    image = pixels(rng, (1_200_001,), np.uint8)
    for given in (image, vc.to_device(image, each_device), vc.lazy(image)):
        result = vc.integral(given, roi=np.s_[5:], device=each_device)
        assert type(result) is type(given)
        assert_same_bits(result, image.cumsum(dtype=np.uint32)[5:])


@every_filter
def test_a_lazy_image_pickles_with_only_its_devices_name(each_device, rng, name):
    image = pixels(rng, (9, 21), np.float32).round()
    lazy = apply(name, vc.lazy(vc.to_device(image, each_device)), device=each_device)
    expected, pickled = lazy.compute(), pickle.dumps(lazy)
    assert b"vicinal._devices" not in pickled
    assert_same_bits(pickle.loads(pickled).compute(), expected)
