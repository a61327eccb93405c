"""Lazy images give the bits of the eager calls, however they are fused."""

import functools
import pickle

import numpy as np
import pytest
from cases import pixels
from checks import assert_same_bits
from harness import library

import vicinal as vc


def edges(image):
    soft = vc.gaussian(image, 1, axes=(0, 1))
    down, across = (vc.sobel(soft, axis, axes=(0, 1)) for axis in (0, 1))
    return np.sqrt(down * down + across * across) > 90


@pytest.mark.parametrize(("shape", "dtype"), [((70, 140), "f4"), ((33, 21, 3), "u1")])
def test_edges(device, shape, dtype, rng):
    image = pixels(rng, shape, dtype)
    assert 0.1 < edges(image).mean() < 0.9
    assert_same_bits(edges(vc.lazy(image)).compute(device), edges(image))


def test_a_shared_branch_is_computed_once_and_arithmetic_has_no_pass():
    text = edges(vc.lazy(np.empty((99, 99), "f4"))).explain("cpu")
    assert (text.count(" 9×9"), text.count("pass ")) == (1, 3)
    assert "sqrt, greater -> bool" in text


def test_on_a_gpu_both_sobels_share_a_pass(accelerator):
    text = edges(vc.lazy(np.empty((99, 99), "f4"))).explain(accelerator, source=True)
    assert text.count("\npass ") == 2
    assert "void separable_1x3x3_float32_to_uint8(" in text


def test_a_chain_that_is_written_again_reads_its_own_images(rng):
    a, b = (pixels(rng, (9, 20), "i4") for _ in range(2))
    for x, y in ((a, b), (b, a), (a, a)):
        assert_same_bits((vc.erode(vc.lazy(x), 3) - y).compute(), vc.erode(x, 3) - y)
    x, y = vc.lazy(a), vc.lazy(b)
    assert_same_bits((x * y - x).compute(), a * b - a)
    assert_same_bits((x * y - y).compute(), a * b - b)


def test_weights_are_taken_as_they_were_at_the_call(rng):
    image, weights = pixels(rng, (9, 20), "f4"), np.ones((3, 3), "f4")
    lazy, expected = vc.correlate(vc.lazy(image), weights), vc.correlate(image, weights)
    weights[1] = 5
    assert_same_bits(lazy.compute(), expected)


def test_a_long_chain_computes_and_pickles():
    image = np.arange(50, dtype=np.int32)
    lazy = functools.reduce(
        lambda x, i: x * 3 + 1 if i % 50 else vc.dilate(+x, 2), range(500), vc.lazy(image)
    )
    eager = functools.reduce(
        lambda x, i: x * 3 + 1 if i % 50 else vc.dilate(x, 2), range(500), image
    )
    assert_same_bits(pickle.loads(pickle.dumps(lazy)).compute(), eager)
    with pytest.raises(ValueError, match="1,000 steps"):
        lazy + 1


def test_a_sum_of_many_images(rng):
    images = [pixels(rng, (5, 30), "f4") for _ in range(70)]
    assert_same_bits(sum(map(vc.lazy, images)).compute(), sum(images))


def test_empty_images():
    lazy = vc.erode(vc.lazy(np.ones((4, 5), "u1")), 3)[:0]
    assert vc.gaussian(lazy, 1).compute().shape == (0, 5)
    assert vc.integral(lazy, pad=True).compute().tolist() == [[0] * 6]


def test_rect_sums(rng):
    image, starts, stops = pixels(rng, (30, 2, 40), "u1"), [[0, 3], [7, 7]], [[40, 9], [8, 30]]
    sums = vc.rect_sums(
        vc.integral(vc.lazy(image), pad=True, axes=(0, 2)), starts, stops, axes=(2, 0)
    )
    assert sums.compute().tolist() == [
        image[3:9].sum((0, 2)).tolist(),
        image[7:, :, 7].sum(0).tolist(),
    ]


def test_a_device_that_a_filter_names_is_used():
    lazy = vc.erode(vc.lazy(np.ones(9)), 3, device="opencl:99") + 1
    with pytest.raises(vc.DeviceError, match="opencl:99"):
        lazy.compute()
    assert lazy.compute("cpu").tolist() == [2] * 9
    with pytest.raises(ValueError, match="one device"):
        vc.erode(lazy, 3, device="cpu")


def test_the_result_returns_to_where_the_input_was(accelerator, rng):
    image = pixels(rng, (20, 30), "u1")
    held = vc.to_device(image, accelerator)
    for memory in (None, "1MB"):
        result = vc.erode(vc.lazy(held), 3)[::-1].compute("cpu", memory)
        assert result.device == held.device
        assert_same_bits(result, vc.erode(image, 3)[::-1])
    with pytest.raises(ValueError, match="move one"):
        (vc.lazy(held) + vc.to_device(image, "cpu")).compute()


def _tensor(image, place):
    return library("torch").tensor(image, device=place)


def _jax(image, place):
    jax = library("jax")
    return jax.device_put(image, jax.devices(place)[0])


@pytest.mark.parametrize("make", [_tensor, _jax])
def test_what_goes_in_comes_out(make, rng):
    image = pixels(rng, (40, 50), "f4")
    array = make(image, "cpu")
    result = edges(vc.lazy(array) + image).compute()
    assert type(result) is type(array)
    assert_same_bits(result, edges(2 * image))


@pytest.mark.parametrize("make", [_tensor, _jax, lambda image, _: library("cupy").asarray(image)])
@pytest.mark.parametrize("memory", [None, "200kB"])
def test_what_goes_in_on_cuda_comes_out_there(make, memory, cuda, rng):
    image = pixels(rng, (400, 500), "f4")
    array = make(image, "cuda")
    result = edges(vc.lazy(array) + image + make(-image, "cuda")).compute(memory=memory)
    assert (type(result), result.device) == (type(array), array.device)
    assert_same_bits(vc.to_device(result, "cpu"), edges(image))


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda x: vc.erode(x, 3, out=np.ones((4, 5))), TypeError, "out cannot"),
        (lambda x: vc.erode(x, 0), ValueError, "footprint"),
        (lambda x: vc.erode(x, 3, device="gpu"), ValueError, "device must be"),
        (lambda x: x.compute(memory="lots"), ValueError, "memory must be"),
        (lambda x: x.compute(memory=-1), ValueError, "memory must be"),
        (lambda x: x.compute(memory=[1]), TypeError, "memory must be"),
        (lambda x: vc.lazy(np.ones(3, complex)), TypeError, "complex"),
    ],
)
def test_refusals(call, error, cause):
    with pytest.raises(error, match=cause):
        call(vc.lazy(np.ones((4, 5))))
