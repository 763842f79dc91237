"""`python -m fuse run`: a script or module as `python` would run it, with its NumPy on fuse."""

import builtins
import os
import pkgutil
import runpy
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from types import ModuleType, TracebackType
from typing import Any

from fuse.base.authorship import is_fuses
from fuse.base.redirection import redirect_imports

# What `python -m` itself calls. The public `run_module` takes `__main__` away again afterwards,
# when threads and exit handlers may still need it.
_run_as_main: Callable[..., Any] = runpy._run_module_as_main  # type: ignore[attr-defined]


def run(target: str, args: Sequence[str], is_module: bool) -> None:
    """Whatever the program raises goes on to Python, which reports it and sets the exit status."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins)
    if sys.version_info < (3, 14):
        vars(main).update(__annotations__={})
    sys.argv = [target, *args]
    redirect_imports(target.partition(".")[0] if is_module else "")
    try:
        if is_module:
            _run_as_main(target)
        elif pkgutil.get_importer(target):  # a folder or a zip file
            _put_first_on_path(os.path.abspath(target), always=True)
            _run_as_main("__main__", alter_argv=False)
        else:
            _put_first_on_path(os.path.dirname(os.path.realpath(target)), always=False)
            exec(_code_of(os.path.abspath(target), main), vars(main))
    except SystemExit:
        raise
    except BaseException:
        _report_without_fuse()
        raise


def _put_first_on_path(folder: str, always: bool) -> None:
    """In place of the current folder, which `-m fuse` put there."""
    if not sys.flags.safe_path:
        sys.path[0] = folder
    elif always:
        sys.path.insert(0, folder)


def _code_of(path: str, main: ModuleType) -> Any:
    is_compiled = path.endswith(".pyc")
    loader = (SourcelessFileLoader if is_compiled else SourceFileLoader)("__main__", path)
    vars(main).update(__file__=path, __cached__=None, __loader__=loader)
    if is_compiled:
        return loader.get_code("__main__")
    return compile(loader.get_data(path), path, "exec", dont_inherit=True)


def _report_without_fuse() -> None:
    """Leave out the runner's frames and fuse's, as NumPy's C code would show none."""
    report = sys.excepthook

    def excepthook(kind: Any, error: BaseException, traceback: TracebackType | None) -> None:
        sys.excepthook = report
        while traceback and not is_fuses(traceback.tb_frame.f_code.co_filename):
            traceback = traceback.tb_next
        _trim(error.with_traceback(traceback), set())
        report(kind, error, error.__traceback__)

    sys.excepthook = excepthook


def _trim(error: BaseException | None, seen: set[int]) -> None:
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    entries, entry = [], error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    kept = None
    for entry in reversed(entries):
        if not is_fuses(entry.tb_frame.f_code.co_filename):
            entry.tb_next, kept = kept, entry
    error.__traceback__ = kept
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for other in (error.__cause__, error.__context__, *members):
        _trim(other, seen)
