"""Running one suite of the GPU benchmark, in processes that report each fact as they learn it.

Each engine has processes of its own, so one that crashes or hangs costs only its own results. They
all compile and check at once, and are then timed one at a time. Inputs and NumPy's results are made
once, by yet other processes, and handed over in files.
"""

import argparse
import multiprocessing
import os
import pickle
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gpu_case import leaves
from gpu_engines import ENGINES, Clock, Runner, call_seconds, traced_seconds
from gpu_suites import CASES, SMALL

from fuse.base.placement import get_device

SIMULATED = bool(os.environ.get("FUSE_SIMULATED"))
PROCESSES = {"torch.compile": 4, "jax.jit": 2}  # these compile slowly
# Of a suite's time: when the last check may start, and when it must have ended.
LAST_START, CHECKS_END = 0.55, 0.7
Report = Callable[[str, str, dict[str, Any]], None]  # takes a case, an engine and new facts


class Job(NamedTuple):
    device: str
    scale: float
    folder: Path
    start: float
    seconds: float

    def time_at(self, share: float) -> float:
        return self.start + share * self.seconds

    def put(self, name: str, value: Any) -> None:
        with (draft := self.folder / f"{name}.draft").open("wb") as file:
            pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
        draft.rename(self.folder / name)

    def get(self, name: str) -> Any:
        while not (path := self.folder / name).exists():
            if time.time() > self.time_at(CHECKS_END):
                raise TimeoutError(f"NumPy did not make the {name} in time")
            time.sleep(0.02)
        with path.open("rb") as file:
            value = pickle.load(file)
        if isinstance(value, Exception):
            raise value
        return value


def make_references(names: Sequence[str], job: Job) -> None:
    for name in names:
        case, needed = CASES[name], [f"inputs of {name}", f"results of {name}"]
        try:
            inputs = case.make(np.random.default_rng(0), min(job.scale, case.checked_scale))
            job.put(needed[0], inputs)
            del needed[0]
            job.put(needed[0], list(map(np.asarray, leaves(case.form("numpy")(np, *inputs)))))
        except Exception as error:
            for each in needed:
                job.put(each, RuntimeError(f"NumPy failed, with {error!r}"))


def checked(engine: str, name: str, job: Job, send: Callable[..., None]) -> Runner:
    """The runner to time, once it has given NumPy's results."""
    case, device = CASES[name], get_device(job.device)
    inputs = job.get(f"inputs of {name}")
    runner = ENGINES[engine](device, case, inputs)
    got, want = runner.results(), job.get(f"results of {name}")
    right = len(got) == len(want) and all(map(case.agrees, got, want))
    send(agrees=right, bytes=sum(getattr(array, "nbytes", 0) for array in (*inputs, *want)))
    if not right:
        raise ValueError("the result differs from NumPy's")
    if job.scale > case.checked_scale:
        runner = ENGINES[engine](device, case, case.make(np.random.default_rng(0), job.scale))
        send(norms=[float(np.sqrt(np.sum(abs(a) ** 2.0, dtype="f8"))) for a in runner.results()])
    return runner


def work(engine: str, names: Sequence[str], job: Job, pipe: Connection) -> None:
    """Sends (case, facts) as it learns them, and None at the end of each phase."""

    @contextmanager
    def attempt(name: str) -> Iterator[Callable[..., None]]:
        try:
            yield lambda **facts: pipe.send((name, facts))
        except Exception as error:
            pipe.send((name, {"error": f"{type(error).__name__}: {error}".splitlines()[0][:300]}))

    runners: dict[str, Runner] = {}
    for name in names:
        with attempt(name) as send:
            if time.time() > job.time_at(LAST_START):
                raise TimeoutError("no time was left to compile it")
            runners[name] = checked(engine, name, job, send)
    pipe.send(None)
    pipe.recv()  # the device is now this process's alone

    clock = None
    for name, runner in runners.items():
        with attempt(name) as send:
            is_long = not CASES[name].times_kernels
            repeats = 1 if SIMULATED else 2000 if name == SMALL else 3 if is_long else 15
            facts = {"call_seconds": call_seconds(runner, repeats, 0 if is_long else 3)}
            if not is_long:
                clock = clock or Clock(get_device(job.device), 1 << 16 if SIMULATED else 1 << 29)
                facts["copy_speed"] = clock.copy_speed
                if engine != "jax.jit":
                    facts["kernel_seconds"] = clock.kernel_seconds(runner, facts["call_seconds"])
            send(**{} if SIMULATED else facts)  # a simulator's times say nothing about a GPU
    # Tracing slows later calls, so it comes last.
    for name, runner in runners.items() if engine == "jax.jit" else ():
        with attempt(name) as send:
            send(kernel_seconds=traced_seconds(runner))
    pipe.send(None)


class Worker:
    def __init__(self, context: Any, engine: str, names: Sequence[str], job: Job) -> None:
        self.engine, self.unfinished = engine, set(names)
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=work, args=(engine, names, job, theirs), daemon=True)
        self.process.start()
        theirs.close()

    def stop(self, report: Report, why: str = "") -> None:
        self.process.kill()
        self.process.join(5)
        for name in sorted(self.unfinished) if why else ():
            report(name, self.engine, {"error": f"its process {why}"})


def finish_phase(workers: Sequence[Worker], deadline: float, report: Report) -> list[Worker]:
    """Pass on what the workers send. Gives those that ended the phase, and stops the others."""
    busy, ready = {worker.pipe: worker for worker in workers}, []
    while busy and (pipes := wait(list(busy), max(deadline - time.time(), 0))):
        for worker in [busy[pipe] for pipe in pipes]:
            try:
                message = worker.pipe.recv()
            except (EOFError, OSError):
                busy.pop(worker.pipe).stop(report, "crashed")
                continue
            if message is None:
                ready.append(busy.pop(worker.pipe))
                continue
            name, facts = message
            timed = "kernel_seconds" if CASES[name].times_kernels else "call_seconds"
            if "error" in facts or timed in facts:
                worker.unfinished.discard(name)
            report(name, worker.engine, facts)
    for worker in busy.values():
        worker.stop(report, "ran out of time")
    return [worker for worker in workers if worker in ready]


def measure(
    names: Sequence[str], options: argparse.Namespace, seconds: float, report: Report
) -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    context = multiprocessing.get_context("spawn")

    def shares(items: Sequence[str], count: int) -> list[Sequence[str]]:
        return [items[i::count] for i in range(min(count, len(items)))]

    with tempfile.TemporaryDirectory() as folder:
        job = Job(options.device, options.scale, Path(folder), time.time(), seconds)
        makers = [
            context.Process(target=make_references, args=(share, job), daemon=True)
            for share in shares(names, max(len(os.sched_getaffinity(0)) // 2, 1))
        ]
        for maker in makers:
            maker.start()
        workers = [
            Worker(context, engine, share, job)
            for engine in options.engines
            for share in shares(
                [name for name in names if engine in CASES[name].engines], PROCESSES.get(engine, 1)
            )
        ]
        ready = finish_phase(workers, job.time_at(CHECKS_END), report)
        for maker in makers:  # so that they disturb no timing
            maker.kill()
            maker.join()
        for done, worker in enumerate(ready):
            with suppress(OSError):
                worker.pipe.send("go")
            left = job.time_at(1) - time.time()
            if finish_phase([worker], time.time() + left / min(len(ready) - done, 2), report):
                worker.stop(report)
