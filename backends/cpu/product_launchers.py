"""Launchers for the products that BLAS does not run, compiled or on the plain path.

A product's own kernel is specialised on its epilogue, its windows and its tile. Until that is
ready, a ready-made kernel for its type makes the same sums in the same order, and the epilogue
follows as a second sweep.
"""

import struct
from collections.abc import Sequence
from functools import cache, cached_property
from math import prod
from time import perf_counter

import numpy as np

from fuse.base.backend import ENTRY_POINT, Code, Device, Launcher, Operand, Problem, Window
from fuse.base.counters import counters
from fuse.base.elements import C_NAMES, DType
from fuse.base.settings import current

from . import blas, modules, paths, products, runtime
from .compiler import Compiler, find_compiler
from .cores import usable_cores
from .plain import FAST_MATH
from .plan import Blueprint
from .products import Blocking, Method

# Other types get their ready-made kernels when they are first used.
COMMON_TYPES = "float32", "float64", "int64"
WINDOWS = 2  # that a factor may have

_SUMS = """\
#include "fuse.h"
#include "product.h"

namespace fuse {{

struct Args {{
  In<{type}, 0> left;
  In<{type}, 1> right;
  Out<{type}, 2> sums;
}};

extern "C" FUSE_KERNEL {entry}(FUSE_PARAM(Args) args, FUSE_PARAM(ProductGrid) grid) {{
  product<{type}>(args, grid, [](const Args& a, auto& at, auto total) FUSE_INLINE {{
    at.store(a.sums, total);
  }});
}}

}}  // namespace fuse
"""


@cache
def _sums_code(dtype: DType) -> Code:
    source = _SUMS.format(type=C_NAMES[dtype], entry=ENTRY_POINT)
    operands = *[Operand("in", dtype, False)] * 2, Operand("out", dtype, False)
    return Code(source, f"sums of {dtype}", "product", operands, 0, 0, 0, False, 1, 8, False, True)


def _for_any_kernel(problem: Problem, row_factor: int) -> Problem:
    """The sums alone, with the rows' factor first, and with as many windows as there can be."""
    order, windows = (row_factor, 1 - row_factor), []
    for slot, factor in enumerate(order):
        own = [each._replace(factor=slot) for each in problem.windows if each.factor == factor]
        windows += own + [Window(slot, 1, 0, 0, (0,) * len(problem.shape))] * (WINDOWS - len(own))
    strides = tuple(problem.strides[slot] for slot in (*order, -1))
    return problem._replace(strides=strides, windows=tuple(windows))


def _ready_made(
    compiler: Compiler, dtype: DType, problem: Problem, like: Blocking
) -> tuple[Code, Problem, Blocking, modules.Module]:
    """What makes the sums of a problem, whose last operand takes them, in the order of `like`."""
    code, problem = _sums_code(dtype), _for_any_kernel(problem, like.layout.row_factor)
    blocking = products.in_same_order(code, problem, like, compiler.vector_bytes)
    options = products.options(code, problem, blocking)
    module = modules.kernel(compiler, code, Blueprint(blocking.tile.lanes), *options)
    return code, problem, blocking, module._replace(shared=True)


def ready_made_products(compiler: Compiler) -> list[modules.Module]:
    example, found = Problem((2, 2, 2), 1, ((2, 0, 1), (0, 1, 2), (2, 1, 0)), False), []
    for dtype in map(np.dtype, COMMON_TYPES):
        blocking = products.packed(_sums_code(dtype), example, compiler.vector_bytes)
        for method in (Method.PACKED, Method.DOTS):
            like = blocking._replace(tile=blocking.tile._replace(method=method))
            found.append(_ready_made(compiler, dtype, example, like)[-1])
    return found


def _launcher(
    device: Device, code: Code, problem: Problem, blocking: Blocking, kernel: modules.Module
) -> Launcher:
    shared_runtime, library = modules.load([modules.runtime(find_compiler()), kernel])
    run = runtime.entry(shared_runtime, "fuse_launch_items")
    stages = products.pack_stages(code, problem, blocking, library.address(ENTRY_POINT))
    pack_addresses = struct.Struct(f"={len(code.operands) + code.tables}q").pack
    most, shared = min(blocking.threads, usable_cores()), blocking.shared_bytes
    own = products.workspace_bytes(code)

    def launch(
        addresses: Sequence[int], scalars: bytes, threads: int, loaded: object = library
    ) -> None:
        threads = min(threads or most, most)
        memory = device.allocate(threads * own + shared)
        head = struct.pack("=2q", memory.pointer, threads)
        counters.launches += 1
        for stage in stages:
            run(head + stage, pack_addresses(*addresses) + scalars, threads)

    return launch


class Product:
    """A product's own kernel, and what can stand in for it."""

    def __init__(self, code: Code, problem: Problem) -> None:
        self.code, self.problem = code, problem
        self.compiler = compiler = find_compiler()
        self.blocking = blocking = products.packed(code, problem, compiler.vector_bytes)
        options = products.options(code, problem, blocking)
        self.kernel = paths.kernel_for(compiler, code, Blueprint(blocking.tile.lanes), *options)
        self._with_sums = blas.with_sums(code, problem)

    @cached_property
    def epilogue(self) -> tuple[Code, Problem] | None:
        return None if self.code.plain else blas.epilogue(self.code, self._with_sums)

    @cached_property
    def _sums(self) -> tuple[Code, Problem, Blocking, modules.Module]:
        dtype = self.code.operands[0].dtype
        problem = self._with_sums._replace(in_place=self.problem.in_place and self.code.plain)
        return _ready_made(self.compiler, dtype, problem, self.blocking)

    def obstacle(self) -> tuple[str, list[modules.Module]]:
        """Why the sums cannot take the plain path, if so, and the libraries that it lacks."""
        if self.code.fast_math:
            return FAST_MATH, []
        needed = modules.runtime(self.compiler), self._sums[-1]
        lacking = [module for module in needed if not modules.find(module)]
        return paths.NOT_BUILT if lacking else "", lacking

    def compiled_launcher(self, device: Device) -> Launcher:
        return _launcher(device, self.code, self.problem, self.blocking, self.kernel.module)

    def plain_launcher(self, device: Device) -> Launcher:
        multiply = _launcher(device, *self._sums)
        finish = device.prepare(*self.epilogue) if self.epilogue else None
        problem, count = self.problem, len(self.code.operands)
        first = self.blocking.layout.row_factor
        elements = prod(problem.shape[: len(problem.shape) - problem.reduced])
        in_scratch = len(self._with_sums.strides) > count
        scratch_bytes = in_scratch * elements * self.code.operands[0].dtype.itemsize

        def launch(addresses: Sequence[int], scalars: bytes, threads: int) -> None:
            scratch = device.allocate(scratch_bytes) if scratch_bytes else None
            sums = scratch.pointer if scratch else addresses[count - 1]
            multiply([addresses[first], addresses[1 - first], sums], b"", threads)
            if finish:
                counters.launches -= 1  # the two stand for one kernel
                finish([sums, sums, *addresses[2:]], scalars, threads)

        return launch

    def interim_launcher(self, device: Device) -> Launcher:
        """Takes the plain path until the product's own kernel is ready."""
        kernel, plain = self.kernel, self.plain_launcher(device)
        compiled = cache(lambda: self.compiled_launcher(device))
        kernel.start_interim()
        kernel.compile_if_overdue()

        def launch(addresses: Sequence[int], scalars: bytes, threads: int) -> None:
            if current().wait_for_compiler or kernel.compiled():
                return compiled()(addresses, scalars, threads)
            kernel.compile_if_hot()  # beforehand, so that what runs only once is never compiled
            kernel.launches += 1
            start = perf_counter()
            plain(addresses, scalars, threads)
            kernel.record.seconds += perf_counter() - start

        return launch
