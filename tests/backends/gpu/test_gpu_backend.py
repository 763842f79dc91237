"""Every GPU routine and variant against NumPy, with --device cuda or rocm, real or simulated."""

import multiprocessing
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from checks import assert_same, counted, like_numpy
from fuse_backends.gpu import autotune
from fuse_backends.gpu import device as gpu_device
from fuse_backends.gpu import elementwise as gpu_elementwise
from fuse_backends.gpu import rows as gpu_rows
from fuse_backends.gpu.plan import Plan, Task
from fuse_backends.gpu.queue import Variant
from fuse_backends.gpu.routines import attempt
from fuse_backends.gpu.staging import CHUNK_BYTES
from gpu_cases import PROGRAMS, TINY, code_of

import fuse
from fuse.base.backend import Problem
from fuse.base.errors import DeviceError
from fuse.base.placement import get_device

rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def gpu(device):
    if device == "cpu":
        pytest.skip("needs --device cuda or --device rocm")
    return get_device(device)


def numbers(*shape, dtype="f4"):
    return rng.integers(-9, 10, shape).astype(dtype)


def owner(array):
    return array if array.base is None else array.base


class Run:
    """A program's operands on the device. Outputs start as noise, to show any stray write."""

    def __init__(self, gpu, program, x, y, reduced=1, out=None):
        self.gpu, self.code = gpu, code_of(program, x.dtype.str, y.dtype.str)
        reduced *= program != "elementwise"
        x, y = np.broadcast_arrays(x, y)
        kept = x.shape[: x.ndim - reduced]
        rows = (*kept, -1) if reduced else x.shape
        self.wanted = PROGRAMS[program](np, x.reshape(rows), y.reshape(rows))
        self.outputs, strides = [], [np.array(a.strides) // a.itemsize for a in (x, y)]
        for operand, want in zip(self.code.operands[2:], self.wanted, strict=True):
            shape = kept if operand.per_row else x.shape
            padded = numbers(want.size + 32, dtype=want.dtype)
            result = padded[16:-16].reshape(shape) if out is None else out
            self.outputs.append(result)
            strides.append(
                [s // want.itemsize for s in result.strides] + [0] * (x.ndim - len(shape))
            )
        self.problem = Problem(x.shape, reduced, tuple(tuple(map(int, s)) for s in strides), False)
        self.memory, self.pointers = [], []
        for array in (x, y, *self.outputs):
            whole = owner(array)
            self.memory.append(gpu.allocate(whole.nbytes))
            gpu.upload(self.memory[-1].pointer, whole)
            self.pointers.append(self.memory[-1].pointer + array.ctypes.data - whole.ctypes.data)

    def check(self):
        for result, want, memory in zip(self.outputs, self.wanted, self.memory[2:]):
            result[...] = want.reshape(result.shape)
            got = np.empty_like(owner(result))
            self.gpu.download(got, memory.pointer)
            np.testing.assert_array_equal(got, owner(result), f"{self.problem}")

    def by(self, routine, hardware=None, aligned=True, wide=False):
        task = Task(self.code, self.problem, hardware or self.gpu.hardware, aligned)
        plan = attempt(routine, task)
        assert isinstance(plan, Plan), plan
        if wide:
            plan = plan._replace(blueprint=plan.blueprint._replace(index_bytes=8))
        Variant(self.gpu, self.code, plan).run(
            struct.pack(f"{len(self.pointers)}q", *self.pointers)
        )
        self.check()
        return plan

    def launch(self):
        self.gpu.prepare(self.code, self.problem)(self.pointers, b"", 0)
        self.check()


def test_every_tail_of_a_vector_uses_one_kernel(gpu):
    sizes = [1, 2, 3, 255, 257, 2047, 2048, 2049, 6147]
    runs = [Run(gpu, "elementwise", numbers(n), numbers(n)) for n in sizes]
    (blueprint,) = {run.by(gpu_elementwise.packs).blueprint for run in runs}
    assert (blueprint.width, blueprint.access) == (4, "DDD")


def test_alignment_is_decided_at_each_launch(gpu):
    launch = None
    for x, y, out in [(0, 0, 0), (1, 0, 0), (0, 2, 0), (0, 0, 3), (4, 8, 4)]:
        x, y, out = (numbers(4600)[start : start + 4500] for start in (x, y, out))
        run = Run(gpu, "elementwise", x, y, out=out)
        launch = launch or gpu.prepare(run.code, run.problem)
        launch(run.pointers, b"", 0)
        run.check()


@pytest.mark.parametrize(
    ("x", "y", "access"),
    [
        (numbers(70, 68)[:, :64], numbers(70, 1), "RsD"),
        (numbers(3001, 3, dtype="u1"), numbers(3001, 1, dtype="u1"), "DeD"),
        (numbers(9, 5, 112, dtype="f2")[::-1, :, ::-2], numbers(56, dtype="i1"), "rRD"),
        (numbers(2100, dtype="c16"), numbers(2100, dtype="c8"), "DDD"),
    ],
    ids=["broadcast", "rgb", "reversed", "complex"],
)
def test_packs_beside_other_accesses(gpu, x, y, access):
    assert Run(gpu, "elementwise", x, y).by(gpu_elementwise.packs).blueprint.access == access


def test_wide_indices_and_many_axes_on_a_small_grid(gpu):
    x = numbers(3, 4, 5, 2, 7, 6).transpose(4, 2, 0, 5, 3, 1)[:, ::-1]
    out = numbers(7, 5, 3, 6, 2, 8)[..., ::-2]
    run = Run(gpu, "elementwise", x, numbers(5, 1, 6, 1, 4), out=out)
    assert len(run.by(gpu_elementwise.elements, TINY, wide=True).launches) > 1


def test_tiles(gpu):
    for rows, columns in [(16, 16), (64, 64), (68, 132), (67, 129), (17, 200)]:
        run = Run(gpu, "elementwise", numbers(rows, columns), numbers(columns, rows).T)
        assert run.by(gpu_elementwise.tiles).blueprint.access == ("rtr" if rows % 4 else "RTR")
    x = numbers(35, 3, 40, dtype="f8").transpose(2, 1, 0)[::-1]
    Run(gpu, "elementwise", x, numbers(35, 3, 40).transpose(2, 1, 0)).by(
        gpu_elementwise.tiles, TINY
    )


def by_columns(rows, length):
    return numbers(length, rows).T


@pytest.mark.parametrize("program", ["reduce", "passes", "scan"])
def test_rows_with_groups_of_every_size(gpu, program):
    groups = set()
    for count, length in [(300, 4), *((5, 2**k + 4) for k in range(2, 12)), (1, 4100)]:
        run = Run(gpu, program, numbers(count, length), numbers(count, length))
        groups.add(run.by(gpu_rows.rows).launches[0].group)
    assert groups == {2**k for k in range(9)}
    for length in (3, 37, 1031):
        Run(gpu, program, numbers(9, length), numbers(9, length)).by(gpu_rows.rows, TINY, wide=True)


@pytest.mark.parametrize("program", ["reduce", "passes", "scan"])
def test_columns_with_groups_of_every_size(gpu, program):
    groups = set()
    for count, length in [(700, 3), (300, 17), (70, 33), (50, 70), (27, 9), (9, 130), (5, 99)]:
        run = Run(gpu, program, by_columns(count, length), by_columns(count, length))
        groups.add(run.by(gpu_rows.columns).launches[0].group)
    for count, length in [(3, 700), (2, 2), (1, 1500)]:
        run = Run(gpu, program, by_columns(count, length), numbers(length, 2)[:, 0])
        groups.add(run.by(gpu_rows.columns).launches[0].group)
    assert groups == {2**k for k in range(9)}


def test_rows_in_registers(gpu):
    for shape in [(300, 4), (33, 20), (7, 768), (3, 4096), (70, 17), (2, 3001)]:
        Run(gpu, "passes", numbers(*shape), numbers(*shape)).by(gpu_rows.resident_rows)


def test_long_rows(gpu):
    plan = Run(gpu, "passes", numbers(2, 16411), numbers(2, 16411)).by(gpu_rows.long_rows)
    assert plan.blueprint.block == 1024


@pytest.mark.parametrize(("program", "launches"), [("reduce", 2), ("scan", 3)])
def test_split_rows_and_columns(gpu, program, launches):
    for count, length in [(3, 40000), (1, 70003)]:
        x, y = (
            numbers(length + 1)[None, :-1] if count == 1 else numbers(count, length) for _ in "xy"
        )
        plan = Run(gpu, program, x, y).by(gpu_rows.split_rows)
        assert len(plan.launches) == launches
    for count, length in [(3, 9001), (128, 700), (50, 4200)]:
        run = Run(gpu, program, by_columns(count, length), by_columns(count, length))
        assert len(run.by(gpu_rows.split_columns).launches) == launches
    plan = run.by(gpu_rows.split_columns, TINY._replace(processors=100))
    assert plan.pieces > 4 * plan.blueprint.block
    Run(gpu, program, numbers(1, 9001), numbers(1, 9001)).by(gpu_rows.split_rows, TINY, wide=True)


def test_several_kept_and_reduced_axes(gpu):
    x = numbers(3, 4, 7, 12)[:, ::-1, :, :8]
    assert Run(gpu, "reduce", x, numbers(4, 7, 1), reduced=2).by(gpu_rows.rows).blueprint.width == 4
    Run(gpu, "passes", numbers(3, 4, 8, 5), numbers(3, 1, 1, 5), reduced=2).launch()


def test_accumulators_of_every_size_in_one_kernel():
    small, real = numbers(3, 20000, dtype="i1"), numbers(3, 20000, dtype="f8")
    real[1, [77, 15000]] = np.nan

    def program(xp):
        a, b = xp.asarray(small), xp.asarray(real)
        return [xp.any(a > 8, 1), xp.min(a, 1), xp.argmax(a, 1), xp.argmin(b, 1), xp.sum(b + 2j, 1)]

    like_numpy(program)


def test_sums_repeat_exactly():
    x = fuse.asarray(rng.normal(size=50_000))
    assert len({float(fuse.sum(x)) for _ in range(3)}) == 1


def test_rows_in_place_beside_a_gather():
    places, table = rng.integers(0, 50, (7, 40)), rng.integers(0, 50, 50)

    def program(xp):
        x = xp.asarray(places.copy())
        found = xp.asarray(table)[x[:, :]]
        x[...] = found * 1000 - xp.max(found, axis=1, keepdims=True)
        return x

    like_numpy(program)


def test_transfers_in_several_pieces(gpu):
    for size in (1, CHUNK_BYTES, 3 * CHUNK_BYTES + 5):
        data = np.frombuffer(rng.bytes(size), "u1")
        host, memory = data.copy(), gpu.allocate(size)
        gpu.upload(memory.pointer, host)
        host[:] = 0
        gpu.download(host, memory.pointer)
        assert np.array_equal(host, data)


def test_threads_share_a_device(gpu):
    runs = [(numbers(3000), numbers(3000)) for _ in range(8)]
    code_of("elementwise", "<f4", "<f4")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda pair: Run(gpu, "elementwise", *pair).launch(), runs))


def test_an_unloaded_kernel_comes_back_without_a_compile(gpu, monkeypatch):
    monkeypatch.setattr(gpu_device, "MAX_MODULES", 1)
    monkeypatch.setattr(gpu, "_kernels", {})
    runs = [Run(gpu, "elementwise", numbers(99)[start:], numbers(99 - start)) for start in (0, 1)]
    launches = [gpu.prepare(run.code, run.problem) for run in runs]
    for _ in range(2):
        with counted() as moved:
            for run, launch in zip(runs, launches):
                launch(run.pointers, b"", 0)
                run.check()
    assert (moved.compiles, moved.disk_hits, len(gpu._kernels)) == (0, 2, 1)


def test_events_order_streams_and_time_work(gpu):
    run = Run(gpu, "elementwise", numbers(99), numbers(99))
    gpu.wait_for(0)
    assert gpu.elapsed(run.launch) >= 0
    gpu.signal(0)
    assert gpu.stream > 2


def test_the_autotuner_times_once_and_never_in_place(gpu, monkeypatch, tmp_path):
    timed = []
    best_time = autotune.best_time
    monkeypatch.setattr(autotune, "best_time", lambda *args: timed.append(1) or best_time(*args))
    monkeypatch.setenv("FUSE_CACHE_DIR", str(tmp_path))

    def candidates(size, in_place=False):
        timed.clear()
        run = Run(gpu, "elementwise", numbers(size), numbers(size))
        run.problem = run.problem._replace(in_place=in_place)
        run.launch()
        return len(timed)

    assert candidates(3000) == 0
    monkeypatch.setenv("FUSE_AUTOTUNE", "1")
    assert candidates(3000, in_place=True) == 0
    assert [candidates(size) for size in (3000, 3001, 9000)] == [2, 0, 2]


def test_running_out_of_memory_leaves_the_device_usable(gpu):
    for size in (2 * gpu.driver.memory_bytes, 2**70):
        with pytest.raises(MemoryError, match=f"{size} bytes"):
            gpu.allocate(size)
    assert_same(fuse.asarray([1, 2]), np.array([1, 2]))


def test_a_failed_driver_call_is_named(gpu):
    with (
        gpu._current() as call,
        pytest.raises(DeviceError, match=r"ModuleLoadData failed with \w+"),
    ):
        call("load", b"not a module" + bytes(500))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_told_to_spawn(gpu):
    run = Run(gpu, "elementwise", numbers(99), numbers(99))

    def child():
        for work in (run.launch, gpu.synchronize, lambda: gpu.allocate(8)):
            with pytest.raises(DeviceError, match=r"forked.*spawn"):
                work()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(30)
    assert process.exitcode == 0
    run.launch()
