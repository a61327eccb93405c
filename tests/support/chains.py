"""Random chains, which run alike on NumPy arrays, lazy images and Dask arrays."""

import functools
import re

import numpy as np
import pytest
from cases import BORDERS, pixels
from reference.arithmetic import as_numpy_would

import vicinal as vc


def _filter(rng, image):
    ndim, mode = image.ndim, str(rng.choice(BORDERS))
    axes = tuple(rng.permutation(ndim)[: rng.integers(1, min(ndim, 3) + 1)].tolist())
    size = tuple(rng.integers(1, 8, len(axes)).tolist())
    mask = rng.random(size) < 0.6
    mask.flat[0] = True
    name, *arguments = [
        ("gaussian", float(rng.uniform(0.3, 1.5))),
        ("sobel", axes[0]),
        ("box_mean", size),
        ("erode", size),
        ("dilate", mask),
        ("white_tophat", size),
        ("median", 3),
        ("correlate", rng.normal(size=size)),
    ][rng.integers(8)]
    return lambda x, _: getattr(vc, name)(x, *arguments, axes=axes, mode=mode)


def _integral(rng, image):
    axes = tuple(rng.permutation(image.ndim)[: rng.integers(1, min(image.ndim, 3) + 1)].tolist())
    pad = bool(rng.integers(2))
    return lambda x, _: vc.integral(x > 0, axes=axes, pad=pad).astype(np.float32)


def _slice(rng, image):
    def part(length):
        start, step = int(rng.integers(length // 3 + 1)), int(rng.choice([1, 1, 2, 3, -1, -2]))
        return slice(start, None, step) if step > 0 else slice(length - 1 - start, None, step)

    index = [part(length) if rng.random() < 0.5 else slice(None) for length in image.shape]
    axis = int(rng.integers(image.ndim))
    if image.ndim > 2 and rng.random() < 0.3:
        index[axis] = int(rng.integers(image.shape[axis]))
    elif image.ndim < 4 and rng.random() < 0.2:
        index.insert(axis, None)
    return lambda x, _: x[tuple(index)]


def _arithmetic(rng, image):
    row = pixels(rng, image.shape[-1:], np.int8)
    other, first = pixels(rng, image.shape, np.uint8), (slice(1),) * int(rng.integers(image.ndim))
    plus, times = (functools.partial(as_numpy_would, each) for each in (np.add, np.multiply))
    return [
        lambda x, earlier: plus(times(x, 3), earlier),
        lambda x, earlier: vc.where(x > earlier, x, 7),
        lambda x, earlier: np.sqrt(abs(x.astype(np.float32) - earlier)),
        lambda x, _: times(x, row),
        lambda x, _: np.maximum(x, other),
        lambda x, _: plus(x, x[first]),
        lambda x, _: times(x, x[..., :1]),
        lambda x, _: x > 20,
        lambda x, _: x.clip(0, 200).astype(np.uint8),
    ][rng.integers(9)]


def draw(seed):
    """An image, a chain as a function of it, and the result of running that call by call."""
    rng = np.random.default_rng(seed)
    shape = [(700,), (50, 70), (37, 41, 3), (9, 20, 33), (2, 5, 18, 20)][rng.integers(5)]
    image = pixels(rng, shape, rng.choice(["u1", "i2", "f4", "?"]))
    steps, results = [], [image]
    for _ in range(rng.integers(2, 7)):
        kind = rng.choice([_filter, _arithmetic, _slice, _integral], p=[0.45, 0.3, 0.18, 0.07])
        alike = [i for i, result in enumerate(results) if result.shape == results[-1].shape]
        steps.append((kind(rng, results[-1]), rng.choice(alike)))
        with np.errstate(all="ignore"):
            results.append(steps[-1][0](results[-1], results[steps[-1][1]]))

    def chain(image, wanted=-1):
        """The last result, or that of another step, or of a tuple of steps."""
        results = [image]
        for step, earlier in steps:
            results.append(step(results[-1], results[earlier]))
        return tuple(results[i] for i in wanted) if isinstance(wanted, tuple) else results[wanted]

    return image, chain, results[-1]


def least_memory(run):
    """What a function of `memory` says that it needs."""
    with pytest.raises(ValueError, match="too little") as refusal:
        run(100)
    return re.search(r"needs (\w+)", str(refusal.value))[1]


def random_chunks(rng, shape):
    """Some are smaller than any window, and some are empty."""
    cuts = (np.sort(rng.integers(0, n + 1, rng.integers(8 // len(shape) + 1))) for n in shape)
    return tuple(tuple(np.diff([0, *c, n]).tolist()) for c, n in zip(cuts, shape, strict=True))
