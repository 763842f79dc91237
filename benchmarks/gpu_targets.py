"""The GPU benchmark's targets, and the verdict on each. To add one, put a `Target` in `TARGETS`."""

from collections.abc import Callable, Collection
from statistics import geometric_mean
from typing import Any, NamedTuple

from gpu_suites import CASES, PROGRAMS, SMALL, STEPS
from workloads import WORKLOADS

Facts = dict[str, Any]
Row = dict[str, Facts]  # by engine

# One pass over memory is enough for these, and they do little arithmetic for each byte.
MEMORY_BOUND = (
    *("triad", "polynomial", "bias_gelu", "adam_step", "softmax", "layernorm"),
    *("squared_error", "stencil", "transposed_add", "hash_mix", "lorenz_rk4"),
)


def seconds(row: Row, engine: str, kind: str) -> float | None:
    """A time counts only beside a right answer."""
    facts = row.get(engine, {})
    return facts.get(kind) if facts.get("agrees") else None


def lead(name: str, row: Row, kind: str) -> float | None:
    """The best peer's time over fuse's, among the peers that were timed."""
    peers = (*CASES[name].peers, *CASES[name].optional)
    times = [time for peer in peers if (time := seconds(row, peer, kind))]
    ours = seconds(row, "fuse", kind)
    return min(times) / ours if times and ours else None


def share_of_copy(name: str, row: Row, kind: str = "kernel_seconds") -> float | None:
    if not (ours := seconds(row, "fuse", kind)):
        return None
    return float(row["fuse"]["bytes"] / ours / row["fuse"]["copy_speed"])


class Target(NamedTuple):
    text: str
    names: Collection[str]
    kind: str  # "kernel_seconds" or "call_seconds"
    least: float
    ratio: Callable[[str, Row, str], float | None] = lead
    in_the_mean: bool = False


TARGETS = [
    Target(
        "memory-bound workloads reach 90% of copy bandwidth",
        *(MEMORY_BOUND, "kernel_seconds", 0.9, share_of_copy),
    ),
    Target(
        "every workload's kernels run at 0.95 times the best peer's speed or more",
        *(WORKLOADS, "kernel_seconds", 0.95),
    ),
    Target(
        "the whole call of five operations on 1,000 elements is shorter than any peer's",
        *([SMALL], "call_seconds", 1),
    ),
    Target(
        "whole programs run at twice CuPy's speed, in the geometric mean",
        *(PROGRAMS, "call_seconds", 2),
        in_the_mean=True,
    ),
    Target("no whole program runs at under 0.9 times CuPy's speed", PROGRAMS, "call_seconds", 0.9),
    Target(
        "a 4096 x 4096 x 4096 bfloat16 product runs at 90% of PyTorch's speed or more",
        *(["bfloat16_matmul"], "kernel_seconds", 0.9),
    ),
    Target(
        'a captured step is no slower than under torch.compile(mode="reduce-overhead")',
        *(STEPS, "call_seconds", 1),
    ),
]


def judge(target: Target, rows: dict[str, Row]) -> Facts:
    """`met` is None unless the target was missed, or all of its rows have all of their peers."""
    ratios = {name: target.ratio(name, rows.get(name, {}), target.kind) for name in target.names}
    lacking = {}
    for name in target.names:
        needed = ("fuse", *(CASES[name].peers if target.ratio is lead else ()))
        if engines := [e for e in needed if not seconds(rows.get(name, {}), e, target.kind)]:
            lacking[name] = engines
    known = {name: ratio for name, ratio in ratios.items() if ratio}
    if target.in_the_mean:
        known = {} if lacking else {"mean": geometric_mean(known.values())}
    missed = {name: ratio for name, ratio in known.items() if ratio < target.least}
    return {
        "target": target.text,
        "met": False if missed else None if lacking else True,
        "worst": min(known.values(), default=None),
        "missed": missed,
        "not_measured": lacking,
    }
