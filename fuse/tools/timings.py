"""The result of `compare`, as numbers and as a table."""

from dataclasses import dataclass, field
from importlib import import_module
from math import inf
from typing import Any

import numpy as np

from fuse.tools.tables import Report, Table, amount, duration, number

FUSED, FORCED, UNFUSED, NUMPY = VARIANTS = "fused", "forced kernel", "unfused", "NumPy"


@dataclass
class Timing:
    """One way of running the function, at one size. Times are seconds for one call."""

    variant: str
    size: int
    samples: list[float] = field(default_factory=list, repr=False)
    path: str = ""  # how the samples ran: "compiled", "plain", "at once" and so on
    first_seconds: float = 0.0  # the first call, which is not a sample
    first_path: str = ""
    compile_seconds: float = 0.0  # of the first call
    launches: int = 0
    bytes_moved: int = 0
    error: float = 0.0  # the largest difference from NumPy; see `comparison.difference`
    agrees: bool = True

    @property
    def median(self) -> float:
        return float(np.median(self.samples))

    @property
    def quartiles(self) -> tuple[float, float]:
        low, high = np.percentile(self.samples, [25, 75])
        return float(low), float(high)

    @property
    def gb_per_second(self) -> float:
        return self.bytes_moved / self.median / 1e9


@dataclass(repr=False)
class Comparison(Report):
    """The result of `compare`. `rows` has a Timing for each size and variant."""

    name: str
    device: str
    hardware: str
    rows: list[Timing]
    replayed: bool  # the NumPy row is the recorded graph, run through NumPy

    @property
    def agrees(self) -> bool:
        """Whether every result matched NumPy's."""
        return all(row.agrees for row in self.rows)

    @property
    def sizes(self) -> list[int]:
        return list(dict.fromkeys(row.size for row in self.rows))

    def timing(self, variant: str, size: int | None = None) -> Timing:
        """The row for one of `VARIANTS`, at the last size unless one is given."""
        size = self.sizes[-1] if size is None else size
        for row in self.rows:
            if row.variant.lower() == variant.lower() and row.size == size:
                return row
        raise KeyError(
            f"no timing of {variant!r} at size {size}: there are {VARIANTS}, at sizes {self.sizes}"
        )

    def speedup(self, over: str = NUMPY, size: int | None = None) -> float:
        """How many times as fast as NumPy, or as "unfused", the fused version is."""
        return self.timing(over, size).median / self.timing(FUSED, size).median

    def plot(self, ax: Any = None) -> Any:
        """Draw bars, or for a sweep throughput against size. Returns matplotlib's Axes."""
        notebook_extra("matplotlib", "plot")
        from fuse.tools.charts import plot

        return plot(self, ax)

    def table(self) -> Table:
        if len(self.sizes) > 1:
            header = ["size", "path", FUSED, "first call", NUMPY, "vs NumPy", FORCED, UNFUSED]
            return Table(header, [self._sweep_row(size) for size in self.sizes], labels=2)
        header = ["", "path", "median", "spread", "vs NumPy", "launches", "moved", "GB/s"]
        header += ["first call", "compile"]
        return Table(header, [self._row(row) for row in self.rows], labels=2)

    def _row(self, row: Timing) -> list[str]:
        ratio = self.timing(NUMPY).median / row.median
        cells = [row.variant, row.path, duration(row.median), _spread(row), f"{number(ratio)}x"]
        traffic = [f"{row.launches:,}", amount(row.bytes_moved), number(row.gb_per_second)]
        cells += traffic if row.launches else [""] * 3
        compiling = duration(row.compile_seconds) if row.compile_seconds else ""
        return [*cells, duration(row.first_seconds), compiling]

    def _sweep_row(self, size: int) -> list[str]:
        rows = [self.timing(variant, size) for variant in VARIANTS]
        fused, forced, unfused, numpy = (f"{duration(r.median)} {_spread(r):>4}" for r in rows)
        first, ratio = duration(rows[0].first_seconds), f"{number(self.speedup(NUMPY, size))}x"
        return [f"{size:,}", rows[0].path, fused, first, numpy, ratio, forced, unfused]

    def verdict(self) -> str:
        worst = max(self.rows, key=lambda row: (not row.agrees, row.error))
        if not worst.agrees:
            how = f"by {worst.error:.1e} (relative)"
            how = how if worst.error < inf else "in shape, or in its NaNs and infinities"
            where = f"at size {worst.size:,}"
            return f"RESULTS DISAGREE: {worst.variant} differs from NumPy {how} {where}."
        if not worst.error:
            return "The results equal NumPy's exactly."
        return f"The results agree with NumPy's, to a relative difference of {worst.error:.1e}."

    def _parts(self) -> list[str | Table]:
        notes = [
            self.verdict(),
            f'"{FUSED}" is what a program gets. "{FORCED}" and "{UNFUSED}" compile at any size.',
        ]
        title = f"{self.name} on {self.device}: {self.hardware}"
        if len(self.sizes) > 1:
            if spent := sum(row.compile_seconds for row in self.rows):
                notes.append(f"Compiling took {duration(spent)}, and is not in the medians.")
        else:
            title = f"{self.name}, size {self.sizes[0]:,}, on {self.device}: {self.hardware}"
        fused = self.timing(FUSED, self.sizes[0])
        if fused.first_path != fused.path:
            notes.append(f"The path of the first call was: {fused.first_path}.")
        if self.replayed:
            notes.append("The function calls fuse, so NumPy ran the operations that it recorded.")
        return [title, self.table(), "\n".join(notes)]


def _spread(row: Timing) -> str:
    low, high = row.quartiles
    return f"±{(high - low) / 2 / row.median:.0%}"


def notebook_extra(package: str, feature: str) -> Any:
    try:
        return import_module(package)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{feature} needs {package}: pip install {package}", name=package
        ) from error
