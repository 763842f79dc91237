"""Matrix products beside NumPy. Factors hold small integers, so any order of adding is exact."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from checks import assert_same, counted, like_numpy
from product_cases import families, whole

import fuse


def arrays(xp, *shapes, dtype="float32"):
    return [xp.asarray(whole(*shape, dtype=dtype, seed=i)) for i, shape in enumerate(shapes)]


# Each with the shapes of its operands. All run through NumPy, and those with a star in kernels too.
CALLS = {
    "*matrices": (lambda xp, a, b: a @ b, (37, 21), (21, 45)),
    "*transposed": (lambda xp, a, b: a.T @ b.T, (21, 37), (45, 21)),
    "*reversed": (lambda xp, a, b: a[::-2, 1::3] @ b[::-1, ::2], (37, 21), (7, 45)),
    "*broadcast": (lambda xp, a, b: a @ b, (2, 1, 9, 5), (3, 5, 8)),
    "stacked": (lambda xp, a, b: np.matmul(a, b.mT), (3, 9, 5), (3, 8, 5)),
    "*tiny": (lambda xp, a, b: a @ b, (300, 3, 3), (300, 3, 3)),
    "*matrix, vector": (lambda xp, a, b: a @ b, (9, 21), (21,)),
    "vectors": (lambda xp, a, b: a @ b, (21,), (21,)),
    "*tensordot": (lambda xp, a, b: xp.tensordot(a, b, ([0, 2], [2, 0])), (3, 7, 4), (4, 9, 3)),
    "*einsum": (lambda xp, a, b: xp.einsum("bik,kjb->jib", a, b), (3, 7, 4), (4, 9, 3)),
    "*no terms": (lambda xp, a, b: a @ b, (3, 0), (0, 4)),
    "no rows": (lambda xp, a, b: a @ b, (0, 3), (3, 4)),
    "one term": (lambda xp, a, b: a @ b, (3, 1), (1, 4)),
    "one row": (lambda xp, a, b: a @ b, (1, 1, 3), (3, 4)),
    "vector, stack": (lambda xp, a, b: a @ b, (3,), (2, 3, 4)),
    "list": (lambda xp, a: [[1, 2, 3]] @ a, (3, 4)),
    "mixed types": (lambda xp, a, b: a.astype("int8") @ b.astype("uint8"), (2, 3), (3, 4)),
    "dtype": (lambda xp, a, b: xp.matmul(a, b, dtype="float64"), (2, 3), (3, 4)),
    "out": (lambda xp, a, b: xp.matmul(a, b, out=xp.zeros((2, 2, 4))), (2, 3), (3, 4)),
    "dot": (lambda xp, a, b: a.dot(b), (2, 3, 4), (5, 4, 6)),
    "dot of a scalar": (lambda xp, a: xp.dot(a, 2.5), (2, 3)),
    "inner": (lambda xp, a, b: xp.inner(a, b), (2, 3, 4), (5, 4)),
    "vdot": (lambda xp, a, b: xp.vdot(a * 1j, b), (3, 4), (2, 6)),
    "tensordot of all": (lambda xp, a, b: xp.tensordot(a, b), (3, 4), (3, 4)),
    "tensordot of none": (lambda xp, a, b: xp.tensordot(a, b, 0), (3, 4), (2,)),
    "tensordot of two": (lambda xp, a, b: np.tensordot(a, b, (0, -1)), (3, 4), (2, 3)),
    "implicit": (lambda xp, a, b: xp.einsum("jk, kB", a, b), (2, 3), (3, 4)),
    "ellipsis": (lambda xp, a, b: xp.einsum("i...k,...k->...i", a, b), (2, 5, 1, 3), (4, 3)),
    "diagonal": (lambda xp, a, b: xp.einsum("iik,kjl->ij", a, b), (2, 2, 3), (3, 4, 5)),
    "stretched": (lambda xp, a, b: xp.einsum("ik,kj", a, b), (2, 1), (3, 4)),
    "one operand": (lambda xp, a: [xp.einsum(s, a) for s in ("ii", "ji", "ij->j")], (3, 3)),
    "three": (lambda xp, *a: xp.einsum("ij,kl,jk", *a, optimize=True), (2, 3), (4, 5), (3, 4)),
    "lists": (lambda xp, a, b: xp.einsum(a, [30, 1], b, [..., 1, 2]), (2, 3), (5, 3, 4)),
}


@pytest.mark.parametrize("name", [name for name in CALLS if name[0] == "*"])
def test_products_match_numpy(name):
    call, *shapes = CALLS[name]
    with counted() as moved:
        like_numpy(lambda xp: call(xp, *arrays(xp, *shapes)), atol=1e-9)
    assert moved.fallbacks == 0


@pytest.mark.cpu
@pytest.mark.parametrize("name", CALLS)
def test_small_products_need_no_kernel(name):
    call, *shapes = CALLS[name]
    with fuse.options(min_kernel_size=2**62), counted() as moved:
        like_numpy(lambda xp: call(xp, *arrays(xp, *shapes)), atol=1e-9)
    assert (moved.fallbacks, moved.launches) == (0, 0)


@pytest.mark.parametrize("dtype", ["bool", "uint32", "int64", "float64", "complex64", "complex128"])
def test_every_kind_of_type(dtype):
    def program(xp):
        a, b = arrays(xp, (20, 38), (19, 70), dtype=dtype)
        return a[:, ::2] @ b[:, ::2]  # with strides that keep BLAS out of it

    like_numpy(program, atol=1e-9)


def test_integers_wrap_and_halves_add_up_in_single_precision():
    like_numpy(lambda xp: xp.asarray(np.full((20, 38), 100, "i1"))[:, ::2] @ np.ones((19, 9), "i1"))
    ones = fuse.asarray(np.ones((4, 4000), "float16"))
    assert_same([ones @ ones.T, ones @ ones[0]], [np.full(s, 4000, "f2") for s in ((4, 4), 4)])


@pytest.mark.parametrize("min_kernel_size", [0, 2**62])
def test_narrow_floats(min_kernel_size):
    a = whole(9, 21).astype(ml_dtypes.bfloat16)
    with fuse.options(min_kernel_size=min_kernel_size):
        product = fuse.dot(a, a.T)
        assert (product.dtype, fuse.matmul(a, a.T).dtype) == (a.dtype, (a @ a.T).dtype)
        np.testing.assert_array_equal(np.asarray(product).astype("float32"), a @ a.T)


def test_the_epilogue_is_part_of_the_launch_and_sizes_compile_nothing():
    def layer(xp, *sizes):
        a, b, bias = arrays(xp, sizes[:2], sizes[1:], sizes[2:])
        return xp.maximum(a @ b + bias, 0)

    for sizes, may_compile in [((37, 21, 45), True), ((40, 50, 60), False)]:
        y = layer(fuse, *sizes)
        assert families(y) == ["product"]
        with counted() as moved:
            assert_same(y, layer(np, *sizes), atol=1e-9)
        assert moved.launches == 1 and (may_compile or not moved.compiles)


def test_an_epilogue_takes_views_indices_gathers_and_several_results():
    def program(xp):
        a, b, c, table = arrays(xp, (37, 21), (21, 45), (45, 74), (45,), dtype="int32")
        z = (a @ b).T[::-1] + c[:, ::2] * xp.arange(37) + table[xp.arange(45)[::-1, None]]
        return z, z > 0

    like_numpy(program)


def test_a_product_goes_into_part_of_an_array_that_it_reads():
    def program(xp):
        a, b, c = arrays(xp, (37, 21), (21, 45), (40, 45))
        c[2:39] += a @ b
        c[:21, :21] = c[:21, :21] @ c[:21, :21]
        b @= c[:1].T * c[:1]
        return b, c

    like_numpy(program, atol=1e-9)


@pytest.mark.cpu
def test_what_is_stored_around_a_product():
    a, b, v = arrays(fuse, (40, 40), (40, 40), (40,))
    assert families(fuse.tanh(a @ b).T @ b) == ["product", "product"]
    assert families(fuse.tanh(a) @ b + fuse.tanh(a)) == ["elementwise", "product"]
    assert families(a @ b + b @ a) == ["product", "product"]
    assert families((a @ b).sum(0)) == ["product", "reduce"]
    assert families((a @ b)[:, :, None] * v) == ["product", "elementwise"]
    assert families((a @ b).reshape(-1) + 1) == ["product"]
    assert families(a @ b + 1, a @ b * 2) == ["product"]
    assert families(fuse.tanh(fuse.exp(a - b) @ v + v)) == ["reduce"]
    (cut,) = fuse.explain(fuse.tanh(a) @ b).cuts
    assert "factor of a product" in cut.reason


def test_long_sums_of_few_results_are_split():
    def program(xp):
        a, b = arrays(xp, (8300, 5), (8300, 6), dtype="int32")
        return a.T @ b + 1

    like_numpy(program)
    assert fuse.explain(program(fuse)).kernels[0].launch_settings()["pieces"] > 1


@pytest.mark.cpu
def test_a_large_product_that_is_still_named_is_computed_once():
    a, b = arrays(fuse, (200, 200), (200, 200))
    z = a @ b + 1
    assert len(fuse.explain(a @ b * 2).kernels[0].step.outputs) == 1
    with counted() as moved:
        doubled = np.asarray(z * 2)
        assert_same(z, doubled / 2)
    assert moved.launches == 1


@pytest.mark.cpu
def test_blas_copies_neither_factors_nor_result_and_needs_no_compiler():
    a = fuse.asarray(np.ones((1000, 1000)))
    tracemalloc.start()
    with counted() as moved:
        product = a[1:].T @ a[1:, 3:]
        fuse.evaluate(product)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < a.nbytes / 10 and (moved.launches, moved.compiles) == (1, 0)
    assert fuse.explain(product).kernels[0].launch_settings()["routine"] == "BLAS"
    assert np.asarray(product)[5, 7] == 999


@pytest.mark.cpu
@pytest.mark.parametrize(
    "call",
    [
        lambda xp, a: a @ a,
        lambda xp, a: a @ 2,
        lambda xp, a: a[0] @ a[:, 0],
        lambda xp, a: xp.ones((2, 3, 3)) @ xp.ones((4, 3, 3)),
        lambda xp, a: xp.matmul(a, a.T, out=xp.ones((2, 3))),
        lambda xp, a: xp.matmul(a, a.T, out=xp.ones((2, 2), int)),
        lambda xp, a: xp.matmul(a, a.T, dtype=int),
        lambda xp, a: xp.dot(a, a),
        lambda xp, a: xp.dot(a, a.T, out=xp.ones((2, 2), "float32")),
        lambda xp, a: xp.inner(a, a.T),
        lambda xp, a: xp.vdot(a, a[0]),
        lambda xp, a: xp.tensordot(a, a, 1),
        lambda xp, a: xp.tensordot(a, a, ([0, 0], [0, 0])),
        lambda xp, a: xp.tensordot(a, a, 3),
        lambda xp, a: xp.einsum("ij,jk", a, a),
        lambda xp, a: xp.einsum("ii", a),
        lambda xp, a: xp.einsum("ij,k", a, a),
        lambda xp, a: xp.einsum("ij,jk", a),
        lambda xp, a: xp.einsum("ij->k", a),
        lambda xp, a: xp.einsum("ij->ii", a),
        lambda xp, a: xp.einsum("i...->i", a),
        lambda xp, a: xp.einsum("i$", a),
        lambda xp, a: xp.einsum("ij,ij", a, a, dtype=int),
        lambda xp, a: xp.einsum(a, [0, 52]),
    ],
)
def test_errors_are_numpys_and_come_when_recorded(call):
    with pytest.raises((ValueError, TypeError, IndexError)) as expected:
        call(np, np.ones((2, 3)))
    with pytest.raises(next(filter(expected.errisinstance, (TypeError, IndexError, ValueError)))):
        call(fuse, fuse.ones((2, 3)))


@pytest.mark.cpu
@pytest.mark.parametrize(
    "name", sorted(CALLS.keys() - {"mixed types", "vdot", "out", "one operand"})
)
def test_gradients_are_the_transposes_of_the_products(name):
    """A product is linear in each operand, so <gradient, step> is its value at that step."""
    call, *shapes = CALLS[name]
    operands = arrays(np, *shapes)
    with fuse.options(min_kernel_size=2**62):
        y, pullback = fuse.vjp(lambda *a: call(fuse, *a), *operands)
        cotangent = whole(*y.shape, seed=7)
        for i, gradient in enumerate(pullback(cotangent)):
            step = whole(*shapes[i], seed=8)
            moved = call(np, *operands[:i], step, *operands[i + 1 :])
            assert gradient.shape == step.shape
            assert (np.asarray(gradient) * step).sum() == (moved * cotangent).sum()


def test_a_gradient_reads_transposes_in_place():
    a, b, g = arrays(np, (37, 21), (21, 45), (37, 45))
    gradients = fuse.vjp(fuse.matmul, a, b)[1](g)
    assert families(gradients) == ["product", "product"]
    assert_same(gradients, [g @ b.T, a.T @ g], atol=1e-9)
