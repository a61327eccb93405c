"""`vicinal apply` and `vicinal explain`, on a file or on each file of a folder."""

from __future__ import annotations

import argparse
import functools
from pathlib import Path

from vicinal import _io
from vicinal._api.saving import save
from vicinal._cli.inputs import opened
from vicinal._cli.jobs import CommandJob, check_folder, for_each, images_in, is_folder, renamer
from vicinal._cli.reports import attempt, printable, progress_bar
from vicinal._io.writer import LossyError


def _apply(job: CommandJob, source: _io.Location, target: Path, *spares: Path) -> bool:
    """Write a file's result to a target, or if that would change it, to a spare PNG or TIFF."""
    _io.format_of(target)
    job.check_absent(target)
    result = job.chain(*opened(source, job.options))
    try:
        with progress_bar(source.name, passes=1) as progress:
            save([(target, result)], job.options.device, job.saving, progress)
    except LossyError:
        if not spares:
            raise
        return _apply(job, source, spares[result.dtype.kind != "b" and result.dtype.itemsize > 1])
    return True


def apply(options: argparse.Namespace) -> bool:
    job, source, target = CommandJob(options), options.input, options.output
    if not is_folder(source):
        return _apply(job, source, target)
    check_folder(source, target)
    images = images_in(source)
    target.mkdir(exist_ok=True)
    renamed = renamer(images)

    def convert(path: Path) -> bool:
        spares = (target / renamed(path, suffix) for suffix in (".png", ".tif"))
        name = path.name if _io.is_writable(path) else renamed(path, ".tif")
        return _apply(job, path, target / name, *spares)

    return for_each(images, source.name, convert)


def _explain(job: CommandJob, source: _io.Location) -> bool:
    options, result = job.options, job.chain(*opened(source, job.options))
    text = result.explain(options.device, memory=options.memory, source=options.source)
    print(f"file     {printable(source)}\n{text}")
    return True


def explain(options: argparse.Namespace) -> bool:
    job, source = CommandJob(options), options.input
    if not is_folder(source):
        return _explain(job, source)
    outcomes = [attempt(functools.partial(_explain, job, path), path) for path in images_in(source)]
    return all(outcomes)
