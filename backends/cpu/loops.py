"""The plain path's ready-made loops: one for each op, cast and reducer on each type.

They are listed from the op table, and compiled in groups so that a program loads only those for
its own types.
"""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from fuse.base import primitives
from fuse.base.elements import C_NAMES, NARROW
from fuse.base.ops import MATH, OPS

SIZES = {name: dtype.itemsize for dtype, name in C_NAMES.items() if dtype not in NARROW}
COMBINE = "combine_"  # starts the name of a scatter-reduce's loop
REDUCERS = {r.name: r for r in vars(primitives).values() if isinstance(r, primitives.Reducer)}

_TYPES = {char: C_NAMES[np.dtype(char)] for char in "?bhilqBHILQefdFD"}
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
        typed = f"<{types[0]}>" * (self.function in ("cast", "bitcast"))
        return f"FUSE_LOOP({self.symbol}, {self.function}{typed}, {', '.join(types)})"


class Group(NamedTuple):
    kind: str
    type: str  # that its loops work on


GROUPS = [Group(kind, name) for kind in ("basic", "math", "reducers", "scans") for name in SIZES]


@lru_cache(maxsize=4096)
def is_ready_made(loop: Loop) -> bool:
    return loop in members(loop.group)


@cache
def members(group: Group) -> dict[Loop, None]:
    name = group.type
    if name not in SIZES:
        return {}
    if group.kind == "reducers":
        return dict.fromkeys(Loop(reducer, (name,)) for reducer in REDUCERS)
    if group.kind == "scans":
        return dict.fromkeys(Loop(r.name, (name,), scans=True) for r in REDUCERS.values() if r.op)
    others = [loop for loop in _other_loops(name) if loop.group == group]
    return dict.fromkeys([*_op_loops(name, group.kind == "math"), *others])


def source(group: Group) -> str:
    header = "reducers" if group.kind in ("reducers", "scans") else "loops"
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
    for other, size in SIZES.items():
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
