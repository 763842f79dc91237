"""Products on GPUs: their routines, and what the real compilers make of them."""

import re
import subprocess

import pytest
from checks import assert_same, counted
from fuse_backends.gpu import plan as gpu_plan
from fuse_backends.gpu import routines as gpu_routines
from fuse_backends.gpu.hardware import H100, MI300X
from fuse_backends.gpu.plan import Task
from fuse_backends.gpu.products import product_fragments
from fuse_backends.gpu.routines import accepted, choose
from product_cases import by_taps, task_of, untouched, whole
from toolchain import need_compiler, objdump

import fuse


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
    assert kernel.launch_settings(target)["routine"].endswith(routine)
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


@pytest.mark.cpu
@pytest.mark.parametrize("target", ["sm_90", "gfx942", "gfx1100"])
def test_fragments_are_only_for_the_autotuner_and_do_not_spill(target, monkeypatch, tmp_path):
    need_compiler("cuda" if target == "sm_90" else "rocm")
    y = layer(4096, 512, 4096, "float16")
    task = task_of(y)
    assert choose(task)[0] == "product_tiles" and "product_fragments" in dict(accepted(task))
    assert "product_fragments" not in dict(accepted(task_of(layer(4096, 512, 4096))))
    monkeypatch.setattr(gpu_routines, "routines", lambda task: [product_fragments])
    (kernel,) = fuse.explain(y).kernels
    resources, compiled = kernel.resources(target), kernel.compile(target)
    assert resources.spill_bytes == 0
    assert resources.shared_bytes == product_fragments(task).shared_bytes
    if target == "sm_90":
        assert "mma.sync" in compiled.assembly and ".local" not in compiled.assembly
    else:
        (tmp_path / "kernel").write_bytes(compiled.binary)
        code = subprocess.check_output([objdump(), "-d", tmp_path / "kernel"], text=True)
        assert re.search("v_mfma|v_wmma", code) and "scratch_" not in code


def test_products_of_fragments(device, monkeypatch):
    if device == "cpu":
        pytest.skip("needs a GPU")
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    a, b, bias = whole(2, 35, 70, dtype=bfloat16), whole(35, 66, dtype=bfloat16), whole(66)
    x, w = whole(1, 2, 11, 13, dtype="float16"), whole(117, 2, 3, 3, dtype="float16")
    layer, image = fuse.asarray(a).mT @ b + bias, fuse.conv2d(x, w, padding=1)
    gpu = layer._device
    monkeypatch.setattr(gpu_routines, "routines", lambda task: [product_fragments])
    assert_same(layer, a.mT @ b + bias, atol=1e-9)
    monkeypatch.setattr(gpu, "hardware", gpu.hardware._replace(processors=1))  # the larger tile
    assert_same(image, by_taps(x, w, padding=1), atol=1e-9)
