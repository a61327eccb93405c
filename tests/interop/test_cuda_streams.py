"""On CUDA, a filter takes its turn in the caller's stream, and the host does not wait for it.

Loading a kernel waits for the whole device, which hides any fault in a test's first round.
"""

import numpy as np
import pytest
from harness import library

import vicinal as vc

_SHAPE, _ROUNDS = (1024, 1024), range(1, 6)
_SLOW = 400_000_000  # cycles of the GPU: far longer than the host takes to queue a filter

pytestmark = pytest.mark.usefixtures("cuda")


def _is_warm(level):
    return level > 2


def _filtered(image):
    """Several launches, with tables and a workspace between them. A flat image keeps its level."""
    return vc.opening(image, 41)


def test_pytorch():
    torch = library("torch")
    side = torch.cuda.Stream()
    for level in _ROUNDS:
        with torch.cuda.stream(side):
            image = torch.zeros(_SHAPE, device="cuda")
            torch.cuda._sleep(_SLOW)
            image += level
            before = torch.cuda.memory_allocated()
            result = _filtered(image)
            assert torch.cuda.memory_allocated() - before == result.nbytes
            del image
            successor = torch.full(_SHAPE, -1.0, device="cuda")  # takes the input's memory
            doubled = 2 * result
            assert not (_is_warm(level) and side.query())
            assert (doubled == 2 * level).all()
            assert (successor == -1).all()
            del result


def _sleeper(cupy):
    source = f"long long start = clock64(); while (clock64() - start < {_SLOW}) {{}}"
    kernel = cupy.RawKernel(f'extern "C" __global__ void spin() {{ {source} }}', "spin")
    return lambda: kernel((1,), (1,), ())


def test_cupy():
    cupy = library("cupy")
    side = cupy.cuda.Stream(non_blocking=True)
    sleep = _sleeper(cupy)
    pool = cupy.get_default_memory_pool()
    for level in _ROUNDS:
        with side:
            image = cupy.zeros(_SHAPE, np.float32)
            sleep()
            image += level
            before = pool.used_bytes()
            result = _filtered(image)
            assert pool.used_bytes() - before == result.nbytes
            del image
            successor = cupy.full(_SHAPE, -1, np.float32)
            doubled = 2 * result
            assert not (_is_warm(level) and side.done)
            assert (doubled == 2 * level).all()
            assert (successor == -1).all()
            del result


def test_new_weights_do_not_wait_for_the_stream(rng):
    torch = library("torch")
    image = torch.ones(_SHAPE, device="cuda")
    for level in _ROUNDS:
        weights = rng.integers(1, 9, (9, 9))
        torch.cuda._sleep(_SLOW)
        result = vc.correlate(image, weights)
        assert not (_is_warm(level) and torch.cuda.current_stream().query())
        assert (result == weights.sum()).all()


def test_jax():
    jax, cupy = library("jax"), library("cupy")
    matrix, sleep = jax.numpy.zeros((4096, 4096)), _sleeper(cupy)
    ours = cupy.cuda.Stream.from_external(_Protocol(vc.to_device(0, "cuda")._stream.handle))

    @jax.jit
    def slowly(matrix, level):
        for _ in range(40):
            matrix = matrix @ matrix
        return matrix[:1024, :1024] + level

    for level in _ROUNDS:
        image = slowly(matrix, level)
        with ours:  # so that JAX is ready to reuse the input long before the filter has read it
            sleep()
        result = _filtered(image)
        del image
        successors = [jax.numpy.full(_SHAPE, -1.0) for _ in range(4)]
        doubled = 2 * result
        assert not (_is_warm(level) and ours.done)
        assert (doubled == 2 * level).all()
        assert all((successor == -1).all() for successor in successors)


class _Protocol:
    def __init__(self, handle):
        self.__cuda_stream__ = lambda: (0, handle)


def test_an_export_waits_for_our_work_and_outlives_the_consumers():
    torch = library("torch")
    side = torch.cuda.Stream()
    for level in _ROUNDS:
        held, other = (vc.to_device(np.full(_SHAPE, n, np.float32), "cuda") for n in (level, -1))
        with torch.cuda.stream(torch.cuda.ExternalStream(held._stream.handle)):
            torch.cuda._sleep(_SLOW // 4)
        with torch.cuda.stream(side):
            tensor = torch.from_dlpack(_filtered(held))
            early = tensor.clone()
            torch.cuda._sleep(_SLOW)
            late = tensor.clone()
            del tensor
            successors = [_filtered(other) for _ in range(4)]
            assert not (_is_warm(level) and side.query())
            assert (early == level).all()
            assert (late == level).all()
            assert (np.asarray(successors[-1]) == -1).all()
