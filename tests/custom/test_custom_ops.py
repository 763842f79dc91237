"""`define_op`: users' scalar C as an elementwise function."""

import math
import pickle

import ml_dtypes
import numpy as np
import pytest
from checks import assert_same, counted, run_python
from toolchain import need_compiler

import fuse
from fuse import define_op

X = np.linspace(-3, 3, 301)

softplus = define_op("softplus", "x > 20 ? x : log1p(exp(x))", derivative="1 / (1 + exp(-x))")
collatz = define_op(
    "collatz",
    """
    int steps = 0;  // a brace in a comment: }
    for (; n > 1; ++steps) {
        n = n % 2 ? 3 * n + 1 : n / 2;
    }
    return steps;
    """,
    "n",
    dtypes=np.int64,
    result=np.int16,
)

UNARY = {name: getattr(np, name) for name in "sqrt cbrt exp exp2 expm1 log log2 log10".split()}  # noqa: SIM905
UNARY |= {f.__name__: f for f in (np.log1p, np.floor, np.ceil, np.trunc, np.rint, np.fabs)}
UNARY |= {f.__name__: f for f in (np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh)}
UNARY |= {f.__name__: f for f in (np.isnan, np.isinf, np.isfinite, np.signbit)}
UNARY |= {name: getattr(np, name) for name in ("asin", "acos", "atan", "asinh", "atanh", "abs")}
UNARY |= {name: np.vectorize(getattr(math, name)) for name in ("erf", "erfc", "lgamma")}
LIBRARY = {f"{name}(x)": function for name, function in UNARY.items()} | {
    "acosh(x + 1) + hypot(x, 2) + atan2(x, 3)": lambda x: (
        np.acosh(x + 1) + np.hypot(x, 2) + np.atan2(x, 3)
    ),
    "pow(x, 3) + fmod(7, x + 1) - copysign(2, -x)": lambda x: x**3 + np.fmod(7, x + 1) + 2,
    "fmin(x, 0.5) + fmax(x, 0.25) + min(x, 0) + max(1, 2)": lambda x: (
        np.fmin(x, 0.5) + np.fmax(x, 0.25) + 2
    ),
    "-round(-2.5) + round(x) + ldexp(x, 5) + fma(x, x, 1)": lambda x: (
        3 + np.floor(x + 0.5) + x * 32 + x * x + 1
    ),
    "erfinv(erf(x)) + nextafter(x, INFINITY) + isnan(NAN) + M_PI": lambda x: 2 * x + 1 + np.pi,
    "(fabsf(x) == float(x)) + sizeof(expf(x)) + sizeof(uint16_t)": lambda x: 7 + 0 * x,
}


def library_call(x):
    """One op with a case for each expression, and a row of results for each."""
    cases = "\n".join(f"case {k}: return {text};" for k, text in enumerate(LIBRARY))
    op = define_op("library", f"switch (int(k)) {{\n{cases}\n}}", "k, x", cost=400)
    return op(np.arange(len(LIBRARY), dtype=x.dtype)[:, None], fuse.asarray(x))


def test_it_fuses_with_its_neighbours_and_into_reductions():
    x = fuse.asarray(X)
    with counted() as moved:
        total = float((softplus(2 * x) * x).sum())
    assert (moved.launches, moved.fallbacks) == (1, 0)
    assert total == pytest.approx((np.logaddexp(0, 2 * X) * X).sum(), rel=1e-14)
    assert "log1p(exp(x))" in fuse.source(softplus(x))


def test_its_functions_give_the_bits_of_the_built_in_ops():
    for x in (fuse.asarray(X), fuse.asarray(X, "f4")):
        ours, built_in = softplus(x), fuse.log1p(fuse.exp(x))
        fuse.evaluate(ours, built_in)
        assert_same(ours, np.asarray(built_in))


@pytest.mark.parametrize(("dtype", "rtol"), [("f4", 2e-6), ("f8", 4e-15)])
def test_the_c_library(dtype, rtol):
    x = np.linspace(0.05, 0.95, 20).astype(dtype)
    want = np.array([function(x.astype("f8")) for function in LIBRARY.values()], dtype)
    assert_same(library_call(x), want, rtol)


def test_loops_integers_and_a_result_type():
    for op in (collatz, pickle.loads(pickle.dumps(collatz))):
        assert_same(op(fuse.asarray([1, 6, 27, 97], "i4")), np.array([0, 8, 111, 118], "i2"))


def test_masks_scalars_and_broadcasts_as_arguments():
    either = define_op("either", "a || !b", "a b", dtypes=bool)
    lerp = define_op("lerp", "a + t * (b - a)", ["a", "b", "t"])
    x = fuse.asarray(X, "f4")
    assert_same(either(x > 1, x.astype("i1") >= 0), (X.astype("f4") > 1) | (X <= -1))
    column = np.float32([[1], [2]])
    assert_same(lerp(x, column, 0.3), X.astype("f4") + 0.3 * (column - X.astype("f4")))
    with counted() as moved:
        fuse.evaluate(lerp(x, column, 0.7))
    assert moved.compiles == 0


def test_types_promote_as_a_ufuncs_do():
    for given, want in ["ee", "ff", "dd", "bf", "qd", "?f", [ml_dtypes.bfloat16] * 2]:
        assert softplus(fuse.ones(3, given)).dtype == want
    assert softplus(2).dtype == np.float64


def test_small_arrays_take_kernels():
    fuse.set_options(min_kernel_size=16384)
    x = fuse.asarray(X)
    want = np.logaddexp(0, X)
    with counted() as moved:
        assert_same(softplus(x), want, 1e-15)
    assert (moved.launches, moved.fallbacks) == (1, 0)
    assert float(softplus(x[150]) + 1) == pytest.approx(1 + math.log(2))
    x[1:] = softplus(x[:-1])
    x[0] = softplus(x[0])
    assert_same(x, np.r_[want[0], want[:-1]], 1e-15)


def test_derivatives_in_c_and_in_python():
    in_c = define_op("scaled", "a * a * b", "a b", derivative=["2 * a * b", None])
    in_python = define_op("scaled", "a * a * b", "a b", derivative=lambda a, b: (2 * a * b, a * a))
    x = fuse.asarray(X)
    assert_same(fuse.grad(lambda x: softplus(x).sum())(x), 1 / (1 + np.exp(-X)), 1e-15)
    assert_same(fuse.grad(lambda x: in_c(x, x).sum())(x), 2 * X * X, 1e-15)
    slope = fuse.grad(lambda x: in_python(x, x).sum())
    assert_same(fuse.grad(lambda x: slope(x).sum())(x), 6 * X, 1e-15)


def test_a_missing_or_misshapen_derivative_is_an_error():
    x = fuse.asarray(X)
    with pytest.raises(TypeError, match="cannot differentiate through plain"):
        fuse.grad(lambda x: define_op("plain", "x")(x).sum())(x)
    short = define_op("short_of", "a * b", "a b", derivative=lambda a, b: b)
    with pytest.raises(ValueError, match=r"gave 1 value\(s\) for 2"):
        fuse.grad(lambda x: short(x, x).sum())(x)


def test_redefining_leaves_pending_arrays_and_built_in_ops_alone():
    x = fuse.asarray(X)
    old = define_op("exp", "x + 1")(x)
    new, again = (define_op("exp", "2 * exp(x)")(x) for _ in range(2))
    fuse.evaluate(old, new, again)
    assert_same([old, new, again], [X + 1, 2 * np.exp(X), 2 * np.exp(X)], 1e-15)


def test_a_compile_error_shows_the_users_line_and_harms_nothing():
    broken = define_op("broken", "\n    T y = x * 2;\n    return y + oops;\n")
    x = fuse.asarray(X)
    before = x * 3
    bad = broken(before)
    for attempt in (lambda: np.asarray(bad), lambda: x.__setitem__(slice(1, None), bad[1:])):
        with pytest.raises(fuse.CompileError) as caught:
            attempt()
        head, why, line = str(caught.value).splitlines()
        assert "'broken'" in head and "test_custom_ops.py" in head
        assert why.startswith("line 2 of its body") and "oops" in why
        assert line.strip() == "return y + oops;"
    assert_same([x, before], [X, X * 3])


@pytest.mark.cpu
def test_with_no_compiler_the_error_says_so():
    script = """
import fuse, warnings
warnings.simplefilter("ignore")
try:
    float(fuse.define_op("twice", "2 * x")(1.0))
except fuse.CompileError as error:
    print(error)
"""
    assert "needs a C++ compiler" in run_python(script, CXX="no-such-compiler", FUSE_DEVICE="cpu")


@pytest.mark.cpu
@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_gpu_compilers_take_the_c_library(target):
    need_compiler("cuda" if target.startswith("sm") else "rocm")
    (kernel,) = fuse.explain(library_call(X.astype("f4"))).kernels
    assert kernel.compile(target).binary.startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: define_op("a-b", "x"), ValueError, "letters, digits and underscores"),
        (lambda: define_op("é", "x"), ValueError, "ASCII"),
        (lambda: define_op(3, "x"), TypeError, "must be a string"),
        (lambda: define_op("f", "x", "int"), ValueError, "reserves"),
        (lambda: define_op("f", "x", "T"), ValueError, "reserves"),
        (lambda: define_op("f", "x", "x, x"), ValueError, "different names"),
        (lambda: define_op("f", "x", ()), ValueError, "different names"),
        (lambda: define_op("f", None), TypeError, "must be a string"),
        (lambda: define_op("f", " // nothing"), ValueError, "empty"),
        (lambda: define_op("f", "x = 2 * x;"), ValueError, "no `return`"),
        (lambda: define_op("f", "return x; } {"), ValueError, "unmatched brace"),
        (lambda: define_op("f", "x /* and"), ValueError, "open comment"),
        (lambda: define_op("f", "#include <math.h>\nx"), ValueError, "preprocessor"),
        (lambda: define_op("f", "x", dtypes=[complex]), TypeError, "not complex128"),
        (lambda: define_op("f", "x", dtypes=[]), ValueError, "at least one"),
        (lambda: define_op("f", "x", result="f2"), TypeError, "not float16"),
        (lambda: define_op("f", "x", cost=0), ValueError, "cost"),
        (lambda: define_op("f", "x", "x y", derivative="1"), ValueError, "a C body for each"),
        (lambda: softplus(1, 2), TypeError, r"takes 1 argument\(s\), not 2"),
        (lambda: softplus(1j), TypeError, "complex128 does not safely convert"),
        (lambda: collatz(1.5), TypeError, "collatz takes int64"),
    ],
)
def test_bad_definitions_and_calls(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
