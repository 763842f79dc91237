"""Time the workloads on a GPU under fuse and its peers, and say which targets are met.

    python benchmarks/gpu.py [WORKLOAD ...] [--device rocm] [--engines fuse cupy] [--json FILE]

Each engine has processes of its own, so one that crashes or hangs costs only its own results. They
all compile at once, and are then timed one at a time. Under the simulator, answers are checked and
every time is thrown away.
"""

import argparse
import json
import multiprocessing
import os
import platform
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import distributions
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from cpu import agrees, figure, table
from gpu_engines import ENGINES, PEERS, Clock, Runner, call_seconds, traced_seconds
from latency import chain
from workloads import WORKLOADS

import fuse
from fuse.base.backend import load_backend
from fuse.base.placement import get_device

SIMULATED = bool(os.environ.get("FUSE_SIMULATED"))
SMALL = "small_chain"  # five operations on 1,000 elements
CASES = WORKLOADS | {
    SMALL: (lambda rng, _: tuple(rng.random((2, 1000))), lambda _, x, y: chain(x, y))
}
# One pass over memory is enough for these, and they do little arithmetic for each byte.
MEMORY_BOUND = (
    *("triad", "polynomial", "bias_gelu", "adam_step", "softmax", "layernorm"),
    *("squared_error", "stencil", "transposed_add", "hash_mix", "lorenz_rk4"),
)
PROCESSES = {"torch.compile": 4, "jax.jit": 2}  # these compile slowly
PACKAGES = ("fuse", "numpy", "cuda-bindings", "hip-python", "cupy", "torch", "triton", "jax")
Facts = dict[str, Any]


def as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def work(engine: str, names: Sequence[str], options: argparse.Namespace, pipe: Connection) -> None:
    """Sends (workload, facts) as it learns them, and None at the end of each phase."""
    device: Any = get_device(options.device)

    @contextmanager
    def attempt(name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            pipe.send((name, {"error": f"{type(error).__name__}: {error}".splitlines()[0][:300]}))

    runners: dict[str, Runner] = {}
    for name in names:
        with attempt(name):
            if time.time() > options.start + 0.55 * options.seconds:
                raise TimeoutError("no time was left to compile it")
            make, workload = CASES[name]
            inputs = make(np.random.default_rng(0), options.scale)
            runner = ENGINES[engine](device, workload, inputs)
            got = [runner.to_host(result) for result in as_tuple(runner.launch())]
            want = as_tuple(workload(np, *inputs))
            right = len(got) == len(want) and all(map(agrees, got, want))
            pipe.send((name, {"agrees": right, "bytes": sum(a.nbytes for a in (*inputs, *want))}))
            if not right:
                raise ValueError("the result differs from NumPy's")
            runners[name] = runner
    pipe.send(None)
    pipe.recv()  # the device is now this process's alone

    def send_time(name: str, kind: str, value: float) -> None:
        if not SIMULATED:
            pipe.send((name, {kind: value}))

    clock = Clock(device, 1 << 16 if SIMULATED else 1 << 29)
    for name, runner in runners.items():
        with attempt(name):
            seconds = call_seconds(runner, 1 if SIMULATED else 2000 if name == SMALL else 15)
            send_time(name, "call_seconds", seconds)
            send_time(name, "copy_speed", clock.copy_speed)
            if engine != "jax.jit":
                send_time(name, "kernel_seconds", clock.kernel_seconds(runner, seconds))
    # Tracing slows later calls, so it comes last.
    for name, runner in runners.items() if engine == "jax.jit" else ():
        with attempt(name):
            send_time(name, "kernel_seconds", traced_seconds(runner))
    pipe.send(None)


def measure(options: argparse.Namespace) -> dict[str, dict[str, Facts]]:
    names = options.workloads or list(CASES)
    rows: dict[str, dict[str, Facts]] = {name: {} for name in names}
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    context = multiprocessing.get_context("spawn")
    workers = []
    for engine in options.engines:
        count = min(PROCESSES.get(engine, 1), len(names))
        for share in (names[i::count] for i in range(count)):
            pipe, theirs = context.Pipe()
            process = context.Process(target=work, args=(engine, share, options, theirs))
            process.start()
            theirs.close()
            workers.append((engine, share, process, pipe))

    def finish_phase(worker: Any, deadline: float) -> bool:
        engine, share, process, pipe = worker
        with suppress(EOFError, OSError):
            while pipe.poll(max(deadline - time.time(), 0)):
                if (message := pipe.recv()) is None:
                    return True
                rows[message[0]].setdefault(engine, {}).update(message[1])
        process.kill()
        for facts in (rows[name].setdefault(engine, {}) for name in share):
            if "kernel_seconds" not in facts:
                facts.setdefault("error", "its process crashed or ran out of time")
        return False

    ready = [w for w in workers if finish_phase(w, options.start + 0.7 * options.seconds)]
    for done, worker in enumerate(ready):
        _, _, process, pipe = worker
        with suppress(OSError):
            pipe.send("go")
        left = options.start + options.seconds - time.time()
        finish_phase(worker, time.time() + left / min(len(ready) - done, 2))
        process.kill()
        process.join(5)
    return rows


def lead(row: dict[str, Facts], kind: str) -> float | None:
    """The best peer's time over fuse's."""
    times = [row[peer][kind] for peer in PEERS if kind in row.get(peer, {})]
    return min(times) / row["fuse"][kind] if times and kind in row.get("fuse", {}) else None


def share_of_copy(row: dict[str, Facts]) -> float | None:
    ours = row.get("fuse", {})
    if "kernel_seconds" not in ours:
        return None
    return float(ours["bytes"] / ours["kernel_seconds"] / ours["copy_speed"])


def judge(rows: dict[str, dict[str, Facts]]) -> list[Facts]:
    """A target is met only if all that it covers was measured; `met` is None if that is unknown."""

    def target(text: str, ratios: dict[str, float | None], least: float) -> Facts:
        missed = {name: ratio for name, ratio in ratios.items() if ratio and ratio < least}
        unknown = [name for name, ratio in ratios.items() if ratio is None]
        met = False if missed else None if unknown else True
        return {"target": text, "met": met, "missed": missed, "not_measured": unknown}

    return [
        target(
            "memory-bound workloads reach 90% of copy bandwidth",
            {name: share_of_copy(rows.get(name, {})) for name in MEMORY_BOUND},
            0.9,
        ),
        target(
            "every workload's kernels run at 0.95 times the best peer's speed or more",
            {name: lead(rows.get(name, {}), "kernel_seconds") for name in WORKLOADS},
            0.95,
        ),
        target(
            "the whole call of five operations on 1,000 elements is shorter than any peer's",
            {SMALL: lead(rows.get(SMALL, {}), "call_seconds")},
            1,
        ),
    ]


def report(results: Facts, engines: Sequence[str]) -> str:
    rows = results["rows"]
    parts = [f"{results['card']}; scale {results['scale']:g}\n"]
    if results["simulated"]:
        right = sum(facts.get("agrees", 0) for row in rows.values() for facts in row.values())
        parts.append(f"This is a simulator, so no time is shown. {right} results match NumPy's.\n")
    elif results["copy_speed"]:
        parts.append(f"A device-to-device copy moves {results['copy_speed'] / 1e9:.0f} GB/s.\n")
        for title, kind in (("Kernel time", "kernel_seconds"), ("Whole call", "call_seconds")):
            lines = [
                [name, *(figure(row[engine].get(kind), 1e6) for engine in engines)]
                + [figure(lead(row, kind)), figure(share_of_copy(row), 100)]
                for name, row in rows.items()
            ]
            header = ["workload", *engines, "over best peer", "kernel, % of copy"]
            parts += [f"## {title}, median microseconds\n", table(header, lines)]
    for name, row in rows.items():
        parts += [
            f"- {who}, {name}: {facts['error']}" for who, facts in row.items() if "error" in facts
        ]
    parts.append("\n## Targets, which are set for an H100\n")
    for target in results["targets"]:
        verdict = {True: "met", False: "MISSED", None: "not measured"}[target["met"]]
        misses = "".join(f"; {name} {ratio:.2f}" for name, ratio in target["missed"].items())
        parts.append(f"- {verdict}: {target['target']}{misses}")
    return "\n".join(parts)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", help="all by default")
    parser.add_argument("--device", choices=["cuda", "rocm"], default="cuda")
    parser.add_argument("--scale", type=float, default=2.0, help="2 outgrows a 60 MB L2 cache")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--seconds", type=float, default=240, help="the time to stay within")
    parser.add_argument("--json", type=Path, help="where to write every measurement")
    options = parser.parse_args()
    if unknown := set(options.workloads) - CASES.keys():
        parser.error(f"unknown workloads {sorted(unknown)}; choose from {', '.join(CASES)}")
    if not (options.scale > 0 and options.seconds > 0):
        parser.error("--scale and --seconds must be above 0")
    if SIMULATED:
        options.engines = [engine for engine in options.engines if engine not in PEERS]
    options.start = time.time()
    return options


def main() -> None:
    options = parse_options()
    try:
        card = get_device(options.device).description
        compiler = load_backend(options.device).compiler_version()
    except (fuse.DeviceError, fuse.CompileError) as error:
        sys.exit(str(error))
    versions = {d.name: d.version for d in distributions() if (d.name or "").startswith(PACKAGES)}
    rows = measure(options)
    speeds = [facts.get("copy_speed") for row in rows.values() for facts in row.values()]
    results = {
        "card": card,
        "simulated": SIMULATED,
        "versions": {"python": platform.python_version(), "compiler": compiler, **versions},
        "scale": options.scale,
        "copy_speed": next(filter(None, speeds), None),
        "rows": rows,
        "targets": judge(rows),
    }
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))
    print(report(results, options.engines))
    ours = [facts for row in rows.values() for who, facts in row.items() if who not in PEERS]
    sys.exit(any("error" in facts for facts in ours))


if __name__ == "__main__":
    main()
