"""The build's own steps. setuptools loads this file by itself, without the rest of fuse."""

import compileall
import os

import numpy as np
from Cython.Build import cythonize
from setuptools.command.build_ext import build_ext

MOST_JOBS = 8
_API_VERSIONS = "NPY_TARGET_VERSION", "NPY_NO_DEPRECATED_API"


class BuildExtensions(build_ext):  # type: ignore[misc]
    def finalize_options(self) -> None:
        super().finalize_options()
        self.include_dirs.append(np.get_include())
        # What is built with any NumPy 2 then works with every other.
        self.define = [(name, "NPY_2_0_API_VERSION") for name in _API_VERSIONS]

    def build_extensions(self) -> None:
        """Use several cores. Cython cannot share a process, so it goes first, in a pool of them."""
        self.parallel = min(os.cpu_count() or 1, MOST_JOBS)
        folders = sorted({folder for each in self.extensions for folder in each.include_dirs})
        cythonize(self.extensions, nthreads=self.parallel, include_path=folders)  # type: ignore[no-untyped-call]
        super().build_extensions()

    def run(self) -> None:
        """Give an editable install the bytecode that pip gives any other.

        Where Python is told to write none, each program would otherwise spend a tenth of a second
        on the source of the compiler.
        """
        in_place = self.inplace or self.editable_mode
        super().run()
        for folder in self.distribution.package_dir.values() if in_place else ():
            compileall.compile_dir(folder, quiet=1)
