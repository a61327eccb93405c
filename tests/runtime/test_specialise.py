"""New values and new sizes are bound to an earlier plan. The fuzzer checks their launches."""

import numpy as np
import pytest
from cases import pixels
from checks import assert_same_bits
from harness import library
from recorder import GPU, Recorder
from scipy import ndimage

import vicinal as vc
from vicinal._planner import planner
from vicinal._runtime.cache import CACHE


@pytest.fixture
def plans(monkeypatch):
    """The plans that are made from here on to be run."""
    made, plan = [], planner.plan
    CACHE.clear()
    monkeypatch.setattr(planner, "plan", lambda *a: made.append(plan(*a)) or made[-1])
    return made


@pytest.fixture(params=[None, GPU], ids=["cpu", "gpu"])
def recorder(request, install):
    return install(Recorder(request.param))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, v, **k: vc.gaussian(x, 2 + v / 10, **k),
        lambda x, v, **k: vc.unsharp(x, 2 + v / 10, v, **k),
        lambda x, v, **k: vc.difference_of_gaussians(x, (1 + v / 10, 2), 3 + v / 10, **k),
        lambda x, v, **k: vc.convolve(x, np.arange(1, 16).reshape(3, 5) * v, **k),
        lambda x, v, **k: vc.separable(x, [[v, 1, 3], [1 / v, 2]], **k),
        lambda x, v, **k: vc.sauvola(x, 3, k=v, r=9 * v, **k),
        lambda x, v, **k: (vc.gaussian(vc.lazy(x), 2 + v / 10) * v > 9 * v).compute(**k),
        lambda x, v, **k: vc.erode(vc.lazy(x), 3, heights=np.eye(3) * v).compute(**k),
    ],
)
def test_new_values_need_no_plan(recorder, plans, rng, dtype, call):
    image = pixels(rng, (40, 64), dtype)
    for value in rng.uniform(0.1, 0.9, 10).tolist():
        call(image, value, device=recorder)
    assert len(plans) == 1


@pytest.mark.parametrize(
    ("filter", "argument"),
    [(vc.gaussian, 1.5), (vc.erode, 3), (vc.opening, 5), (vc.box_mean, 7), (vc.median, 3)],
)
def test_new_shapes_need_few_plans(recorder, plans, rng, filter, argument):
    for shape in rng.integers(65, 128, (200, 2)):
        filter(vc.to_device(np.zeros(shape, np.float32), recorder), argument)
    assert len(plans) <= 12


@pytest.mark.parametrize("mode", ["reflect", "wrap", "constant"])
@pytest.mark.parametrize("ndim", [2, 3])
def test_a_replay_moves_the_margins_with_the_shape(device, plans, rng, ndim, mode):
    weights, shapes = rng.integers(1, 9, (3,) * ndim), rng.integers(17, 21, (30, ndim))
    for shape in shapes:
        image = pixels(rng, tuple(shape), np.int16)
        result = vc.correlate(vc.to_device(image, device), weights, mode=mode, dtype=np.int32)
        assert_same_bits(result, ndimage.correlate(image, weights, np.int32, mode))
    assert len(plans) < len(shapes) / 2


def test_a_replay_checks_its_values_as_a_first_call_does(plans):
    image = np.ones((9, 9), np.float32)
    vc.gaussian(image, 1.0), vc.correlate(image, np.full((3, 3), 0.5))
    for sigma, message in [(-1.0, "negative"), (np.nan, "finite"), (1e9, "spans over")]:
        with pytest.raises(ValueError, match=message):
            vc.gaussian(image, sigma)
    for weight, message in [(np.inf, "finite"), (1e39, "overflow")]:
        with pytest.raises(ValueError, match=message):
            vc.correlate(image, np.full((3, 3), weight))
    assert len(plans) == 2


def test_a_weight_that_becomes_zero_leaves_the_window(device):
    image, weights = np.float32([1, np.nan, 1, 1]), np.array([0.5, 0.5, 0.5])
    assert np.isnan(vc.correlate(image, weights, device=device)).tolist() == [1, 1, 1, 0]
    weights[0] = 0
    assert np.isnan(vc.correlate(image, weights, device=device)).tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("call", "reference", "size", "height", "rows"),
    [
        (vc.opening, ndimage.grey_opening, 5, 4000, np.s_[:]),
        (vc.erode, ndimage.grey_erosion, 3, 12000, np.s_[1::4]),
        (vc.erode, ndimage.grey_erosion, 3, 12000, np.s_[1::7]),
    ],
    ids=["every row", "every fourth", "every seventh"],
)
def test_the_blocks_of_a_stream_share_plans(
    call, reference, size, height, rows, plans, rng, tmp_path
):
    image = pixels(rng, (height, 300), np.uint8)
    np.save(tmp_path / "in.npy", image)
    lazy = call(vc.open(tmp_path / "in.npy"), size)[rows]
    assert_same_bits(lazy.compute("cpu", "250kB"), reference(image, size)[rows])
    made = len(plans)
    blocks = int(lazy.explain("cpu", memory="250kB").split("blocks")[1].split()[0])
    assert made <= 9 < blocks // 3


def test_the_tasks_of_dask_share_plans(plans, rng):
    image = pixels(rng, (200, 200), np.uint8)
    result = vc.opening(library("dask.array").from_array(image, 20), 5, device="cpu")
    assert_same_bits(result.compute(scheduler="sync"), ndimage.grey_opening(image, 5))
    assert len(plans) == 9  # the corners, the edges, and the rest


def test_explain_prints_the_executable_that_then_runs(plans, rng):
    lazy = vc.median(vc.gaussian(vc.lazy(pixels(rng, (30, 40), np.float32)), 1), 3)
    text = lazy.explain("cpu")
    lazy.compute("cpu")
    (plan,) = plans
    assert all(f"by {each.method}: {each.kernel.name}" in text for each in plan.tiles[0])
    assert "halo     5×5" in text
