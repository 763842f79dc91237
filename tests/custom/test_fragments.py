"""The prelude's matrix fragments and asynchronous copies: their values and their machine code."""

import os
import re
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from checks import assert_same
from fuse_backends.gpu import compiler as gpu_compiler
from product_cases import whole
from toolchain import need_compiler, nvdisasm, objdump

import fuse
from fuse.base.placement import backend_for, get_device

bfloat16 = pytest.importorskip("ml_dtypes").bfloat16

HERE = Path(__file__).parent
SOURCE = (HERE / "fragment_kernels.cu").read_text()
LAYER = re.findall(r'(?s)r"""(.*?)"""', (HERE.parents[1] / "docs/prelude.md").read_text())[-1]
simulated = pytest.mark.skipif(not os.environ.get("FUSE_SIMULATED"), reason="plants a fault")


@cache
def kernel(name):
    return fuse.raw_kernel(SOURCE, name)


@pytest.fixture
def gpu(device):
    if device == "cpu":
        pytest.skip("needs --device cuda or --device rocm")
    return fuse.zeros(1)._device


@pytest.fixture(params=[0, 1])
def each_gpu(gpu, request):
    """The simulator's first two devices have different matrix cores on ROCm."""
    if request.param and not os.environ.get("FUSE_SIMULATED"):
        pytest.skip("only the simulator is sure to have two GPUs")
    with fuse.options(device=f"{gpu.driver.kind}:{request.param}"):
        yield get_device(f"{gpu.driver.kind}:{request.param}")


def check_products(run, dtype, block=128):
    a, b, c = whole(16, 16, dtype=dtype), whole(16, 16, dtype=dtype, seed=1), whole(16, 16, seed=2)
    out, cores = fuse.full((5, 16, 16), -1, "f4"), fuse.zeros(1, bool)
    run(1, block, (*map(fuse.asarray, (a, b, c.astype("f2"))), out, cores))
    a, b = a.astype("f4"), b.astype("f4")

    def corner(x, rows, columns, fill=0):
        return np.pad(x[:rows, :columns], [(0, 16 - rows), (0, 16 - columns)], constant_values=fill)

    partial = corner(a.T, 13, 9) @ corner(b[::-1, ::-1], 11, 5) + corner(c.T, 7, 15)
    cells = corner(np.add.outer(100 * np.arange(16), np.arange(16)), 14, 3, -1).T
    np.testing.assert_array_equal(np.asarray(out), [a @ b] * 3 + [partial, cells])
    return bool(cores[0])


@pytest.mark.parametrize("name, dtype", [("halves", np.float16), ("bfloats", bfloat16)])
def test_fragments_multiply(name, dtype, each_gpu):
    cores = check_products(kernel(name), dtype, (8, 4, 4))
    has_them = re.match(r"sm_([89]\d|1\d\d)|gfx(90a|94|11)", each_gpu.driver.target)
    assert cores == bool(has_them)


@pytest.mark.parametrize("m, n, k", [(1, 1, 1), (65, 17, 97)])
def test_the_manuals_layer_on_ragged_and_unaligned_matrices(m, n, k, gpu):
    a, b, bias = whole(m, k, dtype="f2"), whole(k, n, dtype="f2"), whole(n)
    out = fuse.empty((m, n), "f2")
    arrays = map(fuse.asarray, (a, b, bias))
    fuse.raw_kernel(LAYER)((-(-n // 64), -(-m // 64)), 256, (*arrays, out, m, n, k))
    assert_same(out, np.maximum(a @ b + bias, 0).astype("f2"), atol=1e-9)


@pytest.mark.parametrize("rows, pitch, columns", [(25, 12, 12), (17, 12, 6), (22, 9, 9)])
def test_copies_in_stages(rows, pitch, columns, gpu):
    x, out = whole(rows, pitch), fuse.ones((25, 10), "f4")
    kernel("stages")(1, 7, (fuse.asarray(x), out, pitch, rows, columns, 5), shared_mem=720)
    want = np.zeros((25, 12), "f4")
    want[:rows, :columns] = x[:, :columns]
    assert_same(out, want[:, :10])


def with_prelude(monkeypatch, tmp_path, old, new):
    """The kernel `halves` by itself, from a prelude in which one text is changed."""
    headers = gpu_compiler.headers()
    changed = {name: re.sub(old, new, text) for name, text in headers.items()}
    assert changed != headers
    monkeypatch.setenv("FUSE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(gpu_compiler, "headers", lambda: changed)
    return fuse.raw_kernel(f"{SOURCE[: SOURCE.index('__global__ void bfloats')]}// {new}", "halves")


@simulated
def test_plain_loops_give_the_same_products(gpu, monkeypatch, tmp_path):
    no_cores = r"(?m)^(#define FUSE_HAS_MATRIX_UNIT) .*", r"\1 0"
    assert not check_products(with_prelude(monkeypatch, tmp_path, *no_cores), np.float16)


@simulated
def test_a_wrong_lane_gives_wrong_products(gpu, monkeypatch, tmp_path):
    wrong = r"(Cell left\(int lane, int i\) \{)", r"\1 lane ^= 1;"
    with pytest.raises(AssertionError, match="Mismatched elements"):
        check_products(with_prelude(monkeypatch, tmp_path, *wrong), np.float16)


@simulated
def test_the_simulator_finds_misuse(gpu, monkeypatch):
    monkeypatch.setenv("FUSE_SIM_STICKY", "0")
    halves, out = fuse.ones(256, "f2"), fuse.zeros(256, "f4")

    def fails(name, threads, args, message):
        with pytest.raises(fuse.DeviceError, match=message):
            kernel(name)(1, threads, args)
            fuse.synchronize()

    fails("multiplies", 16, (halves, out), "needs a whole warp")
    fails("loads_from", 64, (None, 1, out), "misaligned read")
    if gpu.driver.kind == "cuda":
        fails("loads_from", 64, (halves, 0, out), "taken for shared memory")
        kernel("waits_too_little")(1, 1, (fuse.ones(4, "f4"), out))
        assert np.isnan(np.asarray(out)[0])


# For each target: what its machine code must have, for float16 and for bfloat16.
INSTRUCTIONS = {
    "sm_75": ("SHFL", "FFMA"),
    "sm_80": (r"HMMA\.16816\.F32 ", r"HMMA\.16816\.F32\.BF16"),
    "sm_90": (r"HMMA\.16816\.F32 ", r"HMMA\.16816\.F32\.BF16"),
    "gfx90a": ("v_mfma_f32_16x16x16f16", "v_mfma_f32_16x16x16bf16_1k"),
    "gfx942": ("v_mfma_f32_16x16x16_f16", "v_mfma_f32_16x16x16_bf16"),
    "gfx1030": ("ds_bpermute", "v_fma"),
    "gfx1100": ("v_wmma_f32_16x16x16_f16", "v_wmma_f32_16x16x16_bf16"),
}


@pytest.mark.cpu
@pytest.mark.parametrize("target", INSTRUCTIONS)
def test_machine_code(target, tmp_path):
    is_cuda = backend_for(target) == "cuda"
    need_compiler(backend_for(target))
    in_bfloat16 = LAYER.replace("f16", "bfloat16").replace("using", "// using")
    source = LAYER + re.sub(r"(?m)^constexpr.*", "", in_bfloat16).replace("layer", "other")
    (tmp_path / "kernel").write_bytes(fuse.raw_kernel(source, "layer").compile(target).binary)
    tool = [nvdisasm()] if is_cuda else [objdump(), "-d"]
    code = subprocess.check_output([*tool, tmp_path / "kernel"], text=True)
    has_cores = target not in ("sm_75", "gfx1030")
    assert all(re.search(pattern, code) for pattern in INSTRUCTIONS[target])
    assert bool(re.search("HMMA|v_mfma|v_wmma", code)) == has_cores
    assert not re.search(r"\b(STL|LDL|scratch_|buffer_store)", code)  # nothing is in local memory
    if is_cuda and has_cores:  # cp.async with its wait, and ldmatrix as it is and transposed
        assert all(name in code for name in ("LDGSTS", "LDGDEPBAR", "LDSM.16.M88.4", "MT88.4"))
    elif not is_cuda:
        assert re.search(r"ds_(write|store)_b128", code)
