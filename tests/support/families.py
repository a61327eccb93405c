"""A call of each family of filters, for the frameworks' own checks of gradients."""

import numpy as np
import pytest
from cases import BORDERS

import vicinal as vc

SHAPE = 2, 4, 5
_RNG = np.random.default_rng(1)
_WEIGHTS, _CROSS = _RNG.uniform(0.1, 1, (3, 2)), vc.diamond(1)
_PLANE = {"axes": (1, 2)}


@vc.stencil
def _slope(z, scale):
    return np.arctan(np.hypot(z[0, 1] - z[0, -1], z[2, 0] - z[0, 0]) * scale + z[0, 0])


@vc.jit
def _chain(x, gain, **keywords):
    soft = vc.box_mean(x, 3, **keywords)
    return (vc.where(x > soft, x - soft, x * soft) * gain)[:, ::-2] / x.std() + x.max()


def _call(function, *arguments, **own):
    return lambda x, *variables, **shared: function(x, *variables, *arguments, **own | shared)


# A function of the image and its variables, those variables, and whether it takes "ignore".
_FAMILIES = {
    "correlate": (_call(vc.correlate, _WEIGHTS), [], True),
    "weights": (_call(vc.convolve), [_WEIGHTS], True),
    "weights by sample": (_call(vc.correlate), [_RNG.uniform(0.1, 1, (2, 2, 7))], True),
    "lines": (lambda x, *lines, **k: vc.separable(x, lines, **k), [*_WEIGHTS.T], True),
    "gaussian": (_call(vc.gaussian, 1.5), [], True),
    "sigma by sample": (_call(vc.gaussian, radius=2), [np.reshape([0.7, 1.1], (2, 1, 1))], True),
    "unsharp": (_call(vc.unsharp, radius=1), [np.array([0.8, 1.2]), np.array(1.5)], True),
    "sobel": (_call(vc.sobel, 1), [], False),
    "box": (_call(vc.box_mean, (2, 3)), [], True),
    "sauvola": (_call(vc.sauvola, 3), [], True),
    "opening": (_call(vc.opening, _CROSS), [], True),
    "long dilation": (_call(vc.dilate, (3, 30)), [], True),
    "heights": (lambda x, h, **k: vc.erode(x, _CROSS, heights=h, **k), [_RNG.random((3, 3))], True),
    "median": (_call(vc.median, 3), [], True),
    "bilateral": (_call(vc.bilateral, 1, 0.3, radius=2, channel_axis=0), [], True),
    "bilateral sigmas": (_call(vc.bilateral, radius=2), [np.array(1.2), np.array(0.4)], True),
    "guided": (lambda x, guide, **k: vc.guided(x, guide, 3, 0.1, **k), [_RNG.random(SHAPE)], True),
    "hessian": (_call(vc.hessian_eigenvalues, radius=2), [np.array(0.9)], False),
    "frangi": (_call(vc.frangi, radius=2), [np.array([0.8, 1.1])], False),
    "stencil": (_call(_slope), [np.array(0.7)], False),
    "jit": (_call(_chain), [np.array(1.3)], True),
}
LINEAR = ["correlate", "weights", "lines", "gaussian", "sigma by sample", "sobel", "box"]


def image():
    return np.random.default_rng(2).random(SHAPE)


def family(name, mode="reflect"):
    """The function, and its arguments in float64."""
    function, variables, _ = _FAMILIES[name]
    return lambda *arrays: function(*arrays, **_PLANE, mode=mode), [
        image(),
        *map(np.copy, variables),
    ]


def _pairs():
    """Each family is quick in one mode, and the modes take turns."""
    for index, (name, (*_, ignores)) in enumerate(_FAMILIES.items()):
        modes = BORDERS + ["ignore"] * ignores
        for mode in modes:
            marks = [] if mode == modes[index % len(modes)] else [pytest.mark.slow]
            yield pytest.param(name, mode, marks=marks)


in_every_mode = pytest.mark.parametrize(("name", "mode"), [*_pairs()])
every_family = pytest.mark.parametrize("name", _FAMILIES)
