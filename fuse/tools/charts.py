"""Charts of a comparison."""

from typing import TYPE_CHECKING, Any

from matplotlib import pyplot
from matplotlib.ticker import EngFormatter, NullFormatter

from fuse.tools.tables import duration, number

if TYPE_CHECKING:
    from fuse.tools.timings import Comparison

COLOURS = {"fused": "#1f77d0", "forced kernel": "#8fc0ee", "unfused": "#e8890c", "NumPy": "#7a8290"}


def plot(comparison: "Comparison", ax: Any) -> Any:
    sweep = len(comparison.sizes) > 1
    if ax is None:
        _, ax = pyplot.subplots(figsize=(7.5, 4 if sweep else 2.8), layout="constrained")
    (_lines if sweep else _bars)(comparison, ax)
    ax.spines[["top", "right"]].set_visible(False)
    size = "" if sweep else f", size {comparison.sizes[0]:,}"
    ax.set_title(comparison.name + size, loc="left", weight="bold", pad=20, parse_math=False)
    ax.annotate(
        f"{comparison.device}: {comparison.hardware}",
        (0, 1),
        (0, 6),
        xycoords="axes fraction",
        textcoords="offset points",
        size="small",
        alpha=0.7,
        parse_math=False,
    )
    return ax


def _bars(comparison: "Comparison", ax: Any) -> None:
    baseline = comparison.timing("NumPy").median
    for variant, colour in COLOURS.items():
        row = comparison.timing(variant)
        low, high = row.quartiles
        spread = [[(row.median - low) * 1e3], [(high - row.median) * 1e3]]
        bars = ax.barh(variant, row.median * 1e3, 0.65, xerr=spread, color=colour)
        ratio = "" if variant == "NumPy" else f", {number(baseline / row.median)}x NumPy's speed"
        ax.bar_label(bars, [duration(row.median) + ratio], padding=6)
    ax.invert_yaxis()
    ax.margins(x=0.45)
    ax.set_xlabel("milliseconds per call (shorter is faster)")


def _lines(comparison: "Comparison", ax: Any) -> None:
    sizes = sorted(comparison.sizes)
    for variant, colour in COLOURS.items():
        rows = [comparison.timing(variant, size) for size in sizes]
        style = "--" if variant == "forced kernel" else "o-"
        ax.plot(sizes, [r.size / r.median for r in rows], style, color=colour, ms=4, label=variant)
        fast, slow = ([r.size / r.quartiles[side] for r in rows] for side in (0, 1))
        ax.fill_between(sizes, slow, fast, color=colour, alpha=0.15, linewidth=0)
    ax.set(xscale="log", yscale="log", xlabel="size", ylabel="size per second (higher is faster)")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(EngFormatter(sep=""))
        axis.set_minor_formatter(NullFormatter())
    ax.grid(alpha=0.25)
    ax.legend(frameon=False)
