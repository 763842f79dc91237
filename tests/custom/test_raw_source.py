"""Parsing, checking and compiling raw kernels. No GPU is needed."""

import re
from pathlib import Path

import numpy as np
import pytest
from checks import counted
from toolchain import need_compiler

import fuse

pytestmark = pytest.mark.cpu

HERE = Path(__file__).parent
TARGETS = {"sm_80": "cuda", "sm_90": "cuda", "gfx942": "rocm", "gfx1100": "rocm"}
EXAMPLES = re.findall(r'(?s)r"""(.*?)"""', (HERE.parents[1] / "docs/prelude.md").read_text())
AXPY = "__global__ void axpy(const float* x, float* y, float a, int n) { y[0] += a * x[0]; }"


@pytest.fixture(params=["sm_90", "gfx942"])
def target(request):
    need_compiler(TARGETS[request.param])
    return request.param


@pytest.mark.parametrize("target", TARGETS, indirect=True)
def test_the_examples_and_every_primitive_compile(target):
    add, total = (fuse.raw_kernel(source).compile(target) for source in EXAMPLES[:2])
    others = fuse.raw_kernel((HERE / "raw_kernels.cu").read_text(), "atomics").compile(target)
    assert b"add\0" in add.binary and b"total\0" in total.binary and b"mixed\0" in others.binary
    if target.startswith("sm"):
        assert re.search(r"(?s)ld\.global\S*\.v4.*st\.global\S*\.v4", add.assembly)
        assert ".local" not in add.assembly + total.assembly
    with counted() as moved:
        fuse.raw_kernel(EXAMPLES[0]).compile(target)
    assert (moved.compiles, moved.disk_hits) == (0, 1)


def test_only_fast_math_contracts():
    need_compiler("cuda")
    exact, fast = (fuse.raw_kernel(AXPY, fast_math=on).compile("sm_90") for on in (False, True))
    assert "fma" not in exact.assembly and "fma" in fast.assembly


def test_declarations_as_people_write_them(target):
    source = r"""
    #include "fuse.h"
    #define INDEX unsigned long long  // __global__ void in_a_comment(int x) {}
    /* __global__ void in_another(int x) {} */
    __device__ const char* text() { return "__global__ void in_a_string() {} //"; }
    using Real = double;
    typedef Real* Reals;
    template <class T> __global__ void generic(T* x) {}
    namespace mine { extern "C" {
    __launch_bounds__(2 * (64)) void __global__
    k(float const* __restrict__ a,  // one, (two)
      Reals const b, INDEX c, const ::fuse::f16 d[4], volatile unsigned* const e, long int f,
      char*g, const fuse::c64 h, short /* unused */ i)
    {}
    }}
    """
    kernel = fuse.raw_kernel(source.replace("\n", "\r\n"), "k")
    found = [(p.name, p.dtype, p.is_pointer, p.is_written) for p in kernel.parameters]
    assert found == [
        ("a", "f4", True, False),
        ("b", "f8", True, True),
        ("c", "u8", False, False),
        ("d", "f2", True, False),
        ("e", "u4", True, True),
        ("f", "i8", False, False),
        ("g", "i1", True, True),
        ("h", "c8", False, False),
        ("i", "i2", False, False),
    ]
    assert b"\0k\0" in kernel.compile(target).binary


def test_a_misread_type_does_not_compile(target):
    source = "#if 1\ntypedef float T;\n#else\ntypedef int T;\n#endif\n__global__ void k(T* x) {}"
    with pytest.raises(fuse.CompileError, match=r"read this parameter as `int\* x`"):
        fuse.raw_kernel(source).compile(target)


def test_narrow_floats_are_cast_and_never_added_as_codes(target):
    source = """using namespace fuse;
    __global__ void k(bfloat16* x) { auto v = block_read<2>(x, 9); block_write(x, 9, %s); }"""
    kernel = fuse.raw_kernel(source % "cast<bfloat16>(cast<f32>(v) + 1)")
    assert kernel.parameters[0].dtype.name == "bfloat16" and kernel.compile(target).binary
    with pytest.raises(fuse.CompileError, match=r"(?s)at line 2 .*cast<f32> it first"):
        fuse.raw_kernel(source % "add(v, v)").compile(target)


@pytest.mark.parametrize("line", ["x[0] = nowhere;", "fuse::atomic_xor(x, 1);"])
def test_a_compile_error_shows_the_line(target, line):
    source = f"// é\n__global__ void k(float* x,\n int n) {{\n  int unused;\n  {line}\n}}\n"
    with pytest.raises(fuse.CompileError) as caught:
        fuse.raw_kernel(source).compile(target)
    assert f"k for {target}, at line 5 of its source:\n\n    {line}\n" in str(caught.value)
    assert "report" not in str(caught.value)


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        ("__device__ void f() {}", None, "no kernel"),
        (AXPY, "other", r"only \['axpy'\]"),
        (AXPY + "__global__ void k() {}", None, "pass name="),
        (AXPY * 2, None, "more than once"),
        ("template <int N>\n__global__ void k(int x) {}", None, "is a template"),
        *[
            (f"__global__ void k({text}) {{}}", None, f"parameter `{re.escape(text)}`")
            for text in ["float** x", "Thing x", "int& x", "float*", "unsigned int", "int x = 1"]
        ],
        (f"__global__ void k({', '.join(f'long x{i}' for i in range(513))}) {{}}", None, "4104"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_sources_that_are_refused(source, name, message):
    with pytest.raises(ValueError, match=message):
        fuse.raw_kernel(source, name)


def test_calls_that_are_refused():
    axpy, x = fuse.raw_kernel(AXPY), fuse.zeros(3, "f4")
    for grid, block, args, kind, message in [
        (1, 1, (x, x, 1), TypeError, r"axpy\(const float\* x, .*\) takes 4 arguments, not 3"),
        (1, 1, x, TypeError, "must be a tuple"),
        (1, 1, (x.astype("f8"), x, 1, 1), TypeError, "x` of axpy takes an array of float32"),
        (1, 1, (x, np.zeros(3, "f4"), 1, 1), TypeError, "fuse.asarray"),
        (1, 1, (x, x, x[0, ...], 1), TypeError, "x.item"),
        (1, 1, (x, x, "1", 1), TypeError, "a number, not str"),
        (1, 1, (x, x, 1j, 1), TypeError, "cannot hold 1j"),
        (1, 1, (x, x, 1, np.float32(1)), TypeError, "cannot hold 1.0"),
        (1, 1, (x, x, 1, np.int64(2**31)), OverflowError, "does not fit `int n`"),
        (1, 1, (x, x[0], 1, 1), TypeError, "takes a fuse array, not float32"),
        (1, 1, (x, fuse.broadcast_to(x, (2, 3)), 1, 1), ValueError, "read-only"),
        (1.0, 1, (x, x, 1, 1), TypeError, "grid must be an int"),
        (-1, 1, (x, x, 1, 1), ValueError, "grid must be"),
        (1, (1, 0), (x, x, 1, 1), ValueError, "block must be"),
        (1, (1, 1, 1, 1), (x, x, 1, 1), ValueError, "1 to 3 sizes"),
        (1, 1, (x, x, 1, 1), fuse.DeviceError, "only on GPUs.*define_op"),
    ]:
        with pytest.raises(kind, match=message):
            axpy(grid, block, args)
    with pytest.raises(ValueError, match="only on GPUs"):
        axpy.compile("cpu")
