"""Times filters with a tenth of the pixels missing, beside the plain filter and the peers."""

import argparse
import functools
import importlib.util
import re
import sys

import cv2
import libraries
import numpy as np
from measure import heading, in_turns, line, milliseconds
from rows import ROWS, random_image

import vicinal as vc

_ROWS = "box mean|Gaussian|erode (3|15)×|erode, disk 7"
_TYPES = np.uint8, np.int16, np.float32
_PEER_ROWS = 512  # astropy and xarray take so long that they get a band, and their time is scaled
_NODATA = 0


def holes(shape, kind):
    """True where a pixel is valid. "patches" are 100 pixels wide, and "few" are about 25 in all."""
    noise = np.random.default_rng(1).random(shape, np.float32)
    if sigma := {"scattered": 0, "patches": 40, "few": shape[0] / 32}[kind]:
        noise = vc.gaussian(noise, sigma, device="cpu")
    return noise > np.quantile(noise[::7, ::7], 0.1)


def by_opencv(row, image, valid):
    """Normalised convolution in two passes. An erosion gives missing pixels the losing value."""
    if row.filter == "erode":
        most = np.inf if image.dtype.kind == "f" else np.iinfo(image.dtype).max
        footprint = row.window.astype(np.uint8)
        return lambda: cv2.erode(np.where(valid, image, image.dtype.type(most)), footprint)
    arguments = (row.window.shape, row.sigma)[: 1 + bool(row.sigma)]
    blur = cv2.GaussianBlur if row.sigma else cv2.blur
    weight, total = (np.empty(image.shape, np.float32) for _ in "ab")

    def run():
        np.copyto(weight, valid)
        np.multiply(image, weight, out=total)
        for each in (total, weight):
            blur(each, *arguments, dst=each, borderType=cv2.BORDER_REFLECT)
        return cv2.divide(total, weight, total)

    return run


def by_astropy(row, image, valid):
    from astropy.convolution import convolve

    if row.filter == "erode" or row.side > 17:  # it has no separable route, and takes minutes
        return None
    taps = cv2.getGaussianKernel(row.side, row.sigma) if row.sigma else np.ones((row.side, 1))
    pixels = np.where(valid, image, np.nan)
    return lambda: convolve(pixels, taps @ taps.T, boundary="extend", preserve_nan=True)


def by_xarray(row, image, valid):
    import xarray

    if row.filter == "gaussian" or not row.is_square or row.side > 15:
        return None
    pixels = xarray.DataArray(np.where(valid, image, np.float32(np.nan)), dims=("y", "x"))
    windows = pixels.rolling(y=row.side, x=row.side, center=True, min_periods=1)
    return windows.min if row.filter == "erode" else windows.mean


def _agrees(result, expected, valid, margin=0):
    inside = (slice(margin, -margin or None),) * 2
    slack = 1e-4 if result.dtype.kind == "f" == expected.dtype.kind else 0.51
    return np.allclose(result[inside][valid[inside]], expected[inside][valid[inside]], 1e-5, slack)


def _peers(row, image, valid, ours, host):
    times = []
    for name, prepare in (("cv2", by_opencv), ("astropy", by_astropy), ("xarray", by_xarray)):
        rows = len(image) if name == "cv2" else _PEER_ROWS
        call = importlib.util.find_spec(name) and prepare(row, image[:rows], valid[:rows])
        if call and not _agrees(np.asarray(call()), ours[:rows], valid[:rows], row.side):
            sys.exit(f"{name} differs on {row.title}, {image.dtype}")
        times.append(call and milliseconds(host, call) * len(image) / rows)
    return times


def _table(device, options):
    library, shape = libraries.Vicinal(device), (4096 if device == "cpu" else 8192,) * 2
    valid, has_peers = holes(shape, options.holes), device == "cpu" and options.peers
    print(f"\n{device}, {shape[0]}² pixels, {options.holes} holes, in milliseconds.\n")
    names = ["OpenCV", "astropy", "xarray"] * has_peers
    heading(["Row", "Type"], ["Plain", "nodata", "mask", "Over plain", *names])
    rows = [
        row for row in ROWS if re.match(_ROWS, row.title) and re.search(options.rows, row.title)
    ]
    for dtype in _TYPES:
        image = random_image(shape, dtype)
        image = np.where(valid, np.where(image == _NODATA, 1, image), _NODATA).astype(dtype)
        held, mask, out = map(library.put, (image, valid, np.empty_like(image)))
        for row in rows:
            window = row.sigma or (row.side if row.is_square else row.window)
            call = functools.partial(getattr(vc, row.filter), held, window, out=out, device=device)
            calls = [
                call,
                *(functools.partial(call, **k) for k in ({"nodata": _NODATA}, {"mask": mask})),
            ]
            band = slice(_PEER_ROWS + row.side)
            expected = by_opencv(row, image[band], valid[band])()[:_PEER_ROWS]
            for each in calls[1:]:
                if not _agrees(library.get(each()[:_PEER_ROWS]), expected, valid[:_PEER_ROWS]):
                    sys.exit(f"Vicinal is wrong on {row.title}, {image.dtype}")
            peers = _peers(row, image, valid, out.copy(), library) if has_peers else []
            call()  # so that it is compiled before it is timed
            plain, *others = in_turns(library, calls, options.rounds)
            line(row.title, image.dtype.name, plain, *others, [t / plain for t in others], *peers)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", nargs="+")
    parser.add_argument("--rows", default="", help="a pattern for the rows to time")
    parser.add_argument("--holes", choices=["scattered", "patches", "few"], default="scattered")
    parser.add_argument("--peers", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--rounds", type=int, default=3, help="turns that each call takes")
    options = parser.parse_args()
    for device in options.devices:
        _table(device, options)


if __name__ == "__main__":
    main()
