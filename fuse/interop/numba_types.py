"""Lets Numba's compiled functions take fuse arrays, and call `fuse.numpy` as if it were NumPy.

Numba finds `register` through the package's entry points, before it first compiles.
"""

from functools import cache
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from fuse.frontend.mirror import Namesake, Routed, original


@cache
def register() -> None:
    extending, types = import_module("numba.extending"), import_module("numba.core.types")
    typeof = extending.typeof_impl
    context = import_module("numba.core.registry").cpu_target.typing_context

    def extend(kind: type) -> None:
        for_others = typeof.dispatch(kind)

        def of_name(value: Any, purpose: Any) -> Any:
            theirs = original(value)
            if theirs is value:
                return for_others(value, purpose)
            return context.resolve_value_type(theirs)

        typeof.register(kind, of_name)

    for kind in (ModuleType, FunctionType, np.ufunc, Namesake, Routed):
        extend(kind)

    # Numba takes a fuse array for NumPy's already, but the C code that opens an argument does not.
    import_module("numba.core.boxing")  # which fills this table
    unboxers = import_module("numba.core.pythonapi")._unboxers.functions
    unbox_numpy = unboxers[types.Array]

    def unbox(kind: Any, value: Any, c: Any) -> Any:
        host = c.pyapi.call_method(value, "__array__")
        failed = c.builder.icmp_unsigned("==", host, host.type(None))
        with c.builder.if_then(failed):
            c.pyapi.err_clear()  # Numba's own error follows
        native = unbox_numpy(kind, c.builder.select(failed, value, host), c)
        return extending.NativeValue(native.value, native.is_error, lambda: c.pyapi.decref(host))

    unboxers[types.Array] = unbox
