"""Threads that evaluate at the same time."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from checks import assert_same
from fuse_backends.cpu.device import Cpu

import fuse

pytestmark = pytest.mark.cpu
HOST = np.arange(200_000.0)


@pytest.fixture
def before_each_launch(monkeypatch):
    """Functions to call, on the launching thread. Plans that are made here get to call them."""
    hooks, prepare = [], Cpu.prepare

    def hooked(device, code, problem):
        launch = prepare(device, code, problem)
        return lambda *args: [*[hook() for hook in hooks], launch(*args)]

    monkeypatch.setattr(Cpu, "prepare", hooked)
    yield hooks
    hooks.clear()


def test_two_threads_are_in_their_kernels_at_once(before_each_launch):
    both = threading.Barrier(2, timeout=30)
    before_each_launch.append(both.wait)
    x = fuse.asarray(HOST[3:])
    with ThreadPoolExecutor(2) as pool:
        got = list(pool.map(lambda k: np.asarray((x + k) * x - 3), (1, 2)))
    assert_same(got, [(HOST[3:] + k) * HOST[3:] - 3 for k in (1, 2)])


def test_a_write_waits_for_the_kernel_that_reads_its_array(before_each_launch):
    started, written = threading.Event(), threading.Event()
    before_each_launch.append(lambda: started.set() or written.wait(0.3))
    x = fuse.asarray(HOST[4:])
    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(lambda: np.asarray(x[:-9] * 5 - 7))
        started.wait(30)
        before_each_launch.clear()
        np.asarray(x)[:] = -1
        written.set()
    assert_same((reader.result(), x), (HOST[4:-9] * 5 - 7, np.full(x.shape, -1.0)))


def test_a_value_that_another_thread_has_read_is_not_overwritten():
    x = fuse.asarray(HOST)
    x += 1
    with ThreadPoolExecutor(1) as pool:
        node = pool.submit(x._read).result()  # as if that thread were halfway through recording
    x += 1
    fuse.evaluate(x)
    assert_same((fuse.Array._new(node), x), (HOST + 1, HOST + 2))
