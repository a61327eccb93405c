"""A Gaussian's derivatives are exact on polynomials, at any sigma and spacing."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import vicinal as vc


@pytest.mark.parametrize("sigma", [0, 0.1, 0.25, 0.6, 1, 3.3])
@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_a_polynomial_gives_its_derivative(order, sigma):
    x = np.arange(-20.0, 21)
    curve = 1000 + 7 * x ** (order - 1) + 3 * x**order + 0.5 * x ** (order + 1)
    true = 3 * math.factorial(order) + 0.5 * math.factorial(order + 1) * x
    assert_allclose(vc.gaussian(curve, sigma, order=order)[15:-15], true[15:-15], atol=1e-7)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_sigma_for_each_sample_has_the_same_taps(order, device, rng):
    lines, sigmas = rng.random((3, 30)), np.array([[0.1], [0.7], [2]])
    each = [
        vc.gaussian(*pair, order=order, radius=6) for pair in zip(lines, sigmas.flat, strict=True)
    ]
    together = vc.gaussian(lines, sigmas, order=order, radius=6, axes=1, device=device)
    assert_allclose(together, each, atol=1e-12)


def test_coarse_planes_have_true_derivatives():
    flat, spacing = np.full((9, 20, 20), 1000, np.float32), (4, 1, 1)
    assert abs(vc.laplacian_of_gaussian(flat, 1, spacing=spacing)).max() < 1e-3
    ramp = 4 * np.indices(flat.shape)[0].astype(np.float32)
    assert_allclose(vc.gradient_magnitude(ramp, 1, spacing=spacing)[1:-1], 1, atol=1e-5)


@pytest.mark.parametrize("black_ridges", [False, True])
@pytest.mark.parametrize("level", [np.uint8(100), np.uint16(65000), np.float32(0.7), 1e9])
@pytest.mark.thorough
def test_a_constant_has_no_ridge(level, black_ridges):
    for shape in (30, 40), (12, 14, 16):
        assert not vc.frangi(np.full(shape, level), [0.5, 1, 4], black_ridges=black_ridges).any()


def test_the_faintest_line_is_a_ridge():
    image = np.full((30, 41), 60000, np.uint16)
    image[:, 20] -= 1
    assert vc.frangi(image, [1])[15].argmax() == 20
