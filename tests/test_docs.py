"""The manual's code, where pytest does not run it as a doctest."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from cases import pixels
from checks import assert_same_bits

import vicinal as vc
from vicinal._cli.grammar import Grammar


@pytest.mark.parametrize("name", [n for n in vc.__all__ if inspect.isfunction(getattr(vc, n))])
def test_every_function_has_an_example(name):
    assert ">>> " in getattr(vc, name).__doc__


def test_the_filter_that_the_manual_adds(device, rng):
    page = Path(__file__).parents[1].joinpath("docs", "extending.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {})
    local_range, image = names["local_range"], pixels(rng, (20, 30), np.uint8)
    for given in (image, vc.lazy(image)):
        for gain in (1, 0.5):
            expected = np.rint(gain * vc.morphological_gradient(image, 3)).astype(np.uint8)
            assert_same_bits(local_range(given, 3, gain, device=device), expected)
    assert {"disk", "mode", "anchor"} <= Grammar.of("local_range", local_range).options.keys()
