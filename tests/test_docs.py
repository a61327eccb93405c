"""The manual's code, where pytest does not run it as a doctest."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from checks import assert_same_bits

import vicinal as vc


@pytest.mark.parametrize("name", [n for n in vc.__all__ if inspect.isfunction(getattr(vc, n))])
def test_every_function_has_an_example(name):
    assert ">>> " in getattr(vc, name).__doc__


def test_the_filter_that_the_manual_adds(device, rng):
    page = Path(__file__).parents[1].joinpath("docs", "extending.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {})
    image = rng.normal(size=(20, 30)).astype(np.float32) + np.repeat(np.float32([0, 100]), 15)
    result = names["denoise"](vc.to_device(image, device), 5.0)
    assert_same_bits(result, names["denoise"](vc.lazy(image), 5.0).compute("cpu"))
    assert np.asarray(result)[:, :10].std() < 0.4
    assert np.diff(np.asarray(result))[:, 14].min() > 95
