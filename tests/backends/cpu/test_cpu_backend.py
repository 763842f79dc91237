"""The CPU backend as its users meet it: compilers, threads, processes and large launches."""

import gc
import math
import os
import shlex
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from checks import assert_same, counted, like_numpy, run_python
from fuse_backends import cpu
from fuse_backends.cpu import compiler as cpu_compiler

import fuse
from fuse.base.errors import CompileError, MissingCompilerError

pytestmark = pytest.mark.cpu
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
rng = np.random.default_rng(0)


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def doubled():
    return fuse.explain(fuse.asarray(np.arange(100.0)) * 2).kernels[0]


def run_doubled(launcher):
    x, y = np.arange(100.0), np.zeros(100)
    launcher([x.ctypes.data, y.ctypes.data], np.float64(2).tobytes(), 0)
    assert np.array_equal(y, 2 * x)


def test_sizes_and_layouts_share_one_kernel():
    a, b = rng.random((2, 300, 300), np.float32)
    x, y = fuse.asarray(a), fuse.asarray(b)
    fuse.evaluate(fuse.exp(x) - y)
    whole = np.asarray(fuse.exp(x))
    views = [
        lambda v: v[0, :1],
        lambda v: v[:33, :47],
        lambda v: v[::-1, ::-2],
        lambda v: v.reshape(100, 300, 3)[::2, 1:],
    ]
    with counted() as moved:
        for view in views:
            assert_same(fuse.exp(view(x)) - view(y), view(whole) - view(b))
        assert_same(fuse.exp(x) - y.T, whole - b.T)
        assert_same(fuse.exp(x) - y[:, :1], whole - b[:, :1])
    assert moved.compiles == 0


@pytest.mark.parametrize("shape", [(2_000_003,), (40_001, 50), (3, 700_001)])
def test_the_thread_count_never_shows_in_a_result(shape):
    a = rng.normal(size=shape) * 10.0 ** rng.integers(-9, 9, shape)
    x, axis = fuse.asarray(a), int(np.argmax(shape))
    results = []
    for threads in (1, 2, 0):
        with fuse.options(threads=threads):
            results.append([np.asarray(x.sum(axis)), np.asarray(x.cumsum(axis))])
    assert_same(results[1:], results[:1] * 2)
    exact = [math.fsum(row) for row in np.moveaxis(a, axis, -1).reshape(-1, shape[axis]).tolist()]
    np.testing.assert_allclose(results[0][0].ravel(), exact, rtol=1e-15)
    np.testing.assert_allclose(results[0][1].take(-1, axis).ravel(), exact, rtol=1e-15)


def test_a_product_does_not_overflow_in_one_lane():
    factors = np.tile([1e200, 1e-200, -2, 0.5], 5001)
    like_numpy(lambda xp: xp.prod(xp.asarray(factors)), rtol=1e-10)


def test_the_padding_of_a_scan_reports_no_fault():
    ones, table = np.ones(37, np.int64), np.arange(38.0)
    like_numpy(lambda xp: xp.asarray(table)[xp.cumsum(xp.asarray(ones))])


def test_more_elements_than_32_bits_can_count():
    n = 2**32 + 1001
    assert int(fuse.arange(n).sum()) == (n * (n - 1) // 2 + 2**63) % 2**64 - 2**63


def test_launches_from_several_threads_at_once():
    x = np.arange(500_000.0)
    kernel = fuse.explain(fuse.asarray(x) * 2).kernels[0]
    launcher = cpu.open_device(0).prepare(kernel.code, kernel.problem)

    def work(factor):
        y = np.zeros_like(x)
        launcher([x.ctypes.data, y.ctypes.data], np.float64(factor).tobytes(), 0)
        return np.array_equal(y, factor * x)

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(work, range(100)))


@on_linux
@pytest.mark.parametrize(("quota", "most"), [("50000 100000", 1), ("max 100000", math.inf)])
def test_a_containers_quota_limits_the_threads(tmp_path, monkeypatch, quota, most):
    monkeypatch.setattr(cpu.cores, "QUOTA", tmp_path / "cpu.max")
    cpu.cores.QUOTA.write_text(quota)
    assert cpu.usable_cores() == min(most, len(os.sched_getaffinity(0)))


@on_linux
def test_a_forked_child_has_threads_and_arrays_of_its_own():
    printed = run_python("""if True:
        import os, numpy as np, fuse
        from fuse_backends.cpu import usable_cores
        x = fuse.asarray(np.ones(1 << 20), device="cpu")
        print(float(x.sum()), flush=True)
        if (child := os.fork()) == 0:
            x[1:] = 2
            total = float(x.sum())
            threaded = len(os.listdir("/proc/self/task")) > 1 or usable_cores() == 1
            print(total, threaded, flush=True)
            os._exit(0)
        print(os.waitpid(child, 0)[1], float(x.sum()))
    """)
    assert printed.split() == ["1048576.0", "2097151.0", "True", "0", "1048576.0"]


def test_ctrl_c_ends_a_launch_that_would_take_hours():
    def total(n):
        return fuse.arange(n).sum()

    assert int(total(10**6)) == 499999500000
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            fuse.evaluate(total(10**15))
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)
    assert int(total(10**6)) == 499999500000


def test_fast_math_leaves_subnormals_alone():
    tiny = np.full(100, 5e-324)
    with fuse.options(fast_math=True):
        doubled = np.asarray(fuse.asarray(tiny) * 2)
    assert doubled.view(np.int64).tolist() == (tiny * 2).view(np.int64).tolist() == [2] * 100


def test_a_second_process_starts_no_compiler(tmp_path):
    log = tmp_path / "log"
    real = shlex.join(cpu_compiler.find_compiler().command)
    wrapper = script(tmp_path / "my c++", f'echo >> {shlex.quote(str(log))}; exec {real} "$@"')
    program = """if True:
        import fuse
        print(int(fuse.arange(100).sum()), fuse.stats().compiles, fuse.stats().disk_hits)
    """
    environment = {
        "CXX": wrapper,
        "FUSE_CACHE_DIR": str(tmp_path / "mon caché"),
        "FUSE_DEVICE": "cpu",
        "FUSE_MIN_KERNEL_SIZE": "0",
    }
    assert run_python(program, **environment) == "4950 1 0"
    log.unlink()
    assert run_python(program, **environment) == "4950 0 1"
    assert not log.exists()


def test_another_processor_or_compiler_has_other_keys(tmp_path, monkeypatch):
    program = script(tmp_path / "c++", "exit 1")
    first = cpu_compiler.Compiler([program]).identity
    script(tmp_path / "c++", "exit 1  # upgraded")
    second = cpu_compiler.Compiler([program]).identity
    monkeypatch.setattr(cpu_compiler, "processor_facts", lambda: {"flags": "sse2"})
    assert first != second != cpu_compiler.Compiler([program]).identity


def test_a_missing_compiler_names_the_cure(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-c++ -O2")
    with pytest.raises(MissingCompilerError, match=r"CXX names no-such-c\+\+.*unset CXX"):
        cpu.compiler_version()
    monkeypatch.delenv("CXX")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(cpu_compiler, "find_spec", lambda name: None)
    with pytest.raises(MissingCompilerError, match=r"No C\+\+ compiler.*pip install ziglang"):
        cpu.compiler_version()


@pytest.mark.parametrize("text", ["echo out of cheese >&2; exit 3", "echo out of cheese"])
def test_a_failing_compiler_shows_its_log_and_leaves_arrays_usable(tmp_path, monkeypatch, text):
    a = np.arange(100.0 + len(text))
    y = fuse.asarray(a) * 2
    with monkeypatch.context() as patch:
        patch.setenv("CXX", script(tmp_path / "c++", text))
        with pytest.raises(CompileError, match=r"(?s)out of cheese.*Set CXX"):
            fuse.evaluate(y)
    assert_same(y, a * 2)


@on_linux
def test_a_kernel_is_unloaded_with_its_last_launcher():
    def mappings():
        gc.collect()
        return Path("/proc/self/maps").read_text().count("memfd:fuse")

    kernel = doubled()
    device = cpu.open_device(0)
    usual = device.prepare(kernel.code, kernel.problem)
    before = mappings()
    launchers = [device.prepare(replace(kernel.code, key="new"), kernel.problem) for _ in range(2)]
    loaded = mappings()
    del launchers[0]
    assert mappings() == loaded > before
    run_doubled(launchers.pop())
    assert mappings() == before
    run_doubled(usual)


def test_kernels_load_where_there_is_no_memory_file(monkeypatch):
    kernel = doubled()
    monkeypatch.setattr("fuse_backends.cpu.library._memory_file", mock.Mock(side_effect=OSError))
    run_doubled(cpu.open_device(0).prepare(replace(kernel.code, key="file"), kernel.problem))
