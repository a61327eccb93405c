"""Operators and ufuncs, against NumPy's own."""

import operator

import numpy as np
import pytest
from cases import TYPES, pixels
from checks import assert_same_bits
from harness import slow
from reference import is_float, limits

import vicinal as vc
from vicinal._kernels.pointwise.ufuncs import NAMES

_CLOSE = {"exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "power", "hypot"}
_CLOSE |= {"sin", "cos", "tanh", "arctan", "arctan2", "cbrt"}
_EITHER_ZERO = {"minimum", "maximum", "fmin", "fmax"}  # NumPy's choice depends on the processor

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def _operands(rng, dtype):
    """Every pair of awkward values, and random ones."""
    dtype = np.dtype(dtype)
    if is_float(dtype):
        most = float(np.finfo(dtype).max)
        awkward = [0, -0.0, 1, -1, 0.5, -0.7, 2.5, -3, most / 2, 4 / most, np.inf, -np.inf, np.nan]
    else:
        low, high = (0, 1) if dtype.kind == "b" else limits(dtype)
        awkward = [
            n for n in (low, low + 1, -7, -1, 0, 1, 2, 7, 8, 63, 64, high) if low <= n <= high
        ]
    grids = np.meshgrid(*[np.array(awkward, dtype)] * 2)
    return [np.concatenate([grid.ravel(), pixels(rng, 99, dtype)]) for grid in grids]


def _check(name, dtype, device, rng):
    ufunc = getattr(np, name)
    arguments = _operands(rng, dtype)[: ufunc.nin]
    if name == "power" and dtype.kind == "i":
        arguments[1] = arguments[1].clip(0)
    try:
        expected = ufunc(*arguments)
    except TypeError:
        with pytest.raises(TypeError):
            ufunc(*map(vc.lazy, arguments))
        return
    if name == "reciprocal" and not is_float(expected.dtype):
        with pytest.raises(TypeError, match="astype"):
            ufunc(vc.lazy(arguments[0]))
        return
    result = ufunc(*map(vc.lazy, arguments)).compute(device)
    print(name, dtype)
    if expected.dtype.kind in "iu" and result.dtype != expected.dtype:  # see test_widening.py
        fits = result.dtype.kind != "f" or abs(result) < 2**53
        result, expected = result[fits].astype("i8").astype(expected.dtype), expected[fits]
    if name in _CLOSE and is_float(expected.dtype):
        assert result.dtype == expected.dtype
        info = np.finfo(expected.dtype)
        np.testing.assert_allclose(result, expected, rtol=8 * info.eps, atol=info.tiny)
    elif name in _EITHER_ZERO:
        np.testing.assert_array_equal(result, expected, strict=True)
    else:
        assert_same_bits(result, expected)


@pytest.mark.parametrize("dtype", ["?", "u1", "f4", *slow("i2", "i8", "f8")])
@pytest.mark.thorough
def test_every_ufunc(dtype, rng):
    for name in sorted(NAMES):
        _check(name, np.dtype(dtype), "cpu", rng)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("multiply", "u2"),
        ("floor_divide", "i1"),
        ("divide", "f2"),
        ("power", "f4"),
        ("hypot", "f4"),
    ],
)
def test_some_ufuncs_on_opencl(name, dtype, opencl, rng):
    _check(name, np.dtype(dtype), opencl, rng)


@pytest.mark.parametrize("name", sorted(NAMES))
def test_every_ufunc_on_cuda(name, cuda, rng):
    for dtype in ("u2", "i1", "i8", "f4", "f8"):
        _check(name, np.dtype(dtype), cuda, rng)


@pytest.mark.parametrize("seed", range(40))
def test_promotion(seed):
    rng = np.random.default_rng(seed)
    types = [dtype for dtype in TYPES if dtype.kind != "V"]
    image, other = (pixels(rng, (3, 20), types[rng.integers(len(types))]) for _ in range(2))
    operate = rng.choice([operator.add, operator.mul, operator.truediv, operator.lt, np.minimum])
    operand = [other, other[0], other[:, :1], other[0, 0], 3, 0.1, True][seed % 7]
    order = slice(None, None, int(rng.choice([1, -1])))
    for start in (vc.lazy(image), vc.to_device(image, "cpu")):
        result = operate(*[start, operand][order])
        assert type(result) is type(start)
        expected = operate(*[image, operand][order])
        result = result.astype(expected.dtype) if result.dtype.kind in "iu" else result
        np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: x > 300,
        lambda x: x != -1,
        lambda x: x.astype(np.int64) - 100 < x.astype(np.uint64) << 56,
        lambda x: x.astype(np.int8) ** 3,
        lambda x: x**2.0 + x**0.5,
        lambda x: 2 ** (x % 9),
        lambda x: x.astype(np.float16) * 0.1,
        lambda x: (x / 3).astype(np.int16),
        lambda x: np.clip(x, -5, 100),
        lambda x: x.clip(None, 99.5),
        lambda x: x.clip(x[::-1], 200),
        lambda x: ~(x > 9) | (x == 200) ^ (x <= 99) & (x >= 50),
        lambda x: x - x[3] + x[None, -1],
        lambda x: x[5] * 2,
        lambda x: x[:0] + 1,
    ],
)
def test_formulas(formula):
    image = np.arange(256, dtype=np.uint8)
    expected = formula(image)
    for start in (vc.lazy(image), vc.to_device(image, "cpu")):
        result = formula(start)
        assert result.dtype == expected.dtype or result.dtype.kind in "iu"
        assert_same_bits(np.asarray(result.astype(expected.dtype)), expected)


def test_a_float_that_is_too_large_saturates_and_nan_is_zero():
    image = vc.lazy([-1e30, -1.9, np.nan, 1.9, 1e30])
    assert image.astype(np.int8).compute().tolist() == [-128, -1, 0, 1, 127]


def test_where(rng):
    mask, image = pixels(rng, (5, 1), bool), pixels(rng, (5, 40), np.int16)
    assert_same_bits(vc.where(mask, vc.lazy(image), 0.5).compute(), np.where(mask, image, 0.5))
    assert_same_bits(vc.where(image, 1, 2), np.where(image, 1, 2))


def test_a_device_array_has_the_operators(device, rng):
    image = pixels(rng, (20, 30, 3), np.float32)
    held = vc.to_device(image, device)
    result = held[::2] * image[1::2] > np.float32([1, 2, 3])
    assert result.device == held.device
    assert_same_bits(np.asarray(result), image[::2] * image[1::2] > [1, 2, 3])


@pytest.mark.parametrize(
    ("formula", "error", "cause"),
    [
        (lambda x: vc.lazy(np.int32([1])) + x + 2**40, OverflowError, "int32"),
        (lambda x: x**-1, ValueError, "negative"),
        (lambda x: x + np.ones(7), ValueError, "do not broadcast"),
        (lambda x: x * 1j, TypeError, "complex"),
        (lambda x: np.arcsin(x), TypeError, "no arcsin"),
        (lambda x: np.add.reduce(x), TypeError, "no add.reduce"),
        (lambda x: np.add(x, 1, out=np.ones(9)), TypeError, "out="),
        (lambda x: x[x > 1], TypeError, "vicinal.where"),
        (lambda x: x[9], IndexError, "outside axis 0"),
        (lambda x: x[0, 0], IndexError, "too many"),
        (lambda x: x > 1 and x < 3, ValueError, "no truth value"),
    ],
)
def test_refusals(formula, error, cause):
    for start in (vc.lazy(np.ones(9, np.uint8)), vc.to_device(np.ones(9, np.uint8), "cpu")):
        with pytest.raises(error, match=cause):
            formula(start)
