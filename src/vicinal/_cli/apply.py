"""`vicinal apply` and `vicinal explain`, on a file or on each file of a folder."""

from __future__ import annotations

import argparse
import functools
from pathlib import Path

from vicinal import _io
from vicinal._cli.jobs import Job, check_folder, for_each, images_in, is_folder
from vicinal._cli.reports import attempt, progress_bar


def _apply(job: Job, source: Path, target: Path) -> bool:
    _io.check_output(target, overwrite=True)
    job.check_absent(target)
    result = job.chain(*job.open(source))
    with progress_bar(source.name, passes=1) as progress:
        result._save(target, job.options.device, job.saving, progress)
    return True


def apply(options: argparse.Namespace) -> bool:
    job, source, target = Job(options), options.input, options.output
    if not is_folder(source):
        return _apply(job, source, target)
    check_folder(source, target)
    images = images_in(source)
    target.mkdir(exist_ok=True)
    return for_each(images, source.name, lambda path: _apply(job, path, target / path.name))


def _explain(job: Job, source: Path) -> bool:
    options, result = job.options, job.chain(*job.open(source))
    text = result.explain(options.device, memory=options.memory, source=options.source)
    print(f"file     {source}\n{text}")
    return True


def explain(options: argparse.Namespace) -> bool:
    job, source = Job(options), options.input
    if not is_folder(source):
        return _explain(job, source)
    outcomes = [attempt(functools.partial(_explain, job, path), path) for path in images_in(source)]
    return all(outcomes)
