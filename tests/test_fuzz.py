"""Random calls and chains in random surroundings: against the reference, and between devices.

A seed fixes its whole case. To run one again, call `check_call(seed, device)` or its like.
"""

from functools import partial

import block_draws
import cases
import chains
import draws
import feature_draws
import fourier_draws
import gradient_draws
import holes
import numpy as np
import object_draws
import pytest
import resampling_draws
import shape_draws
import stencil_draws
import surroundings
import tone_draws
import variations
from checks import assert_same_bits
from harness import library, scaled
from recorder import GPU, Recorder

import vicinal as vc
from vicinal._devices import find
from vicinal._interop import devices
from vicinal._runtime.budget import TooLittleMemoryError
from vicinal._runtime.cache import CACHE
from vicinal._runtime.specialise import tuned

_PAIRS = len(draws.FILTERS) * len(cases.TYPES)


def check_call(seed, device):
    with surroundings.drawn(np.random.default_rng([seed, 1])):
        draws.draw(seed).check(device)


def check_holes(seed, device):
    with surroundings.drawn(np.random.default_rng([seed, 1])):
        holes.draw(seed).check(device)


check_variations = variations.check


def check_objects(seed, device):
    rng = np.random.default_rng([seed, 1])
    finest = {
        name: size for name, size in surroundings.FINEST_GLOBAL.items() if rng.random() < 0.25
    }
    if rng.random() < 0.5:
        finest |= {name: surroundings.FINEST[name] for name in ("least_task", "least_band")}
    with surroundings.drawn(rng, **finest):
        object_draws.check(seed, device)


def check_blocks(seed, device):
    with surroundings.drawn(np.random.default_rng([seed, 1])):
        block_draws.check(seed, device)


def check_chunks(seed, device):
    with library("dask").config.set(scheduler="sync"):
        block_draws.check(seed, device, library("dask.array"))


def check_stencil(seed, device):
    with surroundings.drawn(np.random.default_rng([seed, 1])):
        stencil_draws.check(seed, device)


def check_feature(seed, device):
    with surroundings.drawn(np.random.default_rng([seed, 1])):
        feature_draws.check(seed, device)


def check_fourier(seed, device):
    with surroundings.drawn(np.random.default_rng([seed, 1])):
        fourier_draws.check(seed, device)


def check_resampling(seed, device):
    with surroundings.drawn(np.random.default_rng([seed, 1])):
        resampling_draws.check(seed, device)


def check_shapes(seed, device):
    with surroundings.drawn(np.random.default_rng([seed, 1])):
        shape_draws.check(seed, device)


def check_tone(seed, device):
    with surroundings.drawn(np.random.default_rng([seed, 1])):
        tone_draws.check(seed, device)


def check_gradient(seed, device):
    gradient_draws.check(seed, device)


def check_chain(seed, device):
    """Fused, and whole or in blocks, against the same calls made one by one on the CPU."""
    rng, (image, chain, expected) = np.random.default_rng([seed, 1]), chains.draw(seed)
    with surroundings.drawn(rng):
        whole, index, order = cases.lay_out(image, rng.choice(cases.LAYOUTS), "end")
        given = vc.to_device(image, device) if rng.random() < 0.3 else whole[index].transpose(order)
        lazy = chain(vc.lazy(given))
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        try:
            result = lazy.compute(device, "1MB" if rng.random() < 0.3 else None)
        except TooLittleMemoryError:
            result = lazy.compute(device, chains.least_memory(partial(lazy.compute, device)))
        assert type(result) is type(given)
        assert_same_bits(result, expected)


def check_compiled(seed, device):
    """A chain under `jit`, which also returns a step from its middle, new or into `out`."""
    rng, (image, chain, expected) = np.random.default_rng([seed, 1]), chains.draw(seed)
    middle = int(rng.integers(1, 3))
    wanted = expected, chain(image, middle)
    with surroundings.drawn(rng):
        place = (lambda a: vc.to_device(a, device)) if rng.random() < 0.5 else np.copy
        out = tuple(place(np.zeros_like(each)) for each in wanted) if rng.random() < 0.5 else None
        compiled = vc.jit(lambda x: chain(x, (-1, middle)), device=device)
        for result, each in zip(compiled(place(image), out=out), wanted, strict=True):
            assert_same_bits(result, each)


def check_replay(seed, device):
    """A call at ever other sizes and values gives what it does when planned afresh.

    A `Recorder` shows that every argument of every launch is the same, whatever the device.
    """
    rng, case = np.random.default_rng([seed, 1]), draws.draw(seed)
    recorder, variants = Recorder(GPU if seed % 2 else None), [*draws.variants(rng, case, 8)]

    def launches(variant):
        variant.call("opencl:77")
        return [recorder.log.pop() for _ in recorder.log[:]]

    with (
        pytest.MonkeyPatch.context() as patch,
        tuned(**surroundings.draw_tuning(rng) if seed % 5 == 0 else {}),
    ):
        patch.setattr(devices, "find", lambda name: recorder if name == "opencl:77" else find(name))
        run = launches if device == "recorder" else lambda variant: variant.call(device)
        for variant, replayed in zip(variants, [*map(run, variants)], strict=True):
            print(variant)
            CACHE.clear()
            if device == "recorder":
                assert replayed == run(variant)
            else:
                assert_same_bits(replayed, run(variant))


def _runs(first, quick, count):
    """Seeds with one filter and type stay together, since they share kernels. Few are quick."""
    seeds = scaled(first, count)
    quick_ones = [pytest.param(seeds[i : i + 1]) for i in range(min(quick, len(seeds)))]
    rest = (seeds[quick:][i::_PAIRS] for i in range(min(len(seeds[quick:]), _PAIRS)))
    slow_ones = [pytest.param(each, marks=pytest.mark.slow) for each in rest]
    return pytest.mark.parametrize("seeds", quick_ones + slow_ones, ids=lambda s: s[0])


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


@_runs(0, 112, 728)
def test_calls_on_the_cpu(seeds):
    _check_all(check_call, seeds, "cpu")


@_runs(200_000, 5, 2 * len(draws.FILTERS))
@pytest.mark.thorough
def test_calls_on_a_gpu(accelerator, seeds):
    _check_all(check_call, seeds, accelerator)


@_runs(500_000, 28, 728)
def test_missing_pixels_on_the_cpu(seeds):
    _check_all(check_holes, seeds, "cpu")


@_runs(600_000, 1, 2 * len(draws.FILTERS))
@pytest.mark.thorough
def test_missing_pixels_on_a_gpu(accelerator, seeds):
    _check_all(check_holes, seeds, accelerator)


@_runs(1_900_000, 1, 50)
def test_variations_on_the_cpu(seeds):
    _check_all(check_variations, seeds, "cpu")


@_runs(2_000_000, 0, 2)
def test_variations_on_a_gpu(accelerator, seeds):
    _check_all(check_variations, seeds, accelerator)


@_runs(700_000, 5 * len(object_draws.CHECKS), 728)
def test_objects_on_the_cpu(seeds):
    _check_all(check_objects, seeds, "cpu")


@_runs(800_000, 4, 3 * len(object_draws.CHECKS))
@pytest.mark.thorough
def test_objects_on_a_gpu(accelerator, seeds):
    _check_all(check_objects, seeds, accelerator)


@_runs(900_000, 2 * len(block_draws.CALLS), 728)
def test_blocks_on_the_cpu(seeds):
    _check_all(check_blocks, seeds, "cpu")


@_runs(1_000_000, 2, 2 * len(block_draws.CALLS))
@pytest.mark.thorough
def test_blocks_on_a_gpu(accelerator, seeds):
    _check_all(check_blocks, seeds, accelerator)


@_runs(900_000, len(block_draws.CALLS), 364)
def test_chunks_on_the_cpu(seeds):
    _check_all(check_chunks, seeds, "cpu")


@_runs(1_100_000, 30, 728)
def test_stencils_on_the_cpu(seeds):
    _check_all(check_stencil, seeds, "cpu")


@_runs(1_200_000, 2, 40)
def test_stencils_on_a_gpu(accelerator, seeds):
    _check_all(check_stencil, seeds, accelerator)


@_runs(1_300_000, 2 * len(feature_draws.CHECKS), 364)
def test_features_on_the_cpu(seeds):
    _check_all(check_feature, seeds, "cpu")


@_runs(1_400_000, 1, 3 * len(feature_draws.CHECKS))
@pytest.mark.thorough
def test_features_on_a_gpu(accelerator, seeds):
    _check_all(check_feature, seeds, accelerator)


@_runs(2_100_000, 4 * len(resampling_draws.CHECKS), 728)
def test_resampling_on_the_cpu(seeds):
    _check_all(check_resampling, seeds, "cpu")


@_runs(2_200_000, 3, 6 * len(resampling_draws.CHECKS))
def test_resampling_on_a_gpu(accelerator, seeds):
    _check_all(check_resampling, seeds, accelerator)


@_runs(2_600_000, 2 * len(shape_draws.CHECKS), 728)
def test_shapes_on_the_cpu(seeds):
    _check_all(check_shapes, seeds, "cpu")


@_runs(2_600_000, 3, 3 * len(shape_draws.CHECKS))
@pytest.mark.thorough
def test_shapes_on_a_gpu(accelerator, seeds):
    _check_all(check_shapes, seeds, accelerator)


@_runs(2_700_000, 3 * len(tone_draws.CHECKS), 728)
@pytest.mark.thorough
def test_tone_on_the_cpu(seeds):
    _check_all(check_tone, seeds, "cpu")


@_runs(2_700_000, len(tone_draws.CHECKS), 4 * len(tone_draws.CHECKS))
@pytest.mark.thorough
def test_tone_on_a_gpu(accelerator, seeds):
    _check_all(check_tone, seeds, accelerator)


@_runs(1_500_000, len(gradient_draws.FILTERS), 728)
@pytest.mark.thorough
def test_gradients_on_the_cpu(seeds):
    _check_all(check_gradient, seeds, "cpu")


@_runs(1_600_000, 1, 2 * len(gradient_draws.FILTERS))
@pytest.mark.thorough
def test_gradients_on_a_gpu(accelerator, seeds):
    _check_all(check_gradient, seeds, accelerator)


@_runs(1_700_000, 24, 364)
def test_ffts_on_the_cpu(seeds):
    _check_all(check_fourier, seeds, "cpu")


@_runs(1_800_000, 2, 40)
def test_ffts_on_a_gpu(accelerator, seeds):
    _check_all(check_fourier, seeds, accelerator)


@_runs(300_000, 25, 80)
def test_chains_on_the_cpu(seeds):
    _check_all(check_chain, seeds, "cpu")


@_runs(400_000, 2, 8)
def test_chains_on_a_gpu(accelerator, seeds):
    _check_all(check_chain, seeds, accelerator)


@_runs(300_000, 15, 80)
def test_compiled_functions_on_the_cpu(seeds):
    _check_all(check_compiled, seeds, "cpu")


@_runs(400_000, 1, 8)
def test_compiled_functions_on_a_gpu(accelerator, seeds):
    _check_all(check_compiled, seeds, accelerator)


@_runs(0, 28, 364)
def test_replays_launch_what_a_new_plan_does(seeds):
    _check_all(check_replay, seeds, "recorder")


@_runs(0, 14, 112)
def test_replays_on_the_cpu(seeds):
    _check_all(check_replay, seeds, "cpu")


@_runs(200_000, 1, 14)
def test_replays_on_a_gpu(accelerator, seeds):
    _check_all(check_replay, seeds, accelerator)
