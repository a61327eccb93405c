"""Every filter's time on an image, and on one of ten times its area."""

import functools
import sys
from pathlib import Path

import libraries
import numpy as np
from measure import heading, in_turns, line
from rows import random_image

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from samples import FILTERS, apply

_SIDES = 4096, 12_953


def _call(name, image):
    out = apply(name, image, 7, device="cpu")
    return functools.partial(apply, name, image, 7, out=out, device="cpu")


if __name__ == "__main__":
    images = [random_image((side, side), np.float32) for side in _SIDES]
    heading(["Filter"], [*(f"{side}², ms" for side in _SIDES), "Ratio"])
    for name in FILTERS:
        usual, large = in_turns(libraries.Library(), [_call(name, image) for image in images])
        line(name, usual, large, large / usual)
