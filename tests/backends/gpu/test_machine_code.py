"""What the real compilers make of the benchmark kernels, at the benchmark's sizes."""

import re
import subprocess
from functools import cache

import numpy as np
import pytest
from toolchain import need_compiler, objdump
from workloads import WORKLOADS

import fuse
from fuse.base.ops import OPS
from fuse.base.primitives import SCATTER, Combining
from fuse.recording import recorder, searches

pytestmark = pytest.mark.cpu  # what is compiled does not depend on where the arrays are

# How each instruction of interest is spelled in PTX and in AMD's assembly.
PATTERNS = {
    "sm_90": {
        "wide load": r"ld\.global\S*\.(v4\.\w32|v2\.\w64)",
        "wide store": r"st\.global\S*\.(v4\.\w32|v2\.\w64)",
        # ptxas may still contract a multiply or an add that names no rounding mode.
        "contraction": r"\b(fma\.rn|mul|add|sub)(\.ftz)?\.f(32|64)",
        "long division": r"\b(div|rem)\.[su]64",
        "shared read": r"\bld\.shared",
        "shared write": r"\bst\.shared",
        "private memory": r"\b(ld|st)\.local",
        "shared atomic": r"\b(atom|red)\.shared",
        "float atomic": r"\b(atom|red)\S*\.add\S*\.f(32|64)",
    },
    "gfx942": {
        "wide load": r"global_load_dwordx4",
        "wide store": r"global_store_dwordx4",
        "contraction": r"v_(pk_)?(fma|mad|mac)\w*_f(32|64)",
        # AMD has no such instruction. Its expansion scales a reciprocal by nearly 2**64.
        "long division": r"0x5f7ffffc",
        "shared read": r"\bds_read",
        "shared write": r"\bds_write",
        "private memory": r"scratch_(load|store)",
        "shared atomic": r"\bds_(add|cmpst)",
        "float atomic": r"(atomic|ds)_add\w*_f(32|64)",
    },
}

# These have rows that do not start on 16-byte boundaries, or three-element pixels and points.
UNALIGNED = {"logsumexp", "stencil", "nbody", "image_blend"}
# Its short rows are unrolled into operands of their own, which are strided and stay in cache.
UNROLLED = {"kmeans_assign"}
# One stores a single sum, and the other a pair of int32 for each pair of float64 that it loads.
NARROW_STORES = {"squared_error", "mandelbrot"}
# NVIDIA's sine and cosine keep a small array for their slow path.
LARGE_ANGLES = {"haversine"}
# Library functions use FMAs of their own, and on AMD so do division and square roots.
ONLY_PRODUCTS = ["triad", "polynomial", "stencil", "mandelbrot", "lorenz_rk4", "kmeans_assign"]
WITH_DIVISION = ["adam_step", "equation_of_state", "nbody", "layernorm", "standardize"]


@pytest.fixture(params=PATTERNS)
def target(request):
    need_compiler("cuda" if request.param == "sm_90" else "rocm")
    return request.param


@cache
@cache
def kernels_of(name, fast_math=False):
    make, workload = WORKLOADS[name]
    inputs = make(np.random.default_rng(0), 1.0)
    with fuse.options(fast_math=fast_math):
        return fuse.explain(workload(fuse, *map(fuse.asarray, inputs))).kernels


def without_exact_fmas(ptx):
    """A compensated sum subtracts with an explicit FMA by -1.0, which contracts nothing."""
    minus_one = "0dBFF0000000000000"
    for factor in [minus_one, *re.findall(rf"mov\.f64\s+(%\w+), {minus_one};", ptx)]:
        ptx = re.sub(rf"fma\.rn\.f64\s+%\w+, %\w+, {factor},.*", "", ptx)
    return ptx


@pytest.fixture
def find(target, tmp_path):
    """The instructions of one kind in some kernels."""

    def assembly(kernel):
        compiled = kernel.compile(target)
        if compiled.assembly:
            return without_exact_fmas(compiled.assembly)
        (tmp_path / "kernel").write_bytes(compiled.binary)
        return subprocess.check_output([objdump(), "-d", tmp_path / "kernel"], text=True)

    return lambda kind, kernels: re.findall(PATTERNS[target][kind], "".join(map(assembly, kernels)))


@pytest.mark.parametrize("name", sorted(WORKLOADS.keys() - UNALIGNED - UNROLLED))
def test_aligned_accesses_are_128_bits(name, find):
    assert find("wide load", kernels_of(name))
    assert name in NARROW_STORES or find("wide store", kernels_of(name))


@pytest.mark.parametrize("kind", ["shared read", "shared write"])
def test_a_transposed_input_is_turned_in_shared_memory(kind, find):
    assert find(kind, kernels_of("transposed_add"))
    assert not find(kind, kernels_of("triad"))


@pytest.mark.parametrize("name", WORKLOADS)
def test_nothing_spills(name, target):
    for kernel in kernels_of(name):
        resources = kernel.resources(target)
        assert resources.registers > 0
        assert resources.spill_bytes == 0


@pytest.mark.parametrize("name", sorted(WORKLOADS.keys() - LARGE_ANGLES))
def test_nothing_lives_in_private_memory(name, find):
    assert not find("private memory", kernels_of(name))


@pytest.mark.parametrize("name", WORKLOADS)
def test_no_64_bit_division(name, find):
    assert not find("long division", kernels_of(name))


def test_a_64_bit_division_would_be_seen(find):
    x = fuse.asarray(np.arange(1, 1000))
    assert find("long division", fuse.explain(x // x[::-1]).kernels)


@pytest.mark.parametrize("name", ONLY_PRODUCTS)
def test_products_are_not_contracted(name, find):
    assert not find("contraction", kernels_of(name))


@pytest.mark.parametrize("target", ["sm_90"], indirect=True)
@pytest.mark.parametrize("name", WITH_DIVISION)
def test_products_beside_divisions_are_not_contracted(name, find):
    assert not find("contraction", kernels_of(name))


def test_fast_math_contracts(find):
    assert find("contraction", kernels_of("polynomial", fast_math=True))


# An op, the type of the values, the updates' shape, the table's size, and the routine for those.
SCATTERS = {
    "counts": ("add", "i8", (2**26,), 256, "atomic_scatter"),
    "weights": ("add", "f8", (2**26,), 256, "fixed_sums"),
    "extremes": ("maximum", "f4", (2**26,), 1000, "atomic_scatter"),
    "embedding": ("add", "f4", (2**16, 768), 50_000 * 768, "fixed_sums"),
    "sparse": ("add", "f4", (2**12, 768), 2**33, "hashed_sums"),
    "in order": ("multiply", "f8", (2**20,), 1000, "ordered_scatter"),
}


@cache
def scatter_kernel(name):
    op, dtype, shape, size, routine = SCATTERS[name]
    rows, values = fuse.zeros(shape[:1] + (1,) * len(shape[1:]), int), fuse.zeros(shape, dtype)
    fuse.evaluate(rows, values)
    at = rows * shape[1] + fuse.arange(shape[1]) if shape[1:] else rows
    how = Combining(OPS[op], values.dtype, routine == "ordered_scatter")
    args = (at._read(), (values * values)._read(), np.True_)
    node = recorder.with_line(SCATTER, args, (size,), values.dtype, how)
    (kernel,) = fuse.explain(fuse.Array._new(node)).kernels
    return kernel


@pytest.mark.parametrize("name", SCATTERS)
def test_scatters(name, target, find):
    kernel, (_, _, _, size, routine) = scatter_kernel(name), SCATTERS[name]
    settings, resources = kernel.launch_settings(target), kernel.resources(target)
    assert settings["routine"] == routine
    assert resources.spill_bytes == 0 < resources.registers <= 64
    assert not find("private memory", [kernel]) and not find("long division", [kernel])
    if size <= 1000 and routine != "ordered_scatter":  # the table fits in shared memory
        assert find("wide load", [kernel]) and find("shared atomic", [kernel])
    # Only the integer adds of a sum of floats give the same bits in any order.
    assert not find("float atomic", [kernel])


def test_a_search(target, find):
    table, values = (fuse.asarray(np.zeros(size, "f4"))._read() for size in (10**5, 10**6))
    kernels = fuse.explain(fuse.Array._new(searches.search(table, values, True))).kernels
    assert kernels[0].resources(target).spill_bytes == 0
    assert not find("private memory", kernels) and not find("long division", kernels)
