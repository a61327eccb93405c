"""Random stencils, against the same function of NumPy's views into a padded array."""

import functools
import itertools
import operator

import cases
import numpy as np
import object_draws
import ways
from checks import assert_same_bits
from reference import convert, is_float
from reference.windows import extend

import vicinal as vc
from vicinal._api.stencils.numbers import Number

_TYPES = [each for each in cases.TYPES if each.kind != "V"] + [np.dtype("f4"), np.dtype("u1")] * 3
_REACH = 9


class _Padded:
    """Stands for an image. A window is a list of views, and what is read is noted."""

    def __init__(self, image, valid, axes, mode, cval):
        sides, anchor = [2 * _REACH + 1] * len(axes), [_REACH] * len(axes)
        self._image = extend(image, axes, sides, anchor, mode, cval)
        self._valid = extend(valid, axes, sides, anchor, mode, True)
        self._axes, self._shape, self.all_valid = axes, image.shape, True

    def __getitem__(self, offsets):
        if isinstance(offsets[0], slice):
            spans = (range(each.start, each.stop, each.step) for each in offsets)
            return [self[each] for each in itertools.product(*spans)]
        index = [slice(None)] * len(self._shape)
        for axis, offset in zip(self._axes, offsets, strict=True):
            index[axis] = slice(_REACH + offset, _REACH + offset + self._shape[axis])
        self.all_valid = self.all_valid & self._valid[*index]
        return self._image[*index]


def _reduced(name, window, weights):
    """Of a traced window, or cell by cell of a list of views."""
    if not isinstance(window, list):
        return getattr(
            window
            if weights is None
            else (window * weights).astype(np.result_type(window.dtype, weights)),
            name,
        )()
    cells = window if weights is None else [*map(operator.mul, window, weights.flat)]
    if name in ("min", "max"):
        return getattr(np, name)(cells, axis=0)
    if not is_float(dtype := cells[0].dtype):
        is_wide = name == "mean" and dtype.itemsize == 8
        total = functools.reduce(np.add, np.array(cells, float)) if is_wide else np.sum(cells, 0)
        return total / len(cells) if name == "mean" else total
    total = functools.reduce(np.add, np.array(cells, np.promote_types(dtype, "f4")))
    return (total / len(cells) if name == "mean" else total).astype(dtype)


def _term(rng, count, ndim, depth):
    """A random function of the images and of two numbers."""

    def choose(*options):
        return options[rng.integers(len(options))]

    image, reach = int(rng.integers(count)), choose(1, 1, 1, 2, 3, _REACH)
    if depth == 0 and rng.random() < 0.7:
        offsets = tuple(rng.integers(-reach, reach + 1, ndim).tolist())
        return lambda z, _: z[image][offsets]
    if depth == 0:
        starts = rng.integers(-2, 2, ndim).tolist()
        index = tuple(slice(s, s + choose(1, 2, 3, 5 - ndim), choose(1, 1, 2)) for s in starts)
        shape, name = (
            [len(range(s.start, s.stop, s.step)) for s in index],
            choose("sum", "mean", "min", "max"),
        )
        weights = choose(None, rng.integers(-9, 9, shape, np.int16), rng.random(shape, np.float32))
        return lambda z, _: _reduced(name, z[image][index], weights) + 0  # NumPy's −0 is uncertain
    a, b, c = (_term(rng, count, ndim, int(rng.integers(depth))) for _ in range(3))
    function = choose(
        *[operator.add, operator.mul] * 2,
        operator.truediv,
        operator.floordiv,
        operator.lt,
        operator.ge,
    )
    dtype = choose("f4", "f8", "f2")

    def of_images(x, y):
        """Widened arithmetic has a fuzzer of its own."""
        result = function(x, y)
        types = [
            each.dtype for each in (x, y) if hasattr(each, "dtype") and not isinstance(each, Number)
        ]
        is_whole = result.dtype.kind in "iu" and (len(types) == 2 or types[0].kind != "b")
        return result.astype(np.result_type(*types)) if is_whole else result

    return choose(
        *[lambda z, n: of_images(a(z, n), b(z, n))] * 4,
        lambda z, n: of_images(a(z, n), n[0]),
        lambda z, n: function(2 * n[1] - 1, a(z, n)),
        lambda z, n: function(a(z, n), np.sqrt(abs(n[1]))),
        lambda z, n: np.sqrt(abs(a(z, n) * 0.5)) - b(z, n),
        lambda z, n: np.where(a(z, n) > n[0] * 9, b(z, n), c(z, n)),
        lambda z, n: a(z, n).astype(dtype) * 3,
    )


def check(seed, device):
    rng = np.random.default_rng([seed, 6])
    shape, axes, mask = object_draws.draw_batch(rng, 6000)
    types = [_TYPES[i] for i in rng.integers(len(_TYPES), size=rng.choice([1, 1, 2, 3]))]
    images = [cases.pixels(rng, shape, dtype, specials=True) for dtype in types]
    terms = [
        _term(rng, len(images), len(axes), int(rng.integers(4)))
        for _ in range(rng.choice([1, 1, 2]))
    ]
    keywords = {"axes": axes, "mode": str(rng.choice(cases.BORDERS)), "cval": int(rng.integers(2))}
    keywords |= {"fill": rng.random() < 0.3, "dtype": rng.choice([None, None, None, "u1", "f4"])}
    stencil = vc.stencil(lambda *given: tuple(term(given[2:], given[:2]) for term in terms))
    print(seed, shape, types, keywords, mask is not None)

    def call(*given, device):
        own = {} if mask is None else {"mask": given[-1]}
        return stencil(*numbers, *given[: len(images)], **keywords, **own, device=device)

    for _ in range(2):  # the second call is not traced
        numbers = int(rng.integers(1, 100)), float(rng.normal())
        results = ways.call(rng, call, images + [mask] * (mask is not None), device)
        for result, term in zip(results, terms, strict=True):
            assert_same_bits(result, _expected(term, images, numbers, mask, **keywords))


def _expected(term, images, numbers, mask, axes, mode, cval, fill, dtype):
    valid = np.ones(images[0].shape, bool) if mask is None else mask
    own = [valid & (mask is None or image == image) for image in images]  # a NaN is missing too
    padded = [_Padded(*pair, axes, mode, cval) for pair in zip(images, own, strict=True)]
    with np.errstate(all="ignore"):
        result = term(padded, numbers)
        if dtype and result.dtype != dtype:
            is_plain = dtype == "f4"
            result = (
                result.astype(dtype)
                if is_plain
                else convert(result.astype(object) + 0, np.dtype(dtype))
            )
    valid = functools.reduce(operator.and_, (each.all_valid for each in padded), valid | fill)
    for index, each in enumerate(padded):
        valid = valid & (own[index] | fill | (index > 0 and each.all_valid is True))
    return np.where(valid, result, result.dtype.type(np.nan if is_float(result.dtype) else 0))
