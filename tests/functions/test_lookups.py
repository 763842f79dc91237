"""Counting, searching, repeating and convolving, which stay on a GPU."""

import numpy as np
import pytest
from checks import assert_same, counted, on_device

import fuse

RNG = np.random.default_rng(0)
MANY = 9000  # enough updates for a GPU's blocks to keep totals of their own
X = np.round(RNG.standard_normal(MANY), 2)
ODD = np.concatenate([[np.nan, np.inf, -np.inf, -0.0], X[4:]])
KEYS = RNG.integers(0, 50, MANY)
TABLE = np.sort(X[:100])


def twice(host):
    """Long enough for the CPU to record a call."""
    return np.tile(host, 2)


def test_bincount():
    on_device(np.bincount, twice(KEYS), reads=1)
    on_device(lambda i, x: np.bincount(i % 7, x * x, 9), twice(KEYS), twice(X), rtol=1e-13)
    with pytest.raises(ValueError, match="negative"):
        np.bincount(fuse.asarray(KEYS) - 1)


def test_histogram():
    def program(x, same, odd):
        return [
            np.histogram(x, 33),
            np.histogram(same, 33),
            np.histogram(odd, 40, (-2, 2)),
            np.histogram(odd, [-1, 0, 0, 1, 2]),
        ]

    on_device(program, twice(X).astype("f4"), np.ones(2 * MANY, "f4"), twice(ODD))
    on_device(lambda x: np.histogram(x, 9, (-1, 3), True, x * x), twice(X), rtol=1e-13)


@pytest.mark.filterwarnings("ignore:.*NumPy and back")
@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.histogram(fuse.asarray(twice(ODD).astype("f4")), 33)[0],
        lambda x: np.histogram(x, [0, 2, 1])[0],
        lambda x: np.digitize(fuse.asarray(ODD[:500]), x[::-1], True),
        lambda x: np.repeat(x[:2], fuse.asarray([1, -1])),
    ],
)
def test_errors_that_depend_on_values(call):
    with pytest.raises(ValueError, match=r"finite|monotonic|negative"):
        np.asarray(call(fuse.asarray(X[:100])))


def test_searches():
    def program(x, table):
        return [
            np.searchsorted(table, x),
            table.searchsorted(x, "right"),
            np.searchsorted(table[::-1], x, sorter=np.arange(100)[::-1]),
            np.digitize(x, table[::-1], True),
            np.isin(x, table[::-1]),
            np.isin(x, [0, np.nan], invert=True),
            np.interp(x, table, table * table, right=7),
            np.interp(x, [0, 1], [0, np.inf]),
            np.interp(x, [3, 1.5, 0.5], [0, 4, 1], period=2),
        ]

    on_device(program, ODD[:500], TABLE)


def test_long_convolutions():
    def program(x, taps):
        return [
            np.convolve(taps, x, "same"),
            np.correlate(taps, x, "full"),
        ]

    on_device(program, ODD[:300], TABLE[:40], atol=1e-12)
    on_device(program, X[:300], np.append(TABLE[:39], np.inf), atol=1e-12)


def test_the_gradient_of_long_windows_is_one_scatter():
    x, taps = fuse.asarray(X[:300]), fuse.asarray(TABLE[:40])
    gradient = fuse.grad(lambda x: fuse.correlate(x, taps).sum())(x)
    with counted() as moved:
        assert_same(gradient, np.convolve(np.ones(261), TABLE[:40]), atol=1e-12)
    assert 0 < moved.launches <= 4


def test_repeat_by_counts():
    on_device(lambda x, i: np.repeat(x, i % 3), X[:99], KEYS[:99], reads=1)
    on_device(lambda x: x.repeat([2, 0, 1], 1), X[:12].reshape(2, 3, 2))
