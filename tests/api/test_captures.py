"""What a compiled function captures is followed, and its numbers are bound at the call."""

import dataclasses
import math
import types

import numpy as np
import pytest
from checks import assert_same_bits
from harness import library

import vicinal as vc
from vicinal._api.traced import Traced
from vicinal._runtime.cache import CACHE

IMAGE = np.random.default_rng(0).random((200, 210)).astype("f4")
LEVEL = 0.5


@pytest.fixture
def traces(monkeypatch):
    made, trace = [], Traced.__init__
    monkeypatch.setattr(Traced, "__init__", lambda *a, **k: made.append(1) or trace(*a, **k))
    return made


def _steps(x, sigma, level, gain):
    soft = vc.gradient_magnitude(vc.gaussian(x, sigma), (sigma, sigma / 1.01)) * gain**2
    return vc.remove_small_objects(soft > np.sqrt(level), int(gain > 0) * 3), soft


def test_new_numbers_trace_nothing(traces):
    compiled = vc.jit(_steps)
    calls = [(1.0 + i / 100, np.float32(i / 999), 2 + i) for i in range(1, 6)]
    results = [compiled(IMAGE, *each) for each in calls]
    assert len(traces) == 1
    for each, result in zip(calls, results, strict=True):
        for ours, theirs in zip(result, _steps(IMAGE, *each), strict=True):
            assert_same_bits(ours, theirs)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: x * 2 if k > 2 else x - 1,
        lambda x, k: x * math.sqrt(k),
        lambda x, k: x[: k + 1] + len([0] * k),
        lambda x, k: x * (2 if isinstance(k, int) else 3),
        lambda x, k: x + {1: 5, 2: 6, 3: 7}[k],
        lambda x, k: x + float(f"{k}.5") + (k << 1),
        lambda x, k: x**k + np.arange(k).sum().item(),
        lambda x, k: vc.erode(x, k) + np.array([k, k], "f4").mean(),
    ],
)
def test_any_use_of_a_number_is_right(function):
    compiled = vc.jit(function)
    for k in 1, 3, 2, 1:
        np.testing.assert_allclose(compiled(IMAGE, k), function(IMAGE, k), 1e-6)


def test_a_whole_number_settles_the_type():
    compiled, image = vc.jit(lambda x, k: (x * k, x > k)), np.uint8([3, 200])
    for k in 1, 2, 300, -1:
        product, mask = compiled(image, k)
        assert (product.tolist(), mask.tolist()) == ([3 * k, 200 * k], [k < 3, k < 200])


@pytest.mark.parametrize(
    "function",
    [
        lambda s: vc.gradient_magnitude(IMAGE, 1 + s),
        lambda s: vc.hessian_eigenvalues(IMAGE, 1 + s),
        lambda s: vc.structure_tensor_eigenvalues(IMAGE, 1 + s, 2 + s),
        lambda s: vc.canny(IMAGE, 1 + s, s, 1 + s),
        lambda s: vc.frangi(IMAGE, [1 + s], beta=1 + s, gamma=1 + s),
        lambda s: vc.guided(IMAGE, IMAGE, 3, s),
        lambda s: vc.hysteresis(IMAGE, s, 0.9 + s),
        lambda s: vc.local_maxima(IMAGE, h=s),
        lambda s: vc.split_objects(IMAGE > 0.2, s),
        lambda s: vc.expand_labels(np.eye(9, dtype="i4"), 100 * s),
        lambda s: vc.remove_small_holes(IMAGE > 0.5, 100 * s),
        lambda s: vc.gaussian(IMAGE, 1 + s, mask=IMAGE > 0.1),
        lambda s: library("vicinal.ndimage").gaussian_filter(IMAGE, 1 + s),
        lambda s: library("vicinal.opencv").GaussianBlur(IMAGE, (5, 5), 1 + s),
        lambda s: library("vicinal.opencv").threshold(IMAGE, s, s, 0)[1],
    ],
)
def test_our_own_functions_bind_their_numbers(function, traces):
    function(0.01), traces.clear()
    replayed = function(0.04)
    assert not traces
    CACHE.clear()
    assert_same_bits(replayed, function(0.04))


def test_our_own_functions_take_new_shapes(traces):
    blur = library("vicinal.opencv").GaussianBlur
    for side in 100, 101:
        blur(IMAGE[:side].copy(), (5, 5), 1)
    traces.clear()
    assert_same_bits(blur(IMAGE[:150].copy(), (5, 5), 1)[:99], blur(IMAGE, (5, 5), 1)[:99])
    assert not traces


def _above(x):
    return x > LEVEL


def test_a_global_of_a_helper_is_followed(monkeypatch):
    compiled = vc.jit(lambda x: _above(x))
    compiled(IMAGE)
    monkeypatch.setitem(globals(), "LEVEL", 0.9)
    assert_same_bits(compiled(IMAGE), IMAGE > 0.9)


@dataclasses.dataclass
class _Settings:
    flat: np.ndarray

    def applied(self, x):
        return x / self.flat * self.flat.max()


@pytest.mark.parametrize("rows", [1, 8, 200])
@pytest.mark.parametrize("way", ["closure", "dict", "namespace", "method", "argument", "stencil"])
def test_an_array_that_changes_is_followed(rows, way):
    image, flat = IMAGE[:rows], np.ones_like(IMAGE[:rows])
    table, space, settings = {"flat": flat}, types.SimpleNamespace(flat=flat), _Settings(flat)
    take = vc.jit(lambda x, given: given["own"].applied(x))
    function = {
        "closure": vc.jit(lambda x: x / flat * flat.max()),
        "dict": vc.jit(lambda x: _Settings(table["flat"]).applied(x)),
        "namespace": vc.jit(lambda x: _Settings(space.flat).applied(x)),
        "method": vc.jit(settings.applied),
        "argument": lambda x: take(x, {"own": settings}),
        "stencil": lambda x: vc.stencil(lambda z: z[0, 0])(x / flat) * top(x)[0, 0],
    }[way]
    top = vc.stencil(lambda z: z[0, 0] * 0 + flat.max())
    for value in 2, 4, 4, 8:
        flat[0, 0] = value
        assert_same_bits(function(image), settings.applied(image))


def test_a_log_that_the_function_keeps_is_no_change():
    calls = []
    compiled = vc.jit(lambda x: calls.append(x) or x + 1)
    assert [compiled(IMAGE).shape for _ in range(3)] == [IMAGE.shape] * 3
    assert len(calls) == 1


def test_a_captured_torch_parameter_trains():
    torch = library("torch")
    gain, image = torch.nn.Parameter(torch.ones(())), torch.ones(4, 5)
    compiled = vc.jit(lambda x: vc.box_sum(x, 3) * (gain * 2))
    with torch.no_grad():
        compiled(image)
    compiled(image).sum().backward()
    assert gain.grad == 2 * 9 * 20


def test_a_keyword_is_no_string():
    compiled = vc.jit(lambda x, k=0, name="", z=0: x * k + z)
    assert compiled(np.ones(1), 1, "z") == 1 != compiled(np.ones(1) * 2, z=1) - 1


def test_keywords_mark_a_plain_array_for_one_call():
    def steps(a):
        soft = vc.box_mean(a, 3, nodata=-9)
        return soft == -9, vc.erode(soft, 3), vc.label(a > 0, mask=a < 4) + 1

    image = np.float32([1, 2, -9, 4, 5, 6])
    for ours, theirs in zip(vc.jit(steps)(image), steps(image), strict=True):
        assert_same_bits(ours, theirs)


def test_a_stencils_number_has_its_type():
    halved = vc.stencil(lambda z, k: z[0] // k if isinstance(k, int) else z[0] / k)
    assert (halved(np.float32([5]), 2), halved(np.float32([5]), 2.0)) == (2, 2.5)
