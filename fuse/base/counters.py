"""Process-wide counts of the work done."""

from dataclasses import dataclass, replace


@dataclass(slots=True)
class Stats:
    """Kernels launched, compiled and loaded from disk, and calls handed to NumPy."""

    launches: int = 0
    compiles: int = 0
    disk_hits: int = 0
    fallbacks: int = 0


counters = Stats()


def stats() -> Stats:
    """Return a snapshot of the counters."""
    return replace(counters)
