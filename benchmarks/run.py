"""Times Vicinal beside every peer that is installed, and prints Markdown tables."""

import argparse
import functools
import itertools
import re
import statistics
import sys

import libraries
import numpy as np
from floor import Floor
from measure import agrees, heading, line, milliseconds
from rows import ROWS, VOLUME_ROWS, random_image

import vicinal as vc

_CPU_PEERS = [libraries.OpenCv, libraries.SciPy]
_GPU_PEERS = [libraries.OpenCvOpenCl, libraries.CuPy, libraries.Clesperanto, libraries.PyTorch]


def _time(library, row, image, expected):
    """None if the library lacks the filter, or gives another result."""
    is_peer = not isinstance(library, libraries.Vicinal)
    if not (call := library.prepare(row, image)):
        return None
    if agrees(row, library.get(call()), expected, is_peer=is_peer):
        return milliseconds(library, call)
    if not is_peer:
        sys.exit(f"Vicinal is wrong on {row.title}, {image.dtype}")
    print(f"{library.name} gives another result on {row.title}, {image.dtype}", file=sys.stderr)
    return None


def _expected(row, image):
    """OpenCV's result; of a volume, SciPy's on the first planes. Both round too early in bytes."""
    judge, planes = libraries.OpenCv(), None
    if row.ndim == 3:
        judge, planes = libraries.SciPy(), 2 * row.side + 2
        image = image[: planes + row.side]
    if image.dtype == np.uint8 and (row.filter == "gaussian" or row.ndim == 3):
        return judge.prepare(row, image.astype(np.float32))()[:planes].round()
    return judge.prepare(row, image)()[:planes]


def _table(ours, peers, floor, rows, shape):
    print(f"\n{'×'.join(map(str, shape))} pixels, in milliseconds.\n")
    names = [library.name for library in (*ours, *peers)]
    heading(["Row", "Type"], [*names, "Floor", "Speed-up", "Over floor"])
    speed_ups, image_of = [], functools.cache(functools.partial(random_image, shape))
    for row in rows:
        for image in map(image_of, row.types):
            expected = _expected(row, image)
            own, others = ([_time(each, row, image, expected) for each in g] for g in (ours, peers))
            best = min(filter(None, others), default=0)
            least = floor and floor.milliseconds(row, image)
            speed_up = best and [best / time for time in own]
            speed_ups += [speed_up] if best else []
            over_floor = least and [time / least for time in own]
            line(row.title, image.dtype.name, *own, *others, least, speed_up, over_floor)
    for library, column in zip(ours, zip(*speed_ups, strict=True), strict=False):
        mean = statistics.geometric_mean(column)
        print(f"\n{library.name} is {mean:.2f} times the fastest peer, as a geometric mean.")


def _tables(devices, options):
    """For the CPU, or for GPUs, which share one set of peers."""
    is_cpu = devices[0].name == "cpu"
    ours = [libraries.Vicinal(device.name) for device in devices]
    peers = libraries.installed(_CPU_PEERS if is_cpu else _GPU_PEERS, options.peers)
    copiers = [libraries.NumPy()] if is_cpu else libraries.installed([libraries.CuPy])
    floor = Floor(ours[0], *copiers) if copiers else None
    print("", *(f"{device}: {device.description}." for device in devices), sep="\n")
    print(*(f"{library.name} {library.version}." for library in peers))
    for rows, shape in (
        (ROWS, options.shape or (4096 if is_cpu else 8192,) * 2),
        (VOLUME_ROWS, (256 if is_cpu else 512,) * 3),
    ):
        if chosen := [row for row in rows if re.search(options.rows, row.title)]:
            _table(ours, peers, floor, chosen, shape)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", action="append", help="default: the CPU and every GPU")
    parser.add_argument("--rows", default="", help="a pattern for the rows to time")
    parser.add_argument("--peers", default="", help="a pattern for the peers to time")
    parser.add_argument("--shape", type=int, nargs=2, metavar=("ROWS", "COLUMNS"))
    options = parser.parse_args()
    devices = {device.name: device for device in vc.devices()}
    usual = [name for name, device in devices.items() if device.is_gpu or name == "cpu"]
    chosen = [devices[vc.to_device(0, name).device] for name in options.device or usual]
    for _, group in itertools.groupby(chosen, lambda device: device.name == "cpu"):
        _tables(list(group), options)


if __name__ == "__main__":
    main()
