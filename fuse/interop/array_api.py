"""The namespace that SciPy and scikit-learn get with `SCIPY_ARRAY_API=1`.

It is fuse's, but gives 0-d arrays where fuse gives NumPy's scalars. Those libraries would take such
a scalar for an array of another namespace, and refuse to mix the two.
"""

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from fuse.frontend.conversion import asarray


class _WithoutScalars(ModuleType):
    def __getattr__(self, name: str) -> Any:
        value = getattr(import_module(self.__name__), name)
        if name in ("linalg", "fft"):
            value = _WithoutScalars(value.__name__)
        elif callable(value) and not isinstance(value, type):
            value = _giving_arrays(value)
        return vars(self).setdefault(name, value)


def _giving_arrays(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        return asarray(result) if isinstance(result, np.generic) else result

    return call


NAMESPACE = _WithoutScalars("fuse")
