"""The GPU's schedule for disks and their kin, which only a large image would otherwise reach."""

import numpy as np
import pytest
from cases import BORDERS, LAYOUTS, Case, pixels
from harness import sweep

import vicinal as vc


@pytest.fixture(autouse=True)
def _on_any_image(tune):
    tune(methods={"disks"})


def _footprint(rng):
    """Odd or even on each axis, with chords that widen by random steps."""
    rows, columns = rng.integers(24, 36), rng.integers(2, 30)
    lengths = np.sort(rng.integers(1, columns, rows, endpoint=True))
    lengths[[0, -1]] = 1, columns
    mask = np.arange(columns) < lengths[:, None]
    mask = np.hstack([mask[:, ::-1], mask[:, rng.integers(2) :]])
    return np.vstack([mask, mask[::-1][rng.integers(2) :]])


def _case(seed):
    """Wide pixels, since the minimum of a thousand bytes would be 0 whatever the footprint."""
    rng = np.random.default_rng(seed)
    name, footprint = ["erode", "dilate", "white_tophat"][seed % 3], _footprint(rng)
    shape = (*rng.integers(2, (90, 200)), *[(), (2,)][seed % 2])
    image = pixels(rng, shape, rng.choice(["u2", "i2", "i4", "f4", "f4", "u8"]))
    keywords = {"axes": (0, 1), "anchor": tuple(rng.integers(footprint.shape).tolist())}
    keywords |= {"mode": str(rng.choice([*BORDERS, "ignore"])), "cval": 1}
    return Case(name, image, (footprint,), keywords, layout=rng.choice(LAYOUTS), on_device=True)


@pytest.mark.parametrize("seed", sweep(0, 1, 6))
def test_random_footprints(accelerator, launches, seed):
    _case(seed).check(accelerator)
    assert any(launch.method == "disks" for launch in launches)


def _changed(mask, *cells):
    mask = mask.copy()
    for cell in cells:
        mask[cell] ^= True
    return mask


@pytest.mark.parametrize(
    ("footprint", "is_disk"),
    [
        (vc.disk(12), True),
        (vc.diamond(16), True),
        (vc.disk((15, 10)), True),
        (np.pad(vc.disk(11), 2), True),
        (_changed(vc.disk(12), (12, 12)), False),
        (_changed(vc.disk(12), (0, 13)), False),
        (_changed(vc.disk(12), (0, 11), (0, 13)), False),
        (_changed(vc.disk(12), (11, 0), (11, 24), (13, 0), (13, 24), (12, 0), (12, 24)), False),
    ],
    ids=["disk", "diamond", "ellipse", "padded", "hole", "lopsided", "top-heavy", "waisted"],
)
@pytest.mark.slow
def test_a_point_dilates_into_the_footprint(accelerator, launches, footprint, is_disk):
    image = np.zeros((60, 150), np.uint8)
    image[30, 125] = 1
    expected = np.zeros_like(image)
    top, left = 30 - footprint.shape[0] // 2, 125 - footprint.shape[1] // 2
    expected[top : top + footprint.shape[0], left : left + footprint.shape[1]] = footprint
    np.testing.assert_array_equal(vc.dilate(image, footprint, device=accelerator), expected)
    assert any(launch.method == "disks" for launch in launches) == is_disk


def test_a_sweep_of_radii_shares_kernels(accelerator, launches):
    for radius in range(13, 17):
        vc.dilate(np.zeros((60, 150), np.uint8), vc.disk(radius), device=accelerator)
    assert len({launch.kernel for launch in launches}) == 1
