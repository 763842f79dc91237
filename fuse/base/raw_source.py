"""Reading the kernels of a user's CUDA-C source: their names and the types of their parameters.

This is no C++ parser. So each type that it reads is asserted inside the kernel, and a misreading is
a compile error rather than a wrong argument.
"""

import re
from importlib import import_module
from typing import NamedTuple

import numpy as np

from fuse.base.elements import C_NAMES, NARROW_NAMES, DType, checked

# The file names that compilers give for the user's lines and for the assertions.
USER_FILE, CHECK_FILE = "raw_kernel", "parameter_check"

_NOT_CODE = re.compile(r"""//(?:\\\n|.)*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.[^']*|.)'""")
_DIRECTIVE = re.compile(r"(?m)^[ \t]*#(?:\\\n|.)*")
_PARENTHESES = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_ATTRIBUTE = re.compile(rf"\b__(?:launch_bounds|attribute|maxnreg)__\s*{_PARENTHESES}|\[\[.*?\]\]")
_KERNEL = re.compile(
    rf"(?:\bvoid\s+__global__|\b__global__\s+void)\s+(\w+)\s*({_PARENTHESES})\s*\{{"
)
_ALIASES = [
    re.compile(r"\btypedef\s+(?P<type>[\w\s:*]+?)\s*\b(?P<name>\w+)\s*;"),
    re.compile(r"\busing\s+(?P<name>\w+)\s*=\s*(?P<type>[\w\s:*]+);"),
    re.compile(r"(?m)^[ \t]*#[ \t]*define[ \t]+(?P<name>\w+)[ \t]+(?P<type>[\w \t:*]+)$"),
]
_QUALIFIERS = {"const", "volatile", "__restrict__", "__restrict", "__grid_constant__"}
_INTEGER_WORDS = {"signed", "unsigned", "char", "short", "int", "long"}
_OTHER_TYPES = {"bool": "?", "float": "f4", "double": "f8", "size_t": "u8"}


class Parameter(NamedTuple):
    name: str
    dtype: DType | None  # None is void
    is_pointer: bool
    is_written: bool
    spelling: str  # the type, with aliases resolved

    def __str__(self) -> str:
        return f"{self.spelling.replace('::fuse::', '')} {self.name}".strip()


class RawUnit(NamedTuple):
    """One kernel, as a backend takes it. `text` is compiled, and `source` is the user's."""

    name: str
    text: str
    source: str
    fast_math: bool


def _blank(match: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", match[0])


def _tokens(text: str, aliases: dict[str, str], within: tuple[str, ...] = ()) -> list[str]:
    tokens: list[str] = []
    for token in re.findall(r"\w+|\S", re.sub(r"(?:::\s*)?\bfuse\s*::", " ", text)):
        known = token in aliases and token not in within
        tokens += _tokens(aliases[token], aliases, (*within, token)) if known else [token]
    return tokens


def _element(words: list[str]) -> tuple[DType | None, str]:
    """The dtype that a type's words name, and a spelling that holds in any scope."""
    spelling = " ".join(words)
    if words and set(words) <= _INTEGER_WORDS:
        size = 1 if "char" in words else 2 if "short" in words else 8 if "long" in words else 4
        return np.dtype(f"{'u' if 'unsigned' in words else 'i'}{size}"), spelling
    if spelling in _OTHER_TYPES:
        return np.dtype(_OTHER_TYPES[spelling]), spelling
    if spelling == "void":
        return None, spelling
    if spelling in NARROW_NAMES:
        checked(getattr(import_module("ml_dtypes"), spelling))
    return {name: dtype for dtype, name in C_NAMES.items()}[spelling], f"::fuse::{spelling}"


def _parameter(text: str, aliases: dict[str, str]) -> Parameter:
    declared, brackets = re.subn(r"\[[^\]]*\]", "", text)
    *before, name = re.split(r"(\w+)\s*$", declared)[:2]
    tokens = _tokens(before[0] if before else "", aliases) + ["*"] * brackets
    is_pointer = "*" in tokens
    element = tokens[: tokens.index("*")] if is_pointer else tokens
    if tokens.count("*") > 1 or set(tokens[len(element) + 1 :]) - _QUALIFIERS:
        raise KeyError(text)
    dtype, spelling = _element([word for word in element if word not in _QUALIFIERS])
    if (dtype is None and not is_pointer) or name in _QUALIFIERS | _INTEGER_WORDS:
        raise KeyError(text)
    if is_pointer:
        kept = [word for word in ("const", "volatile") if word in element]
        spelling = " ".join([*kept, spelling]) + "*"
    return Parameter(name, dtype, is_pointer, is_pointer and "const" not in element, spelling)


def _parameters(kernel: re.Match[str], aliases: dict[str, str]) -> tuple[Parameter, ...]:
    if re.search(r"\btemplate\s*<", _leading(kernel.string, kernel)):
        raise ValueError(
            f"{kernel[1]} is a template: make it a __device__ function, and call that from a "
            "kernel with plain types"
        )
    listed = kernel[2][1:-1].strip()
    parameters = []
    for text in listed.split(",") if listed not in ("", "void") else ():
        try:
            parameters.append(_parameter(text, aliases))
        except KeyError:
            raise ValueError(
                f"cannot read the parameter `{' '.join(text.split())}` of {kernel[1]}. Each needs "
                "a name, and is a number or a pointer to numbers or to void. Numbers are bool, "
                "C's integers, size_t, float, double and the prelude's types, such as fuse::i64, "
                "fuse::f16 and fuse::c64"
            ) from None
    return tuple(parameters)


def _leading(code: str, kernel: re.Match[str]) -> str:
    """What the kernel's declaration has before `__global__ void`."""
    return re.split(r"[;{}]", code[: kernel.start()])[-1]


def _checks(parameters: tuple[Parameter, ...], line: int) -> str:
    """Assertions for the top of a kernel's body, after which the user's `line` goes on."""
    checks = "".join(
        f"static_assert(::fuse::is_same<void(decltype({p.name})), void({p.spelling})>, "
        f'"fuse read this parameter as `{p}`: spell out its type");\n'
        for p in parameters
    )
    return f'\n#line 1 "{CHECK_FILE}"\n{checks}#line {line} "{USER_FILE}"\n'


def _chosen(kernels: list[re.Match[str]], name: str | None) -> re.Match[str]:
    names = [kernel[1] for kernel in kernels]
    if not names:
        raise ValueError(
            'the source defines no kernel: write one as extern "C" __global__ void name(...) {...}'
        )
    if name is None and len(set(names)) > 1:
        raise ValueError(f"the source has several kernels: pass name= one of {names}")
    name = names[0] if name is None else name
    if name not in names:
        raise ValueError(f"the source has no kernel named {name!r}, only {names}")
    if names.count(name) > 1:
        raise ValueError(f"the source defines {name} more than once: give each its own name")
    return kernels[names.index(name)]


def parse(source: str, name: str | None, fast_math: bool) -> tuple[RawUnit, tuple[Parameter, ...]]:
    """The unit for one kernel of `source`, and its parameters. All its kernels share one text."""
    source = source.replace("\r\n", "\n")
    bare = _NOT_CODE.sub(_blank, source)
    found = sorted((m for p in _ALIASES for m in p.finditer(bare)), key=re.Match.start)
    code = _DIRECTIVE.sub(_blank, bare)
    kernels = list(_KERNEL.finditer(_ATTRIBUTE.sub(_blank, code)))
    chosen = _chosen(kernels, name)

    text, parameters = source, {}
    for kernel in reversed(kernels):
        aliases = {m["name"]: m["type"] for m in found if m.start() < kernel.start()}
        try:
            parameters[kernel] = _parameters(kernel, aliases)
        except ValueError:
            if kernel is chosen:
                raise
            continue
        end = kernel.end()
        text = text[:end] + _checks(parameters[kernel], source.count("\n", 0, end) + 1) + text[end:]
        if not re.search(r"\bextern\b", leading := _leading(code, kernel)):
            start = kernel.start() - len(leading.lstrip())
            text = text[:start] + 'extern "C" ' + text[start:]
    text = f'#include "fuse.h"\n#line 1 "{USER_FILE}"\n{text}\n'
    return RawUnit(chosen[1], text, source, fast_math), parameters[chosen]


RawUnit.__module__ = Parameter.__module__ = "fuse.pickling"  # a path that never moves
