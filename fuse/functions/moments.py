"""Means, spreads and the reductions that skip NaNs, built from the plain reductions."""

from math import prod
from typing import Any

import numpy as np

from fuse.base.elements import FLOAT32, FLOAT64, INT64, DType, category, checked, real_of, widened
from fuse.base.primitives import ARGMAX, ARGMIN, IMAG, MIN, REAL, SUM, Fault, Reducer
from fuse.frontend.arrays import Array
from fuse.frontend.conversion import as_array
from fuse.functions import reductions
from fuse.functions.reductions import UFUNC_REDUCTIONS, axes_of, finish, mask_for, position, reduce
from fuse.ir.graph import Node
from fuse.recording import recorder

__all__ = [
    "mean",
    "nanargmax",
    "nanargmin",
    "nancumprod",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanprod",
    "nanstd",
    "nansum",
    "nanvar",
    "std",
    "var",
]

ALL_NAN = Fault(ValueError, "All-NaN slice encountered")


class _Sample:
    """The elements that a statistic covers, and how many there are in each row."""

    def __init__(self, a: Any, axis: Any, dtype: Any, where: Any, skip_nan: bool) -> None:
        self.node = node = as_array(a)._read()
        self.axes = axes_of(axis, len(node.shape))
        default = FLOAT64 if node.dtype.kind in "biu" else node.dtype
        self.dtype = checked(default if dtype is None else dtype)
        if category(self.dtype) not in "fc":
            raise TypeError(f"a mean or a spread in {self.dtype} is left to NumPy")
        self.work = widened(self.dtype)
        mask = None if where is True else mask_for(where, node)
        if skip_nan and category(node.dtype) in "fc":
            present = recorder.step("equal", node, node)
            mask = recorder.step("logical_and", mask, present) if mask else present
        self.where = Array._new(mask) if mask else True
        self.count: Any = prod(node.shape[axis] for axis in self.axes)
        if mask:
            self.count = reduce(SUM, mask, self.axes, INT64)

    def average(self, values: Node, dtype: DType, ddof: float = 0) -> Node:
        total = recorder.inner(reduce(SUM, values, self.axes, dtype, where=self.where))
        if type(self.count) is Node:
            count = recorder.step("subtract", self.count, ddof) if ddof else self.count
            count = recorder.step("maximum", count, 0)
        else:
            # As in NumPy, the quotient is rounded from float64. Where float32 holds the count
            # that is the float32 quotient, which is cheaper.
            number = max(self.count - float(ddof), 0)
            exact = dtype == FLOAT32 and number == int(number) and number <= 2**24
            count = recorder.constant(number, FLOAT32 if exact else FLOAT64, total.device)
        return recorder.cast(recorder.call("divide", total, count), dtype)

    def mean(self) -> Node:
        return self.average(self.node, self.work)

    def variance(self, ddof: float, correction: float | None, mean: Any) -> Node:
        if correction is not None and ddof != 0:
            raise ValueError("ddof and correction can't be provided simultaneously.")
        centre = (
            self.mean() if mean is None else as_array(mean, device=self.node.device.name)._read()
        )
        gap = recorder.step("subtract", self.node, centre)
        if isinstance(self.where, Array):  # or a NaN that is left out would spoil the gradient
            gap = recorder.inner(recorder.where(self.where._read(), gap, 0))
        parts = [gap]
        if gap.dtype.kind == "c":
            parts = [recorder.elementwise(op, (gap,), real_of(gap.dtype)) for op in (REAL, IMAG)]
        squares = [recorder.step("square", recorder.inner(part)) for part in parts]
        total = recorder.step("add", *squares) if len(squares) == 2 else squares[0]
        return self.average(total, real_of(self.work), ddof if correction is None else correction)


def _mean(skip_nan: bool, name: str, doc: str) -> Any:
    def function(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> Any:
        sample = _Sample(a, axis, dtype, where, skip_nan)
        node = sample.mean()
        node = recorder.cast(node, sample.dtype)
        return finish(node, sample.axes, keepdims, out, name)

    return _named(function, name, doc)


def _spread(skip_nan: bool, root: bool, name: str, doc: str) -> Any:
    def function(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
        correction: float | None = None,
    ) -> Any:
        sample = _Sample(a, axis, dtype, where, skip_nan)
        node = sample.variance(ddof, correction, mean)
        if skip_nan and type(sample.count) is Node:  # NumPy gives NaN here, where `var` gives inf
            enough = recorder.step("greater", sample.count, correction or ddof)
            node = recorder.where(enough, node, np.nan)
        node = recorder.call("sqrt", node) if root else node
        result = sample.dtype if dtype is not None else real_of(sample.dtype)
        node = recorder.cast(node, result)
        return finish(node, sample.axes, keepdims, out, name)

    return _named(function, name, doc)


def _named(function: Any, name: str, doc: str) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


mean = _mean(False, "mean", "The average over `axis`.")
nanmean = _mean(True, "nanmean", "The average over `axis`, skipping NaNs.")
var = _spread(False, False, "var", "The variance over `axis`, from deviations about the mean.")
std = _spread(False, True, "std", "The standard deviation over `axis`.")
nanvar = _spread(True, False, "nanvar", "The variance over `axis`, skipping NaNs.")
nanstd = _spread(True, True, "nanstd", "The standard deviation over `axis`, skipping NaNs.")


def _filled(a: Any, value: float) -> Array:
    node = as_array(a)._read()
    if category(node.dtype) in "fc":
        node = recorder.inner(recorder.where(recorder.step("isnan", node), value, node))
    return Array._new(node)


def nansum(a: Any, *args: Any, **kwargs: Any) -> Any:
    """`sum`, with NaNs as zero."""
    return reductions.sum(_filled(a, 0), *args, **kwargs)


def nanprod(a: Any, *args: Any, **kwargs: Any) -> Any:
    """`prod`, with NaNs as one."""
    return reductions.prod(_filled(a, 1), *args, **kwargs)


def nancumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    """`cumsum`, with NaNs as zero."""
    return reductions.cumsum(_filled(a, 0), axis, dtype, out)


def nancumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    """`cumprod`, with NaNs as one."""
    return reductions.cumprod(_filled(a, 1), axis, dtype, out)


def nanmax(a: Any, axis: Any = None, *args: Any, **kwargs: Any) -> Any:
    """`max`, skipping NaNs."""
    return UFUNC_REDUCTIONS["fmax"](a, axis, None, *args, **kwargs)


def nanmin(a: Any, axis: Any = None, *args: Any, **kwargs: Any) -> Any:
    """`min`, skipping NaNs."""
    return UFUNC_REDUCTIONS["fmin"](a, axis, None, *args, **kwargs)


def _nan_position(reducer: Reducer, a: Any, axis: Any, out: Any, keepdims: bool) -> Any:
    a = as_array(a)
    worst = -np.inf if reducer is ARGMAX else np.inf
    node, axes = position(reducer, _filled(a, worst)._read(), axis)
    if category(a.dtype) in "fc":
        missing = recorder.reduce(MIN, recorder.step("isnan", a._read()), axes)
        node = recorder.check(node, missing, ALL_NAN)
    return finish(node, axes, bool(keepdims), out, f"nan{reducer.name.lower()}")


def nanargmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    """`argmax`, skipping NaNs. Reading the result raises if a row has nothing else."""
    return _nan_position(ARGMAX, a, axis, out, keepdims)


def nanargmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    """`argmin`, skipping NaNs. Reading the result raises if a row has nothing else."""
    return _nan_position(ARGMIN, a, axis, out, keepdims)
