"""Threads, processes, faults and long runs."""

import gc
import multiprocessing
import sys
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from types import SimpleNamespace

import endurance
import numpy as np
import pytest
from checks import assert_same, counted, run_python
from fuse_backends.common import cache

import fuse
from fuse.compiler import planner
from fuse.engine import program, saved_plans

HOST = np.arange(30_000.0).reshape(100, 300)


def test_eight_threads_on_shared_inputs_and_cold_kernels(monkeypatch, tmp_path):
    monkeypatch.setenv("FUSE_CACHE_DIR", str(tmp_path))
    shared = fuse.asarray(HOST)
    pending = fuse.copysign(shared, 7.0) * 3

    def work(number, xp=fuse, shared=shared, pending=pending):
        results = []
        for step in range(1, 20):
            own = shared.copy()
            own[step] = xp.fmin(own[step - 1], number) - pending[step]
            results += [np.array(own), np.array(xp.fmax(pending, own) - step)]
        return results

    fuse.evaluate(pending)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with counted() as moved, ThreadPoolExecutor(8) as pool:
            results = list(pool.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)
    assert moved.compiles <= 3  # the two expressions, and a copy
    assert_same(results, [work(number, np, HOST, HOST * 3) for number in range(8)])
    assert_same(shared, HOST)


def test_threads_write_their_own_rows_of_one_array():
    table = fuse.zeros((8, 300))

    def work(row):
        for step in range(40):
            table[row] += step
            table[row, step] = -table[row, step]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    got, table = table, np.zeros((8, 300))
    for row in range(8):
        work(row)
    assert_same(got, table)


@pytest.mark.cpu
def test_eight_processes_on_one_cold_cache(tmp_path):
    code = "import fuse; print(int((fuse.arange(10**6) % 7).sum()), fuse.stats().launches)"
    settings = {"FUSE_CACHE_DIR": str(tmp_path), "FUSE_DEVICE": "cpu"}
    with ThreadPoolExecutor(8) as pool:
        printed = set(pool.map(lambda _: run_python(code, **settings), range(8)))
    assert printed == {f"{(np.arange(10**6) % 7).sum()} 1"}


@pytest.mark.cpu
def test_spawned_processes_take_and_return_arrays():
    pending = fuse.asarray(HOST[0]) * 2
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_same(pool.submit(fuse.add, pending, 1).result(), HOST[0] * 2 + 1)


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_a_failure_at_any_allocation_loses_nothing(monkeypatch, error):
    def failing_after(count):
        def allocate(nbytes):
            nonlocal count
            if (count := count - 1) < 0:
                raise error
            return real(nbytes)

        return allocate

    device = fuse.asarray(HOST)._device
    real = device.allocate
    for count in range(4):
        x = fuse.asarray(HOST)
        centred = x - x.max(0).sum(keepdims=True)
        result, before = centred / centred.min(keepdims=True), x[1:] * 2
        with monkeypatch.context() as patch, pytest.raises(error):
            patch.setattr(device, "allocate", failing_after(count))
            x[::2] = result[::2] + x[::-2]
        want = HOST - HOST.max(0).sum()
        assert_same((x, before, result), (HOST, HOST[1:] * 2, want / want.min()))


@pytest.mark.cpu
@pytest.mark.parametrize("part", [np.s_[::2], np.s_[1:]])
def test_ctrl_c_during_a_write_in_place_leaves_the_written_value_right(monkeypatch, part):
    def interrupted(step, device, launcher):
        def launch(*args):
            launcher(*args)
            raise KeyboardInterrupt  # the signal is handled as soon as the kernel returns

        return launch

    watcher = SimpleNamespace(prepare=lambda step, device, make: make(), launcher=interrupted)
    x = fuse.asarray(HOST)
    doubled = x[part] * 2
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(program, "profiler", watcher)
        x[part] = doubled
        doubled = doubled if part.step else x[part]  # if it is wanted, it is not overwritten
        fuse.evaluate(x)
    assert_same((doubled, x[part]), (HOST[part] * 2, HOST[part] * 2))


def growth(work, warm_up, count):
    """Bytes that stay allocated after `count` more calls."""
    for step in range(warm_up):
        work(step)
    gc.collect()
    tracemalloc.start()
    try:
        for step in range(warm_up, warm_up + count):
            work(step)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


# benchmarks/endurance.py has the long forms of these, and measures resident memory.


@pytest.mark.cpu
@pytest.mark.parametrize("size", [16384, 0])
@pytest.mark.parametrize("reads", endurance.READS)
def test_a_long_loop_holds_steady_memory(reads, size):
    got, want = (endurance.Loop(xp, reads, write_every=8) for xp in (fuse, np))
    with fuse.options(min_kernel_size=size):
        assert growth(got.step, 3000, 3000) < 2**17
    for number in range(6000):
        want.step(number)
    assert got.result() == want.result()


@pytest.mark.cpu
def test_many_different_expressions_hold_steady_memory(monkeypatch):
    def work(number):
        fuse.source(endurance.expression(fuse, number, number + 1))
        endurance.check_expression(number, number + 1)

    monkeypatch.setattr(program, "MAX_CACHED_NODES", 1000)
    monkeypatch.setattr(planner, "MAX_REMEMBERED_TERMS", 200)
    monkeypatch.setattr(saved_plans, "MAX_PLANS", 50)
    with fuse.options(min_kernel_size=2**62):
        assert growth(work, 100, 300) < 2**20


@pytest.mark.cpu
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_kernels_leave_memory_with_their_plans_and_the_disk_when_it_is_full(monkeypatch, tmp_path):
    monkeypatch.setattr(program, "MAX_CACHED_NODES", 0)
    monkeypatch.setattr(planner, "MAX_REMEMBERED_TERMS", 0)
    endurance.check_expression(7000)
    monkeypatch.setenv("FUSE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_ENTRIES", 2)
    monkeypatch.setattr(cache, "WRITES_PER_TRIM", 1)
    loaded = endurance.loaded_kernels()
    with counted() as moved:
        for number in (7001, 7002, 7003, 7004, 7003, 7001):
            endurance.check_expression(number)
    assert (moved.compiles, moved.disk_hits, cache.cache_info()[0]) == (5, 1, 2)
    assert endurance.loaded_kernels() <= loaded


@pytest.mark.large
def test_an_array_of_more_than_four_gibibytes():
    x = fuse.arange(2**29 + 5) * 3
    fuse.evaluate(x)
    x[-2:] += 1
    assert x.nbytes > 2**32
    assert (int(x[-1]), int(x.argmax())) == (3 * (2**29 + 4) + 1, 2**29 + 4)


def test_the_highest_rank():
    shapes = [(1,) * 52 + tuple(2 if axis % 3 == k else 1 for axis in range(12)) for k in range(3)]
    hosts = [np.arange(16.0).reshape(shape) * 17**k for k, shape in enumerate(shapes)]
    assert_same(sum(map(fuse.asarray, hosts)).T * 2, sum(hosts).T * 2)


TOO_BIG = {
    "axes": lambda long: fuse.zeros((1,) * 65),
    "stacked axes": lambda long: fuse.stack([fuse.zeros((1,) * 64)] * 2),
    "new axis": lambda long: fuse.zeros((1,) * 64)[None],
    "outer axes": lambda long: fuse.tensordot(*[fuse.zeros((1,) * 33)] * 2, 0),
    "beside an empty axis": lambda long: fuse.zeros((0, 2**70)),
    "elements": lambda long: fuse.zeros(2**62 + 1),
    "range": lambda long: fuse.arange(1e30),
    "broadcast": lambda long: long[:, None] * long,
    "product": lambda long: long[:, None] @ long[None],
    "repeat": lambda long: fuse.repeat(long, 2**40),
}


@pytest.mark.parametrize("kind", TOO_BIG)
def test_past_the_limits_the_recording_line_raises(kind):
    with counted() as moved, pytest.raises(ValueError, match=r"64 axes or 2\*\*62 elements"):
        TOO_BIG[kind](fuse.arange(2**40))
    assert moved.launches == moved.compiles == 0


def test_the_most_elements_can_be_recorded_but_not_stored():
    x = fuse.arange(2**62)
    with pytest.raises(MemoryError, match=f"{2**65} bytes|{2**62} elements"):
        fuse.evaluate(x)
    assert int(x[-1]) == 2**62 - 1
