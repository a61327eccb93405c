"""A CUDA graph captures our launches, and keeps their kernels and weights alive."""

import gc
import time
import weakref

import numpy as np
import pytest
from cases import pixels
from checks import assert_same_bits
from harness import library

import vicinal as vc
from vicinal._compiler.build import build
from vicinal._runtime.cache import CACHE, MOST_ENTRIES

pytestmark = pytest.mark.usefixtures("cuda")

_WEIGHTS = np.random.default_rng(0).normal(size=(15, 15))  # too many to go as arguments


def _work(image):
    """Weights and tables in memory of their own, and workspaces between the launches."""
    filtered = vc.correlate(image, _WEIGHTS)
    return filtered, vc.opening(filtered, 41) > 0


def _forget_and_overwrite(rng):
    CACHE.clear()
    build.cache_clear()
    gc.collect()
    other = vc.to_device(np.ones((64, 64), np.float32), "cuda")
    for _ in range(300):
        vc.correlate(other, rng.normal(size=_WEIGHTS.shape)).synchronize()


@pytest.mark.parametrize("is_warm", [True, False])
@pytest.mark.parametrize("function", [vc.jit(_work), _work], ids=["jit", "eager"])
def test_a_graph_of_torch_outlives_our_caches(rng, function, is_warm):
    torch = library("torch")
    image, graph = torch.zeros((200, 300), device="cuda"), torch.cuda.CUDAGraph()
    _forget_and_overwrite(rng)
    if is_warm:
        function(image)
    with torch.cuda.graph(graph):
        results = function(image)
    for _ in range(2):
        _forget_and_overwrite(rng)
        image.copy_(torch.from_numpy(values := pixels(rng, image.shape, np.float32)))
        graph.replay()
        for result, expected in zip(results, _work(values), strict=True):
            assert_same_bits(result.cpu(), expected)


def test_a_graph_of_cupy_with_out_survives_evictions_during_its_capture(rng):
    cupy = library("cupy")
    values, stream = pixels(rng, (64, 64), np.float32), cupy.cuda.Stream(non_blocking=True)
    image, out = cupy.asarray(values), cupy.zeros((64, 64), np.float32)
    for _ in range(MOST_ENTRIES):
        vc.correlate(image, rng.normal(size=_WEIGHTS.shape), out=out)
    compiled = vc.jit(lambda x: vc.correlate(x, _WEIGHTS) * 2)
    cupy.cuda.Device().synchronize()
    with stream:
        stream.begin_capture()
        compiled(image, out=out)
        graph = stream.end_capture()
    _forget_and_overwrite(rng)
    graph.launch(stream)
    stream.synchronize()
    assert_same_bits(out.get(), vc.correlate(values, _WEIGHTS) * 2)


def test_weights_go_when_their_graph_does(rng):
    torch = library("torch")
    image, graph = torch.zeros((64, 64), device="cuda"), torch.cuda.CUDAGraph()
    CACHE.clear()
    with torch.cuda.graph(graph):
        vc.correlate(image, _WEIGHTS)
    (captured,) = (weakref.ref(e.executable) for e in CACHE.values() if hasattr(e, "executable"))
    _forget_and_overwrite(rng)
    assert captured()
    del graph
    torch.cuda.synchronize()
    deadline = time.monotonic() + 20  # the driver tells us from a thread of its own
    while captured() and time.monotonic() < deadline:
        _forget_and_overwrite(rng)
    assert not captured()


def test_a_graph_takes_labels_but_not_a_watershed(rng):
    torch = library("torch")
    masks = rng.random((2, 70, 90)) < 0.5
    held, graph = torch.from_numpy(masks[0]).cuda(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        labels = vc.label(vc.fill_holes(held))
        with pytest.raises(vc.DeviceError, match="outside the capture"):
            vc.watershed(held, labels)
    held.copy_(torch.from_numpy(masks[1]))
    graph.replay()
    assert_same_bits(labels.cpu(), vc.label(vc.fill_holes(masks[1])))
