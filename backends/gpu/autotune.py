"""Choosing a GPU routine by timing those that accept a problem. FUSE_AUTOTUNE=1 turns it on.

Candidates run on the real operands, which is harmless unless a kernel works in place.
"""

import os
from collections.abc import Callable

from ..common.cache import cached
from .plan import Plan, Task
from .routines import accepted

ROUNDS, RUNS = 3, 4


def is_on() -> bool:
    return os.environ.get("FUSE_AUTOTUNE", "").lower() in ("1", "true", "yes", "on")


def best_time(elapsed: Callable[[Callable[[], object]], float], run: Callable[[], object]) -> float:
    run()  # compiles, and warms the caches
    return min(elapsed(lambda: [run() for _ in range(RUNS)]) for _ in range(ROUNDS))


def fastest(task: Task, seconds: Callable[[Plan], float | None]) -> Plan:
    """The plan of the routine that won in this size class. `seconds` is None if one cannot run."""
    plans = dict(accepted(task))
    if len(plans) == 1:
        return plans.popitem()[1]

    def race() -> bytes:
        times = {name: time for name, plan in plans.items() if (time := seconds(plan)) is not None}
        return min(times, key=times.__getitem__).encode()

    size_class = [extent.bit_length() for extent in task.problem.shape]
    layouts = {name: plan.blueprint for name, plan in plans.items()}
    key = ["autotune", task.code.key, repr(task.hardware), repr(size_class), repr(layouts)]
    return plans[cached(key, race, count=False).decode()]
