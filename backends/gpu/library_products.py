"""Launching a product in the vendor's library, with the kernels that go before and after it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from fuse.base.backend import ENTRY_POINT, Code, Launcher, Operand, Problem
from fuse.base.counters import counters
from fuse.base.elements import C_NAMES, DType

from ..common.planning import Refusal
from ..common.product_layout import as_epilogue
from .blas import VENDORS, Unsupported, library
from .gemm import RESULT, Gemm
from .plan import Task

if TYPE_CHECKING:
    from .device import GpuDevice

_COPY = """\
#include "fuse.h"

namespace fuse {{

struct Args {{
  In<{type}, 0> in0;
  Out<{type}, 1> out0;
}};

extern "C" FUSE_KERNEL {entry}(FUSE_PARAM(Args) args, FUSE_PARAM(Grid) grid) {{
  elementwise(args, grid, [](const Args& a, auto& at) FUSE_INLINE {{
    at.store(a.out0, at.load(a.in0));
  }});
}}

}}  // namespace fuse
"""

# The products that a library turned out to lack, such as bfloat16 ones on an older GPU.
_lacking: set[tuple["GpuDevice", tuple[DType, ...]]] = set()


@cache
def _copy_code(dtype: DType) -> Code:
    return Code(
        source=_COPY.format(type=C_NAMES[dtype], entry=ENTRY_POINT),
        key=f"copy of {dtype}",
        family="elementwise",
        operands=(Operand("in", dtype, False), Operand("out", dtype, False)),
        tables=0,
        scalar_bytes=0,
        accumulators=0,
        splittable=False,
        cost=1,
        widest=dtype.itemsize,
        fast_math=False,
    )


def _epilogue_code(code: Code, gemm: Gemm) -> Code:
    sums = Operand("in", gemm.dtypes[RESULT], False)
    return replace(as_epilogue(code), operands=(sums, sums, *code.operands[2:]))


def _chosen(device: "GpuDevice", task: Task) -> Gemm | Refusal:
    gemm, vendor = library(task), VENDORS[device.driver.kind]
    if isinstance(gemm, Refusal):
        return gemm
    if not device.blas_library:
        return Refusal(f"{vendor.name} was not found ({vendor.cure})")
    if (device, gemm.dtypes) in _lacking:
        return Refusal(f"{vendor.name} has no product of {gemm.dtypes[0]} for this GPU")
    return gemm


def path_of(device: "GpuDevice", code: Code, problem: Problem) -> tuple[str, str]:
    """Whether a launch would be "compiled" or "BLAS", and why."""
    if code.family != "product":
        return "compiled", "a GPU runs nothing but kernels"
    gemm = _chosen(device, Task(code, problem, device.hardware))
    if isinstance(gemm, Refusal):
        return "compiled", f"fuse's own kernel multiplies, because {gemm.reason}"
    steps = [f"a kernel copies the {('first', 'second')[slot]} factor" for slot in gemm.copies]
    calls = f", in {gemm.outer.size:,} calls" * (gemm.outer.size > 1)
    steps.append(f"{VENDORS[device.driver.kind].name} multiplies {gemm.dtypes[0]} matrices{calls}")
    if gemm.epilogue:
        steps.append("a kernel stores the result" if code.plain else "a kernel runs the epilogue")
    return "BLAS", ", then ".join(steps)


def launcher(device: "GpuDevice", task: Task, own: Callable[[], Launcher]) -> Launcher:
    """The library's launcher for a task, or else the one that `own` makes."""
    gemm = _chosen(device, task)
    if isinstance(gemm, Refusal):
        return own()
    own = cache(own)
    copy_code, last = _copy_code(gemm.dtypes[0]), len(task.code.operands) - 1
    copies = [(slot, device.prepare(copy_code, problem)) for slot, problem in gemm.copies.items()]
    finish = gemm.epilogue and device.prepare(_epilogue_code(task.code, gemm), gemm.epilogue)
    lacks = device, gemm.dtypes

    def launch(pointers: Sequence[int], scalars: bytes, threads: int) -> None:
        if lacks in _lacking:
            return own()(pointers, scalars, threads)
        scratch = [device.allocate(size) if size else None for size in gemm.scratch_bytes]
        places = [
            memory.pointer if memory else pointers[operand]
            for memory, operand in zip(scratch, (0, 1, last))
        ]
        for slot, copy in copies:
            copy([pointers[slot], places[slot]], b"", threads)
        try:
            device.multiply(gemm, places)
        except Unsupported:
            _lacking.add(lacks)
            return own()(pointers, scalars, threads)
        counters.launches += gemm.outer.size
        if finish:
            finish([places[RESULT], places[RESULT], *pointers[2:]], scalars, threads)

    return launch
