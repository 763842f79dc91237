"""Process-wide counts of the work done."""

from dataclasses import dataclass, replace


@dataclass(slots=True)
class Stats:
    """Kernels launched, compiled and loaded from disk, and calls handed to NumPy.

    Then copies to and from a GPU, and the times that the host waited for one. A download is also
    one wait.
    """

    launches: int = 0
    compiles: int = 0
    disk_hits: int = 0
    fallbacks: int = 0
    uploads: int = 0
    downloads: int = 0
    waits: int = 0


counters = Stats()


def stats() -> Stats:
    """Return a snapshot of the counters."""
    return replace(counters)
