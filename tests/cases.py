"""Random calls of the filters, each fixed by a seed."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np
import reference
from checks import assert_matches, assert_same_bits
from reference import is_float, limits

import vicinal as vc

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "ui" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype(t) for t in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)]
TYPES = [np.dtype(bool), *INTEGERS, *FLOATS]
BORDERS = ["reflect", "mirror", "nearest", "wrap", "constant"]
LINEAR, BOXES = ["correlate", "convolve"], ["box_sum", "box_mean"]
MORPHOLOGY = ["erode", "dilate", "opening", "closing"]
DIFFERENCES = ["white_tophat", "black_tophat", "morphological_gradient"]
FILTERS = [*LINEAR, *BOXES, "integral", *MORPHOLOGY, *DIFFERENCES]
LAYOUTS = ["plain", "region", "strided", "reversed", "shuffled", "swapped", "unaligned"]

_GUARD = 0x5A


def pixels(rng, shape, dtype, specials=False):
    """Over the type's whole range. `specials` adds NaN, infinities and zeros of both signs."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < rng.choice([0.1, 0.5, 0.95])
    if not is_float(dtype):
        return rng.integers(*limits(dtype), shape, dtype, endpoint=True)
    values = rng.normal(0, 100, shape)
    if specials:
        values[rng.random(shape) < 0.3] *= 0
        for special in (np.nan, -np.nan, np.inf, -np.inf):
            values[rng.random(shape) < 0.003] = special
    return values.astype(dtype)


def lay_out(values, layout):
    """`values` as a view into a larger array, and a function that takes that view of it."""
    shape, dtype = values.shape, values.dtype
    if layout == "swapped" and dtype.kind != "V":
        dtype = dtype.newbyteorder()
    order = np.roll(range(len(shape)), 1) if layout == "shuffled" else np.arange(len(shape))
    outer, index = [shape[axis] for axis in order], ...
    if layout == "region":
        outer[:2], index = [n + 5 for n in shape[:2]], np.s_[3:-2, 3:-2][: len(shape)]
    elif layout == "strided":
        outer, index = [2 * n for n in shape], (np.s_[::2],) * len(shape)
    elif layout == "reversed":
        index = np.s_[::-1]
    skipped = int(layout == "unaligned")
    memory = np.full(skipped + np.prod(outer) * dtype.itemsize, _GUARD, np.uint8)
    whole = memory[skipped:].view(dtype).reshape(outer)
    whole[index].transpose(np.argsort(order))[...] = values
    return whole, index, np.argsort(order)


@dataclass
class Case:
    name: str
    image: np.ndarray
    arguments: tuple
    keywords: dict
    roi: tuple = (...,)
    layout: str = "plain"
    out_layout: str | None = None
    on_device: bool = False

    def __repr__(self):
        windows = [(a.shape, a.dtype.name) if hasattr(a, "shape") else a for a in self.arguments]
        fields = self.keywords, self.roi, self.layout, self.out_layout, self.on_device
        return f"{self.name} of {self.image.shape} {self.image.dtype} by {windows}, {fields}"

    def expected(self):
        keywords = dict(self.keywords)
        if self.name not in LINEAR:
            keywords.pop("channel_axis", None)
        with np.errstate(all="ignore"):
            return getattr(reference, self.name)(self.image, *self.arguments, **keywords)[self.roi]

    def _place(self, values, layout, device):
        whole, index, order = lay_out(values, layout)
        if self.on_device and layout != "shuffled":
            whole = vc.to_device(whole, device)
            return whole, whole[index], index
        if self.on_device:
            whole = vc.to_device(values, device)
            return whole, whole, ...
        return whole, whole[index].transpose(order), index

    def run(self, device, like):
        """The result, having checked that nothing else was written."""
        _, image, _ = self._place(self.image, self.layout, device)
        keywords = self.keywords | {"roi": self.roi, "device": device}
        if self.out_layout is None:
            result = getattr(vc, self.name)(image, *self.arguments, **keywords)
            assert type(result) is type(image)
        else:
            whole, result, index = self._place(np.ones_like(like), self.out_layout, device)
            before = np.array(whole)
            assert getattr(vc, self.name)(image, *self.arguments, **keywords, out=result) is result
            before[index] = np.asarray(whole)[index]
            assert before.tobytes() == np.asarray(whole).tobytes()
        assert_same_bits(np.asarray(image).astype(self.image.dtype), self.image)
        return np.asarray(result).astype(result.dtype.newbyteorder("="))

    def check(self, device):
        """Against the reference, and bit for bit against the plainest call on the CPU."""
        print(self)
        expected = self.expected()
        like = getattr(expected, "low", expected)
        result = self.run(device, like)
        assert_matches(result, expected)
        if not (self.name == "integral" and is_float(self.image.dtype)):
            plain = getattr(vc, self.name)(
                self.image, *self.arguments, **self.keywords, device="cpu"
            )
            assert_same_bits(result, plain[self.roi])


def _pick(rng, options):
    return options[rng.integers(len(options))]


def _geometry(rng):
    """The image's shape, its filter axes in any order, and its channel axis."""
    count = _pick(rng, [1, 2, 2, 2, 2, 2, 2, 3])
    longest = _pick(rng, [[5, 600], [3, 20, 20, 90], [4, 12]][count - 1])
    shape = rng.integers(1, longest, count, endpoint=True).tolist()
    if count == 2 and rng.random() < 0.15:
        shape = [min(shape[0], 12), int(rng.integers(100, 700))][:: _pick(rng, [1, -1])]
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


def _window(rng, name, shape, axes, channel_axis, dtype):
    """The filter's own argument, and the keywords that go with a window."""
    is_dense = name in LINEAR or (name not in BOXES and rng.random() < 0.5)
    longest = [[4, 40], [3, 5, 9, 20], [3, 4]] if is_dense else [[4, 700], [3, 8, 30, 150], [4, 9]]
    size = rng.integers(1, _pick(rng, longest[len(axes) - 1]), len(axes), endpoint=True)
    keywords = {
        "anchor": tuple((rng.integers(size) if rng.random() < 0.5 else size // 2).tolist()),
        "mode": _pick(rng, BORDERS if name in LINEAR else [*BORDERS, "ignore", "ignore"]),
        "cval": _cval(rng, dtype),
    }
    size = tuple(size.tolist())
    if name in LINEAR:
        by_channel = channel_axis is not None and rng.random() < 0.6
        return _weights(rng, (*size, shape[channel_axis]) if by_channel else size), keywords
    if name == "box_mean":
        keywords["rounding"] = _pick(rng, ["nearest", "trunc"])
    if name not in BOXES:
        keywords["iterations"] = _pick(rng, [1, 1, 1, 2, 3])
    return _mask(rng, size) if is_dense else size, keywords


def draw(seed):
    """Consecutive seeds go through every pair of a filter and a type."""
    rng = np.random.default_rng(seed)
    name, dtype = FILTERS[seed % len(FILTERS)], TYPES[seed % len(TYPES)]
    shape, axes, channel_axis = _geometry(rng)
    image = pixels(rng, shape, dtype, specials=rng.random() < 0.4)
    keywords = {"axes": axes, "channel_axis": channel_axis}
    if name == "integral":
        arguments, keywords["pad"] = (), bool(rng.integers(2))
    else:
        window, more = _window(rng, name, shape, axes, channel_axis, dtype)
        arguments, keywords = (window,), keywords | more
    if rng.random() < 0.35:
        keywords["dtype"] = _pick(rng, TYPES)
    case = Case(name, image, arguments, keywords, on_device=rng.random() < 0.3)
    if rng.random() < 0.35:
        cuts = (sorted(rng.choice(n + 1, 2, replace=False).tolist()) for n in shape)
        case.roi = tuple(slice(*cut) if rng.random() < 0.7 else slice(None) for cut in cuts)
    if rng.random() < 0.5:
        case.layout = _pick(rng, LAYOUTS)
    if rng.random() < 0.4:
        case.out_layout = _pick(rng, LAYOUTS)
    return case
