"""Makes every lazy image go in blocks of given sides, however small it is."""

from contextlib import contextmanager
from unittest import mock

from vicinal._kernels.blocks.partition import Partition
from vicinal._runtime.budget import Budget
from vicinal._runtime.cache import CACHE
from vicinal._runtime.local_schedule import Schedule


@contextmanager
def in_blocks(sides):
    """The sides are by axis from the last. Earlier axes take the first."""

    def cut(shape):
        return Partition.regular(shape, (sides[:1] * len(shape) + sides)[-len(shape) :])

    rules = {
        "_of_whole_images": lambda *_: None,
        "_blocks_of": lambda _, stream: cut(stream.graph.shape),
        "_cubes": lambda _, rule, graph, images: cut(graph.shape),
    }
    never_whole = mock.patch.object(Budget, "allows_whole", return_value=False)
    CACHE.clear()
    try:
        with mock.patch.multiple(Schedule, **rules), never_whole:
            yield
    finally:
        CACHE.clear()
