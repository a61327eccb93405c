"""`vicinal measure`: from a file, or from each file of a folder, to one table."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from vicinal import _io
from vicinal._api.chains import program_of, stored
from vicinal._api.objects.measure import measured
from vicinal._api.objects.properties import FILE, chosen
from vicinal._api.saving import save
from vicinal._cli.inputs import opened
from vicinal._cli.jobs import CommandJob, check_folder, for_each, images_in, is_folder, renamer
from vicinal._cli.reports import progress_bar
from vicinal._io.outputs import check_output
from vicinal._io.tables import Columns, write_csv
from vicinal._runtime.temporary import SpilledShelf, Storage

_PHOTOS = ".png", ".jpg", ".jpeg"


def _table(job: CommandJob, source: Path, target: Path | None) -> Columns:
    """Return the table of one file, and save its labels if there is a `target`."""
    options = job.options
    image, axes = opened(source, options)
    labels, image = job.chain(image, axes), job.regridded(image, axes)
    if target:
        job.check_absent(target)
        check_output(target, program_of([labels, image]).images, overwrite=True)
        if _io.format_of(target).name == "JPEG":
            raise ValueError(f"JPEG would change the labels: write {target.with_suffix('.tif')}")
    if labels.dtype.kind not in "iu":
        advice = "label or split" if labels.dtype == bool else "threshold:otsu label"
        raise ValueError(f"the steps give {labels.dtype}, not labels: end them with {advice}")
    keywords = {"axes": axes, "device": options.device}
    with progress_bar(source.name, passes=1 + bool(target)) as progress, ExitStack() as cleanup:
        if target:
            labels = cleanup.enter_context(stored(labels, options.device, job.budget, progress))
        columns = measured(
            labels, image, options.properties, job.spacing, job.budget, keywords, progress
        )
        if target:
            save([(target, labels)], options.device, job.saving, progress)
    return columns


def _merged(names: Sequence[str], more: Sequence[str]) -> list[str]:
    """A new column goes after the one that it follows in its own table."""
    merged, place = [*names], 0
    for name in more:
        if name not in merged:
            merged.insert(place, name)
        place = merged.index(name) + 1
    return merged


def _measure_folder(job: CommandJob, source: Path, table: Path, labels: Path | None) -> bool:
    """Files may have different columns, so their tables wait in temporary storage."""
    if labels:
        check_folder(source, labels)
        if labels.resolve() == source.resolve():
            raise ValueError(
                f"--labels would write among the inputs in {source}: choose another folder"
            )
    images = images_in(source, besides=[table, labels or table])
    renamed = renamer(images)
    if labels:
        labels.mkdir(exist_ok=True)
    with closing(Storage(job.budget)) as storage:
        shelf, names, count = SpilledShelf(storage, (len(images),)), list[str](), 0

        def add(path: Path) -> bool:
            nonlocal names, count
            is_photo = path.suffix.lower() in _PHOTOS  # whose format cannot hold many labels
            name = renamed(path, ".tif") if is_photo else path.name
            own = {FILE: path.name, **_table(job, path, labels and labels / name)}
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
    job, source, table = CommandJob(options), options.input, options.table
    if table.suffix.lower() != ".csv":
        raise ValueError(f"the table {table} must end in .csv")
    if table.is_dir():
        raise ValueError(f"the table {table} is a folder")
    job.check_absent(table)
    check_output(table, overwrite=True)
    chosen(options.properties, 2, has_image=True)
    if is_folder(source):
        return _measure_folder(job, source, table, options.labels)
    columns = _table(job, source, options.labels)
    write_csv(table, [*columns], [columns], overwrite=options.overwrite)
    return True
