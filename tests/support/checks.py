"""Comparisons that the tests share."""

import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import fields
from types import SimpleNamespace

import numpy as np

import fuse


def assert_same(got, want, rtol=0.0, atol=0.0):
    """Shape, dtype and values. Exact means the sign of zero too; any NaN equals any NaN."""
    if isinstance(want, tuple | list):
        assert len(got) == len(want)
        for one, other in zip(got, want):
            assert_same(one, other, rtol, atol)
        return
    want = np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    got = np.asarray(got)
    if (rtol or atol) and want.dtype.kind in "fc":
        np.testing.assert_allclose(got, want, rtol=rtol, atol=atol)
        return
    np.testing.assert_array_equal(got, want)
    if want.dtype.kind == "f":
        np.testing.assert_array_equal(np.signbit(got) & (got == 0), np.signbit(want) & (want == 0))


def like_numpy(program, rtol=0.0, atol=0.0):
    """Run `program(xp)` with NumPy and with fuse, evaluating its results together."""
    with np.errstate(all="ignore"):
        want = program(np)
        got = program(fuse)
    fuse.evaluate(got)
    assert_same(got, want, rtol, atol)


@contextmanager
def counted():
    """How far each counter moved inside the block; filled in at its end."""
    moved, before = SimpleNamespace(), fuse.stats()
    yield moved
    after = fuse.stats()
    for field in fields(after):
        setattr(moved, field.name, getattr(after, field.name) - getattr(before, field.name))


def run_python(code, cwd=None, **environment):
    """What a fresh interpreter prints."""
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        cwd=cwd,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def on_device(function, *hosts, reads=0, rtol=0.0, atol=0.0):
    """`function` gives NumPy's answer, and reads a GPU only `reads` times, for a shape."""
    with np.errstate(all="ignore"):
        want = function(*(host.copy() for host in hosts))
    arrays = list(map(fuse.asarray, hosts))
    with counted() as moved:
        got = function(*arrays)
        fuse.evaluate(got)
    if arrays[0].device != "cpu":
        assert (moved.fallbacks, moved.downloads, moved.waits) == (0, reads, reads)
    assert_same(got, want, rtol, atol)
    return moved
