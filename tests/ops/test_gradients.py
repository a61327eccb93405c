"""The rules of gradients, with no framework. The fuzzer has them at random."""

import itertools

import numpy as np
import pytest
from autodiff import Differentiated, assert_slopes
from cases import BORDERS
from checks import assert_same_bits
from numpy.testing import assert_allclose, assert_array_equal
from reference.windows import extend

import vicinal as vc
from vicinal import ndimage
from vicinal._api.compat import taxicab_bilateral
from vicinal._kernels.pointwise.ufuncs import table_for


def _check(function, rng, *arrays):
    differentiated = Differentiated(function, arrays)
    seed = rng.normal(size=differentiated(*arrays).shape)
    assert_slopes(differentiated, arrays, seed, differentiated.gradients(seed, *arrays), rng)


_FLOAT_FUNCTIONS = [
    n for n in table_for(np.dtype(float)) if "d->d" in " ".join(getattr(np, n).types)
]


@pytest.mark.parametrize("name", _FLOAT_FUNCTIONS)
def test_every_ufunc(rng, name):
    function, is_positive = getattr(np, name), name.startswith(("log", "sqrt", "power"))
    arrays = rng.uniform(0.2, 3, (function.nin, 40))
    _check(function, rng, *arrays * (1 if is_positive else rng.choice([-1, 1], arrays.shape)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[::-2, 1, None, 2:],
        lambda x: x[1:, 1:, 1:, 1:] * x[0, 0, 0, 0],
        lambda x: x[:, :1] + x[0],
        lambda x: vc.concatenate([x[:, 1:] * 2, x], 1).T,
        lambda x: vc.stack([x, x * x], 2).transpose(1, 0, 2, 4, 3),
        lambda x: x.mean((0, 2)) * x.std((0, 2)) + x.sum(),
        lambda x: x.min(1) * x.max((0, 1)),
        lambda x: vc.lazy(x, mask=x > 0.3).std(-1).filled(0) + vc.lazy(x, mask=x < 0.8).max(),
        lambda x: np.clip(x, 0.2, x[::-1]),
        lambda x: vc.subtract(x, x[::-1]),
        lambda x: vc.gaussian(x, 1, axes=(0, 1, 2), premultiply=True),
        lambda x: vc.box_mean(x, 3, axes=(1, 2), premultiply=True, mode="constant", cval=0.5),
        lambda x: vc.gaussian(x, x.mean(), radius=2, axes=(1, 2), premultiply=True),
        lambda x: vc.correlate(x, x[0, :2, :, 0], axes=(1, 2), premultiply=True),
        lambda x: vc.correlate(x[0, 0], x[0, 0]),
        lambda x: vc.structure_tensor_eigenvalues(x, 0.6, 0.6, axes=(1, 2)),
        lambda x: vc.hessian_eigenvalues(x[0], 0.7, axes=(0, 1, 2)),
        lambda x: ndimage.correlate(x[0, 0], np.arange(6.0).reshape(2, 3)),
        lambda x: ndimage.grey_dilation(x[0, 0], structure=np.arange(6.0).reshape(2, 3) / 9),
        lambda x: vc.convert_color(x[..., :3], "rgb", "lab"),
        lambda x: vc.convert_color(x, "hsv", "linear", channel_axis=0),
        lambda x: vc.convert_color(x[..., 1:], "linear", "gray"),
        lambda x: vc.unmix(x[..., 1:], [[0.65, 0.7, 0.29], [0.27, 0.57, 0.78]]),
        lambda x: vc.rescale_intensity(x, axes=(2, 3)) + vc.rescale_intensity(x, (0.2, 0.7)),
        lambda x: (
            vc.local_mean(x, np.tri(2, 3), axes=(1, 2)) + vc.local_std(x, np.tri(3), axes=(1, 2))
        ),
        lambda x: vc.local_mean(x, vc.disk(1), axes=(1, 2), mode="ignore", mask=x > 0.2).filled(0),
        lambda x: vc.threshold_local(x[0, 0], 5) + vc.subtract_background(x[0, 1], 2),
        lambda x: vc.match_template(x[0, 0], x[1, 1, :2, :3]),
        lambda x: taxicab_bilateral(x[0], 1, 0.5, 2, channel_axis=-1),
    ],
)
@pytest.mark.thorough
def test_chains(rng, function):
    _check(function, rng, rng.random((3, 4, 5, 4)))


def _first_holders(image, result, seed, cells, anchor, mode):
    """By brute force. A constant border is no pixel, and so never wins."""
    places, gradient = np.arange(image.size).reshape(image.shape), np.zeros(image.size)
    border = "constant" if mode == "ignore" else mode
    stand_ins = extend(places, (0, 1), cells.shape, anchor, border, -1)
    for y, x in np.ndindex(image.shape):
        window = stand_ins[y : y + cells.shape[0], x : x + cells.shape[1]][cells]
        holders = [place for place in window if place >= 0 and image.flat[place] == result[y, x]]
        if holders:
            gradient[min(holders)] += seed[y, x]
    return gradient.reshape(image.shape)


@pytest.mark.parametrize("mode", [*BORDERS, "ignore"])
@pytest.mark.parametrize("function", [vc.erode, vc.median])
def test_a_tie_goes_to_the_first_pixel_in_c_order(each_device, rng, function, mode):
    image, seed = rng.integers(0, 4, (2, 6, 7)).astype(np.float32)
    for cells in (np.ones((3, 3), bool), np.ones((8, 9), bool), rng.random((15, 4)) < 0.3):
        anchor = tuple(rng.integers(cells.shape).tolist())
        own = {"anchor": anchor, "mode": mode}
        found = Differentiated(
            lambda x, c=cells, own=own: function(x, c, **own), [image], each_device
        )
        expected = _first_holders(image, found(image), seed, cells, anchor, mode)
        assert_array_equal(found.gradients(seed, image)[0], expected)


def test_the_extreme_of_a_whole_image_has_one_winner():
    image = np.float32([[1, 5, 2], [5, 5, 0]])
    (gradient,) = Differentiated(lambda x: x.max(), [image]).gradients(np.float32([2]), image)
    assert_array_equal(gradient, [[0, 2, 0], [0, 0, 0]])


_ON_FLAT_GROUND = {
    "magnitude": lambda x: vc.gradient_magnitude(x, 1),
    "hessian": lambda x: vc.hessian_eigenvalues(x, 0.5),
    "structure": lambda x: vc.structure_tensor_eigenvalues(x[0], 0.5, 0.5),
    "frangi": lambda x: vc.frangi(x[0], [1]),
    "bilateral": lambda x: vc.bilateral(x, 0.5, 1e-30),
    "deviation": lambda x: vc.local_std(x, 3) + vc.sauvola(x, 3) + x.std(),
    "guided": lambda x: vc.guided(x, x, 3, 1e-6),
    "roots": lambda x: (
        np.sqrt(slope := abs(vc.sobel(x, 0))) + slope**0.3 + np.arctan2(slope, slope)
    ),
}


@pytest.mark.parametrize("name", _ON_FLAT_GROUND)
@pytest.mark.thorough
def test_gradients_are_finite_on_flat_images(rng, name):
    images = [np.full((5, 6, 7), level, np.float32) for level in (0, 0.3, 1e4)]
    differentiated = Differentiated(_ON_FLAT_GROUND[name], images[:1])
    for image in images:
        seed = rng.normal(size=differentiated(image).shape).astype(np.float32)
        assert np.isfinite(differentiated.gradients(seed, image)[0]).all()


@pytest.mark.parametrize("function", [vc.gaussian, vc.box_mean, vc.erode, vc.median, vc.local_std])
def test_a_missing_pixel_has_no_gradient(rng, function):
    image, seed = rng.random((2, 9, 9))
    image[holes := rng.random(image.shape) < 0.3] = np.nan
    differentiated = Differentiated(lambda x: function(x, 3, nodata=np.nan, fill=True), [image])
    (gradient,) = differentiated.gradients(seed, image)
    assert not gradient[holes].any()
    assert np.isfinite(gradient).all()
    assert gradient.any()


def test_the_sums_for_weights_repeat_whatever_the_threads(each_device, tune, rng):
    (image, seed), weights = rng.normal(size=(2, 300, 1100)), rng.normal(size=(3, 4))
    found = []
    for least in (1 << 17, 16):
        tune(least_task=least)
        found.append(
            Differentiated(vc.correlate, [image, weights], each_device).gradients(
                seed, image, weights
            )[1]
        )
    assert_same_bits(*found)
    padded = extend(image, (0, 1), (3, 4), (1, 2), "reflect", 0)
    for y, x in itertools.product(range(3), range(4)):
        assert_allclose(found[0][y, x], (padded[y : y + 300, x : x + 1100] * seed).sum(), 1e-10)


def test_a_gradient_of_too_many_operations_is_refused(rng):
    @vc.stencil
    def nested(z):
        value = z[0]
        for offset in range(1, 250):
            value = np.arctan(value) * z[offset]
        return value

    image = rng.random(9)
    with pytest.raises(TypeError, match="gradient may have 30,000 operations"):
        Differentiated(nested, [image]).gradients(image, image)


def test_a_backward_pass_that_goes_by_blocks(tune, rng):
    def function(x):
        return vc.integral(vc.gaussian(x, 1, mode="nearest"))

    image, seed = rng.random((2, 5000))
    (expected,) = Differentiated(function, [image]).gradients(seed, image)
    tune(longest_scan=1000)
    assert_allclose(Differentiated(function, [image]).gradients(seed, image)[0], expected)
