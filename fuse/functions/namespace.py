"""The public form of each function: fuse's own behind the door of `frontend.routing`.

The functions of this package record, and call each other directly. The tables here say what the
door must know about each. Higher layers use this module as their `np`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fuse.base.primitives import MAX, MIN, SUM
from fuse.engine.costs import STORE
from fuse.frontend import conversion, mirror
from fuse.frontend.routing import Route, miniature_of, public
from fuse.functions import (
    aggregates,
    compositions,
    creation,
    elementwise,
    grids,
    manipulation,
    moments,
    products,
    queries,
    reductions,
    sorting,
    ufuncs,
    views,
)
from fuse.functions.sizes import (
    all_cached,
    blas_has_it,
    gains_little_fused,
    has_cached_factors,
    has_short_diagonal,
    is_cached_or_total,
    is_cached_tensordot,
    is_float_total,
    is_modest_outer,
    is_one_pass,
    joins_in_cache,
    of_broadcast,
    of_like,
    of_outer,
    of_range,
    of_repeat,
    of_shape,
    of_take,
    of_take_along,
    passes_in_cache,
    rolls_far,
    stops_early,
    takes_little,
)
from fuse.recording import usual_calls

# These answer any argument themselves.
_DIRECT = {"fromfunction", "mgrid", "ogrid", "r_", "c_", *queries.__all__, *sorting.__all__}
_DIRECT |= set(conversion.__all__)

_TRAITS: dict[str, dict[str, Any]] = {}


def _give(names: str, **traits: Any) -> None:
    for name in names.split():
        _TRAITS.setdefault(name, {}).update(traits)


def _einsum_rehearsal(args: Any, kwargs: Any) -> Any:
    return np.einsum(*[miniature_of(a) if hasattr(a, "strides") else a for a in args], **kwargs)


_give(" ".join(views.__all__) + " unstack as_strided sliding_window_view", views=True)
_give("real imag", views=True, writes=True)  # of another type, so not for the short cut's views
_give("copyto nan_to_num", writes=True)
_give("zeros ones empty full indices", size=of_shape(0, "shape"), ordered=True, reads=False)
_give("zeros_like ones_like empty_like full_like", size=of_like, ordered=True, reads=False)
_give(
    "eye identity tri", size=lambda args, kwargs: of_shape(0, "N")(args, kwargs) ** 2, ordered=True
)
_give("linspace logspace", size=of_shape(2, "num", 50), ordered=True)
_give("arange", size=of_range)
_give("where clip isclose allclose", size=of_broadcast)
_give("outer meshgrid", size=of_outer)
_give("outer", prefers_numpy=is_modest_outer)
_give("tile repeat", size=of_repeat)
_give("take", size=of_take, prefers_numpy=takes_little, settles=True)
_give("take_along_axis", size=of_take_along)
_give("matmul dot inner vdot matvec vecmat", prefers_numpy=blas_has_it, settles=True)
_give("matmul dot inner vdot matvec vecmat", stores_first=has_cached_factors)
_give("tensordot", prefers_numpy=is_cached_tensordot, stores_first=is_cached_tensordot)
_give("roll", usual=usual_calls.roll, plain=usual_calls.rolled)
_give("roll", prefers_numpy=rolls_far, stores_first=rolls_far)
_give("zeros empty", usual=usual_calls.filled(0))
_give("ones", usual=usual_calls.filled(1))
_give("zeros_like empty_like", usual=usual_calls.filled_like(0))
_give("ones_like", usual=usual_calls.filled_like(1))
_give("where", usual=usual_calls.where)
_give("sum", usual=usual_calls.along(SUM))
_give("max amax", usual=usual_calls.along(MAX))
_give("min amin", usual=usual_calls.along(MIN))
_give("sum prod max min amax amin ptp any all argmax argmin count_nonzero cumsum", repeats=True)
_give("mean std var norm nansum nanmean nanstd nanvar nanmax nanmin", repeats=True)
_give("trace diagonal", prefers_numpy=has_short_diagonal)
_give("diff vdot", ordered=True)
_give("einsum", rehearsal=_einsum_rehearsal, prefers_numpy=is_one_pass)
_give("sum prod max min amax amin mean norm", prefers_numpy=is_cached_or_total)
_give("sum prod max min amax amin mean norm", stores_first=gains_little_fused)
_give("std var cumsum", stores_first=is_float_total)
_give("cumsum", prefers_numpy=is_float_total)
_give("std var", prefers_numpy=lambda *call: is_float_total(*call) or all_cached(*call))
_give("array_equal average nanmax nanmin ptp vecdot vector_norm", prefers_numpy=all_cached)
_give("allclose nansum nanmean", prefers_numpy=passes_in_cache)
_give(
    "any all argmax argmin count_nonzero",
    prefers_numpy=stops_early,
)
_give(
    "append concatenate concat stack hstack vstack dstack column_stack",
    prefers_numpy=joins_in_cache,
)
_give("nonzero flatnonzero argwhere", prefers_numpy=lambda args, kwargs: True)
_give("argwhere", rehearsal=lambda args, kwargs: np.argwhere(np.ones((2, 2))))
_give("std var nanstd nanvar nanmean sinc", cost=STORE)


def route_for(name: str, ours: Callable[..., Any], theirs: Any) -> Route:
    return Route(ours, theirs, **_TRAITS.get(name, {}))


def _published() -> dict[str, Any]:
    names: dict[str, Any] = {}
    modules = (aggregates, conversion, creation, elementwise, grids, manipulation, moments)
    for module in (*modules, products, queries, reductions, sorting, views):
        for name in module.__all__:
            ours, theirs = getattr(module, name), getattr(np, name, None)
            names[name] = ours if name in _DIRECT else public(route_for(name, ours, theirs), name)
            if name in _DIRECT and callable(ours):
                ours.__module__ = "fuse"  # the name that pickles use
    return names | ufuncs.BY_NAME


NAMES = _published()
globals().update(NAMES)

for _name in ("as_strided", "sliding_window_view"):
    _theirs = getattr(np.lib.stride_tricks, _name)
    mirror.OWN[_theirs] = public(route_for(_name, getattr(views, _name), _theirs))
    mirror.OWN[_theirs].__module__ = "fuse.lib.stride_tricks"
for _name in compositions.__all__:
    mirror.OWN[getattr(np, _name)] = compositions.routed(_name)


def __getattr__(name: str) -> Any:
    raise AttributeError(f"fuse records no function {name!r}")
