"""Random calls of the filters, each fixed by a seed."""

from dataclasses import replace

import numpy as np
from cases import BORDERS, LAYOUTS, TYPES, Case, pixels
from reference import is_float, limits


def _pick(rng, options):
    return options[rng.integers(len(options))]


def _geometry(rng):
    """The image's shape, its filter axes in any order, and its channel axis."""
    count = _pick(rng, [1, 2, 2, 2, 2, 2, 3, 3])
    longest = _pick(rng, [[5, 600], [3, 20, 20, 90], [4, 12]][count - 1])
    shape = rng.integers(1, longest, count, endpoint=True).tolist()
    if count == 2 and rng.random() < 0.15:
        shape = [min(shape[0], 12), int(rng.integers(100, 700))][:: _pick(rng, [1, -1])]
    if rng.random() < 0.2:  # whole packs have kernels of their own
        shape[-1] += -shape[-1] % 16
    roles = ["filter"] * count
    for role, chance in (("channel", 0.4), ("batch", 0.2)):
        if rng.random() < chance:
            at = _pick(rng, [0, len(shape), len(shape), int(rng.integers(len(shape)))])
            shape.insert(at, _pick(rng, [1, 2, 3, 3, 4, 4, 5, 17] if role == "channel" else [2, 3]))
            roles.insert(at, role)
    axes = [axis for axis, role in enumerate(roles) if role == "filter"]
    axes = rng.permutation(axes).tolist() if rng.random() < 0.2 else axes
    return tuple(shape), tuple(axes), roles.index("channel") if "channel" in roles else None


def _weights(rng, shape):
    kind = _pick(rng, ["real", "real", "whole", "whole", "huge"])
    if kind == "real":
        weights = rng.normal(0, 1 / np.sqrt(np.prod(shape)), shape)
    else:
        largest = 4 if kind == "whole" else 2 ** int(rng.integers(10, 62))
        weights = rng.integers(-largest, largest, shape)
    return weights * (rng.random(shape) < _pick(rng, [1, 1, 0.7, 0.2]))


def _mask(rng, shape):
    mask = rng.random(shape) < _pick(rng, [0.1, 0.5, 0.9, 0.99])
    mask[tuple(rng.integers(shape))] = True
    return mask


def _cval(rng, dtype):
    if is_float(dtype):
        return _pick(rng, [0.0, -0.0, 2.5, -96.0, np.nan, np.inf])
    return _pick(rng, [0, 1, *limits(dtype)])


def _size(rng, count, longest):
    """`longest` has the choices for one, two and three axes."""
    return tuple(rng.integers(1, _pick(rng, longest[count - 1]), count, endpoint=True).tolist())


def _border(rng, image, size=None, *, ignore):
    keywords = {
        "mode": _pick(rng, BORDERS + ["ignore"] * 2 * ignore),
        "cval": _cval(rng, image.dtype),
    }
    if size is not None:
        anchor = rng.integers(size) if rng.random() < 0.5 else np.array(size) // 2
        keywords["anchor"] = tuple(anchor.tolist())
    return keywords


def _lengths(rng, count, longest):
    lengths = rng.uniform(0, _pick(rng, longest[count - 1]), count) * (rng.random(count) < 0.9)
    return tuple((lengths.round() if rng.random() < 0.3 else lengths).tolist())


_DENSE = [[4, 40], [3, 5, 9, 20], [3, 4, 6]]
_LONG = [[4, 700], [3, 8, 30, 150], [4, 9]]
_SIGMAS = [[1, 30], [0.6, 2, 5, 12], [1, 2]]


# Each of these gives a filter's own arguments, and its keywords.


def _dense(rng, image, axes, channel_axis):
    size = _size(rng, len(axes), _DENSE)
    by_channel = channel_axis is not None and rng.random() < 0.6
    weights = _weights(rng, (*size, image.shape[channel_axis]) if by_channel else size)
    return [weights], _border(rng, image, size, ignore=False)


def _separable(rng, image, axes, _):
    size, seed = _size(rng, len(axes), [[4, 90], [3, 5, 20, 70], [3, 7]]), rng.integers(2**32)
    lines = [_weights(np.random.default_rng(seed), (side,)) for side in size]  # of one kind
    if len(axes) > (1 if is_float(image.dtype) else 2):  # their product would overflow the sum
        lines = [line if abs(line).max() < 2**20 else line >> 42 for line in lines]
    return [lines], _border(rng, image, size, ignore=False)


def _gaussian(rng, image, axes, _):
    keywords = {"truncate": _pick(rng, [4.0, 4.0, 2.5])}
    if rng.random() < 0.3:
        keywords["order"] = tuple(rng.integers(4, size=len(axes)).tolist())
    sigma = tuple(s and s + 0.501 for s in _lengths(rng, len(axes), _SIGMAS))
    return [sigma], keywords | _border(rng, image, ignore=False)


def _unsharp(rng, image, axes, _):
    arguments = [_lengths(rng, len(axes), _SIGMAS), _pick(rng, [0.5, 1, -0.75, 3])]
    return arguments, _border(rng, image, ignore=False)


def _two_sigmas(rng, image, axes, _):
    return [_lengths(rng, len(axes), _SIGMAS) for _ in "ab"], _border(rng, image, ignore=False)


def _gradient(rng, image, axes, _):
    return [_pick(rng, axes)], _border(rng, image, ignore=False)


def _laplacian(rng, image, *_):
    return [], _border(rng, image, ignore=False)


def _box(rng, image, axes, _, longest=_LONG):
    size = _size(rng, len(axes), longest)
    return [size], _border(rng, image, size, ignore=True)


def _mean(rng, *geometry):
    arguments, keywords = _box(rng, *geometry)
    return arguments, keywords | {"rounding": _pick(rng, ["nearest", "trunc"])}


def _masked_mean(rng, image, axes, _):
    size = _size(rng, len(axes), _DENSE)
    return [_mask(rng, size)], _border(rng, image, size, ignore=True)


def _spread(rng, *geometry):
    return _box(rng, *geometry, [[4, 200], [3, 8, 26], [4, 7]])


def _sauvola(rng, *geometry):
    arguments, keywords = _spread(rng, *geometry)
    return arguments, keywords | {"k": _pick(rng, [0.25, -0.5]), "r": _pick(rng, [None, 64])}


def _integral(rng, *_):
    return [], {"pad": bool(rng.integers(2))}


def _morphology(rng, image, axes, _):
    is_mask = rng.random() < 0.5
    size = _size(rng, len(axes), _DENSE if is_mask else _LONG)
    keywords = {"iterations": _pick(rng, [1, 1, 1, 2, 3])} | _border(rng, image, size, ignore=True)
    return [_mask(rng, size) if is_mask else size], keywords


def _heights(rng, image, axes, _):
    size = _size(rng, len(axes), _DENSE)
    keywords = {"iterations": _pick(rng, [1, 1, 2])} | _border(rng, image, size, ignore=True)
    if image.dtype != bool:
        keywords["heights"] = (
            _weights(rng, size) // 8 if rng.random() < 0.6 else rng.normal(0, 9, size)
        )
    return [_mask(rng, size) if rng.random() < 0.6 else size], keywords


def _rolling_ball(rng, image, axes, _):
    return [_lengths(rng, len(axes), [[4, 40], [3, 10], [2, 4]])], _border(rng, image, ignore=True)


def _median(rng, image, axes, _):
    size = _size(rng, len(axes), [[9, 300], [3, 5, 9, 20, 36], [3, 4, 7]])
    footprint = _mask(rng, size) if rng.random() < 0.5 else np.ones(size, bool)
    return [footprint], _border(rng, image, size, ignore=False)


def _rank(rng, *geometry):
    (footprint,), keywords = _median(rng, *geometry)
    return [footprint, int(rng.integers(-footprint.sum(), footprint.sum()))], keywords


def _percentile(rng, *geometry):
    (footprint,), keywords = _median(rng, *geometry)
    return [footprint, _pick(rng, [0, 10, 33.3, 75, 100])], keywords


# Their number shares no factor with that of the types.
FILTERS = [
    *((name, _dense) for name in ("correlate", "convolve")),
    ("separable", _separable),
    ("gaussian", _gaussian),
    ("unsharp", _unsharp),
    ("difference_of_gaussians", _two_sigmas),
    *((name, _gradient) for name in ("sobel", "scharr")),
    ("laplacian", _laplacian),
    ("box_sum", _box),
    ("box_mean", _mean),
    *((name, _spread) for name in ("local_variance", "local_std")),
    ("sauvola", _sauvola),
    ("integral", _integral),
    *((name, _morphology) for name in ("erode", "dilate", "opening", "closing")),
    *((name, _morphology) for name in ("white_tophat", "black_tophat", "morphological_gradient")),
    *((name, _heights) for name in ("erode", "dilate")),
    ("rolling_ball", _rolling_ball),
    ("rank", _rank),
    ("percentile", _percentile),
    ("median", _median),
    ("local_mean", _masked_mean),
]


def draw(seed):
    """Consecutive seeds go through every pair of a filter and a type."""
    rng = np.random.default_rng(seed)
    (name, own), dtype = FILTERS[seed % len(FILTERS)], TYPES[seed % len(TYPES)]
    shape, axes, channel_axis = _geometry(rng)
    image = pixels(rng, shape, dtype, specials=rng.random() < 0.4)
    arguments, keywords = own(rng, image, axes, channel_axis)
    keywords |= {"axes": axes, "channel_axis": channel_axis}
    if rng.random() < 0.35:
        keywords["dtype"] = _pick(rng, TYPES)
    return placed(rng, Case(name, image, arguments, keywords))


def placed(rng, case):
    """The same call, on a random region, and with its arrays laid out at random."""
    case = Case(case.name, case.image, case.arguments, case.keywords, on_device=rng.random() < 0.3)
    if rng.random() < 0.35:
        cuts = (sorted(rng.choice(n + 1, 2, replace=False).tolist()) for n in case.image.shape)
        case.roi = tuple(slice(*cut) if rng.random() < 0.7 else slice(None) for cut in cuts)
    if rng.random() < 0.5:
        case.layout = _pick(rng, LAYOUTS)
    if rng.random() < 0.4:
        case.out_layout = _pick(rng, LAYOUTS)
    return case


def on_another_image(rng, case):
    """The same filter, on other pixels of another shape, and with another border."""
    keywords = dict(case.keywords)
    sides = enumerate(case.image.shape)
    shape = [
        n if axis == keywords["channel_axis"] else rng.integers(n + 3) + 1 for axis, n in sides
    ]
    if keywords.get("mode") in BORDERS:
        keywords["mode"] = _pick(rng, BORDERS)
    image = pixels(rng, shape, case.image.dtype, specials=rng.random() < 0.4)
    return Case(case.name, image, case.arguments, keywords)


def _nudged(rng, name, argument):
    """Weights or sigmas with other values, which sometimes need another plan."""
    if name in ("gaussian", "unsharp", "difference_of_gaussians"):
        return tuple(sigma * rng.choice([1.001, 1.002, 1.2]) for sigma in argument)
    if name == "separable":
        return [_nudged(rng, "correlate", line) for line in argument]
    if name not in ("correlate", "convolve"):
        return argument
    factors = rng.choice([1, -1, 0], argument.shape, p=[0.49, 0.49, 0.02])
    return (
        argument * factors * rng.choice([1, 1, 1, 0.5, 0.25] if argument.dtype.kind == "f" else [1])
    )


def variants(rng, case, count):
    """Calls like a case's, on images of other shapes and with other weights or sigmas."""
    fixed, shape = case.keywords["channel_axis"], case.image.shape
    for _ in range(count):
        if rng.random() < 0.7:
            steps = rng.choice([0, 0, 1, -1, 4, 16, -16, 33], len(shape))
            steps *= (np.array(shape) > 5) | (abs(steps) < 5)
            sides = zip(case.image.shape, steps.tolist(), strict=True)
            shape = tuple(
                n if axis == fixed else max(n + step, 1) for axis, (n, step) in enumerate(sides)
            )
        arguments = [_nudged(rng, case.name, each) for each in case.arguments[:1]]
        image = pixels(rng, shape, case.image.dtype)
        yield replace(case, image=image, arguments=[*arguments, *case.arguments[1:]])
