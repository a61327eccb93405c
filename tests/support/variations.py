"""Many calls of one filter, which share its kernels and a few results of the reference.

Compiling and brute force take a hundred times as long as a call, so this is how a million are made.
"""

from dataclasses import replace

import draws
import holes
import numpy as np
import surroundings
from checks import assert_matches

IMAGES, CALLS = 5, 20  # for each seed, and for each image


def _plain(rng, first, device):
    whole = draws.on_another_image(rng, first)
    expected = whole.expected()

    def call():
        print(case := draws.placed(rng, whole))
        part = expected[case.roi]
        edge = rng.choice(["start", "end"])
        assert_matches(case.run(device, getattr(part, "low", part), edge), part)

    return call


def _with_holes(rng, first, device):
    whole = draws.on_another_image(rng, first.case)
    mask = None if first.mask is None else holes.draw_mask(rng, whole.image)
    expected, valid = replace(first, case=whole, mask=mask).expected()

    def call():
        print(holed := replace(first, case=draws.placed(rng, whole), mask=mask))
        holed.compare(device, expected[holed.case.roi], valid[holed.case.roi])

    return call


def check(seed, device):
    rng = np.random.default_rng([seed, 3])
    draw, prepare = (holes.draw, _with_holes) if rng.random() < 0.3 else (draws.draw, _plain)
    first, tuning = draw(seed), surroundings.draw_tuning(rng)
    kernels = {name: tuning[name] for name in ("methods", "is_general")}
    for _ in range(IMAGES):
        call = prepare(rng, first, device)
        for _ in range(CALLS):
            with surroundings.drawn(rng, **kernels):
                call()
