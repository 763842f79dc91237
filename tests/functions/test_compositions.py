"""Calls that are recorded for large arrays, and fall back otherwise."""

import numpy as np
import pytest
from checks import assert_same, counted

import fuse

RNG = np.random.default_rng(0)
X = np.round(RNG.standard_normal(18_000), 2)
ODD = np.concatenate([[np.nan, np.inf, -np.inf, -0.0], X[4:]])
EDGES = np.round(np.linspace(-2, 2, 41), 1)

EXACT = {
    "gradient": lambda xp, x, odd: xp.gradient(x.reshape(100, -1), 0.1, 3),
    "polyval": lambda xp, x, odd: xp.polyval([2, -1, 0.5], odd.astype(np.float32)),
    "cross": lambda xp, x, odd: xp.cross(x.reshape(-1, 3), [1, 2, 3]),
    "kron": lambda xp, x, odd: xp.kron(x.reshape(100, -1), [[1, 2], [3, 4]]),
    "rot90": lambda xp, x, odd: [xp.rot90(x.reshape(10, 20, -1), k, (2, 0)) for k in range(-1, 4)],
    "select": lambda xp, x, odd: xp.select([odd < 0, odd < 1], [x.astype(np.float32), 2], 0.1),
    "isin": lambda xp, x, odd: xp.isin(odd, [0, 0.5, np.nan]),
    "search": lambda xp, x, odd: [xp.searchsorted(EDGES, odd), xp.digitize(odd, [-1, 0, 0, 1])],
    "interp": lambda xp, x, odd: xp.interp(odd, EDGES, np.sin(EDGES), right=7),
    "histogram": lambda xp, x, odd: xp.histogram(odd, 40, (-2, 2)),
}
ROUNDED = {
    "trapezoid": lambda xp, x, odd: xp.trapezoid(x.reshape(100, -1), x[:100], axis=0),
    "convolve": lambda xp, x, odd: [xp.convolve([1, 2, 4, 8], x, m) for m in ("same", "full")],
    "correlate": lambda xp, x, odd: xp.correlate(odd, [1, 2, 4, 8], "same"),
}


@pytest.mark.parametrize("name", EXACT | ROUNDED)
def test_recorded_like_numpy(name):
    function = (EXACT | ROUNDED)[name]
    with np.errstate(all="ignore"):
        want = function(np, X, ODD)
    with fuse.options(device="cpu"), counted() as moved:
        got = function(fuse, fuse.asarray(X), fuse.asarray(ODD))
    assert moved.fallbacks == 0
    assert_same(got, want, atol=1e-12 * (name in ROUNDED))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.gradient(x, edge_order=2),
        lambda x: np.digitize(x, [1, 0, -1]),
        lambda x: np.interp(x, [0, 1], [0, np.inf]),
        lambda x: np.convolve(x, [1, np.inf]),
        lambda x: np.histogram(x, "auto"),
        lambda x: np.isin(x, [1], invert=True),
    ],
)
def test_other_calls_fall_back(call):
    with fuse.options(device="cpu"), counted() as moved:
        assert_same(call(fuse.asarray(X)), call(X))
    assert moved.fallbacks == 1


def test_argsort_keeps_ties_in_order():
    odd = np.where(RNG.random(ODD.shape) < 0.01, np.nan, ODD)
    for host, axis in [(odd, -1), (odd.reshape(200, -1), 0), (RNG.permutation(5000), 0)]:
        assert_same(fuse.argsort(fuse.asarray(host), axis), np.argsort(host, axis, stable=True))
