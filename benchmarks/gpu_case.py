"""What one row of the GPU benchmark is made of, and the ways to check its result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from cpu import agrees

Function = Callable[..., Any]


@dataclass(frozen=True)
class Case:
    """`function(xp, *inputs)` is NumPy code, which each engine runs with its own `xp`.

    `make(rng, scale)` gives the inputs. The arrays among them are put on the device beforehand.
    """

    make: Callable[[np.random.Generator, float], Sequence[Any]]
    function: Function
    peers: tuple[str, ...]  # engines; the row counts towards a target only if all were timed
    optional: tuple[str, ...] = ()  # peers that cannot run every such row
    ours: tuple[str, ...] = ("fuse",)
    # In place of `function`, for a library ("numpy", "fuse", "cupy", "torch") or for one engine.
    forms: Mapping[str, Function] = field(default_factory=dict)
    agrees: Callable[[Any, Any], bool] = agrees  # each result, and NumPy's
    checked_scale: float = float("inf")  # the largest at which NumPy ends soon enough
    times_kernels: bool = True  # by device events, which needs a call that never waits

    @property
    def engines(self) -> tuple[str, ...]:
        return (*self.ours, *self.peers, *self.optional)

    def form(self, *names: str) -> Function:
        return next((self.forms[name] for name in names if name in self.forms), self.function)


def within(tolerance: float) -> Callable[[Any, Any], bool]:
    """No element is further from NumPy's than this share of NumPy's largest."""

    def check(got: Any, want: Any) -> bool:
        if got.shape != want.shape:
            return False
        got, want = (a if a.dtype.kind in "fc" else a.astype(np.float64) for a in (got, want))
        return bool(np.all(abs(got - want) <= tolerance * float(abs(want).max(initial=0))))

    return check


def alike(got: Any, want: Any) -> bool:
    """For random draws, whose streams differ: an estimate to 5%, or a sample by its moments."""
    if got.shape != want.shape or got.dtype != want.dtype:
        return False
    if not want.ndim:
        return bool(abs(got - want) <= 0.05 * abs(want))
    ours, theirs = ([a.mean(dtype="f8"), a.std(dtype="f8")] for a in (got, want))
    return bool(np.allclose(ours, theirs, rtol=0, atol=8 * theirs[1] / want.size**0.5))


def leaves(value: Any) -> list[Any]:
    """The arrays and numbers in a result."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in leaves(item)]
    return [value]
