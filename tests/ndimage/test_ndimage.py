"""`vicinal.ndimage` against SciPy itself. `make test-scipy` runs SciPy's own suite on it."""

import inspect
import logging
import pickle
import sys
import types

import numpy as np
import pytest
import scipy.ndimage
import scipy_draws
from checks import assert_same_bits
from harness import library, python, scaled, sweep
from surroundings import FINEST

import vicinal as vc
from vicinal import ndimage


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.DEBUG, "vicinal.ndimage")
    return caplog


def _check(seed, log, put=lambda array: array):
    name, image, keywords = scipy_draws.draw(seed)
    given = {k: put(v) if k == "mask" and v is not None else v for k, v in keywords.items()}
    try:
        with np.errstate(all="ignore"):
            expected = getattr(scipy.ndimage, name)(image, **keywords)
    except (TypeError, RuntimeError) as error:
        with pytest.raises(TypeError if isinstance(error, TypeError) else RuntimeError):
            getattr(ndimage, name)(put(image), **given)
        return
    result = getattr(ndimage, name)(put(image), **given)
    (message,) = log.messages
    assert message == f"{name} ran on Vicinal" or "follows a mask for many steps" in message
    assert type(result) is type(put(image))
    assert not isinstance(result, np.ndarray) or result.flags.c_contiguous
    slack = 1e-12 * (name == "uniform_filter" and expected.dtype == np.float64)  # SciPy's drifts
    np.testing.assert_allclose(np.asarray(result), expected, 0, slack, strict=True)


@pytest.mark.parametrize("seed", sweep(0, 3 * len(scipy_draws.NAMES), 400))
def test_a_random_call(seed, log):
    _check(seed, log)


@pytest.mark.parametrize("seed", scaled(5000, 4 * len(scipy_draws.NAMES)))
def test_a_random_call_on_cuda(cuda, seed, log):
    _check(seed, log, lambda array: vc.to_device(array, cuda))


@pytest.mark.parametrize("sigma", [0.5, 1, 2, 3, 7.3])
def test_every_flat_level_is_cut_as_scipy_cuts_it(device, sigma):
    levels = np.broadcast_to(np.arange(256, dtype=np.uint8)[:, None, None], (256, 3, 20)).copy()
    weights = np.full((3, 5), 1 / 15)
    for name, argument in [
        ("gaussian_filter", sigma),
        ("uniform_filter", 7),
        ("convolve", weights),
    ]:
        result = getattr(ndimage, name)(vc.to_device(levels, device), argument, axes=(1, 2))
        expected = getattr(scipy.ndimage, name)(levels, argument, axes=(1, 2))
        assert_same_bits(np.asarray(result), expected)
    assert (expected != levels).any()


def test_tiles_keep_the_order_of_a_sum(tune, rng):
    tune(**FINEST)
    image = rng.normal(size=(70, 150, 2))
    for name, argument in [("gaussian_laplace", 1.5), ("correlate", rng.normal(size=(4, 3, 2)))]:
        expected = getattr(scipy.ndimage, name)(image, argument)
        assert_same_bits(getattr(ndimage, name)(image, argument), expected)


@pytest.mark.parametrize("iterations", [-1, 37])
def test_a_dilation_finds_its_way_through_a_maze(device, rng, iterations):
    mask, seeds = rng.random((60, 90)) < 0.65, np.zeros((60, 90), bool)
    seeds[30, 40:50] = True
    expected = scipy.ndimage.binary_dilation(seeds, None, iterations, mask)
    seeds, mask = (vc.to_device(each, device) for each in (seeds, mask))
    assert_same_bits(np.asarray(ndimage.binary_dilation(seeds, None, iterations, mask)), expected)
    assert expected.sum() > 500


def test_it_has_scipys_names_and_signatures():
    for name in scipy.ndimage.__all__:
        ours, theirs = getattr(ndimage, name), getattr(scipy.ndimage, name)
        assert inspect.signature(ours) == inspect.signature(theirs)
        assert pickle.loads(pickle.dumps(ours)) is ours


def test_output_may_be_the_input(rng):
    image = rng.normal(size=(9, 30))
    expected = scipy.ndimage.gaussian_filter(image, 2)
    assert ndimage.gaussian_filter(image, 2, 0, image) is image
    assert_same_bits(image, expected)


def test_a_nan_stays_in_its_window():
    signal = np.where(np.arange(9) == 2, np.nan, 1)
    for filter in (ndimage.uniform_filter, ndimage.maximum_filter, ndimage.median_filter):
        assert np.flatnonzero(np.isnan(filter(signal, 3))).tolist() == [1, 2, 3]


_HANDED_OVER = [
    ("fourier_shift", lambda x: (x, 2), "not implemented"),
    ("label", lambda x: (x, np.eye(3)), "its structure"),
    ("generic_filter", lambda x: (x, np.ptp, 2), "not implemented"),
    ("median_filter", lambda x: (x[None, None], 2), "over three axes"),
    ("correlate", lambda x: (x, np.array([[1j]])), "complex"),
]


@pytest.mark.parametrize(("name", "arguments", "why"), _HANDED_OVER)
def test_the_rest_goes_to_scipy(log, name, arguments, why):
    given = arguments(np.eye(4))
    np.testing.assert_equal(getattr(ndimage, name)(*given), getattr(scipy.ndimage, name)(*given))
    assert log.messages[0].startswith(f"{name} went to SciPy")
    assert why in log.messages[0]


@pytest.mark.parametrize(("name", "arguments", "why"), _HANDED_OVER)
def test_the_rest_makes_no_silent_trip_to_the_host(accelerator, name, arguments, why):
    with pytest.raises(NotImplementedError, match=f"{why}.*array on a GPU"):
        getattr(ndimage, name)(*arguments(vc.to_device(np.eye(4), accelerator)))


@pytest.mark.parametrize("kind", ["torch", "jax.numpy", "dask.array", "lazy"])
def test_what_goes_in_comes_out(rng, kind):
    put, image = vc.lazy if kind == "lazy" else library(kind).asarray, rng.random((20, 30), "f4")

    def job(module, put):
        bright = module.gaussian_filter(put(image), 1) > 0.5
        return module.binary_opening(bright, iterations=2, mask=put(image > 0.1))

    result = job(ndimage, put)
    assert type(result) is type(put(image))
    assert_same_bits(np.asarray(result), job(scipy.ndimage, np.asarray))


def test_a_patch_reaches_names_imported_before_and_under_it(monkeypatch):
    theirs = scipy.ndimage.median_filter
    early, late, ours = modules = [types.ModuleType(name) for name in ("early", "late", "ours")]
    for module in modules:
        monkeypatch.setitem(sys.modules, module.__name__, module)
    early.median, ours.median = theirs, ndimage.median_filter
    with ndimage.patch():
        with ndimage.patch():
            late.median = scipy.ndimage.median_filter
        assert early.median is late.median is ndimage.median_filter
    assert early.median is late.median is scipy.ndimage.median_filter is theirs
    assert ours.median is ndimage.median_filter


def test_scikit_image_runs_on_a_patch(log, rng):
    filters, image = library("skimage.filters"), rng.integers(0, 255, (30, 40), np.uint8)
    jobs = [filters.gaussian, filters.median, filters.sobel]  # the last imports SciPy's by name
    expected = [job(image) for job in jobs]
    ndimage.patch()
    try:
        results = [job(image) for job in jobs]
    finally:
        ndimage.unpatch()
    np.testing.assert_equal(results, expected)
    names = "gaussian_filter", "median_filter", "convolve"
    assert set(log.messages) == {f"{name} ran on Vicinal" for name in names}


def test_it_says_how_to_get_scipy():
    script = """
        import sys
        sys.modules["scipy"] = None
        try:
            from vicinal import ndimage
        except ImportError as error:
            print(error)
    """
    assert "pip install scipy" in python(script)
