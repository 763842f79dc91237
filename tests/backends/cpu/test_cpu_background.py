"""When the CPU compiles, and that a compile in the background leaves nothing behind."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from textwrap import dedent

import pytest
from checks import run_python
from fuse_backends.cpu import process
from fuse_backends.cpu.compiler import Compiler, find_compiler

pytestmark = pytest.mark.cpu

START = """
import os, time, warnings, numpy as np, fuse
from fuse_backends.cpu import paths, process
fuse.engine.program.totals.has_planned = True  # or work as light as this would be replayed
host = np.arange(150_000.0)
x = fuse.asarray(host)
def step(times=1):
    for _ in range(times):
        assert np.array_equal(np.asarray(x * 3 + 1), host * 3 + 1)
def path():
    return fuse.explain(x * 3 + 1).kernels[0].launch_settings()["path"]
def make_hot():
    paths.HOT_SHARE = 1e-9
    step(2)
def await_compiler():
    for _ in range(6000):
        if os.path.exists(os.environ["HOME"] + "/started"):
            return
        time.sleep(0.01)
    raise TimeoutError("no compiler was started")
"""
HANG = 'trap "" TERM; echo $$ > "$HOME/pid"; mv "$HOME/pid" "$HOME/started"; exec sleep 1000'


class Machine:
    """A cache with the loops for `step`, and a compiler that runs `on_kernel` before a kernel."""

    def __init__(self, folder, compiler):
        self.home, self.cache, self.scratch = folder, folder / "cache", folder / "tmp"
        self.scratch.mkdir()
        self.on_kernel("")
        self.environment = {
            "CXX": str(compiler),
            "HOME": str(folder),
            "TMPDIR": str(self.scratch),
            "FUSE_CACHE_DIR": str(self.cache),
            "FUSE_DEVICE": "cpu",
            "FUSE_MIN_KERNEL_SIZE": "",
            "FUSE_WAIT_FOR_COMPILER": "",
        }

    def on_kernel(self, text):
        (self.home / "hook").write_text(text)

    def run(self, text):
        return run_python(START + dedent(text), **self.environment).splitlines()

    def assert_clean(self):
        pid = (self.home / "started").read_text().strip()
        for _ in range(3000):
            if not is_running(pid) and not os.listdir(self.scratch):
                break
            time.sleep(0.01)
        assert not is_running(pid) and not os.listdir(self.scratch)
        assert all(name.endswith(".fuse") for name in os.listdir(self.cache))


def is_running(pid):
    if not os.path.exists("/proc/self"):
        return subprocess.run(["kill", "-0", pid], capture_output=True).returncode == 0
    try:
        with open(f"/proc/{pid}/stat") as file:
            return file.read().split()[2] != "Z"
    except OSError:
        return False


@pytest.fixture(scope="module")
def first_use(tmp_path_factory):
    """A machine after one program on an empty cache, and what that printed."""
    folder = tmp_path_factory.mktemp("first")
    compiler = folder / "c++"
    compiler.write_text(
        '#!/bin/sh\ncase "$*" in *FUSE_LANES*) . "$HOME/hook";; esac\n'
        f'exec {shlex.join(find_compiler().command)} "$@"\n'
    )
    compiler.chmod(0o755)
    machine = Machine(folder, compiler)
    return machine, machine.run("""
        print(path())
        assert np.array_equal(np.asarray(x - 1), host - 1)
        fuse.synchronize()
        print(fuse.stats().compiles)
        print(path())
    """)


@pytest.fixture
def machine(first_use, tmp_path):
    template = first_use[0]
    shutil.copytree(template.cache, tmp_path / "cache")
    return Machine(tmp_path, template.environment["CXX"])


def test_an_empty_cache_compiles_and_then_builds_the_loops(first_use):
    before, compiles, after = first_use[1]
    assert before == "compiled (the ready-made loops for it are not built yet)"
    assert compiles == "1" and after.startswith("plain (it has run for 0 ms")


def test_what_runs_once_is_never_compiled(machine):
    assert machine.run("""
        paths.HOT_SHARE = 1e-9
        step()
        fuse.synchronize()
        print(fuse.stats().launches, fuse.stats().compiles)
    """) == ["1 0"]


def test_a_hot_kernel_takes_over_and_the_next_process_starts_with_it(machine):
    assert machine.run("""
        make_hot()
        fuse.synchronize()
        step(3)
        print(fuse.stats().compiles, path())
    """) == ["1 compiled (its kernel is ready; launches on the plain path: 2)"]
    assert machine.run("step(); print(fuse.stats().compiles, fuse.stats().disk_hits, path())") == [
        "0 1 compiled (its kernel is ready)"
    ]


def test_the_option_makes_a_planned_launch_wait(machine):
    assert machine.run("""
        step()
        with fuse.options(wait_for_compiler=True):
            step()
            print(fuse.stats().compiles, path())
    """) == ["1 compiled (wait_for_compiler is set)"]


def test_what_has_no_loops_waits(machine):
    reasons = machine.run("""
        twice = fuse.define_op("twice", "x + x", "x")
        with fuse.options(fast_math=True):
            fast = x * x + x
        for y in (twice(x), fast):
            print(fuse.explain(y).kernels[0].launch_settings()["path"])
            fuse.evaluate(y)
        print(fuse.stats().compiles)
    """)
    assert reasons[0].startswith("compiled (there is no ready-made loop for twice")
    assert "fast_math" in reasons[1] and reasons[2] == "2"


def test_a_profile_tells_the_paths_apart(machine):
    text = machine.run("""
        paths.HOT_SHARE = 1e9
        with fuse.profile() as profile:
            step(3)
            with fuse.options(wait_for_compiler=True):
                step(2)
        (kernel,) = profile.kernels
        print(kernel.calls, kernel.plain_calls, profile)
    """)
    assert text[0].startswith("5 3 ")
    assert re.search(r"ready-made loops.*it has run for", " ".join(text))


def test_a_failure_is_reported_once(machine):
    machine.on_kernel("echo out of cheese; exit 1")
    assert machine.run("""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            make_hot()
            fuse.synchronize()
            for _ in range(3):
                step()
                assert np.array_equal(np.asarray(x * x), host * host)
            fuse.synchronize()
        print(["out of cheese" in str(each.message) for each in caught], path())
    """) == ["[True] plain (its compile failed)"]


def test_a_compiler_that_hangs_is_given_up(machine):
    machine.on_kernel(HANG)
    assert machine.run("""
        process.TIME_LIMIT = 2
        with warnings.catch_warnings(record=True) as caught:
            make_hot()
            step(5)
            fuse.synchronize()
            step(5)
        print(["had not finished" in str(each.message) for each in caught])
    """) == ["[True]"]
    machine.assert_clean()


def test_a_compiler_that_hangs_while_awaited_raises(machine):
    machine.on_kernel(HANG)
    assert machine.run("""
        process.AWAITED_LIMIT = 2
        y = x * 3 + 1
        try:
            with fuse.options(wait_for_compiler=True):
                fuse.evaluate(y)
        except fuse.CompileError as error:
            print("had not finished after 2 s" in str(error), y[5])
    """) == ["True 16.0"]
    machine.assert_clean()


def test_the_compiler_has_low_priority(machine):
    machine.on_kernel('while [ ! -e "$HOME/go" ]; do sleep 0.01; done; nice > "$HOME/nice"')
    machine.run("""
        make_hot()
        time.sleep(0.3)
        open(os.environ["HOME"] + "/go", "w").close()
        fuse.synchronize()
    """)
    assert int((machine.home / "nice").read_text()) == min(os.nice(0) + 10, 19)


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("pass", 0),
        ("os._exit(3)", 3),
        ("os.kill(os.getpid(), 9)", -signal.SIGKILL),
        ("os.killpg(0, 2); time.sleep(100)", -signal.SIGINT),
    ],
)
def test_any_exit_ends_the_compiler(machine, ending, status):
    machine.on_kernel(HANG)
    program = f"""{START}
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
make_hot()
await_compiler()
{ending}"""
    environment = os.environ | machine.environment
    done = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, process_group=0
    )
    assert done.returncode == status, done.stderr
    machine.assert_clean()


def test_a_compile_outlasts_ctrl_c(machine):
    machine.on_kernel('touch "$HOME/started"; while [ ! -e "$HOME/go" ]; do sleep 0.01; done')
    assert machine.run("""
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.setpgid(0, 0)
        make_hot()
        await_compiler()
        try:
            threading.Timer(0.05, os.killpg, [0, signal.SIGINT]).start()
            fuse.synchronize()
        except KeyboardInterrupt:
            print(path())
        open(os.environ["HOME"] + "/go", "w").close()
        fuse.synchronize()
        step()
        print(fuse.stats().compiles)
    """) == ["plain (it is being compiled)", "1"]


def test_both_sides_of_a_fork_get_their_kernel(machine):
    machine.on_kernel(f'[ -e "$HOME/started" ] || {{ {HANG}; }}')
    assert machine.run("""
        warnings.simplefilter("error", DeprecationWarning)
        make_hot()
        await_compiler()
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
        step()
        fuse.synchronize()
        step()
        print(path().split()[0], flush=True)
    """) == ["compiled", "compiled"]
    machine.assert_clean()


def test_a_script_that_is_shorter_than_a_compile_gets_its_kernel(machine):
    machine.on_kernel("sleep 1")
    runs = [
        machine.run("make_hot(); print(fuse.stats().compiles, fuse.stats().disk_hits)")
        for _ in range(3)
    ]
    assert runs == [["0 0"], ["1 0"], ["0 1"]]


def test_time_on_the_plain_path_adds_up_over_processes(machine):
    machine.run("paths.HOT_SHARE = 1e9; step(300)")
    assert machine.run("""
        paths.HOT_SHARE = 1e-9
        step()
        fuse.synchronize()
        print(fuse.stats().compiles)
    """) == ["1"]


def test_a_hang_on_the_precompiled_header_is_not_waited_out_twice(monkeypatch, tmp_path):
    compiler, commands = Compiler(find_compiler().command), []
    recipe = compiler.kernel("", [], False, False)

    def hang(command, folder):
        commands.append(command)
        raise process.HungError(command, 1)

    monkeypatch.setenv("FUSE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(process, "run", hang)
    with pytest.raises(process.HungError):
        recipe.build()
    assert len(commands) == 1
