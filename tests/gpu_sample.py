"""Runs a call of each GPU schedule on the device named, for tools that watch memory accesses."""

import sys

import numpy as np
from cases import Case, pixels

import vicinal as vc

_rng = np.random.default_rng(0)


def _case(name, shape, dtype, window, mode="reflect", layout="plain"):
    size = window.shape[:2] if isinstance(window, np.ndarray) else window
    keywords = {"axes": (0, 1), "channel_axis": 2 if len(shape) == 3 else None}
    if name == "integral":
        arguments, keywords["pad"] = (), True
    else:
        arguments = (window,)
        keywords |= {"anchor": tuple(n // 2 for n in size), "mode": mode, "cval": 0}
    image = pixels(_rng, shape, dtype)
    return Case(name, image, arguments, keywords, layout=layout, out_layout=layout, on_device=True)


SAMPLE = {
    "small weights": _case("correlate", (70, 272), np.uint8, _rng.normal(size=(3, 3))),
    "weights by channel": _case("convolve", (19, 40, 3), np.float32, _rng.normal(size=(4, 3, 3))),
    "weights in pieces": _case("correlate", (3, 5), np.float64, _rng.normal(size=(200, 2))),
    "small box": _case("box_mean", (135, 272), np.float32, (7, 9), "ignore"),
    "large box": _case("box_sum", (40, 70), np.uint8, (33, 70), "wrap"),
    "small rectangle": _case("erode", (40, 150), np.uint8, (3, 3), "ignore", "region"),
    "disk": _case("dilate", (70, 90), np.float32, vc.disk(7), "constant"),
    "integral": _case("integral", (37, 300, 2), np.uint8, None),
    "strided copy": _case("erode", (9, 11), np.int16, (2, 2), "mirror", "strided"),
}

if __name__ == "__main__":
    device, *titles = sys.argv[1:]
    for title in titles or SAMPLE:
        SAMPLE[title].check(device)
    print(*(each.description for each in vc.devices()), sep="\n")
