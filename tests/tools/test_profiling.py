import json

import numpy as np
import pytest
from checks import assert_same, counted, run_python

import fuse
from fuse.engine import program
from fuse.frontend import fallback

X = np.linspace(1, 2, 1000)


def test_kernels_are_listed_with_calls_and_bytes():
    x = fuse.asarray(X)
    with counted() as moved, fuse.profile() as profile:
        for scale in (2.0, 3.0, 4.0):
            y = fuse.sqrt(x * scale) * x
            fuse.evaluate(y)
        fuse.evaluate(x[1:] - x[:-1])
        unread = x + 1
    fuse.evaluate(unread)
    assert_same(y, np.sqrt(X * 4.0) * X)
    found = {k.name.rpartition("_")[0]: (k.calls, k.bytes_moved) for k in profile.kernels}
    assert found == {"multiply_sqrt": (3, 48000), "subtract": (1, 8000 + 7992)}
    assert sum(k.compiles for k in profile.kernels) == moved.compiles
    (kernel,) = fuse.explain(y).kernels
    assert kernel.source in [k.source for k in profile.kernels]
    for text in (str(profile), profile._repr_html_()):
        assert "4 calls of 2 kernels" in text and kernel.name in text
    assert x._device.description in str(profile)


@pytest.mark.cpu
def test_compiles_disk_hits_and_memory_hits(tmp_path):
    code = """
import fuse
with fuse.options(device="cpu", min_kernel_size=0), fuse.profile() as p:
    for n in range(3):
        fuse.evaluate(fuse.ones(100) * n)
(k,) = p.kernels
print([k.compiles, k.disk_hits, k.memory_hits, int(k.compile_seconds > 0), int(k.seconds > 0)])
"""
    runs = [json.loads(run_python(code, FUSE_CACHE_DIR=str(tmp_path))) for _ in range(2)]
    assert runs == [[1, 0, 2, 1, 1], [0, 1, 2, 1, 1]]


@pytest.mark.cpu
def test_fallbacks_and_small_expressions():
    def odd(a):
        return a[::-1].copy()

    odd.__name__ = "<odd>"
    x = fuse.asarray(X)
    with fuse.options(min_kernel_size=2000), fuse.profile() as profile:
        fallback.fallback(odd, x + 1)
        fallback.fallback(odd, x)
    assert [(f.name, f.calls) for f in profile.fallbacks] == [("<odd>", 2)]
    assert (profile.kernels, profile.small.calls) == ([], 1)
    assert "&lt;odd&gt;" in profile._repr_html_() and "No kernel ran" in str(profile)


def test_profiles_nest_and_leave_nothing_behind_after_an_error():
    x = fuse.asarray(X)
    with pytest.raises(KeyError), fuse.profile() as outer:
        fuse.evaluate(x + 1)
        with fuse.profile() as inner:
            fuse.evaluate(x + 2)
        fuse.evaluate(x + 3)
        raise KeyError
    assert (outer.kernels[0].calls, inner.kernels[0].calls) == (3, 1)
    assert (program.profiler, fallback.watchers) == (None, [])
