"""The cache of plans, and the keys that calls are found by."""

import numpy as np

from vicinal._runtime.cache import LARGEST_ENTRY, MOST_BYTES, MOST_ENTRIES, Cache, Entry
from vicinal._runtime.signatures import freeze, size_of


def test_it_is_bounded_in_entries_and_keeps_one_that_is_in_use():
    cache = Cache()
    for key in range(3 * MOST_ENTRIES):
        cache.add(key, Entry(), 1)
        cache[0].is_recent = True
    assert len(cache) == cache.nbytes == MOST_ENTRIES
    assert 1 not in cache


def test_it_is_bounded_in_bytes():
    cache = Cache()
    for key in range(10):
        cache.add(key, Entry(), MOST_BYTES // 4)
    cache.add("vast", Entry(), LARGEST_ENTRY + 1)
    assert list(cache) == [6, 7, 8, 9]
    cache.add(9, cache[9], 5)
    assert cache.nbytes == 3 * (MOST_BYTES // 4) + 5


def test_values_that_could_give_other_results_have_other_keys():
    def values():
        return [
            *(1, 1.0, True, "1", np.float32(1), np.int32(1), np.dtype("i4"), np.int32, None),
            *(
                0,
                0.0,
                -0.0,
                np.nan,
                (1,),
                [1],
                (1.0,),
                {"a": 1},
                {"a": 1.0},
                np.s_[1:],
                np.s_[1.0:],
            ),
            *(
                np.ones(2),
                np.ones((2, 1)),
                np.ones(2, "i8"),
                np.zeros(2),
                np.zeros(2, "i8"),
                range(2),
            ),
        ]

    assert (
        len({*map(freeze, values())}) == len({*map(freeze, values() + values())}) == len(values())
    )


def test_a_vast_array_is_no_key():
    vast = np.broadcast_to(1.0, (60_000, 60_000))
    assert freeze(vast) != freeze(vast)
    assert 8000 < size_of((freeze([np.ones(1000)]),)) < 8200
