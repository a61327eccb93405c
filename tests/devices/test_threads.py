"""How the pool shares out a launch's tasks. A Python function stands in for the kernel."""

import ctypes
import threading
import time

import pytest

from vicinal._devices import threads

_KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)


@pytest.fixture
def pool(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 5)
    return threads.Pool()


def run(pool, tasks, work=lambda task: None):
    """Return the tasks that each thread did. A thread is known by its scratch memory."""
    done = {}

    @_KERNEL
    def kernel(parameters, buffers, scratch, task):
        done.setdefault(scratch, []).append(task)
        work(task)

    address = ctypes.cast(kernel, ctypes.c_void_p).value
    pool.run(threads.job_header(address, tasks, 0, 0), tasks, 0)
    return [done[scratch] for scratch in sorted(done)]


def test_every_task_is_done_once(pool):
    for tasks in [*range(1, 24), 1000, *range(23, 0, -1)]:
        assert sorted(task for own in run(pool, tasks) for task in own) == [*range(tasks)]


def test_the_caller_takes_the_runs_of_helpers_that_never_start(pool, monkeypatch):
    monkeypatch.setattr(threads, "_start_thread", lambda *_: None)
    assert run(pool, 23) == [[*range(23)]]


def test_each_thread_starts_on_its_own_run(pool):
    run(pool, 2)
    # A helper that is falling asleep can miss a launch, and this one needs them all.
    while not all(pool._board[threads._FIRST_SEAT + threads._SEAT_WORDS * i] for i in range(1, 5)):
        time.sleep(0.001)
    in_step = threading.Barrier(5, timeout=30)
    assert run(pool, 15, lambda task: in_step.wait()) == [
        [*range(start, start + 3)] for start in range(0, 15, 3)
    ]
