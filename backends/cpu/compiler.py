"""Finding a C++ compiler, and building shared libraries with it."""

import os
import platform
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, lru_cache, partial
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from fuse.base.errors import CompileError, MissingCompilerError

from ..common.cache import cached, entry_name
from ..common.headers import prelude_dir
from . import process

# Never -ffast-math: it breaks the prelude's rounding tricks, and linking with it sets flush-to-zero
# for the whole process.
FLAGS = (
    "-std=c++17 -O2 -g0 -w -fPIC -shared -pipe -fvisibility=hidden -fno-exceptions -fno-rtti "
    "-fno-stack-protector -fno-strict-aliasing -fno-fast-math -fno-math-errno -fno-trapping-math"
)
# The prelude is vectorised by hand, and GCC's vectoriser contracts multiplies whatever it is told.
GCC_FLAGS = "-fno-tree-vectorize"
# Its expression replacement would run each register's chain in turn, rather than side by side.
# Scheduling before register allocation saves long bodies many spills.
# The passes that are turned off after those take time, and gain nothing in straight-line code.
GCC_KERNEL_FLAGS = (
    "-fno-tree-ter -fschedule-insns -fsched-pressure -fno-schedule-insns2 -fno-tree-vrp "
    "-fno-thread-jumps -fno-tree-pta -fno-ipa-icf -fno-ipa-modref -ftrack-macro-expansion=0"
)
CLANG_FLAGS = "-fno-vectorize -fno-slp-vectorize"
# The part of the prelude that no blueprint changes.
HEAD = '#include "values.h"\n#include "values/reducers.h"\n'
SCRATCH_BYTES = 4 << 20
ROOM_FOR_HEAD = 256 << 20  # each compiler at work has a copy, of 8 MB
INSTALL = "Install g++ or clang++, or run: pip install ziglang."


class Recipe(NamedTuple):
    """How a shared library is built, and its key in the disk cache."""

    key: list[str]
    build: Callable[[], bytes]

    @property
    def name(self) -> str:
        return entry_name(self.key)


class Compiler:
    def __init__(self, command: Sequence[str]) -> None:
        self.command = list(command)
        if not any(word.startswith(("-march=", "-mcpu=")) for word in command):
            x86 = platform.machine().lower() in ("x86_64", "amd64")
            self.command.append("-march=native" if x86 else "-mcpu=native")
        # A compiler is told by its files, so that a process that only loads kernels starts none.
        programs = [os.stat(path) for path in map(shutil.which, command) if path]
        stamps = [f"{status.st_size} {status.st_mtime_ns}" for status in programs]
        self.identity = [*self.command, *stamps, _processor()]
        self._heads: dict[tuple[str, ...], bytes] = {}

    @cached_property
    def macros(self) -> dict[str, str]:
        def build() -> bytes:
            return self.run(["-std=c++17", "-dM", "-E"], '#include "target/cpu.h"')

        text = cached(["macros", *self.identity], build, count=False).decode(errors="replace")
        found = dict([line[8:].partition(" ")[::2] for line in text.splitlines()])
        if "FUSE_VECTOR_BYTES" not in found:
            raise CompileError(f"{self.command[0]} is not a C++ compiler. Set CXX to one.")
        return found

    @cached_property
    def vector_bytes(self) -> int:
        return int(self.macros["FUSE_VECTOR_BYTES"])

    @property
    def is_gcc(self) -> bool:
        return "__clang__" not in self.macros

    @property
    def version(self) -> str:
        version = self.macros.get("__VERSION__", "").strip('"')
        return f"GCC {version}" if self.is_gcc else version

    @property
    def flags(self) -> list[str]:
        flags = f"{FLAGS} {GCC_FLAGS if self.is_gcc else CLANG_FLAGS}".split()
        return flags + ["-mprefer-vector-width=512"] * (self.vector_bytes == 64)

    def library(self, source: str, options: Sequence[str]) -> Recipe:
        flags = [*self.flags, *options]
        return Recipe(self._key(flags, source), lambda: self.run(flags, source))

    def kernel(self, source: str, defines: Sequence[str], fast_math: bool, reorder: bool) -> Recipe:
        """A library of the prelude's functors: a generated kernel, or ready-made loops."""
        common = [*self.flags, f"-ffp-contract={'fast' if fast_math else 'off'}"]
        common += GCC_KERNEL_FLAGS.split() * self.is_gcc
        flags = common + ["-fno-schedule-insns"] * (self.is_gcc and not reorder) + [*defines]
        # A kernel calls next to nothing, and finds that in the process; searching the standard
        # libraries would take longer than the rest of the link. Options such as -fsanitize need it.
        if sys.platform == "linux" and not any(word[:2] == "-f" for word in self.command):
            flags.append("-nostdlib")
        return Recipe(self._key(flags, source), lambda: self.run(flags, source, self._head(common)))

    def _key(self, flags: Sequence[str], source: str) -> list[str]:
        return [*self.identity, self.version, *flags, source]

    def _head(self, flags: Sequence[str]) -> bytes:
        """HEAD as GCC precompiles it, or nothing. It saves most of a small kernel's time."""
        if not self.is_gcc or _room() < ROOM_FOR_HEAD:
            return b""
        if (key := tuple(flags)) not in self._heads:
            flags = [*flags, "-c", "-x", "c++-header"]
            build = partial(self.run, flags, HEAD)
            try:
                self._heads[key] = cached(self._key(flags, HEAD), build, count=False)
            except process.HungError:
                raise  # or the kernel's own compile would wait as long again
            except CompileError:  # as under wrappers that take only ordinary units
                self._heads[key] = b""
        return self._heads[key]

    def run(self, flags: Sequence[str], source: str, head: bytes = b"") -> bytes:
        try:
            with _scratch_folder() as folder:
                unit, output = Path(folder, "kernel.cpp"), Path(folder, "kernel.so")
                unit.write_text(source, encoding="utf-8")
                if head:  # GCC reads the text instead, if a macro of this kernel's would change it
                    Path(folder, "head.h").write_text(HEAD, encoding="utf-8")
                    Path(folder, "head.h.gch").write_bytes(head)
                    flags = [*flags, "-include", f"{folder}/head.h"]
                # With -I, the prelude's values.h would hide the C library's.
                files = ["-iquote", str(prelude_dir()), str(unit), "-o", str(output)]
                status, said = process.run([*self.command, *flags, *files], folder)
                if status == 0 and output.exists():
                    return output.read_bytes()
        except OSError as error:
            _check_room()
            raise CompileError(
                f"Could not run {self.command[0]}: {error}. Check that CXX names a C++ compiler "
                "and that TMPDIR is a folder with free space."
            ) from error
        _check_room()
        log = said.decode(errors="replace").strip() or "(no output)"
        raise CompileError(
            f"{shlex.join(self.command)} failed with status {status}:\n{log[:4000]}\n"
            "fuse needs GCC 12, Clang 14 or newer. Set CXX to choose a compiler, or set it to "
            "'python -m ziglang c++' after: pip install ziglang."
        )


def _room() -> int:
    return shutil.disk_usage(tempfile.gettempdir()).free


@contextmanager
def _scratch_folder() -> Iterator[str]:
    # TemporaryDirectory would also remove it at exit, maybe before its compiler has been stopped.
    folder = tempfile.mkdtemp(prefix="fuse-")
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _check_room() -> None:
    """A full disk is as good as no compiler: the answers must still come."""
    if _room() < SCRATCH_BYTES:
        raise MissingCompilerError(
            f"The compiler has no room in {tempfile.gettempdir()}. Free some, or set TMPDIR to "
            "another folder."
        )


def find_compiler() -> Compiler:
    return _find(os.environ.get("CXX", "").strip(), os.environ.get("PATH"))


@lru_cache(maxsize=8)
def _find(chosen: str, path: str | None) -> Compiler:
    if chosen:
        try:
            program, *arguments = [chosen] if shutil.which(chosen) else shlex.split(chosen)
        except ValueError as error:
            raise CompileError(f"CXX={chosen} is not a command: {error}. Correct it.") from None
        if not (found := shutil.which(program, path=path)):
            raise MissingCompilerError(
                f"CXX names {program}, which was not found. Correct or unset CXX. {INSTALL}"
            )
        return Compiler([os.path.abspath(found), *arguments])
    commands = [[name] for name in ("c++", "g++", "clang++")]
    if (ziglang := find_spec("ziglang")) and ziglang.origin:
        commands.append([str(Path(ziglang.origin).with_name("zig")), "cc"])
    faults = []
    for program, *arguments in commands:
        if found := shutil.which(program, path=path):
            compiler = Compiler([os.path.abspath(found), *arguments])
            try:
                if not compiler.is_gcc or int(compiler.macros["__GNUC__"]) >= 12:
                    return compiler
                faults.append(f" {found} is {compiler.version}, and fuse needs 12 or newer.")
            except CompileError:
                faults.append(f" {found} does not work.")
    raise MissingCompilerError(f"No C++ compiler was found.{''.join(faults)} {INSTALL}")


@cache
def processor_facts() -> dict[str, str]:
    """What the system says of the first core; nothing, except on Linux."""
    try:
        with open("/proc/cpuinfo", encoding="utf-8", errors="replace") as file:
            pairs = [line.partition(":") for line in takewhile(str.strip, file)]
    except OSError:
        return {}
    return {name.strip(): value.strip() for name, _, value in pairs}


def _processor() -> str:
    """What "native" means here. A home folder may be shared by machines of several kinds."""
    facts = processor_facts()
    features = facts.get("flags") or facts.get("Features") or platform.node()
    model = [facts.get(name, "") for name in ("vendor_id", "cpu family", "model", "CPU part")]
    return " ".join([sys.platform, platform.machine(), *platform.libc_ver(), *model, features])
