# cython: annotation_typing=False, auto_pickle=False
"""The values of one kernel's body: terms with their views resolved, each computed once."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from fuse.base.contraction import located, overhang
from fuse.base.divisor import divisor_size
from fuse.base.elements import INT32, INT64, DType
from fuse.base.layout import View, compose, whole
from fuse.base.primitives import (
    CAST,
    CHECK,
    CONSTANT,
    COPY,
    IOTA,
    LOAD,
    PRODUCT,
    SCATTER,
    SUM,
    VIEW,
    WHERE,
    AnyOp,
    Reducer,
)
from fuse.compiler.space import Space
from fuse.ir.terms import Slot, Term


class Sight(NamedTuple):
    """How a kernel gets a term under one view, and the views of the arguments that takes."""

    # Of an update, the view shows only what is "kept" or only what is "written".
    kind: Literal["load", "apply", "unroll", "reduce", "scan", "product", "kept", "written"]
    args: tuple[tuple[Term, View] | None, ...] = ()  # None for a scalar or a table
    position: View | None = None  # of an element in its row, for the arg reducers
    # A product's `args` are its factors as views of stored terms. These place them in the space.
    coordinates: tuple[tuple[View, ...], ...] = ()


class Access:
    """A strided operand. An index has no term."""

    __slots__ = ("dtype", "role", "term", "view", "windows")

    def __init__(
        self,
        role: Literal["in", "out", "index"],
        term: Term | None,
        view: View,
        dtype: DType,
        windows: tuple[tuple[View, int, int], ...] = (),
    ) -> None:
        """`windows` has the coordinate, extent and stride of each axis that a factor overhangs."""
        self.role, self.term, self.view, self.dtype, self.windows = role, term, view, dtype, windows


class Table:
    """The memory of a gather or scatter, or the flag of a check."""

    __slots__ = ("term",)

    def __init__(self, term: Term) -> None:
        self.term = term


class Scalar:
    """A by-value argument: the trace's scalar at `slot`, or else `constant`."""

    __slots__ = ("constant", "divisor", "dtype", "size", "slot")

    def __init__(
        self, dtype: DType, slot: int | None = None, constant: Any = None, divisor: bool = False
    ) -> None:
        self.dtype, self.slot, self.constant, self.divisor = dtype, slot, constant, divisor
        self.size = divisor_size(dtype) if divisor else dtype.itemsize


class Value:
    """One line of the body. Its `phase` is the number of passes that must come before it."""

    __slots__ = ("args", "dtype", "op", "per_element", "phase")

    def __init__(
        self,
        op: AnyOp | Reducer,
        args: "tuple[Value | Access | Table | Scalar, ...]",
        dtype: DType,
        per_element: bool,
        phase: int,
    ) -> None:
        self.op, self.args, self.dtype = op, args, dtype
        self.per_element, self.phase = per_element, phase


def _divides(term: Term, place: int) -> bool:
    return place == 1 and term.op.name in ("floor_divide", "remainder") and term.dtype.kind in "iu"


def scalar_bytes(term: Term) -> int:
    """The argument space that computing `term` takes."""
    total = 0
    for place, arg in enumerate(term.args):
        if not isinstance(arg, Term):
            total += divisor_size(arg.dtype) if _divides(term, place) else arg.dtype.itemsize
        elif arg.op is CONSTANT:
            total += arg.dtype.itemsize
    return total


class Tape:
    def __init__(
        self,
        space: Space,
        sights: Mapping[Term, Mapping[View, Sight]],
        in_memory: Mapping[Term, View],
    ) -> None:
        """`in_memory` has the layout of each loaded term that is not in C order."""
        self.space = space
        self.values: dict[tuple[Term, View], Value | Scalar] = {}
        self.scalars: dict[tuple[Term, int], Scalar] = {}
        self.tables: dict[Term, Table] = {}
        self.indices: dict[View, Value] = {}
        self.in_memory = in_memory
        self.product: Value | None = None
        for term in reversed(list(sights)):
            for view, sight in sights[term].items():
                if sight.kind == "load":
                    access = Access("in", term, self.actual(term, view), term.dtype)
                    self.values[term, view] = self.read(access)
                else:
                    self.values[term, view] = self.compute(term, view, sight)

    def actual(self, term: Term, view: View) -> View:
        actual = compose(view, self.in_memory.get(term, whole(term.shape)))
        assert actual is not None
        return actual

    def factor(self, seen: Any, coordinates: tuple[View, ...]) -> Access:
        term, memory = seen[0], self.actual(*seen)
        axes = zip(coordinates, memory.shape, memory.strides)
        windows = tuple(axis for axis in axes if any(overhang(*axis[:2])))
        return Access("in", term, located(coordinates, memory), term.dtype, windows)

    def read(self, access: Access) -> Value:
        return Value(LOAD, (access,), access.dtype, self.space.along_row(access.view), 0)

    def index(self, view: View) -> Value:
        return self.read(Access("index", None, view, INT64))

    def argument(self, term: Term, place: int, seen: tuple[Term, View] | None) -> Any:
        if seen is not None and seen[0].op is not CONSTANT:
            return self.values[seen]
        arg = term.args[place]
        if isinstance(arg, Slot):
            scalar = Scalar(arg.dtype, arg.position, divisor=_divides(term, place))
        elif seen is not None:
            # A slot for each use, so that the text does not change when two sizes coincide.
            scalar = Scalar(arg.dtype, constant=arg.data)
        else:
            return self.tables.setdefault(arg, Table(arg))
        return self.scalars.setdefault((term, place), scalar)

    def compute(self, term: Term, view: View, sight: Sight) -> Value | Scalar:
        if term.op is CONSTANT:
            return Scalar(term.dtype, constant=term.data)
        if term.op is IOTA:
            return self.index(view)
        if sight.kind == "product":
            factors = tuple(map(self.factor, sight.args, sight.coordinates))
            self.product = Value(PRODUCT, factors, term.dtype, False, 0)
            return self.product
        if sight.kind == "unroll":
            return self.unrolled(term, [self.values[seen] for seen in sight.args if seen])
        if sight.kind in ("kept", "written"):
            side = int(sight.kind == "written")
            shown: Value | Scalar = self.argument(term, side, sight.args[side])
            return shown
        args = [self.argument(term, place, seen) for place, seen in enumerate(sight.args)]
        if term.op in (COPY, VIEW):
            alias: Value | Scalar = args[0]
            return alias
        if term.op is WHERE and (chosen := self.decided(args[0])) is not None:
            piece: Value | Scalar = args[1 if chosen else 2]
            return piece
        if sight.kind == "apply":
            if term.op in (CHECK, SCATTER):
                args.insert(0, self.tables.setdefault(term, Table(term)))
            return _apply(term.op, args, term.dtype)
        if sight.position is not None:
            if sight.position not in self.indices:
                self.indices[sight.position] = self.index(sight.position)
            args.append(self.indices[sight.position])
        phase = _phase(args) + (sight.kind == "reduce")
        return Value(term.data.reducer, tuple(args), term.dtype, sight.kind == "scan", phase)

    def decided(self, condition: Value | Scalar) -> bool | None:
        """In a join that is written out, whether this copy of the body is within a piece."""
        if not self.space.unrolled or self.space.reduced or isinstance(condition, Scalar):
            return None
        if condition.op.name != "less":
            return None
        place, end = condition.args
        if isinstance(place, Value) and place.op is CAST and place.dtype == INT32:
            place = place.args[0]
        index = place.args[0] if isinstance(place, Value) and place.op is LOAD else None
        if not (isinstance(index, Access) and index.role == "index") or any(index.view.strides):
            return None
        is_fixed = isinstance(end, Scalar) and end.slot is None
        return bool(index.view.offset < end.constant) if is_fixed else None  # type: ignore[union-attr]

    def unrolled(self, term: Term, items: list[Value | Scalar]) -> Value | Scalar:
        """Join a short row in the order that NumPy's pairwise sum would."""
        reducer = term.data.reducer

        def join(a: Value | Scalar, b: Value | Scalar) -> Value | Scalar:
            return _apply(reducer.op, [a, b], term.dtype)

        if len(items) >= 8:
            blocks = len(items) // 8 * 8
            lanes = items[:8] if blocks == 8 else list(map(join, items[:8], items[8:16]))
            while len(lanes) > 1:
                lanes = list(map(join, lanes[::2], lanes[1::2]))
            items = lanes + items[blocks:]
        total = items[0]
        for item in items[1:]:
            total = join(total, item)
        if reducer is SUM and term.dtype.kind in "fc":  # a sum is never a negative zero
            total = join(total, self.scalars.setdefault((term, -1), Scalar(term.dtype, constant=0)))
        return total


def _phase(args: list[Any]) -> int:
    return max([arg.phase for arg in args if isinstance(arg, Value)], default=0)


def _apply(op: AnyOp, args: list[Any], dtype: DType) -> Value:
    per_element = any([arg.per_element for arg in args if isinstance(arg, Value)])
    return Value(op, tuple(args), dtype, per_element, _phase(args))
