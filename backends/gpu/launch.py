"""Making launchers: by the vendor's library, by a routine, or by the autotuner's choice."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from fuse.base.backend import Code, Launcher, Problem

from . import autotune, library_products
from .plan import Plan, Task
from .queue import Variant, VariantLauncher
from .routines import choose

if TYPE_CHECKING:
    from .device import GpuDevice


def launcher(device: "GpuDevice", code: Code, problem: Problem) -> Launcher:
    task = Task(code, problem, device.hardware)
    return library_products.launcher(device, task, partial(_own_launcher, device, task))


def _variant(device: "GpuDevice", task: Task, aligned: bool) -> Variant:
    return Variant(device, task.code, choose(replace(task, aligned=aligned))[1])


def _own_launcher(device: "GpuDevice", task: Task) -> Launcher:
    plain = VariantLauncher(_variant(device, task, True), partial(_variant, device, task, False))
    if not autotune.is_on() or task.problem.in_place:
        return plain
    is_tuned = False

    def seconds(args: bytes, plan: Plan) -> float | None:
        variant = Variant(device, task.code, plan)
        if not variant.suits(args):
            return None
        return autotune.best_time(device.elapsed, partial(variant.run, args))

    def launch(pointers: Sequence[int], scalars: bytes, threads: int) -> None:
        nonlocal is_tuned
        if not is_tuned and plain.aligned.suits(addresses := plain.pack(*pointers)):
            plan = autotune.fastest(task, partial(seconds, addresses + scalars))
            plain.aligned, is_tuned = Variant(device, task.code, plan), True
        plain(pointers, scalars, threads)

    return launch
