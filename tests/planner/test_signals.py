"""Long signals, which are laid out as images."""

import numpy as np
import pytest
from cases import Case, pixels


@pytest.mark.parametrize(
    ("name", "shape", "axis", "size", "mode"),
    [
        ("box_mean", (20_011,), 0, 30, "ignore"),
        ("white_tophat", (2, 20_011), 1, 9, "wrap"),
        ("median", (20_011, 3), 0, 5, "constant"),
    ],
)
def test_a_long_signal_is_laid_out_in_rows(
    each_device, launches, rng, name, shape, axis, size, mode
):
    keywords = {"axes": (axis,), "anchor": (1,), "mode": mode, "cval": 3}
    Case(name, pixels(rng, shape, np.int16), [(size,)], keywords, roi=np.s_[..., 1:]).check(
        each_device
    )
    assert len(launches) >= 5  # for its body and its ends, here and in the plain call
