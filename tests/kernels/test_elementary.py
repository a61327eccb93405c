"""Our own elementary functions, against NumPy's in a wider type."""

import numpy as np
import pytest
from checks import assert_same_bits
from numpy.testing import assert_allclose

import vicinal as vc

_OF_ONE = [np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p, np.cbrt]
_OF_ONE += [np.tanh, np.sin, np.cos, np.arctan]
_UNITS = {np.tanh: 3, np.arctan2: 3}  # and 2 for the others

every_function = pytest.mark.parametrize("function", _OF_ONE)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def _largest_error(function, x, *y):
    """In units in the last place. Where the rounded truth is not finite, the result must be it."""
    found = function(vc.lazy(x), *y).compute("cpu")
    true = function(x.astype(np.float64 if x.itemsize == 4 else np.longdouble), *y)
    is_finite = np.isfinite(nearest := true.astype(x.dtype))
    assert_same_bits(found[~is_finite], nearest[~is_finite])
    below = np.nextafter(np.abs(nearest), 0)
    return np.max(np.abs(found - true) / np.spacing(below), where=is_finite, initial=0)


def _values(rng, dtype, count):
    """Any bits, ordinary numbers, and the neighbours of each place where a method changes."""
    info = np.finfo(dtype)
    edges = [0, 0.5, 0.5**0.5, 1, 2**0.5, 2, info.tiny, info.smallest_subnormal, info.max, np.inf]
    edges += [np.log(each) for each in edges[6:9]]
    edges = np.array([*edges, np.nan], dtype)
    near = np.concatenate([edges, np.nextafter(edges, 0), np.nextafter(edges, np.inf)])
    bits = np.frombuffer(rng.bytes(count * info.bits // 8), dtype)
    ordinary = rng.normal(size=count) * rng.choice([0.3, 2, 40, 400], count)
    return np.concatenate([near, -near, bits, ordinary.astype(dtype)])


@every_function
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_it_is_within_a_few_units(rng, function, dtype):
    assert _largest_error(function, _values(rng, dtype, 100_000)) <= _UNITS.get(function, 2)


@pytest.mark.parametrize("function", [np.power, np.arctan2])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_functions_of_two_numbers(rng, function, dtype):
    x = _values(rng, dtype, 50_000)
    # The second half are powers that come near the ends of the type's range.
    far = rng.uniform(-1, 1, x.size) * np.log(np.finfo(dtype).max) / np.log(abs(x))
    y = np.concatenate([rng.permutation(x), np.rint(far), far]).astype(dtype)
    assert _largest_error(function, np.tile(x, 3), y) <= _UNITS.get(function, 2)
    special = np.array([0, 0.5, 1, 2, 3, np.inf, np.nan], dtype)
    x, y = map(np.ravel, np.meshgrid(*[np.concatenate([special, -special])] * 2))
    found, expected = function(vc.lazy(x), y).compute(), function(x, y)
    assert_allclose(found, expected, 4 * np.finfo(dtype).eps)
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_results_that_a_float_holds_are_exact(dtype):
    whole = np.arange(1, 11, dtype=dtype)
    bases, tens = vc.lazy(whole[:, None]), (10 ** np.arange(1, 11)).astype(dtype)
    assert_same_bits(
        (bases ** whole[:7]).compute(), (whole[:, None].astype(int) ** range(1, 8)).astype(dtype)
    )
    for function, given in {
        np.log10: tens,
        np.log2: 2**whole,
        np.cbrt: whole * whole * whole,
    }.items():
        assert_same_bits(function(vc.lazy(given)).compute(), whole)
    assert_same_bits(np.exp2(vc.lazy(whole)).compute(), np.ldexp(np.ones(10, dtype), range(1, 11)))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_the_special_values_are_exact(dtype):
    for function, given in [
        (np.exp, [0, -0.0, np.inf, -np.inf, np.nan, 1e4, -1e4]),
        (np.log, [1, 0, -0.0, -1, np.inf, -np.inf, np.nan]),
        *((f, [0, -0.0, np.inf, -np.inf, np.nan]) for f in _OF_ONE),
        (np.arctan, [0, -0.0, 1, np.inf, -np.inf, np.nan, np.finfo(dtype).smallest_subnormal]),
    ]:
        x = np.array(given, dtype)
        assert_same_bits(function(vc.lazy(x)).compute(), function(x.astype(float)).astype(dtype))


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_every_device_gives_the_same_bits(accelerator, rng, dtype):
    x = vc.lazy(_values(rng, dtype, 20_000))
    results = *(function(x) for function in _OF_ONE), x ** x[::-1], np.arctan2(x, x[::-1])
    for ours, theirs in zip(
        *(vc.compute(*results, device=d) for d in (accelerator, "cpu")), strict=True
    ):
        assert_same_bits(ours, theirs)


@pytest.mark.slow
@every_function
def test_every_float32(function):
    parts = (np.arange(2**20, dtype=np.uint32) + np.uint32(part << 20) for part in range(2**12))
    print(largest := max(_largest_error(function, bits.view(np.float32)) for bits in parts))
    assert largest <= _UNITS.get(function, 2)
