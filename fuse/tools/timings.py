"""The result of `compare`, as numbers and as a table."""

from dataclasses import dataclass, field
from importlib import import_module
from math import inf
from typing import Any

import numpy as np

from fuse.tools.tables import Report, Table, amount, duration, number

FUSED, UNFUSED, NUMPY = "fused", "unfused", "NumPy"


@dataclass
class Timing:
    """One way of running the function, at one size. Times are seconds for one call."""

    variant: str
    size: int
    samples: list[float] = field(default_factory=list, repr=False)
    compile_seconds: float = 0.0  # in the first call, which is not a sample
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
        """The row for "fused", "unfused" or "NumPy", at the last size unless one is given."""
        size = self.sizes[-1] if size is None else size
        for row in self.rows:
            if row.variant.lower() == variant.lower() and row.size == size:
                return row
        raise KeyError(
            f"no timing of {variant!r} at size {size}: there are {FUSED!r}, {UNFUSED!r} and "
            f"{NUMPY!r}, at sizes {self.sizes}"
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
            header = ["size", FUSED, UNFUSED, NUMPY, "vs unfused", "vs NumPy", "fused GB/s"]
            return Table(header, [self._sweep_row(size) for size in self.sizes], labels=0)
        header = ["", "median", "spread", "vs NumPy", "launches", "moved", "GB/s", "compile"]
        return Table(header, [self._row(row) for row in self.rows])

    def _row(self, row: Timing) -> list[str]:
        ratio = self.timing(NUMPY).median / row.median
        cells = [row.variant, duration(row.median), _spread(row), f"{number(ratio)}x"]
        if row.variant == NUMPY:
            return cells + [""] * 4
        cells += [f"{row.launches:,}", amount(row.bytes_moved), number(row.gb_per_second)]
        return [*cells, duration(row.compile_seconds) if row.compile_seconds else "cached"]

    def _sweep_row(self, size: int) -> list[str]:
        rows = [self.timing(variant, size) for variant in (FUSED, UNFUSED, NUMPY)]
        return [
            f"{size:,}",
            *(f"{duration(row.median)} {_spread(row):>4}" for row in rows),
            *(f"{number(self.speedup(over, size))}x" for over in (UNFUSED, NUMPY)),
            number(rows[0].gb_per_second),
        ]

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
        notes = [self.verdict()]
        title = f"{self.name} on {self.device}: {self.hardware}"
        if len(self.sizes) > 1:
            if spent := sum(row.compile_seconds for row in self.rows):
                notes.append(f"Compiling took {duration(spent)}, and is not in the times.")
        else:
            title = f"{self.name}, size {self.sizes[0]:,}, on {self.device}: {self.hardware}"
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
