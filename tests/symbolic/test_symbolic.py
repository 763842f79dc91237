import pickle

import numpy as np
import pytest
import sympy as sp
from checks import assert_same, counted
from symbolic import FORMULAS
from sympy.abc import a, k, x, y

import fuse
from fuse.base.ops import OPS
from fuse.symbolic.formulas import display
from fuse.symbolic.translation import FUNCTIONS

X, Y = np.linspace(0.1, 0.9, 9), np.linspace(2.6, 1.1, 9)


def exact(expr, xs=X, ys=Y):
    """SymPy's own value at each point, which shares no code with either lambdify."""
    if type(expr).__name__ in ("erf2", "Sqrt", "Cbrt", "fma"):  # SymPy has no numbers for these
        expr = expr.rewrite(sp.erf) if expr.func is sp.erf2 else expr.expand(func=True)
    values = [expr.subs({x: sp.Float(u, 30), y: sp.Float(v, 30)}).doit() for u, v in zip(xs, ys)]
    return np.array([bool(v) if v in (sp.true, sp.false) else complex(v.n(30)) for v in values])


def example(function):
    if issubclass(function, sp.core.relational.Relational):
        return function(3 * x, y)
    if issubclass(function, sp.logic.boolalg.BooleanFunction):
        count = {sp.Not: 1, sp.Implies: 2}.get(function, 3)
        return function(*[x > 0.25, y > 1.5, x * y < 0.95][:count], evaluate=False)
    if function in (sp.acosh, sp.asec, sp.acsc, sp.acoth):
        return function(y)
    if function in (sp.gamma, sp.floor, sp.ceiling, sp.frac, sp.sign, sp.Heaviside, sp.Abs, sp.arg):
        return function(x - y + sp.Rational(1, 3))
    if function in (sp.Max, sp.Min, sp.Mod, sp.KroneckerDelta) or "logaddexp" in function.__name__:
        return function(3 * x, y) if function is not sp.KroneckerDelta else function(x // 0.5, 1)
    return function(*[x, y, x][: int(min(getattr(function, "nargs", [1])))])


def test_every_supported_function_matches_sympy():
    exprs = list(map(example, FUNCTIONS))
    results = fuse.lambdify([x, y], exprs)(X, Y)
    fuse.evaluate(results)
    for expr, result in zip(exprs, results):
        np.testing.assert_allclose(
            np.asarray(result) + 0, exact(expr) + 0, 1e-13, err_msg=str(expr)
        )


def test_numbers_alone_are_computed_at_once():
    exprs = list(map(example, FUNCTIONS))
    with counted() as moved:
        results = fuse.lambdify([x, y], exprs)(float(X[2]), float(Y[2]))
    assert moved.launches == fuse.explain(results[0]).operations == 0
    fuse.evaluate(results)
    got = [result.item() + 0 for result in results]
    np.testing.assert_allclose(got, [exact(e, X[2:3], Y[2:3])[0] + 0 for e in exprs], 1e-13)


def test_arithmetic_and_powers():
    half = sp.S.Half
    powers = [2, 3, 7, 64, 65, -1, -5, half, -half, 5 * half, -3 * half, half / 3, 2.0, 1.7, y]
    exprs = [x**power for power in powers]
    exprs += [
        -x,
        -x - y,
        -x / y,
        2 / (x * y**2),
        x / 3 - 2 * y / sp.sqrt(x),
        2**x,
        sp.pi * sp.E * x,
    ]
    exprs += [sp.zeta(3) * x, sp.Sum(x**k / sp.factorial(k), (k, 0, 5)), 10**30 * x, sp.I * x + y]
    exprs += [sp.Derivative(x**3 * y, x), sp.Mul(-1, -1, x, evaluate=False), (x - y) ** -3]
    results = fuse.lambdify([x, y], exprs)(X, Y)
    fuse.evaluate(results)
    for expr, result in zip(exprs, results):
        np.testing.assert_allclose(np.asarray(result), exact(expr), 1e-14, err_msg=str(expr))


@pytest.mark.parametrize("name", FORMULAS)
def test_fifty_terms_are_one_kernel(name):
    expr = FORMULAS[name]
    symbols = sorted(expr.free_symbols, key=str)
    args = [X, Y, X * Y][: len(symbols)]
    assert len(expr.args) == 50
    with counted() as moved:
        result = fuse.lambdify(symbols, expr)(*args)
        assert len(fuse.explain(result).kernels) == 1
    assert moved.launches == 0
    with fuse.options(min_kernel_size=100), counted() as moved:
        got = np.asarray(result)
    assert moved.launches == (result.device != "cpu")
    np.testing.assert_allclose(got, sp.lambdify(symbols, expr, "numpy")(*args), 1e-12)


def test_common_subexpressions_and_powers_are_computed_once():
    shared = sp.exp(2 * x + 1)
    source = fuse.source(fuse.lambdify(x, [shared + x**8, sp.sin(shared) * x**4])(X))
    assert (source.count("exp("), source.count("square("), source.count("power(")) == (1, 3, 0)


def test_a_deeply_shared_expression_takes_linear_time():
    expr, want = x, X
    for _ in range(60):
        expr = sp.Add(sp.Mul(expr, expr, evaluate=False), sp.Rational(1, 16), evaluate=False)
        want = want * want + 1 / 16
    assert_same(fuse.lambdify(x, expr)(X), want)


def test_numbers_do_not_widen_arrays():
    f = fuse.lambdify([x, a], sp.sqrt(2) * sp.exp(a) * x / 3 + sp.erf(a))
    narrow = X.astype(np.float32)
    assert f(narrow, 0.5).dtype == np.float32
    assert f(narrow, np.float64(0.5)).dtype == np.float64
    n = np.array([3, 200, 70], np.uint8)
    results = fuse.lambdify(x, [x**2 - 2 * x - 1, x**-2, 1 / x**2 + x / 2, sp.sqrt(x)])(n)
    fuse.evaluate(results)
    assert_same(results, [n * n - 2 * n - 1, n**-2.0, n**-2.0 + n / 2, n**0.5], 1e-15)


def test_python_integers_do_not_wrap():
    results = fuse.lambdify([x, a, k], [x * a**40, x * a**k])(X, 10, -2)
    assert_same(results, [X * 1e40, X * 0.01], 1e-14)


def test_piecewise():
    exprs = [
        sp.Piecewise((0, x < 0.25), (sp.sqrt(x - 0.25), (x < 0.65) & (y > 2)), (-1, True)),
        sp.Piecewise((x, x > 0.5)),
    ]
    full, partial = fuse.lambdify([x, y], exprs)(X, Y)
    assert_same(full, exact(exprs[0]).real, 1e-15)
    assert_same(partial, np.where(X > 0.5, X, np.nan))


def test_results_have_the_form_of_the_expression():
    given = fuse.asarray(X)
    result = fuse.lambdify([x, (y, a)], {"p": (x, [1, x * a]), "q": x})(given, (Y, 2))
    assert_same(result["p"], (X, [np.ones(9), 2 * X]))
    result["q"] += 1
    assert_same([given, result["p"][0]], [X, X])
    assert_same(fuse.lambdify([x, y], x - y)(y=Y, x=X), X - Y)
    v, m = sp.IndexedBase("v"), sp.MatrixSymbol("m", 2, 1)
    assert_same(fuse.lambdify([v, m], v[0] - m[1, 0])([X, Y], [[X], [Y]]), X - Y)


@pytest.mark.parametrize("columns", [2, 6, 9])
def test_matrices_have_their_axes_first(columns):
    matrix = sp.Matrix(2, columns, lambda i, j: sp.exp(x) * y + j if i != j else 1)
    xs = np.linspace(0, 1, 5000)
    with counted() as moved:
        result = np.asarray(fuse.lambdify([x, y], matrix)(xs, 2.0))
    want = np.exp(xs) * 2 + np.arange(columns)[:, None] + np.zeros((2, 1, 1))
    want[0, 0] = want[1, 1] = 1
    assert_same(result, want, 1e-15)
    assert moved.launches == 1 or columns == 9


@pytest.mark.cpu
def test_a_loop_through_a_lambdified_function_stays_bounded():
    step, value, want = fuse.lambdify(x, sp.cos(x) / 2), X, X
    with fuse.options(min_kernel_size=100):
        for _ in range(500):
            value, want = step(value), np.cos(want) / 2
        assert fuse.explain(value).operations < 300
        assert_same(value, want)


def test_lambdified_functions_differentiate_and_pickle():
    f = pickle.loads(pickle.dumps(fuse.lambdify(x, x**5 - 1 / x)))
    assert_same(fuse.grad(lambda u: f(u).sum())(X), 5 * X**4 + X**-2, 1e-14)


@pytest.mark.parametrize(
    ("symbols", "expr", "error", "message"),
    [
        (x, 1 + sp.besselj(0, x), NotImplementedError, "no kernel for besselj"),
        (x, sp.Function("sin")(x), NotImplementedError, "no kernel for sin"),
        (x, sp.Function("f")(1), NotImplementedError, "no kernel for f"),
        (x, sp.Integral(k**k, (k, 0, x)), NotImplementedError, "no kernel for Integral"),
        (x, x + y, ValueError, "uses y"),
        (sp.Symbol("x", real=True), x, ValueError, "other assumptions"),
        ([x, x], x, ValueError, "twice"),
        (x, "x + 1", TypeError, "not str"),
        ("x", x, TypeError, "SymPy symbol"),
        ({x, y}, x, TypeError, "in order"),
    ],
)
def test_bad_expressions(symbols, expr, error, message):
    with pytest.raises(error, match=message):
        fuse.lambdify(symbols, expr)


def test_wrong_arguments():
    f = fuse.lambdify([x, (y, a)], x * y * a)
    with pytest.raises(TypeError, match="takes 2 arguments"):
        f(X)
    with pytest.raises(TypeError, match="expected 2 values"):
        f(X, [1, 2, 3])


def test_names_never_reach_the_source():
    odd = sp.Symbol("x); #error <b>")
    assert fuse.source(fuse.lambdify(odd, odd + 1)(X)) == fuse.source(1 + fuse.asarray(X))


def test_to_sympy():
    u, v = fuse.asarray(X), fuse.asarray(Y.astype(np.float32))
    x0, x1 = sp.symbols("x0 x1")
    with counted() as moved:
        inner = 2 * u + 1
        assert fuse.to_sympy(fuse.tanh(inner) * u, x=u) == x * sp.tanh(2 * x + 1)
        assert fuse.to_sympy(fuse.tanh(inner), {a: inner}) == sp.tanh(a)
        assert fuse.to_sympy(0.1 * v - u**3, x0=u) == 0.1 * x1 - x0**3
        assert fuse.to_sympy(u[1:] - u[:-1] * u[1:]) == x0 - x1 * x0
        chosen = fuse.where((u > 1) & ~(v < 2), u, 0)
        assert fuse.to_sympy(chosen) == sp.Piecewise((x0, (x0 > 1) & (x1 >= 2)), (0, True))
    assert moved.launches == 0
    with pytest.raises(TypeError, match="fuse arrays"):
        fuse.to_sympy(u, x=X)


def test_huge_powers_are_not_worked_out_exactly():
    u = squared = 2 * fuse.asarray(X)
    for _ in range(60):
        squared = squared**2
    for result, exponent in ((u**1e12, 1e12), (squared, 2**60)):
        factor, rest = fuse.to_sympy(result).as_coeff_Mul()
        assert factor.is_Float and float(rest.exp) == exponent


def test_what_sympy_refuses_becomes_an_undefined_function():
    u = fuse.asarray(X)
    for result, name in ((u < np.nan, "less"), (u % 0, "remainder"), (u * 1j < 1j, "less")):
        assert fuse.to_sympy(result).func.__name__ == name


def test_many_cases_in_one_condition_are_not_multiplied_out():
    u = fuse.asarray(X)
    votes = sum(fuse.sin(n * u) > 0 for n in range(1, 25))
    assert fuse.to_sympy(fuse.where(votes > 3, u, 0)).func.__name__ == "where"


def test_different_views_and_reductions_stay_different():
    u = fuse.exp(fuse.asarray(np.ones((3, 3))))
    assert str(fuse.to_sympy(u / u.sum(keepdims=True))) == "exp(x0)/sum(exp(x0))"
    for result in (
        u[1:] - u[:-1],
        u - u.T,
        u.sum(0) - u.sum(1),
        u.sum(1) - u.sum(1, keepdims=True),
    ):
        assert fuse.to_sympy(result) != 0
    assert fuse.to_sympy(u.sum(0) - u.sum(0)) == 0


@pytest.mark.cpu
def test_the_formula_of_every_op_has_its_values():
    u, v, undefined = fuse.asarray(X), fuse.asarray(Y), set()
    for name, op in OPS.items():
        if not any(loop.startswith("d" * op.arity + "->") for loop in op.ufunc.types):
            continue
        first = v if name == "arccosh" else u
        result = fuse.Array._new(
            fuse.recording.recorder.call(name, *[first._read(), v._read()][: op.arity])
        )
        formula = fuse.to_sympy(result, x=u, y=v)
        if formula.atoms(sp.core.function.AppliedUndef):
            undefined.add(name)
            continue
        with fuse.options(min_kernel_size=100):
            want = np.asarray(result)
        np.testing.assert_allclose(exact(formula) + 0, want + 0, 1e-14, err_msg=name)
    assert undefined == {"rint", "nextafter", "spacing", "frexp_mantissa", "frexp_exponent"} | {
        "isnan",
        "isinf",
        "isfinite",
        "signbit",
    }


def test_a_notebook_shows_a_formula_and_computes_nothing_huge():
    huge = fuse.sin(fuse.arange(10**12, dtype=np.float64))
    doubling = fuse.asarray(np.ones(2000))
    for _ in range(100):
        doubling = doubling * doubling
    with counted() as moved:
        total = huge.sum(keepdims=True)
        shown = [display(array) for array in (huge, total, total[None], doubling)]
    assert moved.launches == 0
    assert all("pending" in bundle["text/plain"] for bundle in shown)
    assert r"\sin" in shown[0]["text/markdown"] and "text/markdown" not in shown[3]


def test_a_notebook_shows_the_values_of_a_small_array():
    formatters = pytest.importorskip("IPython.core.formatters")
    small = fuse.asarray([1.0, 2.0]) ** 2
    bundle, _ = formatters.DisplayFormatter().format(small)
    assert "x_{0}^{2}" in bundle["text/markdown"] and "[1., 4.]" in bundle["text/markdown"]
    assert display(small) == {"text/plain": repr(small)}
    with counted() as moved:
        formatters.DisplayFormatter().format(fuse.ones(10**12) + 1)
    assert moved.launches == 0
