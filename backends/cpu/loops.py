"""The plain path's ready-made loops: one for each op, cast and reducer on each type.

They are listed from the op table, and compiled in groups so that a program loads only those for
its own types.
"""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from fuse.base import primitives
from fuse.base.elements import C_NAMES, NARROW, NARROW_NAMES
from fuse.base.ops import MATH, OPS

NUMPY_SIZES = {name: dtype.itemsize for dtype, name in C_NAMES.items() if dtype not in NARROW}
SIZES = NUMPY_SIZES | {name: 1 + (name == "bfloat16") for name in NARROW_NAMES}
DRAW = "random_"  # starts the name of a Philox draw
COMBINE = "combine_"  # starts the name of a scatter-reduce's loop
REDUCERS = {r.name: r for r in vars(primitives).values() if isinstance(r, primitives.Reducer)}

# The number of arguments of each.
_INTEGER_HELPERS = {
    "saturating_add": 2,
    "saturating_subtract": 2,
    "multiply_high": 2,
    "leading_zeros": 1,
    "trailing_zeros": 1,
    "dot4": 3,
}
_TYPES = {char: C_NAMES[np.dtype(char)] for char in "?bhilqBHILQefdFD"}
_HEADERS = {"reducers": "reducers", "scans": "reducers", "draws": "draws"}
_UNIT = """\
#include "cpu/plain_{header}.h"
namespace fuse::plain {{
{lines}
}}
"""


class Loop(NamedTuple):
    function: str  # a functor or a reducer
    types: tuple[str, ...]  # of the result and then the arguments; a reducer has one
    by_value: bool = False  # see `Statement`
    scans: bool = False

    @property
    def symbol(self) -> str:
        words = ["scan" if self.scans else "loop", self.function, *self.types]
        return "_".join(words + ["scalar"] * self.by_value).replace("<", "_").replace(">", "")

    @property
    def group(self) -> "Group":
        if self.function in REDUCERS:
            return Group("scans" if self.scans else "reducers", self.types[0])
        if self.function.startswith(DRAW):
            return DRAWS
        if self.function in _INTEGER_HELPERS:
            return INTEGERS
        if narrow := [name for name in self.types if name in NARROW_NAMES]:
            return Group("narrow", narrow[0])
        costly = self.function in OPS and OPS[self.function].cost >= MATH
        return Group("math" if costly else "basic", self.types[1 + (self.function == "where")])

    @property
    def text(self) -> str:
        if self.function in REDUCERS:
            macro = "FUSE_SCAN" if self.scans else "FUSE_REDUCE"
            return f"{macro}({self.symbol}, {self.function}, {self.types[0]})"
        if self.function.startswith(COMBINE):
            op = self.function.removeprefix(COMBINE)
            return f"FUSE_COMBINE({self.symbol}, {op}, {self.types[1]}, {self.types[0]})"
        *types, last = self.types
        types.append(f"ByValue<{last}>" if self.by_value else last)
        if self.group == DRAWS and self != SOURCE:
            return f"FUSE_DRAW_LOOP({self.symbol}, {self.function}<{types[0]}>, {', '.join(types)})"
        typed = f"<{types[0]}>" * (self.function in ("cast", "bitcast"))
        return f"FUSE_LOOP({self.symbol}, {self.function}{typed}, {', '.join(types)})"


class Group(NamedTuple):
    kind: str
    type: str = ""  # that its loops work on, if they have one


DRAWS, INTEGERS = Group("draws"), Group("integers")
# Joins a draw's key, stream and counter into one value, as a loop takes three arguments at most.
SOURCE = Loop(DRAW + "source", ("u64",) * 4)
# Those that are built beforehand. The other narrow floats are rare, and get theirs when first used.
GROUPS = [Group(k, name) for k in ("basic", "math", "reducers", "scans") for name in NUMPY_SIZES]
GROUPS += [DRAWS, INTEGERS, Group("narrow", "bfloat16")]


@lru_cache(maxsize=4096)
def is_ready_made(loop: Loop) -> bool:
    return loop in members(loop.group)


@cache
def members(group: Group) -> dict[Loop, None]:
    name = group.type
    if group.kind == "narrow":
        return dict.fromkeys(_narrow_loops(name))
    if group in (DRAWS, INTEGERS):
        return dict.fromkeys(_draw_loops() if group == DRAWS else _integer_loops())
    if name not in NUMPY_SIZES:
        return {}
    if group.kind == "reducers":
        return dict.fromkeys(Loop(reducer, (name,)) for reducer in REDUCERS)
    if group.kind == "scans":
        return dict.fromkeys(Loop(r.name, (name,), scans=True) for r in REDUCERS.values() if r.op)
    others = [loop for loop in _other_loops(name) if loop.group == group]
    return dict.fromkeys([*_op_loops(name, group.kind == "math"), *others])


def source(group: Group) -> str:
    header = _HEADERS.get(group.kind, "loops")
    return _UNIT.format(header=header, lines="\n".join(loop.text for loop in members(group)))


def _op_loops(name: str, costly: bool) -> Iterator[Loop]:
    """The loops of the op table whose first argument is of one type."""
    for op in OPS.values():
        if (op.cost >= MATH) != costly:
            continue
        for signature in ["f->f", "d->d"] if op.function else op.ufunc.types:
            if _TYPES.get(signature[0]) == name:
                args, results = signature.split("->")
                types = tuple([_TYPES.get(char, "") for char in results[op.output] + args])
                if all(types):
                    yield Loop(op.name, types)


def _other_loops(name: str) -> Iterator[Loop]:
    """The elementwise primitives, and the forms of ops that take a scalar."""
    for other, size in NUMPY_SIZES.items():
        yield Loop("cast", (other, name))
        if size == SIZES[name]:
            yield Loop("bitcast", (other, name))
    yield Loop("where", (name, "bool", name, name))
    yield Loop("clip", (name,) * 4)
    # These have the type of the values, and then of the table.
    if name not in ("bool", "f16"):
        yield from (Loop(COMBINE + op, (name, name)) for op in primitives.COMBINED)
    if name == "f32":
        yield from (Loop(COMBINE + op, ("f64", name)) for op in ("add", "subtract"))
    real = {"c64": "f32", "c128": "f64"}.get(name, name)
    yield from (Loop(part, (real, name)) for part in ("real", "imag"))
    if name in ("f32", "f64"):
        yield Loop("make_complex", (f"c{16 * SIZES[name]}", name, name))
        yield Loop("power", (name,) * 3, by_value=True)
    if name[0] in "iu":
        for function in ("floor_divide", "remainder"):
            yield Loop(function, (name, name, f"Divisor<{name}>"), by_value=True)


def _narrow_loops(name: str) -> Iterator[Loop]:
    """One of ml_dtypes' floats is only converted and selected. Its arithmetic is float32's."""
    for other, size in SIZES.items():
        pairs = [(name, other), (other, name)] if other in NUMPY_SIZES else [(name, other)]
        yield from (Loop("cast", pair) for pair in pairs)
        yield from (Loop("bitcast", pair) for pair in pairs if size == SIZES[name])
    yield Loop("where", (name, "bool", name, name))


def _draw_loops() -> Iterator[Loop]:
    yield SOURCE
    for shape in ("uniform", "exponential", "normal"):
        yield from (Loop(DRAW + shape, (name, "i64", "u64")) for name in ("f32", "f64"))
    yield from (Loop(DRAW + "below", (name, "i64", "u64", name)) for name in ("u32", "u64"))


def _integer_loops() -> Iterator[Loop]:
    for function, count in _INTEGER_HELPERS.items():
        for name, size in NUMPY_SIZES.items():
            if name[0] in "iu" and (function != "dot4" or size == 4):
                yield Loop(function, ("u8" if count == 1 else name, *[name] * count))
