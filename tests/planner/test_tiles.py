"""Images of more than 2³¹ pixels, and the launches that they are cut into."""

import contextlib
import math

import numpy as np
import pytest
from checks import assert_same_bits
from samples import apply, every_filter

import vicinal as vc
from vicinal._devices import find
from vicinal._kernels.tuning import Tuning
from vicinal._ops.graph import Program
from vicinal._planner.plan import Plan
from vicinal._planner.planner import Placement, plan
from vicinal._runtime.buffers import layout_of


@pytest.mark.alone
@every_filter
@pytest.mark.parametrize("shape", [(46_400, 46_401), (2**31 + 999,)], ids=["plane", "signal"])
def test_offsets_do_not_overflow(device, rng, shape, name):
    """Untouched zeros take no memory. Under PoCL only the end is computed, to save an hour."""
    image, out = np.zeros((2, *shape), np.uint8)
    corner, last = ((np.s_[-n:],) * len(shape) for n in (16, 8))
    image[last] = rng.integers(1, 4, image[last].shape)
    expected = apply(name, image[corner].copy(), dtype=np.uint8, device="cpu")[last]
    roi = (np.s_[:] if device == "cpu" or find(device).is_gpu else np.s_[-64:],)
    if device != "cpu":
        image, out = (vc.to_device(array, device) for array in (image, out))
    apply(name, image, roi=roi, out=out[roi], device=device)
    assert_same_bits(out[corner][last], expected)


@every_filter
def test_a_long_job_is_cut_into_short_launches(device, monkeypatch, name):
    """Between them Ctrl-C gets through, and a display driver sees progress."""
    outputs, side = [], 31

    def note(_, launch):
        sizes = launch.arguments
        if worker.is_host:
            outputs.append(math.prod(launch.grid) * sizes["strip"] * sizes["band"])
        else:
            outputs.append(sizes["height"] * sizes["width"])
        if len(outputs) == 20:
            raise KeyboardInterrupt

    monkeypatch.setattr(Plan, "add", note)
    image = np.lib.stride_tricks.as_strided(np.zeros(1, np.uint8), (2**16, 2**16), (2**16, 1))
    graph, worker = Program((apply(name, vc.lazy(image), side)._expr,)).lower(), find(device)
    placement = Placement([layout_of(image)._replace(is_numpy=False)])
    with contextlib.suppress(KeyboardInterrupt):
        plan(graph, placement, worker, worker.limits, Tuning())
    taps = side**2 if name in ("correlate", "convolve", "rolling_ball") else 1
    is_one_copy = name == "integral" and not worker.is_host  # of what the GPU's memory holds
    assert max(outputs) * taps <= 2**30 * worker.limits.cores or is_one_copy


def test_an_input_that_two_passes_read_counts_towards_a_tile(tune):
    tune(tile_bytes=(1 << 20) // find("cpu").limits.cores)
    image = vc.lazy(np.zeros((1024, 1024), np.float32), nodata=np.nan)
    assert "4 of 256×1024" in vc.box_mean(image, 3).explain("cpu")
