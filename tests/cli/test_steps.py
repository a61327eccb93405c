"""The steps that find objects, and those that resample."""

import numpy as np
import pytest
import scenes
from checks import assert_same_bits

import vicinal as vc
from vicinal._api.catalogue import OBJECTS, RESAMPLINGS, TONES
from vicinal._cli import main
from vicinal._cli.grammar import GRAMMARS

IMAGE = (scenes.smooth((6, 50, 70), (1, 3, 3)) * 3000).astype(np.uint16)
MASK = vc.threshold_otsu(IMAGE) < IMAGE


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, image in {
        "in": IMAGE,
        "mask": MASK,
        "seeds": vc.label(vc.local_minima(IMAGE)),
    }.items():
        vc.lazy(image, axes="zyx", spacing=(1, 0.5, 0.5), units="um").save(f"{name}.zarr")


def test_every_function_is_a_step():
    assert OBJECTS.keys() | RESAMPLINGS.keys() | TONES.keys() <= GRAMMARS.keys()


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (
            "in threshold:otsu fill_holes remove_small_objects:50",
            lambda: vc.remove_small_objects(vc.fill_holes(MASK), 50),
        ),
        (
            "in resize:25x35,interpolation=area",
            lambda: vc.resize(IMAGE, (6, 25, 35), interpolation="area"),
        ),
        ("in resize:pixel_size=isotropic", lambda: vc.resize(IMAGE, (12, 50, 70))),
        ("in resize:pixel_size=1000nm", lambda: vc.resize(IMAGE, (6, 25, 35))),
        ("in block_reduce:2,how=max", lambda: vc.block_reduce(IMAGE, 2, "max")),
        ("in rotate:30,expand=true", lambda: vc.rotate(IMAGE, 30, expand=True, axes=(1, 2))),
        ("in shift:1x-0.25um", lambda: vc.shift(IMAGE, (0, 2, -0.5))),
        (
            "in resize:scale=0.5 resample_like:mask.zarr",
            lambda: vc.resize(vc.resize(IMAGE, scale=0.5), IMAGE.shape),
        ),
        ("in threshold:Li", lambda: vc.threshold_li(IMAGE) < IMAGE),
        (
            "mask label:connectivity=3,mode=wrap",
            lambda: vc.label(MASK, connectivity=3, mode="wrap"),
        ),
        ("mask split:h=2", lambda: vc.split_objects(MASK, 2, (2, 1, 1))),
        ("mask split:h=0.25um", lambda: vc.split_objects(MASK, 0.5, (2, 1, 1))),
        (
            "mask distance_transform:signed=true",
            lambda: vc.distance_transform(MASK, spacing=(2, 1, 1), signed=True),
        ),
        (
            "seeds expand_labels:2um clear_border",
            lambda: vc.clear_border(vc.expand_labels(vc.open("seeds.zarr"), 4, spacing=(2, 1, 1))),
        ),
        ("in hysteresis:1500,high=1600", lambda: vc.hysteresis(IMAGE, 1500, 1600)),
        ("in local_maxima:h=20", lambda: vc.local_maxima(IMAGE, h=20)),
        ("in watershed:seeds.zarr", lambda: vc.watershed(IMAGE, vc.open("seeds.zarr"))),
        ("in erode:3 reconstruct:in.zarr", lambda: vc.reconstruct(vc.erode(IMAGE, 3), IMAGE)),
    ],
)
def test_a_step_is_its_function(steps, expected):
    source, *steps = steps.split()
    assert main(["apply", f"{source}.zarr", "out.zarr", *steps]) == 0
    assert_same_bits(vc.open("out.zarr"), expected())


def test_each_plane_has_its_own_threshold_and_labels():
    assert (
        main(
            [
                "apply",
                "in.zarr",
                "out.zarr",
                "threshold:otsu",
                "label",
                "--dtype",
                "uint8",
                "--axes=yx",
            ]
        )
        == 0
    )
    expected = [vc.label(plane > vc.threshold_otsu(plane), dtype="u1") for plane in IMAGE]
    assert_same_bits(vc.open("out.zarr"), expected)


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("threshold:huang", "one of li, otsu, triangle, yen"),
        ("label:return_count=true", "cannot take"),
        ("remove_small_objects", "needs one argument"),
        ("watershed:nothing.tif", "nothing.tif"),
        ("expand_labels:2s", "a length in s"),
    ],
)
def test_a_bad_step_is_named(step, cause, capsys):
    assert main(["apply", "in.zarr", "out.zarr", step, "--axes", "zyx"]) == 1
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("options", [[], ["--spacing", "1x0.5x0.5"]])
def test_measure_resamples_the_image_with_the_labels(options):
    steps = ["resize:pixel_size=isotropic", "threshold:1500", "label"]
    assert main(["measure", "in.zarr", "t.csv", *steps, *options]) == 0
    fine = vc.resize(IMAGE, (12, 50, 70))
    expected = vc.measure(vc.label(fine > 1500), fine, spacing=0.5)
    table = np.genfromtxt("t.csv", delimiter=",", names=True, encoding="utf-8-sig")
    for name in "area", "intensity_mean":
        np.testing.assert_allclose(table[name], expected[name])
