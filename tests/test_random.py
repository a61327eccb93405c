"""Random calls against the reference. Each also has the bits of the plainest call on the CPU."""

import cases
import draws
import pytest
from harness import scaled

_PAIRS = len(draws.FILTERS) * len(cases.TYPES)


@pytest.mark.parametrize("seed", scaled(0, 2 * _PAIRS))
def test_cpu(seed):
    draws.draw(seed).check("cpu")


@pytest.mark.usefixtures("tiny_tiles")
@pytest.mark.parametrize("seed", scaled(100_000, _PAIRS / 2))
def test_cpu_in_tiles(seed):
    draws.draw(seed).check("cpu")


@pytest.mark.parametrize("seed", scaled(200_000, _PAIRS / 7))
def test_accelerator(accelerator, seed):
    draws.draw(seed).check(accelerator)


@pytest.mark.usefixtures("tiny_tiles")
@pytest.mark.parametrize("seed", scaled(300_000, len(draws.FILTERS)))
def test_accelerator_in_tiles(accelerator, seed):
    draws.draw(seed).check(accelerator)
