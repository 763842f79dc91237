"""Scatter-reduce: `ufunc.at`, and the gradient of a gather."""

import math

import ml_dtypes
import numpy as np
import pytest
from checks import assert_same, counted, on_device

import fuse

RNG = np.random.default_rng(0)
MANY = 9000  # enough updates for a GPU's blocks to keep totals of their own
X = np.round(RNG.standard_normal(MANY), 2)
ODD = np.concatenate([[np.nan, np.inf, -np.inf, -0.0], X[4:]])
KEYS = RNG.integers(0, 50, MANY)


def updated(ufunc):
    def function(a, *args):
        ufunc.at(a, *args)
        return a

    return function


@pytest.mark.parametrize(
    ("ufunc", "dtype", "values", "size", "count"),
    [
        (np.add, "i8", "i8", 10, MANY),
        (np.add, "i8", "i8", 5000, MANY),  # more positions than a block has room for
        (np.subtract, "u1", "i8", 10, 300),
        (np.minimum, "i4", "i4", 10, MANY),
        (np.maximum, "i1", "i2", 10, 40),  # wraps at each step
        (np.multiply, "i8", "i8", 100, 300),
        (np.add, "?", "?", 100, 100),
        (np.maximum, "f4", "f4", 10, MANY),
        (np.divide, "f4", "f8", 10, 40),
        (np.add, ml_dtypes.bfloat16, ml_dtypes.bfloat16, 3, 40),
    ],
)
def test_updates_are_exact(ufunc, dtype, values, size, count):
    rng = np.random.default_rng(1)
    a, b = (rng.integers(-200, 200, n) << 30 * (dtype == "i8") for n in (size, count))
    on_device(updated(ufunc), a.astype(dtype), rng.integers(-size, size, count), b.astype(values))


def test_extremes_treat_nans_as_numpy_does():
    for ufunc in (np.maximum, np.fmin):
        on_device(updated(ufunc), ODD[:50].astype("f4"), KEYS, ODD[::-1].astype("f4"))


def test_indices_and_views():
    def program(a, i, v):
        np.add.at(a.T[::-1], (i[:, None] % 6, [0, 3, 3]), v[:, None] * 2)
        np.add.at(a, (..., i % 6), a[:, i % 5])  # the values are read first
        np.add.at(a, i[:0], 1)
        np.negative.at(a[0], [1, 3, 1])
        return a

    on_device(program, KEYS[:30].reshape(5, 6), KEYS[:21], KEYS[30:51])


def test_complex_numbers_and_their_parts():
    def program(z, i, v):
        np.add.at(z, i, v * 1j + 1)
        np.add.at(z.real, i, v)
        return z

    on_device(program, X[:50] + 0j, KEYS[:300], X[:300], atol=1e-13)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("size", "count"), [(50, MANY), (50_000, 400)])
def test_float_sums(dtype, size, count, device):
    """On the CPU they have NumPy's bits. On a GPU they are nearly exact, and so in any order."""
    rng = np.random.default_rng(2)
    at = KEYS[:count] * (size // 50)
    tiny = np.finfo(dtype).smallest_subnormal
    scale = np.array([tiny * 9, 1e-30, 1, 1e30], dtype)[KEYS[:count] % 4]
    values = rng.standard_normal(count).astype(dtype) * scale
    values[at == 0] = -0.0
    odd = np.array([np.inf, -np.inf, np.inf, -np.inf, np.nan], dtype)
    at, values = np.append(at, np.array([1, 2, 3, 3, 4]) * (size // 50)), np.append(values, odd)
    start, add = np.full(size, -0.0, dtype), updated(np.add)
    got = np.asarray(add(*map(fuse.asarray, (start, at, values))))
    with np.errstate(all="ignore"):
        want = add(start.copy(), at, values)
    if device != "cpu":
        assert_same(add(*map(fuse.asarray, (start, at[::-1].copy(), values[::-1].copy()))), got)
        for place in np.flatnonzero(np.isfinite(want) & (want != 0)):
            want[place] = math.fsum(values[at == place])
    assert_same(got, want)


def test_fast_math_adds_in_one_launch(device):
    with fuse.options(fast_math=True):
        moved = on_device(updated(np.add), X[:50], KEYS, X, atol=1e-11)
    assert moved.launches == 1 + (device != "cpu")  # a GPU first checks the index


def test_values_fuse_into_the_update():
    def program(a, i, x):
        return updated(np.add)(a, i % 7, (x * x * 100).astype(np.int64))

    assert on_device(program, KEYS[:7], KEYS, X).launches == 1


def test_an_earlier_expression_keeps_the_old_values():
    def program(a, i):
        before = a * 2
        return before, updated(np.add)(a, i, 1)

    on_device(program, KEYS[:50], KEYS)


def test_bad_updates_raise_and_change_nothing():
    a = fuse.asarray(KEYS[:5])
    for error, args in [(IndexError, ([1, 5], 1)), (ValueError, ([1, 2], [1, 2, 3]))]:
        with pytest.raises(error):
            np.add.at(a, *args)
    with pytest.raises(ValueError, match="negative integer powers"):
        np.power.at(a, [0], -1)
    assert_same(a, KEYS[:5])
    with pytest.raises(IndexError):
        np.asarray(updated(np.add)(a, fuse.asarray([1, 5]), 1))


def test_an_embedding_layer_trains_on_the_device(device):
    tokens, target = KEYS[:24].reshape(4, 6) - 25, X[:192].reshape(4, 6, 8).astype("f4")
    want = X[:400].reshape(50, 8).astype("f4")
    table, at, y = map(fuse.asarray, (want, tokens, target))
    step = fuse.grad(lambda table: ((fuse.roll(table[at], 1, 1) - y) ** 2).sum())
    with counted() as moved:
        for _ in range(3):
            table -= 0.1 * step(table)
            fuse.evaluate(table)
    assert (moved.fallbacks, moved.downloads, moved.waits) == (0, 0, 0)
    for _ in range(3):
        np.subtract.at(want, tokens, 0.2 * (want[tokens] - np.roll(target, -1, 1)))
    assert_same(table, want, atol=1e-5)


def test_scatters_have_gradients():
    at, x = fuse.asarray(KEYS[:20] % 5), fuse.asarray(X[:20])
    totals = np.bincount(KEYS[:20] % 5, X[:20])

    def by_update(x):
        return (updated(np.subtract)(fuse.zeros(5), at, x) ** 2).sum()

    for loss in (by_update, lambda x: (fuse.bincount(at, x) ** 2).sum()):
        assert_same(fuse.grad(loss)(x), 2 * totals[KEYS[:20] % 5], atol=1e-13)


@pytest.mark.cpu
@pytest.mark.parametrize("settings", [{"min_kernel_size": 100_000}, {"threads": 1}, {"threads": 2}])
def test_every_path_of_the_cpu_has_numpys_bits(settings):
    rng = np.random.default_rng(3)
    rows, x = rng.integers(0, 40, 4100), rng.standard_normal((4100, 64)).astype("f4")

    def program(a, rows, x):
        np.add.at(a, rows, x * x)
        np.add.at(a[:, :61], rows, np.roll(x, 1, 0)[:, :61].astype("f8"))
        np.maximum.at(a.T, rows, x[:, :40] * 50)
        return a, np.histogram(x, 30, weights=x * x), np.histogram(x, 30)

    with fuse.options(**settings):
        for _ in range(2):  # NumPy while the loops are being built, and then those
            moved = on_device(program, x[:40], rows, x)
            fuse.synchronize()
    assert moved.fallbacks == 0 < moved.launches


@pytest.mark.cpu
@pytest.mark.parametrize("count", [300, 20_000])
@pytest.mark.parametrize("name", ["add", "subtract", "maximum", "power"])
def test_short_rows_have_numpys_bits_at_the_defaults(name, count):
    def updated(xp):
        table, own = xp.asarray(start.copy()), xp.asarray(values.copy())
        at = getattr(xp, name).at
        at(table, xp.asarray(rows), xp.asarray(values) / 4 + 0.75)
        at(own, xp.asarray(rows), own)  # what is read is also written
        with pytest.raises(IndexError):
            at(table, xp.asarray(np.append(rows[1:], 50)), xp.asarray(values))
        return table, own

    rng = np.random.default_rng(0)
    start, values, rows = rng.random((50, 3)), rng.random((count, 3)), rng.integers(-50, 50, count)
    with fuse.options(min_kernel_size=32768):
        assert_same(updated(fuse), updated(np))
