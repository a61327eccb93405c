"""The properties of shapes: known figures, channels, and objects at the extremes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import vicinal as vc
from vicinal._api.objects.measurements import PROPERTIES


def _round(radius, spacing):
    lines = np.ix_(*(np.arange(-radius - 1.3, radius + 2, step) for step in spacing))
    return (sum(each**2 for each in lines) <= radius**2).astype(np.int32)


@pytest.mark.parametrize("spacing", [(1, 1, 1), (1, 0.25, 0.25), (0.3, 1, 0.6)])
def test_the_surface_of_a_ball(spacing):
    table = vc.measure(_round(10, spacing), properties=["surface_area"], spacing=spacing)
    assert_allclose(table["surface_area"], 400 * np.pi, 0.03)


def test_the_perimeter_of_a_disk_in_unequal_pixels():
    table = vc.measure(_round(30, (1, 0.3)), properties=["perimeter"], spacing=(1, 0.3))
    assert_allclose(table["perimeter"], 60 * np.pi, 0.02)


@pytest.mark.parametrize("shape", [(1, 3, 4), (2, 3), (1, 1), (1, 1, 1), (1,)])
def test_a_flat_object_has_every_property(shape):
    names = [name for name, each in PROPERTIES.items() if len(shape) in each.ndims]
    labels, own = np.ones(shape, np.int32), {"axes": (*range(len(shape)),), "properties": names}
    table = vc.measure(labels, labels, **own)
    assert np.isfinite([*table.values()]).all()
    assert table.get("solidity", 1) == table["euler_number"] == 1
    for nothing in labels * 0, labels[:0]:
        assert {
            name: len(each) for name, each in vc.measure(nothing, nothing, **own).items()
        } == dict.fromkeys(table, 0)


def test_channels_on_any_axis_and_by_name():
    xarray = pytest.importorskip("xarray")
    labels, planes = np.int32([[1, 1], [0, 2]]), np.arange(8).reshape(2, 2, 2)
    own = {"properties": ["label", "intensity_median"]}
    assert vc.measure(labels, planes, channel_axis=0, **own)["intensity_median-1"].tolist() == [
        4.5,
        7,
    ]
    named = vc.lazy(xarray.DataArray(planes, {"c": ["DAPI", "GFP"]}, ("c", "y", "x")))
    assert [*vc.measure(labels, named, **own)] == [
        "label",
        "intensity_median-DAPI",
        "intensity_median-GFP",
    ]


def test_only_what_is_asked_for_is_computed(launches):
    vc.measure(np.eye(9, dtype=int), properties=["area"], device="cpu")
    assert not [each for each in launches if "formula" in each.kernel.name]


def test_an_unknown_property_lists_the_known_ones():
    for name in "girth", "intensity_p101":
        with pytest.raises(ValueError, match=r"none of label, .*solidity"):
            vc.measure([1], [1], properties=[name])


def test_a_stream_says_what_its_runs_need(tmp_path):
    np.save(tmp_path / "a.npy", np.indices((1500, 1500)).sum(0).astype("i4") % 2 * 5)
    with pytest.raises(ValueError, match="needs at least"):
        vc.measure(vc.open(tmp_path / "a.npy"), properties=["solidity"], memory="8MB")
