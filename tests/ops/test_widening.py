"""Integer arithmetic never wraps on narrow pixels, and takes no wider a type than it must."""

import itertools
import operator

import numpy as np
import pytest
from cases import pixels
from harness import sweep
from reference import limits

import vicinal as vc

_NARROW = [*map(np.dtype, ("u1", "i1", "u2", "i2"))]
_BY_SIZE = [*map(np.dtype, ("u1", "i1", "u2", "i2", "u4", "i4", "i8"))]
_BINARY = operator.add, operator.sub, operator.mul, np.minimum, np.maximum
_UNARY = operator.neg, abs, lambda x: x**2, lambda x: x // 3, lambda x: x << 3, lambda x: x % 7


def _formula(rng, depth):
    """A random function of two images."""
    if depth == 0:
        return operator.itemgetter(int(rng.integers(2)))
    a, b = (_formula(rng, depth - 1 - int(rng.integers(depth)) * i) for i in range(2))
    unary, binary = (each[rng.integers(len(each))] for each in (_UNARY, _BINARY))
    number = int(rng.choice([1, 2, 255, 256, -3, 1000]))
    return [
        lambda x: unary(a(x)),
        lambda x: binary(a(x), b(x)),
        lambda x: binary(a(x), b(x)),
        lambda x: binary(number, a(x)),
    ][rng.integers(4)]


def _ends(rng, dtype, order):
    """Random pixels, after every pair of the type's ends."""
    ends = np.array(limits(dtype), dtype)[[[0, 0, 1, 1], [0, 1, 0, 1]][order]]
    return np.append(ends, pixels(rng, 60, dtype))


@pytest.mark.parametrize("seed", sweep(0, 24, 600))
def test_a_formula_gives_the_true_values(seed):
    rng = np.random.default_rng(seed)
    formula = _formula(rng, int(rng.integers(1, 4)))
    images = [_ends(rng, _NARROW[rng.integers(4)], order) for order in range(2)]
    expected = formula([each.astype(object) for each in images])
    way = [
        lambda *x: formula([*map(vc.lazy, x)]).compute(),
        lambda *x: np.asarray(formula([vc.to_device(each, "cpu") for each in x])),
        vc.jit(lambda *x: formula(x)),
        vc.stencil(lambda *x: formula([each[0] for each in x])),
    ][seed % 4]
    if (result := way(*images)).dtype.kind == "f":  # past 64 bits
        np.testing.assert_allclose(result, expected.astype(float), rtol=1e-15)
    else:
        assert result.tolist() == expected.tolist()


@pytest.mark.parametrize("function", [operator.add, operator.sub, operator.mul])
def test_the_type_is_numpys_or_else_the_narrowest(function):
    operands = [*_NARROW, 0, 1, 255, -1, 300]
    for pair in itertools.product(operands, repeat=2):
        if all(isinstance(each, int) for each in pair):
            continue
        ends = ([each] if isinstance(each, int) else limits(each) for each in pair)
        values = [*itertools.starmap(function, itertools.product(*ends))]
        natural = np.result_type(*(0 if isinstance(each, int) else each for each in pair))
        holding = (
            t
            for t in (natural, *_BY_SIZE)
            if limits(t)[0] <= min(values) <= max(values) <= limits(t)[1]
        )
        images = (each if isinstance(each, int) else vc.lazy(np.zeros(1, each)) for each in pair)
        assert function(*images).dtype == next(holding), pair


def test_wide_pixels_follow_numpy_but_for_an_unsigned_difference():
    assert (vc.lazy(np.uint32([1])) - np.uint32([3])).compute().tolist() == [-2]
    assert (vc.lazy(np.int32([2**31 - 1])) + 1).compute().tolist() == [-(2**31)]


def test_the_everyday_formulas_are_right_on_uint16(device):
    red, infrared = vc.lazy(np.uint16([3000, 40000])), vc.lazy(np.uint16([1000, 60000]))
    assert ((infrared - red) / (infrared + red)).compute(device).tolist() == [-0.5, 0.2]
    spot = np.pad(np.uint16([[9000]]), 20, constant_values=1000)
    narrow, wide = (vc.gaussian(spot, sigma).astype(int) for sigma in (1, 4))
    found = vc.gaussian(x := vc.lazy(spot), 1) - vc.gaussian(x, 4) > 20
    assert (found.compute(device) == (narrow - wide > 20)).all()


def test_widened_arithmetic_is_one_kernel(device, launches):
    a, b = (vc.lazy(vc.to_device(np.full((40, 70), n, np.uint8), device)) for n in (3, 250))
    assert (np.asarray(((a - b) ** 2 * 3 + a).compute()) == 3 * 247**2 + 3).all()
    assert len(launches) == 1
