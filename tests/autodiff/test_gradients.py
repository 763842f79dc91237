import numpy as np
import pytest
import sympy
from checks import assert_same, counted

import fuse
from fuse.base.ops import OPS
from fuse.recording import recorder
from fuse.symbolic import formulas

RNG = np.random.default_rng(0)


@pytest.fixture
def through_numpy():
    """For tests of the rules, where a kernel for each would only add compile time."""
    with fuse.options(device="cpu", min_kernel_size=10**9):
        yield


def differences(function, host, step=1e-6):
    result = np.zeros_like(host)
    for place in np.ndindex(host.shape):
        nudge = np.zeros_like(host)
        nudge[place] = step
        high, low = (float(function(fuse.asarray(host + sign * nudge))) for sign in (1, -1))
        result[place] = (high - low) / (2 * step)
    return result


def gives_floats(op):
    try:
        return recorder.resolve(op, argument_types(op), None, "same_kind")[-1].kind == "f"
    except TypeError:
        return False


def argument_types(op):
    return (np.dtype(float), np.dtype(np.int32 if op.name == "ldexp" else float))[: op.arity]


FLOAT_OPS = [name for name, op in OPS.items() if gives_floats(op) and name != "gammaln"]
A, B = sympy.symbols("a b", positive=True)
# These are piecewise linear, and are given as they are about the point tested.
PIECES = {
    "ldexp": A * 8,
    "remainder": A - 2 * B,
    "fmod": A - 2 * B,
    "copysign": A,
    "nextafter": A,
    "frexp_mantissa": A,
    "modf_fraction": A,
}
FLAT = "floor_divide sign heaviside floor ceil trunc rint spacing modf_whole"
PIECES |= dict.fromkeys(FLAT.split(), sympy.Integer(0))


@pytest.mark.usefixtures("through_numpy")
@pytest.mark.parametrize("name", FLOAT_OPS)
def test_each_op_against_sympy_and_differences(name):
    point = np.array([1.7 if name == "arccosh" else 0.7, 0.3])

    def function(x):
        args = (x[0, ...]._read(), 3 if name == "ldexp" else x[1, ...]._read())
        return fuse.Array._new(recorder.call(name, *args[: OPS[name].arity]))

    formula = (
        PIECES[name] if name in PIECES else formulas._FORMULAS[name](*(A, B)[: OPS[name].arity])
    )
    exact = [float(formula.diff(symbol).subs({A: point[0], B: point[1]})) for symbol in (A, B)]
    got = fuse.grad(function)(point)
    assert_same(got, np.array(exact), rtol=1e-13)
    assert_same(got, differences(function, point), rtol=1e-7, atol=1e-8)


def writes(x):
    y = x * 2
    y[1:, ::2] = y[:-1, 1::2] ** 2
    y[0] += x[2]
    y.T[1] *= 3
    y[2, 1] = y[0, 0] * y[1, 3]
    y[0, 1] = 5.0
    return y * x


def reads_midway(x):
    y = fuse.sin(x)
    total = y.sum()
    fuse.evaluate(y)
    scale = 2 if float(fuse.stop_gradient(total)) > -100 else 3
    return y[1:] * total * scale + y[0, 1]


def long_loop(x):
    y = x
    for _ in range(300):
        y = y + 0.001 * fuse.tanh(y * x)
    return y


def by_position(x):
    y = x[[0, 2, 0]] * fuse.roll(x, 1, axis=1)
    y[[1, 1], [0, 0]] = x[0, :2] * 3
    mask = x > 0.8
    y[mask] = y[mask] ** 2
    return fuse.concatenate([y, x[:2] * 2])


def in_lists(x):
    y = fuse.zeros((2, 2))
    y[0] = [x[0, 0], x[1, 1] * 2]
    return y * [x[2, 2], 3.0] + x.max(initial=x[0, 1] * 9)


PROGRAMS = {
    "lists and initial": in_lists,
    "skipping NaNs": lambda x: fuse.nanstd(fuse.where(np.eye(3, 4), np.nan, x), 1),
    "broadcast": lambda x: x[:, :1] * x[0] + x[1, 1] * fuse.broadcast_to(x[2], (2, 3, 4)),
    "views": lambda x: x.T[::-1].reshape(2, 6) ** 2 + x.diagonal()[1] * x.ravel()[::2],
    "overlapping view": lambda x: x._view(x._layout()._replace(strides=(1, 2))) ** 2,
    "select": lambda x: fuse.where(x > 0.9, x * x, x.clip(0.6, x[0] + 0.01)).astype(np.float64),
    "reductions": lambda x: x.max(0) * x.min() + x.prod(1).sum() + x.std(0) + x.mean(),
    "product with zeros": lambda x: (x - np.asarray(HOST) * np.eye(3, 4)[::-1]).prod(1),
    "scans": lambda x: x.cumsum(1) * (x - np.asarray(HOST) * np.eye(3, 4)).cumprod(0),
    "softmax": lambda x: fuse.special.softmax(x, 1) + fuse.special.expit(x - 1),
    "writes": writes,
    "reads midway": reads_midway,
    "long loop": long_loop,
    "by position": by_position,
}
HOST = RNG.uniform(0.5, 1.5, (3, 4))


def weighted(program):
    def loss(x):
        y = program(x)
        return (y * np.cos(np.arange(y.size)).reshape(y.shape)).sum()

    return loss


@pytest.mark.usefixtures("through_numpy")
@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name):
    loss = weighted(PROGRAMS[name])
    assert_same(fuse.grad(loss)(HOST), differences(loss, HOST), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("name", ["writes", "reads midway", "reductions"])
def test_kernels_give_the_same(name):
    gradient = fuse.grad(weighted(PROGRAMS[name]))
    with fuse.options(device="cpu", min_kernel_size=10**9):
        want = np.asarray(gradient(HOST))
    assert_same(gradient(HOST), want, rtol=1e-12, atol=1e-14)


@pytest.mark.usefixtures("through_numpy")
@pytest.mark.parametrize("name", ["writes", "views", "reductions", "by position"])
def test_second_derivatives(name):
    slope = weighted(fuse.grad(weighted(PROGRAMS[name])))
    assert_same(fuse.grad(slope)(HOST), differences(slope, HOST), rtol=1e-5, atol=1e-6)


def test_the_gradient_of_a_gelu_loss_is_one_launch():
    def loss(h, target):
        gelu = 0.5 * h * (1 + fuse.tanh(0.7978845608 * (h + 0.044715 * h**3)))
        return ((gelu - target) ** 2).mean()

    host, target = RNG.normal(size=(2, 50, 300)).astype(np.float32)
    with counted() as moved:
        got = np.asarray(fuse.grad(loss)(fuse.asarray(host), fuse.asarray(target)))
    assert moved.launches == 1
    h = host.astype(np.float64)
    t = np.tanh(0.7978845608 * (h + 0.044715 * h**3))
    slope = 0.5 * (1 + t) + 0.5 * h * (1 - t * t) * 0.7978845608 * (1 + 3 * 0.044715 * h * h)
    want = 2 * (0.5 * h * (1 + t) - target) * slope / h.size
    assert_same(got, want.astype(np.float32), rtol=1e-4, atol=1e-9)


@pytest.mark.usefixtures("through_numpy")
def test_argnums_trees_and_vjp():
    x = fuse.asarray([1.0, 2.0])

    def function(a, scale, p):
        a[0] += 0  # the caller's array is not written
        return (a * p["w"] * x).sum() * scale

    value, (da, dp) = fuse.value_and_grad(function, (0, -1))(x, 2, {"w": 3.0, "unused": x})
    assert_same((value, da, dp["w"], dp["unused"]), (30.0, np.array([6.0, 12]), 10.0, np.zeros(2)))
    (y, z), pullback = fuse.vjp(lambda a: (a * a, a[::-1]), x)
    fuse.evaluate(y, z)
    for scale in (1.0, 2.0):
        assert_same(pullback(([scale, 0.0], [5.0, 0.0])), (np.array([2 * scale, 5]),))


@pytest.mark.usefixtures("through_numpy")
@pytest.mark.parametrize(
    ("function", "argument", "message"),
    [
        (lambda x: x.sum(), np.arange(2), "floating-point inputs, not int64"),
        (lambda x: x * 2, np.ones(2), "one real scalar result"),
        (lambda x: float(x.sum()), 1.0, r"test_gradients.py:\d+ takes a value out of fuse"),
        (lambda x: fuse.special.gammaln(x), 2.5, "through gammaln"),
        (lambda x: abs(x * 1j), 2.5, "complex"),
    ],
)
def test_errors(function, argument, message):
    with pytest.raises(TypeError, match=message):
        fuse.grad(function)(argument)
