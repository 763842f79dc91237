"""The real NVRTC and HIPRTC compile every op and cast on every type. No GPU is needed."""

from functools import reduce

import pytest
from op_loops import DTYPES, cast_calls, op_calls, record
from toolchain import need_compiler

import fuse
from fuse.base.backend import load_backend
from fuse.base.ops import SPECIAL

pytestmark = pytest.mark.cpu  # what is compiled does not depend on where the arrays are

TARGETS = {"sm_80": "cuda", "sm_90": "cuda", "gfx942": "rocm", "gfx1100": "rocm"}


def kernel_of(dtype):
    """One kernel with all of a type's ops. Results are merged, as outputs compile slowly."""
    calls = list(op_calls(dtype))
    x = fuse.asarray(calls[0].args[0])
    results = [result for _, result in record(calls)]
    results += [call.function(fuse, x) for call in cast_calls(dtype)]
    results += [fuse.clip(x, x[::-1], x[0])]
    if dtype.kind in "iu":
        results += [x // 3, x % 3]
    if dtype.char in "fd":
        results += [getattr(fuse.special, op.name)(x) for op in SPECIAL]
    merged = []
    for kind in DTYPES:
        alike = [result for result in results if result.dtype == kind]
        merge = fuse.logical_xor if kind.kind == "b" else fuse.add
        merged += [reduce(merge, alike[k : k + 16]) for k in range(0, len(alike), 16)]
    (kernel,) = fuse.explain(*merged).kernels
    return kernel


@pytest.fixture(params=TARGETS)
def target(request):
    need_compiler(TARGETS[request.param])
    return request.param


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_op_compiles(dtype, target):
    binary = kernel_of(dtype).compile(target).binary
    assert binary.startswith(b"\x7fELF")
    assert b"fused_kernel" in binary


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_both_vendors_get_the_same_bytes(dtype):
    kernel = kernel_of(dtype)
    assert load_backend("rocm").standalone(kernel.code, kernel.problem) == kernel.standalone
