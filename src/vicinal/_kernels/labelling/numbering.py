"""Numbers the components, and writes each pixel's label."""

from __future__ import annotations

from collections.abc import Iterator

from vicinal._compiler.ir import U32, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    constant,
    loop,
    mask_of,
    minimum,
    otherwise,
    select,
    when,
)
from vicinal._kernels.global_node import Command, named
from vicinal._kernels.job import Launch, Slot, ceil_div
from vicinal._kernels.labelling.runs import Components, Runs
from vicinal._kernels.labelling.words import Words
from vicinal._kernels.parallel import Dense, Workers, array, divide, kernel, workspace
from vicinal._kernels.prefix import prefix_sums

_CPU_CHUNK, _GPU_CHUNK = 16, 4  # pixels that are written at once


@kernel
def _find_roots(workers: Workers) -> None:
    """An item is a word of runs. Each run is pointed at its root, and the roots are marked."""
    runs, words = Runs(workers), Words(workers)
    for word in workers.items():
        first, roots = word * words.bits, Variable("roots", words.of(0))
        count = runs.before(workers.size("words")) + 1 - first
        for bit in loop(0, minimum(count, words.bits), name="bit", is_short=True):
            is_root = workers.number(runs.forest.flatten(first + bit)).equals(first + bit)
            roots.value |= is_root.cast(words.type) << bit.cast(words.type)
        array("roots", words.type, writable=True)[word] = roots.value
        array("ranks", workers.index, writable=True)[word] = words.count(roots.value).cast(
            workers.index
        )


def roots_before(workers: Workers, run: Value) -> Value:
    """Run 0 is a root too, so for a root this is the number of its component."""
    words = Words(workers)
    word, bit = words.split(run)
    earlier = array("roots", words.type)[word] & (words.bit(bit) - 1)
    return workers.number(array("ranks", workers.index)[word]) + words.count(earlier)


def numbered_runs(runs: Runs, word: Value) -> Iterator[tuple[Value, Value, Value]]:
    """A loop over the runs that start in a word: each with its first pixel and its component."""
    run = Variable("run", runs.before(word))
    for bit in runs.words.set_bits(runs.starts[word]):
        run.value += 1
        root = runs.workers.number(runs.forest.parents[run.value])
        yield run.value, word * runs.words.bits + bit, roots_before(runs.workers, root)


@kernel
def number_runs(workers: Workers, is_batch: bool, is_checked: bool) -> None:
    """Each run's label takes the place of its root."""
    runs = Runs(workers)
    for word in workers.items():
        for run, pixel, label in numbered_runs(runs, word):
            if is_batch:
                corner = pixel - divide(pixel, workers.size("pixels"))[1]
                label -= roots_before(workers, runs.before(*runs.words.split(corner)) + 1) - 1
            if is_checked:
                with when(label > workers.size("most")):
                    array("overflow", U32, writable=True)[0] = constant(1, U32)
            runs.forest.parents[run] = label.cast(workers.index)


class _Chunk:
    """A few pixels of one word."""

    def __init__(self, runs: Runs, labels: Pointer, first: Value, size: int) -> None:
        self._words, self._labels = runs.words, labels
        word, bit = runs.words.split(first)
        self.set, self.starts = (
            string[word] >> bit.cast(runs.words.type) & (2**size - 1)
            for string in (runs.set, runs.starts)
        )
        self._earlier = runs.before(word, bit)

    def label(self, pixel: Value) -> Value:
        run = self._earlier + self._words.count(self.starts & (self._words.of(2) << pixel) - 1)
        return self._labels[
            run & -(self.set >> pixel & 1).cast(run.type)
        ]  # run 0 is the background

    def as_vector(self, lanes: int) -> Value:
        """Return the chunk's labels as a vector, if at most one run starts in it."""
        old, new = (self._labels[self._earlier + step] for step in (0, 1))
        labels = select(mask_of(self.starts - 1, lanes), old, new)
        return select(mask_of(self.set, lanes), labels, self._labels[0])


@kernel
def _write_labels(workers: Workers, type: Type, held: Type) -> None:
    runs, size = Runs(workers), _GPU_CHUNK if workers.threads else _CPU_CHUNK
    for item in workers.items():
        chunk = _Chunk(runs, array("labels", held), first := item * size, size)
        target, count = array("target", type, writable=True) + first, workers.size("total") - first
        with when(count < size):
            for i in loop(0, count):
                target[i] = chunk.label(i.cast(runs.words.type)).cast(type)
        with otherwise():
            labels = (chunk.label(runs.words.of(i)).cast(type) for i in range(size))
            if workers.threads:
                _store_all(target, [*labels])
            else:
                with when((chunk.starts & (chunk.starts - 1)).equals(0)):
                    target.store(chunk.as_vector(size).cast(type))
                with otherwise():
                    for index, label in enumerate(labels):
                        target[index] = label


def _store_all(target: Pointer, values: list[Value]) -> None:
    if target.type.itemsize < 8:
        target.store_packed(values)
    else:  # its address is not aligned to four of them
        for index, value in enumerate(values):
            target[index] = value


def find_roots(found: Components, *, wraps: bool = False) -> Iterator[Command]:
    """Yield the commands after which `roots_before` can number the components."""
    workers, run_words = found.workers, ceil_div(found.most_runs + 2, found.bits)
    found.arguments |= {
        "words": found.words,
        "roots": workspace("roots", Words(workers).type, run_words),
        "ranks": (ranks := workspace("ranks", workers.index, run_words)),
    }
    yield from named("runs", *found.summarise())
    yield from named(
        "union-find",
        found.merge(),
        *(found.merge_across_edges() if wraps else ()),
        _find_roots(workers).over(run_words, found.bits, **found.arguments),
        *prefix_sums(workers, ranks, run_words),
    )


def write_labels(found: Components, labels: Slot, held: Type, target: Dense, type: Type) -> Launch:
    """`labels` has one of the type `held` for each run."""
    size = _GPU_CHUNK if found.workers.threads else _CPU_CHUNK
    chunks = ceil_div(found.arguments["total"], size)
    write = _write_labels(found.workers, type, held)
    return write.over(chunks, size, **found.arguments, labels=labels, target=target)
