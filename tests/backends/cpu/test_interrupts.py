"""Ctrl-C is heard while each kind of long CPU evaluation runs, and no array loses its value."""

import signal
from contextlib import contextmanager
from itertools import count
from unittest import mock

import numpy as np
import pytest
from checks import assert_same
from fuse_backends.cpu import blas as cpu_blas

import fuse

pytestmark = pytest.mark.cpu


@contextmanager
def interrupted():
    """Only the third handling of a signal raises. Those that wait for a launch's end are one."""

    def handle(*_):
        if next(handled) == 3:
            raise KeyboardInterrupt

    handled, before = count(1), signal.signal(signal.SIGPROF, handle)
    try:
        with fuse.options(threads=1), pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_PROF, 0.03, 0.03)
            yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def slow(x):
    for _ in range(12):
        x = fuse.sin(x) * 1e30  # such angles take the long way through range reduction
    return x


def evaluate_interrupted(result):
    # Compile the runtime and the kernels first, so that the signals come during a launch.
    fuse.evaluate(fuse.arange(3))
    for kernel in fuse.explain(result).kernels:
        kernel.compile("cpu")
    with interrupted():
        fuse.evaluate(result)


@pytest.mark.parametrize("finish", [fuse.positive, fuse.cumsum], ids=["elementwise", "scan"])
def test_a_result_stays_pending(finish):
    host = np.arange(12e6)
    x = fuse.asarray(host)
    result = finish(slow(x))
    evaluate_interrupted(result)
    assert np.array_equal(x, host)
    assert np.array_equal(result[:2], finish(slow(x[:2])))


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_reduction(axis):
    host = np.arange(1e6)
    x = fuse.asarray(host)
    evaluate_interrupted((x[:, None] * x).max(axis, keepdims=True))
    assert_same(x, host)


def test_a_product():
    ones = fuse.asarray(np.ones((3000, 3000), np.int64))
    evaluate_interrupted(ones @ ones)
    assert_same(ones.sum(), np.int64(9 * 10**6))


def test_a_long_sum_of_products():
    rows = fuse.broadcast_to(fuse.asarray(np.arange(8))[:, None], (8, 10**10))
    evaluate_interrupted(rows @ rows.T)


@pytest.mark.parametrize(
    "shapes",
    [((70, 9), (9, 5)), ((5, 9), (9, 70)), ((3, 1, 20, 9), (7, 9, 4)), ((99, 2, 3), (3, 20))],
)
def test_a_long_product_takes_several_calls_of_blas(monkeypatch, shapes):
    monkeypatch.setattr(cpu_blas, "CALL_WORK", 4000)
    monkeypatch.setattr(cpu_blas, "MIN_SLAB", 4)
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    a, b = (np.arange(np.prod(shape), dtype=float).reshape(shape) for shape in shapes)
    product = fuse.asarray(a) @ fuse.asarray(b)
    with mock.patch.object(np, "matmul", wraps=np.matmul) as calls:
        fuse.evaluate(product)
    assert calls.call_count > 3
    assert_same(product, a @ b)


def test_a_write_in_place_has_not_begun():
    host = np.arange(12e6)
    x = fuse.asarray(host)
    fuse.evaluate(slow(x[:100]))
    with interrupted():
        x[100:] = slow(x[100:])
    assert_same(x, host)


def test_a_write_that_waits_stays_pending():
    host = np.arange(12e6)
    x = fuse.asarray(host)
    want = np.asarray(slow(x[1:3]))
    x[1:] = slow(x[1:])
    evaluate_interrupted(x)
    assert_same(x[:3] * 1, np.r_[0, want])
