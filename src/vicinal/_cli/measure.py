"""`vicinal measure`: from a file, or from each file of a folder, to one table."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from vicinal import _io
from vicinal._api.lazy import LazyImage, stored
from vicinal._api.objects.measure import measured
from vicinal._api.objects.properties import chosen
from vicinal._cli.jobs import Job, check_folder, for_each, images_in, is_folder
from vicinal._cli.reports import progress_bar
from vicinal._io.tables import Columns, write_csv
from vicinal._runtime.temporary import Shelf, Storage

_PHOTOS = ".png", ".jpg", ".jpeg"


def _spacing(image: LazyImage, axes: Sequence[int]) -> tuple[list[float] | None, str | None]:
    """In the unit of the last axis, and that unit. Unless every axis has a size, none has."""
    unit = image.units[axes[-1]]
    steps = [step for axis in axes if (step := image._axes[axis].spacing_in(unit))]
    return (steps, unit) if len(steps) == len(axes) else (None, None)


def _check_labels(job: Job, source: Path, target: Path) -> None:
    _io.check_output(target, overwrite=True)
    if target.resolve() == source.resolve():
        raise ValueError(f"--labels would replace the input {source}: choose another name")
    if target.suffix.lower() in _PHOTOS[1:]:
        raise ValueError(f"JPEG would change the labels: write {target.with_suffix('.tif')}")
    job.check_absent(target)


def _table(job: Job, source: Path, target: Path | None) -> Columns:
    """`target` is for the labels."""
    options = job.options
    if target:
        _check_labels(job, source, target)
    image, axes = job.open(source)
    labels, (spacing, unit) = job.chain(image, axes), _spacing(image, [*axes.values()])
    if labels.dtype.kind not in "iu":
        advice = "label or split" if labels.dtype == bool else "threshold:otsu label"
        raise ValueError(f"the steps give {labels.dtype}, not labels: end them with {advice}")
    keywords = {"axes": (*axes.values(),), "device": options.device}
    with progress_bar(source.name, passes=1 + bool(target)) as progress, ExitStack() as cleanup:
        if target:
            labels = cleanup.enter_context(stored(labels, options.device, job.budget, progress))
        columns = measured(
            labels, image, options.properties, spacing, job.budget, keywords, progress
        )
        if target:
            labels._save(target, options.device, job.saving, progress)
    return {**columns, **({"unit": unit} if unit else {})}


def _labels_name(path: Path, others: Sequence[Path]) -> str:
    """A photograph's format cannot hold many labels."""
    if path.suffix.lower() not in _PHOTOS:
        return path.name
    has_namesake = sum(other.stem.lower() == path.stem.lower() for other in others) > 1
    return f"{path.name if has_namesake else path.stem}.tif"


def _merged(names: Sequence[str], more: Sequence[str]) -> list[str]:
    """A new column goes after the one that it follows in its own table."""
    merged, place = [*names], 0
    for name in more:
        if name not in merged:
            merged.insert(place, name)
        place = merged.index(name) + 1
    return merged


def _measure_folder(job: Job, source: Path, table: Path, labels: Path | None) -> bool:
    """Files may have different columns, so their tables wait in temporary storage."""
    if labels:
        check_folder(source, labels)
        if labels.resolve() == source.resolve():
            raise ValueError(
                f"--labels would write among the inputs in {source}: choose another folder"
            )
    images = images_in(source, besides=[table, labels or table])
    if labels:
        labels.mkdir(exist_ok=True)
    with closing(Storage(job.budget)) as storage:
        shelf, names, count = Shelf(storage, (len(images),)), list[str](), 0

        def add(path: Path) -> bool:
            nonlocal names, count
            own = {
                "file": path.name,
                **_table(job, path, labels and labels / _labels_name(path, images)),
            }
            shelf[count,] = own
            names, count = _merged(names, [*own]), count + 1
            return True

        has_all = for_each(images, source.name, add)
        if count:
            write_csv(
                table, names, (shelf[i,] for i in range(count)), overwrite=job.options.overwrite
            )
    return has_all


def measure(options: argparse.Namespace) -> bool:
    job, source, table = Job(options), options.input, options.table
    if table.suffix.lower() != ".csv":
        raise ValueError(f"the table {table} must end in .csv")
    if not table.parent.is_dir():
        raise ValueError(f"the folder {table.parent} does not exist")
    if table.is_dir():
        raise ValueError(f"the table {table} is a folder")
    job.check_absent(table)
    chosen(options.properties, len(options.axes or "yx"), has_image=True)
    if is_folder(source):
        return _measure_folder(job, source, table, options.labels)
    columns = _table(job, source, options.labels)
    write_csv(table, [*columns], [columns], overwrite=options.overwrite)
    return True
