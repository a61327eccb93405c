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
from halide_peer import Halide
from ipp import Ipp
from measure import OnHost, agrees, heading, holds_the_host, line, milliseconds
from npp import Npp
from rows import forms, random_image

import vicinal as vc

_CPU_PEERS = [libraries.OpenCv, Ipp, Halide, libraries.SciPy, libraries.DipLib]
_GPU_PEERS = [Npp, libraries.OpenCvOpenCl, libraries.CuPy, libraries.Clesperanto, libraries.PyTorch]


def _tall(row, image):
    """A batch as one image."""
    is_batch = image.ndim > row.ndim and not libraries.is_colour(row, image)
    return image.reshape(-1, image.shape[-1]) if is_batch else image


def _time(library, row, image, expected):
    """By its fastest route. None if the library lacks the filter, or gives another result."""
    is_peer, times = not isinstance(library, libraries.Vicinal), {}
    routes = library.prepare(row, _tall(row, image) if is_peer else image) or []
    for call in routes if isinstance(routes, list) else [routes]:
        if agrees(row, _tall(row, library.get(call())), expected, is_peer=is_peer):
            times[milliseconds(library, call)] = call
        elif is_peer:
            print(f"{library.name} differs on {row.title}, {image.dtype}", file=sys.stderr)
        else:
            sys.exit(f"Vicinal is wrong on {row.title}, {image.dtype}")
    if times and library.gpu and holds_the_host(library, times[min(times)]):
        return OnHost(min(times))
    return min(times, default=None)


def _expected(row, image):
    """OpenCV's result; of a volume, SciPy's. Of a volume or a batch, only the first planes."""
    judge, planes = libraries.OpenCv(), None
    if row.ndim == 3:
        judge, planes = libraries.SciPy(), 2 * row.side + 2
        image = image[: planes + row.side]
    elif _tall(row, image) is not image:
        image = image[0]
    if image.dtype.kind == "u" and (row.filter == "gaussian" or row.ndim == 3):  # they round early
        return judge.prepare(row, image.astype(np.float32))()[:planes].round()
    return judge.prepare(row, image)()[:planes]


def _in_turns(contenders, rounds, *case):
    """The median of each. Turns even out the host's pace, which matters where the host limits."""
    turns = [[_time(library, *case) for library in contenders] for _ in range(rounds)]
    return [times[0] and statistics.median_low(times) for times in zip(*turns, strict=True)]


def _table(ours, peers, floor, rows, shape, rounds):
    print(f"\n{'×'.join(map(str, shape))} pixels, in milliseconds.\n")
    names = [library.name for library in (*ours, *peers)]
    heading(["Row", "Type"], [*names, "Floor", "Speed-up", "Over floor"])
    speed_ups, image_of = [], functools.cache(functools.partial(random_image, shape))
    for row in rows:
        for image in map(image_of, row.types):
            times = _in_turns([*ours, *peers], rounds, row, image, _expected(row, image))
            own, others = times[: len(ours)], times[len(ours) :]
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
    ours = [libraries.Vicinal(device.name, is_compiled=options.jit) for device in devices]
    peers = libraries.installed(_CPU_PEERS if is_cpu else _GPU_PEERS, options.peers)
    for peer in peers:
        if peer.gpu and not all(peer.gpu in device.description for device in devices):
            sys.exit(f"{peer.name} runs on {peer.gpu}, which is not the device being timed")
    copiers = [libraries.NumPy()] if is_cpu else libraries.installed([libraries.CuPy])
    floor = Floor(ours[0], *copiers) if copiers else None
    print("", *(f"{device}: {device.description}." for device in devices), sep="\n")
    print(*(f"{library.name} {library.version}." for library in peers))
    for form, (rows, shape) in forms(is_cpu).items():
        chosen = [row for row in rows if re.search(options.rows, row.title)]
        if chosen and re.search(options.forms, form):
            sides = options.shape if form == "square" and options.shape else shape
            _table(ours, peers, floor, chosen, sides, options.rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", action="append", help="default: the CPU and every GPU")
    parser.add_argument("--rows", default="", help="a pattern for the rows to time")
    parser.add_argument("--forms", default="", help=f"a pattern among {', '.join(forms(True))}")
    parser.add_argument("--peers", default="", help="a pattern for the peers to time")
    parser.add_argument("--shape", type=int, nargs=2, metavar=("ROWS", "COLUMNS"), help="of square")
    parser.add_argument("--jit", action="store_true", help="call each filter through vc.jit")
    parser.add_argument("--rounds", type=int, default=1, help="turns that each library takes")
    options = parser.parse_args()
    devices = {device.name: device for device in vc.devices()}
    usual = [name for name, device in devices.items() if device.is_gpu or name == "cpu"]
    chosen = [devices[vc.to_device(0, name).device] for name in options.device or usual]
    for _, group in itertools.groupby(chosen, lambda device: device.name == "cpu"):
        _tables(list(group), options)


if __name__ == "__main__":
    main()
