"""Telling the user's own files from those of Python, of installed libraries and of fuse."""

import os
import sys
from functools import cache
from pathlib import Path

from fuse.base.backend import MODULES
from fuse.base.callers import PACKAGE

_INSTALL_FOLDERS = {"site-packages", "dist-packages"}


def is_fuses(file: str) -> bool:
    backends = getattr(sys.modules.get(MODULES["cpu"].partition(".")[0]), "__path__", ())
    # A compiled module names its source relative to the project.
    return file.startswith((PACKAGE, f"fuse{os.sep}", *[path + os.sep for path in backends]))


@cache
def is_users(file: str) -> bool:
    """A project that is installed in editable mode counts as the user's own, and so does a cell."""
    if file.startswith("<"):
        return file.startswith(("<ipython-input", "<stdin", "<python-input"))
    path = Path(os.path.abspath(file))
    if is_fuses(file) or _INSTALL_FOLDERS & set(path.parts):
        return False
    if path.is_relative_to(Path(os.__file__).parent):
        return False
    roots = [Path(os.path.abspath(root)) for root in sys.path if isinstance(root, str)]
    return not any(path in _installed_in(root) for root in roots if path.is_relative_to(root))


@cache
def _installed_in(folder: Path) -> frozenset[Path]:
    """The files that an installer has put in a folder, as `pip install --target` does."""
    if not any(folder.glob("*.dist-info")):
        return frozenset()
    from importlib.metadata import distributions  # slow to import, and seldom needed

    found = distributions(path=[str(folder)])
    return frozenset(folder / file for each in found for file in each.files or ())
