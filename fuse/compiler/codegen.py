# cython: annotation_typing=False, auto_pickle=False
"""Writing a kernel's values out as a translation unit. docs/kernels.md shows the forms."""

import hashlib
from collections.abc import Container, Iterable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

from fuse.base.backend import ENTRY_POINT, Code, Field, Operand, Statement
from fuse.base.elements import C_NAMES, FLOAT32, FLOAT64, INT32, DType, real_of
from fuse.base.ops import COSTLY, OPS, SLOW, Op
from fuse.base.primitives import CHECK, LOAD, SCATTER, Primitive, Reducer
from fuse.base.traversal import post_order
from fuse.compiler import combining
from fuse.compiler.body import Access, Scalar, Table, Value
from fuse.compiler.space import Space

# A scatter is a result with no operand to store it in.
Result: TypeAlias = tuple[Access | None, Value | Scalar]

_TEMPLATE = """\
#include "fuse.h"
{include}
namespace fuse {{
{definitions}
struct Args {{
{fields}
}};

extern "C" FUSE_KERNEL {entry}(FUSE_PARAM(Args) args, FUSE_PARAM({grid}) grid) {{
  {primitive}({first}args, grid, [](const Args& a, auto& {cursor}) FUSE_INLINE {{
{body}
  }});
}}

}}  // namespace fuse
"""
MAX_KEPT = 4
_PREFIXES = {"in": "in", "out": "out", "index": "i"}


class Unit(NamedTuple):
    """Generated code, and what goes into each field of its `Args`, in order."""

    code: Code
    accesses: list[Access]
    tables: list[Table]
    scalars: list[Scalar]
    # If it only copies: for each output, the position in `accesses` of the input that it gets.
    copied: tuple[int, ...] = ()


def generate(
    space: Space, results: Sequence[Result], fast_math: bool, product: Value | None = None
) -> Unit:
    writer = _Writer(space)
    form = {"include": "", "grid": "Grid", "primitive": "elementwise", "first": "", "cursor": "at"}
    family = "scan" if space.scan else "reduce" if space.reduced else "elementwise"
    if product:
        writer.names |= dict(zip((*product.args, product), ("left", "right", "total")))
        writer.statements.append(Statement("load", ("left",), "total", C_NAMES[product.dtype]))
        family = "product"
        form |= {
            "include": '#include "product.h"\n',
            "grid": "ProductGrid",
            "primitive": f"product<{C_NAMES[product.dtype]}>",
            "cursor": "at, auto total",
        }
    if space.reduced:
        form |= {"primitive": "rows", "cursor": "row"}
        writer.rows(results)
    else:
        writer.block(results, [])
    if into := writer.combined:
        form |= combining.form(writer.names[into])
        writer.definitions[combining.definition(into.term)] = None

    accesses = sorted(writer.fields(Access), key=lambda access: access.role == "out")
    tables = writer.fields(Table)
    # Widest alignment first, so that the struct has no padding between fields.
    scalars = sorted(
        writer.fields(Scalar), key=lambda s: -8 if s.divisor else -real_of(s.dtype).itemsize
    )
    fields = [
        f"  {_field_type(field, slot)} {writer.names[field]};"
        for slot, field in enumerate([*accesses, *tables, *scalars])
    ]
    source = _TEMPLATE.format(
        definitions="".join(f"\n{text}\n" for text in writer.definitions),
        fields="\n".join(fields),
        entry=ENTRY_POINT,
        body="\n".join(writer.lines),
        **form,
    )
    sizes = [8] * (len(accesses) + len(tables)) + [scalar.size for scalar in scalars]
    places = zip([*accesses, *tables, *scalars], accumulate(sizes, initial=0))
    dtypes = [*writer.dtypes, *(access.dtype for access in accesses)]
    code = _code(
        source=source,
        family=family,
        operands=tuple(Operand(a.role, a.dtype, a in writer.per_row) for a in accesses),
        tables=len(tables),
        scalar_bytes=-(-sum(scalar.size for scalar in scalars) // 8) * 8,
        accumulators=len(writer.accumulators),
        splittable=writer.passes == 1,
        cost=max(writer.cost, 1),
        widest=max(real_of(dtype).itemsize for dtype in dtypes),
        fast_math=fast_math,
        plain=[value for _, value in results] == [product],
        kept=len(writer.kept),
        fields=tuple(Field(writer.names[f], _element_type(f), offset) for f, offset in places),
        statements=tuple(writer.statements),
        combine=into and combining.describe(into.term),
    )
    inputs = [value.args[0] for _, value in results if getattr(value, "op", None) is LOAD]  # type: ignore[union-attr]
    copied = tuple(map(accesses.index, inputs)) if len(inputs) == len(results) else ()
    return Unit(code, accesses, tables, scalars, copied)


@lru_cache(maxsize=128)
def _code(**fields: Any) -> Code:
    """One object for each kernel, so that plans of different sizes share what is loaded for it."""
    text = f"{fields['source']}{fields['fast_math']}"
    return Code(key=hashlib.sha256(text.encode()).hexdigest()[:32], **fields)


def _element_type(field: Access | Table | Scalar) -> str:
    if isinstance(field, Table):
        return C_NAMES[INT32 if field.term.op is CHECK else field.term.dtype]
    name = C_NAMES[field.dtype]
    return f"Divisor<{name}>" if isinstance(field, Scalar) and field.divisor else name


def _field_type(field: Access | Table | Scalar, slot: int) -> str:
    name = _element_type(field)
    if isinstance(field, Access):
        return (
            f"Index<{slot}>" if field.role == "index" else f"{field.role.title()}<{name}, {slot}>"
        )
    return f"Table<{name}>" if isinstance(field, Table) else name


def _in_order(roots: Iterable[Any], known: Container[Value] = ()) -> list[Value]:
    """The values behind `roots`, each after its arguments, without crossing a finished pass."""

    def behind(value: Value) -> list[Value]:
        args = () if _is_total(value) or value in known else value.args
        return [arg for arg in args if isinstance(arg, Value)]

    return post_order([root for root in roots if isinstance(root, Value)], behind)


def _is_total(value: Value) -> bool:
    return isinstance(value.op, Reducer) and not value.per_element


def _accumulators(results: Sequence[Result]) -> list[Value]:
    found: dict[Value, None] = {}
    roots: list[Any] = [value for _, value in results]
    while roots:
        new = [v for v in _in_order(roots) if isinstance(v.op, Reducer) and v not in found]
        found |= dict.fromkeys(new)
        roots = [arg for value in new for arg in value.args]
    return list(found)


def _worth_keeping(passes: Sequence[Sequence[Any]]) -> list[Value]:
    """The last costly values that a pass, given by its roots, shares with earlier ones."""
    earlier: set[Value] = set()
    tried: set[Any] = set()
    found: dict[Value, None] = {}
    for roots in passes:
        values = [value for value in _in_order(roots) if value.per_element]
        needed = [*roots, *(arg for value in values if value not in earlier for arg in value.args)]
        while needed:
            value = needed.pop()
            if value not in earlier or value in found or _work(value, found) < COSTLY:
                continue
            if value.dtype in (FLOAT32, FLOAT64):
                found[value] = None
            else:
                needed += [arg for arg in value.args if arg not in tried]
                tried.update(value.args)
        earlier.update(values)
    return list(found)[:MAX_KEPT]


def _work(value: Value, known: Container[Value]) -> int:
    behind = (v for v in _in_order([value], known) if v.per_element and v not in known)
    return sum(v.op.cost for v in behind if not isinstance(v.op, Reducer))


class _Writer:
    def __init__(self, space: Space) -> None:
        self.space = space
        self.lines: list[str] = []
        self.statements: list[Statement] = []  # what `lines` say, as data
        self.names: dict[Any, str] = {}  # of fields, and of the values that are in scope
        self.counts: dict[str, int] = {}
        self.accumulators: dict[Value, str] = {}
        self.kept: dict[Value, int] = {}
        self.computed: set[Value] = set()  # by the passes so far
        self.per_row: set[Access] = set()
        self.dtypes: set[DType] = set()
        self.definitions: dict[str, None] = {}
        self.combined: Table | None = None  # by a scatter-reduce
        self.cost = self.passes = 0
        self.cursor, self.indent = "row" if space.reduced else "at", 4

    def fields(self, kind: type[Any]) -> list[Any]:
        return [field for field in self.names if isinstance(field, kind)]

    def fresh(self, prefix: str) -> str:
        self.counts[prefix] = self.counts.get(prefix, -1) + 1
        return f"{prefix}{self.counts[prefix]}"

    def emit(self, text: str) -> None:
        self.lines.append(" " * self.indent + text)

    def name(self, item: Value | Access | Table | Scalar) -> str:
        if isinstance(item, Value):
            return self.names[item]
        if item not in self.names:
            other = "t" if isinstance(item, Table) else "s"
            self.names[item] = self.fresh(
                _PREFIXES[item.role] if isinstance(item, Access) else other
            )
        if isinstance(item, Access) and self.cursor == "row":
            self.per_row.add(item)
        if isinstance(item, Scalar) and not item.divisor:
            self.dtypes.add(item.dtype)
            return f"{self.cursor}.splat(a.{self.names[item]})"
        return f"a.{self.names[item]}"

    def define(self, value: Value) -> None:
        op = value.op
        args = [] if _is_total(value) else [self.name(arg) for arg in value.args]
        names = tuple([self.names[arg] for arg in value.args]) if args else ()
        result = "" if op is SCATTER else self.fresh("v")
        made = result, C_NAMES[value.dtype]
        if isinstance(op, Reducer):
            state = self.accumulators[value]
            text = f"at.scan({state}, {args[0]})" if args else f"{state}.result()"
            self.statements.append(Statement("scan" if args else "result", (state, *names), *made))
        elif op is LOAD:
            text = f"{self.cursor}.load({args[0]})"
            self.statements.append(Statement("load", names, *made))
        elif op is SCATTER and isinstance(table := value.args[0], Table) and table.term.data:
            self.combined, text = table, f"into({', '.join(args[1:])})"
            self.statements.append(Statement("apply", names, *made, "combine"))
        elif op is CHECK:
            self.emit(f"report({args[0]}, {args[2]}, 1);")
            text = args[1]
            self.statements += (
                Statement("report", names[::2]),
                Statement("alias", names[1:2], *made),
            )
        else:
            if op is OPS["power"] and value.dtype in (FLOAT32, FLOAT64):
                exponent = value.args[1]
                if isinstance(exponent, Scalar):  # the prelude has a quicker way for some
                    args[1] = f"a.{self.names[exponent]}"
            typed = f"<{C_NAMES[value.dtype]}>" if isinstance(op, Primitive) and op.typed else ""
            text = f"{op.name}{typed}({', '.join(args)})"
            by_value = args[-1] == f"a.{names[-1]}"
            self.statements.append(Statement("apply", names, *made, op.name, by_value))
        if not isinstance(op, Reducer) and self.cursor == "at":
            prepared = any(isinstance(arg, Scalar) and arg.divisor for arg in value.args)
            self.cost += SLOW if prepared else op.cost
        if isinstance(op, Op) and op.definition:
            self.definitions[op.definition] = None
        if value in self.kept:
            text = (
                f"at.{'recall' if value in self.computed else 'keep'}({self.kept[value]}, {text})"
            )
        self.dtypes.add(value.dtype)
        if op is SCATTER:
            self.emit(f"{text};")
        else:
            self.names[value] = result
            self.emit(f"auto {result} = {text};")

    def block(self, results: Sequence[Result], totals: Sequence[Value]) -> None:
        """Straight-line code that feeds `totals` and stores `results`."""
        for value in _in_order(_roots(results, totals)):
            if value not in self.names:
                self.define(value)
        for total in totals:
            self.emit(
                f"at.add({self.accumulators[total]}, {', '.join(map(self.name, total.args))});"
            )
            names = (self.names[arg] for arg in total.args)
            self.statements.append(Statement("add", (self.accumulators[total], *names)))
            self.cost += 1
        for access, result in results:
            if access is not None:
                self.emit(f"{self.cursor}.store({self.name(access)}, {self.name(result)});")
                self.statements.append(Statement("store", (self.names[access], self.names[result])))

    def rows(self, results: Sequence[Result]) -> None:
        along = [result for result in results if result[0] and self.space.along_row(result[0].view)]
        accumulators = _accumulators(results)
        phases = [getattr(value, "phase", 0) for _, value in along]
        self.passes = max([value.phase for value in accumulators] + [phase + 1 for phase in phases])
        passes = [
            (
                [result for result, at in zip(along, phases) if at == phase],
                [value for value in accumulators if value.phase - _is_total(value) == phase],
            )
            for phase in range(self.passes)
        ]
        kept = _worth_keeping([_roots(*one) for one in passes])
        self.kept = {value: number for number, value in enumerate(kept)}
        for stored, fed in passes:
            self.one_pass(stored, fed)
            if not self.space.scan:
                self.emit("if (row.partial()) return;")
        self.block([result for result in results if result not in along], [])

    def one_pass(self, results: Sequence[Result], fed: Sequence[Value]) -> None:
        totals = [value for value in fed if _is_total(value)]
        values = _in_order(_roots(results, totals))
        for value in values:
            if not value.per_element and value not in self.names:
                self.define(value)
        for value in fed:
            first = value.args[0]
            assert isinstance(value.op, Reducer) and not isinstance(first, Table)
            state = self.accumulators[value] = self.fresh("r")
            self.emit(f"auto {state} = start<{value.op.name}, {C_NAMES[first.dtype]}>(row);")
            self.statements.append(
                Statement("start", (), state, C_NAMES[first.dtype], value.op.name)
            )

        self.cursor = "at"
        inner = [value for value in values if value.per_element]
        used = [value.args[0] for value in inner if value.op is LOAD]
        used += [access for access, _ in results if access]
        uses = ", ".join(map(self.name, used))
        into = ", ".join(self.accumulators[value] for value in fed)
        call = "scan" if self.space.scan else "pass"
        self.emit(f"row.{call}(uses({uses}), into({into}), [&](auto& at) FUSE_INLINE {{")
        self.indent += 2
        self.statements.append(Statement("pass"))
        self.block(results, totals)
        self.statements.append(Statement("end"))
        self.indent -= 2
        self.emit("});")
        self.cursor = "row"
        self.computed.update(inner)
        for value in inner:
            del self.names[value]


def _roots(results: Sequence[Result], totals: Sequence[Value]) -> list[Any]:
    return [arg for total in totals for arg in total.args] + [value for _, value in results]
