"""The integer helpers, against Python's exact integers."""

import numpy as np
import pytest
from checks import assert_same, counted
from toolchain import need_compiler

import fuse

DTYPES = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]


def pairs(dtype):
    """Every pair of edge values, then runs of ones at each place, then random values."""
    info, rng = np.iinfo(dtype), np.random.default_rng(0)
    edges = [0, 1, 2, -1, -2, info.min, info.min + 1, info.max, info.max - 1, info.max // 2 + 1]
    runs = [(2**k - 1) << j for k in range(info.bits) for j in (0, 1, info.bits - k)]
    edges, runs = (np.array([v % 2**64 for v in vs], "u8").astype(dtype) for vs in (edges, runs))
    x, y = rng.integers(info.min, info.max, (2, 300 + len(runs)), dtype, endpoint=True)
    x[: len(runs)] = runs
    return np.r_[np.repeat(edges, len(edges)), x], np.r_[np.tile(edges, len(edges)), y]


def helpers(x, y):
    results = [f(x, y) for f in (fuse.saturating_add, fuse.saturating_subtract, fuse.multiply_high)]
    results += [fuse.leading_zeros(x), fuse.trailing_zeros(x), fuse.saturating_subtract(100, x)]
    return results + ([fuse.dot4(x, y), fuse.dot4(x, y, y)] if x.itemsize == 4 else [])


def exact(x, y):
    info, a, b = np.iinfo(x.dtype), x.astype(object), y.astype(object)
    digits = [format(v % 2**info.bits, f"0{info.bits}b") for v in a]
    results = [
        np.clip(a + b, info.min, info.max).astype(x.dtype),
        np.clip(a - b, info.min, info.max).astype(x.dtype),
        (a * b >> info.bits).astype(x.dtype),
        np.array([len(d) - len(d.lstrip("0")) for d in digits], np.uint8),
        np.array([len(d) - len(d.rstrip("0")) for d in digits], np.uint8),
        np.clip(100 - a, info.min, info.max).astype(x.dtype),
    ]
    if x.itemsize == 4:
        p, q = (v.view(f"{x.dtype.kind}1").reshape(-1, 4).astype(x.dtype) for v in (x, y))
        dots = (p * q).sum(1, dtype=x.dtype)
        results += [dots, dots + y]
    return results


@pytest.mark.parametrize("small", [0, 2**62], ids=["kernel", "numpy"])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_values(dtype, small):
    x, y = pairs(dtype)
    with fuse.options(min_kernel_size=small), counted() as moved:
        got = helpers(fuse.asarray(x), fuse.asarray(y))
        fuse.evaluate(got)
    assert moved.launches <= 1 and moved.fallbacks == 0
    assert_same(got, exact(x, y))


@pytest.mark.cpu
@pytest.mark.parametrize("target", ["sm_90", "gfx942", "gfx1100"])
def test_gpu_compilers_take_each_lowering(target):
    need_compiler("cuda" if target.startswith("sm") else "rocm")
    arrays = [fuse.asarray(np.zeros(999, dtype)) for dtype in "biIQ"]
    (kernel,) = fuse.explain(*(sum(helpers(x, x * 3)) for x in arrays)).kernels
    compiled = kernel.compile(target)
    assert compiled.binary.startswith(b"\x7fELF")
    if target.startswith("sm"):
        for instruction in ("dp4a.s32.s32", "dp4a.u32.u32", "add.sat.s32", "clz.b64", "mul.hi.u64"):
            assert instruction in compiled.assembly


@pytest.mark.cpu
def test_arguments_promote_and_broadcast():
    fuse.set_options(min_kernel_size=2**62)
    got = fuse.saturating_add(np.array([[100], [-100]], "i1"), np.array([32700, 1], "i2"))
    assert_same(got, np.array([[32767, 101], [32600, -99]], "i2"))
    assert int(fuse.leading_zeros(1)) == 63
    assert int(fuse.multiply_high(np.uint64(2**63), 6)) == 3


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda x: fuse.saturating_add(x, 1.5), TypeError, "saturating_add takes integers"),
        (lambda x: fuse.multiply_high(x, x.astype("u8")), TypeError, "make float64"),
        (lambda x: fuse.leading_zeros(x > 0), TypeError, "make bool"),
        (lambda x: fuse.saturating_add(x, 300), OverflowError, "300"),
        (lambda x: fuse.saturating_add(x, x[:3]), ValueError, "broadcast"),
        (lambda x: fuse.dot4(x, x), TypeError, r"pack int8 with x.view\('int32'\)"),
        (lambda x: fuse.dot4(x, x.astype("i4")), TypeError, "not int32 and int8"),
    ],
)
def test_bad_arguments(call, kind, message):
    with pytest.raises(kind, match=message):
        call(fuse.ones(8, "i1"))
