"""What shortens a first call on the CPU: a precompiled prelude, and compilers side by side."""

import shlex

import numpy as np
import pytest
from checks import assert_same, counted, run_python
from fuse_backends import cpu
from fuse_backends.cpu import compiler as cpu_compiler

import fuse
from fuse.base.errors import CompileError

pytestmark = pytest.mark.cpu


@pytest.fixture
def wrap(tmp_path, monkeypatch):
    """Makes CXX a script that runs some shell text in `tmp_path`, and then the real compiler."""
    real = shlex.join(cpu_compiler.find_compiler().command)

    def install(text):
        script = tmp_path / "c++"
        script.write_text(f'#!/bin/sh\ncd {shlex.quote(str(tmp_path))}\n{text}\nexec {real} "$@"\n')
        script.chmod(0o755)
        monkeypatch.setenv("CXX", str(script))

    return install


@pytest.fixture
def gcc():
    if not cpu_compiler.find_compiler().is_gcc:
        pytest.skip("only GCC is given a precompiled header")


def both_ways(x):
    return [x.sum(0), x.max(1)]


@pytest.mark.parametrize("calls", [1, 12])
def test_the_precompiled_prelude_changes_no_code(gcc, monkeypatch, tmp_path, calls):
    y = fuse.asarray(np.ones(100))
    for _ in range(calls):  # many calls set a macro that the prelude reads
        y = fuse.exp(y)
    (kernel,) = fuse.explain(y).kernels
    binaries = []
    for room in (0, 2**80):
        monkeypatch.setenv("FUSE_CACHE_DIR", str(tmp_path / str(room)))
        monkeypatch.setattr(cpu_compiler, "ROOM_FOR_HEAD", room)
        binaries.append(cpu.compile_for(kernel.code, kernel.problem, "cpu").binary)
    assert binaries[0] == binaries[1]


def test_gcc_accepts_the_precompiled_prelude(gcc, wrap, tmp_path):
    wrap('exec 2>> log; set -- -H "$@"')
    assert int(fuse.arange(1234).sum()) == 1233 * 617
    used = [line for line in (tmp_path / "log").read_text().splitlines() if ".gch" in line]
    assert [line[0] for line in used] == ["!"]


def test_a_compiler_that_makes_no_precompiled_header(wrap):
    wrap('case "$*" in *c++-header*) exit 1;; esac')
    assert int(fuse.arange(1235).sum()) == 1235 * 617


def test_the_kernels_of_a_program_are_compiled_side_by_side(wrap, tmp_path, monkeypatch):
    monkeypatch.setattr(cpu.modules, "usable_cores", lambda: 2)
    wrap("""case "$*" in *FUSE_LANES*)
        touch started.$$
        for i in $(seq 600); do [ $(ls started.* | wc -l) -lt 2 ] || break; sleep 0.1; done
        ls started.* | wc -l >> seen
    esac""")
    a = np.arange(6000.0).reshape(20, 300)
    with counted() as moved:
        fuse.evaluate(results := both_ways(fuse.asarray(a)))
    assert_same(results, both_ways(a))
    assert moved.compiles == 2
    assert (tmp_path / "seen").read_text().split() == ["2", "2"]


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failure_on_either_thread_reaches_the_caller(wrap, monkeypatch, failing):
    a = np.ones((21 + failing, 300))
    results = both_ways(fuse.asarray(a))
    wrap(f'case "$*" in *ACROSS={failing}*) echo out of cheese; exit 1;; esac')
    with pytest.raises(CompileError, match="out of cheese"):
        fuse.evaluate(results)
    monkeypatch.undo()
    assert_same(results, both_ways(a))


def test_the_first_call_may_come_as_python_exits():
    program = "import atexit, fuse; atexit.register(lambda: print(int(fuse.arange(10**5).sum())))"
    assert run_python(program, FUSE_DEVICE="cpu") == "4999950000"
