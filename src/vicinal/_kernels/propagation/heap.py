"""A binary heap of a band's vectors, least key first, in which a key can fall."""

from __future__ import annotations

from vicinal._compiler.ir import BOOL, I64, U8, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    constant,
    maximum,
    minimum,
    otherwise,
    repeating,
    select,
    when,
)
from vicinal._kernels.job import Workspace
from vicinal._kernels.parallel import array, workspace


class Heap:
    """A heap of vectors, whose entries lie from `first` on. `marks` says which it holds."""

    def __init__(self, type: Type, index: Type, first: Value, marks: Pointer) -> None:
        self._keys = array("heap_keys", type, writable=True) + first
        self._items = array("heap_items", index, writable=True) + first
        self._places, self._marks = array("heap_places", index, writable=True), marks
        self._count = Variable("count", constant(0, I64))

    @staticmethod
    def workspaces(type: Type, index: Type, count: int) -> dict[str, Workspace]:
        types = {"heap_keys": type, "heap_items": index, "heap_places": index}
        return {name: workspace(name, each, count) for name, each in types.items()}

    @property
    def count(self) -> Value:
        return self._count.value

    def _put(self, place: Value, item: Value, key: Value) -> None:
        self._keys[place], self._items[place] = key, item.cast(self._items.type)
        self._places[item.cast(I64)] = place.cast(self._places.type)

    def push(self, item: Value, key: Value) -> None:
        """Add an item, or lower its key."""
        place, least = Variable("place", self.count), Variable("key", key)
        with when(self._marks[item].differs(0)):
            place.value = self._places[item].cast(I64)
            least.value = minimum(key, self._keys[place.value])
        with otherwise():
            self._marks[item] = constant(1, U8)
            self._count.value += 1

        def parent() -> Value:
            return maximum(place.value - 1, 0) >> 1

        with repeating(lambda: (place.value > 0) & (least.value < self._keys[parent()])):
            self._put(place.value, self._items[parent()], self._keys[parent()])
            place.value = parent()
        self._put(place.value, item, least.value)

    def pop(self) -> Value:
        first = self._items[0].cast(I64)
        self._marks[first] = constant(0, U8)
        self._count.value = count = self.count - 1
        item, key = self._items[count], self._keys[count]
        place, sinks = Variable("place", constant(0, I64)), Variable("sinks", constant(True, BOOL))
        with repeating(lambda: sinks.value):
            left, right = (minimum(2 * place.value + step, count) for step in (1, 2))
            child = select(self._keys[right] < self._keys[left], right, left)
            sinks.value = (
                least := self._keys[child]
            ) < key  # the entry at `count` is the item itself
            with when(sinks.value):
                self._put(place.value, self._items[child], least)
                place.value = child
        self._put(place.value, item, key)
        return first
