"""Five everyday jobs on a photograph, on every device: prints the times, writes a contact sheet.

The photograph is NASA's public-domain portrait of Eileen Collins, which scikit-image ships.
"""

import sys
import timeit
from pathlib import Path

import numpy as np
import sheet
from PIL import Image
from skimage import data

import vicinal as vc

RGB = data.astronaut()
RGBA = np.dstack([RGB, np.full(RGB.shape[:2], 255, np.uint8)])
GREY = np.asarray(Image.fromarray(RGB).convert("L"))
FACE = np.s_[40:260, 130:330]

# Smear red sideways, sharpen green, smear blue downwards, and keep alpha.
WEIGHTS = np.zeros((15, 15, 4))
WEIGHTS[7, :, 0] = WEIGHTS[:, 7, 2] = 1 / 15
WEIGHTS[6:9, 6:9, 1] = [[0, -1, 0], [-1, 5, -1], [0, -1, 0]]
WEIGHTS[7, 7, 3] = 1
DISK = vc.disk(5)


def colour_convolution(image, _):
    return vc.convolve(image, WEIGHTS, channel_axis=-1)


def lopsided_blur(image, _):
    left, up, right, down = 30, 2, 0, 8
    size = (up + down + 1, left + right + 1)
    return vc.box_mean(image, size, anchor=(up, left), mode="constant", rounding="trunc")


def blurred_face(image, canvas):
    vc.box_mean(image, 21, channel_axis=-1, mode="mirror", roi=FACE, out=canvas[FACE])
    return canvas


def summed_areas(image, _):
    return vc.integral(image, dtype=np.uint32)


def eroded_and_dilated(image, canvas):
    top, bottom = np.s_[:256], np.s_[256:]
    vc.dilate(image, (3, 7), channel_axis=-1, roi=top, out=canvas[top])
    vc.erode(image, DISK, channel_axis=-1, roi=bottom, out=canvas[bottom])
    return canvas


JOBS = [
    ("Float RGBA, 15x15 weights for each channel", colour_convolution, RGBA.astype(np.float32)),
    ("Int32 box blur, lopsided, zeros outside", lopsided_blur, GREY.astype(np.int32)),
    ("Box mean of a region, into a region", blurred_face, RGBA),
    ("Integral image, uint8 into uint32", summed_areas, GREY),
    ("Top dilated by 3x7, bottom eroded by a disk", eroded_and_dilated, RGB),
]


def timed(job, image, device):
    """The result, and the milliseconds of a warm call on data that is already on the device."""
    held, canvas = vc.to_device(image, device), vc.to_device(image, device)
    result = np.asarray(job(held, canvas))
    runs = timeit.repeat(lambda: job(held, canvas).synchronize(), number=1, repeat=9)
    return result, 1000 * np.median(runs)


def main(path):
    devices, pictures = vc.devices(), {"Eileen Collins (NASA, public domain)": RGB}
    for device in devices:
        print(f"{device}: {device.description}")
    print(f"\n{'512x512 pixels, milliseconds':<46}", *(f"{device!s:>9}" for device in devices))
    for title, job, image in JOBS:
        results, times = zip(*(timed(job, image, device) for device in devices), strict=True)
        if len({result.tobytes() for result in results}) > 1:
            sys.exit(f"The devices disagree on: {title}")
        print(f"{title:<46}", *(f"{time:9.3f}" for time in times))
        pictures[title] = (
            results[0] if job is summed_areas else results[0].clip(0, 255).astype("u1")
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(path, pictures)
    print(f"\nWrote {path}." + " Every device gave the same bits." * (len(devices) > 1))


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "build/demo.png"))
