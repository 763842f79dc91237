"""Compiling for a GPU. NVRTC and HIPRTC have the same calls, under different prefixes."""

import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fuse.base.backend import Code, Compiled, Problem
from fuse.base.errors import CompileError

from ..common.cache import cached
from ..common.headers import headers
from .hardware import H100
from .plan import Blueprint, Task
from .routines import choose

MAX_THREADS = 16
_INCLUDE = re.compile(r'#include "(.+)"')

CompileFor = Callable[[str], Compiled]  # takes a target


class Rejected(CompileError):
    """The compiler ran, and `log` has its complaints."""

    log = ""


class Compiler:
    """One vendor's run-time compiler."""

    def __init__(self, module: Any, prefix: str, version: str) -> None:
        self.module, self.prefix, self.version = module, prefix, version

    def options(self, target: str, fast_math: bool) -> list[str]:
        raise NotImplementedError

    def outputs(self, program: Any, target: str) -> tuple[bytes, str]:
        """The binary and the assembly of a compiled program."""
        raise NotImplementedError

    def compile(self, code: Code, blueprint: Blueprint, target: str) -> Compiled:
        return self.compile_text(code.source, blueprint.defines(code), code.fast_math, target)

    def compile_text(
        self, source: str, defines: Mapping[str, object], fast_math: bool, target: str
    ) -> Compiled:
        options = self.options(target, fast_math)
        options += [f"-D{name}={value}" for name, value in defines.items()]

        def build() -> bytes:
            binary, assembly, log = self.build(source, options, target)
            return f"{assembly}\0{log}\0".encode() + binary

        assembly, log, binary = cached([self.version, source, *options], build).split(b"\0", 2)
        return Compiled(binary, assembly.decode(), log.decode())

    def build(self, source: str, options: Sequence[str], target: str) -> Compiled:
        files = _gpu_headers()
        texts, names = [text.encode() for text in files.values()], [name.encode() for name in files]
        unit = bytearray(source.encode() + b"\0")  # hip-python would keep `bytes` for ever
        program = self.call("CreateProgram", unit, b"fused.cu", len(files), texts, names)
        try:
            encoded = [option.encode() for option in options]
            (status,) = self.function("CompileProgram")(program, len(encoded), encoded)
            log = self.text(program, "ProgramLog")
            if status:
                error = Rejected(
                    f"{self.version} could not compile a kernel for {target} ({status.name}). If "
                    "it does not know that target, install a newer one; otherwise please report "
                    f"this, with the output of fuse.source().\n{log}"
                )
                error.log = log
                raise error
            return Compiled(*self.outputs(program, target), log)
        finally:
            self.destroy(program)

    def destroy(self, program: Any) -> None:
        self.call("DestroyProgram", program)

    def function(self, name: str) -> Any:
        return getattr(self.module, self.prefix + name)

    def call(self, name: str, *args: Any) -> Any:
        status, *results = self.function(name)(*args)
        if status:
            raise CompileError(f"{self.prefix}{name} failed with {status.name}.")
        return results[0] if results else None

    def read(self, program: Any, part: str) -> bytes:
        buffer = bytearray(self.call(f"Get{part}Size", program))
        if buffer:
            self.call(f"Get{part}", program, buffer)
        return bytes(buffer)

    def text(self, program: Any, part: str) -> str:
        return self.read(program, part).replace(b"\0", b"").decode(errors="replace")


def side_by_side(jobs: Sequence[CompileFor], target: str) -> list[Compiled]:
    """The compilers' bindings let other threads run meanwhile."""
    threads = min(len(jobs), os.cpu_count() or 1, MAX_THREADS)
    if threads < 2 or not threading.main_thread().is_alive():  # at exit, no pool takes work
        return [job(target) for job in jobs]
    pool = ThreadPoolExecutor(threads, "fuse compiler")
    try:
        return list(pool.map(lambda job: job(target), jobs))
    finally:
        pool.shutdown(cancel_futures=True)


def _gpu_headers() -> dict[str, str]:
    cpu_only = ("cpu/", "target/cpu")
    return {name: text for name, text in headers().items() if not name.startswith(cpu_only)}


def standalone(code: Code, problem: Problem) -> str:
    """The source with blueprint and prelude inlined. No blueprint depends on the warp size."""
    defines = {"FUSE_STANDALONE": 1, **choose(Task(code, problem, H100))[1].blueprint.defines(code)}
    lines = [f"#define {name} {value}" for name, value in defines.items()]
    return "\n".join([*lines, "", *_inlined(code.source, _gpu_headers(), set()), ""])


def _inlined(text: str, files: Mapping[str, str], seen: set[str]) -> Iterator[str]:
    """The lines of `text` and of what it includes, less the headers that are sure to be there."""
    outer = []  # what had been seen before each open #if
    for line in text.splitlines():
        if line.startswith("#if"):
            outer.append(seen)
            seen = set(seen)
        elif line.startswith("#el"):
            seen = set(outer[-1])
        elif line.startswith("#endif"):
            seen = outer.pop()
        if not (match := _INCLUDE.match(line)):
            if line != "#pragma once":
                yield line
        elif (name := match[1]) not in files:
            yield '#error "This text is for NVRTC and HIPRTC."'
        elif name not in seen:
            seen.add(name)
            guard = "FUSE_" + re.sub(r"\W", "_", name).upper()
            yield f"#ifndef {guard}\n#define {guard}"
            yield from _inlined(files[name], files, seen)
            yield f"#endif  // {name}"
