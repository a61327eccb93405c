"""Times a forward and a backward pass beside Kornia and plain PyTorch, with their peak memory."""

import argparse
import functools
import importlib
import re

import numpy as np
import torch
from libraries import Library
from measure import heading, line, milliseconds
from torch.nn import functional

import vicinal as vc
from vicinal._devices import find
from vicinal.torch import ssim

_PLANE = {"axes": (2, 3)}
_SIGMA, _RADIUS, _RANGE = 1.5, 6, 0.1


class Vicinal:
    """Each method takes a batch, another batch and a sigma for each sample."""

    def gaussian(self, x, other, sigmas):
        return vc.gaussian(x, _SIGMA, mode="mirror", **_PLANE)

    def erosion(self, x, other, sigmas):
        return vc.erode(x, 7, **_PLANE)

    def median(self, x, other, sigmas):
        return vc.median(x, 5, **_PLANE)

    def bilateral(self, x, other, sigmas):
        return vc.bilateral(x, 2, _RANGE, radius=4, channel_axis=1, mode="mirror", **_PLANE)

    def ssim(self, x, other, sigmas):
        return ssim(x, other, mode="mirror", reduction="none")

    def sigmas(self, x, other, sigmas):
        return vc.gaussian(x, sigmas, radius=_RADIUS, mode="mirror", **_PLANE)


class Kornia:
    """Its "reflect" is our "mirror". Its median pads with zeros, and its bilateral is a square."""

    def __init__(self):
        self.kornia = importlib.import_module("kornia")

    def gaussian(self, x, other, sigmas):
        return self.kornia.filters.gaussian_blur2d(x, 2 * _RADIUS + 1, (_SIGMA, _SIGMA))

    def erosion(self, x, other, sigmas):
        return self.kornia.morphology.erosion(x, x.new_ones(7, 7))

    def median(self, x, other, sigmas):
        return self.kornia.filters.median_blur(x, 5)

    def bilateral(self, x, other, sigmas):
        return self.kornia.filters.bilateral_blur(x, 9, _RANGE, (2, 2), color_distance_type="l2")

    def ssim(self, x, other, sigmas):
        return self.kornia.metrics.ssim(x, other, 11)

    def sigmas(self, x, other, sigmas):
        return self.kornia.filters.gaussian_blur2d(
            x, 2 * _RADIUS + 1, sigmas.view(-1, 1).expand(-1, 2)
        )


class PyTorch:
    def gaussian(self, x, other, sigmas):
        taps = _taps(x.device).expand(x.shape[1], 1, 1, -1)
        rows = functional.conv2d(
            functional.pad(x, (_RADIUS,) * 4, "reflect"), taps, groups=len(taps)
        )
        return functional.conv2d(rows, taps.mT, groups=len(taps))

    def erosion(self, x, other, sigmas):
        """A dilation, which saves it two negations."""
        return functional.max_pool2d(x, 7, 1, 3)


@functools.cache
def _taps(device):
    bell = torch.exp(-0.5 * (torch.arange(-_RADIUS, _RADIUS + 1, device=device) / _SIGMA) ** 2)
    return bell / bell.sum()


class _Clock(Library):
    def __init__(self, device):
        if device == "cuda":
            self.queue, self.wait = 50, lambda result: torch.cuda.synchronize()


def _peak(step):
    """The bytes that PyTorch's allocator and Vicinal's pool lend at most, added up."""
    driver, cuda = importlib.import_module("cuda.bindings.driver"), find("cuda")
    high = cuda.context.pool, driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_USED_MEM_HIGH
    torch.cuda.synchronize()
    cuda.call(driver.cuMemPoolSetAttribute, *high, driver.cuuint64_t(0))
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    step()
    ours = int(cuda.call(driver.cuMemPoolGetAttribute, *high))
    return torch.cuda.max_memory_allocated() - before + ours


def _step(function, x, seed, *others):
    """Sigmas for each sample are an augmentation, which has no backward pass."""
    if function.__name__ == "sigmas":
        return (function(x.detach(), *others),)
    return (result := function(x, *others)), *torch.autograd.grad(result, x, seed)


def _in_a_graph(function, x, *others):
    """The time of a step that is replayed from a CUDA graph, with no Python in it."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        _step(function, own := x.detach().requires_grad_(), *others)
    with torch.cuda.graph(graph, stream=stream):
        _step(function, own, *others)
    return milliseconds(_Clock("cuda"), graph.replay)


class _Nothing(torch.autograd.Function):
    forward = backward = staticmethod(lambda context, x: torch.empty_like(x))


def _check(row, peer, found, expected):
    """Away from the border, where the two compute the same thing."""
    if row == "bilateral" or (row == "erosion" and isinstance(peer, PyTorch)):
        return
    for own, other in zip(found, expected, strict=True):
        differs = ~torch.isclose(own, other, 1e-2, 2e-3)[..., 8:-8, 8:-8]
        if differs.float().mean() > 1e-4:  # they break ties otherwise
            raise SystemExit(f"{type(peer).__name__} gives another result on {row}")


def main(options):
    shape, is_gpu = (options.batch, 3, 224, 224), options.device == "cuda"
    x, seed, other = (torch.rand(shape, device=options.device) for _ in range(3))
    sigmas = torch.rand(shape[0], 1, 1, 1, device=options.device) + 0.5
    libraries = [Vicinal(), Kornia(), PyTorch()] if options.peers else [Vicinal()]
    heading(
        ["Milliseconds / peak in inputs"],
        [*(type(each).__name__ for each in libraries), "Speed-up", "Vicinal in a CUDA graph"],
    )
    for row in (name for name in vars(Vicinal) if name[0] != "_" and re.search(options.rows, name)):
        cells, expected = [], None
        for library in libraries:
            if not hasattr(library, row):
                cells.append([np.inf])
                continue
            step = functools.partial(
                _step, getattr(library, row), x.requires_grad_(), seed, other, sigmas
            )
            _check(row, library, found := step(), expected := expected or found)
            cells.append([milliseconds(_Clock(options.device), step)])
            if is_gpu:  # the result's gradient counts too
                cells[-1].append(_peak(step) / x.nbytes + (row != "sigmas"))
        best = min((cell[0] for cell in cells[1:]), default=0)
        replayed = is_gpu and _in_a_graph(getattr(libraries[0], row), x, seed, other, sigmas)
        times = (cell if cell[0] < np.inf else None for cell in cells)
        line(row, *times, best / cells[0][0] or None, replayed)
    floor = milliseconds(
        _Clock(options.device), lambda: torch.autograd.grad(_Nothing.apply(x), x, seed)
    )
    print(f"\nAn autograd function that does nothing takes {floor:.3f} ms.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", nargs="?", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--rows", default="", help="a pattern for the rows to time")
    parser.add_argument("--peers", action=argparse.BooleanOptionalAction, default=True)
    main(parser.parse_args())
