"""Each library's way to run a workload.

An engine takes a workload and its NumPy inputs. It moves the inputs into its own arrays, and gives
a function that computes the results in full and returns them as a tuple.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import fuse

Workload = Callable[..., Any]
Run = Callable[[], tuple[Any, ...]]


def _results(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def with_fuse(workload: Workload, inputs: Sequence[Any], fusion: bool = True) -> Run:
    arrays = [fuse.asarray(array, device="cpu") for array in inputs]

    def run() -> tuple[Any, ...]:
        with fuse.options(device="cpu", fusion=fusion, wait_for_compiler=True):
            results = _results(workload(fuse, *arrays))
            fuse.evaluate(*results)
            fuse.synchronize()
        return results

    return run


def with_numpy(workload: Workload, inputs: Sequence[Any]) -> Run:
    return lambda: _results(workload(np, *inputs))


def with_jax(workload: Workload, inputs: Sequence[Any]) -> Run:
    import jax

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    arrays = jax.block_until_ready([jax.numpy.asarray(array) for array in inputs])
    compiled = jax.jit(partial(workload, jax.numpy))
    return lambda: _results(jax.block_until_ready(compiled(*arrays)))


def with_torch(workload: Workload, inputs: Sequence[Any]) -> Run:
    import torch

    def traced(*tensors: Any) -> tuple[Any, ...]:
        results = _results(workload(np, *(tensor.numpy() for tensor in tensors)))
        return tuple(torch.from_numpy(result) for result in results)

    torch.compiler.reset()
    tensors = [torch.from_numpy(array).clone() for array in inputs]
    return partial(torch.compile(traced, fullgraph=True, dynamic=False), *tensors)


def with_numexpr(workload: Workload, inputs: Sequence[Any]) -> Run:
    import numexpr

    namespace = _Formulas(inputs[0].dtype)
    formulas = _results(workload(namespace, *map(namespace.variable, inputs)))
    return lambda: tuple(numexpr.evaluate(each.text, namespace.variables) for each in formulas)


class _Formula:
    """Writes array code out as the string that a user of numexpr would write."""

    def __init__(self, namespace: "_Formulas", text: str) -> None:
        if len(text) > 4000:
            raise NotImplementedError("numexpr has no names for shared values")
        self.namespace, self.text = namespace, text

    def __getitem__(self, index: Any) -> "_Formula":
        return self.namespace.variable(self.namespace.variables[self.text][index])

    @property
    def T(self) -> "_Formula":
        return self.namespace.variable(self.namespace.variables[self.text].T)

    def __pow__(self, exponent: float) -> "_Formula":
        return self.namespace.formula(f"({{}} ** {exponent})", self)


def _operator(pattern: str) -> Callable[[_Formula, Any], _Formula]:
    return lambda self, other: self.namespace.formula(pattern, self, other)


for _name, _symbol in {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "ge": ">="}.items():
    setattr(_Formula, f"__{_name}__", _operator(f"({{0}} {_symbol} {{1}})"))
    setattr(_Formula, f"__r{_name}__", _operator(f"({{1}} {_symbol} {{0}})"))


class _Formulas:
    """The `xp` of a workload that is being written out for numexpr."""

    FUNCTIONS = ("abs", "arcsin", "cos", "exp", "log", "minimum", "sin", "sqrt", "tanh", "where")

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype
        self.variables: dict[str, Any] = {}

    def variable(self, value: Any) -> _Formula:
        name = f"v{len(self.variables)}"
        self.variables[name] = value
        return _Formula(self, name)

    def formula(self, pattern: str, *args: Any) -> _Formula:
        return _Formula(self, pattern.format(*map(self.text, args)))

    def text(self, arg: Any) -> str:
        if isinstance(arg, _Formula):
            return arg.text
        # A literal is a float64 to numexpr, and would widen the whole formula.
        return (
            f"({arg!r})" if self.dtype == np.float64 else self.variable(self.dtype.type(arg)).text
        )

    def __getattr__(self, name: str) -> Callable[..., _Formula]:
        if name not in self.FUNCTIONS:
            raise NotImplementedError(f"numexpr has no elementwise {name}")
        return lambda *args: self.formula(f"{name}({', '.join(['{}'] * len(args))})", *args)


ENGINES: dict[str, Callable[[Workload, Sequence[Any]], Run]] = {
    "fuse": with_fuse,
    "unfused": partial(with_fuse, fusion=False),
    "numpy": with_numpy,
    "numexpr": with_numexpr,
    "jax": with_jax,
    "torch": with_torch,
}
PEERS = ("numpy", "numexpr", "jax", "torch")
