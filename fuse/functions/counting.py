"""`bincount` and `histogram`, each one scatter-reduce with what computes its bins and weights.

Each takes NumPy's arguments, and returns None for a call that NumPy should answer after all.
"""

import operator
from typing import Any

import numpy as np

from fuse.base.elements import BOOL, FLOAT32, FLOAT64, INT64, category
from fuse.base.nesting import found
from fuse.base.primitives import Fault
from fuse.engine.paths import numpy_may_help
from fuse.frontend.arrays import Array
from fuse.frontend.conversion import as_array, together
from fuse.functions.creation import arange
from fuse.functions.elementwise import clip, where
from fuse.functions.lookups import look_up, places, unless
from fuse.functions.manipulation import stack
from fuse.functions.updating import WORTH_FUSING, has_loops
from fuse.recording import recorder, scatters
from fuse.recording.evaluation import evaluate
from fuse.recording.ranges import range_of

FALLING = Fault(ValueError, "`bins` must increase monotonically, when an array")
NO_RANGE = Fault(
    ValueError, "the histogram's range is not finite, is reversed, or is too narrow for its bins"
)
WORTH_BINNING = 1 << 18  # elements, from which a kernel beats NumPy's `histogram`
BLOCK = 1 << 16  # elements that NumPy's `histogram` takes at a time
EXACT_INTEGERS = 2**53  # in a float64


def _extremes(x: Array) -> tuple[int, int]:
    """The least and the greatest of some integers, which are kept. A GPU is waited for once."""
    both = stack([x.min(), x.max()])
    evaluate(x, both)
    low, high = both.tolist()
    return int(low), int(high)


def _totals(at: Array, weights: Array | None, size: int, wanted: Any = None) -> Any:
    """The sum of the weights, or the count, in each bin."""
    values = np.int64(1) if weights is None else weights._read()
    mask = np.True_ if wanted is None else wanted._read()
    return Array._new(scatters.sums(recorder.convert(at._read(), INT64), values, size, mask))


def _are_traced(weights: list[Array]) -> bool:
    return any(each._is_traced for each in weights)


def _has_loops(*arrays: Array) -> bool:
    return has_loops(FLOAT64, BOOL, *(array.dtype for array in arrays))


def _is_pending(array: Array) -> bool:
    return array._cell is not None and array._cell.is_pending()


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    x, *given = together([x] if weights is None else [x, weights])
    size = operator.index(minlength)
    if x.ndim != 1 or size < 0 or not np.can_cast(x.dtype, INT64) or not x.size:
        return None
    if any(each.shape != x.shape or not np.can_cast(each.dtype, FLOAT64) for each in given):
        return None
    # NumPy's loop gives the same bits, and is beaten only by fusing.
    has_choice = numpy_may_help(x._device) and not _are_traced(given)
    if has_choice and not (x.size >= WORTH_FUSING and _has_loops(x, *given)):
        return None
    # The length depends on the values, unless they can be shown to fit.
    low, high = range_of(x._read()) if size else (-1, 0)
    if low < 0 or high >= size:
        if has_choice and not any(map(_is_pending, given)):
            return None
        low, high = _extremes(x)
    if low < 0:
        return None
    return _totals(x, given[0].astype(FLOAT64) if given else None, max(size, high + 1))


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    if isinstance(bins, str) or np.ndim(bins) > 1:
        return None
    beside = found((bins, range), Array)
    a, *given = together([a, *([] if weights is None else [weights]), *beside])
    given = given[: weights is not None]
    if a.dtype.kind not in "iuf" or not a.size:
        return None
    if any(each.shape != a.shape or category(each.dtype) not in "iuf" for each in given):
        return None
    on_cpu, as_numpy = a.device == "cpu", a.device == "cpu" and not _are_traced(given)
    has_choice = numpy_may_help(a._device) and as_numpy
    if has_choice and not (a.size >= WORTH_BINNING and _has_loops(a, *given)):
        return None
    if np.ndim(bins):
        binned = None if on_cpu else _by_edges(a, bins)  # NumPy sorts blocks, which is as quick
    else:
        binned = _evenly(a, operator.index(bins), range)
    if binned is None:
        return None
    at, edges, a = binned
    size, inside = len(edges) - 1, (a >= edges[0]) & (a <= edges[-1])
    if as_numpy and given and size > BLOCK:
        return None
    counts: Any
    if as_numpy and given:
        counts = _totals_by_block(at, given[0], size, inside)
    else:
        counts = _totals(at, given[0] if given else None, size, inside)
        counts = np.asarray(counts) if as_numpy else counts  # the rest is too little for a kernel
    if density:
        counts = counts / np.diff(edges).astype(FLOAT64) / counts.sum()
    return as_array(counts, device=a.device), as_array(edges, device=a.device)


def _totals_by_block(at: Array, weights: Array, size: int, wanted: Array) -> Any:
    """NumPy's bits: it rounds each block's totals to the type of the weights, and adds those."""
    block = arange(at.size, device="cpu").reshape(at.shape) // BLOCK
    blocks = -(-at.size // BLOCK)
    totals = _totals(block * size + at, weights.astype(FLOAT64), blocks * size, wanted)
    rounded = np.asarray(totals).reshape(blocks, size).astype(weights.dtype)
    return np.add.accumulate(rounded, 0, weights.dtype)[-1]


def _by_edges(a: Array, bins: Any) -> tuple[Any, Any, Any] | None:
    """Each element's bin if it has one, the edges, and the elements as they are compared."""
    edges = together([a, bins])[1]
    if edges.size < 2 or edges.dtype.kind not in "iuf":
        return None
    known = edges if found(bins, Array) else np.asarray(bins)
    edges = unless((known[:-1] > known[1:]).any(), FALLING, edges)
    return places(edges[1:-1], a, True), edges, a


def _evenly(a: Array, bins: int, range: Any) -> tuple[Any, Any, Any] | None:
    """Likewise for bins of one width."""
    if bins < 1:
        return None
    if a.device == "cpu" or not (range is None or found(range, Array)):
        edges: Any = np.histogram_bin_edges(
            a._peek() if range is None else np.zeros(1, a.dtype), bins, range
        )
        if a.dtype.kind != "f" and abs(edges).max() >= EXACT_INTEGERS:
            return None
        low, high = float(edges[0]), float(edges[-1])
        # Then an estimate is at most one bin out.
        is_coarse = 64 * float(np.spacing(abs(edges).max())) < (high - low) / bins < 1e300 / bins
        table = as_array(edges, device=a.device)
    else:
        table = edges = _edges_on_gpu(a, bins, *((a.min(), a.max()) if range is None else range))
        is_coarse = edges.dtype in (FLOAT32, FLOAT64)  # unchecked, but NumPy assumes it too
    a = a.astype(edges.dtype, copy=False)
    if not is_coarse:
        return None if a.device == "cpu" else (places(table[1:-1], a, True), edges, a)
    wide: Any = a if a.dtype == FLOAT32 and bins <= 1 << 16 else a.astype(FLOAT64, copy=False)
    first, last = (edges[end].astype(wide.dtype) for end in (0, -1))
    estimate = (wide / 2 - first / 2) / (last / 2 - first / 2) * bins  # halves cannot overflow
    at = np.fmin(np.fmax(estimate, 0), bins - 1).astype(INT64)
    at = at - (a < look_up(table, at)) + (a >= look_up(table, at + 1))
    return clip(at, 0, bins - 1), edges, a


def _edges_on_gpu(a: Array, bins: int, low: Any, high: Any) -> Any:
    """NumPy's `linspace`, bit for bit, with the checks that `histogram` makes of it."""
    ends = [getattr(end, "dtype", end) for end in (low, high)]
    work, dtype = np.result_type(*ends, 1.0), np.result_type(*ends, a.dtype, 1.0)
    low, high = (as_array(end, work, device=a.device) for end in (low, high))
    margin = (low == high).astype(work) / 2
    low, high = low - margin, high + margin
    steps = arange(bins + 1, device=a.device)
    edges = where(steps == bins, high, steps.astype(work) * ((high - low) / bins) + low)
    edges = edges.astype(dtype, copy=False)
    return unless(~(edges[:-1] < edges[1:]).all(), NO_RANGE, edges)
