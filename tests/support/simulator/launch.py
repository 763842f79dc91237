"""Builds a stand-in driver, and the environment in which a Python process loads it."""

import os
import platform
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

from .store import HERE, SimulatorError, digest, made, root, run, texts

__all__ = ["VENDORS", "SimulatorError", "environment"]

# For each vendor: the stand-in's source, its name, and the package that loads it.
VENDORS = {
    "cuda": ("cuda.cpp", "libcuda.so.1", "cuda"),
    "rocm": ("hip.cpp", "libamdhip64.so", "hip"),
}


def build_driver(vendor: str) -> Path:
    """A folder laid out like an installation, with the stand-in in its lib/."""
    source, name, _ = VENDORS[vendor]
    rocm = os.environ.get("ROCM_PATH") or os.environ.get("ROCM_HOME") or "/opt/rocm"
    real = Path(rocm).resolve() if vendor == "rocm" else None

    def make(folder: Path) -> None:
        (folder / "lib").mkdir()
        flags = ["-std=c++17", "-O1", "-fPIC", "-shared", "-fno-semantic-interposition"]
        # The two stand-ins share no state, even in one process.
        flags.append(f"-Wl,--version-script={HERE / 'driver/exports.map'}")
        output = ["-ldl", f"-Wl,-soname,{name}", "-o", str(folder / "lib" / name)]
        command = [*_compiler(), *flags, HERE / "driver" / source, *output]
        run(command, "building the stand-in driver")
        if real:  # everything but the driver stays real
            for path in [*real.glob("*"), *real.glob("lib/*")]:
                link = folder / path.relative_to(real)
                if not link.exists() and not path.name.startswith(name):
                    link.symlink_to(path)

    return made("drivers", digest(vendor, real, texts("driver"), texts("kernel")["abi.h"]), make)


def build_blas() -> Path:
    """A folder whose lib/ has the stand-in for cuBLAS and hipBLAS, under each vendor's names."""

    def make(folder: Path) -> None:
        (folder / "lib").mkdir()
        built = folder / "lib/libhipblas.so"
        flags = ["-std=c++17", "-O1", "-fPIC", "-shared", "-ldl", "-o", str(built)]
        run([*_compiler(), HERE / "blas/blas.cpp", *flags], "building the stand-in BLAS")
        for name in ("libcublas.so.13", "libcublasLt.so.13"):
            shutil.copy(built, folder / "lib" / name)

    return made("blas", digest(texts("blas"), texts("driver")["builtins.h"]), make)


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX") or "c++")


def environment(vendor: str) -> dict[str, str]:
    """The variables under which a Python process, and its children, see simulated devices."""
    _, name, package = VENDORS[vendor]
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise SimulatorError("the simulator runs only on x86-64 Linux")
    for needed in (package, "ziglang", "msgpack"):
        if not find_spec(needed):
            raise SimulatorError(f"{needed} is missing; run: pip install -e '.[{vendor},cc,test]'")

    variables = dict(os.environ, FUSE_SIMULATED="1", FUSE_SIM_DIR=str(root()))
    driver = f"FUSE_SIM_{vendor.upper()}_DRIVER"
    if driver in variables:  # already inside this simulator
        return variables

    def prepend(variable: str, path: Path) -> None:
        variables[variable] = os.pathsep.join(filter(None, [str(path), os.environ.get(variable)]))

    folder = build_driver(vendor)
    variables[driver] = str(folder / "lib" / name)
    prepend("PYTHONPATH", HERE / "site")
    if vendor == "rocm":
        variables["ROCM_PATH"] = str(folder)
    else:
        prepend("LD_LIBRARY_PATH", folder / "lib")
    # A binary that was cached outside the simulator comes with no note of its text.
    cache = Path(os.environ.get("FUSE_CACHE_DIR") or root() / "cache")
    variables["FUSE_CACHE_DIR"] = str(cache / "simulated")
    return variables
