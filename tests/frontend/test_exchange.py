"""Sharing memory with other libraries, and `fused`."""

import gc
import pickle
import sys
import weakref
from collections import namedtuple

import numpy as np
import pytest
from checks import assert_same, counted

import fuse

DATA = np.arange(1.0, 13.0).reshape(3, 4)


class Tensor:
    """Another library's array, which offers only DLPack. This module is that library."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class OldTensor(Tensor):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


class CudaArray:
    def __init__(self, array, **changes):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | changes


def from_dlpack(array):
    return Tensor(array)


@pytest.fixture
def gpu(device):
    if device == "cpu":
        pytest.skip("needs a GPU")
    return fuse.zeros(1)._device


@pytest.fixture
def orderings(gpu, monkeypatch):
    """The calls that order streams, which still take place."""
    calls = []

    def watch(name):
        real = getattr(gpu, name)
        monkeypatch.setattr(gpu, name, lambda *args: (calls.append((name, *args)), real(*args)))

    gc.collect()
    for name in ("signal", "wait_for", "synchronize"):
        watch(name)
    return calls


@pytest.mark.parametrize(
    "part", [lambda a: a, lambda a: a.T[::-1, 1:], lambda a: a[1, 2, ...], lambda a: a[:0]]
)
def test_dlpack_shares_both_ways(part, monkeypatch):
    monkeypatch.delitem(sys.modules, "torch", raising=False)  # for whose sake some are refused
    x = fuse.asarray(DATA) * 2
    earlier = x + 0
    y = fuse.from_dlpack(Tensor(part(x)))
    assert y.device == x.device
    y[...] = -1
    want = DATA * 2
    part(want)[...] = -1
    assert_same([x, earlier], [want, DATA * 2])
    x[...] = 5
    assert_same(y, part(np.full(DATA.shape, 5.0)))


def test_dlpack_copies_on_request_and_keeps_read_only():
    x = fuse.asarray(DATA)
    fuse.from_dlpack(Tensor(x), copy=True).fill(0)
    assert_same(np.from_dlpack(x, device="cpu", copy=True), DATA)
    assert_same(fuse.from_dlpack(Tensor(x[0, 1, ...])), np.array(2.0))
    assert_same(fuse.from_dlpack(Tensor((x * 1j).imag)), DATA)
    stretched = fuse.broadcast_to(x, (2, 3, 4))
    assert not fuse.from_dlpack(Tensor(stretched)).flags.writeable
    assert_same(fuse.from_dlpack(OldTensor(stretched)), np.stack([DATA, DATA]))
    assert fuse.from_dlpack(OldTensor(x)).flags.writeable
    with pytest.raises(BufferError):
        stretched.__dlpack__(copy=False)
    with pytest.raises(ValueError, match="not a stream"):
        x.__dlpack__(stream=-2)


@pytest.mark.cpu
def test_each_side_keeps_the_memory_alive_and_no_longer():
    host = DATA.copy()
    alive = weakref.ref(host)
    x = fuse.from_dlpack(host)
    back = np.from_dlpack(x[1])
    assert np.shares_memory(back, host) and not hasattr(x, "__cuda_array_interface__")
    del host, x
    assert alive() is not None and back.tolist() == DATA[1].tolist()
    del back
    assert alive() is None

    exported = np.from_dlpack(fuse.ones(100_000) * 2)
    fuse.evaluate(fuse.ones(100_000) * 3)  # it would take the same block of the pool
    assert (exported == 2).all()


def test_dlpack_orders_streams(gpu, orderings):
    x = fuse.asarray(DATA) * 2
    default, invalid = (1, 0) if gpu.name.startswith("cuda") else (0, 1)
    x.__dlpack__(stream=-1)
    assert orderings == []
    capsule = x.__dlpack__()
    assert orderings == [("signal", default)]
    del capsule
    y = fuse.from_dlpack(Tensor(x))
    del y
    assert orderings[1:] == [("signal", gpu.stream)]
    with gpu._current() as call:
        other = int(call("create_stream", 1))
    x.__dlpack__(stream=other)
    assert orderings[2:] == [("signal", other)]
    with pytest.raises(ValueError, match="not a stream"):
        x.__dlpack__(stream=invalid)
    with pytest.raises(BufferError, match="takes a copy"):
        x.__dlpack__(dl_device=(1, 0), copy=False)


def test_the_default_stream_sees_a_later_write(gpu):
    x, seen = fuse.asarray(DATA), np.zeros_like(DATA)
    exported = x._on_device()
    x *= 2
    with gpu._current() as call:
        call("to_host", seen.ctypes.data, exported.ctypes.data, seen.nbytes, 0)
        call("wait_stream", 0)
    assert_same(seen, DATA * 2)


def test_the_cuda_array_interface(gpu, orderings):
    x = fuse.asarray(DATA) * 2
    if not gpu.name.startswith("cuda"):
        assert not hasattr(x, "__cuda_array_interface__")
        return
    interface = x.__cuda_array_interface__
    assert (interface["version"], interface["stream"]) == (3, gpu.stream)
    assert (interface["shape"], interface["typestr"], interface["strides"]) == ((3, 4), "<f8", None)
    assert x[:0].__cuda_array_interface__["data"] == (0, False)

    copied = fuse.asarray(CudaArray(x.T, stream=1))
    assert orderings == [("wait_for", 1)]
    fuse.asarray(CudaArray(x[1], stream=None), copy=False).fill(0)
    assert_same([copied, x], [DATA.T * 2, np.where([[1], [0], [1]], DATA * 2, 0)])
    with pytest.raises(TypeError, match="mask"):
        fuse.asarray(CudaArray(x, mask=x))
    for name in fuse.devices()[:-1]:
        assert fuse.asarray(CudaArray(x.to_device(name)), copy=False).device == name


@fuse.fused
def scaled(x, factor=2.0):
    """Scale and shift."""
    return np.sqrt(x) * factor + 1 if factor else x


@pytest.mark.cpu
def test_fused_is_one_launch_and_traces_nothing():
    scaled(DATA)
    with counted() as moved:
        result = scaled(DATA, factor=3.0)
    assert (moved.launches, moved.compiles, moved.fallbacks) == (1, 0, 0)
    assert type(result) is np.ndarray and result.flags.writeable
    assert_same(result, np.sqrt(DATA) * 3 + 1)
    assert scaled(DATA, 0) is DATA and scaled(4.0) == 5
    assert type(scaled(fuse.asarray(DATA))) is fuse.Array
    assert scaled.__doc__ == "Scale and shift." and pickle.loads(pickle.dumps(scaled)) is scaled


@pytest.mark.cpu
def test_fused_behaves_like_the_plain_function():
    Pair = namedtuple("Pair", "total rest")

    def step(u, same, state, labels):
        assert u is same and type(labels) is np.ndarray
        before = u * 2
        u[1:] += u[:-1]
        state["log"].append(before)
        state["v"] = state["v"] + u
        return Pair(u.sum(), {"row": u[0], "count": 3})

    outcomes = []
    for function in (step, fuse.fused(step)):
        u, kept = DATA.copy(), DATA.copy()
        state = {"v": DATA, "log": [kept]}
        result = function(u, u, state, labels=np.array(["a"]))
        assert type(result.total) is np.float64 and result.rest["count"] == 3
        assert state["log"][0] is kept and type(state["v"]) is type(state["log"][1]) is np.ndarray
        result.rest["row"][:] = 0
        outcomes.append([u, result.total, state["v"], state["log"]])
    assert_same(*outcomes)


@pytest.mark.cpu
def test_an_expression_that_outlives_the_call_keeps_its_value():
    escaped, host = [], DATA.copy()
    fuse.fused(lambda x: escaped.append(x * 2))(host)
    host[:] = 0
    assert_same(escaped[0], DATA * 2)


def test_fused_returns_the_arguments_kind():
    given = Tensor(fuse.asarray(DATA))

    @fuse.fused
    def double(x):
        x *= 2
        return x + fuse.ones(4)

    result = double(given)
    assert type(result) is Tensor
    assert_same([given.array, result.array], [DATA * 2, DATA * 2 + 1])
    assert type(double(DATA.copy())) is np.ndarray
