"""Lazy arrays that run each chain of operations as one generated kernel."""

import sys as _sys
from importlib import import_module as _import
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

import numpy as _np

if not getattr(_sys, "_is_gil_enabled", lambda: True)():
    raise ImportError(
        "fuse needs the global interpreter lock, as threads could corrupt its graph without it. "
        "Use a default build of Python, or set PYTHON_GIL=1."
    )

from fuse import linalg
from fuse import pickling as _pickling
from fuse.base.counters import stats
from fuse.base.elements import NARROW_NAMES as _NARROW_NAMES
from fuse.base.errors import CaptureError, CompileError, DeviceError
from fuse.base.placement import devices, release_memory, synchronize
from fuse.base.settings import options, set_options
from fuse.base.version import VERSION as _VERSION
from fuse.frontend import mirror as _mirror
from fuse.frontend.arrays import Array
from fuse.frontend.either_array import ndarray
from fuse.functions import methods as _methods
from fuse.functions import namespace as _namespace
from fuse.functions.queries import NamespaceInfo as _NamespaceInfo
from fuse.functions.queries import nditer as nditer
from fuse.interop import dispatch as _dispatch
from fuse.linalg import vecdot
from fuse.recording.evaluation import evaluate

if _TYPE_CHECKING:
    from fuse.frontend.conversion import *
    from fuse.functions.aggregates import *
    from fuse.functions.creation import *
    from fuse.functions.elementwise import *
    from fuse.functions.grids import *
    from fuse.functions.manipulation import *
    from fuse.functions.moments import *
    from fuse.functions.products import *
    from fuse.functions.queries import *
    from fuse.functions.reductions import *
    from fuse.functions.sorting import *
    from fuse.functions.views import *

__version__ = _VERSION
__array_api_version__ = "2024.12"
__array_namespace_info__ = _NamespaceInfo

# NumPy's own objects: types, constants, and functions that never look at values.
_NUMPY_NAMES = """
    bool bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 int_ intp intc uint uintp
    float16 float32 float64 half single double complex64 complex128 csingle cdouble
    dtype generic number integer signedinteger unsignedinteger inexact floating complexfloating
    e euler_gamma inf nan newaxis pi
    broadcast_shapes errstate isdtype issubdtype promote_types
""".split()

globals().update({name: getattr(_np, name) for name in _NUMPY_NAMES} | _namespace.NAMES)

__all__ = [
    "Array",
    "CaptureError",
    "CompileError",
    "DeviceError",
    "devices",
    "evaluate",
    "linalg",
    "ndarray",
    "options",
    "release_memory",
    "set_options",
    "stats",
    "synchronize",
    "vecdot",
]
__all__ += [*_NUMPY_NAMES, *_namespace.NAMES]

# Pickles name a function or class by its module, and only the public one is sure to stay.
for _each in (
    CaptureError,
    CompileError,
    DeviceError,
    devices,
    evaluate,
    options,
    release_memory,
    set_options,
    stats,
    synchronize,
):
    _each.__module__ = __name__

# Imported on first use, to keep `import fuse` quick.
_LAZY_MODULES = ["fft", "random", "special"]
_LAZY_NAMES = {
    "fused": "interop.decorator",
    "capture": "capturing.captured",
    "stop_gradient": "autodiff.gradients",
    "compare": "tools.comparison",
    "explain": "tools.inspection",
    "source": "tools.inspection",
    "conv2d": "functions.convolution",
    "profile": "tools.profiling",
    "lambdify": "symbolic.lambdifying",
    "to_sympy": "symbolic.formulas",
    "raw_kernel": "custom.raw",
    "grad": "autodiff.gradients",
    "value_and_grad": "autodiff.gradients",
    "vjp": "autodiff.gradients",
    "define_op": "custom.custom_ops",
    "dot4": "functions.integers",
    "leading_zeros": "functions.integers",
    "multiply_high": "functions.integers",
    "saturating_add": "functions.integers",
    "saturating_subtract": "functions.integers",
    "trailing_zeros": "functions.integers",
}
__all__ += [*_LAZY_MODULES, *_LAZY_NAMES]
# The rest of NumPy's, which depend on its version.
_MIRRORED = sorted({name for name in _np.__all__ if name[0] != "_"} - set(__all__))
__all__ += _MIRRORED

_from_numpy, __dir__ = _mirror.mirror(globals())


def load_ipython_extension(shell: _Any) -> None:
    """`%load_ext fuse`: a notebook's own `import numpy` gives `fuse.numpy`."""
    _import(".tools.magics", __name__).load(shell)


def unload_ipython_extension(shell: _Any) -> None:
    _import(".tools.magics", __name__).unload(shell)


def __getattr__(name: str) -> _Any:
    if name in _LAZY_MODULES:
        return _import(f".{name}", __name__)
    if name in _LAZY_NAMES:
        function = getattr(_import(f".{_LAZY_NAMES[name]}", __name__), name)
        function.__module__ = __name__
        return globals().setdefault(name, function)
    if name in _NARROW_NAMES:
        return getattr(_import("ml_dtypes"), name)
    return _from_numpy(name)
