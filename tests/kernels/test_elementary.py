"""Our own exp, log and arctan, against NumPy's in a wider type."""

import numpy as np
import pytest
from checks import assert_same_bits

import vicinal as vc

every_function = pytest.mark.parametrize("function", [np.exp, np.log, np.arctan])
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def _largest_error(function, x):
    """In units in the last place. Where the rounded truth is not finite, the result must be it."""
    found = function(vc.lazy(x)).compute("cpu")
    true = function(x.astype(np.float64 if x.itemsize == 4 else np.longdouble))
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
def test_it_is_within_two_units(rng, function, dtype):
    assert _largest_error(function, _values(rng, dtype, 200_000)) <= 2


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_the_special_values_are_exact(dtype):
    for function, given in [
        (np.exp, [0, -0.0, np.inf, -np.inf, np.nan, 1e4, -1e4]),
        (np.log, [1, 0, -0.0, -1, np.inf, -np.inf, np.nan]),
        (np.arctan, [0, -0.0, 1, np.inf, -np.inf, np.nan, np.finfo(dtype).smallest_subnormal]),
    ]:
        x = np.array(given, dtype)
        assert_same_bits(function(vc.lazy(x)).compute(), function(x.astype(float)).astype(dtype))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_every_device_gives_the_same_bits(accelerator, rng, dtype):
    x = vc.lazy(_values(rng, dtype, 20_000))
    results = np.exp(x), np.log(x), np.arctan(x)
    for ours, theirs in zip(
        *(vc.compute(*results, device=d) for d in (accelerator, "cpu")), strict=True
    ):
        assert_same_bits(ours, theirs)


@pytest.mark.slow
@every_function
def test_every_float32(function):
    parts = (np.arange(2**20, dtype=np.uint32) + np.uint32(part << 20) for part in range(2**12))
    print(largest := max(_largest_error(function, bits.view(np.float32)) for bits in parts))
    assert largest <= 2
