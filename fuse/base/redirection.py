"""Making the user's own `import numpy` give `fuse.numpy`, while libraries keep the real one.

Every import statement calls `__import__` with its module's globals, which say whose it is.
"""

import builtins
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from fuse.base.authorship import is_users

_previous = builtins.__import__
_hooked = _active = False
_package = ""  # one that is the user's own although it is installed


def is_active() -> bool:
    return _active


def redirect_imports(package: str = "") -> None:
    """Start, here and in the workers that `multiprocessing` spawns."""
    global _previous, _hooked, _active, _package
    _active, _package = True, package
    if not _hooked:  # for good, as another hook may come to call this one
        _hooked, _previous = True, builtins.__import__
        builtins.__import__ = _import
        _extend_to_workers()


def restore_imports() -> None:
    global _active
    _active = False


@contextmanager
def paused() -> Iterator[None]:
    global _active
    was_active, _active = _active, False
    try:
        yield
    finally:
        _active = was_active


def is_users_module(namespace: Mapping[str, Any]) -> bool:
    name, file = namespace.get("__name__"), namespace.get("__file__")
    if name in ("__main__", "__mp_main__") or str(name).partition(".")[0] == (_package or None):
        return True
    return isinstance(file, str) and is_users(file)


def _import(
    name: str,
    globals: Mapping[str, Any] | None = None,
    locals: Mapping[str, Any] | None = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> Any:
    module = _previous(name, globals, locals, fromlist, level)
    if not name.startswith("numpy") or name.partition(".")[0] != "numpy" or level:
        return module
    if not (_active and isinstance(globals, dict) and is_users_module(globals)):
        return module
    if fromlist:  # what is private has no counterpart
        return module if "._" in name else import_module(f"fuse.{name}")
    return import_module("fuse.numpy")


class _InWorker:
    """Unpickling this starts the redirection."""

    def __reduce__(self) -> tuple[Any, ...]:
        return redirect_imports, (_package,)


redirect_imports.__module__ = "fuse.pickling"


def _extend_to_workers() -> None:
    """A spawned worker unpickles some facts about its parent before it imports the main module."""
    spawn: Any = import_module("multiprocessing.spawn")
    facts = spawn.get_preparation_data

    def with_redirection(name: str) -> Any:
        data = facts(name)
        if _active and name == "ignore":  # a fork server, which would import the main module early
            data.pop("init_main_from_path", None)
        return data | ({"fuse": _InWorker()} if _active else {})

    spawn.get_preparation_data = with_redirection
