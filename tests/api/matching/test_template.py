"""Template matching where other libraries go wrong. The fuzzer has it at random."""

import numpy as np
import pytest
from harness import library
from numpy.testing import assert_allclose
from reference import tone as reference

import vicinal as vc


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_it_is_zero_where_either_is_flat(rng, dtype):
    image = (rng.random((50, 60)) * 200).astype(dtype)
    image[:30, :30] = 7.1
    assert not vc.match_template(image, np.full((20, 20), 0.1)).any()
    assert not vc.match_template(image, image[30:, 30:50])[:11, :11].any()


@pytest.mark.parametrize(("dtype", "offset"), [("f4", 10_000), ("u2", 60_000), ("f8", 1e12)])
def test_it_keeps_its_digits_over_an_offset(device, rng, dtype, offset):
    image = (rng.random((50, 60)) * 3 + offset).astype(dtype)
    found = vc.match_template(image, template := image[9:29, 20:41], device=device)
    assert_allclose(
        found, reference.match_template(image - float(offset), template - float(offset)), 0, 1e-5
    )
    assert found[9, 20] == pytest.approx(1, abs=1e-6)


def test_the_faint_tail_of_a_spot_is_no_match():
    y, x = np.ogrid[:90, :90]
    spot = np.exp(-((y - 20) ** 2 + (x - 20) ** 2) / 18).astype("f4")
    found = vc.match_template(spot, spot[12:29, 12:29])
    assert np.argwhere(found > 0.99).tolist() == [[12, 12]]


def test_a_template_of_two_axes_searches_each_plane(rng):
    stack = rng.random((2, 20, 30))
    assert_allclose(
        vc.match_template(stack, stack[1, :4, :5])[0],
        reference.match_template(stack[0], stack[1, :4, :5]),
        0,
        1e-9,
    )


def test_a_data_array_may_be_cut_from_its_image(rng):
    array = library("xarray").DataArray(
        rng.random((20, 30)), {"x": np.arange(30.0) * 2}, ("y", "x")
    )
    found = vc.match_template(array, array[3:9, 4:9].T)
    assert (found.shape, float(found.x[-1]), float(found[3, 4])) == ((15, 26), 50, pytest.approx(1))


def test_a_template_must_fit():
    with pytest.raises(ValueError, match=r"shape \(3, 9\), and so does not fit"):
        vc.match_template(np.ones((8, 8)), np.ones((3, 9)))
