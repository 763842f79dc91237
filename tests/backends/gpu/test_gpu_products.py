"""Products on GPUs: their routines, what the real compilers make of them, and the vendors' BLAS."""

import ctypes
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from checks import assert_same, counted, run_python
from fuse_backends.common.planning import Refusal
from fuse_backends.gpu import blas as gpu_blas
from fuse_backends.gpu import plan as gpu_plan
from fuse_backends.gpu.hardware import H100, MI300X
from fuse_backends.gpu.plan import Task
from fuse_backends.gpu.routines import choose
from product_cases import by_taps, whole
from toolchain import need_compiler, objdump

import fuse


def untouched(*shape, dtype="float32"):
    """A stored array of any size, which takes no memory because it is never read or written."""
    return fuse.asarray(np.zeros(shape, dtype), copy=False)


def task_of(y, hardware=H100):
    (kernel,) = fuse.explain(y).kernels
    return Task(kernel.code, kernel.problem, hardware)


def layer(m, k, n, dtype="float32"):
    a, b, bias = (untouched(*shape, dtype=dtype) for shape in [(m, k), (k, n), (n,)])
    return fuse.maximum(a @ b + bias, 0)


def convolution(part, groups=1):
    x, w = untouched(32, 128, 56, 56), untouched(128, 128 // groups, 3, 3)
    y, pullback = fuse.vjp(lambda x, w: fuse.conv2d(x, w, padding=1, groups=groups), x, w)
    return [fuse.tanh(y), *pullback(untouched(*y.shape))][part]


def long_epilogue():
    y = untouched(4096, 64) @ untouched(64, 4096)
    for _ in range(20):
        y = fuse.sin(y) + untouched(4096)
    return y


KERNELS = {
    "float32": (lambda: layer(4096, 512, 4096), "product_tiles"),
    "float64": (lambda: layer(4096, 512, 4096, "float64"), "product_tiles"),
    "complex128": (lambda: layer(4096, 512, 4096, "complex128"), "product_tiles"),
    "long epilogue": (long_epilogue, "product_tiles"),
    "conv2d": (lambda: convolution(0), "product_tiles"),
    "weight gradient": (lambda: convolution(2), "split_product"),
    "depthwise": (lambda: convolution(0, groups=128), "product_elements"),
}


@pytest.mark.cpu
@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_nothing_spills(name, target, tmp_path):
    need_compiler("cuda" if target == "sm_90" else "rocm")
    make, routine = KERNELS[name]
    (kernel,) = fuse.explain(make()).kernels
    assert kernel.launch_settings(target)["routine"] == routine
    resources, compiled = kernel.resources(target), kernel.compile(target)
    assert resources.spill_bytes == 0
    if target == "gfx942":
        (tmp_path / "kernel").write_bytes(compiled.binary)
        assert b"scratch_" not in subprocess.check_output([objdump(), "-d", tmp_path / "kernel"])
    else:
        plan = choose(Task(kernel.code, kernel.problem, H100))[1]
        assert resources.shared_bytes <= plan.shared_bytes
        assert name != "float32" or "ld.shared.v4" in compiled.assembly


@pytest.mark.cpu
@pytest.mark.parametrize("vendor", ["cuda", "rocm"])
def test_the_standalone_text_compiles_with_no_options(vendor):
    need_compiler(vendor)
    compiler = fuse.base.backend.load_backend(vendor)._compiler()
    target = {"cuda": "sm_90", "rocm": "gfx1100"}[vendor]
    for y in (layer(64, 64, 64), convolution(0, groups=128)):
        text = fuse.explain(y).kernels[0].standalone
        binary = compiler.build(text, compiler.options(target, False)[:1], target).binary
        assert binary.startswith(b"\x7fELF")


@pytest.mark.cpu
def test_routines_fit_the_problem_and_the_device():
    def sides(y, hardware=H100):
        blueprint = choose(task_of(y, hardware))[1].blueprint
        return 16 * blueprint.depth, 16 * blueprint.width

    assert sides(layer(4096, 64, 4096)) == (128, 128)
    assert sides(layer(65536, 64, 10)) == (128, 16)
    assert sides(layer(256, 64, 256)) == (32, 32)
    for small in (H100._replace(max_block=64), H100._replace(shared_bytes=1024)):
        assert choose(task_of(layer(256, 64, 256), small))[0] == "product_elements"
    huge = choose(task_of(layer(2**20, 2, 2**20), MI300X))[1]
    assert huge.blueprint.index_bytes == 8 and len(huge.launches) > 1
    assert sum(launch.blocks for launch in huge.launches) == 2**26
    assert max(launch.blocks for launch in huge.launches) <= MI300X.max_blocks(256)


@pytest.mark.cpu
def test_the_library_takes_only_large_plain_products():
    a, b = (fuse.asarray(np.ones((1024, 1024), dtype)) for dtype in ("float32", "int32"))
    assert gpu_blas.library(task_of(a @ a.T)).sizes == (1024, 1024, 1024)
    for y in (a @ a + 1, b @ b, a[:64] @ a[:, :64], a[:, ::2] @ a[::2], convolution(1)):
        assert isinstance(gpu_blas.library(task_of(y)), Refusal)


def test_the_largest_tiles_with_64_bit_indices_and_a_grid_in_parts(device, monkeypatch):
    if device == "cpu":
        pytest.skip("needs a GPU")
    x, w = whole(1, 2, 11, 13), whole(117, 2, 3, 3)
    gpu = fuse.zeros(())._device
    monkeypatch.setattr(gpu, "hardware", gpu.hardware._replace(processors=1, max_grid=1))
    monkeypatch.setattr(gpu_plan, "NARROW_LIMIT", 0)
    with counted() as moved:
        assert_same(fuse.conv2d(x, w, padding=1) - 1, by_taps(x, w, padding=1) - 1, atol=1e-9)
    assert moved.launches == 2


class Handle(ctypes.Structure):
    _fields_ = (("stream", ctypes.c_void_p), ("math_mode", ctypes.c_int), ("calls", ctypes.c_int))


Copy = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_longlong, ctypes.c_int)


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    """A folder whose lib/ has the stand-in, under each vendor's names."""
    if not shutil.which("c++"):
        pytest.skip("needs c++")
    lib = tmp_path_factory.mktemp("vendor") / "lib"
    lib.mkdir()
    source = Path(__file__).parents[2] / "support/planted/blas.cpp"
    subprocess.run(["c++", "-shared", "-fPIC", source, "-o", lib / "libhipblas.so"], check=True)
    for name in ("libcublas.so.13", "libcublasLt.so.13"):
        shutil.copy(lib / "libhipblas.so", lib / name)
    return lib.parent


@pytest.fixture
def stand_in(installation, device, monkeypatch):
    """The stand-in, working in the memory of the default device, for products of any size."""
    library, target = ctypes.CDLL(installation / "lib/libhipblas.so"), fuse.zeros(())._device

    @Copy
    def copy(host, pointer, nbytes, to_device):
        data = np.frombuffer((ctypes.c_char * nbytes).from_address(host), np.uint8)
        target.upload(pointer, data) if to_device else target.download(data, pointer)

    library.set_copy(copy)
    monkeypatch.setattr(gpu_blas, "MIN_WORK", 0)
    yield library


@pytest.mark.cpu
@pytest.mark.parametrize("vendor", ["cuda", "rocm"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
def test_library_calls_mean_the_product(vendor, dtype, stand_in):
    blas = gpu_blas.Blas(vendor, stand_in, 2**40)
    assert Handle.in_dll(stand_in, "last_handle").stream == 2**40
    hosts = whole(3, 9, 9, dtype=dtype), whole(3, 9, 9, dtype=dtype, seed=1)
    for call in (
        lambda a, b: a[0, :4, :5] @ b[0, :5, :7],
        lambda a, b: a[:, :5, :4].mT @ b[:, :5, :7],
        lambda a, b: a[0, :4, :5] @ b[:, :7, :5].mT,
        lambda a, b: (a[:, :5, :4].mT @ b[:, :7, :5].mT).mT.copy(),
    ):
        want = call(*hosts)
        got = np.full(want.shape, np.nan, dtype)
        gemm = gpu_blas.library(task_of(call(*map(fuse.asarray, hosts))))
        blas.multiply(gemm, [array.ctypes.data for array in (*hosts, got)])
        np.testing.assert_array_equal(got, want)
    wrong = gemm._replace(sizes=(99, 99, 99))
    with pytest.raises(fuse.DeviceError, match="gemmStridedBatched failed with status"):
        blas.multiply(wrong, [0, 0, 0])


def test_a_device_uses_the_library_and_tf32_only_with_fast_math(stand_in, device, monkeypatch):
    if device == "cpu":
        pytest.skip("needs a GPU")
    a, b = whole(23, 5), whole(5, 17)
    x, handle = fuse.asarray(a), Handle.in_dll(stand_in, "last_handle")
    monkeypatch.setitem(vars(x._device), "blas_library", stand_in)
    monkeypatch.setitem(vars(x._device), "_blas", None)  # so that it is put back afterwards
    del x._device._blas
    for calls, fast_math in enumerate([False, True, False], 1):
        with fuse.options(fast_math=fast_math), counted() as moved:
            assert_same(x @ b, a @ b, atol=1e-9)
        assert (moved.launches, moved.compiles, handle.calls) == (1, 0, calls)
        assert handle.math_mode == 3 * (fast_math and device.startswith("cuda"))
    assert handle.stream == int(x._device._stream)


@pytest.mark.cpu
def test_the_libraries_are_found_where_vendors_put_them(installation, tmp_path, monkeypatch):
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    assert gpu_blas.load("rocm") is None
    monkeypatch.setenv("ROCM_PATH", str(installation))
    assert gpu_blas.load("rocm").hipblasSgemmStridedBatched
    pytest.importorskip("cuda.pathfinder")
    code = "from fuse_backends.gpu.blas import load; print(load('cuda').cublasCreate_v2.__name__)"
    path = os.pathsep.join([str(installation / "lib"), os.environ.get("LD_LIBRARY_PATH", "")])
    assert run_python(code, LD_LIBRARY_PATH=path) == "cublasCreate_v2"
