"""Choosing a routine. All of this is pure: it reads no device and allocates nothing."""

from collections.abc import Iterator

from ..common.planning import Refusal
from .blas import library
from .elementwise import elements, packs, tiles
from .plan import Plan, Routine, Task
from .products import product_elements, product_fragments, product_tiles, split_product
from .rows import (
    columns,
    lies_across,
    long_rows,
    resident_rows,
    rows,
    split_columns,
    split_rows,
)
from .scatters import atomic_scatter, fixed_sums, hashed_sums, ordered_scatter


def routines(task: Task) -> list[Routine]:
    """The routines of a task's family, likeliest to be fastest first."""
    if task.code.combine:
        return [ordered_scatter, hashed_sums, fixed_sums, atomic_scatter]
    if task.code.family == "elementwise":
        return [tiles, packs, elements]
    if task.code.family == "product":
        # The last has not been timed on a card, so it has to win in the autotuner to be used.
        return [split_product, product_tiles, product_elements, product_fragments]
    along: list[Routine] = [resident_rows, split_rows, long_rows, rows]
    if task.code.splittable or task.count * task.block >= task.hardware.threads:
        along = [resident_rows, split_rows, rows, long_rows]
    across: list[Routine] = [split_columns, columns]
    return across + along if lies_across(task) else along + across


def attempt(routine: Routine, task: Task) -> Plan | Refusal:
    """A routine's plan, if it has one that is within the device's limits."""
    plan = routine(task)
    if isinstance(plan, Plan) and plan.shared_bytes > task.hardware.shared_bytes:
        return Refusal(f"a block needs {plan.shared_bytes} bytes of shared memory")
    return plan


def accepted(task: Task) -> Iterator[tuple[str, Plan]]:
    """The name and plan of each routine that accepts, in order of preference."""
    for routine in routines(task):
        if isinstance(plan := attempt(routine, task), Plan):
            yield routine.__name__, plan


def choose(task: Task) -> tuple[str, Plan]:
    return next(accepted(task))


def describe(task: Task) -> dict[str, object]:
    """What `choose` decides, for people to read."""
    name, plan = choose(task)
    settings: dict[str, object] = {"routine": name, **plan.blueprint.choices()}
    settings["grid"] = [launch.blocks for launch in plan.launches]
    if task.problem.reduced:
        settings |= {"group": plan.launches[0].group, "pieces": plan.pieces}
    if not isinstance(library(task), Refusal):
        settings["routine"] = f"library where installed, else {name}"
    return settings
