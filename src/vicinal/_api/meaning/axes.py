"""The axes that a call runs along, where its caller has not named them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

from vicinal._io.advice import AdviceError, Fix
from vicinal._io.axes import UNNAMED, lettered
from vicinal._io.metadata import Metadata

_COLOUR_TENSOR = Metadata((replace(lettered("C")[0], is_guessed=True), *lettered("YX")))


def of_tensor(shape: Sequence[int]) -> Metadata | None:
    """Return what the shape of a PyTorch tensor suggests: (3, h, w) may well be a photograph."""
    return _COLOUR_TENSOR if len(shape) == 3 and shape[0] == 3 else None


def are_names(letters: str, metadata: Metadata) -> bool:
    """Whether a letter for each axis settles those that a file leaves open, and fits the others."""
    are_open = [axis.is_guessed or axis.role == UNNAMED for axis in metadata.axes]
    if len(letters := letters.upper()) != len(are_open) or not any(are_open):
        return False
    if any(axis.is_guessed for axis in metadata.axes) and letters.endswith("YX"):
        return True  # the other two roles were guesses too
    return all(map(operator.or_, are_open, map(operator.eq, metadata.roles, letters)))


def possible_axes(
    shape: Sequence[int], metadata: Metadata | None, channel: int | None
) -> list[int]:
    """Return all the axes that are in space, or might be."""
    space, doubtful = _sorted_out(shape, metadata, channel)
    return sorted(space + doubtful)


def default_axes(
    shape: Sequence[int], metadata: Metadata | None, channel: int | None, count: int | None
) -> tuple[int, ...]:
    """Return the axes in space, or as many of them as a window has. A doubtful one is refused."""
    space, doubtful = _sorted_out(shape, metadata, channel)
    if count is None:
        for axis in doubtful:
            if shape[axis] > 1:
                _refuse(shape, metadata, axis)
        # A single plane is an image, whether or not its file has stored it as a stack.
        is_flat = metadata and len(space) == 3 and metadata.roles[space[0]] == "Z"
        return tuple(sorted(space[1:] if is_flat and shape[space[0]] == 1 else space))
    if count == len(space) + 1 and len(doubtful) == 1:
        return tuple(sorted(space + doubtful))
    is_plain = not doubtful and (metadata is None or metadata.is_bare)
    return tuple(sorted(space if is_plain or count > len(space) else space[len(space) - count :]))


def _sorted_out(
    shape: Sequence[int], metadata: Metadata | None, channel: int | None
) -> tuple[list[int], list[int]]:
    """Return the axes that are in space, in the order Z, Y, X, and those that might be."""
    others = [axis for axis in range(len(shape)) if axis != channel]
    if metadata is None or metadata.is_bare:
        is_photograph = channel is None and len(shape) == 3 and shape[2] in (3, 4)
        return ([0, 1], [2]) if is_photograph else (others, [])
    roles = metadata.roles
    if not (space := [axis for role in "ZYX" for axis in others if roles[axis] == role]):
        return others, []
    return space, [
        axis
        for axis in others
        if metadata.axes[axis].is_guessed or (roles[axis] == UNNAMED and "Z" not in roles)
    ]


def _refuse(shape: Sequence[int], metadata: Metadata | None, axis: int) -> NoReturn:
    if metadata is None or metadata.is_bare or metadata.axes[axis].is_guessed:
        every = tuple(range(len(shape)))
        raise AdviceError(
            f"an image of the shape {tuple(shape)} may be in colour, or may be a volume",
            Fix(f"pass channel_axis={-1 if axis else 0}", "add --axes yxs", "for colours"),
            Fix(f"pass axes={every[-3:]}", "add --axes zyx", "for a volume"),
        )
    name = metadata.axes[axis].name
    volume = Fix.keyword("axes", "zyx", "for a volume")
    if name:
        names = [a.name for i, a in enumerate(metadata.axes) if i == axis or a.role in "YX"]
        volume = volume._replace(python=f"pass axes={names}")
    raise AdviceError(
        f"{f'the axis {name!r}' if name else f'axis {axis}'} of the shape {tuple(shape)} may be "
        "depth, time or channels",
        volume,
        Fix('pass axes="yx" to the call', "add --axes yx", "for separate planes"),
    )
