"""`vicinal apply` and `vicinal explain`, on a file or on each file of a folder."""

from __future__ import annotations

import argparse
import functools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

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

_Item = TypeVar("_Item")


def _bar(items: Iterable[_Item], title: str, unit: str) -> Iterator[_Item]:
    """Shown only on a terminal."""
    yield from tqdm(items, title, unit=unit, disable=None, leave=False)


class _Job:
    """Making one checks all that does not depend on a file."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options, self._steps = options, steps.parse(options.steps)
        self._dtype = None if options.dtype is None else pixel_type(options.dtype, "--dtype")
        self._letters: str = ("yx" if options.axes is None else options.axes).lower()
        if len(set(self._letters)) < len(self._letters):
            raise ValueError(f"--axes names an axis twice: {options.axes}")
        choose_device(options.device, None)
        self._saving = _io.Options.of(
            options.overwrite,
            options.compression,
            options.shrink or options.pyramid,
            Budget.of(options.memory),
        )

    def _chain(self, path: Path) -> LazyImage:
        image = opened(path, self._options)
        axes = self._find_axes(image, path)
        for step in self._steps:
            image = step.apply(image, axes, self._dtype if step is self._steps[-1] else None)
        return image

    def _find_axes(self, image: LazyImage, path: Path) -> dict[str, int]:
        metadata = image._metadata or Metadata.unnamed(image.shape)
        try:
            axes = {letter: metadata.index_of(letter) for letter in self._letters}
        except ValueError as error:
            raise ValueError(
                f"{error}, and its shape {image.shape}. Choose from those with --axes"
            ) from None
        with suppress(ValueError):  # it may have no Z axis
            if self._options.axes is None and (planes := image.shape[metadata.index_of("z")]) > 1:
                report(
                    f"the {planes} planes of {path} are filtered one by one: "
                    "for 3-D, add --axes zyx"
                )
        return axes

    def apply(self, source: Path, target: Path) -> bool:
        options = self._options
        _io.check_output(target, overwrite=True)
        if target.exists() and not options.overwrite:
            raise ValueError(f"{target} exists: pass --overwrite to replace it")
        bar = functools.partial(_bar, title=source.name, unit="block")
        self._chain(source)._save(target, options.device, self._saving, bar)
        return True

    def explain(self, source: Path) -> bool:
        options = self._options
        text = self._chain(source).explain(
            options.device, memory=options.memory, source=options.source
        )
        print(f"file     {source}\n{text}")
        return True


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not _io.is_image(path)


def _images_in(folder: Path) -> list[Path]:
    """Hidden files are what systems leave beside images, such as macOS's ._photo.png."""
    visible = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    if not (images := [path for path in visible if _io.is_image(path)]):
        raise ValueError(f"{folder} holds no PNG, JPEG, TIFF, NPY or Zarr")
    for path in sorted({*visible} - {*images}):
        report(f"{path} is left out: it is no PNG, JPEG, TIFF, NPY or Zarr")
    return images


def apply(options: argparse.Namespace) -> bool:
    job, source, target = _Job(options), options.input, options.output
    if not _is_folder(source):
        return job.apply(source, target)
    if not _is_folder(target) and (target.exists() or _io.is_image(target)):
        raise ValueError(f"{source} is a folder, so {target} has to be one too")
    images = _images_in(source)
    target.mkdir(exist_ok=True)
    failures = sum(
        not attempt(functools.partial(job.apply, path, target / path.name), path)
        for path in _bar(images, source.name, "file")
    )
    if failures:
        report(f"{failures} of {len(images)} files failed")
    return not failures


def explain(options: argparse.Namespace) -> bool:
    job, source = _Job(options), options.input
    if not _is_folder(source):
        return job.explain(source)
    return all([attempt(functools.partial(job.explain, path), path) for path in _images_in(source)])  # noqa: C419
