"""How a notebook shows a lazy image: its facts, and a thumbnail if that is cheap."""

from __future__ import annotations

import base64
import html
import math
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from vicinal._api.chains import Chain, computed, has_stand_ins
from vicinal._api.palettes import LABEL_COLOURS, SHOWN_PERCENTILES, in_colour, plane_axes
from vicinal._compiler.ir import BOOL, U8
from vicinal._interop.arrays import as_numpy, is_dask, is_tracked
from vicinal._io import File
from vicinal._io.metadata import Metadata
from vicinal._io.urls import Url
from vicinal._ops.elementwise import Elementwise
from vicinal._ops.graph import Expr, Program
from vicinal._ops.indexing import Index
from vicinal._runtime.budget import Budget
from vicinal._runtime.raw import Raw
from vicinal._runtime.storage import RegionSource

_SIDE = 256  # of a thumbnail
_MOST_CHANNELS = 6
_MOST_STEPS = 40  # each takes a while to compile
_MOST_WORK = 100e6  # in pixels of a pointwise step, which a core does in well under a second
_READING, _WHOLE = 4, 16  # the work of a pixel that is decoded, and of one in a global step


def as_html(image: Chain) -> str:
    metadata = Metadata.or_guessed(image._metadata, image.shape)
    sizes = (f"{a.spacing:g} {a.unit or ''}" if a.spacing else "" for a in metadata.axes)
    rows = {
        "axis": [axis.name or "?" for axis in image._axes],
        "length": [f"{length:,}" for length in image.shape],
        "spacing": [*sizes],
    }
    table = "".join(
        f"<tr><th>{name}</th>{''.join(f'<td>{html.escape(cell)}</td>' for cell in cells)}</tr>"
        for name, cells in rows.items()
        if any(cell not in ("", "?") for cell in cells)
    )
    lines = [
        f"LazyImage of {image.dtype}, after {image._history.steps} steps",
        *[f"Channels: {', '.join(names)}" for names in [_channel_names(metadata)] if names],
    ]
    picture = ""
    if (pixels := thumbnail(image, metadata)) is not None:
        data = base64.b64encode(imagecodecs.png_encode(pixels)).decode()
        width = round(_SIDE * pixels.shape[1] / max(pixels.shape[:2])) or 1
        style = f"width:{width}px;image-rendering:pixelated"
        picture = f'<img alt="A thumbnail" style="{style}" src="data:image/png;base64,{data}">'
    text = "".join(f"<p>{html.escape(line)}</p>" for line in lines)
    # Notebooks would typeset a name between two dollar signs.
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="display:flex;gap:1em">'
        f"{picture}<div>{text}<table>{table}</table></div></div>"
    )


def _channel_names(metadata: Metadata) -> list[str]:
    names = [name for name in metadata.channel_names if name]
    return names[:20] + ["…"] * (len(names) > 20)


def thumbnail(image: Chain, metadata: Metadata) -> NDArray[Any] | None:
    """Return the middle plane in colour and at a small size, or None if that would take long."""
    colour = next((metadata.roles.index(role) for role in "SC" if role in metadata.roles), None)
    axes = plane_axes(metadata, image.ndim)
    if image.ndim < 2 or not image.size or not _is_cheap(image, {*axes, colour}):
        return None
    step = -(-max(image.shape[axis] for axis in axes) // _SIDE)
    picks: list[Any] = [length // 2 for length in image.shape]
    for axis in axes:
        picks[axis] = slice(None, None, step)
    count = 1 if colour is None or colour in axes else min(image.shape[colour], _MOST_CHANNELS)
    planes = [
        image[*(index if axis == colour not in axes else pick for axis, pick in enumerate(picks))]
        for index in range(count)
    ]
    parts = [part for plane in planes for part in (plane.filled(0), plane.valid)]  # type: ignore[attr-defined]
    arrays = [as_numpy(a, "image") for a in computed(parts, None, Budget.of(None), masked=False)]
    if metadata.is_labels:
        labels = arrays[0].astype(np.int64)
        return LABEL_COLOURS[labels % len(LABEL_COLOURS)] * (labels != 0)[..., None]  # type: ignore[no-any-return]
    pairs = zip(arrays[::2], arrays[1::2], strict=True)
    channels = [np.ma.array(pixels, mask=~valid) for pixels, valid in pairs]
    known = image._metadata if count == image.shape[colour or 0] else None
    return np.dstack([np.ma.filled(each, 0) for each in in_colour(channels, known, _stretched)])


def _stretched(pixels: Any) -> NDArray[Any]:
    values = np.ma.masked_invalid(pixels.astype(np.float64))
    if pixels.dtype == BOOL or not values.count():
        return (values.filled(0) * 255).astype(U8)
    ends = np.percentile(values.compressed(), SHOWN_PERCENTILES)
    return np.interp(values.filled(-np.inf), ends, (0, 255)).round().astype(U8)


def _is_cheap(image: Chain, shown: set[int | None]) -> bool:
    """Whether one plane is quick to make, by a generous estimate."""
    program = Program(tuple(filter(None, (image._expr, image._validity.valid))))
    if (
        has_stand_ins(program)
        or len(program.exprs) > _MOST_STEPS
        or any(map(_is_far, program.images))
    ):
        return False
    # The lengths that are needed of each step, from the last to the first.
    plane = tuple(n if axis in shown else 1 for axis, n in enumerate(image.shape))
    needed, work = dict.fromkeys(program.outputs, plane), 0.0
    for expr in reversed(program.exprs):
        lengths = needed[expr]
        for each in expr.inputs:
            own = _needed_of(each, expr, lengths)
            needed[each] = tuple(map(max, own, needed.get(each, own)))
        if isinstance(source := expr.image, RegionSource):
            work += _READING * math.prod(map(max, lengths, source.chunk_shape))
        elif expr.op:
            reach = sum(map(sum, expr.op.halo.values()))
            size = max(math.prod(needed[each]) for each in (expr, *expr.inputs))
            work += size * (_WHOLE if math.isinf(reach) else 1 + reach)
    return work <= _MOST_WORK


def _is_far(pixels: Any) -> bool:
    is_remote = isinstance(pixels, File) and isinstance(pixels.path, Url)
    is_unknown = isinstance(pixels, RegionSource) and not isinstance(pixels, File | Raw)
    return is_remote or is_unknown or is_dask(pixels) or is_tracked(pixels)


def _needed_of(input: Expr, expr: Expr, lengths: tuple[int, ...]) -> tuple[int, ...]:
    """Return how much a step reads of an input, along each axis. In doubt, that is all of it."""
    if isinstance(op := expr.op, Index):
        spans = (1 if p.axis is None else lengths[p.axis] * abs(p.step) for p in op.picks)
        return tuple(map(min, spans, input.shape))
    if not (op and (op.halo or isinstance(op, Elementwise))) or len(lengths) != len(input.shape):
        return input.shape
    reaches = (n + sum(op.halo.get(axis, ())) for axis, n in enumerate(lengths))
    return tuple(int(min(pair)) for pair in zip(reaches, input.shape, strict=True))
