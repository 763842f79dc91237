"""The usual calls of some of NumPy's functions, recorded for large arrays instead of falling back.

Each takes NumPy's arguments, and returns None for a call that NumPy should answer after all.
"""

from functools import wraps
from typing import Any

import numpy as np

from fuse.base.elements import BOOL, FLOAT32, FLOAT64, INT64
from fuse.base.nesting import found
from fuse.base.ops import COSTLY
from fuse.frontend.arrays import Array
from fuse.frontend.conversion import as_array, together
from fuse.frontend.routing import Route, public
from fuse.functions import correlation, lookups
from fuse.functions.counting import bincount, histogram
from fuse.functions.creation import zeros_like
from fuse.functions.elementwise import where
from fuse.functions.manipulation import concatenate, diff, pad, stack
from fuse.functions.sizes import has_few, has_few_taps, passes_in_cache
from fuse.functions.views import flip, swapaxes

__all__ = [
    "bincount",
    "convolve",
    "correlate",
    "cross",
    "digitize",
    "gradient",
    "histogram",
    "interp",
    "isin",
    "kron",
    "polyval",
    "rot90",
    "searchsorted",
    "select",
    "trapezoid",
]

LEAST_SIZE = 1 << 14
MAX_CHOICES = 16  # each is computed for every element
MAX_TAPS = 32
MAX_TABLE = 1 << 12  # entries that a search keeps in the cache
MAX_KNOTS = 1 << 8  # NumPy's `interp` is quick on sorted points, however many knots it has
_NUMBERS = (int, float, np.integer, np.floating)
_FLOATS = (FLOAT32, FLOAT64)


# The forms that take a table or a filter of any length. A GPU uses them at every size.
_GENERAL: dict[str, Any] = {
    **{name: getattr(lookups, name) for name in ("digitize", "interp", "isin", "searchsorted")},
    **{name: getattr(correlation, name) for name in ("convolve", "correlate")},
    "bincount": bincount,
    "histogram": histogram,
}
_TRAITS: dict[str, dict[str, Any]] = {
    "bincount": {"settles": True, "prefers_numpy": lambda args, kwargs: True},
    "histogram": {"settles": True},
    "searchsorted": {"prefers_numpy": has_few(1)},
    "digitize": {"prefers_numpy": has_few(0)},
    "interp": {"prefers_numpy": has_few(0)},
    "convolve": {"prefers_numpy": has_few_taps},
    "correlate": {"prefers_numpy": has_few_taps},
    "gradient": {"prefers_numpy": passes_in_cache},
    "rot90": {"views": True},
}
_DIFFERENTIABLE = ("bincount", "convolve", "correlate", "histogram")


def routed(name: str) -> Any:
    """The public function, which has NumPy's signature."""
    theirs = getattr(np, name)

    @wraps(theirs)
    def ours(*args: Any, **kwargs: Any) -> Any:
        for form in _forms(name, found((args, kwargs), Array)):
            try:
                if (result := form(*args, **kwargs)) is not None:
                    return result
            except (ValueError, OverflowError):
                break
        return NotImplemented

    return public(Route(ours, theirs, cost=COSTLY, **_TRAITS.get(name, {})))


def _forms(name: str, arrays: list[Array]) -> list[Any]:
    """The ways to record a call, best first."""
    traced = any([array._is_traced for array in arrays])
    large = max([array.size for array in arrays], default=0) >= LEAST_SIZE and not traced
    own, general = globals().get(name), _GENERAL.get(name)
    if general and any([array.device != "cpu" for array in arrays]):
        if traced and name == "interp":
            return []
        # A few taps from the host are written out, which fuses with more.
        written_out = large and len(arrays) == 1 and name in ("convolve", "correlate")
        return [own, general] if written_out else [general]
    if traced and name in _DIFFERENTIABLE:
        return [general]
    return [own] if large else []


def _short(values: Any, most: int, kinds: str = "iuf") -> Any:
    """A few numbers as a NumPy vector, or None."""
    if np.ndim(values) != 1 or not 0 < len(values) <= most:
        return None
    host = np.array(values)
    return host if host.dtype.kind in kinds else None


def _along(a: Array, axis: int, start: Any, stop: Any) -> Any:
    return a[(slice(None),) * axis + (slice(start, stop),)]


def gradient(f: Any, *spacings: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = as_array(f)
    axes = np.lib.array_utils.normalize_axis_tuple(range(f.ndim) if axis is None else axis, f.ndim)
    spacings = (spacings or (1.0,)) * (1 if len(spacings) > 1 else len(axes))
    uniform = len(spacings) == len(axes) and all(isinstance(h, _NUMBERS) for h in spacings)
    f = f.astype(FLOAT64) if f.dtype.kind in "iu" else f
    if not uniform or edge_order != 1 or f.dtype not in _FLOATS or min(f.shape) < 3:
        return None
    slopes = []
    for k, h in zip(axes, spacings):
        parts = [
            (_along(f, k, 1, 2) - _along(f, k, 0, 1)) / h,
            (_along(f, k, 2, None) - _along(f, k, None, -2)) / (2.0 * h),
            (_along(f, k, -1, None) - _along(f, k, -2, -1)) / h,
        ]
        slopes.append(concatenate([part.astype(f.dtype, copy=False) for part in parts], k))
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y, *given = together([y] if x is None else [y, x])
    axis = np.lib.array_utils.normalize_axis_index(axis, y.ndim)
    if given and given[0].ndim == 1:
        dx = diff(given[0]).reshape((-1,) + (1,) * (y.ndim - axis - 1))
    elif given and given[0].ndim == y.ndim:
        dx = diff(given[0], axis=axis)
    elif given or not isinstance(dx, _NUMBERS):
        return None
    return (dx * (_along(y, axis, 1, None) + _along(y, axis, None, -1)) / 2.0).sum(axis)


def polyval(p: Any, x: Any) -> Any:
    coefficients = _short(p, MAX_TAPS, "iufc")
    if coefficients is None or not isinstance(x, Array):
        return None
    y = zeros_like(x)
    for coefficient in coefficients:
        y = y * x + coefficient
    return y


def cross(a: Any, b: Any) -> Any:
    a, b = together([a, b])
    if a.shape[-1:] != (3,) or b.shape[-1:] != (3,):
        return None
    pairs = ((1, 2), (2, 0), (0, 1))
    return stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in pairs], -1)


def kron(a: Any, b: Any) -> Any:
    a, b = together([a, b])
    if a.ndim != b.ndim:
        return None
    blocks = a[(slice(None), None) * a.ndim] * b[(None, slice(None)) * b.ndim]
    return blocks.reshape([m * n for m, n in zip(a.shape, b.shape)])


def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    first, second = np.lib.array_utils.normalize_axis_tuple(axes, np.ndim(m))
    if k not in range(-4, 5):
        return None
    turned = flip(m, [(), (second,), (first, second), (first,)][k % 4])
    return swapaxes(turned, first, second) if k % 2 else turned


def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    taps = _short(v, MAX_TAPS)
    if taps is None or not isinstance(a, Array) or a.ndim != 1:
        return None
    dtype, count = np.result_type(a.dtype, taps.dtype), len(taps)
    widths = correlation.overhangs(count)
    # An infinite tap would make a NaN of the padding.
    if dtype not in _FLOATS or mode not in widths or not np.isfinite(taps).all():
        return None
    a = pad(a.astype(dtype, copy=False), widths[mode])
    length = len(a) - count + 1
    terms = [a[k : k + length] * tap for k, tap in enumerate(taps.astype(dtype))]
    while len(terms) > 1:  # in pairs, for accuracy
        terms = [x + y for x, y in zip(terms[::2], terms[1::2])] + terms[len(terms) // 2 * 2 :]
    return terms[0] + 0


def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = (v, a) if np.size(v) > np.size(a) else (a, v)
    taps = _short(v, MAX_TAPS)
    return None if taps is None else correlate(a, taps[::-1], mode)


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if not 0 < len(condlist) == len(choicelist) <= MAX_CHOICES:
        return None
    given = [*choicelist, default]
    arrays = together([*condlist, *given])
    conditions, choices = arrays[: len(condlist)], arrays[len(condlist) :]
    if any(condition.dtype != BOOL for condition in conditions):
        return None
    weak = (int, float, complex)
    dtype = np.result_type(*(v if type(v) in weak else c.dtype for v, c in zip(given, choices)))
    *choices, result = (choice.astype(dtype, copy=False) for choice in choices)
    for condition, choice in zip(conditions[::-1], choices[::-1]):
        result = where(condition, choice, result)
    return result


def isin(element: Any, test_elements: Any) -> Any:
    wanted = _short(test_elements, MAX_CHOICES)
    if wanted is None or not isinstance(element, Array):
        return None
    matches = element == wanted[0]
    for value in wanted[1:]:
        matches |= element == value
    return matches


def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    edges = _short(a, MAX_TABLE)
    if edges is None or not isinstance(v, Array) or v.dtype.kind not in "iuf":
        return None
    dtype = np.result_type(edges.dtype, v.dtype)
    edges, v = edges.astype(dtype), v.astype(dtype, copy=False)
    if side not in ("left", "right") or not (edges[:-1] <= edges[1:]).all() or edges[0] != edges[0]:
        return None

    def is_past(edge: Any) -> Any:  # a NaN is past every edge
        return ~(v <= edge) if side == "left" else ~(v < edge)

    place: Any = zeros_like(v, INT64)
    if len(edges) <= MAX_CHOICES:
        return sum(map(is_past, edges), place)
    table = as_array(np.concatenate([edges[:1], edges]), device=v.device)
    for bit in reversed(range(len(edges).bit_length())):
        probe = np.minimum(place + (1 << bit), len(edges))
        place = where(is_past(lookups.look_up(table, probe)), probe, place)
    return place


def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    return searchsorted(bins, x, "left" if right else "right")


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    knots, values = _short(xp, MAX_KNOTS), _short(fp, MAX_KNOTS)
    if knots is None or values is None or not isinstance(x, Array) or x.dtype.kind not in "iuf":
        return None
    x, knots, values = x.astype(FLOAT64), knots.astype(FLOAT64), values.astype(FLOAT64)
    if not 1 < len(knots) == len(values):
        return None
    with np.errstate(all="ignore"):
        gaps = np.diff(knots)
        slopes = np.append(np.diff(values) / gaps, 0)
    if not (np.isfinite(slopes).all() and np.isfinite(gaps).all() and (gaps > 0).all()):
        return None
    at = searchsorted(knots[1:], x, "right")
    slope, knot, value = (
        lookups.look_up(as_array(t, device=x.device), at) for t in (slopes, knots, values)
    )
    y = where(x == knot, value, slope * (x - knot) + value)
    y = where(x < knots[0], values[0] if left is None else float(left), y)
    return where(x > knots[-1], values[-1] if right is None else float(right), y)
