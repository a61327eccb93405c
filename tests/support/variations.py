"""Many calls of one filter, which share its kernels and a few results of the reference.

Compiling and brute force take a hundred times as long as a call, so this is how a million are made.
"""

from dataclasses import replace

import draws
import holes
import numpy as np
import surroundings
from cases import pixels
from checks import assert_matches

# For each seed; for each of those; and the regions and layouts that each image is taken in.
SHAPES, IMAGES, PLACINGS = 2, 5, 40


def _plain(rng, first, whole, device):
    expected = whole.expected()

    def check(case):
        part, edge = expected[case.roi], rng.choice(["start", "end"])
        assert_matches(case.run(device, getattr(part, "low", part), edge), part)

    return check


def _with_holes(rng, first, whole, device):
    mask = None if first.mask is None else holes.draw_mask(rng, whole.image)
    expected, valid = replace(first, case=whole, mask=mask).expected()

    def check(case):
        replace(first, case=case, mask=mask).compare(device, expected[case.roi], valid[case.roi])

    return check


def check(seed, device):
    rng = np.random.default_rng([seed, 3])
    draw, prepare = (holes.draw, _with_holes) if rng.random() < 0.3 else (draws.draw, _plain)
    print(first := draw(seed))
    for _ in range(SHAPES):
        whole = draws.on_another_image(rng, getattr(first, "case", first))
        shape, dtype = whole.image.shape, whole.image.dtype
        images = [pixels(rng, shape, dtype, specials=rng.random() < 0.4) for _ in range(IMAGES)]
        checks = [prepare(rng, first, replace(whole, image=each), device) for each in images]
        with surroundings.drawn(rng):
            for _ in range(PLACINGS):
                print(case := draws.placed(rng, whole))
                for image, check_on in zip(images, checks, strict=True):
                    check_on(replace(case, image=image))
