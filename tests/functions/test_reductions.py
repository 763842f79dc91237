import numpy as np
import pytest
from checks import assert_same, counted, like_numpy

import fuse

RNG = np.random.default_rng(0)
HOST = RNG.integers(-4, 5, (6, 37, 20)).astype(np.float64)
HOLES = np.where(RNG.random(HOST.shape) < 0.1, np.nan, HOST)
AXES = [None, 0, 1, -1, (0, 2), (1, 2), ()]
DTYPES = "? i1 u1 i2 u4 i8 u8 f2 f4 f8 c8 c16".split()  # noqa: SIM905


@pytest.mark.parametrize("axis", AXES, ids=str)
def test_axes(axis):
    def program(xp):
        x = xp.asarray(HOST)
        names = ["sum", "min", "max", "mean", "var", "std", "any", "all", "count_nonzero", "ptp"]
        return [getattr(xp, name)(x, axis=axis) for name in names]

    like_numpy(program, rtol=1e-14)


@pytest.mark.parametrize("dtype", DTYPES)
def test_types(dtype):
    host = RNG.integers(0, 3, (5, 45)).astype(dtype)
    host = host + 1j * host[::-1] if dtype[0] == "c" else host

    def program(xp):
        x = xp.asarray(host)
        names = ["sum", "min", "max", "mean", "var", "any", "argmin", "argmax"]
        factors = xp.where(xp.arange(45) < 5, x, x.dtype.type(1))
        return [getattr(xp, name)(x, axis=1) for name in names] + [factors.prod(1), x.cumsum(1)]

    like_numpy(program, rtol={"f2": 2e-3, "f4": 1e-6, "c8": 1e-6}.get(dtype, 1e-14))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("axis", [None, 1, 2])
def test_nans(axis):
    def program(xp):
        x = xp.asarray(HOLES)
        plain = ["sum", "min", "max", "argmin", "argmax"]
        names = plain + [f"nan{name}" for name in [*plain, "mean", "var", "std", "cumsum"]]
        return [getattr(xp, name)(x, axis=axis) for name in names]

    like_numpy(program, rtol=1e-14)


def test_a_row_of_nans_has_no_position():
    with pytest.raises(ValueError, match="All-NaN slice"):
        np.asarray(fuse.nanargmax(fuse.asarray([[1.0, np.nan], [np.nan, np.nan]]), axis=1))


def test_options():
    def program(xp):
        x = xp.asarray(HOST)
        keep = x[0] > -4
        out = xp.zeros((6, 20), np.float32)
        x.sum(1, out=out)
        return (
            out,
            x.sum(1, dtype=np.int8, keepdims=True),
            x.sum(1, where=keep, initial=5),
            x.max(1, where=keep, initial=-9),
            x.mean(1, where=keep),
            x.var(1, ddof=1, where=keep),
            xp.std(x, 1, correction=1.5),
            (x > -4).all(1, where=keep),
            x.argmax(1, keepdims=True),
            xp.vecdot(x, x[0], axis=-2),
            *(xp.linalg.vector_norm(x, axis=1, ord=p) for p in (0, 1, 2, 3, np.inf)),
        )

    like_numpy(program, rtol=1e-14)


def test_short_axes_match_numpy_to_the_bit():
    host = RNG.normal(size=(600, 16)).astype(np.float32)
    like_numpy(lambda xp: [xp.asarray(host[:, :n].copy()).sum(1) for n in (7, 8, 11, 16)])


@pytest.mark.parametrize("shape", [(3, 70_001), (70_001, 3), (300, 301)], ids=str)
def test_scans_and_long_rows(shape):
    host = RNG.integers(-9, 10, shape)

    def program(xp):
        x = xp.asarray(host)
        return [r for axis in (None, 0, 1) for r in (x.cumsum(axis), x.argmax(axis), x.sum(axis))]

    like_numpy(program)


def test_a_scan_fuses_on_both_sides():
    host = RNG.integers(1, 3, (40, 50)).astype(np.float64)
    with counted() as moved:
        like_numpy(lambda xp: xp.cumprod(xp.asarray(host) * 0.5, axis=1) + xp.asarray(host))
    assert moved.launches == 1


def test_siblings_share_a_pass():
    x = fuse.asarray(HOST)
    doubled = x * 2
    (kernel,) = fuse.explain(doubled.sum(2), x.max(2) + 1, x.argmin(2), doubled).kernels
    assert kernel.source.count("row.pass") == 1
    like_numpy(lambda xp: ((y := xp.asarray(HOST) * 2), y.sum(2), y.max(2) + 1, y.argmin(2)))


@pytest.mark.parametrize("columns", [3, 10, 40])
def test_a_reduction_broadcast_over_its_rows_is_one_kernel(columns):
    host = RNG.normal(size=(2000, columns))

    def program(xp):
        x = xp.asarray(host)
        return x / xp.sqrt((x * x).sum(1, keepdims=True))

    with counted() as moved:
        like_numpy(program, rtol=1e-14)
    assert moved.launches == 1


@pytest.mark.large
def test_a_long_float32_sum_is_at_least_as_accurate_as_numpys():
    host = RNG.random(10**8, dtype=np.float32)
    exact = host.sum(dtype=np.float64)
    got = float(fuse.asarray(host).sum())
    assert abs(got - exact) <= abs(float(host.sum()) - exact)


@pytest.mark.cpu
def test_sums_do_not_depend_on_the_thread_count():
    x = fuse.asarray(RNG.normal(size=(3, 400_001)))
    results = []
    for threads in (1, 2, 5):
        with fuse.options(threads=threads):
            results.append([np.asarray(r) for r in (x.sum(), x.prod(1), x.cumsum(1))])
    assert_same(results[1:], results[:1] * 2)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_empty_reductions():
    def program(xp):
        e = xp.zeros((3, 0))
        return e.sum(1), e.prod(), e.mean(1), e.max(0), e.max(1, initial=2), e.all(), e.cumsum(1)

    like_numpy(program)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.sum(3),
        lambda x: x.sum((0, 0)),
        lambda x: x.sum(1.0),
        lambda x: x.argmax((0, 1)),
        lambda x: x[:0].max(),
        lambda x: x[:0].argmin(0),
        lambda x: x.max(where=x > 0),
        lambda x: x.cumsum(-4),
    ],
)
def test_errors_are_numpys(call):
    with pytest.raises(Exception) as want:
        call(HOST)
    with pytest.raises(want.type):
        call(fuse.asarray(HOST))


@pytest.mark.filterwarnings("ignore:.*went from the GPU")
@pytest.mark.parametrize("keepdims", [None, 1.0])
def test_keepdims_is_an_integer_where_numpy_needs_one(keepdims):
    x = fuse.asarray(HOST)
    for name in ("sum", "max", "any", "ptp", "mean", "std", "nanmin", "count_nonzero", "average"):
        with pytest.raises(TypeError):
            getattr(fuse, name)(x, axis=1, keepdims=keepdims)
    with pytest.raises(TypeError):
        fuse.linalg.norm(x, axis=1, keepdims=keepdims)
    for name in ("argmax", "nanargmin"):
        got = getattr(fuse, name)(x, 1, keepdims=keepdims)
        assert got.shape == getattr(np, name)(HOST, 1, keepdims=keepdims).shape


def test_repeated_calls_record_what_the_first_did():
    def program(xp):
        results = []
        for number, host in enumerate(hosts):
            a = xp.asarray(host) + 1 if number % 2 else xp.asarray(host)
            results.append([a.std(0, ddof=1), a.argmax(1), (a > 1).any(0, keepdims=True)])
            results.append([a.sum(1, keepdims=number > 2), a.T.max(0), xp.linalg.norm(a, 1, 0)])
        return results

    hosts = np.random.default_rng(0).random((5, 20, 30))
    with counted() as moved:
        assert_same(program(fuse), program(np), rtol=1e-13)
    assert moved.fallbacks == 0
