"""Random gradients, against differences of the filter itself, and between devices.

A linear filter is moved by a whole step, which tests ⟨Ax, y⟩ = ⟨x, Aᵀy⟩.
"""

import functools

import cases
import draws
import numpy as np
import surroundings
from autodiff import Differentiated, assert_slopes
from checks import assert_same_bits
from draws import _pick
from numpy.testing import assert_allclose

import vicinal as vc

_LINEAR = {"correlate", "convolve", "separable", "gaussian", "unsharp", "difference_of_gaussians"}
_LINEAR |= {"sobel", "scharr", "laplacian", "box_sum", "box_mean", "integral"}
_SIGMAS = {"gaussian": 1, "unsharp": 1, "difference_of_gaussians": 2, "bilateral": 2}
_SIGMAS |= {"gradient_magnitude": 1, "laplacian_of_gaussian": 1}


def _bilateral(rng, image, axes, _):
    keywords = {"radius": _pick(rng, [1, 1.5, 2.3, 5 - len(axes)])}
    sigmas = tuple(rng.uniform(0.6, 2, len(axes)).tolist()), _pick(rng, [0.2, 3.0])
    return [*sigmas], keywords | draws._border(rng, image, ignore=True)


def _feature(rng, image, axes, _):
    return [tuple(rng.uniform(0.6, 1, len(axes)).tolist())], draws._border(rng, image, ignore=False)


def _formula(rng, image, axes, _):
    """Its steps are shared by few cells, or by all."""
    offsets = [
        tuple(each) for each in rng.integers(-3, 4, (_pick(rng, [1, 3, 14]), len(axes))).tolist()
    ]

    def spread(z):
        cells = [z[each] for each in offsets]
        mean = sum(cells) / len(cells)
        return np.sqrt(sum(np.square(cell - mean) for cell in cells) + 0.1) * cells[0]

    def greatest(z):
        return functools.reduce(
            np.maximum, (np.arctan(z[each]) * (i + 1) for i, each in enumerate(offsets))
        )

    return [vc.stencil(_pick(rng, [spread, greatest]))], draws._border(rng, image, ignore=False)


FILTERS = [
    *draws.FILTERS,
    *[("bilateral", _bilateral), ("stencil", _formula)] * 2,
    *((name, _feature) for name in ("gradient_magnitude", "laplacian_of_gaussian")),
]


class _Case:
    """A call whose `arrays` are the image, and then any of its arguments that are variables."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng([seed, 8])
        self.name, own = FILTERS[seed % len(FILTERS)]
        shape, self.axes, self.channel = draws._geometry(rng)
        ranks = rng.permutation(np.prod(shape)).reshape(shape)  # no step may reorder them
        image = (ranks + rng.uniform(0, 0.5, shape)) * (2 / ranks.size) - 1
        if self.name == "bilateral" and 17 in shape:  # a colour has no more than 16 channels
            self.channel = None
        self.arguments, self.keywords = own(rng, image, self.axes, self.channel)
        self.keywords |= {"axes": self.axes, "channel_axis": self.channel}
        if "cval" in self.keywords:
            self.keywords["cval"] = _pick(rng, [0, 0, 1.5])
        self._tame()
        if rng.random() < 0.3:
            self.keywords |= {"mask": rng.random(shape) < 0.97, "fill": rng.random() < 0.5}
            image[~self.keywords["mask"]] = np.nan
        if rng.random() < 0.2:
            self.keywords["roi"] = (slice(int(rng.integers(shape[0])), None),)
        self.arrays, self.varies = [image], rng.random() < 0.6
        self.batch = [1 if rng.random() < 0.4 else n for n in shape]
        self._places = self._variables()

    def _tame(self):
        """Weights of a size that differences can resolve, and that a mean may take."""

        def tamed(weights):
            weights = weights / (abs(weights).max() or 1)
            return abs(weights) if is_mean else weights

        is_mean = self.name in ("correlate", "convolve", "separable") and self.rng.random() < 0.4
        if is_mean and self.rng.random() < 0.5:
            self.keywords["mode"] = "ignore"
        if self.name in ("correlate", "convolve"):
            self.arguments[0] = tamed(self.arguments[0])
        elif self.name == "separable":
            self.arguments[0] = [*map(tamed, self.arguments[0])]
        elif "heights" in self.keywords:
            self.keywords["heights"] = self.rng.normal(size=self.keywords["heights"].shape)

    def _varied(self, value, axes):
        """The index of a new variable like a value, which has these axes. It may be a batch."""
        value, rng, ndim = np.asarray(value, float), self.rng, len(self.batch)
        is_channel_reading = self.channel is not None and ndim == len(self.axes) + 1
        is_weights = self.name in ("correlate", "convolve")
        if (
            ndim > len(self.axes) >= len(axes)
            and not (is_weights and is_channel_reading)
            and rng.random() < 0.6
        ):
            whole = [*self.axes, *[self.channel] * (self.name == "bilateral")]
            others = [axis for axis in range(ndim) if axis not in axes]
            value = np.moveaxis(value[..., *[None] * len(others)], range(len(axes)), axes)
            value = value * rng.uniform(
                1, 1.2, [1 if a in whole else n for a, n in enumerate(self.batch)]
            )
        self.arrays.append(np.asarray(value + 0.05 * np.where(value < 0, -1, 1)))
        return len(self.arrays) - 1

    def _variables(self):
        """By an argument's place or keyword, the index of its variable, or a list of them."""
        if not self.varies:
            return {}
        first = self.arguments[0] if self.arguments else None
        if self.name in ("correlate", "convolve"):
            return {0: self._varied(first, (*self.axes, self.channel)[: first.ndim])}
        if self.name == "separable":
            return {0: [self._varied(line, [a]) for line, a in zip(first, self.axes, strict=True)]}
        if "heights" in self.keywords:
            return {"heights": self._varied(self.keywords["heights"], self.axes)}
        if self.name in _SIGMAS:
            self.keywords.setdefault(
                "radius", tuple(self.rng.integers(1, 7, len(self.axes)).tolist())
            )
        return {
            place: [self._varied(s + 0.5, []) for s in sigma]
            if isinstance(sigma, tuple)
            else self._varied(sigma, [])
            for place, sigma in enumerate(self.arguments[: _SIGMAS.get(self.name, 0)])
        }

    def __call__(self, *arrays, **changes):
        given = {
            place: [arrays[i] for i in index] if isinstance(index, list) else arrays[index]
            for place, index in self._places.items()
        }
        arguments = [given.pop(place, each) for place, each in enumerate(self.arguments)]
        function = arguments.pop() if self.name == "stencil" else getattr(vc, self.name)
        return function(arrays[0], *arguments, **self.keywords | given | changes)

    def one_by_one(self):
        """The result, where each sample takes the plain call with its own variables."""
        ndim, result = len(self.batch), None
        is_batch = [
            a.ndim == ndim > len(self.axes) and not self._is_by_channel(a) for a in self.arrays
        ]
        lengths = [
            self.batch[a] if a not in self.axes and any(is_batch[1:]) else 1 for a in range(ndim)
        ]
        for index in np.ndindex(*lengths):
            own = [
                self._of_sample(a, index) if b else a
                for a, b in zip(self.arrays[1:], is_batch[1:], strict=True)
            ]
            whole = self(self.arrays[0], *(a if a.ndim else a.item() for a in own), roi=None)
            part = tuple(i if n > 1 else slice(None) for i, n in zip(index, lengths, strict=True))
            result = whole if result is None else result
            result[part] = whole[part]
        return result[self.keywords.get("roi", ...)]

    def _is_by_channel(self, array):
        is_weights = self.name in ("correlate", "convolve") and self.channel is not None
        return is_weights and array.ndim == len(self.axes) + 1

    def _of_sample(self, array, index):
        part = [
            slice(None) if a in self.axes else min(i, array.shape[a] - 1)
            for a, i in enumerate(index)
        ]
        own = array[*part].transpose(np.argsort(np.argsort(self.axes)))
        return (
            own.ravel()
            if self.name == "separable"
            else own.squeeze()
            if self.name in _SIGMAS
            else own
        )


def check(seed, device):
    case = _Case(seed)
    rng, arrays = case.rng, case.arrays
    print(
        seed,
        case.name,
        [a.shape for a in arrays],
        {k: getattr(v, "shape", v) for k, v in case.keywords.items()},
    )
    plain = Differentiated(case, arrays)
    result = plain(*arrays)
    assert_allclose(result, case.one_by_one(), 1e-9, 1e-9)
    weights = rng.normal(size=result.shape) * np.isfinite(result)
    gradients = plain.gradients(weights, *arrays)
    assert not gradients[0][np.isnan(arrays[0])].any()
    assert_slopes(plain, arrays, weights, gradients, rng)
    if case.name in _LINEAR:
        assert_slopes(plain, arrays, weights, gradients[:1], rng, step=1)
    if rng.random() < 0.6:
        dtype = _pick(rng, [np.float32, np.float32, *cases.FLOATS[:2]])
        arrays = [arrays[0].astype(dtype), *(each.astype(np.float32) for each in arrays[1:])]
        plain = Differentiated(case, arrays)
        weights = weights.astype((result := plain(*arrays)).dtype)
        gradients = plain.gradients(weights, *arrays)
    arrays, (weights,) = ([_laid_out(rng, a) for a in each] for each in (arrays, [weights]))
    with surroundings.drawn(rng):
        other = Differentiated(case, arrays, device)
        value, found = other(*arrays), other.gradients(weights, *arrays)
    if case.name != "integral":
        assert_same_bits(value, result)
        assert_same_bits(found[0], gradients[0])
    for own, expected in zip(found, gradients, strict=True):
        slack = (
            np.finfo(np.float32).eps * 50 * (1 + np.sqrt(weights.size)) * (1 + abs(expected).max())
        )
        assert_allclose(
            own.astype(float), expected.astype(float), 2**-6 * (own.itemsize == 2), slack
        )


def _laid_out(rng, array):
    if not array.ndim or rng.random() < 0.5:
        return array
    whole, index, order = cases.lay_out(array, _pick(rng, cases.LAYOUTS[:5]), "end")
    return whole[index].transpose(order)
