"""Errors of the real transcendental functions, in units in the last place (ULP)."""

import numpy as np
import pytest
from checks import assert_same, counted

import fuse

UNARY = [
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
]
BINARY = ["power", "hypot", "arctan2", "logaddexp", "logaddexp2"]
NAMES = UNARY + BINARY

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
needs_long_double = pytest.mark.skipif(
    np.finfo(np.longdouble).nmant < 63, reason="the reference needs a wider type than float64"
)


@pytest.fixture(scope="module", params=[np.float32, np.float64])
def dtype(request):
    return request.param


def samples(dtype, rng, n=1500):
    """Every magnitude, and the places where a range reduction changes or loses bits."""
    info = np.finfo(dtype)

    def signed(low, high):
        return rng.choice([-1, 1], n) * 2 ** rng.uniform(low, high, n)

    groups = [
        rng.integers(0, 2**info.bits, n, dtype=f"u{info.bits // 8}").view(dtype),
        *(rng.uniform(-size, size, n) for size in (1, 3, 10, 110, 760, 1100)),
        signed(-60, 30),
        rng.choice([-1, 1], n) * (1 + signed(-info.nmant - 1, 0)),
        np.rint(signed(0, 28)) * np.arccos(np.longdouble(0)),
        info.tiny * signed(-info.nmant, 2),
        info.max * signed(-3, 0),
    ]
    return np.concatenate([group.astype(dtype) for group in groups])


def operands(dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    x = samples(dtype, rng)
    special = [0, 0.3, 0.5, 1, 2, 2.2, 3, 1e30, np.inf, np.nan, info.max, info.smallest_subnormal]
    special = np.array(special + [-value for value in special], dtype)
    to_any_size = rng.uniform(info.minexp - info.nmant - 2, info.maxexp + 1, x.size)
    pairs = [
        (x, rng.permutation(x)),
        (x, samples(dtype, rng)),
        (x, rng.integers(-9, 9, x.size)),
        (abs(x), rng.uniform(-8, 8, x.size)),
        (abs(x), to_any_size / np.log2(abs(x))),
        (special.repeat(special.size), np.tile(special, special.size)),
    ]
    return [np.concatenate(side).astype(dtype) for side in zip(*pairs)]


def apply(xp, name, x, y):
    return getattr(xp, name)(*((x, y) if name in BINARY else (x,)))


def all_results(x, y):
    """Every function at once, so that all the tests of a dtype share their kernels."""
    x, y = fuse.asarray(x), fuse.asarray(y)
    results = {name: apply(fuse, name, x, y) for name in NAMES}
    fuse.evaluate(*results.values())
    return {name: np.asarray(result) for name, result in results.items()}


def result_of(name, dtype, x, y=1):
    x, y = (np.resize(side, 4096).astype(dtype) for side in np.broadcast_arrays(x, y))
    return all_results(x, y)[name]


def assert_exact(name, dtype, want, x, y=1):
    assert_same(result_of(name, dtype, x, y), np.resize(want, 4096).astype(dtype))


@pytest.fixture(scope="module")
def sweep(request, dtype):
    device = request.config.getoption("--device")
    with fuse.options(device=device, min_kernel_size=0), np.errstate(all="ignore"):
        x, y = operands(dtype)
        return x, y, all_results(x, y)


def errors_of(name, x, y, got):
    """In ULP. Where the exact result is zero or not finite, `got` must be the same."""
    info = np.finfo(x.dtype)
    exact = apply(np, name, x.astype(np.longdouble), y.astype(np.longdouble))
    rounded = exact.astype(x.dtype)
    special = ~np.isfinite(rounded) | (exact == 0)
    assert_same(got[special], rounded[special])

    size = abs(exact)
    if name.startswith("logaddexp"):
        # The larger operand and a logarithm are added, and may cancel.
        size = np.maximum(size, abs(exact - np.maximum(x, y)))
    unit = np.ldexp(np.longdouble(1), np.maximum(np.frexp(size)[1] - 1, info.minexp) - info.nmant)
    return np.where(special, 0, abs(got - exact) / unit)


@needs_long_double
@pytest.mark.parametrize("name", NAMES)
def test_within_four_ulp(name, sweep):
    x, y, results = sweep
    error = errors_of(name, x, y, results[name])
    worst = error.argmax()
    assert error[worst] <= 4, (x[worst], y[worst], results[name][worst])


def test_bits_do_not_depend_on_neighbours(sweep):
    x, y, results = sweep
    order = np.random.default_rng(1).permutation(x.size)[:-3]
    for name, shuffled in all_results(x[order], y[order]).items():
        assert_same(shuffled, results[name][order])


def test_bounded_functions_stay_in_bounds(sweep):
    results = sweep[2]
    for name in ("sin", "cos", "tanh"):
        assert np.nanmax(abs(results[name])) == 1
    assert np.nanmin(results["cosh"]) == 1


@pytest.mark.cpu
def test_peaks_are_exact(dtype):
    turns = np.arange(-20, 21)
    assert_exact("cos", dtype, (-1.0) ** turns, turns * np.pi)
    assert_exact("sin", dtype, (-1.0) ** turns, (turns + 0.5) * np.pi)
    assert_exact("cos", dtype, 1, [1e-9, -1e-12, 1e-30])
    assert_exact("tanh", dtype, [1, -1, 1], [20, -50, 1e30])
    assert_exact("exp", dtype, 1, [0.0, -0.0])


@pytest.mark.cpu
def test_familiar_angles_are_exact(dtype):
    assert_exact("arcsin", dtype, [np.pi / 2, -np.pi / 2], [1, -1])
    assert_exact("arccos", dtype, [0, np.pi / 2, np.pi], [1, 0, -1])
    assert_exact("arctan", dtype, [np.pi / 4, np.pi / 2], [1, np.inf])
    assert_exact("arctan2", dtype, np.pi * np.array([1, 0.5, -0.75]), [0, 2, -3], [-1, 0, -3])


@pytest.mark.cpu
def test_powers_of_two_are_exact(dtype):
    info = np.finfo(dtype)
    k = np.arange(info.minexp - info.nmant, info.maxexp)
    powers = np.ldexp(1.0, k)
    assert_exact("exp2", dtype, powers, k)
    assert_exact("log2", dtype, k, powers)
    assert_exact("power", dtype, powers, 2, k)
    assert_exact("power", dtype, powers, 0.5, -k)


@needs_long_double
def test_one_kernel_raises_to_any_scalar(dtype, device):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    special = np.array([0, 1, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal], dtype)
    x = np.concatenate(
        [samples(dtype, rng, 300), special, -special, np.arange(50, dtype=dtype) ** 2]
    )
    exponents = [y for y in np.arange(-33, 33.5, 0.5) if y not in (0.5, 2, 3)]
    with counted() as moved:
        for y in map(dtype, [*exponents, 0.25, 1e30, np.inf, np.nan]):
            got, exact = np.asarray(fuse.asarray(x) ** y), np.power(x.astype(np.longdouble), [y])
            want = exact.astype(dtype)
            # A GPU leaves other exponents, and the ends of the range, to the vendor.
            is_quick = y % 0.5 == 0 and abs(y) <= 32
            moderate = (abs(np.log2(abs(want))) < 90) & (abs(x) > 2.0**-90)
            ours = (device == "cpu") | (is_quick & moderate)
            sure = (ours & (want == exact)) | ~np.isfinite(want) | (exact == 0)
            assert_same(got[sure], want[sure])
            errors = abs(got - exact)[~sure] / np.spacing(abs(want[~sure]))
            assert not any(errors > np.where(ours, 0.8 if y % 0.5 == 0 else 2.5, 4)[~sure]), y
    assert moved.compiles <= 1


@pytest.mark.cpu
def test_logs_of_powers_of_ten_are_exact(dtype):
    largest = int(np.log10(np.finfo(dtype).max))
    k = np.arange(1 - largest, largest + 1)
    assert_exact("log10", dtype, k, [float(f"1e{n}") for n in k])


@pytest.mark.cpu
def test_powers_that_fit_are_exact(dtype):
    limit = 2 ** (np.finfo(dtype).nmant + 1)
    cases = [(b**n, b, n) for b in range(-100, 101) for n in range(40) if abs(b**n) < limit]
    cases += [(b**n, b**4, n / 4) for b in range(1, 60) for n in range(9) if b**n < limit]
    assert_exact("power", dtype, *np.array(cases, float).T)
    x = samples(dtype, np.random.default_rng(2), 300)
    assert_exact("power", dtype, x, x, 1)
    assert_exact("power", dtype, 1, x, 0)


@pytest.mark.cpu
def test_roots_that_fit_are_exact(dtype):
    roots = np.arange(-255.0, 256) * 2.0 ** np.array([[-49], [-7], [0], [34]])
    assert_exact("cbrt", dtype, roots, roots**3)
    m, n = np.mgrid[1:64, 1:64]
    assert_exact("hypot", dtype, m * m + n * n, m * m - n * n, 2 * m * n)
