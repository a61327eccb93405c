"""Random calls and chains in random surroundings: against the reference, and between devices.

A seed fixes its whole case. To run one again, call `check_call(seed, device)` or `check_chain`.
"""

import cases
import chains
import draws
import numpy as np
import pytest
import surroundings
from checks import assert_same_bits
from harness import scaled

import vicinal as vc

_PAIRS = len(draws.FILTERS) * len(cases.TYPES)


def check_call(seed, device):
    with pytest.MonkeyPatch.context() as patch:
        surroundings.draw(patch, np.random.default_rng([seed, 1]))
        draws.draw(seed).check(device)


def check_chain(seed, device):
    """Fused, and whole or in blocks, against the same calls made one by one on the CPU."""
    rng, (image, chain, expected) = np.random.default_rng([seed, 1]), chains.draw(seed)
    with pytest.MonkeyPatch.context() as patch:
        surroundings.draw(patch, rng)
        whole, index, order = cases.lay_out(image, rng.choice(cases.LAYOUTS), "end")
        given = vc.to_device(image, device) if rng.random() < 0.3 else whole[index].transpose(order)
        lazy = chain(vc.lazy(given))
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        result = lazy.compute(device, "1MB" if rng.random() < 0.3 else None)
        assert type(result) is type(given)
        assert_same_bits(result, expected)


def _runs(first, count):
    """Seeds with one filter and type stay together, since they share kernels."""
    seeds = scaled(first, count)
    return pytest.mark.parametrize(
        "seeds", [seeds[i::_PAIRS] for i in range(min(len(seeds), _PAIRS))], ids=lambda s: s[0]
    )


def _check_all(check, seeds, device):
    failures = []
    for seed in seeds:
        try:
            check(seed, device)
        except Exception as error:
            error.add_note(f"{check.__name__}({seed}, {device!r})")
            failures.append(error)
    if failures:
        raise failures[0] if len(failures) == 1 else ExceptionGroup("seeds failed", failures)


@_runs(0, 500)
def test_calls_on_the_cpu(seeds):
    _check_all(check_call, seeds, "cpu")


@_runs(200_000, len(draws.FILTERS))
def test_calls_on_a_gpu(accelerator, seeds):
    _check_all(check_call, seeds, accelerator)


@_runs(300_000, 40)
def test_chains_on_the_cpu(seeds):
    _check_all(check_chain, seeds, "cpu")


@_runs(400_000, 4)
def test_chains_on_a_gpu(accelerator, seeds):
    _check_all(check_chain, seeds, accelerator)
