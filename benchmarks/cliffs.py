"""Draws random calls, times each beside the fastest peer, and prints the worst ratios.

Every library gets the same array, allocates its own result, and is timed when warm. A peer that
refuses a case is left out of it. Results are the fuzzer's business, and are not compared here.
"""

import argparse
import contextlib
import importlib
import math
import statistics
import time
from typing import NamedTuple

import numpy as np
from measure import heading, line

import vicinal as vc

_BEHIND = 1.25
_PATIENCE = 0.02  # seconds for which a call is repeated
_SLOW = 3  # seconds, which no compilation explains


class Peers(NamedTuple):
    """The modules of one device. Any but the first two may be None."""

    xp: object
    ndimage: object
    cv: object
    feature: object

    @classmethod
    def of(cls, device):
        if device == "cpu":
            names = "numpy", "scipy.ndimage", "cv2", "skimage.feature"
        else:
            names = "cupy", "cupyx.scipy.ndimage", "", "cucim.skimage.feature"
        return cls(*map(_module, names))

    def wait(self):
        if self.xp is not np:
            self.xp.cuda.Device().synchronize()


def _module(name):
    with contextlib.suppress(ImportError, ValueError):
        return importlib.import_module(name)


def _between(rng, low, high):
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _side(rng, ndim, most):
    """An odd one, of a window with up to `most` cells."""
    return 2 * round(_between(rng, 1, max(most ** (1 / ndim) / 2, 1.01))) + 1


# Each draws a window, and gives its description, Vicinal's call, and those of the peers.


def _gaussian(rng, x, p):
    sigma = round(_between(rng, 0.5, 12), 1)
    size = (2 * int(4 * sigma + 0.5) + 1,) * 2
    peers = {"ndimage": lambda: p.ndimage.gaussian_filter(x, sigma)}
    peers["cv"] = lambda: p.cv.GaussianBlur(x, size, sigma)
    return sigma, lambda **k: vc.gaussian(x, sigma, **k), peers


def _box_mean(rng, x, p):
    n = _side(rng, 1, 150 if x.ndim < 3 else 30)
    peers = {"ndimage": lambda: p.ndimage.uniform_filter(x, n), "cv": lambda: p.cv.blur(x, (n, n))}
    return n, lambda **k: vc.box_mean(x, n, **k), peers


def _erode(rng, x, p):
    n = _side(rng, 1, 150 if x.ndim < 3 else 30)
    peers = {"ndimage": lambda: p.ndimage.minimum_filter(x, n)}
    peers["cv"] = lambda: p.cv.erode(x, np.ones((n, n), np.uint8))
    return n, lambda **k: vc.erode(x, n, **k), peers


def _dilate_sparse(rng, x, p):
    cells = rng.random((_side(rng, x.ndim, 200),) * x.ndim) < rng.uniform(0.2, 0.9)
    cells[tuple(n // 2 for n in cells.shape)] = True
    own = p.xp.asarray(cells)
    peers = {"ndimage": lambda: p.ndimage.maximum_filter(x, footprint=own)}
    peers["cv"] = lambda: p.cv.dilate(x, cells.view(np.uint8))
    return cells.shape, lambda **k: vc.dilate(x, cells, **k), peers


def _median(rng, x, p):
    n = _side(rng, x.ndim, 3000 if x.ndim == 1 or (x.ndim, x.itemsize) == (2, 1) else 130)
    peers = {"cv": lambda: p.cv.medianBlur(x, n)}
    if n**x.ndim <= 130 or (x.ndim == 1 and p.xp is np):  # or it would take minutes
        peers["ndimage"] = lambda: p.ndimage.median_filter(x, n)
    return n, lambda **k: vc.median(x, n, **k), peers


def _correlate(rng, x, p):
    weights = rng.random((_side(rng, x.ndim, 2500),) * x.ndim, np.float32)
    own, method = p.xp.asarray(weights := weights / weights.sum()), "direct"
    peers = {"cv": lambda: p.cv.filter2D(x, -1, weights)}
    if weights.size <= 200 or p.xp is not np:
        peers["ndimage"] = lambda: p.ndimage.correlate(x, own)
    if weights.size > 200 and p.xp is np:  # as OpenCV does, and as `explain` advises
        method = "fft"
    return (weights.shape, method), lambda **k: vc.correlate(x, weights, method=method, **k), peers


def _mask(x):
    return x > x.mean()


def _label(rng, x, p):
    mask = _mask(x)
    peers = {"ndimage": lambda: p.ndimage.label(mask)}
    peers["cv"] = lambda: p.cv.connectedComponents(mask.view(np.uint8), connectivity=4)
    return "", lambda **k: vc.label(mask, connectivity=1, **k), peers


def _distance_transform(rng, x, p):
    mask = _mask(x)
    peers = {"ndimage": lambda: p.ndimage.distance_transform_edt(mask)}
    peers["cv"] = lambda: p.cv.distanceTransform(mask.view(np.uint8), p.cv.DIST_L2, 0)
    return "", lambda **k: vc.distance_transform(mask, **k), peers


def _fill_holes(rng, x, p):
    mask = _mask(x)
    peers = {"ndimage": lambda: p.ndimage.binary_fill_holes(mask)}
    return "", lambda **k: vc.fill_holes(mask, **k), peers


def _gradient_magnitude(rng, x, p):
    sigma = round(_between(rng, 0.7, 5), 1)
    peers = {"ndimage": lambda: p.ndimage.gaussian_gradient_magnitude(x, sigma, np.float32)}
    return sigma, lambda **k: vc.gradient_magnitude(x, sigma, **k), peers


def _canny(rng, x, p):
    peers = {"feature": lambda: p.feature.canny(x, 2, 5, 10)}
    peers["cv"] = lambda: p.cv.Canny(p.cv.GaussianBlur(x, (17, 17), 2), 5, 10, L2gradient=True)
    return 2, lambda **k: vc.canny(x, 2, 5, 10, **k), peers


def _bilateral(rng, x, p):
    radius = int(rng.integers(1, 6))
    peers = {"cv": lambda: p.cv.bilateralFilter(x, 2 * radius + 1, 20, 3)}
    return radius, lambda **k: vc.bilateral(x, 3, 20, radius=radius, **k), peers


_FUNCTIONS = [_gaussian, _box_mean, _erode, _dilate_sparse, _median, _correlate] * 2
_FUNCTIONS += [_label, _distance_transform, _fill_holes, _gradient_magnitude, _canny, _bilateral]
_LAYOUTS = {
    "C": lambda x: x,
    "Fortran": lambda x: x.T.copy().T,
    "strided": lambda x: x.repeat(2, -1)[..., ::2],
    "reversed": lambda x: x[::-1],
}
_CONTENTS = {
    "noise": lambda rng, shape: rng.random(shape, np.float32),
    "smooth": lambda rng, shape: vc.gaussian(
        rng.random(shape, np.float32), 4, axes=range(len(shape))
    ),
    "checkerboard": lambda rng, shape: sum(np.indices(shape, sparse=True)) % 2,
    "specks": lambda rng, shape: rng.random(shape, np.float32) < 0.01,
}


def _shape(rng, pixels):
    ndim, is_thin = rng.choice([1, 2, 2, 2, 2, 3]), rng.random() < 0.25
    shares = rng.dirichlet(np.full(ndim, 0.8 if is_thin else 60))
    return tuple(max(round(pixels**share), 1) for share in shares)


def seconds(call, wait):
    """The least of a few runs. The first two may compile, and so do not use up its patience."""
    best, deadline = math.inf, math.inf
    for turn in range(200):
        start = time.perf_counter()
        call()
        wait()
        best = min(best, (now := time.perf_counter()) - start)
        deadline = now + _PATIENCE if turn == 1 else deadline
        if now > deadline or (turn == 1 and best > _SLOW):
            break
    return best


def _case(seed, device, peers):
    """Its description, Vicinal's time, and the fastest peer's time and name; or else None."""
    rng = np.random.default_rng(seed)
    shape = _shape(rng, _between(rng, 2**12, 2**21 if device == "cpu" else 2**23))
    draw, dtype = rng.choice(_FUNCTIONS), rng.choice(["uint8", "uint16", "float32", "float64"])
    layout, content = rng.choice([*_LAYOUTS], p=[0.7, 0.1, 0.1, 0.1]), rng.choice([*_CONTENTS])
    x = _LAYOUTS[layout](peers.xp.asarray((255 * _CONTENTS[content](rng, shape)).astype(dtype)))
    window, ours, theirs = draw(rng, x, peers)
    times = []
    for name, call in theirs.items():
        if (module := getattr(peers, name)) and (name == "ndimage" or x.ndim == 2):
            with contextlib.suppress(Exception):
                times.append((seconds(call, peers.wait), module.__name__))
    if not times:
        return None
    title = f"{seed}: {draw.__name__[1:]} {window} of {shape} {dtype}, {layout}, {content}"
    keywords = {"device": device} | ({"axes": (0, 1, 2)} if x.ndim == 3 else {})
    return title, seconds(lambda: ours(**keywords), peers.wait), *min(times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", help='"cpu" or "cuda"')
    parser.add_argument("--cases", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0, help="of the first case")
    parser.add_argument("--seconds", type=float, default=math.inf, help="after which to stop")
    parser.add_argument("--worst", type=int, default=15, help="how many to print")
    options, found = parser.parse_args(), []
    peers, seed, start = Peers.of(options.device), options.seed, time.monotonic()
    while len(found) < options.cases and time.monotonic() - start < options.seconds:
        found += filter(None, [_case(seed, options.device, peers)])
        seed += 1
    found.sort(key=lambda case: case[2] / case[1])
    heading(["Case", "Fastest peer"], ["Vicinal, ms", "Peer, ms", "Ratio"])
    for title, ours, theirs, peer in found[: options.worst]:
        line(title, peer, 1000 * ours, 1000 * theirs, ours / theirs)
    ratios = [ours / theirs for _, ours, theirs, _ in found]
    behind, lead = sum(each > _BEHIND for each in ratios), 1 / statistics.geometric_mean(ratios)
    print(f"\n{behind} of {len(found)} cases are behind by over a quarter.")
    print(f"In the geometric mean, Vicinal is {lead:.1f} times as fast as the fastest peer.")
