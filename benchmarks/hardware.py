"""Everything that needs a real card, in one command: device tests, sanitizer and benchmark.

    python benchmarks/hardware.py [--device rocm] [--out FOLDER]

It runs from a bare checkout, needs no network, and ends within 10 minutes. First it says what is
missing. A step that fails or runs out of time is reported, and the others still run. FOLDER gets
hardware.json, benchmark.json and a log for each step, all written as they come.

The exit status is 0 only if every step passed and every target was measured and met.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import hardware_needs
from hardware_needs import ROOT

PACKAGES = {"fuse": "fuse", "fuse_backends": "backends", "fuse_prelude": "prelude"}
PROBE_SECONDS, CHECK_SECONDS, LAUNCH_SECONDS, BENCHMARK_SECONDS = 30, 160, 15, 360

# The slowest come first. Each file is one process.
TESTS = [
    *("gpu_backend", "ops", "random_programs", "cases", "reductions", "special"),
    *("indexing", "writes", "manipulation", "arrays", "fusion", "gradients"),
    *("products", "convolution", "gpu_products"),
    *("raw_kernel", "exchange", "philox", "low_precision", "integers", "custom_ops"),
    *("gpu_waits", "gpu_whole_programs", "gpu_library", "fragments", "capture"),
    *("gpu_failed_writes", "scatters", "lookups", "updates", "vendor", "accuracy", "indices"),
]
SANITIZED = {"memcheck": "cases", "racecheck": "reductions", "synccheck": "reductions"}
# The benchmarks' exit statuses. For a test, any but 0 is a failure.
VERDICTS = {0: "passed", 2: "not measured"}


class Steps:
    """Runs commands, and keeps hardware.json up to date with how each ended."""

    def __init__(self, folder: Path, simulated: bool) -> None:
        self.folder, self.lock = folder, threading.Lock()
        self.results: dict[str, Any] = {"simulated": simulated, "missing": [], "steps": {}}

    def note(self, name: str, status: str, summary: str) -> str:
        with self.lock:
            print(f"{name}: {status}: {summary}", flush=True)
            self.results["steps"][name] = {"status": status, "summary": summary}
            (self.folder / "hardware.json").write_text(json.dumps(self.results, indent=1))
        return status

    def log(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def run(
        self,
        name: str,
        command: Sequence[str],
        deadline: float,
        verdicts: Mapping[int, str] = {0: "passed"},
        cwd: Path = ROOT,
    ) -> str:
        if time.monotonic() >= deadline:
            return self.note(name, "out of time", "not started")
        with self.log(name).open("w") as output:
            process = subprocess.Popen(
                command, cwd=cwd, stdout=output, stderr=subprocess.STDOUT, start_new_session=True
            )
            try:
                status = verdicts.get(process.wait(deadline - time.monotonic()), "failed")
            except subprocess.TimeoutExpired:
                status = "out of time"
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        text = self.log(name).read_text(errors="replace").strip()
        if "Device not supported" in text:  # compute-sanitizer, in some virtual machines
            status = "skipped"
        return self.note(name, status, text.rpartition("\n")[2][:200])

    def benchmark(self, name: str, arguments: Sequence[str], seconds: float) -> None:
        command = [sys.executable, *arguments, "--json", str(self.folder / f"{name}.json")]
        print(f"{name}: started; its rows go to {self.log(name)}", flush=True)
        self.run(name, command, time.monotonic() + seconds, VERDICTS)
        print(f"\n{self.log(name).read_text(errors='replace')}", flush=True)


def install(sources: Path, folder: Path) -> None:
    """Make `sources` what later steps import, in place of an installation."""
    for package, source in PACKAGES.items():
        (folder / package).unlink(missing_ok=True)
        (folder / package).symlink_to(sources / source)


def check_needs(steps: Steps, options: argparse.Namespace, simulated: bool) -> None:
    lacks = hardware_needs.lacks(options.device, simulated)
    for lack in lacks:
        loss = f" Until then {lack.without}." if lack.without else ""
        steps.results["missing"].append(text := f"{lack.what}: {lack.cure}.{loss}")
        print(f"Missing: {text}")
    if not all(lack.without for lack in lacks):
        steps.note("requirements", "failed", "nothing was run")
        sys.exit(1)

    card = "from fuse.base.placement import get_device; "
    card += f"print(get_device({options.device!r}).description)"
    deadline = time.monotonic() + PROBE_SECONDS

    def probe(name: str, code: str) -> str:
        verdicts = {0: "passed"} if name == "card" else {0: "passed", 1: "missing"}
        return steps.run(name, [sys.executable, "-c", code], deadline, verdicts)

    probes = {"card": card} | ({} if simulated else hardware_needs.PEERS)
    with ThreadPoolExecutor(len(probes)) as pool:
        statuses = dict(zip(probes, pool.map(probe, probes, probes.values())))
    if statuses.pop("card") != "passed":
        sys.exit(f"There is no usable {options.device} device.")
    if absent := [name for name, status in statuses.items() if status != "passed"]:
        print(f"Missing: {', '.join(absent)} on this card. Their targets will not be measured.")


def build(steps: Steps, copy: Path, deadline: float) -> bool:
    """Compile the hot path in a copy of the sources, as installing would."""
    for source in PACKAGES.values():
        shutil.copytree(ROOT / source, copy / source, ignore=shutil.ignore_patterns("*.so", "*.c"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    command = [sys.executable, "-c", "from setuptools import setup; setup()", "build_ext", "-i"]
    return steps.run("build", command, deadline, cwd=copy) == "passed"


def test_commands(steps: Steps, options: argparse.Namespace, simulated: bool) -> dict[str, Any]:
    def pytest(name: str, marks: str) -> list[str]:
        flags = ["-q", "--tb=short", "-p", "no:cacheprovider", "--device", options.device]
        files = map(str, ROOT.glob(f"tests/**/test_{name}.py"))
        return [sys.executable, "-m", "pytest", *flags, *files, "-m", marks]

    commands = {}
    sanitizer = hardware_needs.sanitizer()
    if sanitizer and options.device == "cuda" and not simulated:
        for tool, name in SANITIZED.items():
            # Tests provoke failed driver calls on purpose.
            flags = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
            commands[tool] = [sanitizer, *flags, *pytest(name, "not large and not cpu")]
    else:
        steps.note("sanitizer", "skipped", "needs compute-sanitizer and an NVIDIA card")
    return commands | {f"test_{name}": pytest(name, "not cpu") for name in options.tests}


def check(steps: Steps, options: argparse.Namespace, folder: Path, simulated: bool) -> None:
    """The tests and the sanitizer time nothing, so they share the card, and the build the host."""
    deadline, copy = time.monotonic() + CHECK_SECONDS, folder / "built"
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        builds = not (simulated or hardware_needs.build_lacks())
        built = pool.submit(build, steps, copy, deadline) if builds else None
        commands = test_commands(steps, options, simulated)
        list(pool.map(lambda name: steps.run(name, commands[name], deadline), commands))
    if built and built.result():
        install(copy, folder)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", choices=["cuda", "rocm"], default="cuda")
    parser.add_argument("--out", type=Path, default=ROOT / "build/hardware")
    parser.add_argument("--tests", nargs="*", default=TESTS, help="NAME for test_NAME.py")
    parser.add_argument("--workloads", nargs="+", default=[], help="rows or suites of gpu.py")
    options = parser.parse_args()
    if unknown := [
        name for name in options.tests if not any(ROOT.glob(f"tests/**/test_{name}.py"))
    ]:
        parser.error(f"there is no test_{unknown[0]}.py")
    return options


def main() -> None:
    options = parse_options()
    simulated = bool(os.environ.get("FUSE_SIMULATED"))
    options.out.mkdir(parents=True, exist_ok=True)
    steps = Steps(options.out.resolve(), simulated)
    for stale in ("launch.json", "benchmark.json"):
        (options.out / stale).unlink(missing_ok=True)

    with tempfile.TemporaryDirectory() as name:
        install(ROOT, folder := Path(name))
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [name, os.getenv("PYTHONPATH")]))
        os.environ["PYTHONUNBUFFERED"] = "1"
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        os.environ.setdefault("FUSE_CACHE_DIR", str(folder / "cache"))
        check_needs(steps, options, simulated)
        check(steps, options, folder, simulated)

        device = ["--device", options.device]
        if not simulated:  # whose driver's own costs would decide its target
            steps.benchmark("launch", ["benchmarks/launch_cost.py", *device], LAUNCH_SECONDS)
        arguments = ["benchmarks/gpu.py", *options.workloads, *device]
        arguments += ["--seconds", str(BENCHMARK_SECONDS), *["--scale", "0.0001"] * simulated]
        steps.benchmark("benchmark", arguments, BENCHMARK_SECONDS + 20)

    statuses = {name: step["status"] for name, step in steps.results["steps"].items()}
    bad = [
        f"{n} ({status})" for n, status in statuses.items() if status not in ("passed", "skipped")
    ]
    print(f"Did not pass: {', '.join(bad)}." if bad else "Every step that could run passed.")
    print(f"Results are in {options.out}.")
    sys.exit(bool(bad))


if __name__ == "__main__":
    main()
