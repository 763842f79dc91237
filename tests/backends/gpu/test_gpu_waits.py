"""The host waits for a GPU only to read a value. Run with --device cuda or rocm."""

import gc
import os
import re
import threading
import time
import weakref

import numpy as np
import pytest
from checks import assert_same, counted
from fuse_backends.gpu import device as gpu_device
from fuse_backends.gpu import memory, staging

import fuse
from fuse.base.placement import get_device
from fuse.ir import flags

STEPS = 100
VALUES = np.arange(50.0)
SHUFFLE = np.random.default_rng(0).permutation(50)
BAD = np.where(SHUFFLE == 7, 50, SHUFFLE)


@pytest.fixture(autouse=True)
def gpu(device):
    if device == "cpu":
        pytest.skip("needs --device cuda or --device rocm")
    return get_device(device)


def evaluated(xp, array):
    if xp is fuse:
        fuse.evaluate(array)
    return array


def chained_gathers(xp, x, i):
    for _ in range(STEPS):
        x = evaluated(xp, x[i])
    return x


def integer_powers(xp, x, i):
    total = i
    for _ in range(STEPS):
        total = evaluated(xp, total ** (i % 3) % 11)
    return total


def independent_gathers(xp, x, i):
    return [evaluated(xp, x[i]) for _ in range(STEPS)][-1]


def numpy_operands(xp, x, i):
    operand = np.zeros(50)
    for step in range(STEPS):
        operand[:] = step
        x = evaluated(xp, x + operand)
    return x


def writes_of_gathered_values(xp, x, i):
    for _ in range(STEPS):
        x[1:] = x[i][1:]
        x += x[i]
        x[:] = x / 2
        evaluated(xp, x)
    return x


def updates_by_position(xp, x, i):
    for _ in range(STEPS):
        xp.add.at(x, i // 2, VALUES[1])
    return x


def writes_by_position(xp, x, i):
    y = xp.zeros(50)
    for step in range(STEPS):
        y[i // 2] = x + step
    return y


def a_log_of_numbers(xp, x, i):
    log = [(x[step % 50], step, i[step % 50]) for step in range(STEPS)]
    return xp.array(log) + xp.array([x[1], 2, i[3]])


def dropped_arrays(xp, x, i):
    kept = [evaluated(xp, x + VALUES) for _ in range(2000)]
    del kept
    return x


@pytest.mark.parametrize(
    ("program", "uploads"),
    [
        (chained_gathers, 0),
        (integer_powers, 0),
        (independent_gathers, 0),
        (numpy_operands, STEPS),
        (writes_of_gathered_values, 0),
        (updates_by_position, 0),
        (writes_by_position, 0),
        (a_log_of_numbers, 1),
        (dropped_arrays, 2000),
    ],
)
def test_a_loop_waits_only_for_its_result(program, uploads):
    x, i = fuse.asarray(VALUES), fuse.asarray(SHUFFLE)
    with counted() as moved:
        got = np.asarray(program(fuse, x, i))
    assert (moved.uploads, moved.downloads, moved.waits) == (uploads, 1, 1)
    assert_same(got, program(np, VALUES.copy(), SHUFFLE))


def test_an_embedding_layer_trains_without_a_wait():
    rng = np.random.default_rng(0)
    table, batches = rng.normal(size=(20, 8)), rng.integers(0, 20, (5, 30))
    ours, tokens = fuse.asarray(table), fuse.asarray(batches)
    slope = fuse.grad(lambda table, batch: (table[batch] ** 2).sum())
    with counted() as moved:
        for batch in tokens:
            ours -= 0.1 * slope(ours, batch)
            fuse.evaluate(ours)
    assert (moved.uploads, moved.downloads, moved.waits, moved.fallbacks) == (0, 0, 0, 0)
    for batch in batches:
        np.subtract.at(table, batch, 0.2 * table[batch])
    assert_same(ours, table, atol=1e-12)


def test_a_plans_kernels_compile_side_by_side(gpu, monkeypatch):
    compile_, meeting = gpu.driver.compiler.compile, threading.Barrier(2, timeout=60)

    def compile_in_company(*args):
        meeting.wait()
        return compile_(*args)

    monkeypatch.setattr(gpu.driver.compiler, "compile", compile_in_company)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    host = np.arange(5000, dtype="i2")
    x = fuse.asarray(host)
    results = x[1:4097] * 3 ^ 7, x[:4000] * 5 | 9  # only the second is aligned
    with counted() as moved:
        fuse.evaluate(results)
    assert (moved.launches, moved.compiles + moved.disk_hits) == (2, 2)
    assert_same(results, (host[1:4097] * 3 ^ 7, host[:4000] * 5 | 9))


def test_a_profile_gives_each_line_its_transfers_and_waits():
    x = fuse.asarray(VALUES)
    with fuse.profile() as profile, counted() as moved:
        for _ in range(60):
            y = x + VALUES
            float(y[3])
        fuse.synchronize()
    lines = sorted(profile.lines, key=lambda line: line.number)
    counts = [(line.uploads, line.downloads, line.waits) for line in lines]
    assert list(filter(any, counts)) == [(60, 0, 0), (0, 60, 60), (0, 0, moved.waits - 60)]
    assert re.search(r"float\(y\[3\]\) +0 +60 +60", str(profile))


@pytest.mark.parametrize("failing", [0, 150, 399])
def test_one_failed_check_in_a_long_chain_is_raised_by_all_that_follows(failing):
    x, good, bad = fuse.asarray(VALUES), fuse.asarray(SHUFFLE), fuse.asarray(BAD)
    chain, beside = [x], x
    for step in range(400):
        chain.append(evaluated(fuse, chain[-1][bad if step == failing else good]))
        beside = evaluated(fuse, beside[good])
    for spoilt in (chain[-1], chain[-1], chain[failing + 1]):
        with pytest.raises(IndexError, match="out of bounds for axis 0 with size 50"):
            np.asarray(spoilt)
    for sound in (chain[failing], beside):
        assert_same(np.sort(np.asarray(sound)), VALUES)


def test_a_long_loop_gathers_no_flags(gpu):
    x, i = fuse.asarray(VALUES), fuse.asarray(SHUFFLE)
    for step in range(3000):
        x = evaluated(fuse, x[i])
        if step % 500 == 0:
            gpu.synchronize()  # as a full queue would make the driver do
    ledger = flags._ledger(gpu)
    assert len(ledger.sealed) < 10 and len(x._cell.node.data.buffer.flags) <= flags.MAX_FLAGS


def test_a_failed_write_never_reaches_another_library():
    x, bad = fuse.asarray(VALUES), fuse.asarray(BAD)
    theirs = fuse.from_dlpack(Foreign(x))
    for key, value in [(slice(1, None), x[bad][1:]), (bad, 5.0)]:
        with pytest.raises(IndexError):
            x[key] = value
    assert_same(theirs, VALUES)


def test_uploads_wait_only_when_the_device_is_far_behind(gpu, monkeypatch):
    monkeypatch.setattr(gpu.driver, "is_done", lambda event: False)
    monkeypatch.setattr(staging, "MAX_CHUNKS", 4)
    fuse.asarray(np.zeros(staging.CHUNK_BYTES, "u1"))
    fuse.release_memory()
    with counted() as moved:
        arrays = [fuse.asarray(np.full(staging.CHUNK_BYTES, n, "u1")) for n in range(6)]
    assert moved.waits == 3
    assert [int(np.asarray(array)[-1]) for array in arrays] == list(range(6))


class Foreign:
    """Another library's array, which works in `stream`."""

    stream = None

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    def __array_namespace__(self):
        return self

    def from_dlpack(self, array):
        array.__dlpack__(stream=self.stream)
        return Foreign(array)


def side_stream(gpu):
    with gpu._current() as call:
        return int(call("create_stream", 1))


def read_in(gpu, stream, pointer):
    """Start a copy in another library's stream, and give the function that ends it."""
    pinned = gpu.allocate_mapped(VALUES.nbytes)
    with gpu._current() as call:
        call("to_host", pinned, pointer, VALUES.nbytes, stream)

    def finish():
        with gpu._current() as call:
            call("wait_stream", stream)
        return np.ctypeslib.as_array((np.ctypeslib.ctypes.c_double * 50).from_address(pinned))

    return finish


def eventually(condition):
    """It counts turns and not seconds, which a busy machine may spend on other work."""
    for _ in range(1000):
        if condition():
            break
        time.sleep(0.02)
    return condition()


def test_imported_memory_goes_back_once_the_device_is_done_with_it(gpu, monkeypatch):
    theirs = fuse.asarray(VALUES)
    block = weakref.ref(theirs._cell.node.data.buffer.owner)
    with monkeypatch.context() as busy, counted() as moved:
        busy.setattr(gpu.driver, "is_done", lambda event: False)
        result = evaluated(fuse, fuse.from_dlpack(Foreign(theirs)) + VALUES)
        del theirs
        gc.collect()
        assert block() is not None
    assert moved.waits == 0
    assert eventually(lambda: block() is None)
    assert_same(result, VALUES * 2)


def test_only_so_much_imported_memory_is_held(gpu, monkeypatch):
    theirs = Foreign(fuse.asarray(VALUES))
    gc.collect()
    gpu.synchronize()
    monkeypatch.setattr(gpu.driver, "is_done", lambda event: False)
    monkeypatch.setattr(gpu_device, "HELD_SHARE", gpu.driver.memory_bytes // (3 * VALUES.nbytes))
    with counted() as moved:
        for _ in range(10):
            fuse.from_dlpack(theirs)
    assert 1 <= moved.waits <= 6


def test_exported_memory_is_not_reused_under_a_busy_side_stream(gpu):
    stream, x = side_stream(gpu), fuse.asarray(VALUES)
    with counted() as moved:
        capsule = x.__dlpack__(stream=stream)
        finish = read_in(gpu, stream, x._cell.stored.pointer)
        del x, capsule
        others = [fuse.asarray(-VALUES) for _ in range(3)]
    assert moved.waits == 0
    assert_same(others[0], -VALUES)
    assert_same(finish(), VALUES)


def test_a_fused_function_orders_its_callers_stream_without_a_wait(gpu):
    x = fuse.asarray(VALUES)
    theirs = Foreign(x)
    theirs.stream = side_stream(gpu)

    @fuse.fused
    def double(a):
        a += VALUES

    with counted() as moved:
        double(theirs)
    assert moved.waits == 0
    assert_same(read_in(gpu, theirs.stream, x._cell.stored.pointer)(), VALUES * 2)


def free_bytes(gpu):
    with gpu._current() as call:
        return call("memory_info")


def test_release_memory_leaves_the_card_to_others(gpu, monkeypatch):
    monkeypatch.setattr(memory, "PATIENCE", 1e9)
    kept = fuse.asarray(VALUES)
    gc.collect()
    fuse.release_memory()
    block = gpu.allocate(64 << 20)
    taken = free_bytes(gpu)
    del block
    assert fuse.release_memory(gpu.name) == 64 << 20
    assert free_bytes(gpu) >= taken + (64 << 20)
    assert_same(kept, VALUES)


@pytest.mark.parametrize("is_tight", [False, True])
def test_idle_memory_goes_back_by_itself(gpu, monkeypatch, is_tight):
    monkeypatch.setattr(memory, "PATIENCE", 1e9 if is_tight else 0.1)
    if is_tight:
        monkeypatch.setattr(gpu.driver, "free_bytes", lambda: 0)
    block = gpu.allocate(64 << 20)
    taken = free_bytes(gpu)
    with counted() as moved:
        del block
        assert eventually(lambda: free_bytes(gpu) >= taken + (64 << 20))
    assert moved.waits == 0
