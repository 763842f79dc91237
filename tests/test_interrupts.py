"""Ctrl-C is heard while each kind of long CPU evaluation runs, and no array loses its value."""

import signal
from contextlib import contextmanager
from itertools import count

import numpy as np
import pytest
from checks import assert_same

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
    result = finish(slow(fuse.asarray(host, copy=False)))
    evaluate_interrupted(result)
    assert np.array_equal(host, np.arange(12e6))
    host[:] = 0  # which makes the second try quick
    assert not np.asarray(result).any()


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_reduction(axis):
    host = np.arange(1e6)
    x = fuse.asarray(host)
    evaluate_interrupted((x[:, None] * x).max(axis))
    assert_same(x, host)


def test_a_product():
    ones = fuse.asarray(np.ones((3000, 3000), np.int64))
    evaluate_interrupted(ones @ ones)
    assert_same(ones.sum(), np.int64(9 * 10**6))
