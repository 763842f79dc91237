"""The simulator catches planted faults, through the bare drivers and through fuse."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from simulator.launch import VENDORS, SimulatorError, environment
from toolchain import missing, need_compiler

pytestmark = pytest.mark.cpu  # each test starts its own simulated process

TESTS = Path(__file__).parents[2]


@pytest.fixture(params=VENDORS)
def vendor(request):
    need_compiler(request.param)
    try:
        environment(request.param)
    except SimulatorError as error:
        missing(error)
    return request.param


def simulate(vendor, *args, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "FUSE_SIM_STICKY"}
    command = [sys.executable, TESTS / "simulate.py", vendor, *args]
    return subprocess.run(command, env=inherited | variables, capture_output=True, text=True)


@pytest.mark.parametrize("name", ["driver_faults.py", "fuse_faults.py"])
def test_planted_faults_are_caught(vendor, name):
    options = ["-q", "--noconftest", "-p", "no:cacheprovider"]
    done = simulate(
        vendor, "-m", "pytest", *options, TESTS / "support/planted" / name, VENDOR=vendor
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_script_gets_its_arguments_and_gives_its_status(vendor, tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import sys; print(sys.argv[1:]); sys.exit(7)")
    done = simulate(vendor, script, "a b", "--c")
    assert (done.stdout, done.returncode) == ("['a b', '--c']\n", 7)


def test_benchmark_gives_no_simulated_times(vendor, tmp_path):
    script, path = TESTS.parent / "benchmarks/gpu.py", tmp_path / "results.json"
    options = ["--device", vendor, "--scale", "0.0001", "--engines", "fuse", "--json", path]
    done = simulate(vendor, script, "triad", *options)
    assert done.returncode == 0, done.stdout + done.stderr
    results = json.loads(path.read_text())
    assert results["rows"]["triad"]["fuse"] == {"agrees": True, "bytes": 24000}
    assert results["copy_speed"] is None
    assert {target["met"] for target in results["targets"]} == {None}
