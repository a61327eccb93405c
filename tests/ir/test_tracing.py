"""A replay gives what the traced code would, or else nothing."""

import operator

import numpy as np
import pytest

from vicinal._ir.tracing import Trace, apply, decide, example, extent, interval, static

_STEPS = [
    *(operator.add, operator.sub, operator.mul, min, max),
    lambda a, b: a // (b or 1),
    lambda a, b: a % (b or 3),
    lambda a, b: -(-a // 4) * 4 - b,
    lambda a, b: 100 // (a or 1) + 7 % (b or 1),
    lambda a, b: a if 6 * a - 4 * b >= 9 else b,
    lambda a, b: a + 1 if a == b else abs(b),
    lambda a, b: extent(interval(a, b)),
    lambda a, b: len(range(a % 3)) + b,
]


def _traced(function, sizes, values=()):
    trace = Trace()
    params = [trace.param(f"values[{i}]", value) for i, value in enumerate(values)]
    result = function(*trace.sizes("sizes", sizes), *params)
    assert example(result) == function(*sizes, *values)
    return trace.finish(result)


@pytest.mark.parametrize("seed", range(20))
def test_random_arithmetic(seed):
    rng, replayed = np.random.default_rng(seed), 0
    for _ in range(20):
        steps = [(rng.integers(len(_STEPS)), *rng.integers(3 + i, size=2)) for i in range(4)]

        def function(*sizes, steps=steps):
            numbers = list(sizes)
            for step, a, b in steps:
                numbers.append(_STEPS[step](numbers[a], numbers[b]))
            return tuple(numbers[3:])

        first = rng.integers(-20, 20, 3)
        replay = _traced(function, tuple(first.tolist()))
        for sizes in (first + rng.integers(-3, 4, (30, 3))).tolist():
            result = replay.run(sizes, (), object())
            assert result in (None, function(*sizes))
            replayed += result is not None
    assert replayed > 60


def test_guards_on_one_size_merge_into_its_bounds():
    replay = _traced(lambda n: n + 1 if n > 3 and 2 * n <= 41 and n + 5 > 0 else 0, (9,))
    assert [n for n in range(-9, 40) if replay.run((n,), (), object())] == list(range(4, 21))
    assert replay.source.count("if not") == 1


@pytest.mark.parametrize(
    "use", [range, hash, str, float, lambda n: n / 2, lambda n: np.ones(3) * n, np.array]
)
def test_a_use_that_is_not_followed_holds_the_size_fixed(use):
    replay = _traced(lambda n: use(n) is not None and n + 1, (9,))
    assert [replay.run((n,), (), object()) for n in (8, 9, 10)] == [None, 10, None]


def test_a_value_is_free_until_something_is_decided_by_it():
    def function(weights):
        return apply(np.sum, weights) if decide(np.all, weights) and weights.shape == (2,) else None

    replay = _traced(function, (), [np.array([1.0, 2.0])])
    assert replay.run((), [np.array([5.0, 7.0])], object()) == 12
    assert replay.run((), [np.array([5.0, 0.0])], object()) is None
    assert replay.run((), [np.array([5.0, 1.0, 1.0])], object()) is None


def test_a_guard_tells_the_zeros_apart_and_takes_nan_as_itself():
    zero, nan = (_traced(lambda x: repr(static(x)), (), [value]) for value in (0.0, np.nan))
    assert [zero.run((), [x], object()) for x in (0.0, -0.0)] == ["0.0", None]
    assert nan.run((), [np.nan], object()) == "nan"


def test_nothing_traced_decides_in_silence():
    trace = Trace()
    size, param = trace.sizes("sizes", 5), trace.param("values[0]", 1.0)
    with pytest.raises(TypeError, match="static"):
        bool(param)
    trace.finish(None)
    with pytest.raises(AssertionError, match="outlived"):
        range(size)


def test_a_callers_text_never_becomes_code():
    replay = _traced(lambda n: apply(operator.mul, "'); print('", n), (2,))
    assert "print" not in replay.source
    assert replay.run((1,), (), object()) == "'); print('"


def test_what_follows_from_the_values_alone_is_kept_while_they_stay():
    calls = []

    def square(value):
        calls.append(value)
        return value**2

    replay = _traced(lambda n, x: n > 0 and apply(operator.add, n, apply(square, x)), (1,), [2])
    calls.clear()
    asked = [(1, 3), (2, 3), (-1, 4), (5, 3), (5, 4)]
    assert [replay.run((n,), [x], x) for n, x in asked] == [10, 11, None, 14, 21]
    assert calls == [3, 4]
