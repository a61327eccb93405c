"""`vicinal measure`: from a file, or from each file of a folder, to one table."""

from __future__ import annotations

import argparse
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from vicinal import _io
from vicinal._api import sources
from vicinal._api.chains import program_of, stored
from vicinal._api.lazy import LazyImage
from vicinal._api.objects.measure import measured
from vicinal._api.objects.measurements import chosen
from vicinal._api.objects.outlines import outlines
from vicinal._api.objects.tables import FILE
from vicinal._api.pictures import overlay
from vicinal._api.saving import save
from vicinal._cli.inputs import opened
from vicinal._cli.jobs import CommandJob, check_folder, for_each, images_in, is_folder, renamer
from vicinal._cli.reports import progress_bar
from vicinal._cli.steps import Axes
from vicinal._io.drafts import drafting
from vicinal._io.outputs import check_output
from vicinal._io.tables import Columns, write_csv
from vicinal._runtime.temporary import SpilledShelf, Storage

_PHOTOS = ".png", ".jpg", ".jpeg"


class _Paths(NamedTuple):
    """The files beside one image, or the folders beside a folder of them."""

    given: Path | None  # labels that are read
    labels: Path | None
    outlines: Path | None
    overlay: Path | None


def _labelled(
    job: CommandJob, source: _io.Location, given: Path | None
) -> tuple[LazyImage, LazyImage, Axes]:
    """Return the labels that the steps make, the image on their grid, and the axes of both."""
    options = job.options
    image, axes = opened(source, options)
    roles = [image._metadata.roles[axis] for axis in axes] if axes and image._metadata else None
    start = image
    if given:
        start = sources.open(given)
        start = (
            sources.lazy(start, like=like)
            if (like := _grid_like(start, image)) is not None
            else start
        )
    elif (channel := options.channel) is not None:
        is_number = channel not in image.channel_names and channel.isdigit()
        start = image.sel(c=int(channel) if is_number else channel)
    own = tuple(roles) if roles and start is not image else axes
    return job.chain(start, own), job.regridded(image, axes), own  # type: ignore[arg-type, return-value]


def _grid_like(labels: LazyImage, image: LazyImage) -> LazyImage | None:
    """Return one channel of an image, if labels that say nothing of their grid have its shape."""
    has_channels = (
        labels.ndim < image.ndim and image._metadata and {*image._metadata.roles} & {*"CS"}
    )
    like = image.sel(c=0) if has_channels else image
    return like if like.shape == labels.shape and not any(labels.spacing) else None


def _table(job: CommandJob, source: _io.Location, paths: _Paths) -> Columns:
    """Return the table of one file, and save whatever else is asked for."""
    options, (labels, image, axes) = job.options, _labelled(job, source, paths.given)
    for target in filter(None, paths[1:]):
        job.check_absent(target)
        check_output(target, program_of([labels, image]).images, overwrite=True)
    if paths.overlay and _io.format_of(paths.overlay).name in ("PNG", "JPEG") and labels.ndim > 2:
        raise ValueError(f"the overlay is a stack: write {paths.overlay.with_suffix('.tif')}")
    if paths.labels and _io.format_of(paths.labels).name == "JPEG":
        raise ValueError(f"JPEG would change the labels: write {paths.labels.with_suffix('.tif')}")
    if labels.dtype.kind not in "iu":
        advice = "label or split" if labels.dtype == bool else "threshold:otsu label"
        raise ValueError(f"the steps give {labels.dtype}, not labels: end them with {advice}")
    keywords = {
        "axes": axes,
        "device": options.device,
        "memory": options.memory,
        "temp_dir": options.temp_dir,
    }
    with (
        progress_bar(source.name, passes=1 + bool(paths.labels) + bool(paths.overlay)) as progress,
        ExitStack() as cleanup,
    ):
        if any(paths[1:]):
            labels = cleanup.enter_context(stored(labels, options.device, job.budget, progress))
        columns = measured(labels, image, options.properties, job.spacing, {**keywords}, progress)
        if paths.outlines:
            text = json.dumps(outlines(labels, **keywords))
            with drafting(paths.outlines, overwrite=options.overwrite) as draft:
                draft.write_text(text, "utf-8")
        pictures = [(paths.labels, labels)] if paths.labels else []
        pictures += [(paths.overlay, overlay(image, labels))] if paths.overlay else []
        if pictures:
            save(pictures, options.device, job.saving, progress)
    return columns


def _labels_of(image: Path, by_stem: Mapping[str, list[Path]]) -> Path:
    found = by_stem.get(image.stem, [])
    if len(same := [each for each in found if each.name == image.name] or found) != 1:
        raise ValueError(f"--from-labels has {len(found)} files that are named {image.stem}, not 1")
    return same[0]


def _merged(names: Sequence[str], more: Sequence[str]) -> list[str]:
    """A new column goes after the one that it follows in its own table."""
    merged, place = [*names], 0
    for name in more:
        if name not in merged:
            merged.insert(place, name)
        place = merged.index(name) + 1
    return merged


def _measure_folder(job: CommandJob, source: Path, table: Path, paths: _Paths) -> bool:
    """Files may have different columns, so their tables wait in temporary storage."""
    labels, by_stem = paths.labels, defaultdict[str, list[Path]](list)
    for path in images_in(paths.given) if paths.given else ():
        by_stem[path.stem].append(path)
    for option, folder in {"--labels": labels, "--overlay": paths.overlay}.items():
        if folder:
            check_folder(source, folder)
            if folder.resolve() == source.resolve():
                raise ValueError(
                    f"{option} would write among the inputs in {source}: choose another folder"
                )
    images = images_in(source, besides=[table, *filter(None, paths)])
    renamed = renamer(images)
    for folder in filter(None, paths[1:]):
        folder.mkdir(exist_ok=True)
    with closing(Storage(job.budget)) as storage:
        shelf, names, count = SpilledShelf(storage, (len(images),)), list[str](), 0

        def add(path: Path) -> bool:
            nonlocal names, count
            is_photo = path.suffix.lower() in _PHOTOS  # whose format cannot hold many labels
            name = renamed(path, ".tif") if is_photo or not _io.is_writable(path) else path.name
            given, shapes = paths.given and _labels_of(path, by_stem), paths.outlines
            files = _Paths(
                given,
                labels and labels / name,
                shapes and shapes / renamed(path, ".geojson"),
                paths.overlay and paths.overlay / renamed(path, ".png" if is_photo else ".tif"),
            )
            own = {FILE: path.name, **_table(job, path, files)}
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
    paths = _Paths(options.from_labels, options.labels, options.outlines, options.overlay)
    if paths.overlay and paths.labels and paths.overlay.resolve() == paths.labels.resolve():
        raise ValueError(f"--labels and --overlay cannot both be {paths.labels}")
    if not (options.steps or paths.given):
        raise ValueError("measure needs steps that make labels, or else --from-labels")
    if paths.given and options.channel is not None:
        raise ValueError("--channel chooses what to segment, so it cannot go with --from-labels")
    if (
        paths.outlines
        and not is_folder(source)
        and paths.outlines.suffix.lower() not in (".geojson", ".json")
    ):
        raise ValueError(f"the outlines {paths.outlines} must end in .geojson")
    chosen(options.properties, None, has_image=True)
    if is_folder(source):
        return _measure_folder(job, source, table, paths)
    columns = _table(job, source, paths)
    write_csv(table, [*columns], [columns], overwrite=options.overwrite)
    return True
