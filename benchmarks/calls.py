"""What a call costs when the image is small: warm, and with a new sigma, weights or shape."""

import argparse
import functools
import itertools
import statistics
import time

import libraries
import numpy as np
from measure import heading, line
from scipy import ndimage

import vicinal as vc
from vicinal import ndimage as drop_in
from vicinal import opencv

_CALLS, _ROUNDS = 200, 9  # no call of any round is like an earlier one

_rng = np.random.default_rng(0)


def _image(shape, dtype=np.float32):
    return (255 * _rng.random(shape)).astype(dtype)


def _work(side, dtype=np.float32):
    """Each row's title, our filter and SciPy's, and the image and argument of every call."""
    count, image, weights = _CALLS * (_ROUNDS + 1), _image((side, side), dtype), _rng.random((3, 3))
    sides = range(side - 23, side + 24)
    shapes = _rng.permutation([*itertools.product(sides, sides)])[:count]
    images = [_image(shape, dtype) for shape in shapes]
    blur, weigh = (vc.gaussian, ndimage.gaussian_filter), (vc.correlate, ndimage.correlate)
    erode, sigmas = (vc.erode, ndimage.minimum_filter), _rng.uniform(0.5, 2, count).tolist()
    slope = vc.gradient_magnitude, ndimage.gaussian_gradient_magnitude
    curvature = vc.laplacian_of_gaussian, ndimage.gaussian_laplace
    return {
        "new sigma, 0.5 to 2": (*blur, [(image, s) for s in sigmas]),
        "new sigma, gradient magnitude": (*slope, [(image, s) for s in sigmas]),
        "new sigma, Laplacian": (*curvature, [(image, s) for s in sigmas]),
        "new sigma, under jit": (vc.jit(vc.gaussian), blur[1], [(image, s) for s in sigmas]),
        "new sigma, drop-in": (drop_in.gaussian_filter, blur[1], [(image, s) for s in sigmas]),
        "new weights, 3×3": (*weigh, [(image, w / 9) for w in _rng.random((count, 3, 3))]),
        "new weights, 7×7": (*weigh, [(image, w / 49) for w in _rng.random((count, 7, 7))]),
        "new weights, 15×15": (*weigh, [(image, w / 225) for w in _rng.random((count, 15, 15))]),
        "new shape, Gaussian": (*blur, [(each, 1.5) for each in images]),
        "new shape, correlate 3×3": (*weigh, [(each, weights / 9) for each in images]),
        "new shape, erode 3×3": (*erode, [(each, 3) for each in images]),
    }


def _microseconds(*contenders, wait=lambda: None):
    """The median round of each filter with its calls, in turns. The first round compiles."""
    times = [[] for _ in contenders]
    for first in range(0, _CALLS * (_ROUNDS + 1), _CALLS):
        for own, (filter, calls) in zip(times, contenders, strict=True):
            batch, start = calls[first : first + _CALLS], time.perf_counter()
            for image, argument in batch:
                filter(image, argument)
            own.append(1e6 * (time.perf_counter() - start) / _CALLS)
            wait()
    return [statistics.median(own[1:]) for own in times]


def _repeated(call):
    return [call] * (_CALLS * (_ROUNDS + 1))


def cpu():
    heading(["Call", "Image"], ["Vicinal, µs", "SciPy, µs", "Ratio"])
    for title, ours, theirs, argument in [
        ("warm, erode 3×3", vc.erode, ndimage.minimum_filter, 3),
        ("warm, box mean 3", vc.box_mean, ndimage.uniform_filter, 3),
        ("warm, correlate 3×3", vc.correlate, ndimage.correlate, _rng.random((3, 3))),
        ("warm, Gaussian", vc.gaussian, ndimage.gaussian_filter, 1.5),
        ("warm, median 3×3", vc.median, ndimage.median_filter, 3),
    ]:
        calls = _repeated((_image((32, 32)), argument))
        times = _microseconds((ours, calls), (theirs, calls))
        line(title, "32² float32", *times, times[0] / times[1])
    for dtype in (np.float32, np.uint8):
        for title, (ours, theirs, calls) in _work(64, dtype).items():
            times = _microseconds((ours, calls), (theirs, calls))
            line(title, f"64² {dtype.__name__}", *times, times[0] / times[1])


def beside_opencv():
    import cv2

    heading(["Call on about 640×480 bytes"], ["Vicinal, µs", "OpenCV, µs", "Ratio"])
    count, frame = _CALLS * (_ROUNDS + 1), _image((480, 640), np.uint8)
    shapes = _rng.permutation([*itertools.product(range(457, 504), range(617, 664))])[:count]
    pool = _image(504 * 664, np.uint8)
    frames = [(pool[: h * w].reshape(h, w), 1.5) for h, w in shapes]
    values = [(frame, each) for each in _rng.uniform(0.5, 2, count).tolist()]
    for title, call, calls in [
        ("new level, threshold", lambda cv, x, v: cv.threshold(x, 100 * v, 255, 0), values),
        ("new sigma, GaussianBlur", lambda cv, x, v: cv.GaussianBlur(x, (9, 9), v), values),
        ("new shape, GaussianBlur", lambda cv, x, v: cv.GaussianBlur(x, (9, 9), v), frames),
        ("new shape, medianBlur", lambda cv, x, v: cv.medianBlur(x, 5), frames),
    ]:
        times = _microseconds(*((functools.partial(call, cv), calls) for cv in (opencv, cv2)))
        line(title, *times, times[0] / times[1])


def gpu():
    """The host's time alone: the GPU keeps up, so its queue never fills."""
    cupy, torch = libraries.CuPy(), libraries.PyTorch()
    kinds = {"CuPy array": cupy.put, "Tensor": torch.put}
    kinds["DeviceArray"] = functools.partial(vc.to_device, device="cuda")
    wait = cupy.cupy.cuda.Device().synchronize
    heading(["Call on 64², µs: warm / new / ratio"], kinds)
    for title, (ours, _, calls) in _work(64).items():
        cells = []
        for put in kinds.values():
            held = {id(image): put(image) for image in {id(i): i for i, _ in calls}.values()}
            own = [(held[id(image)], argument) for image, argument in calls]
            warm, new = _microseconds((ours, _repeated(own[0])), (ours, own), wait=wait)
            cells.append([warm, new, new / warm])
        line(title, *cells)
    print()
    heading(["Warm erosion of 32², µs"], ["CuPy's own", *kinds])
    image, compiled = _image((32, 32)), vc.jit(vc.erode)
    (theirs,) = _microseconds(
        (cupy.ndimage.minimum_filter, _repeated((cupy.put(image), 3))), wait=wait
    )
    for title, filter in (("eager", vc.erode), ("jit", compiled)):
        for has_out in (False, True):
            contenders = [
                (
                    functools.partial(filter, out=put(image)) if has_out else filter,
                    _repeated((put(image), 3)),
                )
                for put in kinds.values()
            ]
            line(title + ", with out" * has_out, theirs, *_microseconds(*contenders, wait=wait))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("where", choices=["cpu", "opencv", "gpu"])
    {"cpu": cpu, "opencv": beside_opencv, "gpu": gpu}[parser.parse_args().where]()
