"""NumPy's own functions on fuse arrays, the Array API, and the rest of ndarray."""

import copy
import math
import pickle
from collections import deque

import numpy as np
import pytest
from checks import assert_same, counted, like_numpy

import fuse

pytestmark = pytest.mark.filterwarnings("ignore:.*from the GPU to NumPy")
DATA = np.random.default_rng(0).random((3, 4))


@pytest.fixture
def no_compiles():
    """For what is decided in Python, where a kernel would only take time."""
    with fuse.options(min_kernel_size=2**62):
        yield


def test_numpys_functions_record_and_fuse():
    def program(x):
        y = np.where(x > 0.5, np.sqrt(x), np.clip(DATA * x, 0.1, None))
        return np.add.reduce(y - np.zeros_like(x), axis=1) + np.linalg.norm(x, axis=1)

    with counted() as moved:
        result = program(fuse.asarray(DATA))
    assert (moved.launches, moved.fallbacks) == (0, 0)
    with counted() as moved:
        assert_same(result, program(DATA), rtol=1e-14)
    assert moved.launches == 1


def test_summaries_are_reductions_not_fallbacks():
    def program(xp):
        x = xp.asarray(DATA)
        return [
            xp.average(x, 1, [1, 2, 3, 4]),
            xp.trace(x, 1),
            xp.linalg.norm(x, 1),
            xp.cumulative_sum(x, axis=1, include_initial=True),
        ]

    with counted() as moved:
        like_numpy(program, rtol=1e-14)
        x = fuse.asarray(DATA)
        assert np.allclose(x, x + 1e-12) is True and np.array_equal(x, x + 1e-12) is False
    assert moved.fallbacks == 0


@pytest.mark.cpu
@pytest.mark.parametrize(
    "call",
    [
        lambda a: np.multiply.accumulate(a, 1),
        lambda a: np.subtract.accumulate(a),
        lambda a: np.subtract.reduce(a, 1, keepdims=True),
        lambda a: np.maximum.reduce(a, None, initial=0.1, where=DATA < 0.5),
        lambda a: np.add.reduce(a, out=a[0]),
        lambda a: np.add.reduceat(a, [0, 1, 3], axis=1),
        lambda a: np.subtract.outer(DATA[0], a),
        lambda a: np.add(a, 1, out=a, where=DATA > 0.5),
        lambda a: np.add(DATA, 1, out=a[::-1]),
        lambda a: np.divmod(a, 0.3, out=(a, None)),
        lambda a: np.add(a, a, signature="ff->f"),
        lambda a: np.vecdot(a, a),
        lambda a: np.matmul(a.T, DATA),
        lambda a: np.concatenate(deque([a, a])),
        lambda a: np.clip(a, 0.2, 0.8, dtype=np.float32),
        lambda a: np.asarray([1, 2], like=a),
        lambda a: np.average(a, (1, 0), DATA.T, returned=True),
        lambda a: np.average(a, 0, returned=True),
        lambda a: [np.linalg.norm(a, o) for o in (None, "fro", "nuc", 2, -1, np.inf, -np.inf)],
        lambda a: [np.linalg.norm(a, o, 0, True) for o in (None, 0, 1, 3, -np.inf)],
        lambda a: np.where(a > 0.5),
        lambda a: np.array_split(a, 3, axis=1) + np.split(a, [1, -1]),
        lambda a: np.lib.stride_tricks.sliding_window_view(a[::-1], (2, 2, 2), (0, 1, 1)),
        lambda a: [a.T.ravel(order) for order in "CFAK"] + [a[::-1].T.flatten("K")],
        lambda a: [a.dot(DATA.T), a.trace(), a.take([1, 5]), a.repeat(2, 0), a.argsort(0)],
        lambda a: [a.compress([True, False], 0), a.nonzero(), a[0].argpartition(1)],
        lambda a: [a.view(np.uint8), a.view(np.complex128), (a > 0.5).view(np.int8)],
        lambda a: [a.flat[5], a.T.flat[2:7], a.flat[[1, 1]], list(a.T.flat)],
    ],
)
def test_like_ndarray(call, no_compiles):
    ours, theirs = fuse.asarray(DATA), DATA.copy()
    got = call(ours)
    fuse.evaluate(got)  # which takes nothing but fuse arrays
    assert_same([got, ours], [call(theirs), theirs], rtol=1e-14)


@pytest.mark.cpu
@pytest.mark.parametrize(
    "program",
    [
        lambda xp: [xp.mgrid[0:3, -1:1:4j], xp.mgrid[1:9:3], xp.mgrid[0:1:5j], xp.mgrid[:2, :3]],
        lambda xp: xp.ogrid[: xp.sum(xp.ones(3, int)), 0:1:0.25],
        lambda xp: [xp.r_[1:4, 0, xp.ones(2)], xp.c_[xp.arange(3), [4, 5, 6]], xp.r_["0,2", 1, 2]],
        lambda xp: xp.asarray(DATA)[xp.ix_([0, 2], xp.asarray([True, False, True, True]))],
        lambda xp: [xp.indices((2, 3)), xp.indices((2, 3), np.int8, True), xp.indices(())],
        lambda xp: xp.fromfunction(lambda i, j, k: (i * j + k) % 3 / 2, (3, 4), dtype="f4", k=1),
        lambda xp: xp.array([[xp.asarray(DATA).sum(), 1], [2.5, xp.arange(3)[1]]]),
        lambda xp: xp.array([[xp.arange(2), [0.5, 1]], (np.ones(2, "f4"), xp.zeros(2))]),
        lambda xp: xp.sum([xp.arange(3)] * 9, axis=0) + [xp.ones(3)[0], 2, 3],
        lambda xp: xp.lib.stride_tricks.as_strided(xp.arange(9.0)[1:], (3, 2), (16, 8)),
        lambda xp: xp.ndarray((2,), "i4", bytearray(range(12)), 4),
        lambda xp: xp.fft.irfft(xp.fft.rfft(DATA, axis=0) * xp.fft.fftfreq(4), axis=0),
    ],
)
def test_creation(program, no_compiles):
    like_numpy(program)


@pytest.mark.cpu
def test_changes_in_place(no_compiles):
    def program(xp):
        a = xp.arange(12.0)
        view = a[2:8]
        a.shape = 3, -1
        view.shape = (2, 3)
        view[1] = -1
        a.flat[::5] = 9
        a.T.flat[1:6] = [20, 21]
        z = xp.zeros(2, complex)
        z.view(float)[1::2] = 3
        z += 1
        grown = xp.ones(3)
        grown.resize((2, 2), refcheck=False)
        filled = xp.ndarray((2, 3), dtype=xp.int32, order="F")
        filled.flat = [1, 2, 3, 4]
        for element in xp.nditer(grown, op_flags=["readwrite"]):
            element[...] = 2 * element
        return a, view, z, grown, filled, filled.ravel("K")

    like_numpy(program)
    a = fuse.zeros((2, 3))
    with pytest.raises(AttributeError, match="Incompatible shape"):
        a.T.shape = (6,)
    view = a[0]
    with pytest.raises(ValueError, match="does not own its data"):
        view.resize(1, refcheck=False)
    with fuse.options(min_kernel_size=0), pytest.raises(ValueError, match="outside the array"):
        fuse.lib.stride_tricks.as_strided(fuse.zeros((2, 3))[0], (7,), (8,))


def test_questions_evaluate_nothing():
    def answers(xp, a):
        views = [a, a.T, a[::2], a[:, :1], a.real, a[:0], xp.asfortranarray(a)]
        return [
            [(v.flags.c_contiguous, v.flags["F_CONTIGUOUS"]) for v in views],
            [v.strides for v in views if v.size],
            [np.shares_memory(a[0], v) for v in (*views, a[1], a.copy())],
            [np.shares_memory(a.real, a.imag), np.may_share_memory(a.real, a.imag)],
            [np.shape(a), xp.shape([a, a]), np.ndim(a), np.size(a, 1), np.iscomplexobj(a)],
            [np.result_type(a, 1.0), np.can_cast(a, float), xp.finfo(a.dtype).eps],
            [xp.isscalar(x) for x in (a, xp.zeros(()), 1.0)],
            isinstance(a, xp.ndarray),
        ]

    with counted() as moved:
        assert answers(fuse, fuse.asarray(DATA) * 1j) == answers(np, DATA * 1j)
    assert (moved.launches, moved.fallbacks) == (0, 0)


@pytest.mark.cpu
def test_the_writeable_flag(no_compiles):
    a = fuse.arange(4)
    earlier = a[1:]
    a.flags.writeable = False
    for target in (a, a[1:]):
        with pytest.raises(ValueError, match="read-only"):
            target[0] = 5
    earlier[0] = 7
    a.setflags(write=True)
    a += 1
    assert (a.tolist(), earlier.tolist()) == ([1, 8, 3, 4], [8, 3, 4])
    shared = fuse.asarray(np.frombuffer(bytes(8), np.uint8), copy=False)
    with pytest.raises(ValueError, match="cannot set WRITEABLE"):
        shared.flags.writeable = True


def test_foreign_arrays_get_their_turn():
    class Foreign:
        def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
            return ufunc.__name__

        def __array_function__(self, function, types, args, kwargs):
            return function.__name__

        def __rmatmul__(self, other):
            return "rmatmul"

    x, other = fuse.ones(2), Foreign()
    assert [np.add(x, other), fuse.add(x, other), fuse.sin(other)] == ["add", "add", "sin"]
    assert [np.concatenate([x, other]), x @ other] == ["concatenate", "rmatmul"]


@pytest.mark.cpu
def test_the_array_api(no_compiles):
    x = fuse.asarray([1, 3, 1, 2])
    xp = x.__array_namespace__(api_version="2024.12")
    assert xp is fuse and xp.__array_api_version__ == "2024.12"
    with pytest.raises(ValueError, match=r"up to 2024\.12"):
        x.__array_namespace__(api_version="2099.12")
    assert xp.argsort(x, descending=True).tolist() == [1, 3, 0, 2]
    assert xp.sort(x, descending=True).tolist() == [3, 2, 1, 1]
    assert xp.unique_counts(x).counts.tolist() == [2, 1, 1]
    assert xp.iinfo(x).bits == 64 and xp.fft.rfftfreq(4, dtype=xp.float32).dtype == np.float32
    info = xp.__array_namespace_info__()
    assert info.default_device() == x.device and x.device in info.devices()
    assert list(info.dtypes(kind="real floating")) == ["float32", "float64"]


@pytest.mark.cpu
def test_formatting_and_values_as_numbers(no_compiles):
    x = fuse.asarray([[1.5, 2], [3, 4]], np.float32)
    assert repr(x) == "Array([[1.5, 2. ],\n       [3. , 4. ]], dtype=float32)"
    assert str(x) == f"{x}" == str(np.asarray(x)) and f"{x.sum():.2f}" == "10.50"
    with fuse.printoptions(precision=2):
        assert str(x[0] / 7) == fuse.array2string(x[0] / 7) == "[0.21 0.29]"
    assert {2: "two"}[x[0, 1]] == "two" and len({*fuse.asarray([1, 1, 2])}) == 2
    with pytest.raises(TypeError, match="unhashable"):
        hash(x)
    total = x.sum()
    fuse.atleast_1d(total)[0] = 0
    assert math.floor(total) == 10 and (x != None).all()  # noqa: E711
    assert bytes(x) == x.tobytes() == bytes(x.data) == np.asarray(x).tobytes()


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_pickles_and_copies_are_separate_arrays(protocol):
    x = fuse.asarray(DATA)
    arrays = [x, (x * 2).T, x[0, 0], x[0, 0, ...], x[:0]]
    wanted = [DATA, (DATA * 2).T, DATA[0, 0], DATA[0, 0, ...], DATA[:0]]
    for clones in (pickle.loads(pickle.dumps(arrays, protocol)), copy.deepcopy(arrays)):
        assert_same(clones, wanted)
        assert [fuse.isscalar(clone) for clone in clones] == [False, False, True, False, False]
        assert all(clone.device == x.device for clone in clones)
        clones[0].fill(0)
    assert_same(x, DATA)


VERSION_1 = (
    b"\x80\x03cfuse.pickling\nrestore\nq\x00K\x01cnumpy._core.multiarray\n_reconstruct\nq\x01"
    b"cnumpy\nndarray\nq\x02K\x00\x85q\x03C\x01bq\x04\x87q\x05Rq\x06(K\x01K\x01K\x03\x86q\x07"
    b"cnumpy\ndtype\nq\x08X\x02\x00\x00\x00i2q\t\x89\x88\x87q\nRq\x0b(K\x03X\x01\x00\x00\x00"
    b"<q\x0cNNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tq\rb\x89C\x06\x01\x00\x02\x00\x03\x00"
    b"q\x0etq\x0fbX\x03\x00\x00\x00cpuq\x10\x87q\x11Rq\x12."
)


def test_pickles_of_version_1_open():
    assert_same(pickle.loads(VERSION_1), np.array([[1, 2, 3]], np.int16))
    from_a_gpu = VERSION_1.replace(b"\x03\x00\x00\x00cpu", b"\x07\x00\x00\x00cuda:99")
    assert from_a_gpu != VERSION_1 and pickle.loads(from_a_gpu).device == fuse.ones(1).device
    with pytest.raises(ValueError, match=r"format 9.*upgrade fuse"):
        pickle.loads(VERSION_1.replace(b"restore\nq\x00K\x01", b"restore\nq\x00K\x09"))
