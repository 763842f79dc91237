"""Elementwise graphs that are replayed a tile at a time give NumPy's bits."""

import numpy as np
import pytest
from checks import assert_same, counted

import fuse
from fuse.direct import available
from fuse.engine import chaining, paths

pytestmark = pytest.mark.cpu
SHAPES = [(40_003,), (211, 190), (3, 13_001), (13_001, 3), (7, 50, 101)]


@pytest.fixture(autouse=True)
def replayed(kernels_for_everything, monkeypatch):
    """As in a process that has done too little to load the compiler."""
    monkeypatch.setattr(paths, "_is_early", lambda program: True)
    with fuse.options(min_kernel_size=32768, wait_for_compiler=False), counted() as moved:
        yield
    assert moved.launches == 0


def operand(rng, xp, shape):
    """An array that broadcasts to `shape`, in some layout and type."""
    own = [extent if rng.random() < 0.7 else 1 for extent in shape]
    dtype = rng.choice(["f8", "f8", "f4", "i8", "i4", "u1"])
    base = xp.array(rng.uniform(0, 9, [*own[:-1], 2 * own[-1]]).astype(dtype))
    return base[..., [np.s_[: own[-1]], np.s_[::2], np.s_[::-2]][rng.integers(3)]]


def program_of(seed, xp):
    rng = np.random.default_rng(seed)
    shape = SHAPES[seed % len(SHAPES)]
    value = xp.array(rng.normal(size=shape))
    steps = [
        lambda a, b: a + b,
        lambda a, b: b - 2 * a,
        lambda a, b: a * b * a,
        lambda a, b: a / (b + 1.5),
        lambda a, b: xp.where(a > b, a, -a),
        lambda a, b: xp.where(b < 4, 0.5, a),
        lambda a, b: xp.sqrt(abs(a)),
        lambda a, b: xp.maximum(a, b),
    ]
    kept = []
    for _ in range(rng.integers(2, 30)):
        value = steps[rng.integers(len(steps))](value, operand(rng, xp, shape))
        kept += [value] * (rng.random() < 0.1)
    return [value, *kept]


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_random_chains(first):
    for seed in range(first, first + 20):
        got = program_of(seed, fuse)
        fuse.evaluate(got)
        with np.errstate(all="ignore"):
            assert_same(got, program_of(seed, np))


@pytest.mark.parametrize("source", [np.s_[1:, 1:], np.s_[:-1, :-1], np.s_[:0:-1, 1:]])
def test_a_chain_that_overwrites_what_it_reads(source):
    def updated(xp):
        a = xp.array(np.random.default_rng(0).random((250, 250)))
        a[1:, 1:] = a[source] * 2 - a[1:, :1] * a[:1, 1:]
        a[20:, 20:] -= a[20:, 19:20] * a[19:20, 20:]
        return a

    assert_same(updated(fuse), updated(np))


@pytest.mark.skipif(not available.BY_FUNCTION, reason="fuse is not compiled")
def test_a_chain_is_one_call(monkeypatch):
    lengths, chain_of = [], chaining.chain_of

    def noted(calls, *rest):
        lengths.append(len(calls))
        return chain_of(calls, *rest)

    monkeypatch.setattr(chaining, "chain_of", noted)
    host = np.arange(40_000.0).reshape(200, 200)
    x = fuse.asarray(host)
    assert_same(x - 2 * (x * x + 1), host - 2 * (host * host + 1))
    assert lengths == [4]
