"""Lets Numba's compiled functions take fuse arrays, and call `fuse.numpy` as if it were NumPy.

Numba finds `register` through the package's entry points, before it first compiles.
"""

from functools import cache
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any

from fuse.frontend.arrays import Array
from fuse.frontend.mirror import Routed, original
from fuse.functions.ufuncs import Ufunc


@cache
def register() -> None:
    extending, types = import_module("numba.extending"), import_module("numba.core.types")
    typeof = extending.typeof_impl
    context = import_module("numba.core.registry").cpu_target.typing_context
    for_others = typeof.dispatch(FunctionType)

    def of_name(value: Any, purpose: Any) -> Any:
        theirs = original(value)
        if theirs is value:
            return for_others(value, purpose)
        return context.resolve_value_type(theirs)

    for kind in (ModuleType, FunctionType, Ufunc, Routed):
        typeof.register(kind, of_name)
    typeof.register(Array, lambda array, purpose: typeof(array._peek(), purpose))

    # To Numba a fuse array has the type of NumPy's, so that explicit signatures take it too.
    unboxers = import_module("numba.core.pythonapi")._unboxers.functions
    unbox_numpy = unboxers[types.Array]

    def unbox(kind: Any, value: Any, c: Any) -> Any:
        host = c.pyapi.call_method(value, "__array__")
        with c.builder.if_then(c.builder.icmp_unsigned("==", host, host.type(None))):
            c.pyapi.err_clear()  # Numba's own error follows
        failed = c.builder.icmp_unsigned("==", host, host.type(None))
        native = unbox_numpy(kind, c.builder.select(failed, value, host), c)
        return extending.NativeValue(native.value, native.is_error, lambda: c.pyapi.decref(host))

    unboxers[types.Array] = unbox
