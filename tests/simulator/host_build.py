"""Compiles a noted kernel's text for the host, with the clang in the ziglang wheel."""

import re
from functools import cache
from importlib.metadata import version
from pathlib import Path

import ziglang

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


@cache
def _toolchain() -> str:
    builders = [(HERE / name).read_text() for name in ("host_build.py", "instrument.py")]
    return digest(version("ziglang"), builders, texts("kernel"))


def _defines(note: Note) -> list[str]:
    """The macros that the real compiler had: those in its options, and those it sets itself."""
    arch = note.binary["arch"]
    if arch.startswith("gfx"):
        defines = ["__HIPCC_RTC__=1", "__HIP_DEVICE_COMPILE__=1", f"__{arch}__=1"]
    else:
        defines = ["__CUDACC_RTC__=1", f"__CUDA_ARCH__={arch.partition('_')[2]}0"]
    defines.append(f"SIM_WARP_SIZE={note.binary['warp_size']}")
    defines += re.findall(r"(?m)^(?:-D|--define-macro)[\s=]?(.+)", "\n".join(note.options))
    return [f"-D{define}" for define in defines]


def _entries(binary: Binary) -> str:
    """The table of kernels that the driver reads. They may be global or in namespace fuse."""
    lists, rows = [], []
    for i, kernel in enumerate(binary["kernels"]):
        if kernel["name"].startswith("_Z"):  # not extern "C"
            continue
        for field in ("sizes", "offsets"):
            values = "".join(f"{value}, " for value in kernel[field])
            lists.append(f"constexpr ::sim::Size sim_{field}{i}[] = {{{values}0}};")
        call = f"::sim::Call<{kernel['name']}>"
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
        for path in (root() / "headers" / headers).iterdir():
            if path.name in ("target_cuda.h", "target_hip.h"):
                (folder / path.name).write_text((HERE / "kernel/target.h").read_text())
            elif path.name != "done":
                (folder / path.name).symlink_to(path)

    return made("includes", digest(headers, _toolchain()), make)


def build(note: Note, driver: str) -> Path:
    def make(folder: Path) -> None:
        source, ir, objects = (folder / f"kernel.{kind}" for kind in ("cpp", "ll", "o"))
        source.write_text(note.source + _entries(note.binary))
        clang = [ZIG, "clang", *FLAGS]
        search = ["-I", _includes(note.headers), "-include", HERE / "kernel/language.h"]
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
