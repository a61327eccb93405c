"""Gradients and transformations in PyTorch, on the CPU and on CUDA."""

import itertools

import numpy as np
import pytest
from families import LINEAR, family, image, in_every_mode
from harness import library, python

import vicinal as vc

PLANE = {"axes": (-2, -1)}
_imports_inductor = pytest.mark.filterwarnings("ignore:.*is deprecated")  # which warns of itself


@pytest.fixture
def torch():
    module = library("torch")
    module.manual_seed(0)
    return module


@pytest.fixture(params=["cpu", "cuda"])
def put(request, torch):
    """Gives a tensor that requires a gradient."""
    if request.param == "cuda":
        request.getfixturevalue("cuda")
    return lambda a, **own: torch.tensor(a, device=request.param, requires_grad=True, **own)


def _with_gradients(torch, function, tensors):
    result = function(*tensors)
    return result, *torch.autograd.grad(result.square().sum(), tensors)


@in_every_mode
def test_gradcheck(torch, put, name, mode):
    function, arrays = family(name, mode)
    assert torch.autograd.gradcheck(
        function, [*map(put, arrays)], fast_mode=True, atol=1e-7, rtol=1e-5
    )


@pytest.mark.parametrize("name", LINEAR)
@pytest.mark.parametrize("mode", ["nearest", "mirror"])
def test_second_derivatives(torch, put, name, mode):
    function, arrays = family(name, mode)
    assert torch.autograd.gradgradcheck(function, [*map(put, arrays)], fast_mode=True)


@pytest.mark.parametrize("pad", [False, True])
def test_integrals_and_their_boxes(torch, put, pad):
    def function(x):
        table = vc.integral(x, pad=pad, axes=(2, 1))
        return table, vc.rect_sums(
            table, [[0, 1], [1, 1], [0, 1]], [[3, 2], [4, 3], [3, 2]], axes=(2, 1)
        )

    assert torch.autograd.gradcheck(function, [put(image())])
    assert torch.autograd.gradgradcheck(function, [put(image())], fast_mode=True)


@in_every_mode
def test_opcheck(torch, put, monkeypatch, name, mode):
    from vicinal._interop import torch_autograd

    (function, arrays), calls, apply = family(name, mode), [], torch_autograd._apply
    with monkeypatch.context() as patch:
        patch.setattr(torch_autograd, "_apply", lambda *own: calls.append(own) or apply(*own))
        function(*map(put, arrays))
    operator, tensors = calls[-1]
    tensors = [each.detach().requires_grad_(each.requires_grad) for each in tensors]
    report = torch.library.opcheck(
        torch.ops.vicinal.apply, (torch_autograd.name_of(operator), tensors)
    )
    assert {*report.values()} == {"SUCCESS"}


@_imports_inductor  # where there is a GPU
@in_every_mode
def test_compile_gives_the_eager_bits(torch, put, name, mode):
    torch.compiler.reset()
    function, arrays = family(name, mode)
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    found, expected = (_with_gradients(torch, f, [*map(put, arrays)]) for f in (compiled, function))
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@_imports_inductor
def test_inductor_with_new_shapes_and_values(torch, put):
    disk, mask = vc.disk(1), np.random.default_rng(0).random((4, 5)) < 0.9

    def function(x, sigma):
        soft = vc.gaussian(x * 2, sigma, dtype=np.float32, **PLANE)
        return vc.erode(soft, disk, mask=mask, fill=True, **PLANE) + vc.median(
            soft, vc.disk(2), **PLANE
        )

    compiled = torch.compile(function, fullgraph=True)
    for count, sigma in ((2, 1.0), (1, 1.5)):
        x = put(image()[:count])
        found, expected = (
            _with_gradients(torch, lambda x, f=f, s=sigma: f(x, s), [x])
            for f in (compiled, function)
        )
        torch.testing.assert_close(found, expected)
    disk[0, 0] = True
    with pytest.raises(RuntimeError, match="has changed since it was compiled in"):
        compiled(x, sigma)


@in_every_mode
def test_vmap_gives_each_sample_its_own_gradients(torch, put, name, mode):
    function, (first, *variables) = family(name, mode)
    images, variables = put(np.stack([first, first[::-1] ** 2, 1 - first])), [*map(put, variables)]
    indices = tuple(range(1 + len(variables)))
    each = torch.func.grad(lambda *arrays: function(*arrays).square().sum(), indices)
    found = torch.vmap(each, (0, *[None] * len(variables)))(images, *variables)
    expected = [_with_gradients(torch, function, [x, *variables])[1:] for x in images]
    torch.testing.assert_close(found, tuple(map(torch.stack, zip(*expected, strict=True))))


def test_vmap_over_weights_and_in_a_nest(torch, put):
    x, weights = (
        put(image()[0]).detach(),
        put(np.random.default_rng(0).random((2, 3, 3, 3))).detach(),
    )
    found = torch.vmap(torch.vmap(lambda w: vc.correlate(x, w), 1))(weights)
    for i, j in np.ndindex(2, 3):
        assert torch.equal(found[i, j], vc.correlate(x, weights[i, :, j]))


def test_autocast_keeps_the_type_of_each_input(torch, put):
    x, sigma = put(np.random.default_rng(0).random((2, 3, 8, 8), np.float32)), put(np.float32(1))
    convolution = torch.nn.Conv2d(3, 3, 1).to(x.device)
    with torch.autocast(x.device.type, torch.bfloat16):
        result = vc.gaussian(convolution(x), sigma, **PLANE)
    assert result.dtype == torch.bfloat16
    found = torch.autograd.grad(result.float().square().sum(), [x, sigma])
    expected = _with_gradients(
        torch, lambda x, s: vc.gaussian(convolution(x), s, **PLANE), [x, sigma]
    )
    torch.testing.assert_close(found, expected[1:], rtol=0.05, atol=0.02)


def test_steps_that_come_again_follow_their_tensors_and_arguments(torch, put, rng):
    layouts = [lambda x: x[1:], lambda x: x[..., 1:], lambda x: x[..., :-1], lambda x: x[1:].mT]
    for _, layout, sigma in itertools.product(range(4), layouts, (1, 1.1)):
        pixels, seed = (layout(put(each)) for each in rng.random((2, 3, 2, 12, 12), np.float32))
        result = vc.gaussian(pixels, sigma, **PLANE)
        (gradient,) = torch.autograd.grad(result, pixels, seed.detach())
        for found, given in (result, pixels), (gradient, seed):  # it is its own adjoint
            expected = vc.gaussian(given.detach().cpu().numpy(), sigma, **PLANE)
            np.testing.assert_allclose(found.detach().cpu(), expected, rtol=1e-5)


@pytest.mark.parametrize("function", [vc.median, vc.erode, vc.box_mean, vc.gaussian])
def test_channels_last(torch, put, function):
    plain = put(np.random.default_rng(0).random((2, 3, 8, 9), np.float32))
    turned = plain.detach().contiguous(memory_format=torch.channels_last).requires_grad_()
    found, expected = (
        _with_gradients(torch, lambda x: function(x, 3, **PLANE), [x]) for x in (turned, plain)
    )
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    assert all(each.is_contiguous(memory_format=torch.channels_last) for each in found)


@pytest.mark.parametrize(
    ("name", "count"),
    [("gaussian", 0), ("box", 0), ("median", 2), ("bilateral", 2), ("long dilation", 2)],
)
def test_a_backward_pass_keeps_at_most_the_input_and_the_result(torch, put, name, count):
    (function, (x,)), kept = family(name), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, lambda t: t):
        function(put(x))
    assert len(kept) == count


def test_lazy_chains_and_captured_parameters(torch, put):
    x, weights = put(image()[0]), put(np.ones((2, 2)))
    compiled = vc.jit(lambda x: abs(vc.correlate(x, vc.lazy(weights) / vc.lazy(weights).sum())))
    ways = [
        lambda x, _: compiled(x),
        lambda x, w: abs(vc.correlate(vc.lazy(x), w / w.sum())).compute(),
        vc.jit(lambda x, w: abs(vc.correlate(x, w / w.sum()))),
    ]
    expected = _with_gradients(torch, lambda x, w: vc.correlate(x, w / w.sum()), [x, weights])
    for way in ways:
        torch.testing.assert_close(_with_gradients(torch, way, [x, weights]), expected)


def test_a_sigma_without_a_radius_sets_its_own_window(torch, put):
    x = put(image()).detach()
    for value in (0.4, 2.0, 0.4):
        result = vc.gaussian(x, sigma := put(np.float64(value)), **PLANE)
        torch.testing.assert_close(result, vc.gaussian(x, value, **PLANE))
        assert torch.autograd.grad(result.std(), sigma)[0] < 0


def test_results_that_are_not_floats_and_empty_images(torch, put):
    assert not vc.canny(put(image()[0]), 1, 0.1, 0.2).requires_grad
    assert not vc.gaussian(put(image()[0]), 1, dtype=np.uint8).requires_grad
    vc.median(empty := put(np.zeros((0, 4))), 3).sum().backward()
    assert empty.grad is None


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: vc.reconstruct(x - 0.1, x), "reconstruct has no gradient"),
        (lambda x: vc.lazy(x).percentile(30).compute(), "percentile has no gradient"),
        (vc.jit(lambda x: x - vc.threshold_otsu(x)), "threshold_otsu has no gradient"),
        (vc.jit(lambda x: vc.distance_transform(x > 0.5)), "only through comparisons"),
    ],
)
def test_a_gradient_that_does_not_exist_is_an_error(put, function, message):
    result = function(put(image()[0]))
    with pytest.raises(TypeError, match=message):
        result.sum().backward()


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")  # PyTorch calls it itself
def test_other_requests_that_cannot_be_met(torch, put):
    x, number = put(image()[0]), put(np.float64(0.2))
    (slope,) = torch.autograd.grad(vc.median(x, 3).square().sum(), x, create_graph=True)
    with pytest.raises(TypeError, match="no second derivative"):
        slope.sum().backward()
    with pytest.raises(TypeError, match="out cannot be given"):
        vc.erode(x, 3, out=torch.empty_like(x))
    with pytest.raises(ValueError, match="requires a gradient, but has none"):
        vc.sauvola(x, 3, k=number)
    with pytest.raises(ValueError, match="eps requires a gradient"):
        vc.guided(x, x, 3, number)
    with (
        torch.autograd.forward_ad.dual_level(),
        pytest.raises(TypeError, match="reverse mode only"),
    ):
        vc.erode(torch.autograd.forward_ad.make_dual(x.detach(), x.detach()), 3)


def test_a_cuda_graph_replays_a_training_step(torch, cuda):
    x, sigmas = (
        torch.rand(shape, device="cuda", requires_grad=True)
        for shape in ((4, 3, 40, 50), (4, 1, 1, 1))
    )

    def step():
        soft = vc.gaussian(vc.median(x, 3, **PLANE), sigmas + 0.5, radius=4, **PLANE)
        return torch.autograd.grad(vc.erode(soft, 5, **PLANE).square().sum(), [x, sigmas])

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(graph, stream=stream):
        found = step()
    for _ in range(2):
        x.data.uniform_(), sigmas.data.uniform_()
        graph.replay()
        torch.testing.assert_close(found, step(), rtol=0, atol=0)


def test_sigmas_on_a_gpu_are_not_waited_for(torch, cuda):
    x, sigmas = torch.rand(4, 3, 40, 50, device="cuda"), torch.rand(4, 1, 1, 1, device="cuda")
    for is_warm in (False, True):
        torch.cuda._sleep(10**9 * is_warm)
        vc.gaussian(x, sigmas * 2, radius=3, **PLANE)
    assert not torch.cuda.current_stream().query()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_data_loader_workers(torch, tmp_path, method):
    (tmp_path / "photos.py").write_text(
        """
import torch, vicinal as vc
from vicinal.torch import RandomGaussianBlur

class Photos(torch.utils.data.Dataset):
    blur = RandomGaussianBlur((1, 1))

    def __len__(self):
        return 4

    def __getitem__(self, index):
        image = torch.arange(3 * 200 * 300.0).reshape(3, 200, 300).sin() * index
        return self.blur(vc.median(image, 3, channel_axis=0))
"""
    )
    script = f"""
        import sys, torch
        sys.path.insert(0, {str(tmp_path)!r})
        from photos import Photos
        expected = torch.stack([Photos()[i] for i in range(4)])  # our threads exist before a fork
        workers = dict(num_workers=2, multiprocessing_context={method!r})
        loader = torch.utils.data.DataLoader(Photos(), 2, **workers)
        print(torch.equal(torch.cat([*loader]), expected))
    """
    assert python(script).strip() == "True"


def test_importing_vicinal_imports_no_framework():
    assert python("import sys; print({'torch', 'jax'} & {*sys.modules})").strip() == "set()"


@pytest.mark.filterwarnings("ignore:.*is deprecated")
def test_a_recorder_gets_the_filter_or_an_error(torch):
    def blur(x):
        return vc.gaussian(x, 1) * 2 + vc.fill_holes(x)

    first, second = torch.rand(2, 9, 11)
    blur(first)
    recorded = library("torch.fx.experimental.proxy_tensor").make_fx(blur)(first)
    assert torch.equal(recorded(second), blur(second))
    with pytest.raises(TypeError, match=r"torch\.jit\.trace cannot record"):
        torch.jit.trace(blur, first)
