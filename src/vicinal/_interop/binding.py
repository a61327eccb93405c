"""Takes one kind of call's arrays to an executable, and its results back."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

from vicinal._devices import Address, Memory, find
from vicinal._interop import dlpack
from vicinal._interop.arrays import NUMPY
from vicinal._interop.site import Site, all_opened, downloaded, home_of
from vicinal._ir.graph import Graph
from vicinal._ir.nodes import Source
from vicinal._ir.types import pixel_type
from vicinal._planner.planner import Placement
from vicinal._planner.views import Layout
from vicinal._runtime import specialise
from vicinal._runtime.blockwise import Blockwise
from vicinal._runtime.buffers import Buffer, layout_of
from vicinal._runtime.cache import Entry
from vicinal._runtime.executable import Executable

OVERLAP = object()  # what a binding returns, having done nothing, where `out` overlaps an image


class Binding(Entry):
    """An executable, with all that follows from the site of its calls."""

    def __init__(self, executable: Executable, site: Site, *, is_tuple: bool = False) -> None:
        self.executable, self._is_tuple = executable, is_tuple
        self.is_replayed = executable.is_replayed
        device, _, self.size = executable.summary
        self._adapter, self._example, self._outs = site.adapter, site.example, site.outs
        self._home_queue, self._find_queue, self._pairs = site.queue, site.find_queue, site.pairs
        self._aside: Callable[[Sequence[Any]], None] | None = None
        if site.is_away or site.overlaps:
            layouts = site.placement.outs or executable.results
            self._aside = functools.partial(_run_aside, executable, layouts, site.is_away)
        # Mostly, kernels need only the memories, and the arrays need not be opened.
        is_direct = device is site.home or (device.is_host and site.adapter is NUMPY)
        self._is_direct = is_direct and not self._aside and not isinstance(executable, Blockwise)
        self._queue = self._home_queue or (device.queue if is_direct else None)

    def run(self, given: Sequence[Any], arrays: Sequence[Any], memories: list[Memory]) -> Any:
        """Run on the `out` arrays and then the images, which come as given, opened and located."""
        for out, other, nearest, farthest in self._pairs:
            a, b = memories[out], memories[other]
            if nearest < (a - b if isinstance(a, int) else 0 if a is b else farthest) < farthest:
                return OVERLAP
        queue: Any = self._find_queue() if self._find_queue else self._queue
        if not self._is_direct or (self._is_tuple and not self._outs):
            return self._run_opened(
                given, all_opened(arrays, self._outs), queue if self._home_queue else None
            )
        if self._outs:
            self.executable.start(queue, memories, arrays)
            return tuple(given[: self._outs]) if self._is_tuple else given[0]
        result, memory = self._adapter.new(self.executable.results[0], given[self._example], queue)
        self.executable.start(queue, [memory, *memories], (result, *arrays))
        return result if self._adapter is NUMPY else self._adapter.finish(result, *arrays)

    def shortcut(self, arrays: Sequence[Any]) -> Callable[..., bool] | None:
        """A function of `out` and the images, which runs a call like this one or else is false.

        It is for buffers that pointers reach. Having no key to build and no loops, it takes a third
        of the time of `call`, which beside a small kernel on a GPU is most of the time there is.
        """
        are_pointers = all(isinstance(a, Buffer) and isinstance(a._memory, int) for a in arrays)
        if not (are_pointers and self._outs and self._is_direct and not self._find_queue):
            return None
        executable, forms = self.executable, [array._form or array._describe() for array in arrays]
        make = _shortcut_maker(len(arrays), tuple(pair[:2] for pair in self._pairs))
        distances = (distance for pair in self._pairs for distance in pair[2:])
        start, constants = executable.only_launch or (executable.start, ())
        return make(executable, start, constants, self._queue, *forms, *distances)

    def _run_opened(self, given: Sequence[Any], arrays: list[Any], queue: Any) -> Any:
        adapter, results, targets = self._adapter, [*given[: self._outs]], list[Any]()
        for layout in () if self._outs else self.executable.results:
            result, memory = adapter.new(layout, given[self._example], queue)
            results.append(result)
            if queue:
                targets.append(Buffer._over(queue, memory, layout._replace(is_numpy=False)))
            else:
                targets.append(
                    result if adapter is NUMPY else dlpack.as_array(Address(memory, result), layout)
                )
        (self._aside or self.executable.run)(targets + arrays)
        if not self._outs:
            results = [adapter.finish(result, *arrays) for result in results]
        return tuple(results) if self._is_tuple else results[0]


@functools.lru_cache(maxsize=64)
def _shortcut_maker(
    count: int, pairs: Sequence[tuple[int, int]]
) -> Callable[..., Callable[..., bool]]:
    arrays, forms, memories = ([f"{stem}{i}" for i in range(count)] for stem in ("a", "form", "m"))
    same = [f"{a}._form == {form}" for a, form in zip(arrays, forms, strict=True)]
    distances = [f"near{i}_{j}, far{i}_{j}" for i, j in pairs]
    apart = [f"not near{i}_{j} < m{i} - m{j} < far{i}_{j}" for i, j in pairs]
    source = f"""
def make(executable, start, constants, queue, {", ".join(forms + distances)}):
    def shortcut({", ".join(f"{a}=None" for a in arrays)}, *more):
        if not more and {" and ".join(f"isinstance({a}, Buffer)" for a in arrays)}:
            if {" and ".join(same)}:
                {"; ".join(f"m{i} = a{i}._memory" for i in range(count))}
                if {" and ".join(apart)}:
                    if start(queue, [{", ".join(memories)}, *constants], ({", ".join(arrays)})):
                        queue.retain(executable)
                    return True
        return False
    return shortcut
"""
    exec(source, scope := dict[str, Any](Buffer=Buffer))
    return cast(Callable[..., Callable[..., bool]], scope["make"])


def _run_aside(
    executable: Executable, layouts: Sequence[Layout], is_away: bool, arrays: Sequence[Any]
) -> None:
    """Run through new arrays, as a target overlaps an image or the device is another."""
    targets, images = arrays[: len(layouts)], arrays[len(layouts) :]
    aside = [
        layout.new_array() if layout.is_numpy else Buffer._empty(target._queue, layout)
        for layout, target in zip(layouts, targets, strict=True)
    ]
    executable.run([*aside, *(map(downloaded, images) if is_away else images)])
    for target, source in zip(targets, aside, strict=True):
        placement = Placement((layout_of(source),), (layout_of(target),))
        device = home_of(target) or find("cpu")
        specialise.for_whole(_copy, _copy, specialise.NO_VALUES, placement, device).run(
            [target, source]
        )


def _copy(placement: Placement, values: Sequence[Any]) -> Graph:
    (layout,) = placement.inputs
    image = Source(layout.shape, pixel_type(layout.dtype, "result"), ())
    return Graph((image,), (image,))
