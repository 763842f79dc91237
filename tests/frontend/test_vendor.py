"""Fallbacks on a GPU: in CuPy where it is installed, or its stand-in, and otherwise in NumPy."""

import sys
import warnings
from importlib.util import find_spec

import numpy as np
import pytest
from checks import assert_same, counted
from cupy_stand_in import stand_ins

import fuse
from fuse.frontend import fallback

RNG = np.random.default_rng(0)
X = np.round(RNG.standard_normal((6, 7)), 1)
ODD = X.copy()
ODD[0, 1], ODD[1, :2], ODD[2] = -np.nan, np.inf, np.nan
WHOLE = RNG.integers(-100, 100, (6, 7)).astype(np.int8)
SQUARE = (X @ X.T + np.eye(6)).astype(np.float32)
WAVE = (X + 1j * X[::-1]).astype(np.complex64)
Q = [0, 0.3, 1]


@pytest.fixture(autouse=True)
def on_a_gpu(device, monkeypatch):
    if device == "cpu":
        pytest.skip("needs a GPU")
    monkeypatch.setattr(fallback, "_warned", False)


@pytest.fixture
def stand_in(device, monkeypatch):
    modules = stand_ins(device)
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    return modules["cupy"]


@pytest.fixture
def cupy(request):
    """CuPy itself, where it is installed."""
    return find_spec("cupy") or request.getfixturevalue("stand_in")


def in_place(a, method, *args):
    a = a.copy()
    getattr(a[1:], method)(*args)
    return a if method == "sort" else np.sort(a)


CALLS = {
    "sort": (ODD, lambda a: [np.sort(a, 0), np.sort(a, None, kind="heapsort"), np.sort(a.T[::-1])]),
    "argsort": (ODD, lambda a: [np.argsort(a, None, stable=True), a.argsort(0, kind="stable")]),
    "in place": (WHOLE, lambda a: [in_place(a, "sort", 0), in_place(a, "partition", 5)]),
    "partition": (X, lambda a: np.partition(a, [2, -1])[:, 2]),
    "argpartition": (X, lambda a: np.take_along_axis(a, np.argpartition(a, 4), 1)[:, 4]),
    "lexsort": (X, lambda a: [np.lexsort((a[0], a[1] > 0)), np.lexsort(a), np.sort_complex(a)]),
    "unique": (ODD, lambda a: [*np.unique(a, True, True, True), np.union1d(a, [9, 0.5])]),
    "unique_all": (WHOLE, lambda a: [*np.unique_all(a), np.unique_counts(a).counts]),
    "median": (ODD, lambda a: [np.median(a, 1), np.median(a[3:]), np.nanmedian(a, 0, keepdims=1)]),
    "median of integers": (
        WHOLE,
        lambda a: [np.median(a, (0, 1)), np.percentile(a, [[5], [50]], 0)],
    ),
    "quantile": (ODD, lambda a: [np.quantile(a, Q, 1), np.nanquantile(a, Q, 1, keepdims=True)]),
    "methods": (
        SQUARE,
        lambda a: [
            np.percentile(a, 35, 0, method=m) for m in ("lower", "higher", "nearest", "midpoint")
        ],
    ),
    "fft": (
        WHOLE,
        lambda a: [np.fft.fft(a, 9, 0), np.fft.rfft2(a), np.fft.ihfft(a), np.fft.fftshift(a)],
    ),
    "inverse fft": (
        WAVE,
        lambda a: [np.fft.irfft(a, 8), np.fft.irfftn(a, (-1, 9), (0, 1), "ortho"), np.fft.hfft(a)],
    ),
    "solve": (
        SQUARE,
        lambda a: [np.linalg.solve(a, X[:, 0]), np.linalg.solve(a[None], a), np.linalg.inv(a)],
    ),
    "factors": (
        SQUARE,
        lambda a: [
            np.linalg.cholesky(a, upper=True),
            abs(np.linalg.qr(a).R),
            np.linalg.svd(a).S,
            np.linalg.eigh(a).eigenvalues,
            *np.linalg.slogdet(a),
        ],
    ),
    "rank": (
        X.astype(np.float32),
        lambda a: [*np.linalg.lstsq(a.T, a[0] + 1), np.linalg.matrix_rank(a), np.linalg.norm(a, 2)],
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_cupy_gives_numpys_answers_with_no_download(name, cupy):
    host, function = CALLS[name]
    with warnings.catch_warnings(action="ignore"):
        want = function(host)
    array = fuse.asarray(host)
    with counted() as moved, warnings.catch_warnings(action="ignore"):
        got = function(array)
        fuse.evaluate(got)
    assert moved.fallbacks > 0 == moved.downloads
    assert_same(got, want, rtol=1e-5, atol=1e-5)


def address(array):
    return array._read().data.pointer


def test_memory_is_handed_over_on_our_stream_with_no_copy(stand_in):
    x = fuse.asarray(X)
    pending = x + 1
    with counted() as moved:
        y = fuse.sort(x[::2])
        z = fuse.fft.fft(y)
    assert (moved.launches, moved.uploads, moved.downloads, moved.waits) == (0, 0, 0, 0)
    assert stand_in.log.taken == [address(x), address(y)]
    assert stand_in.log.given == [address(y), address(z)]
    assert stand_in.log.streams == {x._device.stream}
    y[0] = 0
    assert_same([z, pending], [np.fft.fft(np.sort(X[::2])), X + 1], atol=1e-12)


def test_results_keep_numpys_order_and_scalars(cupy):
    x = fuse.asarray(np.asfortranarray(X))
    assert fuse.sort(x).flags.f_contiguous and fuse.linalg.pinv(x).flags.c_contiguous
    assert fuse.median(x)._is_value


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.linalg.solve(x[:, :6] * 0, x),
        lambda x: np.linalg.cholesky(-abs(x[:, :6])),
        lambda x: np.linalg.inv(x),
        lambda x: np.linalg.svd(x * np.nan),
        lambda x: np.linalg.det(x[:, :6].astype(np.float16)),
        lambda x: np.percentile(x, [50, 101]),
        lambda x: np.partition(x, 7),
        lambda x: np.sort(x, 2),
        lambda x: np.sort(x, kind="bogus"),
        lambda x: np.fft.fft(x, 0),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_errors_are_numpys(call, cupy):
    with pytest.raises((ValueError, TypeError)) as theirs:
        call(X)
    with pytest.raises(theirs.type) as ours:
        call(fuse.asarray(X))
    assert str(ours.value) == str(theirs.value)


def test_a_bad_index_is_still_raised_after_cupy(cupy):
    result = fuse.sort(fuse.asarray(X[0])[fuse.asarray([1, 99])])
    with pytest.raises(IndexError):
        np.asarray(result)


def test_what_cupy_cannot_take_goes_to_numpy_with_the_reason(cupy):
    with pytest.warns(RuntimeWarning, match="CuPy could not take this call .*'weibull'"):
        got = np.quantile(fuse.asarray(X), 0.3, method="weibull")
    assert_same(got, np.quantile(X, 0.3, method="weibull"))


def test_without_cupy_the_warning_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.warns(RuntimeWarning, match=r"sort .* CuPy .* pip install .*\[cupy"):
        assert_same(fuse.sort(fuse.asarray(X)), np.sort(X))
