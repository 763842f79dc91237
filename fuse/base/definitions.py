"""A user's scalar C as an op: its checks, its text in a kernel, and its compile errors."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from fuse.base.errors import CompileError, MissingCompilerError
from fuse.base.ops import Op

# The compilers number the user's lines from 1, in a file that is named after the functor.
_TEMPLATE = """\
#include "scalar.h"
namespace scalar {{
template <class Result, class T>
FUSE_FN Result {functor}({parameters}) {{
#line 1 "{functor}"
{body}
#line 1 "generated"
  return 0;
}}
}}  // namespace scalar

template <class... V>
FUSE_FN auto {functor}(const V&... x) {{
  using T = scalar::Common<V...>;
  auto one = [](auto... s) FUSE_INLINE {{ return scalar::{functor}<{result}, T>(s...); }};
  return map_lanes(one, x...);
}}"""

_RESERVED = frozenset(
    """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t char32_t
    class compl const const_cast constexpr continue decltype default delete do double dynamic_cast
    else enum explicit export extern false float for friend goto if inline int long mutable
    namespace new noexcept not not_eq nullptr operator or or_eq private protected public register
    reinterpret_cast return short signed sizeof static static_assert static_cast struct switch
    template this thread_local throw true try typedef typeid typename union unsigned using virtual
    void volatile wchar_t while xor xor_eq T Result INFINITY NAN M_PI M_E M_LN2 M_SQRT2
    """.split()  # noqa: SIM905
)
_RETURN = re.compile(r"\breturn\b")
_NOT_CODE = re.compile(r"""//[^\n]*|/\*.*?\*/|'(?:\\.|[^'\n])*'|"(?:\\.|[^"\n])*\"""", re.DOTALL)


class NoReferenceError(MissingCompilerError):
    """A defined op was to run through NumPy, which cannot run C."""


@dataclass(frozen=True, eq=False, slots=True)
class DefinedOp(Op):
    """Its `name` includes a hash of its text, so one kernel can hold two definitions."""

    title: str = ""  # the user's name for it
    body: str = ""
    line: str = ""  # where it was defined

    any_exists: ClassVar[bool] = False

    def __post_init__(self) -> None:
        DefinedOp.any_exists = True


def check_name(name: object, what: str) -> None:
    if not isinstance(name, str):
        raise TypeError(f"{what} must be a string, not {type(name).__name__}")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(
            f"{what} must be ASCII letters, digits and underscores, starting with a letter, not "
            f"{name!r}"
        )
    if name in _RESERVED or name.startswith("FUSE_") or "__" in name:
        raise ValueError(f"{what} cannot be {name!r}, which C or fuse reserves: choose another")


def tidied(body: object) -> str:
    """The body without its margin. Nothing in it may reach the rest of the kernel."""
    if not isinstance(body, str):
        raise TypeError(f"the C body must be a string, not {type(body).__name__}")
    text = textwrap.dedent("\n".join(body.splitlines())).strip()
    code, depth = _NOT_CODE.sub(" ", text), 0
    for brace in re.findall("[{}]", code):
        if (depth := depth + (1 if brace == "{" else -1)) < 0:
            break
    if depth or "/*" in code or text.endswith("\\"):
        raise ValueError("the C body has an unmatched brace, an open comment or a final backslash")
    if re.search(r"#(?!\s*pragma\s+unroll)|\0", code):
        raise ValueError("the C body cannot use the preprocessor: declare a `const` instead")
    if not code.strip(" \n;"):
        raise ValueError("the C body is empty: give an expression, or statements that return")
    if ";" in code and not _RETURN.search(code):
        raise ValueError("the C body has statements but no `return`: add one")
    return text


def functor(name: str, body: str, args: Sequence[str], result: str) -> tuple[str, str]:
    """The name and text of a functor. `result` is a type of the prelude, or "T"."""
    import hashlib  # slow to load

    digest = hashlib.sha256(repr((body, args, result)).encode()).hexdigest()[:8]
    name = f"{name.rstrip('_')}_{digest}"
    statements = body if _RETURN.search(_NOT_CODE.sub(" ", body)) else f"return {body}\n;"
    parameters = ", ".join(f"T {arg}" for arg in args)
    text = textwrap.indent(statements, "  ")
    return name, _TEMPLATE.format(functor=name, parameters=parameters, body=text, result=result)


def blame(error: CompileError, ops: Iterable[object]) -> CompileError | None:
    """The same error in the user's terms, if the compiler put it in the body of one of `ops`."""
    report = []
    for op in dict.fromkeys(op for op in ops if isinstance(op, DefinedOp)):
        lines = op.body.splitlines()
        # GCC and Clang write `file:2:7: error: why`, and NVRTC `file(2): error: why`.
        pattern = rf"\b{op.name}[:(](\d+)[\d:)]* (?:fatal )?error[^:\n]*: (.*)"
        faults = dict.fromkeys(re.findall(pattern, str(error)))
        if faults:
            report.append(f"The op {op.title!r}, defined at {op.line}, does not compile.")
        for number, why in faults:
            number = min(int(number), len(lines))
            report += [f"line {number} of its body: {why}", f"    {lines[number - 1].strip()}"]
    return CompileError("\n".join(report)) if report else None
