"""Each method, asked for by its name, runs and gives the reference's result."""

import numpy as np
import pytest
from cases import check_call, pixels
from checks import assert_same_bits

import vicinal as vc

_SMALL, _BINOMIAL = np.random.default_rng(0).normal(size=(3, 3)), np.full((3, 3), 1 / 16)


@pytest.mark.parametrize(
    ("method", "name", "dtype", "window"),
    [
        ("fixed point", "correlate", np.uint8, _BINOMIAL),
        ("register blocks", "correlate", np.uint8, _BINOMIAL),
        ("network", "median", np.uint8, (3, 3)),
        ("bisection", "median", np.uint8, (3, 3)),
        ("histogram", "median", np.uint8, (3, 3)),
        ("histogram", "median", np.float64, (3, 3)),
        ("columns", "median", np.uint8, (3, 3)),
        ("packed bits", "erode", bool, (2, 2)),
        ("unrolled", "erode", np.uint8, (9, 21)),
        ("unrolled", "box_sum", np.uint8, (9, 21)),
        ("unrolled", "box_sum", np.float32, (21, 37)),
        ("unrolled", "dilate", np.int16, np.eye(5, dtype=bool)),
        ("disks", "erode", np.float32, vc.disk(5)),
        ("disks", "dilate", np.uint8, np.pad(vc.diamond(2), ((0, 6), (1, 0)))),
    ],
)
def test_on_the_cpu(tune, launches, rng, method, name, dtype, window):
    tune(methods={method})
    check_call("cpu", name, pixels(rng, (20, 48), dtype), window)
    assert launches[0].method == method


@pytest.mark.parametrize(
    ("method", "name", "window"),
    [
        ("direct", "correlate", _SMALL),
        ("unrolled", "correlate", _SMALL),
        ("register blocks", "correlate", _SMALL),
        ("rows in a tile", "gaussian", (1, 1)),
        ("strips", "gaussian", (1, 1)),
        ("single outputs", "correlate", _SMALL),
        ("tables", "erode", (1, 17)),
        ("lines", "erode", (1, 17)),
        ("bisection", "median", (3, 3)),
        ("histogram", "median", (3, 3)),
        ("sorted tile", "median", (3, 3)),
    ],
)
@pytest.mark.thorough
def test_on_a_gpu(accelerator, tune, launches, rng, method, name, window):
    tune(methods={method})
    check_call(accelerator, name, pixels(rng, (20, 48), np.uint8), window)
    assert launches[0].method == method


@pytest.mark.parametrize(
    "steps",
    [
        lambda x: vc.erode(x, 3),
        lambda x: vc.median(x, 3, mode="constant"),
        lambda x: abs(vc.sobel(x, 0)) + vc.sobel(x, 1),
        lambda x: x * x + 1,
    ],
)
def test_a_frame_of_floats_skips_the_tile(accelerator, launches, rng, steps):
    chain = steps(vc.lazy(vc.to_device(pixels(rng, (513, 1024), np.float32), accelerator)))
    result = chain.compute()
    assert {launch.method for launch in launches} == {"direct"}
    assert_same_bits(result, chain.compute("cpu"))


def test_a_method_that_does_not_apply_is_passed_over(tune, launches, rng):
    tune(methods={"columns"})
    check_call("cpu", "median", pixels(rng, (20, 48), np.float32), (3, 3))
    assert launches[0].method == "network"


def test_the_cheapest_is_taken(launches):
    for side, dtype in ((5, np.uint8), (41, np.uint8), (41, np.float32)):
        vc.median(vc.lazy(np.zeros((60, 60), dtype)), side).explain("cpu")
    assert [launch.method for launch in launches] == ["network", "columns", "histogram"]


@pytest.mark.parametrize("method", ["tiles", "direct"])
def test_a_fold_on_a_gpu(accelerator, tune, launches, rng, method):
    image = pixels(rng, (40, 70), np.uint8)
    tune(methods={method})
    result = vc.bilateral(image, 1.5, 30, device=accelerator)
    assert launches[0].method == method
    assert_same_bits(result, vc.bilateral(image, 1.5, 30, device="cpu"))
