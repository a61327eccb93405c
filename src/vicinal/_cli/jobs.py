"""What the commands that take steps share: their options, their chain and their folders."""

from __future__ import annotations

import argparse
import functools
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from tqdm import tqdm

from vicinal import _io
from vicinal._api.lazy import LazyImage
from vicinal._cli import steps
from vicinal._cli.inputs import opened
from vicinal._cli.reports import attempt, report
from vicinal._interop.devices import choose_device
from vicinal._io.metadata import Metadata
from vicinal._ir.types import pixel_type
from vicinal._runtime.budget import Budget


class Job:
    """Making one checks all that does not depend on a file."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self._steps = options, steps.parse(options.steps)
        self._dtype = None if options.dtype is None else pixel_type(options.dtype, "--dtype")
        self._letters: str = ("yx" if options.axes is None else options.axes).lower()
        if len(set(self._letters)) < len(self._letters):
            raise ValueError(f"--axes names an axis twice: {options.axes}")
        choose_device(options.device, None)
        self.budget = Budget.of(options.memory, options.temp_dir)
        pyramid = options.shrink or options.pyramid
        self.saving = _io.Options.of(options.overwrite, options.compression, pyramid, self.budget)

    def open(self, path: Path) -> tuple[LazyImage, dict[str, int]]:
        """The image, and each axis of the steps. It counts from the end, as a step may add one."""
        image = opened(path, self.options)
        metadata = image._metadata or Metadata.unnamed(image.shape)
        try:
            axes = {letter: metadata.index_of(letter) - image.ndim for letter in self._letters}
        except ValueError as error:
            raise ValueError(
                f"{error}, and its shape {image.shape}. Choose from those with --axes"
            ) from None
        with suppress(ValueError):  # it may have no Z axis
            if self.options.axes is None and (planes := image.shape[metadata.index_of("z")]) > 1:
                report(
                    f"the {planes} planes of {path} are filtered one by one: "
                    "for 3-D, add --axes zyx"
                )
        return image, axes

    def chain(self, image: LazyImage, axes: dict[str, int]) -> LazyImage:
        for step in self._steps:
            image = step.apply(image, axes, self._dtype if step is self._steps[-1] else None)
        return image

    def check_absent(self, target: Path) -> None:
        if target.exists() and not self.options.overwrite:
            raise ValueError(f"{target} exists: pass --overwrite to replace it")


def is_folder(path: Path) -> bool:
    return path.is_dir() and not _io.is_image(path)


def check_folder(source: Path, target: Path) -> None:
    if not is_folder(target) and (target.exists() or _io.is_image(target)):
        raise ValueError(f"{source} is a folder, so {target} has to be one too")


def images_in(folder: Path, *, besides: Sequence[Path] = ()) -> list[Path]:
    """Hidden files are what systems leave beside images, such as macOS's ._photo.png."""
    visible = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    if not (images := [path for path in visible if _io.is_image(path)]):
        raise ValueError(f"{folder} holds no PNG, JPEG, TIFF, NPY or Zarr")
    for path in sorted({*visible} - {*images}):
        if path.resolve() not in map(Path.resolve, besides):
            report(f"{path} is left out: it is no PNG, JPEG, TIFF, NPY or Zarr")
    return images


def for_each(paths: Sequence[Path], title: str, work: Callable[[Path], bool]) -> bool:
    """Whether all succeeded. One that fails is reported, and the others are still done."""
    shown = tqdm(paths, title, unit="file", disable=None, leave=False)
    if failures := sum(not attempt(functools.partial(work, path), path) for path in shown):
        report(f"{failures} of {len(paths)} files failed")
    return not failures
