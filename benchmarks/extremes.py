"""Times large weights, large medians and thin shapes, where a plain method would be slow."""

import argparse
import functools
import importlib

import numpy as np
from cliffs import Peers, seconds
from measure import heading, line

import vicinal as vc

_TURNS = 4  # so that a change in the machine's pace meets all libraries alike
_rng = np.random.default_rng(0)


def _noise(p, shape, dtype="f4"):
    return p.xp.asarray(
        (_rng.random(shape, np.float32) * (255 if dtype == "u1" else 6e4)).astype(dtype)
    )


def _weights(p, device):
    """Each of these gives rows: a title, Vicinal's call, and those of its peers."""
    signal = importlib.import_module("scipy.signal" if p.cv else "cupyx.scipy.signal")
    volume = (128, 256, 256) if p.cv else (256, 512, 512)
    for shape, window in *(((4096, 4096), (n, n)) for n in (31, 63, 127)), (volume, (31, 21, 21)):
        x, weights = _noise(p, shape), _rng.random(window, np.float32)
        peers = [functools.partial(signal.fftconvolve, x, p.xp.asarray(weights), "same")]
        peers += [functools.partial(p.cv.filter2D, x, -1, weights)] if p.cv and x.ndim < 3 else []
        ours = functools.partial(vc.convolve, x, weights, method="fft", device=device)
        yield f"weights of {window} by FFT, {shape}", ours, peers
    if p.cv:
        x, psf = _noise(p, (1024, 1024)), _rng.random((31, 31), np.float32)
        theirs = importlib.import_module("skimage.restoration").richardson_lucy
        ours = functools.partial(vc.richardson_lucy, x, psf, 10, device=device)
        yield "Richardson-Lucy, 10 of 31², 1024²", ours, [functools.partial(theirs, x, psf, 10)]


def _medians(p, device):
    def row(title, x, side, *peers):
        calls = [functools.partial(peer, x, side) for peer in peers]
        return (
            f"median {side}, {title}",
            functools.partial(vc.median, x, side, device=device),
            calls,
        )

    if not p.cv:
        for dtype in "f4", "u2":
            x = _noise(p, (4096, 4096), dtype)
            yield from (row(f"{x.dtype} 4096²", x, side) for side in (7, 9, 15, 31))
        return
    for side in 25, 51, 101, 255:
        yield row("uint8 1000²", _noise(p, (1000, 1000), "u1"), side, p.cv.medianBlur)
    for side in 151, 1001:
        yield row("200,000 float64", _noise(p, 200_000, "f8"), side, p.ndimage.median_filter)
    yield row("uint16 1000², noise", _noise(p, (1000, 1000), "u2"), 15)
    yield row(
        "uint16 1000², checkerboard", (np.indices((1000, 1000)).sum(0) % 2).astype("u2") * 65535, 15
    )


def _thin(p, device):
    shapes = (1000, 1000), (10**6, 1), (333_333, 3), (60_000, 4, 4)
    for x in *(_noise(p, shape) for shape in shapes), _noise(p, (1, 10**6), "u1"):
        peers = [functools.partial(p.ndimage.gaussian_filter, x, 2)]
        peers += (
            [functools.partial(p.cv.GaussianBlur, x, (17, 17), 2)] if p.cv and x.ndim < 3 else []
        )
        ours = functools.partial(vc.gaussian, x, 2, axes=range(x.ndim), device=device)
        yield f"Gaussian of {x.shape} {x.dtype}", ours, peers


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", help='"cpu" or "cuda"')
    modules = Peers.of(device := parser.parse_args().device)
    heading(["Row"], ["Vicinal, ms", "Fastest peer, ms", "Speed-up"])
    for rows in _weights, _medians, _thin:
        for title, ours, peers in rows(modules, device):
            ours()  # in a sweep, the first call runs general kernels
            turns = [
                [seconds(call, modules.wait) for call in (ours, *peers)] for _ in range(_TURNS)
            ]
            own, *others = (1000 * min(times) for times in zip(*turns, strict=True))
            line(title, own, best := min(others, default=None), best and best / own)
