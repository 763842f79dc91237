"""Large products in cuBLAS and hipBLAS. Without a card, a stand-in takes the library's place."""

import ctypes
import os

import numpy as np
import pytest
from checks import assert_same, counted, run_python
from fuse_backends.common.planning import Refusal
from fuse_backends.gpu import blas, library_products
from fuse_backends.gpu.gemm import forms
from numpy.lib.stride_tricks import as_strided
from product_cases import task_of, untouched, whole
from simulator.launch import SimulatorError, build_blas
from toolchain import missing

import fuse

bfloat16 = pytest.importorskip("ml_dtypes").bfloat16


class Handle(ctypes.Structure):
    _fields_ = (
        ("stream", ctypes.c_void_p),
        *((name, ctypes.c_int) for name in ("math_mode", "calls", "lacks_halves")),
    )


@pytest.fixture(scope="module")
def installation():
    try:
        return build_blas()
    except SimulatorError as error:
        missing(error)


@pytest.fixture
def stand_in(installation):
    return ctypes.CDLL(installation / "lib/libhipblas.so")


@pytest.fixture
def gpu(device, monkeypatch):
    """The default device, with products of any size going to its library if it has one."""
    if device == "cpu":
        pytest.skip("needs a GPU")
    for limit in ("MIN_WORK", "MIN_CALL_WORK", "WORK_PER_BYTE"):
        monkeypatch.setattr(blas, limit, 0)
    monkeypatch.setattr(library_products, "_lacking", set())
    return fuse.zeros(())._device


@pytest.fixture
def handle(gpu, stand_in, monkeypatch):
    """The stand-in's state, once it is the device's library."""
    if not os.environ.get("FUSE_SIMULATED"):
        pytest.skip("the stand-in needs a simulated GPU")
    monkeypatch.setitem(vars(gpu), "blas_library", stand_in)
    monkeypatch.setitem(vars(gpu), "_blas", blas.Blas(gpu.driver.kind, stand_in, int(gpu._stream)))
    return Handle.in_dll(stand_in, "last_handle")


@pytest.fixture
def library(gpu, request):
    """The real library on a card, and the stand-in on a simulated GPU."""
    if os.environ.get("FUSE_SIMULATED"):
        request.getfixturevalue("handle")
    elif not gpu.blas_library:
        pytest.skip("the vendor's library is not installed")


def run(program, *hosts):
    """Compare a program with NumPy's run of it, and give its plan and its counts."""
    arrays = list(map(fuse.asarray, hosts))
    got, want = program(fuse, *arrays), program(np, *hosts)
    plan = fuse.explain(got)
    with counted() as moved:
        fuse.evaluate(got)
    for one, other in zip(got, want) if isinstance(want, tuple) else [(got, want)]:
        assert one.dtype == other.dtype
        np.testing.assert_array_equal(np.asarray(one).astype("c16"), other.astype("c16"))
    return plan, moved


def steps_of(y):
    gemm = blas.library(task_of(y))
    if isinstance(gemm, Refusal):
        return gemm.reason
    return [*gemm.copies, gemm.outer.size, gemm.batch, gemm.epilogue is not None]


@pytest.mark.cpu
def test_the_cheapest_form_is_chosen():
    """Each is the factors that are copied, the calls, the batch, and whether a kernel follows."""
    shapes = (2048, 2048), (4, 512, 16, 128), (32, 128, 8, 64)
    a, x, small = (fuse.asarray(np.zeros(shape, "f2")) for shape in shapes)
    many = small.transpose(0, 2, 1, 3)
    heads = x.transpose(0, 2, 1, 3)
    assert steps_of(a[1:, 3:] @ a[::2, 3:].T) == [1, 1, False]
    assert steps_of(a @ a + 1) == [1, 1, True]
    assert steps_of(a[:, ::2] @ a[::2]) == [0, 1, 1, False]
    assert steps_of(a @ a[::-1]) == [1, 1, 1, False]
    assert steps_of(x @ a[:128] + x[:, :1, :1, :1]) == [1, 1, True]
    assert steps_of(heads @ heads.mT) == [4, 16, False]
    assert steps_of(many @ many.mT) == [0, 1, 1, 256, False]


@pytest.mark.cpu
def test_what_the_library_is_not_for():
    a, b = untouched(1024, 1024), untouched(1024, 1024, dtype="int32")
    x, w = untouched(32, 128, 56, 56), untouched(128, 128, 3, 3)
    assert "int32" in steps_of(b @ b)
    assert "fewer than" in steps_of(a[:64] @ a[:, :64])
    assert "thin" in steps_of(untouched(8192, 3) @ untouched(3, 8192) + 1)
    assert "not matrices" in steps_of(fuse.conv2d(x, w, padding=1))
    assert "not matrices" in steps_of(fuse.conv2d(x, w))  # a copy would have nine times its size


def sweep(problem, source, target):
    views = [
        as_strided(array, problem.shape, [stride * array.itemsize for stride in strides])
        for array, strides in [(source, problem.strides[0]), (target, problem.strides[-1])]
    ]
    views[1][...] = views[0]


def scrambled(rng, shape, dtype):
    """A recipe for a view of this shape with any order of axes, steps and padding, and its base."""
    order, steps = rng.permutation(len(shape)), rng.choice([1, 1, 1, 1, 2, -1], len(shape))
    spans = [n * abs(step) for n, step in zip(shape, steps)]
    base = whole(*(spans[axis] + rng.integers(2) for axis in order), dtype=dtype)
    cut, stepped = tuple(map(slice, spans)), tuple(slice(None, None, int(s)) for s in steps)
    return base, lambda array: array.transpose(*map(int, np.argsort(order)))[cut][stepped]


@pytest.mark.cpu
@pytest.mark.parametrize("vendor", ["cuda", "rocm"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64", "complex128"])
def test_every_form_of_random_layouts_means_the_product(vendor, dtype, stand_in):
    calls, rng = blas.Blas(vendor, stand_in, 2**40), np.random.default_rng(list(dtype.encode()))
    assert Handle.in_dll(stand_in, "last_handle").stream == 2**40
    extents = dict(zip("abijklm", (2, 3, 4, 5, 6, 2, 3)))
    texts = ["ik,kj->ij", "aik,akj->aij", "abik,abkj->aibj", "aik,kj->aij", "ikl,jlkm->jim"]
    for text in texts * 3:
        shapes = [[extents[x] for x in own] for own in text.partition("->")[0].split(",")]
        bases, views = zip(*(scrambled(rng, shape, dtype) for shape in shapes))
        factors = [view(base) for base, view in zip(bases, views)]
        want = np.einsum(text, *factors)
        y = fuse.einsum(text, *(view(fuse.asarray(base)) for base, view in zip(bases, views)))
        task = task_of(fuse.ascontiguousarray(y))
        found = list(forms(task.code, task.problem))
        assert found
        for gemm in found:
            got = np.full(want.shape, np.nan, dtype)
            places = [
                np.full(size // got.itemsize, np.nan, dtype) if size else own
                for size, own in zip(gemm.scratch_bytes, [*factors, got])
            ]
            for slot, problem in gemm.copies.items():
                sweep(problem, factors[slot], places[slot])
            calls.multiply(gemm, [place.ctypes.data for place in places])
            if gemm.epilogue:
                sweep(gemm.epilogue, places[2], got)
            np.testing.assert_array_equal(got, want)
    with pytest.raises(fuse.DeviceError, match=r"emmStridedBatched\w* failed with status"):
        calls.multiply(gemm._replace(sizes=(9999, 9999, 9999)), [0, 0, 0])


# Plans keep their launchers, so each test below has shapes of its own.


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_halves_go_to_the_library_where_they_lie(dtype, library):
    a, b = whole(3, 21, 19, dtype=dtype), whole(3, 21, 19, dtype=dtype, seed=1)
    for program in (
        lambda xp, a, b: a[0] @ b[1].T,
        lambda xp, a, b: a[:, 1:, 2:].mT @ b[:, :20],
        lambda xp, a, b: a[:, ::2] @ b[0].T,
        lambda xp, a, b: xp.dot(a[2].T, b[0]),
        lambda xp, a, b: (a @ b.mT).astype(dtype),
        lambda xp, a, b: a.astype("f4")[1].T @ b.astype("f4")[2],
    ):
        plan, moved = run(program, a, b)
        assert (moved.launches, moved.compiles) == (1, 0)
        assert [kernel.path for kernel in plan.kernels] == ["BLAS"]
        assert f"BLAS multiplies {np.dtype(dtype)} matrices" in plan.kernels[0].why


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_sums_are_in_float32(dtype, library):
    """Half of this sum is 2049, which neither type holds."""
    a, b = np.ones((9, 4098), dtype), np.ones((4098, 10), dtype)
    b[2050:] = -1
    assert run(lambda xp, a, b: (a @ b).astype(dtype), a, b)[1].compiles == 0


def test_an_epilogue_follows_the_library(library):
    a, b, c = whole(2, 22, 9, dtype=bfloat16), whole(9, 20, dtype=bfloat16), whole(20)

    def with_the_sums(xp, a, b, c):
        y = a @ b
        return y, xp.maximum(y + c, 0).astype(bfloat16)

    for program in (lambda xp, a, b, c: xp.maximum(a @ b + c, 0), with_the_sums):
        plan, moved = run(program, a, b, c)
        assert moved.launches == 2 and plan.kernels[0].why.endswith("runs the epilogue")


def test_float16_is_rounded_before_its_epilogue(library):
    a, b = np.ones((5, 2049), "f2"), np.ones((2049, 14), "f2")
    run(lambda xp, a, b: (a @ b).astype("f4"), a, b)


def test_updates_in_place_and_factors_that_need_a_copy(library):
    a, b, c = whole(11, 26), whole(13, 12), whole(12, 12, seed=1)
    x, y, z = map(fuse.asarray, (a, b, c))
    with counted() as moved:
        z[1:] += x[:, ::2] @ y
        fuse.evaluate(z)
    assert moved.launches == 3
    assert_same(z[1:], c[1:] + a[:, ::2] @ b, atol=1e-9)
    z[:0:-1] = x[:, :13] @ y
    assert_same(z, np.concatenate([c[:1], (a[:, :13] @ b)[::-1]]), atol=1e-9)


def test_attention_takes_a_call_for_each_outer_index(library):
    def scores(xp, q, k):
        return q.transpose(0, 2, 1, 3) @ k.transpose(0, 2, 3, 1)

    plan, moved = run(scores, *(whole(2, 10, 3, 8, dtype=bfloat16, seed=s) for s in (0, 1)))
    assert (moved.launches, moved.compiles) == (2, 0) and "in 2 calls" in plan.kernels[0].why


def test_gradients_of_halves_stay_halves(library):
    a, b, g = (whole(*shape, dtype=bfloat16) for shape in [(10, 12), (12, 13), (10, 13)])
    _, pullback = fuse.vjp(lambda a, b: (a @ b).astype(bfloat16), *map(fuse.asarray, (a, b)))
    got = pullback(fuse.asarray(g))
    whys = [kernel.why for kernel in fuse.explain(got).kernels]
    assert len(whys) == 2 and all(why.endswith("multiplies bfloat16 matrices") for why in whys)
    for one, want in zip(got, [g @ b.T, a.T @ g]):
        np.testing.assert_array_equal(np.asarray(one).astype("f4"), want)


def test_tf32_only_with_fast_math(handle, gpu):
    a, b = np.full((23, 5), 1 + 2**-12, "f4"), np.ones((5, 17), "f4")
    for calls, fast_math in enumerate([False, True, False], 1):
        rounds = fast_math and gpu.driver.kind == "cuda"
        with fuse.options(fast_math=fast_math), counted() as moved:
            assert_same(fuse.asarray(a) @ b, (a.round() if rounds else a) @ b)
        assert (moved.launches, moved.compiles, handle.calls) == (1, 0, calls)


def test_without_the_library_our_kernel_runs_and_explain_says_so(gpu, monkeypatch):
    monkeypatch.setitem(vars(gpu), "blas_library", None)
    a, b = whole(18, 7, dtype=bfloat16), whole(7, 19, dtype=bfloat16)
    plan, moved = run(lambda xp, a, b: a @ b, a, b)
    assert moved.launches == 1 and plan.kernels[0].path == "compiled"
    assert "own kernel" in repr(plan) and "BLAS was not found" in plan.kernels[0].why


def test_our_kernel_takes_over_what_the_library_lacks(handle):
    handle.lacks_halves = 1
    a, b = whole(19, 7, dtype=bfloat16), whole(7, 18, dtype=bfloat16)
    run(lambda xp, a, b: a @ b, a, b)
    plan, moved = run(lambda xp, a, b: a @ b, a, b)
    assert moved.launches == 1 and "has no product of bfloat16" in plan.kernels[0].why


@pytest.mark.cpu
def test_the_libraries_are_found_where_vendors_put_them(installation, tmp_path, monkeypatch):
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    assert blas.load("rocm") is None
    monkeypatch.setenv("ROCM_PATH", str(installation))
    assert blas.load("rocm").hipblasSgemmStridedBatched
    pytest.importorskip("cuda.pathfinder")
    code = "from fuse_backends.gpu.blas import load; print(load('cuda').cublasCreate_v2.__name__)"
    path = os.pathsep.join([str(installation / "lib"), os.environ.get("LD_LIBRARY_PATH", "")])
    assert run_python(code, LD_LIBRARY_PATH=path) == "cublasCreate_v2"


def test_a_captured_product_runs_between_two_graphs(library):
    step = fuse.capture(lambda a, b, scale: ((a * scale) @ b).sum(0))
    for scale in (2, 3):
        a, b = np.random.default_rng(scale).integers(-4, 4, (2, 24, 24)).astype(np.float32)
        arrays = fuse.asarray(a), fuse.asarray(b)
        assert_same(step(*arrays, scale), ((a * scale) @ b).sum(0))
    paths = [kernel.path for kernel in fuse.explain(step, *arrays, 2).kernels]
    assert paths == ["compiled", "BLAS", "compiled"]
