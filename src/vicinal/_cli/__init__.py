"""The `vicinal` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from vicinal import __version__, _files
from vicinal._arrays.devices import choose_device
from vicinal._arrays.types import pixel_type
from vicinal._cli import steps
from vicinal._devices import DeviceError, survey


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"vicinal: {message} (see {self.prog} --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="vicinal", description="Fast, exact neighbourhood filters for images.")
    parser.add_argument("--version", action="version", version=f"vicinal {__version__}")
    commands = parser.add_subparsers(required=True, metavar="{apply,devices}")

    apply = commands.add_parser(
        "apply",
        help="filter an image file",
        description="Filter a PNG, JPEG, TIFF or NPY file. Every channel is treated alike.",
        epilog=steps.HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    apply.add_argument("input", metavar="INPUT", type=Path)
    apply.add_argument("output", metavar="OUTPUT", type=Path)
    apply.add_argument("steps", metavar="STEP", nargs="+")
    apply.add_argument("--device", help="a name from `vicinal devices`, or auto")
    apply.add_argument("--axes", default="yx", help="the axes to filter along (default: yx)")
    apply.add_argument("--dtype", help="the type of the last step's result, such as float32")
    apply.add_argument("--overwrite", action="store_true", help="replace OUTPUT if it exists")
    apply.set_defaults(command=_apply)

    devices = commands.add_parser("devices", help="list the devices, and why others are missing")
    devices.set_defaults(command=_devices)
    return parser


def _apply(options: argparse.Namespace) -> None:
    chain = steps.parse(options.steps)
    dtype = None if options.dtype is None else pixel_type(options.dtype, "--dtype")
    choose_device(options.device, None)
    _files.check_output(options.output)
    if options.output.exists() and not options.overwrite:
        raise ValueError(f"{options.output} exists: pass --overwrite to replace it")

    picture = _files.read(options.input)
    pixel_type(picture.pixels.dtype, str(options.input))
    if len(set(letters := options.axes.lower())) < len(letters):
        raise ValueError(f"--axes names an axis twice: {options.axes}")
    axes = dict(zip(letters, picture.find_axes(letters), strict=True))
    for step in chain:
        pixels = step.run(
            picture.pixels, axes, options.device, dtype if step is chain[-1] else None
        )
        picture = replace(picture, pixels=pixels)
    _files.write(options.output, picture)


def _devices(options: argparse.Namespace) -> None:
    devices, problems = survey()
    for device in devices:
        print(
            f"{device.name:<9} {device.description}{'' if device.has_float64 else ', no float64'}"
        )
    for problem in problems:
        print(f"{'missing':<9} {problem}")


def _fail(message: object, status: int = 1) -> int:
    print("vicinal:", *str(message).split(), file=sys.stderr)
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        options.command(options)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error)
    except MemoryError as error:
        return _fail(f"out of memory. {error}")
    except (ValueError, TypeError, DeviceError) as error:
        return _fail(error)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    return 0
