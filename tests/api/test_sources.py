"""What `vc.lazy` can be told of an array, and lengths in physical units."""

import numpy as np
import pytest
import tifffile
from cases import pixels
from checks import assert_same_bits

import vicinal as vc
from vicinal._cli import main

STACK = pixels(np.random.default_rng(0), (2, 6, 20, 30), "u2")
SCAN = vc.lazy(STACK, axes="czyx", spacing=(2, 0.5, 0.25), units="um")


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_an_array_gets_what_a_file_would_have():
    assert_same_bits(vc.erode(SCAN, 2), vc.erode(STACK, 2, axes=(1, 2, 3)))
    assert_same_bits(vc.erode(SCAN, (2, 3), axes="xz"), vc.erode(STACK, (2, 3), axes=(3, 1)))
    vc.lazy(STACK // 2, like=SCAN).save("a.ome.tif")
    image = vc.open("a.ome.tif")
    assert (image.axis_names, image.spacing) == (tuple("czyx"), (None, 2, 0.5, 0.25))
    assert image.units == (None, "µm", "µm", "µm")
    assert_same_bits(image.sel(c=1, z=slice(2, 4)), STACK[1, 2:4] // 2)


def test_lengths_are_in_the_unit_of_the_spacing():
    expected = vc.gaussian(STACK, (0.5, 2, 4), axes=(1, 2, 3))
    for spacing in (SCAN.spacing, (2, 0.5, 0.25)):
        assert_same_bits(vc.gaussian(SCAN, 1, spacing=spacing), expected)
    assert_same_bits(vc.ball(2, spacing=SCAN.spacing), vc.ball((1, 4, 8)))
    assert_same_bits(vc.disk(2, spacing=SCAN.spacing), vc.disk((4, 8)))


def test_the_command_takes_a_unit(capsys):
    SCAN.save("a.ome.tif")
    assert (
        main(["apply", "a.ome.tif", "b.tif", "gaussian:500nm", "erode:disk=0.5um", "--axes=yx"])
        == 0
    )
    soft = vc.gaussian(STACK, (1, 2), axes=(2, 3))
    assert_same_bits(tifffile.imread("b.tif"), vc.erode(soft, vc.disk((1, 2)), axes=(2, 3)))
    assert main(["apply", "a.ome.tif", "c.tif", "gaussian:1um", "erode:disk=0.5um"]) == 0
    soft = vc.gaussian(SCAN, 1, spacing=SCAN.spacing)
    assert_same_bits(tifffile.imread("c.tif"), vc.erode(soft, vc.disk((1, 2))))
    assert not capsys.readouterr().err
    np.save("d.npy", STACK[0, 0])
    assert main(["apply", "d.npy", "e.tif", "gaussian:1um"]) == 1
    assert "needs the size of a pixel" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"axes": "zyx"}, "a different letter of tzcyxs for each axis"),
        ({"axes": "zzyx"}, "a different letter"),
        ({"axes": (0, 1)}, "one string of letters"),
        ({"axes": "czyx", "spacing": (1, 2)}, "spacing must have one value"),
        ({"spacing": -1}, "spacing must be above 0"),
        ({"units": "um"}, "spacing is unknown"),
        ({"like": STACK}, "like must be a lazy image"),
        ({"like": SCAN[0]}, "like has the shape"),
    ],
)
def test_refusals(keywords, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        vc.lazy(STACK, **keywords)
