"""The directives that make parts of the manual from the code: pictures, and a table."""

import contextlib
import doctest
import html
import inspect
import tempfile
from pathlib import Path
from typing import get_args

import numpy as np
from docutils import nodes
from PIL import Image
from skimage import data
from sphinx.util.docutils import SphinxDirective

import vicinal as vc
from vicinal._api.catalogue import FEATURES, FILTERS
from vicinal._api.keywords import Mode
from vicinal._api.resampling.call import Interpolation
from vicinal._patching.adapters import adapters_of
from vicinal._patching.covered import COVERED, INEXACT, SCIPY

_PHOTO = data.camera()[60:316, 150:406]
# By a parameter's name: how it is written, and its value.
_ARGUMENTS = {
    "footprint": ("disk(4)", vc.disk(4)),
    "weights": ("np.eye(15) / 15", np.eye(15) / 15),
    "separable weights": ("[[1], [0.05] * 20]", [[1], [0.05] * 20]),
    "psf": ("disk(2)", vc.disk(2)),
    "guide": ("x", _PHOTO),
    "sigmas": ("[1, 2]", [1, 2]),
}
_NUMBERS = {"size": 9, "sigma": 3, "low": 1, "high": 4, "amount": 2, "axis": 1, "radius": 30}
_NUMBERS |= {"rank": 5, "q": 80, "sigma_spatial": 3, "sigma_range": 30, "eps": 400}
_NUMBERS |= {
    "iterations": 20,
    "inner": 1,
    "outer": 2,
    "canny sigma": 2,
    "canny low": 10,
    "canny high": 40,
}
_ARGUMENTS |= {name: (str(n), n) for name, n in _NUMBERS.items()}


def _visible(result):
    """A result that would be too dark, or has another type, is stretched from black to white."""
    if result.dtype == np.uint8 and result.mean() > 64:
        return result
    if result.dtype == bool:
        return result * np.uint8(255)
    low, high = np.percentile(result, (0.5, 99.5))
    high = high if high > low else result.max()
    return ((result - low) * (255 / (high - low))).clip(0, 255).astype(np.uint8)


class _Pictures(SphinxDirective):
    def run(self):
        self.env.note_reread()
        figures = "".join(self._figure(*each) for each in self.pictures())
        style = (
            "display: grid; grid-template-columns: repeat(auto-fill, minmax(13em, 1fr)); gap: 1em"
        )
        return [nodes.raw("", f'<div style="{style}">{figures}</div>', format="html")]

    def _figure(self, title, caption, picture, link):
        path = Path("gallery", f"{title}.png")
        (self.config.gallery_folder / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(self.config.gallery_folder / path)
        return (
            f'<figure style="margin: 0"><img src="{path.as_posix()}" alt="{title}" width="100%" '
            'style="outline: 1px solid grey">'
            f'<figcaption><a href="{link}"><small>{html.escape(caption)}</small></a></figcaption>'
            "</figure>"
        )


class _Filters(_Pictures):
    def pictures(self):
        yield "original", "x", _PHOTO, "#filters"
        for name, filter in {**FILTERS, **FEATURES}.items():
            _, *own, _ = inspect.signature(filter).parameters.values()
            needed = (each.name for each in own if each.default is each.empty)
            given = [_ARGUMENTS.get(f"{name} {each}") or _ARGUMENTS[each] for each in needed]
            caption = f"{name}({', '.join(['x', *(text for text, _ in given)])})"
            result = filter(_PHOTO, *(value for _, value in given))
            if result.ndim > _PHOTO.ndim:
                result, caption = result[0], f"{caption}[0]"
            yield name, caption, _visible(result), f"api/vicinal.{name}.html"


class _Borders(_Pictures):
    def pictures(self):
        """A window of one cell that lies up and to the left shows what is past the edge."""
        corner = np.pad([[True]], (0, 192))
        for mode in get_args(Mode):
            picture = vc.erode(_PHOTO, corner, mode=mode)
            yield mode, f'mode="{mode}"', picture, "filters.html#shared-keywords"


class _Moves(_Pictures):
    def pictures(self):
        field = np.random.default_rng(0).normal(0, 6, (2, 6, 6))
        for name, text, arguments in [
            ("rotate", "30", [30]),
            ("shift", "(20, -40.5)", [(20, -40.5)]),
            ("affine", "perspective", [[[1, 0, -20], [0.2, 1, -30], [0, -0.002, 1]]]),
            ("warp", "field", [field]),
        ]:
            picture = getattr(vc, name)(_PHOTO, *arguments)
            yield name, f"{name}(x, {text})", picture, f"api/vicinal.{name}.html"


class _Interpolations(_Pictures):
    def pictures(self):
        for name in get_args(Interpolation):
            picture = vc.resize(_PHOTO[80:96, 130:146], scale=16, interpolation=name)
            yield f"by {name}", f'"{name}"', picture, "#interpolation"


class _OfPage(_Pictures):
    """Runs the examples of its own page, and shows the expression on each of its lines."""

    has_content = True

    def pictures(self):
        names, text = {"np": np, "vc": vc}, Path(self.get_source_info()[0]).read_text("utf-8")
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for example in doctest.DocTestParser().get_examples(text):
                exec(example.source, names)
            pictures = [np.asarray(eval(line, names)) for line in self.content]
        for index, (line, picture) in enumerate(zip(self.content, pictures, strict=True)):
            times = max(400 // picture.shape[1], 1)
            large = _visible(picture) if picture.ndim == 2 else picture
            yield f"{self.env.docname} {index}", line, large.repeat(times, 0).repeat(times, 1), "#"


class _Covered(SphinxDirective):
    """The table of what a patch covers, from the adapters and their docstrings."""

    def run(self):
        rows = ["| Function | Calls that run on Vicinal |", "| --- | --- |"]
        for module in sorted({*COVERED} - {SCIPY}):
            for name in sorted(COVERED[module]):
                text = getattr(adapters_of(module), name).__doc__ or "The usual calls."
                text = "**Only if inexact.** " * (name in INEXACT) + text
                rows.append(f"| `{module.removeprefix('skimage.')}.{name}` | {text} |")
        rows.append(f"\nOf SciPy it covers `{'`, `'.join(sorted(COVERED[SCIPY]))}`.")
        return self.parse_text_to_nodes("\n".join(rows))


def setup(app):
    app.add_config_value("gallery_folder", app.outdir, "env")
    app.add_directive("filter-pictures", _Filters)
    app.add_directive("border-pictures", _Borders)
    app.add_directive("move-pictures", _Moves)
    app.add_directive("interpolation-pictures", _Interpolations)
    app.add_directive("page-pictures", _OfPage)
    app.add_directive("covered-functions", _Covered)
