"""Compiles a noted kernel's text for the host, with the clang in the ziglang wheel."""

import re
from functools import cache
from importlib.metadata import version
from pathlib import Path

import ziglang

from .assembly import as_calls
from .binaries import Binary
from .instrument import instrument
from .notes import Note
from .store import HERE, digest, made, root, run, texts

ZIG = Path(ziglang.__file__).with_name("zig")
FLAGS = [
    "-std=c++17",
    "-O0",
    "-w",
    "-fPIC",
    "-fno-plt",
    "-fvisibility=hidden",
    "-fno-exceptions",
    "-fno-rtti",
    "-fno-threadsafe-statics",
    "-fno-asynchronous-unwind-tables",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-fsanitize=array-bounds",
    "-fno-sanitize-recover=array-bounds",
]

# An `extern __shared__` array becomes a pointer to the driver's memory.
_DYNAMIC_SHARED = re.compile(
    r"extern +__shared__ +(?:__align__\(\d+\) +)?([\w:<> ]+?) +(\w+) *\[\]"
)
_POINTER = r"\1* const \2 = (\1*)::sim::sim_dynamic_shared"


@cache
def _toolchain() -> str:
    names = "assembly.py", "host_build.py", "instrument.py"
    builders = [(HERE / name).read_text() for name in names]
    return digest(version("ziglang"), builders, texts("kernel"))


def _defines(note: Note) -> list[str]:
    """The macros that the real compiler had: those in its options, and those it sets itself."""
    arch = note.binary["arch"]
    if arch.startswith("gfx"):
        defines = ["__HIPCC_RTC__=1", "__HIP_DEVICE_COMPILE__=1", f"__{arch}__=1"]
        defines.append(f"__{arch[:-2].upper()}__=1")  # its family, such as GFX11
    else:
        defines = ["__CUDACC_RTC__=1", f"__CUDA_ARCH__={arch.partition('_')[2]}0"]
    defines.append(f"SIM_WARP_SIZE={note.binary['warp_size']}")
    defines += re.findall(r"(?m)^(?:-D|--define-macro)[\s=]?(.+)", "\n".join(note.options))
    return [f"-D{define}" for define in defines]


def _entries(binary: Binary, source: str) -> str:
    """The table of kernels that the driver reads. They may be global or in namespace fuse."""
    lists, rows = [], []
    scope = "" if re.search(r"namespace fuse\s*\{", source) else "::"
    for i, kernel in enumerate(binary["kernels"]):
        if kernel["name"].startswith("_Z"):  # not extern "C"
            continue
        for field in ("sizes", "offsets"):
            values = "".join(f"{value}, " for value in kernel[field])
            lists.append(f"constexpr ::sim::Size sim_{field}{i}[] = {{{values}0}};")
        call = f"::sim::Call<{scope}{kernel['name']}>"
        rows.append(
            f'{{"{kernel["name"]}", {call}::call, {call}::sizes, sim_sizes{i}, sim_offsets{i}, '
            f"{kernel['max_threads']}, {kernel['shared_bytes']}}}, "
        )
    return "\n".join(
        [
            "\nnamespace fuse {",
            *lists,
            f"constexpr ::sim::Entry sim_entries[] = {{{''.join(rows)}{{}}}};",
            'extern "C" __global__ const ::sim::Image sim_image',
            f'{{"{binary["arch"]}", sim_entries}};',
            "}\n",
        ]
    )


def _includes(headers: str) -> Path:
    """The program's headers, with the simulator's in place of those that hold vendor builtins."""

    def make(folder: Path) -> None:
        source = root() / "headers" / headers
        for path in source.rglob("*"):
            name = path.relative_to(source).as_posix()
            if path.is_dir() or name == "done":
                continue
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if name in ("target/cuda.h", "target/hip.h"):
                (folder / name).write_text((HERE / "kernel/target.h").read_text())
            elif name == "target/cuda_matrix.h":
                (folder / name).write_text(as_calls(path.read_text()))
            else:
                (folder / name).symlink_to(path)

    return made("includes", digest(headers, _toolchain()), make)


def _preamble(note: Note, includes: Path) -> list[str | Path]:
    """The options that include language.h. Parsing the prelude is most of a small kernel's build,
    so all of it that no blueprint changes is precompiled too."""
    if not re.match(r'(\s*//.*\n)*\s*#include "fuse.h"', note.source):
        return ["-include", HERE / "kernel/language.h"]
    text = _fixed_headers(includes)
    defines = [d for d in _defines(note) if re.split("[=(]", d[2:])[0] in text]

    def make(folder: Path) -> None:
        prelude = (includes / "fuse.h").read_text().replace('#include "gpu/primitives.h"', "")
        for name, content in texts("kernel").items():  # copies, whose times never change
            (folder / name).write_text(content)
        (folder / "fixed.h").write_text(f'#include "language.h"\n{prelude}')
        header = ["-x", "c++-header", "-fpch-instantiate-templates", folder / "fixed.h"]
        command = [ZIG, "clang", *FLAGS, *defines, "-I", includes, *header]
        run([*command, "-o", folder / "fixed.pch"], "precompiling the prelude")

    return ["-include-pch", made("precompiled", digest(includes, defines), make) / "fixed.pch"]


@cache
def _fixed_headers(includes: Path) -> str:
    return "".join(p.read_text() for p in includes.rglob("*.h") if p.parent.name != "gpu")


def build(note: Note, driver: str) -> Path:
    def make(folder: Path) -> None:
        source, ir, objects = (folder / f"kernel.{kind}" for kind in ("cpp", "ll", "o"))
        text = _DYNAMIC_SHARED.sub(_POINTER, note.source)
        source.write_text(text + _entries(note.binary, text))
        clang = [ZIG, "clang", *FLAGS]
        includes = _includes(note.headers)
        search = ["-I", includes, *_preamble(note, includes)]
        front = [*clang, *_defines(note), *search, "-S", "-emit-llvm", source, "-o", ir]
        run(front, "the host build of a kernel")
        ir.write_text(instrument(ir.read_text()))
        run([*clang, "-c", ir, "-o", objects], "the host build of a kernel")
        # The driver's own dependencies bring the C and maths libraries.
        run(
            [ZIG, "ld.lld", "-shared", "-s", objects, driver, "-o", folder / "kernel.so"], "linking"
        )
        ir.unlink()
        objects.unlink()

    return made("kernels", digest(note, _toolchain()), make) / "kernel.so"
