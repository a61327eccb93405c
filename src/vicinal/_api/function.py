"""The front door of every function that turns an image into images."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from vicinal._api.arguments import as_image, is_foreign, prepare, typed_as
from vicinal._api.chains import remade
from vicinal._api.compiled import Compiled
from vicinal._api.keywords import BaseKeywords, Call
from vicinal._api.lazy import LazyImage, as_lazy, compute_into, is_deferred
from vicinal._api.meaning.sources import Meant
from vicinal._api.numbers import fixed
from vicinal._api.torch_graph import in_torch_graph
from vicinal._interop.arrays import is_compiling


class Function(ABC):
    """A step on lazy images, which a call applies to whatever kind of array it is given.

    The arguments whose places are `bound` take new values without a new trace or plan.
    """

    def __init__(
        self, name: str, known: type[BaseKeywords], image_name: str, bound: Collection[int]
    ) -> None:
        self.name, self.known, self.image_name, self.bound = name, known, image_name, bound

        def lazily(image: LazyImage, /, *own: Any, **keywords: Any) -> Any:
            own = tuple(each if place in bound else fixed(each) for place, each in enumerate(own))
            keywords = fixed(keywords)
            return as_arrays_give(self.step(image, own, keywords), image, keywords)

        lazily.__name__ = name
        self._lazily, self._compiled = lazily, Compiled(lazily, is_ours=True)
        self._function = lambda *arguments: self(*arguments)  # for `torch.compile` to name

    @abstractmethod
    def step(self, image: LazyImage, own: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Return the lazy result, or a tuple of them. Arrays among `own` have become lazy too."""

    def laid_out(self, image: Any, own: tuple[Any, ...], keywords: Any) -> tuple[Any, ...]:
        """Return its own arguments as `step` takes them. Any array at the top level is an image."""
        return own

    def __call__(self, image: Any, own: tuple[Any, ...], keywords: Any) -> Any:
        """Call it. `keywords` is the caller's own dictionary of the shared ones, and is changed."""
        if is_compiling():
            return in_torch_graph(self._function, image, own, keywords)
        if is_foreign(image) and not keywords.keys().isdisjoint(("nodata", "mask")):
            image = np.asarray(image)  # the caller has said which pixels are missing
        image, out = as_image(image, self.image_name), keywords.pop("out", None)
        if out is not None and "out" not in self.known.__annotations__:
            Call(image, {"out": out}).check_names(self.name, self.known)
        prepare(keywords)
        if out is not None:
            keywords |= typed_as(out[0] if isinstance(out, tuple) else out, keywords)
            masked = (isinstance(each, np.ma.MaskedArray) for each in (image, keywords.get("mask")))
            if any(masked) and not isinstance(out, tuple) and not is_deferred(image):
                return compute_into(self(as_lazy(image), own, keywords), out)
        return self._compiled.call((image, *self.laid_out(image, own, keywords)), keywords, out)


def as_arrays_give(results: Any, image: LazyImage, keywords: Mapping[str, Any]) -> Any:
    """Return a call's results as they would be if `image` were the plain array that it stands for.

    Under `jit`, missing pixels that only keywords have named are then plain values again.
    """
    is_told = keywords.get("nodata") is not None or keywords.get("mask") is not None
    if not (is_told and image._history.is_array) or image._validity.is_masked_array:
        return results

    def plain(result: LazyImage) -> LazyImage:
        return remade(result, Meant(result._validity.marked(result._expr), result._metadata))

    return tuple(map(plain, results)) if isinstance(results, tuple) else plain(results)
