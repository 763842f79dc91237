"""What hardware.py needs, checked before any of a card's time is spent. This imports none of it."""

import os
import re
import shutil
import sys
import tempfile
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
SCRATCH_GIB = 12  # for one suite's inputs, and NumPy's results
BINDINGS = {"cuda": ("cuda.bindings", "cuda-python"), "rocm": ("hip", "hip-python")}
# Each fails unless its library can use the card.
PEERS = {
    "CuPy": "import cupy; cupy.ones(2).sum().item()",
    "PyTorch": "import torch, triton; torch.ones(2, device='cuda').sum().item()",
    "JAX": "import jax; jax.devices('gpu')",
}


class Lack(NamedTuple):
    what: str
    cure: str
    without: str = ""  # what is lost; empty if nothing can run


def release(text: str) -> list[int]:
    match = re.match(r"\d+(\.\d+)*", text)
    return [int(part) for part in match[0].split(".")] if match else []


def lacks_of(requirements: list[str]) -> list[Lack]:
    """Each is a name, or `name>=version`."""
    lacks = []
    for requirement in requirements:
        name, _, least = requirement.partition(">=")
        try:
            if release(found := version(name)) < release(least):
                what = f"{name} is {found}, and must be {least} or later"
                lacks.append(Lack(what, f"pip install '{requirement}'"))
        except PackageNotFoundError:
            lacks.append(Lack(f"{name} is not installed", f"pip install '{requirement}'"))
    return lacks


def has_module(name: str) -> bool:
    return bool(find_spec(name.partition(".")[0]) and find_spec(name))


def sanitizer() -> str | None:
    search = os.pathsep.join([*os.get_exec_path(), "/usr/local/cuda/bin"])
    return shutil.which("compute-sanitizer", path=search)


def build_lacks() -> list[Lack]:
    import tomllib

    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["build-system"]["requires"]
    lacks = lacks_of(needs)
    if not shutil.which(os.environ.get("CC", "cc").split()[0]):
        lacks.append(Lack("there is no C compiler", "install gcc or clang"))
    return [lack._replace(without="fuse runs uncompiled, with slower calls") for lack in lacks]


def lacks(device: str, simulated: bool) -> list[Lack]:
    if sys.version_info < (3, 11):  # noqa: UP036
        return [Lack(f"Python is {sys.version.split()[0]}", "use 3.11 or later")]
    import tomllib

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    found = lacks_of([*project["dependencies"], "pytest", "scipy", "mpmath"])
    module, package = BINDINGS[device]
    if not has_module(module):
        found.append(Lack(f"{package} is not installed", f"pip install '.[{device}]'"))
    free = shutil.disk_usage(tempfile.gettempdir()).free / 2**30
    if free < SCRATCH_GIB and not simulated:
        what = f"{tempfile.gettempdir()} has {free:.1f} GiB free, of the {SCRATCH_GIB} needed"
        found.append(Lack(what, "set TMPDIR to a larger disk"))
    if device == "cuda" and not simulated and not sanitizer():
        cure = "install the CUDA toolkit"
        found.append(Lack("compute-sanitizer was not found", cure, "no kernel is sanitized"))
    return found + build_lacks()
