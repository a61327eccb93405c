"""An ordinary call of any filter, from the names of its parameters."""

import inspect

import numpy as np
import pytest
from cases import Case

from vicinal._api.catalogue import FILTERS
from vicinal._cli.grammar import GRAMMARS

every_filter = pytest.mark.parametrize("name", FILTERS)


def filters_with(*parameters):
    """Those that take any of these."""
    taken = {
        n: {*inspect.signature(f).parameters, *GRAMMARS[n].options} for n, f in FILTERS.items()
    }
    return pytest.mark.parametrize("name", [n for n in FILTERS if taken[n] & {*parameters}])


def arguments(name, sides):
    """For a window of these sides, where the filter has a choice. Weights are all one."""
    sigma = tuple(side // 2 / 4 for side in sides)
    known = {
        **dict.fromkeys(["size", "footprint"], sides),
        **dict.fromkeys(["sigma", "high"], sigma),
        "weights": [*map(np.ones, sides)] if name == "separable" else np.broadcast_to(1.0, sides),
        "low": tuple(each / 2 for each in sigma),
        "radius": tuple(side // 2 for side in sides),
        "axis": 0,
        "amount": 0.5,
        "rank": 1,
        "q": 30,
    }
    _, *own, _ = inspect.signature(FILTERS[name]).parameters.values()
    return [known[each.name] for each in own if each.default is each.empty]


def sample(name, image, side=3, mode="reflect", **keywords):
    image = np.asarray(image)
    sides = side if isinstance(side, tuple) else (side,) * image.ndim
    shared = {"mode": mode, "cval": 0, "anchor": tuple(n // 2 for n in sides)}
    keywords |= {key: value for key, value in shared.items() if key in GRAMMARS[name].options}
    return Case(name, image, arguments(name, sides), keywords | {"axes": (*range(image.ndim),)})


def apply(name, image, side=3, **keywords):
    sides = side if isinstance(side, tuple) else (side,) * image.ndim
    return FILTERS[name](image, *arguments(name, sides), **keywords)
