"""Gradients and transformations in JAX, on the CPU and on CUDA."""

import numpy as np
import pytest
from checks import assert_same_bits
from families import LINEAR, family, image, in_every_mode
from harness import library, python
from numpy.testing import assert_allclose

import vicinal as vc


@pytest.fixture(params=["cpu", "cuda"])
def jax(request):
    module = library("jax")
    if request.param == "cuda":
        request.getfixturevalue("cuda")
    with module.enable_x64(True), module.default_device(module.devices(request.param)[0]):
        yield module


def _check_grads(jax, function, arrays, order):
    def of_arrays(*given):
        return function(*map(jax.numpy.asarray, given))

    library("jax.test_util").check_grads(of_arrays, arrays, order, ["rev"], 1e-5, 1e-5, 1e-6)


@in_every_mode
def test_check_grads(jax, name, mode):
    function, arrays = family(name, mode)
    _check_grads(jax, jax.jit(function), arrays, 1)


@pytest.mark.parametrize("name", LINEAR)
def test_second_derivatives(jax, name):
    function, arrays = family(name, "nearest")
    _check_grads(jax, jax.jit(function), arrays, 2)


@in_every_mode
def test_jit_of_vmap_of_grad_is_the_plain_gradient_of_each(jax, name, mode):
    function, (first, *variables) = family(name, mode)
    images = jax.numpy.stack([first, first[::-1] ** 2, 1 - first])
    variables = [*map(jax.numpy.asarray, variables)]
    each = jax.grad(lambda *a: (function(*a) ** 2).sum(), tuple(range(1 + len(variables))))
    found = jax.jit(jax.vmap(each, (0, *[None] * len(variables))))(images, *variables)
    for index, x in enumerate(images):
        for batch, expected in zip(found, each(x, *variables), strict=True):
            assert_allclose(batch[index], expected, 1e-9, 1e-12)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "uint8"])
def test_jit_and_nested_vmap_keep_the_bits(jax, dtype):
    batch = jax.numpy.asarray(np.random.default_rng(0).random((2, 20, 3, 30)) * 99, dtype)
    mask = np.random.default_rng(1).random((20, 30)) < 0.8
    found = jax.jit(jax.vmap(jax.vmap(lambda x: vc.median(x, 3, mask=mask), 1, 1)))(batch)
    assert_same_bits(found, vc.median(np.asarray(batch), 3, mask=mask[:, None], axes=(1, 3)))


def test_it_is_one_call_of_the_ffi_and_no_callback(jax):
    text = (
        jax.jit(jax.grad(lambda x: vc.gaussian(x, 1).sum())).lower(image()[0]).compile().as_text()
    )
    assert text.count('custom_call_target="vicinal"') == 1
    assert "callback" not in text.replace("no_callback", "")


def test_a_sigma_needs_a_radius_where_it_has_no_value_yet(jax):
    def spread(sigma):
        return vc.gaussian(jax.numpy.asarray(image()[0]), sigma).std()

    assert jax.grad(spread)(1.0) < 0
    with pytest.raises(ValueError, match="sigma needs radius="):
        jax.jit(spread)(1.0)


def test_requests_that_cannot_be_met(jax):
    x = jax.numpy.asarray(image()[0], "float32")
    with pytest.raises(TypeError, match="reconstruct has no gradient"):
        jax.grad(lambda x: vc.reconstruct(x - 0.1, x).sum())(x)
    with pytest.raises(TypeError, match="footprint is being traced"):
        jax.jit(vc.erode)(x, x > 0.5)
    with jax.enable_x64(False), pytest.raises(TypeError, match="JAX has no float64"):
        jax.jit(lambda x: vc.erode(x, 3, dtype=float))(x)


def test_a_failure_in_the_handler_reaches_the_caller(jax, monkeypatch):
    from vicinal._interop.operators import Operator

    def fail(*_):
        raise vc.DeviceError("no room")

    monkeypatch.setattr(Operator, "executable", fail)
    with pytest.raises(Exception, match="DeviceError: no room"):
        jax.jit(lambda x: vc.dilate(x, (1, 4)))(image()[0]).block_until_ready()


def test_a_weight_behind_a_filter_has_its_whole_gradient_over_a_mesh():
    library("jax")
    script = """
import jax
from jax.sharding import PartitionSpec as P
images = jax.numpy.repeat(jax.numpy.array([[1.0], [1.5]]), 4, axis=1)
mesh = jax.sharding.Mesh(jax.devices("cpu"), ["batch"])
for loss in (
    lambda w, x: (w * vc.box_mean(x, 3, axes=1)).sum(),
    lambda w, x: vc.box_mean(w * x, 3, axes=1).sum(),
    lambda w, x: vc.correlate(x, w[None], axes=1).sum(),
):
    total = lambda w, x: jax.lax.psum(loss(w, x), "batch")
    sharded = jax.shard_map(total, mesh=mesh, in_specs=(P(), P("batch")), out_specs=P())
    inside = jax.shard_map(jax.grad(loss), mesh=mesh, in_specs=(P(), P("batch")), out_specs=P())
    print(round(jax.jit(jax.grad(sharded))(2.0, images)), round(jax.jit(inside)(2.0, images)))
"""
    assert python(script, JAX_NUM_CPU_DEVICES="2", JAX_PLATFORMS="cpu").split() == ["10"] * 6
