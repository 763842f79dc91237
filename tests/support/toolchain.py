"""Skipping for want of a GPU compiler or tool, which FUSE_REQUIRE_COMPILERS turns into failing."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from fuse.base.backend import load_backend
from fuse.base.errors import MissingCompilerError


def missing(reason):
    (pytest.fail if os.environ.get("FUSE_REQUIRE_COMPILERS") else pytest.skip)(str(reason))


def need_compiler(vendor):
    try:
        load_backend(vendor).compiler_version()
    except MissingCompilerError as error:
        missing(error)


def objdump():
    for folder in os.get_exec_path():
        for path in sorted(Path(folder).glob("llvm-objdump*"), reverse=True):
            if shutil.which(path):
                return path
    missing("llvm-objdump is not installed")


def nvdisasm():
    """NVIDIA's disassembler, from its wheel or from a toolkit."""
    wheels = find_spec("nvidia")
    for folder in wheels.submodule_search_locations if wheels else ():
        for path in Path(folder).glob("*/bin/nvdisasm"):
            return path
    return shutil.which("nvdisasm") or missing("nvdisasm is not installed")
