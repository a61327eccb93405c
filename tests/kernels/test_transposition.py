"""Footprints and ranks on thin images run along their longest axis."""

import pytest
from cases import check_call, pixels
from checks import assert_same_bits

import vicinal as vc


@pytest.mark.parametrize("name", ["dilate", "median"])
@pytest.mark.parametrize(
    ("shape", "axes"), [((600, 2), (0, 1)), ((600, 4, 5), (1, 2)), ((3, 600, 2), (0, 1, 2))]
)
def test_the_rows_become_long(each_device, launches, rng, name, shape, axes):
    cells = rng.random((4, 3, 2)[: len(axes)]) < 0.6
    check_call(each_device, name, pixels(rng, shape, "u1"), cells, mode="wrap", axes=axes)
    assert next(e.arguments["width"] for e in launches if e.arguments.get("halo_y")) == 600


def test_a_long_axis_that_lies_outside_earlier_ones_stays_where_it_is(rng):
    image = pixels(rng, (600, 3, 2), "i1").transpose(1, 2, 0)
    assert_same_bits(vc.median(image, 3, axes=(0, 1)), vc.median(image.copy(), 3, axes=(0, 1)))
