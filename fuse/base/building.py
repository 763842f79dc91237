"""The build's one step of its own. setuptools loads this file by itself, before NumPy is there."""

import compileall

from setuptools.command.build_ext import build_ext


class BuildExtensions(build_ext):  # type: ignore[misc]
    def run(self) -> None:
        """Give an editable install the bytecode that pip gives any other.

        Where Python is told to write none, each program would otherwise spend a tenth of a second
        on the source of the compiler.
        """
        in_place = self.inplace or self.editable_mode
        super().run()
        for folder in self.distribution.package_dir.values() if in_place else ():
            compileall.compile_dir(folder, quiet=1)
