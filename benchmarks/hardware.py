"""Everything that needs a real card, in one command: device tests, sanitizer and benchmark.

    python benchmarks/hardware.py [--device rocm] [--out FOLDER]

It runs from a bare checkout, needs no network, and ends within 8 minutes. A step that fails or runs
out of time is reported, and the others still run. FOLDER gets hardware.json and the steps' logs.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = {"fuse": "fuse", "fuse_backends": "backends", "fuse_prelude": "prelude"}
CHECK_SECONDS, BENCHMARK_SECONDS, FAMILIES_SECONDS = 180, 170, 40

# The slowest come first. Each file is one process.
TESTS = [
    *("gpu_backend", "ops", "random_programs", "cases", "reductions", "special"),
    *("indexing", "writes", "manipulation", "arrays", "fusion", "gradients"),
    *("products", "convolution", "gpu_products"),
    *("raw_kernel", "exchange", "philox", "low_precision", "integers", "custom_ops"),
]
SANITIZED = {"memcheck": "cases", "racecheck": "reductions", "synccheck": "reductions"}
# Further benchmarks, each with the arguments that make it small enough to simulate.
FAMILIES = {"families": ["--size", "4096"], "products": ["relu_layer", "--scale", "0.01"]}
Step = dict[str, Any]


def run(name: str, command: Sequence[str], deadline: float, log: Path) -> Step:
    start = time.monotonic()
    if start >= deadline:
        return {"name": name, "status": "out of time", "summary": "not started"}
    with log.open("w") as output:
        process = subprocess.Popen(
            command, cwd=ROOT, stdout=output, stderr=subprocess.STDOUT, start_new_session=True
        )
        try:
            status = "failed" if process.wait(deadline - start) else "passed"
        except subprocess.TimeoutExpired:
            status = "out of time"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    text = log.read_text(errors="replace").strip()
    if "Device not supported" in text:  # compute-sanitizer, in some virtual machines
        status = "skipped"
    step = {"name": name, "status": status, "summary": text.rpartition("\n")[2][:200]}
    print(f"{name}: {status}: {step['summary']}", flush=True)
    return step | {"log": text}


def check(options: argparse.Namespace, folder: Path, simulated: bool) -> list[Step]:
    """The tests and the sanitizer time nothing, so they share the card."""

    def pytest(name: str) -> list[str]:
        flags = ["-q", "--tb=short", "-p", "no:cacheprovider", "--device", options.device]
        return [
            sys.executable,
            "-m",
            "pytest",
            *flags,
            *map(str, ROOT.glob(f"tests/**/test_{name}.py")),
        ]

    commands, skipped = {}, []
    search = os.pathsep.join([*os.get_exec_path(), "/usr/local/cuda/bin"])
    sanitizer = shutil.which("compute-sanitizer", path=search)
    if sanitizer and options.device == "cuda" and not simulated:
        for tool, name in SANITIZED.items():
            # Tests provoke failed driver calls on purpose.
            flags = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
            commands[tool] = [sanitizer, *flags, *pytest(name), "-m", "not large and not cpu"]
    else:
        reason = "needs compute-sanitizer and an NVIDIA card"
        skipped.append({"name": "sanitizer", "status": "skipped", "summary": reason})
        print(f"sanitizer: skipped: {reason}")
    commands |= {f"test_{name}": [*pytest(name), "-m", "not cpu"] for name in options.tests}
    deadline = time.monotonic() + CHECK_SECONDS
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        steps = pool.map(lambda n: run(n, commands[n], deadline, folder / n), commands)
        return skipped + list(steps)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", choices=["cuda", "rocm"], default="cuda")
    parser.add_argument("--out", type=Path, default=ROOT / "build/hardware")
    parser.add_argument("--tests", nargs="*", default=TESTS, help="NAME for test_NAME.py")
    parser.add_argument("--workloads", nargs="+", default=[], help="all by default")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    simulated = bool(os.environ.get("FUSE_SIMULATED"))
    options.out.mkdir(parents=True, exist_ok=True)
    results: dict[str, Any] = {"simulated": simulated, "steps": []}
    logs = []

    def save(steps: list[Step]) -> None:
        logs.extend(f"==== {step['name']}\n{step.pop('log', '')}\n" for step in steps)
        results["steps"] += steps
        (options.out / "hardware.log").write_text("\n".join(logs))
        (options.out / "hardware.json").write_text(json.dumps(results, indent=1))

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for package, source in PACKAGES.items():  # in place of an installation
            (folder / package).symlink_to(ROOT / source)
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [name, os.getenv("PYTHONPATH")]))
        os.environ["PYTHONUNBUFFERED"] = "1"
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        os.environ.setdefault("FUSE_CACHE_DIR", str(folder / "cache"))

        probe = "from fuse.base.placement import get_device; "
        probe += f"print(get_device({options.device!r}).description)"
        card = run("card", [sys.executable, "-c", probe], time.monotonic() + 20, folder / "card")
        save([card])
        if card["status"] == "failed":
            sys.exit(f"There is no usable {options.device} device.")
        save(check(options, folder, simulated))

        path = folder / "benchmark.json"
        command = [sys.executable, "benchmarks/gpu.py", *options.workloads, "--json", str(path)]
        command += ["--device", options.device, "--seconds", str(BENCHMARK_SECONDS)]
        command += ["--scale", "0.001"] if simulated else []
        deadline = time.monotonic() + BENCHMARK_SECONDS + 20
        benchmark = run("benchmark", command, deadline, folder / "benchmark")
        print(f"\n{benchmark['log']}\n")
        results |= json.loads(path.read_text()) if path.exists() else {}
        save([benchmark])

        os.environ["FUSE_DEVICE"] = options.device
        for family, small in FAMILIES.items():
            path = folder / f"{family}.json"
            command = [sys.executable, f"benchmarks/{family}.py", "--json", str(path)]
            command += small if simulated else []
            step = run(family, command, time.monotonic() + FAMILIES_SECONDS, folder / "log")
            print(f"\n{step['log']}\n")
            results |= json.loads(path.read_text()) if path.exists() else {}
            save([step])

    bad = [step["name"] for step in results["steps"] if step["status"] not in ("passed", "skipped")]
    print(f"Did not pass: {', '.join(bad)}." if bad else "Every step that could run passed.")
    print(f"Results are in {options.out}.")
    sys.exit(bool(bad))


if __name__ == "__main__":
    main()
