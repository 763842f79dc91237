"""Which path work takes at the default settings, and that the answers do not depend on it."""

import numpy as np
import pytest
from checks import assert_same, counted, run_python
from fuse_backends import cpu
from fuse_backends.cpu import paths as cpu_paths

import fuse
from fuse.compiler import planner
from fuse.engine import paths
from fuse.ir.storage import large_buffers

pytestmark = pytest.mark.cpu
HOST = np.random.default_rng(0).random(50_000) + 0.5


@pytest.fixture(autouse=True)
def defaults(kernels_for_everything):
    with fuse.options(min_kernel_size=32768):
        yield


def test_ever_new_sizes_are_replayed_with_a_kernels_bits():
    def chain(x):
        whole = (x * 3e9).astype("i4")  # some are out of range
        chosen = fuse.where(x > 1, fuse.exp(x) / 3, fuse.sin(x[::-1]) % 0.3)
        results = [chosen, x**1.7, whole]
        fuse.evaluate(results)
        return results

    cpu.build_loops()
    x = fuse.asarray(HOST)
    with counted() as moved:
        got = [chain(x[:size]) for size in range(40_000, 40_030)]
    assert moved.launches <= paths.PATIENCE
    with fuse.options(wait_for_compiler=True), counted() as moved:
        assert_same(got, [chain(x[:size]) for size in range(40_000, 40_030)])
    assert moved.launches == 30


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_replayed_choices_between_zeros_have_a_kernels_sign(dtype):
    def choices(size):
        x, y, z = (fuse.asarray(host[:size]) for host in hosts)
        made = [fuse.fmax(x, y), fuse.fmin(x, y), fuse.fmax(x, 0), fuse.fmin(x[::-1], -0.0)]
        made += [fuse.maximum(x, y), fuse.minimum(x, y), fuse.clip(x, y, z), fuse.clip(x, 0, 1)]
        fuse.evaluate(made)
        return np.signbit(np.nan_to_num(np.array(made), nan=2))

    hosts = np.random.default_rng(0).choice([0.0, -0.0, 1, np.nan], (3, 41_000)).astype(dtype)
    for size in range(40_000, 40_000 + paths.PATIENCE):
        choices(size)
    with counted() as moved:
        replayed = choices(40_015)
    assert moved.launches == 0
    with fuse.options(wait_for_compiler=True), counted() as moved:
        assert_same(replayed, choices(40_015))
    assert moved.launches


def test_a_short_program_of_modest_arrays_does_not_load_the_compiler():
    code = """
import sys, fuse, numpy
x = fuse.arange(40_000.0)
for count in (3, 3000):
    for _ in range(count):
        numpy.asarray(x * 2 + 1)
    print("fuse_backends.cpu.launchers" in sys.modules)
"""
    assert run_python(code, FUSE_DEVICE="cpu").split() == ["False", "True"]


def test_a_total_in_the_cache_is_numpys_and_still_explains_what_it_was_of():
    with fuse.options(wait_for_compiler=True):
        total = (fuse.asarray(HOST) * 3 + 1).sum()
        paths_taken = [kernel.path for kernel in fuse.explain(total).kernels]
    assert total == (HOST * 3 + 1).sum()
    assert paths_taken == ["compiled", "at once"]


USUAL_CALLS = {
    "roll": lambda xp, a, b: xp.roll(a, -3, 1) + xp.roll(b, 201, axis=-2) + xp.roll(a, 200, 0),
    "zeros": lambda xp, a, b: (
        xp.zeros_like(a > 1) + xp.zeros_like(b.T).T + xp.zeros_like(a * b) - b
    ),
    "filled": lambda xp, a, b: [
        *[xp.zeros(50_000), xp.ones((200, 250), int), xp.zeros((2, 25_000), dtype=np.float32)],
        *[xp.ones(50_000, bool), xp.ones_like(a > 1), xp.empty_like(a).astype("?") & False],
        xp.zeros(shape=(200, 250), dtype="u1"),
        xp.ones((200, 250), order="F").ravel("K"),
    ],
    "copies": lambda xp, a, b: [(a * 9).astype(int), a.astype(bool), a.astype(float), b.copy()],
    "where": lambda xp, a, b: (
        xp.where(a > 1, a, b) * xp.where(b > 1, 0.5, a) + xp.where(a < b, a, 2)
    ),
    "mixed where": lambda xp, a, b: xp.where(a > 1, a.astype("f4"), 300) + xp.where(a > b, b[0], a),
    "extremes": lambda xp, a, b: (a * b + 1).max(-1) + xp.min(a * b - 1, axis=1, keepdims=True).T,
    "sums": lambda xp, a, b: xp.floor(a * 9).sum(0) + xp.sum(xp.floor(b * 9), 0, keepdims=True),
}


@pytest.mark.parametrize("name", USUAL_CALLS)
def test_the_short_cuts_of_recording(name):
    hosts = HOST.reshape(200, 250), HOST[::-1].reshape(200, 250).copy()
    got = USUAL_CALLS[name](fuse, *map(fuse.asarray, hosts))
    assert_same(got, USUAL_CALLS[name](np, *hosts))


IN_THE_CACHE = [
    lambda xp, a, b: (a.std(0), xp.var(a, axis=1), xp.nanmean(a, 0), xp.nansum(a)),
    lambda xp, a, b: (xp.nanmax(a, 1), xp.ptp(a, 0), xp.add.reduce(a), xp.average(a, 1, b[0])),
    lambda xp, a, b: (xp.vecdot(a, b), xp.einsum("ij,j->i", a, b[0]), xp.linalg.vector_norm(a)),
    lambda xp, a, b: (np.bool_(xp.array_equal(a, b)), np.bool_(xp.allclose(a, b))),
    lambda xp, a, b: (*xp.gradient(a), xp.convolve(a.ravel(), b[0, :5]), xp.dstack([a, b])),
    lambda xp, a, b: xp.take_along_axis(a, xp.argmax(b, 1, keepdims=True), 1),
    lambda xp, a, b: a.reshape(20, 50, 50) @ b.reshape(20, 50, 50).swapaxes(1, 2),
    lambda xp, a, b: (xp.tensordot(a, b, axes=([0], [0])), xp.tensordot(a, b.T, 1)),
    lambda xp, a, b: a.take(xp.arange(199, 0, -1), 0),
]


@pytest.mark.parametrize("call", IN_THE_CACHE)
def test_numpy_answers_what_takes_longer_to_record(call):
    hosts = HOST.reshape(200, 250), HOST[::-1].reshape(200, 250).copy()
    with fuse.options(wait_for_compiler=True), counted() as moved:
        assert_same(call(fuse, *map(fuse.asarray, hosts)), call(np, *hosts))
    assert moved.launches == 0


@pytest.mark.parametrize("chance", [1, 0.3], ids=["each step", "at random"])
@pytest.mark.parametrize("keep", [lambda u: u[3].copy(), lambda u: u[::5, ::5].astype("f4")])
def test_frames_keep_no_grid_alive_and_are_planned_a_few_at_a_time(keep, chance, monkeypatch):
    def film(xp):
        u = v = xp.asarray(HOST.reshape(200, 250))
        frames = []
        for is_kept in np.random.default_rng(0).random(1200) < chance:
            u = u * 0.99 + v
            frames += [keep(u)] * int(is_kept)
        return frames

    results, plan = [], planner._new_schedule
    monkeypatch.setattr(
        planner, "_new_schedule", lambda *args: results.append(len(args[1])) or plan(*args)
    )
    before = len(large_buffers)
    frames = film(fuse)
    assert len(large_buffers) - before < 20
    assert max(results, default=0) < 10
    assert_same(np.array(frames), np.array(film(np)))


@pytest.mark.parametrize("length", [50_000, 100_000])
def test_a_queue_shifts_in_its_own_memory(length):
    def queue(xp):
        u, kept = xp.asarray(np.resize(HOST, length)), []
        for step in range(6):
            if step % 2:
                kept += [u[1:].copy(), u[::2] * 2]
            u[:-1] = u[1:]
            u[-1] = step
            u[3:] = u[:-3]
        return [u, *kept]

    with counted() as moved:
        got = queue(fuse)
    assert moved.launches == 0
    for ours, theirs in zip(got, queue(np), strict=True):
        assert_same(ours, theirs)


def test_a_launch_keeps_kernels_that_the_cache_drops(monkeypatch):
    cpu.build_loops()
    monkeypatch.setattr(cpu_paths, "MAX_KERNELS", 1)
    monkeypatch.setattr(cpu_paths, "_kernels", {})

    def edged(x):
        a = x - x * 3 + 7
        a[1:-1] = (x[2:] * x[:-2] - 3) * x[2:]
        return a

    host = np.resize(HOST, 200_000)
    assert_same(edged(fuse.asarray(host)), edged(host))


def test_many_arrays_are_freed_quietly_at_exit():
    program = """
import fuse
u = v = fuse.arange(250_000.0)
kept = []
for step in range(600):
    u = u * 0.99 + v
    kept.append(u > 9)
fuse.evaluate(u)
"""
    assert run_python("import os; os.dup2(1, 2)" + program, FUSE_MIN_KERNEL_SIZE="32768") == ""


def test_rolls_by_ever_new_distances_need_no_new_plans(monkeypatch):
    def program(xp):
        u, v = xp.asarray(np.floor(np.resize(HOST, 200_000) * 9)), xp.zeros(200_000)
        totals = []
        for shift in range(100, 3000, 100):
            v += xp.roll(u, shift)
            totals.append((u * xp.roll(u + 1, -shift, 0)).sum())
        return v, np.array(totals)

    plans, plan = [], planner.schedule
    monkeypatch.setattr(planner, "schedule", lambda *a, **k: plans.append(1) or plan(*a, **k))
    with fuse.options(wait_for_compiler=True):
        assert_same(program(fuse), program(np))
    assert len(plans) <= 6


def test_writes_to_ever_new_parts_are_replayed():
    def knapsack(xp):
        best = xp.asarray(np.arange(150_000) % 7)
        for value, weight in enumerate(range(50, 2000, 50)):
            best[weight:] = xp.maximum(best[weight:], best[:-weight] + value)
            best[weight:] *= best[weight:] % 3 < 2
        return best

    with counted() as moved:
        assert_same(knapsack(fuse), knapsack(np))
    assert moved.launches < 39


WRITES = {
    "ghost cells": lambda xp, a: [a.__setitem__(k, a[s]) for k, s in [(0, -2), (-1, 1)]],
    "ghost columns": lambda xp, a: a.__setitem__((..., 0), a[:, -2]),
    "a row to a column": lambda xp, a: a.__setitem__((..., 3), a[5, :200]),
    "a shift in a view": lambda xp, a: a[3].__setitem__(slice(1, None), a[3, :-1]),
    "by a NumPy array": lambda xp, a: a.__isub__(HOST.reshape(200, 250)),
    "by its own memory": lambda xp, a: a.__isub__(np.asarray(a)[::-1]),
    "masked rows": lambda xp, a: a.__setitem__(
        HOST[:200] > 1, HOST.reshape(200, 250)[HOST[:200] > 1]
    ),
}


@pytest.mark.parametrize("is_pending", [False, True], ids=["stored", "pending"])
@pytest.mark.parametrize("name", WRITES)
def test_a_short_cut_of_writing_leaves_earlier_values_alone(name, is_pending):
    def program(xp):
        a = xp.asarray(HOST.reshape(200, 250).copy())
        a = a * 3 + 1 if is_pending else a
        earlier = a * 2, a[:, :5].copy()
        WRITES[name](xp, a)
        return a, *earlier

    assert_same(program(fuse), program(np))


def test_a_list_of_large_arrays_is_a_stack_of_their_present_values():
    def program(xp):
        a = xp.asarray(HOST.reshape(200, 250).copy())
        stacks = [xp.array([a, a * 2, a[::-1]]), xp.array((a.T, a.T)), xp.array([a, a > 1])]
        a += 1
        return stacks

    for got, want in zip(program(fuse), program(np)):
        assert got.strides == want.strides
        assert_same(got, want)


def test_totals_of_ever_new_slices_are_numpys_and_need_no_plan_each():
    host = np.tile(HOST, 4)
    u, lags = fuse.asarray(host), range(20, 60)
    with counted() as moved:
        got = [((u[lag:] * u[:-lag]).sum(), u[lag:].mean()) for lag in lags]
    assert got == [((host[lag:] * host[:-lag]).sum(), host[lag:].mean()) for lag in lags]
    assert moved.launches <= paths.PATIENCE


@pytest.mark.parametrize("least", [0.6, 1.4])
def test_selections_by_a_mask_in_memory(least):
    def selected(xp):
        x = xp.asarray(HOST.copy())
        mask = xp.asarray(least < HOST)
        first, second = x[mask], (x * 2)[mask]
        x[mask] = x[mask] + 1
        return first, second, x

    assert_same(selected(fuse), selected(np))


def test_small_pending_results_are_written_to_small_arrays():
    def program(xp):
        grid, total, log = xp.array(HOST.reshape(200, 250)), xp.zeros(250), xp.zeros((3, 200))
        for step in range(3):
            grid = xp.floor(grid * 3 + total)
            before, peaks = grid * total, (grid * 2 + 1).max(0)
            total += peaks
            log[step] = (grid - 1).min(1) * 2
            total[::2] = peaks[::2]
        return total, log, before, peaks

    assert_same(program(fuse), program(np))


def test_an_update_of_an_array_that_is_still_read_is_recorded():
    a, b = fuse.asarray(HOST), fuse.asarray(HOST[::-1].copy())
    earlier = a + 1
    with fuse.options(wait_for_compiler=True), counted() as moved:
        a *= b
        assert a._cell.is_pending()
        a -= 2 * b
        fuse.evaluate(a)
    assert moved.launches == 1
    assert_same((a, earlier), (HOST * HOST[::-1] - 2 * HOST[::-1], HOST + 1))


def test_a_large_array_from_a_short_list_of_rows_is_fuses_own():
    fuse.zeros(1)  # the short cut waits until the CPU is known to be the device
    rows = HOST.reshape(200, 250).tolist()
    made = fuse.array(rows)
    assert not made._is_shared()  # or each use would copy it
    assert_same(made, np.array(rows))
