"""Lazy arrays that run each chain of operations as one generated kernel."""

from importlib import import_module as _import
from typing import Any as _Any

import numpy as _np

from . import (
    creation,
    elementwise,
    grids,
    linalg,
    manipulation,
    mirror,
    moments,
    products,
    queries,
    reductions,
    sorting,
    summaries,
    ufuncs,
    views,
)
from . import dispatch as dispatch
from .arrays import Array
from .attributes import nditer as nditer
from .counters import stats
from .creation import *
from .decorator import fused
from .elements import NARROW_NAMES as _NARROW_NAMES
from .elementwise import *
from .errors import CompileError, DeviceError
from .evaluation import evaluate
from .exchange import from_dlpack
from .grids import *
from .linalg import vecdot
from .manipulation import *
from .moments import *
from .placement import devices, synchronize
from .products import *
from .queries import *
from .reductions import *
from .settings import options, set_options
from .sorting import *
from .summaries import *
from .views import *

__version__ = "0.1.0"
__array_api_version__ = "2024.12"
__array_namespace_info__ = queries.NamespaceInfo

ndarray = Array

# NumPy's own objects: types, constants, and functions that never look at values.
_NUMPY_NAMES = """
    bool bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 int_ intp intc uint uintp
    float16 float32 float64 half single double complex64 complex128 csingle cdouble
    dtype generic number integer signedinteger unsignedinteger inexact floating complexfloating
    e euler_gamma inf nan newaxis pi
    broadcast_shapes errstate isdtype issubdtype promote_types
""".split()

globals().update({name: getattr(_np, name) for name in _NUMPY_NAMES} | ufuncs.BY_NAME)

__all__ = [
    "Array",
    "CompileError",
    "DeviceError",
    "devices",
    "evaluate",
    "from_dlpack",
    "fused",
    "linalg",
    "ndarray",
    "options",
    "set_options",
    "stats",
    "synchronize",
    "vecdot",
]
__all__ += creation.__all__
__all__ += elementwise.__all__
__all__ += manipulation.__all__
__all__ += moments.__all__
__all__ += reductions.__all__
__all__ += grids.__all__
__all__ += products.__all__
__all__ += queries.__all__
__all__ += sorting.__all__
__all__ += summaries.__all__
__all__ += views.__all__
__all__ += [*_NUMPY_NAMES, *ufuncs.BY_NAME]

# Imported on first use, to keep `import fuse` quick.
_LAZY_MODULES = ["fft", "random", "special"]
_LAZY_NAMES = {
    "compare": "comparison",
    "explain": "inspection",
    "source": "inspection",
    "conv2d": "convolution",
    "profile": "profiling",
    "lambdify": "symbolic",
    "to_sympy": "formulas",
    "raw_kernel": "raw",
    "grad": "gradients",
    "value_and_grad": "gradients",
    "vjp": "gradients",
    "define_op": "custom_ops",
    "dot4": "integers",
    "leading_zeros": "integers",
    "multiply_high": "integers",
    "saturating_add": "integers",
    "saturating_subtract": "integers",
    "trailing_zeros": "integers",
}
__all__ += [*_LAZY_MODULES, *_LAZY_NAMES]

_from_numpy, __dir__ = mirror.mirror(globals())


def __getattr__(name: str) -> _Any:
    if name in _LAZY_MODULES:
        return _import(f".{name}", __name__)
    if name in _LAZY_NAMES:
        return getattr(_import(f".{_LAZY_NAMES[name]}", __name__), name)
    if name in _NARROW_NAMES:
        return getattr(_import("ml_dtypes"), name)
    return _from_numpy(name)
