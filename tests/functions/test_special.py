import numpy as np
import pytest
from checks import assert_same, counted

import fuse

scipy = pytest.importorskip("scipy.special")

EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, 0.5000001, 1e-30, np.inf, -np.inf, np.nan, 80.0, -80.0]
NAMES = ["erf", "erfc", "erfinv", "gammaln", "ndtr", "expit", "logit"]


@pytest.mark.parametrize("size", [0, 10**6], ids=["kernels", "small"])
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-5), (np.float64, 1e-13)])
def test_like_scipy(dtype, rtol, size):
    rng = np.random.default_rng(0)
    host = np.concatenate([EDGES, rng.uniform(-1, 1, 200), rng.uniform(-6, 6, 200)]).astype(dtype)
    host = host[host != -np.inf] if size else host
    x = fuse.asarray(host)
    got = [getattr(fuse.special, name)(x) for name in NAMES] + [fuse.special.xlogy(x, x[::-1])]
    with fuse.options(min_kernel_size=size), counted() as moved:
        fuse.evaluate(got)
    assert moved.launches <= 1
    wide = host.astype(np.float64)
    want = [getattr(scipy, name)(wide) for name in NAMES] + [scipy.xlogy(wide, wide[::-1])]
    want[3] = np.where(np.isinf(wide), np.inf, want[3])
    for name, one, other in zip([*NAMES, "xlogy"], got, want):
        assert_same(one, other.astype(dtype), rtol, atol=rtol * (name == "gammaln") + 1e-37)


def test_softmax_and_logsumexp():
    host = np.random.default_rng(0).normal(0, 300, (7, 40))
    host[0, :5], host[1] = -np.inf, -np.inf
    x = fuse.asarray(host)
    with counted() as moved:
        assert_same(fuse.special.softmax(x[2:], 1), scipy.softmax(host[2:], 1), 1e-13, 1e-300)
        assert_same(fuse.special.logsumexp(x, 1), scipy.logsumexp(host, 1), 1e-14)
    assert moved.launches == 2
    assert_same(fuse.special.logsumexp(x, b=2.0), scipy.logsumexp(host, b=2.0), 1e-14)


def test_relu_and_rsqrt():
    host = np.array([-2.0, 0.0, 4.0, np.nan])
    with np.errstate(all="ignore"):
        want = np.maximum(host, 0), 1 / np.sqrt(host)
    assert_same((fuse.special.relu(host), fuse.special.rsqrt(host)), want)
