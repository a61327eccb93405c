"""The one check, for every output, of what writing it would destroy."""

from __future__ import annotations

import itertools
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from vicinal._forks import without_forks
from vicinal._io import File, Selection, format_of, read, zarr_header
from vicinal._io.drafts import check_absent

_OF_AN_ARRAY = re.compile(r"zarr\.json|\..*|c|(c\.)?\d+(\.\d+)*")  # headers, hidden files, chunks


def check_output(
    path: Path,
    inputs: Iterable[object] = (),
    shape: Sequence[int] | None = None,
    *,
    overwrite: bool,
) -> None:
    """Raise unless a path is free, or holds just one image, which may be replaced.

    `inputs` are what the job reads. An image of this `shape` may replace one of them, if it has
    as many pixels and the file holds nothing else. Without a shape, no input may be replaced.
    """
    if not path.parent.is_dir():
        raise ValueError(f"the folder {path.parent} does not exist")
    check_absent(path, overwrite=overwrite)
    target = path.resolve()
    _check_surroundings(path, target)
    if not target.exists():
        return
    files = [each for each in inputs if isinstance(each, File) and isinstance(each.path, Path)]
    own = [file for file in files if _holds(target, Path(str(file.path)), *file.others)]
    if own and shape is None:
        raise ValueError(
            f"writing {path} would replace the input {own[0].name}: choose another name"
        )
    lost = [name for file in own for name in _unread(file, target, math.prod(shape or ()))]
    lost = lost or [
        *(_in_zarr(target, own) if target.is_dir() else () if own else _other_series(target))
    ]
    if lost := [*dict.fromkeys(lost)]:
        listed = ", ".join(lost[:3]) + f" and {len(lost) - 3} more" * (len(lost) > 3)
        raise ValueError(
            f"replacing {path} would destroy its {listed}: save to another name, or delete it first"
        )


def check_apart(paths: Sequence[Path]) -> None:
    """Raise if two outputs of one job are the same file, or if one lies in the other."""
    targets = sorted((path.resolve(), path) for path in paths)
    for (outer, first), (inner, second) in itertools.pairwise(targets):
        if inner.is_relative_to(outer):
            raise ValueError(f"{first} and {second} would overwrite each other: choose other names")


def _holds(target: Path, *paths: Path) -> bool:
    """Whether one of some paths is the target or lies in it, however either is spelt."""
    ways = (way for path in paths for way in (path, *path.parents))
    return any(way.exists() and way.samefile(target) for way in ways)


def _check_surroundings(path: Path, target: Path) -> None:
    """Refuse a place among the chunks of a Zarr, or among the levels of an OME-Zarr."""
    for folder in filter(zarr_header, target.parents):
        levels = _levels(folder) or ()
        if any(map(target.is_relative_to, levels)) or any(
            level.is_relative_to(target) for level in levels
        ):
            raise ValueError(
                f"{path} is a part of the image {folder}, which writing it would damage: "
                "save to a name outside that"
            )


def _levels(folder: Path) -> list[Path]:
    """Return the arrays that make up the image of a Zarr. A plain group has none."""
    with without_forks():
        from vicinal._io.zarrs.reading import arrays_of

    return [folder / name for name in arrays_of(folder)]


def _unread(file: File, target: Path, size: int) -> list[str]:
    """Return what an input holds that a result of so many pixels does not."""
    lost = [*file.metadata.unread] + ["links to other files"] * bool(file.others)
    is_part = size < math.prod(file.shape)
    return lost + [f"pixels outside the result, of the shape {file.shape}"] * is_part


def _in_zarr(target: Path, inputs: Sequence[File]) -> Iterator[str]:
    """Yield the names of all in a Zarr that is neither its one image nor read by the job."""
    format_of(target)  # any other folder is refused
    paths = (Path(str(file.path)) for file in inputs)
    kept = _levels(target) or [
        level for path in paths for level in _levels(path) or _lone_array(path)
    ]

    def strays(folder: Path) -> Iterator[Path]:
        for name in sorted(os.listdir(folder)):
            if folder in kept:
                yield from [folder / name] * (not _OF_AN_ARRAY.fullmatch(name))
            elif any(level.is_relative_to(folder / name) for level in kept):
                yield from strays(folder / name)
            elif name != "zarr.json" and not name.startswith("."):
                yield folder / name

    return (each.relative_to(target).as_posix() for each in strays(target))


def _lone_array(group: Path) -> list[Path]:
    """Return the member that opening a group reads, if it has no other."""
    members = [*filter(zarr_header, group.iterdir())]
    return _levels(members[0]) if len(members) == 1 else []


def _other_series(target: Path) -> list[str]:
    """Return the further images of a TIFF that is no input. A damaged file has none to lose."""
    with suppress(ValueError):
        if format_of(target).name == "TIFF":
            file = read(target, Selection(series=0))
            others = [f"series {index}" for index in range(1, file.metadata.series)]
            return others + ["links to other files"] * bool(file.others)
    return []
