"""What the commands that take steps share: their options, their chain and their folders."""

from __future__ import annotations

import argparse
import functools
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from vicinal import _io
from vicinal._api.checks import one_or_more, positive_number
from vicinal._api.lazy import LazyImage
from vicinal._cli import steps
from vicinal._cli.grammar import Length
from vicinal._cli.reports import attempt, printable, report
from vicinal._interop.devices import choose_device
from vicinal._io.stacks import in_natural_order
from vicinal._ir.types import pixel_type
from vicinal._runtime.budget import Budget


class CommandJob:
    """The steps and the options of one command, checked as far as they can be without a file."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self._steps = options, steps.parse(options.steps)
        self._dtype = None if options.dtype is None else pixel_type(options.dtype, "--dtype")
        if options.axes and len({*options.axes.lower()}) < len(options.axes):
            raise ValueError(f"--axes names an axis twice: {options.axes}")
        # One with a unit becomes the image's own, as the file is opened.
        self.spacing = None if isinstance(options.spacing, Length) else options.spacing
        if self.spacing is not None:
            one_or_more(positive_number, self.spacing, "--spacing")
        if self.spacing is not None and any(step.resamples for step in self._steps):
            options.spacing, self.spacing = Length(self.spacing, ""), None  # so that it can follow
        choose_device(options.device, None)
        self.budget = Budget.of(options.memory, options.temp_dir)
        pyramid = options.shrink or options.pyramid
        self.saving = _io.Options.of(options.overwrite, options.compression, pyramid, self.budget)

    def chain(self, image: LazyImage, axes: steps.Axes) -> LazyImage:
        proportions = self.spacing and np.divide(self.spacing, np.min(self.spacing)).tolist()
        for step in self._steps:
            dtype = self._dtype if step is self._steps[-1] else None
            image = step.apply(image, axes, dtype, proportions)
        return image

    def regridded(self, image: LazyImage, axes: steps.Axes) -> LazyImage:
        """Return an image on the grid that the steps end on."""
        for step in (step for step in self._steps if step.resamples):
            image = step.for_intensities().apply(image, axes, None, None)
        return image

    def check_absent(self, target: Path) -> None:
        if target.exists() and not self.options.overwrite:
            raise ValueError(f"{target} exists: pass --overwrite to replace it")


def is_folder(path: _io.Location) -> bool:
    return isinstance(path, Path) and path.is_dir() and not _io.is_image(path)


def check_folder(source: Path, target: Path) -> None:
    if not is_folder(target) and (target.exists() or _io.is_image(target)):
        raise ValueError(f"{source} is a folder, so {target} has to be one too")


def images_in(folder: Path, *, besides: Sequence[Path] = ()) -> list[Path]:
    """Hidden files are what systems leave beside images, such as macOS's ._photo.png."""
    visible = in_natural_order(path for path in folder.iterdir() if not path.name.startswith("."))
    if not (images := [path for path in visible if _io.is_image(path)]):
        raise ValueError(f"{folder} holds no images")
    for path in sorted({*visible} - {*images}):
        if path.resolve() not in map(Path.resolve, besides):
            report(f"{path} is left out: its name is not that of an image")
    return images


def renamer(images: Sequence[Path]) -> Callable[[Path, str], str]:
    """Return a function that gives one of a folder's images another suffix, and no other's name."""
    stems = Counter(path.stem.lower() for path in images)
    return lambda path, suffix: (path.name if stems[path.stem.lower()] > 1 else path.stem) + suffix


def for_each(paths: Sequence[Path], title: str, work: Callable[[Path], bool]) -> bool:
    """Whether all succeeded. One that fails is reported, and the others are still done."""
    shown = tqdm(paths, printable(title), unit="file", disable=None, leave=False)
    if failures := sum(not attempt(functools.partial(work, path), path) for path in shown):
        report(f"{failures} of {len(paths)} files failed")
    return not failures
