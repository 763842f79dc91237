"""Everyday programs that hand arrays to other libraries. Each must give NumPy's result."""

import hashlib
import io
import json
import numbers
import pickle
import sys
import warnings
from types import SimpleNamespace

import numpy as real
import pytest
from checks import assert_same, run_python

import fuse
import fuse.numpy

pytestmark = pytest.mark.cpu
needs = pytest.importorskip
PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


def random(np, *shape):
    return np.asarray(real.random.default_rng(0).random(shape)) * 2


@program
def scalars_are_numpys(np):
    x, total = random(np, 20_000), np.arange(3.0).sum()
    kinds = isinstance(x.sum(), float), isinstance(x.argmax(), real.integer)
    return *kinds, isinstance(total, numbers.Real), isinstance(total, np.ndarray), json.dumps(total)


@program
def what_kernels_cannot_hold_is_numpys(np):
    days = np.diff(real.array(["2020-01-01", "2020-01-05"], "M8[D]"))
    words = np.where(np.arange(2) > 0, "hi", "lo")
    masked = np.mean(np.ma.masked_greater(np.arange(5.0), 2))
    return str(days), str(words), np.zeros(2, [("a", "f8"), ("b", "i4")])["a"], masked


@program
def either_kind_is_an_ndarray(np):
    ours, theirs = np.ones(2), real.ones(2)
    kinds = [
        isinstance(x, kind) for x in (ours, theirs, [1]) for kind in (np.ndarray, real.ndarray)
    ]
    same_type = [type(x) == np.ndarray for x in (ours, theirs)]  # noqa: E721
    others = (
        isinstance(np.add, np.ufunc),
        isinstance(real.random.default_rng(), np.random.Generator),
    )
    return kinds, same_type, others, np.ndarray.sum(ours), np.ndarray((2,), "U1").shape


@program
def ndarray_can_be_subclassed(np):
    class Labelled(np.ndarray):
        def __new__(cls, values, label):
            self = np.asarray(values).view(cls)
            self.label = label
            return self

        def __array_finalize__(self, source):
            self.label = getattr(source, "label", None)

    x = np.sqrt(Labelled(np.arange(3.0), "m") + np.ones(3))
    return x.label, isinstance(np.ones(1), Labelled), repr(x.view(np.ndarray))


@program
def a_class_of_the_users_wraps_an_array(np):
    class Wrapper:
        def __array__(self, dtype=None, copy=None):
            return np.arange(3.0)

    return np.asarray(Wrapper()), np.sum(Wrapper()), np.median([Wrapper()]), np.ones(3) + Wrapper()


@program
def the_buffer_protocol(np):
    x, file = random(np, 3, 2), io.BytesIO()
    file.write(x)
    view = memoryview(x.T)
    return file.getvalue(), hashlib.md5(x).hexdigest(), view.shape, view.strides, view.format


@program
def writes_through_a_buffer_leave_earlier_results(np):
    x = random(np, 20_000)
    before, view = x + 1, memoryview(x)
    between = x + 2
    view[0] = 100.0
    return before[0], between[0], x[0]


@program
def optimisers_take_gradients(np):
    minimize = needs("scipy.optimize").minimize
    return [
        minimize(
            lambda p: ((p - 1) ** 2).sum(),
            np.zeros(2),
            jac=lambda p: 2 * (np.asarray(p) - 1),
            method=method,
        ).x
        for method in ("L-BFGS-B", "SLSQP", "TNC")
    ]


@program
def sparse_matrices_and_solvers(np):
    sparse, linalg = needs("scipy.sparse"), needs("scipy.sparse.linalg")
    d = np.arange(1.0, 4)
    operator = linalg.LinearOperator((3, 3), lambda v: d * v, dtype=float)
    total = np.ones((2, 2)) + sparse.csr_array(real.eye(2))
    return linalg.gmres(operator, np.arange(3.0))[0], linalg.cg(np.diag(d), d)[0], total


@program
def a_filter_writes_to_its_output(np):
    x, out = random(np, 50), np.zeros(50)
    earlier = out + 1
    needs("scipy.ndimage").gaussian_filter(x, 2, output=out)
    return out, earlier


@program
def pandas_takes_masks_groups_and_operands(np):
    pandas, x, groups = needs("pandas"), random(np, 4, 2), np.arange(4) % 2
    frame, series = pandas.DataFrame(x), pandas.Series(np.arange(3.0))
    series.iloc[0] = 9
    frame["mean"] = x.mean()
    results = frame[np.arange(4) > 1], frame.groupby(groups).sum(), frame[[0, 1]] + x, series
    return [result.to_numpy() for result in results], pandas.factorize(groups), str(frame.dtypes)


@program
def pillow_and_matplotlib(np):
    image = needs("PIL.Image").fromarray((random(np, 2, 3) * 99).astype("u1"))
    axes = np.ravel(needs("matplotlib.figure").Figure().subplots(1, 2))
    return real.asarray(image), len(axes[0].boxplot(random(np, 50, 2))["boxes"])


@program
def scikit_learn_fits(np):
    x = random(np, 9, 2)
    labels = needs("sklearn.cluster").KMeans(2, n_init=1, random_state=0).fit(x).labels_
    forest = needs("sklearn.ensemble").RandomForestRegressor(2, random_state=0)
    return labels, len(x), forest.fit(x, x[:, 0]).predict(x)


def assert_alike(got, want):
    if isinstance(want, tuple | list):
        assert len(got) == len(want)
        for one, other in zip(got, want):
            assert_alike(one, other)
    elif isinstance(want, real.ndarray | real.generic):
        assert_same(got, want, rtol=1e-6, atol=1e-9)
    else:
        assert got == want


@pytest.mark.parametrize("limit", [16384, 0])
@pytest.mark.parametrize("namespace", [fuse, fuse.numpy], ids=["fuse", "fuse.numpy"])
@pytest.mark.parametrize("function", PROGRAMS)
def test_program(function, namespace, limit):
    with fuse.options(min_kernel_size=limit):
        got = function(namespace)
    assert_alike(got, function(real))


def test_a_star_import_has_all_of_numpys_names():
    for module in ("fuse", "fuse.numpy"):
        names = {}
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            exec(f"from {module} import *", names)
        assert {name for name in real.__all__ if name[0] != "_"} <= set(names)
    assert set(names) - {"__builtins__"} == set(real.__all__)


def test_fuse_numpy_has_only_numpys_names_and_meanings(tmp_path):
    np = fuse.numpy
    assert not hasattr(np, "grad") and not hasattr(np.random, "philox")
    assert np.__version__ == real.__version__
    handled = {np.add: 1, np.sum: 2, np.median: 3, np.linalg.norm: 4}
    assert [handled[f] for f in (real.add, real.sum, real.median, real.linalg.norm)] == [1, 2, 3, 4]
    assert all(pickle.loads(pickle.dumps(f)) == f for f in [*handled, np.asarray, np.random.rand])
    assert np.matmul.signature == real.matmul.signature
    assert type("Backend", (), {"zeros": np.zeros})().zeros(2).shape == (2,)
    ties = real.arange(5000) % 3
    assert_same(np.argsort(np.array(ties)), real.argsort(ties))
    mapped = real.lib.format.open_memmap(tmp_path / "x.npy", "w+", shape=(20_000,))
    for original in (real.zeros(3), real.zeros(20_000), mapped):
        x = np.asarray(original)
        earlier = x + 1
        x += 2
        original[0] = 5
        assert type(x) is fuse.Array and (x[0], original[1], earlier[0]) == (5, 2, 1)


def test_what_fuse_numpy_saves_does_not_name_fuse():
    file = io.BytesIO()
    fuse.numpy.save(file, SimpleNamespace(x=fuse.ones(2)))
    assert b"fuse" not in file.getvalue() and b"fuse" in pickle.dumps(fuse.ones(2))


def test_lambdify_takes_sympys_arguments():
    x = needs("sympy").Symbol("x")
    assert type(fuse.lambdify(x, 2 * x, ["scipy", real], cse=True)(fuse.ones(2))) is fuse.Array
    f = needs("sympy").Function("f")
    assert fuse.lambdify(x, f(x), [{"f": abs}, "numpy"])(-2.0) == 2


def test_a_consumer_of_raw_bytes_is_refused_beside_pytorch(monkeypatch):
    x = fuse.zeros(2)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace())
    with pytest.raises(TypeError):
        io.BytesIO(bytes(16)).readinto(x)
    assert memoryview(x).shape == (2,) and io.BytesIO(bytes(16)).readinto(x.data) == 16


def test_numba_takes_arrays_and_the_namespace():
    needs("numba")
    code = """
import numba, fuse.numpy as np
from fuse.numpy import sqrt, zeros
from fuse.interop.numba_types import register
register()  # as Numba does, if fuse is installed and not only on the path

@numba.njit
def roots(x):
    x[0] = 9
    return sqrt(x) + np.sum(zeros(2)), x[1:]

@numba.njit("f8(f8[:])")
def first(x):
    return x[0]

for size in (3, 20000):
    x = np.ones(size) * 4
    earlier = x + 1
    found, view = roots(x)
    between = x + 1
    view[0] = 7
    print(found[:2], earlier[0], between[1], x[1], first(x))
"""
    assert run_python(code, FUSE_DEVICE="cpu").splitlines() == ["[3. 2.] 5.0 5.0 7.0 9.0"] * 2
