"""Writes docs/functions.md from what each function is seen to do. Run this file."""

import textwrap
import warnings
from contextlib import suppress
from functools import partial
from operator import attrgetter
from pathlib import Path
from unittest import mock

import numpy as np
from checks import counted

import fuse
from fuse.base.nesting import found
from fuse.base.settings import recording
from fuse.engine.program import Program
from fuse.frontend.mirror import Routed
from fuse.functions import compositions

PAGE = Path(__file__).parents[2] / "docs" / "functions.md"
INTRODUCTION = """\
# How each function runs

`python tests/support/function_table.py` writes this page, by calling each function and watching
what it does. A method or operator runs like the function of its name, and so does NumPy's own
function when it is given a fuse array. [guide.md](guide.md) describes the fallback, and the
arguments that send a fused function there.

On the CPU, a call whose operands are all below `min_kernel_size` is NumPy's own, at once, and a
result that is a scalar is computed when it is called. A join of more than six pieces is written a
piece at a time. [architecture.md](architecture.md) has the other cases.

From 16,384 elements and `min_kernel_size`, the usual calls of these fallbacks are recorded instead.
On a GPU, those marked † are recorded at any size, with a table or a filter of any length.

| function | recorded for |
|---|---|
| `gradient`, `trapezoid` | even spacing and `edge_order=1`; any spacing |
| `convolve`†, `correlate`†, `polyval` | up to 32 real taps, or 32 coefficients |
| `select`, `isin`† | up to 16 choices or values |
| `searchsorted`†, `digitize`†, `interp`† | up to 4,096 ascending edges, or 256 knots |
| `bincount`†, `histogram`† | see [cpu.md](cpu.md#scatters); never for bins such as `"auto"` |
| `cross`, `kron`, `rot90` | 3-vectors in the last axis; equal ranks; a view |

On a GPU, [CuPy](gpu.md#sorts-ffts-and-solvers) runs some of the other fallbacks.
"""
FUSED, VIEW, DEVICE, FREE, FALLBACK = HEADINGS = (
    "Fused: recorded, to run in a kernel with the operations around it",
    "Views: no work, and writes go through",
    "On the device: kernels that run when called",
    "No values are needed",
    "Falls back: runs in NumPy, and counts in `stats().fallbacks`",
)

# Each function gets the first of these calls that it accepts.
CALLS = [
    lambda f, x, i: f(x),
    lambda f, x, i: f(i),
    lambda f, x, i: f(x, x),
    lambda f, x, i: f(i, i),
    lambda f, x, i: f(x, 1),
    lambda f, x, i: f(x, 0, 1),
    lambda f, x, i: f(2),
]
OWN_CALLS = {
    "arange eye identity tri fft.fftfreq fft.rfftfreq": lambda f, x, i: f(2),
    "empty ones zeros indices": lambda f, x, i: f((2, 2)),
    "full": lambda f, x, i: f(2, 1),
    "linspace logspace": lambda f, x, i: f(0, 1),
    "fromfunction": lambda f, x, i: f(np.add, (2, 2)),
    "astype can_cast": lambda f, x, i: f(x, np.float32),
    "array_split split repeat roll tile pad": lambda f, x, i: f(x, 2),
    "broadcast_to reshape": lambda f, x, i: f(x, (1, 2, 2)),
    "lib.stride_tricks.sliding_window_view": lambda f, x, i: f(x, (1, 2)),
    "column_stack concat concatenate dstack hstack stack vstack": lambda f, x, i: f([x, x]),
    "cumulative_prod cumulative_sum": lambda f, x, i: f(x, axis=0),
    "where": lambda f, x, i: f(x > 0, x, 0),
    "copyto": lambda f, x, i: f(x, x * 2),
    "clip": lambda f, x, i: f(x, 0, 1),
    "einsum": lambda f, x, i: f("ij,jk", x, x),
    "linalg.outer meshgrid ix_": lambda f, x, i: f(i[0], i[1]),
    "mgrid ogrid": lambda f, x, i: f[:2, :2],
    "c_ r_": lambda f, x, i: f[x, x],
    "ascontiguousarray asfortranarray": lambda f, x, i: f(x[::-1]),
}
OTHERS = {
    "a[1:, ::2]": lambda x, i: x[1:, ::2],
    "a[indices]": lambda x, i: x[i],
    "a[mask]": lambda x, i: x[x > 0].shape,
    "a[1:] = b": lambda x, i: x.__setitem__(slice(1, None), x[0] * 2),
    "a[indices] = b": lambda x, i: x.__setitem__(i, 1),
    "a[mask] = value": lambda x, i: x.__setitem__(x > 0, 1),
    "a[mask] = f(a[mask])": lambda x, i: x.__setitem__(mask := x > 0, x[mask] * 2),
    "a += b": lambda x, i: x.__iadd__(1),
    "add.reduce": lambda x, i: fuse.add.reduce(x),
    "add.accumulate": lambda x, i: fuse.add.accumulate(x),
    "add.outer": lambda x, i: fuse.add.outer(x, x),
    "add.at": lambda x, i: fuse.options(min_kernel_size=0)(fuse.add.at)(x, i, 1),
    "add.reduceat": lambda x, i: fuse.add.reduceat(x, [0]),
    "hypot.reduce": lambda x, i: fuse.hypot.reduce(x),
    "random.*": lambda x, i: fuse.random.random(2),
}


def _observe(call):
    with recording():
        return _observe_recording(call)


def _observe_recording(call):
    x, i = fuse.asarray([[1.0, 2], [3, 4]]), fuse.asarray([[0, 1], [1, 0]])
    before = x._read()
    evaluations = mock.Mock(side_effect=Program.interpret)
    watch = mock.patch.object(Program, "interpret", lambda *args: evaluations(*args))
    with counted() as moved, watch:
        arrays = found(call(x, i), fuse.Array)
    if moved.fallbacks:
        return FALLBACK
    if evaluations.called:
        return DEVICE
    if x._read() is not before:
        return FUSED if x._read().args else DEVICE
    if not arrays:
        return FREE
    return VIEW if all(a._cell in (x._cell, i._cell) for a in arrays) else FUSED


def _kind(name, function):
    if isinstance(function, Routed) or name in compositions.__all__:
        return FALLBACK
    own = [call for names, call in OWN_CALLS.items() if name in names.split()]
    for call in own or CALLS:
        with suppress(TypeError, ValueError, IndexError):
            return _observe(partial(call, function))
    raise AssertionError(f"add a call of {name} to OWN_CALLS")


def _names():
    yield from (name for name in np.__all__ if not name.startswith("_"))
    for module in ("linalg", "fft", "special"):
        yield from (f"{module}.{name}" for name in getattr(fuse, module).__all__)
    yield from ("lib.stride_tricks.as_strided", "lib.stride_tricks.sliding_window_view")


def table():
    """The kind of each function of NumPy's, and of each kind of indexing."""
    with fuse.options(device="cpu", min_kernel_size=2**62), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        kinds = {name: _observe(call) for name, call in OTHERS.items()}
        for name in sorted(_names()):
            value = attrgetter(name)(fuse)
            is_function = callable(value) and not isinstance(value, type)
            own = type(value).__module__ == "fuse.functions.grids"
            if own or (is_function and value is not getattr(np, name, None) and name != "nditer"):
                kinds[name] = _kind(name, value)
    return kinds


def page():
    kinds, text = table(), INTRODUCTION
    for heading in HEADINGS:
        # Each name stays on one line.
        names = [f"`{name}`".replace(" ", "\0") for name in kinds if kinds[name] == heading]
        text += (
            f"\n## {heading}\n\n" + textwrap.fill(", ".join(names), 100).replace("\0", " ") + "\n"
        )
    return text


if __name__ == "__main__":
    PAGE.write_text(page())
