"""Compiled functions, and several results computed together."""

import functools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cases import pixels
from checks import assert_same_bits
from harness import library

import vicinal as vc


def _edges(image, level=20):
    soft = vc.gaussian(image, 0.5)
    return soft, abs(vc.sobel(soft, 0)) > level


def _assert_all_same(results, expected):
    assert type(results) is tuple
    for result, each in zip(results, expected, strict=True):
        assert_same_bits(result, each)


def _counting(function, calls):
    @functools.wraps(function)
    def counted(*arguments, **keywords):
        calls.append(arguments)
        return function(*arguments, **keywords)

    return counted


@pytest.fixture
def image(rng):
    return pixels(rng, (30, 48), np.float32)


def test_it_has_the_bits_of_the_calls_one_by_one(device, image):
    compiled, held = vc.jit(_edges), vc.to_device(image, device)
    results = compiled(held)
    assert {each.device for each in results} == {held.device}
    _assert_all_same(results, _edges(image))
    _assert_all_same(vc.jit(device=device)(_edges)(image), _edges(image))
    out = tuple(vc.to_device(np.zeros_like(each), device) for each in _edges(image))
    assert all(a is b for a, b in zip(compiled(held, out=out), out, strict=True))
    _assert_all_same(out, _edges(image))


def test_it_is_traced_once_for_each_form_and_value(image):
    compiled = vc.jit(_counting(_edges, calls := []))
    forms = [(image,), (image[1:],), (image.astype("f8"),), (image, 5), (image, 5.5)]
    for pixels_, *level in forms * 3:
        _assert_all_same(compiled(-pixels_, *level), _edges(-pixels_, *level))
    compiled(image, out=(image.copy(), image > 0))
    assert len(calls) == len(forms)
    assert all(type(arguments[0]) is vc.LazyImage for arguments in calls)


def test_several_arrays_by_place_and_by_name(image):
    compiled = vc.jit(lambda a, unused, *, b, k: vc.erode(a, 3) - k * b)
    for row in (image[0], image[1]):
        assert_same_bits(compiled(image, image, k=2, b=row), vc.erode(image, 3) - 2 * row)


def test_an_array_that_serves_as_weights_is_read_at_each_call(image, rng):
    compiled = vc.jit(_counting(lambda x, w: vc.correlate(x, w) + 1, calls := []))
    for weights in [*rng.normal(size=(2, 3, 3))] * 2:
        assert_same_bits(compiled(image, weights), vc.correlate(image, weights) + 1)
    assert len(calls) == 2


def test_an_image_from_outside_is_read_at_each_call(image, tmp_path):
    dark = np.ones_like(image)
    np.save(tmp_path / "flat.npy", 2 * dark)
    compiled = vc.jit(lambda x: (x - dark) / vc.open(tmp_path / "flat.npy"))
    assert_same_bits(compiled(image), (image - 1) / 2)
    dark += 1
    assert_same_bits(compiled(image, out=np.empty_like(image)), (image - 2) / 2)


def test_results_may_be_inputs_repeats_crops_and_single_pixels(device, image):
    def function(x):
        twice = x + x
        return x, twice, twice, twice[3:9, ::2], twice[4, 5], x[:0]

    _assert_all_same(vc.jit(function)(vc.to_device(image, device)), function(image))


def test_out_may_be_an_input(device, image):
    held, mask = vc.to_device(image, device), vc.to_device(image > 0, device)
    _assert_all_same(vc.jit(_edges)(held, out=(held, mask)), _edges(image))


def test_an_integral_and_its_box_sums_are_one_program(device, rng):
    image, start, stop = pixels(rng, (20, 30, 2), np.uint8), [[0, 3], [5, 0]], [[20, 9], [6, 30]]

    @vc.jit
    def means(x):
        table = vc.integral(x, pad=True, channel_axis=-1)
        return vc.rect_sums(table, start, stop, channel_axis=-1) >> 1

    expected = [
        image[a:c, b:d].sum((0, 1), np.uint32) for (a, b), (c, d) in zip(start, stop, strict=True)
    ]
    assert_same_bits(means(vc.to_device(image, device)), np.array(expected) >> 1)


@vc.jit
def _opened(image):
    return vc.opening(image, 3)


def test_it_nests_pickles_and_serves_threads(image):
    outer, expected = vc.jit(lambda x: x - _opened(x)), image - vc.opening(image, 3)
    with ThreadPoolExecutor(4) as pool:
        for scale, result in enumerate(pool.map(lambda n: outer(image * 2**n), range(12))):
            assert_same_bits(result, expected * 2**scale)
    assert pickle.loads(pickle.dumps(_opened)) is _opened


def test_lazy_images_and_dask_arrays_stay_so(image):
    lazy = vc.jit(_edges)(vc.lazy(image))
    assert [type(each) for each in lazy] == [vc.LazyImage] * 2
    _assert_all_same(vc.compute(*lazy), _edges(image))
    da = library("dask.array")
    _assert_all_same(da.compute(*vc.jit(_edges)(da.from_array(image, 16))), _edges(image))


def test_a_tensor_of_torch_gives_tensors(image):
    torch = library("torch")
    results = vc.jit(_edges)(torch.from_numpy(image))
    assert [type(each) for each in results] == [torch.Tensor] * 2
    _assert_all_same(results, _edges(image))


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x if x[0, 0] > 0 else -x, TypeError, "vicinal.where"),
        (lambda x: x * np.asarray(x).max(), TypeError, "vicinal.where"),
        (lambda x: x.compute(), TypeError, "no pixels while"),
        (lambda x: vc.erode(x, x[:3, :3]), TypeError, "no pixels while"),
        (lambda x: 3, TypeError, "must return an image"),
        (lambda x: (), TypeError, "must return an image"),
        (lambda x: vc.jit(lambda y: x + y)(np.ones(48)), TypeError, "pass it in"),
        (lambda x: vc.erode(x, 0), ValueError, "footprint"),
    ],
)
def test_a_function_that_cannot_be_compiled(image, function, error, message):
    with pytest.raises(error, match=message):
        vc.jit(function)(image)


def test_a_bad_call_writes_nothing(image):
    compiled, out, mask = vc.jit(_edges), np.zeros_like(image), np.zeros(image.shape, bool)
    for wrong, message in [
        (out, "tuple of 2"),
        ((out, out), "result is bool"),
        ((out[1:], mask), "of the shape"),
        ((out, np.broadcast_to(False, mask.shape)), "read-only"),
    ]:
        with pytest.raises(ValueError, match=message):
            compiled(image, out=wrong)
    assert not out.any()
    with pytest.raises(TypeError, match="needs an array"):
        compiled(3)


def test_compute_does_shared_work_once(launches, image):
    _assert_all_same(vc.compute(*_edges(vc.lazy(image)), device="cpu"), _edges(image))
    assert [launch.kernel.name for launch in launches[:2]] == [
        "separable_float32_to_float32",
        "separable_float32_to_uint8",
    ]
    launches.clear()
    vc.compute(*_edges(vc.lazy(image[1:])), device="cpu")
    assert len(launches) == 2


def test_compute_streams_results_of_several_shapes(each_device, rng, tmp_path):
    def function(x):
        soft, mask = _edges(x)
        return mask, vc.integral(mask, pad=True), soft, soft[::2]

    np.save(tmp_path / "in.npy", image := pixels(rng, (300, 200), np.float32))
    results = function(vc.open(tmp_path / "in.npy"))
    _assert_all_same(vc.compute(*results, device=each_device, memory="300kB"), function(image))


def test_compute_gives_dask_arrays_that_share_their_tasks(image):
    da = library("dask.array")
    results = vc.compute(*_edges(vc.lazy(da.from_array(image, 16))))
    _assert_all_same(da.compute(*results), _edges(image))
    ours = [{name for name in each.dask.layers if name.startswith("vicinal")} for each in results]
    assert ours[0] == ours[1]
    assert len(ours[0]) == 1


def test_a_loop_over_frames_notices_every_change(device, image):
    """Calls that are alike take a shortcut, and none of the others may."""
    compiled = vc.jit(lambda a, b=1: vc.erode(a, 3) - b)
    frames = vc.to_device(np.stack([image, -image, 0 * image, 0 * image]), device)
    first, second, out = frames[0], frames[1], frames[2]
    for _ in range(3):
        for a, b in [(first, second), (second, first), (first[::-1], second), (first, second[0])]:
            assert compiled(a, b, out=out) is out
            assert_same_bits(out, vc.erode(np.asarray(a), 3) - np.asarray(b))
        assert_same_bits(compiled(first, out=out), vc.erode(image, 3) - 1)
        assert_same_bits(compiled(first, 2.0, out=out), vc.erode(image, 3) - 2)
        assert_same_bits(compiled(first, b=second, out=out), vc.erode(image, 3) + image)
    held, other = (vc.to_device(image, device) for _ in "ab")
    compiled(held, out=other)
    assert_same_bits(compiled(held, out=held), other)
