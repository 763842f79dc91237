"""`%load_ext fuse`, and the cell magics `%%fuse.profile` and `%%fuse.compare`."""

import ast
import io
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from importlib import import_module
from time import perf_counter
from typing import Any
from weakref import ref

import numpy as np

from fuse.base import redirection
from fuse.base.counters import stats
from fuse.base.nesting import found
from fuse.base.placement import get_device
from fuse.frontend.arrays import Array
from fuse.recording.evaluation import evaluate
from fuse.tools.agreement import Verdict, compare_text, difference, is_numeric, tolerance
from fuse.tools.baseline import numpy_copies, real_numpy
from fuse.tools.profiling import profile
from fuse.tools.side_by_side import Race
from fuse.tools.tables import plural


def load(shell: Any) -> None:
    redirection.redirect_imports()
    for name, magic in _MAGICS.items():
        bound = partial(magic, shell)
        bound.__doc__ = magic.__doc__
        shell.register_magic_function(bound, "cell", name)
    if names := [name for name, value in _variables(shell).items() if value is np]:
        print(f"`{names[0]}` is still NumPy itself: run its import again to put it on fuse.")


def unload(shell: Any) -> None:
    redirection.restore_imports()
    for name in _MAGICS:
        shell.magics_manager.magics["cell"].pop(name, None)


def _variables(shell: Any) -> dict[str, Any]:
    """What the user has defined, without IPython's history."""
    hidden = shell.user_ns_hidden
    return {k: v for k, v in shell.user_ns.items() if k[0] != "_" and hidden.get(k, k) is not v}


class _Cell:
    """A cell's code. Running it computes the arrays that it leaves, as NumPy would have."""

    def __init__(self, shell: Any, text: str) -> None:
        self.shell, source = shell, shell.transform_cell(text)
        # Under a name of its own, where tracebacks and profiles find its lines.
        file = shell.compile.cache(source, shell.execution_count)
        tree = shell.transform_ast(shell.compile.ast_parse(source, file))
        ends_in_value = tree.body and isinstance(tree.body[-1], ast.Expr)
        last = ast.Expression(tree.body.pop().value) if ends_in_value else None
        self.body = shell.compile(tree, file, "exec")
        self.last = last and shell.compile(last, file, "eval")
        # As if on the cell's last line, which is where a profile then shows that work.
        ending = ast.parse("finish(value)", mode="eval")
        ast.increment_lineno(ending, max(len(source.rstrip().splitlines()) - 1, 0))
        self.ending = compile(ending, file, "eval")

    def run(self) -> Any:
        names, before = self.shell.user_ns, _variables(self.shell)
        pending = {name: _pending(value) for name, value in before.items()}
        exec(self.body, names)
        value = eval(self.last, names) if self.last else None

        def finish(value: Any) -> None:
            now = _variables(self.shell)
            changed = [v for k, v in now.items() if _pending(v) != pending.get(k)]
            evaluate(arrays := found([changed, value], Array))
            for name in {array.device for array in arrays} - {"cpu"}:
                get_device(name).synchronize()

        eval(self.ending, {"__name__": "__main__", "finish": finish, "value": value})
        return value


def _pending(value: Any) -> list[Any]:
    """What stands for the work that the arrays in a variable still wait for."""
    try:
        nodes = [array._cell and array._cell.node for array in found(value, Array)]
    except RecursionError:  # it contains itself
        return []
    return [ref(node) for node in nodes if node and node.args]


def _show(report: Any) -> None:
    import_module("IPython.display").display(report)


def _usage_error(message: str) -> Any:
    return import_module("IPython.core.error").UsageError(message)


def _profile(shell: Any, line: str, text: str) -> Any:
    """Run the cell, and show where its time went. `%%fuse.profile NAME` also keeps the profile."""
    name, cell = _result_name(line), _Cell(shell, text)
    with profile() as result:
        value = cell.run()
    _deliver(shell, name, result)
    return value


def _result_name(line: str) -> str:
    if line.strip() and not line.strip().isidentifier():
        raise _usage_error(f"give a variable's name for the report, or nothing, not {line!r}")
    return line.strip()


def _deliver(shell: Any, name: str, report: Any) -> None:
    if name:
        shell.user_ns[name] = report
    _show(report)


@contextmanager
def _on_copies(shell: Any) -> Iterator[None]:
    """Let the cell run on NumPy's copies of the variables, and put everything back afterwards."""
    names, saved = shell.user_ns, dict(shell.user_ns)
    streams = np.random.get_state(), random.getstate()
    try:
        names.update(numpy_copies(_variables(shell)))
        with real_numpy(names):
            yield
    finally:
        for name in names.keys() - saved.keys():
            del names[name]
        names.update(saved)
        np.random.set_state(streams[0])
        random.setstate(streams[1])


def _numbers(value: Any) -> list[Any]:
    try:
        leaves = found(value, (Array, np.ndarray, np.generic, float, complex))
    except RecursionError:
        return []
    return [leaf for leaf in leaves if not hasattr(leaf, "dtype") or is_numeric(leaf)]


def _compare_variables(got: dict[str, Any], want: dict[str, Any]) -> Verdict:
    wrong, worst, count = [], 0.0, 0
    for name in want:
        ours, theirs = _numbers(got.get(name)), _numbers(want[name])
        pairs = [(np.asarray(a), np.asarray(b)) for a, b in zip(ours, theirs)]
        errors = [(difference(a, b), tolerance(b.dtype)) for a, b in pairs]
        if len(ours) != len(theirs) or any(error > limit for error, limit in errors):
            wrong.append(name)
        worst, count = max([worst, *[error for error, _ in errors]]), count + bool(theirs)
    if wrong:
        return Verdict(False, f"THESE DIFFER: {', '.join(wrong)}.")
    how = f"agree, to a relative difference of {worst:.1e}" if worst else "are identical"
    return Verdict(True, f"The arrays and numbers in {plural(count, 'variable')} {how}.")


def _timed(cell: _Cell) -> tuple[float, str, dict[str, Any]]:
    """The seconds, what was printed, and the variables with the cell's value."""
    printed = io.StringIO()
    with redirect_stdout(printed):
        start = perf_counter()
        value = cell.run()
        seconds = perf_counter() - start
    return seconds, printed.getvalue(), _variables(cell.shell) | {_VALUE: value}


def _compare(shell: Any, line: str, text: str) -> Any:
    """Run the cell with NumPy on copies of the variables, then with fuse, and compare the two."""
    name, cell = _result_name(line), _Cell(shell, text)
    with _on_copies(shell):
        plain_seconds, plain_output, want = _timed(cell)
    before = stats()
    seconds, output, got = _timed(cell)
    sys.stdout.write(output)
    verdicts = [_compare_variables(got, want)]
    verdicts += [compare_text(output, plain_output)] if output or plain_output else []
    notes = []
    if found(list(want.values()), Array):
        notes.append("The run with NumPy used fuse arrays too, so its time is not NumPy's alone.")
    if stats().compiles > before.compiles:
        notes.append("Kernels were compiled meanwhile, so another run may be quicker.")
    _deliver(shell, name, Race(plain_seconds, seconds, verdicts, notes))
    return got[_VALUE]


_VALUE = "the cell's value"
_MAGICS = {"fuse.profile": _profile, "fuse.compare": _compare}
