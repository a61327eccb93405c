"""Random calls against the reference. Each also has the bits of the plainest call on the CPU."""

import cases
import draws
import pytest
from harness import scaled

from vicinal._filters import eager
from vicinal._kernels import schedules
from vicinal._kernels.cpu import integral, strip
from vicinal._plan import Kept, signals, tiles

_PAIRS = len(draws.FILTERS) * len(cases.TYPES)


@pytest.fixture
def _tiny_tiles(monkeypatch):
    """Cut small images as finely as huge ones are cut."""
    monkeypatch.setattr(eager, "_programs", Kept())
    for module, name, value in [
        (tiles, "_TILE_BYTES_PER_THREAD", 512),
        (tiles, "_GPU_TILE_BYTES", 512),
        (tiles, "_LEAST_SIDE", 5),
        (tiles, "_HALOS_PER_TILE", 0),
        (tiles, "_WORK_PER_CORE", 2000),
        (strip, "_LEAST_TASK", 16),
        (strip, "_WIDEST_ROW_BYTES", 64),
        (signals, "_ROW", 4),
        (signals, "_HALOS_PER_ROW", 1),
        (signals, "_ENOUGH_ROWS", 4),
        (schedules, "_LEAST_PACKED_WORK", 0),
        (integral, "_LEAST_BAND", 8),
        (integral, "_CACHED_BYTES", 0),
    ]:
        monkeypatch.setattr(module, name, value)


@pytest.mark.parametrize("seed", scaled(0, 2 * _PAIRS))
def test_cpu(seed):
    draws.draw(seed).check("cpu")


@pytest.mark.usefixtures("_tiny_tiles")
@pytest.mark.parametrize("seed", scaled(100_000, _PAIRS / 2))
def test_cpu_in_tiles(seed):
    draws.draw(seed).check("cpu")


@pytest.mark.parametrize("seed", scaled(200_000, _PAIRS / 4))
def test_accelerator(accelerator, seed):
    draws.draw(seed).check(accelerator)


@pytest.mark.usefixtures("_tiny_tiles")
@pytest.mark.parametrize("seed", scaled(300_000, len(draws.FILTERS)))
def test_accelerator_in_tiles(accelerator, seed):
    draws.draw(seed).check(accelerator)
