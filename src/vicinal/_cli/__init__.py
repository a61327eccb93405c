"""The `vicinal` command."""

from __future__ import annotations

import argparse
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from vicinal import __version__
from vicinal._cli import apply, grammar, inputs, measure
from vicinal._cli.reports import attempt, report
from vicinal._devices import survey
from vicinal._io import location_of
from vicinal._io.urls import without_secrets
from vicinal._io.writer import COMPRESSIONS, SHRINKINGS


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"vicinal: {without_secrets(message)} (see {self.prog} --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="vicinal", description="Filter images, and measure their objects.")
    parser.add_argument("--version", action="version", version=f"vicinal {__version__}")
    commands = parser.add_subparsers(
        required=True, metavar="{apply,measure,explain,info,run,devices}"
    )

    for command, summary, paths in [
        (apply.apply, "filter an image file, or each one in a folder", ["input", "output"]),
        (measure.measure, "write a table of the objects that the steps label", ["input", "table"]),
        (apply.explain, "show how apply would do it, without reading a pixel", ["input"]),
    ]:
        own = commands.add_parser(
            command.__name__,
            help=summary,
            description=f"{summary.capitalize()}. INPUT may be a URL, or a pattern for a stack.",
            epilog=grammar.HELP,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        for name in paths:
            own.add_argument(
                name, metavar=name.upper(), type=location_of if name == "input" else Path
            )
        own.add_argument("steps", metavar="STEP", nargs="*" if command is measure.measure else "+")
        own.add_argument("--device", help="a name from `vicinal devices`, or auto")
        own.add_argument("--memory", help="the most to use, such as 2GB (default: 512MB)")
        own.add_argument("--temp-dir", metavar="FOLDER", help="for what does not fit the memory")
        inputs.add_options(own)
        own.add_argument("--dtype", help="the type of the last step's result, such as float32")
        own.add_argument("--overwrite", action="store_true", help="replace an output that exists")
        own.add_argument("--compression", choices=COMPRESSIONS, help="for a tiled TIFF")
        own.add_argument(
            "--pyramid",
            action="store_true",
            help="add ever smaller levels: a COG, OME-TIFF or OME-Zarr",
        )
        own.add_argument(
            "--shrink",
            choices=SHRINKINGS,
            help="how to make those levels (default: by the image's type)",
        )
        if command is apply.explain:
            own.add_argument("--source", action="store_true", help="show the kernels too")
        if command is measure.measure:
            own.add_argument("--labels", metavar="PATH", type=Path, help="save the labels too")
            own.add_argument(
                "--outlines", metavar="PATH", type=Path, help="save them as GeoJSON too"
            )
            own.add_argument(
                "--overlay", metavar="PATH", type=Path, help="save a picture of their outlines too"
            )
            own.add_argument(
                "--from-labels", metavar="PATH", type=Path, help="measure the labels of this file"
            )
            own.add_argument("--channel", help="the one that the steps segment; all are measured")
            own.add_argument(
                "--properties",
                type=lambda text: [name.strip() for name in text.split(",")],
                help="the columns, such as label,area,eccentricity",
            )
        own.set_defaults(command=command)

    info = commands.add_parser("info", help="show what an image file holds")
    info.add_argument("input", metavar="FILE", type=location_of)
    inputs.add_options(info)
    info.set_defaults(command=inputs.info)
    commands.add_parser("run", help="run a script with Vicinal behind SciPy and scikit-image")
    devices = commands.add_parser("devices", help="list the devices, and why others are missing")
    devices.set_defaults(command=_devices)
    return parser


def _devices(options: argparse.Namespace) -> bool:
    devices, problems = survey()
    for device in devices:
        print(
            f"{device.name:<9} {device.description}{'' if device.has_float64 else ', no float64'}"
        )
    for problem in problems:
        print(f"{'missing':<9} {problem}")
    return True


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        return 0 if attempt(lambda: options.command(options)) else 1
    except KeyboardInterrupt:
        report("interrupted")
        return 130


def run() -> NoReturn:
    """Run the command as a process, which clears its drafts away when it is asked to stop."""
    for name in ("SIGTERM", "SIGHUP", "SIGBREAK"):  # each system has two of them
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)  # `nohup` ignores a hang-up
    raise SystemExit(main())
