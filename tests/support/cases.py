"""A call of a filter, on any layout and device, and its check against the reference."""

import math
from dataclasses import dataclass

import guards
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
LAYOUTS = ["plain", "region", "strided", "reversed", "shuffled", "swapped", "unaligned"]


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


def lay_out(values, layout, edge):
    """An array at one `edge` of its pages, and the index and order that show `values` in it."""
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
    skipped, size = int(layout == "unaligned"), math.prod(outer) * dtype.itemsize
    memory = guards.guarded(2 * skipped + size, edge)
    whole = memory[skipped:][:size].view(dtype).reshape(outer)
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
        if self.name not in ("correlate", "convolve"):
            keywords.pop("channel_axis", None)
        with np.errstate(all="ignore"):
            return getattr(reference, self.name)(self.image, *self.arguments, **keywords)[self.roi]

    def _place(self, values, layout, device, edge):
        whole, index, order = lay_out(values, layout, edge)
        if self.on_device and layout != "shuffled":
            whole = vc.to_device(whole, device)
            return whole, whole[index], index
        if self.on_device:
            whole = vc.to_device(values, device)
            return whole, whole, ...
        return whole, whole[index].transpose(order), index

    def call(self, device):
        """The result, with no check."""
        _, image, _ = self._place(self.image, self.layout, device, "end")
        return getattr(vc, self.name)(
            image,
            *self.arguments,
            **self.keywords,
            roi=self.roi if self.roi != (...,) else None,
            device=device,
        )

    def run(self, device, like, edge="end"):
        """The result, having checked that nothing else was written."""
        _, image, _ = self._place(self.image, self.layout, device, edge)
        keywords = self.keywords | {"roi": self.roi, "device": device}
        if self.out_layout is None:
            result = getattr(vc, self.name)(image, *self.arguments, **keywords)
            assert type(result) is type(image)
        else:
            whole, result, index = self._place(np.ones_like(like), self.out_layout, device, edge)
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
        if device == "cpu":
            assert_matches(self.run(device, like, "start"), expected)
        if not (self.name == "integral" and is_float(self.image.dtype)):
            plain = getattr(vc, self.name)(
                self.image, *self.arguments, **self.keywords, device="cpu"
            )
            assert_same_bits(result, plain[self.roi])


def check_call(device, name, image, window, *arguments, mode="reflect", cval=0, **keywords):
    """A filter along the first axes unless others are given, with a centred window."""
    size = np.shape(window) if isinstance(window, np.ndarray) else window
    keywords = {"axes": tuple(range(len(size))), "mode": mode, "cval": cval} | keywords
    if name != "gaussian":
        keywords["anchor"] = tuple(side // 2 for side in size)
    Case(name, image, [window, *arguments], keywords).check(device)
