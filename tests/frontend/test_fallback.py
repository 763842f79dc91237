"""The route through NumPy, and the names that resolve through it."""

import io
import pickle
import tracemalloc
import warnings

import numpy as np
import pytest
from checks import assert_same, counted, like_numpy, run_python

import fuse
from fuse.frontend import fallback as route
from fuse.frontend.fallback import fallback

pytestmark = pytest.mark.filterwarnings("ignore:.*from the GPU to NumPy")
DATA = np.random.default_rng(0).random((4, 4))


def test_each_call_is_counted_and_watched_once(monkeypatch):
    x, seen = fuse.asarray(DATA), []
    monkeypatch.setattr(route, "watchers", [lambda name, seconds: seen.append((name, seconds))])
    with counted() as moved:
        results = fuse.median(x, 0), np.linalg.inv(x), fuse.hypot.reduce(x), fuse.kron(x, x)
    assert (moved.fallbacks, moved.launches) == (4, 0)
    assert [name for name, _ in seen] == ["median", "inv", "hypot.reduce", "kron"]
    assert all(seconds >= 0 for _, seconds in seen)
    assert all(type(result) is fuse.Array and result.device == x.device for result in results)


def test_nested_arguments_and_results():
    x = fuse.asarray(DATA)
    assert_same(fuse.block([[x, x], [DATA, x]]), np.block([[DATA] * 2] * 2))
    factors = fuse.linalg.svd(x)
    assert type(factors.S) is fuse.Array
    assert_same(factors, np.linalg.svd(DATA))
    result = fallback(lambda tree: {"sum": [tree["a"][0].sum(), "text"]}, {"a": (x,)})
    assert fuse.isscalar(result["sum"][0]) and result["sum"] == [DATA.sum(), "text"]


@pytest.mark.parametrize(
    "write",
    [
        lambda xp, a: xp.fill_diagonal(a, 7),
        lambda xp, a: xp.put(a, [0, 5], [8, 9]),
        lambda xp, a: xp.putmask(a[1:], DATA[1:] > 0.5, 3),
        lambda xp, a: xp.place(a, DATA > 0.5, [1, 2]),
        lambda xp, a: xp.put_along_axis(a, xp.asarray([[0, 1, 2, 3]]), 5, 0),
        lambda xp, a: xp.add.at(a, ([0, 0, 1], [1, 1, 2]), 1),
        lambda xp, a: np.maximum.at(a[2], [0, 0], [2, 3]),
        lambda xp, a: xp.matmul(a, a, out=a),
        lambda xp, a: xp.dot(DATA, DATA, a),
        lambda xp, a: xp.median(DATA, 0, a[0]),
        lambda xp, a: xp.random.default_rng(1).shuffle(a),
        lambda xp, a: xp.random.default_rng(1).standard_normal(out=a),
        lambda xp, a: a[:, ::-1].sort(),
        lambda xp, a: a.partition(2, axis=0),
        lambda xp, a: a.put([3], 4),
        lambda xp, a: a.__imatmul__(DATA),
        lambda xp, a: xp.rot90(a)[0].fill(6),
        lambda xp, a: xp.hsplit(a[1:], 2)[1].fill(6),
        lambda xp, a: xp.einsum("ii->i", a).fill(6),
    ],
)
def test_writes_reach_the_array_and_its_views_but_no_earlier_value(write):
    def program(xp):
        a = xp.array(DATA)
        view, before = a.T, a.copy()
        write(xp, a)
        return a, view, before

    like_numpy(program, rtol=1e-15)


def test_out_is_returned_and_read_only_arrays_are_refused():
    x, out, host = fuse.asarray(DATA), fuse.empty(4), np.empty(4)
    assert fuse.median(x, 0, out=out) is out
    assert fuse.median(x, 0, out=host) is host
    assert_same(out, host)
    with pytest.raises(ValueError, match="read-only"):
        fuse.fill_diagonal(fuse.broadcast_to(x, (4, 4)), 0)


@pytest.mark.cpu
def test_results_alias_where_numpys_do():
    host = DATA.copy()
    turned = fuse.rot90(host)
    doubled = turned * 2
    host[:] = 0
    assert_same((turned, doubled), (np.rot90(host), np.rot90(DATA) * 2))
    first, second = fallback(lambda: (zeros := np.zeros(3), zeros[:]))
    first[0] = 1
    assert second.tolist() == [1, 0, 0]


@pytest.mark.cpu
def test_what_fuse_cannot_hold_stays_numpys():
    x = fuse.asarray([1.0, np.nan])
    masked = fuse.ma.masked_invalid(x, copy=False)
    assert type(masked) is np.ma.MaskedArray and masked.sum() == 1
    masked[0] = 5
    assert x[0] == 5
    assert fuse.char.upper(["a"]).tolist() == ["A"]
    assert fuse.where(fuse.asarray([True, False]), "a", "b").tolist() == ["a", "b"]
    assert np.zeros_like(x, dtype=object).dtype == object
    assert x.astype(str).tolist() == ["5.0", "nan"]
    assert fuse.genfromtxt(io.StringIO("1 2"), names=["a", "b"]).dtype.names == ("a", "b")


@pytest.mark.cpu
def test_a_fallback_copies_neither_inputs_nor_result():
    a = fuse.asarray(np.ones((300, 300)))
    tracemalloc.start()
    with counted() as moved:
        product = fuse.linalg.matrix_power(a.T, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert a.nbytes <= peak < 1.2 * a.nbytes and moved.launches == 0
    assert product[5, 7] == 300


def test_round_trips_warn_once_and_only_on_a_gpu(device, monkeypatch):
    monkeypatch.setattr(route, "_warned", False)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        x = fuse.random.rand(5)
        assert not caught
        fuse.sort(x), fuse.sort(x), fuse.median(x)
    assert [w.filename for w in caught] == ([] if device == "cpu" else [__file__])


def test_gradients_pass_through_products_and_are_refused_elsewhere():
    a, v = fuse.asarray(DATA), fuse.asarray(DATA[0])
    to_a, to_v = fuse.grad(lambda a, v: v @ fuse.dot(a, v), (0, 1))(a, v)
    assert_same([to_a, to_v], [np.outer(DATA[0], DATA[0]), (DATA + DATA.T) @ DATA[0]], rtol=1e-14)
    for function in (fuse.median, lambda v: fuse.sort(v)[0]):
        with pytest.raises(TypeError, match=r"cannot differentiate through (median|sort)"):
            fuse.grad(function)(v)


def test_random_streams_are_numpys():
    def program(xp):
        xp.random.seed(3)
        rng, legacy = xp.random.default_rng(4), xp.random.RandomState(5)
        draws = [xp.random.rand(3), xp.random.randint(0, 9, 4), xp.random.permutation(5)]
        draws += [rng.choice(9, 3, replace=False), rng.multivariate_normal([0, 1], np.eye(2), 2)]
        draws += [legacy.randn(3), rng.normal(xp.asarray([1.0, 2.0])), rng.spawn(1)[0].random(2)]
        rng, legacy = pickle.loads(pickle.dumps((rng, legacy)))
        draws += [rng.random(2), legacy.randn(2), xp.random.Generator(xp.random.SFC64(1)).random(2)]
        xp.random.shuffle(draws)
        return draws

    like_numpy(program)
    rng = fuse.random.default_rng(0)
    assert isinstance(rng, np.random.Generator) and type(rng.integers(5)) is np.int64


def test_every_name_of_numpy_resolves():
    for module in ("", "linalg", "fft", "random", "testing", "polynomial", "emath", "ma"):
        ours, theirs = (getattr(xp, module) if module else xp for xp in (fuse, np))
        assert [name for name in theirs.__all__ if name[0] != "_" and not hasattr(ours, name)] == []
    assert "median" in dir(fuse) and "median" in fuse.__all__
    assert fuse.poly1d is np.poly1d and fuse.linalg.LinAlgError is np.linalg.LinAlgError
    assert pickle.loads(pickle.dumps((fuse.median, fuse.sin)))[0]([1, 2, 6]) == 2
    with pytest.raises(AttributeError, match="'fuse' has no attribute 'nonesuch'"):
        _ = fuse.nonesuch
    with pytest.raises(ModuleNotFoundError):
        import fuse.lib.nonesuch as _  # noqa: F401


@pytest.mark.cpu
def test_submodules_import_and_only_when_asked():
    code = """
import sys, fuse
print([m for m in ("numpy.random", "numpy.fft", "numpy.ma", "numpy.testing") if m in sys.modules])
from fuse.lib.stride_tricks import sliding_window_view
from fuse.polynomial.legendre import leggauss
from fuse.typing import NDArray
import fuse.testing
fuse.testing.assert_array_equal(sliding_window_view(leggauss(2)[1], 1), [[1], [1]])
print(type(leggauss(2)[0]).__name__, NDArray[fuse.float64] is not None)
"""
    assert run_python(code, FUSE_DEVICE="cpu").split("\n") == ["[]", "Array True"]
