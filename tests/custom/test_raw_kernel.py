"""Launching raw kernels, with --device cuda or rocm, real or simulated."""

import os
import pickle
import re
from functools import cache
from itertools import accumulate
from pathlib import Path

import numpy as np
import pytest
from checks import assert_same, counted, run_python

import fuse

HERE = Path(__file__).parent
DATA = np.arange(24, dtype="f4").reshape(4, 6)
rng = np.random.default_rng(0)


@cache
def kernel(name):
    return fuse.raw_kernel((HERE / "raw_kernels.cu").read_text(), name)


@pytest.fixture(autouse=True)
def gpu(device):
    if device == "cpu":
        pytest.skip("needs --device cuda or --device rocm")
    return fuse.zeros(1)._device


def bump(x, y=None):
    kernel("bump")(1, 1, (x, y, x.size))


def test_the_examples_of_the_manual():
    examples = re.findall(
        r"(?s)```python\n(.*?)```", (HERE.parents[1] / "docs/prelude.md").read_text()
    )
    names = {}
    exec("".join(examples), names)
    x = fuse.asarray(rng.integers(-9, 10, 2100).astype("f4"))
    for part in (x[1:], x[:1], x[4:2052]):
        out, result = fuse.zeros(part.size + 2, "f4"), fuse.ones(())
        names["add"](3, 256, (part, part, out[1:-1], part.size))
        names["total"](2, 100, (part, result, part.size))
        assert_same(out, np.pad(2 * np.asarray(part), 1))
        assert float(result) == np.asarray(part).sum() + 1


def test_a_warm_call_is_one_launch_and_kernels_share_a_compile():
    x, out = fuse.asarray(DATA), fuse.asarray(DATA)
    kernel("nothing")(1, 1, ())
    with counted() as moved:
        kernel("scale")((1,), (32,), (x, out, 2, 24))
        pickle.loads(pickle.dumps(kernel("scale")))(1, 32, [out[0], out[1], 0.5, np.int64(6)])
        kernel("scale")((0, 3), 32, (x, out, 5, 24))
    assert (moved.launches, moved.compiles) == (2, 0)
    assert_same(out, np.concatenate([2 * DATA[:1], DATA[:1], 2 * DATA[2:]]))


@pytest.mark.parametrize("pending", [False, True])
@pytest.mark.parametrize(
    "part",
    [lambda a: a, lambda a: a[1], lambda a: a.T[::-2], lambda a: a[2, 3, ...], lambda a: a[:0]],
    ids=["whole", "row", "strided", "0-d", "empty"],
)
def test_only_views_see_a_write(part, pending):
    x = fuse.asarray(DATA) * 1 if pending else fuse.asarray(DATA)
    snapshot = DATA if pending else np.asarray(x)
    view, earlier = x.reshape(-1), [x.copy(), x * 1, x[1] * 1, x[2, 3]]
    bump(part(x))
    want = DATA.copy()
    part(want)[...] += 1
    assert_same([x, view], [want, want.reshape(-1)])
    assert_same([snapshot, *earlier], [DATA, DATA, DATA, DATA[1], DATA[2, 3]])


def test_a_write_to_a_row_copies_only_readers_of_that_row():
    x = fuse.asarray(DATA)
    apart, overlapping = x[0] * 1, x[1, :2] * 1
    with counted() as moved:
        bump(x[1])
    assert moved.launches == 2
    assert_same([apart, overlapping], [DATA[0], DATA[1, :2]])


def test_equal_arrays_stay_apart_and_views_of_one_do_not():
    x, y = fuse.zeros(6, "f4"), fuse.zeros(6, "f4")
    bump(x, y)
    copy = x.copy()
    bump(x, copy)
    earlier = x[3:] * 1, x[2:] * 1
    bump(x[:3], x[2:5])
    bump(y[::2], y[1::2])
    assert x.tolist() == [3, 3, 13, 12, 12, 2] and y.tolist() == [11, 20] * 3
    assert copy.tolist() == [11] * 6 and [e.tolist() for e in earlier] == [[2] * 3, [2] * 4]


def test_a_const_pointer_sees_the_value_from_before():
    x = fuse.asarray(DATA)
    kernel("reverse")(1, 1, (x, x, 24))
    assert_same(x, DATA[::-1, ::-1])
    kernel("reverse")(1, 1, (x.T, x, 24))
    assert_same(x, DATA.T.reshape(4, 6))
    kernel("reverse")(1, 1, (fuse.broadcast_to(x.max(), (6,)), x[0], 6))
    assert x[0].tolist() == [23] * 6


def test_parts_of_complex_numbers_and_shared_memory():
    z = fuse.asarray(DATA * 1j)
    bump(z.imag)
    assert_same(z, (DATA + 1) * 1j)
    x = fuse.asarray(DATA)
    other = fuse.from_dlpack(type("Tensor", (), {n: getattr(x, n) for n in dir(x) if "dlp" in n}))
    earlier = other * 1
    bump(x)
    assert_same([other, earlier], [DATA + 1, DATA])


def test_a_fault_in_an_input_is_raised_by_the_output():
    x, out = fuse.asarray(DATA[0]), fuse.asarray(DATA[1])
    kernel("reverse")(1, 1, (x[fuse.asarray([0, 1]) + 5], out, 2))
    with pytest.raises(IndexError):
        np.asarray(out)


def test_grad_refuses():
    def loss(x):
        out = fuse.empty_like(x)
        kernel("scale")(1, 32, (x, out, 2, 24))
        return out.sum()

    with pytest.raises(TypeError, match="out of fuse under grad"):
        fuse.grad(loss)(DATA)


def test_scalars_of_every_size():
    out = fuse.zeros(10, "c16")
    scalars = True, 0.1, -3, 1.5, 1 + 2j, 65535, 2**63, 0.1j, -(2**40)
    kernel("scalars")(1, 1, (*scalars, fuse.asarray([-7], "i2"), out))
    assert out.tolist() == [1, 0.1, -3, 1.5, 65535, 2**63, -(2**40), 1 + 2j, 0.1j, -7]


def test_three_dimensions():
    out = fuse.zeros((4, 3, 2, 3, 5, 7, 4), "i8")
    kernel("positions")((2, 3, 4), (7, 5, 3), (out,))
    at = np.indices(out.shape[:-1])
    thread, block = at[5] + 10 * at[4] + 100 * at[3], at[2] + 10 * at[1] + 100 * at[0]
    assert_same(out, np.stack([0 * block + 24, thread, block, at[5] + 7 * at[4] + 35 * at[3]], -1))


def test_dynamic_shared_memory():
    x = fuse.asarray(np.arange(1, 101, dtype="i4"))
    kernel("rotate")(1, 100, (x,), shared_mem=400)
    assert x.tolist() == [*range(3, 102), 2]


@pytest.mark.skipif("FUSE_SIMULATED" not in os.environ, reason="a card need not notice")
def test_a_fault_is_explained_and_the_exit_is_quiet(device):
    program = f"""
import sys, fuse
sys.stderr = sys.stdout
rotate = fuse.raw_kernel(open({str(HERE / "raw_kernels.cu")!r}).read(), "rotate")
x = fuse.asarray([1] * 100, "i4", device={device!r})
fuse.kept = [x, x.__dlpack__()]
rotate(1, 100, (x,), shared_mem=396)
try:
    fuse.synchronize()
except fuse.DeviceError as error:
    print(error)
"""
    assert re.fullmatch(r".*thread 99: write of 4 bytes.*Restart it\.", run_python(program))


@pytest.mark.parametrize("start", [0, 1])
def test_block_read_and_write_of_other_types(start):
    x, keep = rng.normal(size=61).astype("f2"), rng.random(61) < 0.5
    out, ranks = fuse.zeros(64, "c16"), fuse.zeros(64, "u1")
    arrays = [a[start:61] for a in (fuse.asarray(x), fuse.asarray(keep), out, ranks)]
    kernel("mixed")(1, 16, (*arrays, 61 - start))
    assert out.tolist() == [0] * start + np.where(keep, x, -x)[start:].tolist() + [0] * 3
    assert ranks.tolist() == [0] * start + [i // 8 for i in range(61 - start)] + [0] * 3


@pytest.mark.parametrize("block", [(1,), (32,), (33,), (10, 5, 2), (128,), (512,)], ids=str)
def test_warp_and_block_collectives(gpu, block):
    threads, width = int(np.prod(block)), gpu.hardware.warp_size
    x, y = rng.integers(-50, 51, 2 * threads - 1, "i4"), rng.normal(size=threads).astype("f4")
    y[threads // 2] = np.nan
    out, reals = fuse.zeros((threads, 11), "i8"), fuse.zeros((threads, 2), "f4")
    kernel("collectives")(1, block, (fuse.asarray(x), fuse.asarray(y), out, reals, x.size))

    def composed(values):
        return list(accumulate(values, lambda b, v: (3 * b + v) % 2**32, initial=0))[1:]

    mine, want = x[:threads].tolist(), []
    running = composed(mine)
    for t in range(threads):
        lane = t % width
        warp = mine[t - lane :][:width]
        votes = sum((value > 0) << i for i, value in enumerate(warp))
        row = [sum(warp), max(warp[: lane + 1]), x.min(), sum(mine[: t + 1]) << 32]
        row += [votes - (votes >> 63 << 64), votes.bit_count(), warp[-1 - lane]]
        want.append([*row, composed(warp)[-1], running[t], running[-1], threads])
    assert out.tolist() == want
    np.testing.assert_array_equal(reals, [[np.nan, np.fmax.reduce(y)]] * threads)


def test_atomics():
    x = np.append(rng.integers(-50, 51, 299, "i4"), np.int32(0))
    cells = [fuse.asarray(np.full(10, 7, kind)) for kind in ("i4", "u4", "i8", "u8", "f4", "f8")]
    nans = fuse.asarray(np.zeros(2, "f4"))
    kernel("atomics")(3, 100, (fuse.asarray(x), *cells, nans))
    for got in map(np.asarray, cells):
        values = np.append(x, 7).astype(got.dtype)
        total = values.sum(dtype=got.dtype)
        assert got[:3].tolist() == [total, values.min(), values.max()]
        assert got[3:5].sum(dtype=got.dtype) - 7 == total and got[5:7].tolist() == [9, 607]
        if got.dtype.kind != "f":
            bits = [np.bitwise_and.reduce(values | 5), np.bitwise_or.reduce(values)]
            assert got[7:].tolist() == [*bits, np.bitwise_xor.reduce(values)]
    np.testing.assert_array_equal(nans, [np.nan, 100])


@pytest.mark.parametrize(
    ("grid", "block", "shared_mem", "message"),
    [
        (1, (64, 64), 0, "4096 threads in a block"),
        (1, 65, 0, "allows 64.*__launch_bounds__"),
        (2**32, 1, 0, "blocks along x"),
        ((1, 1, 2**32), 1, 0, "blocks along z"),
        (1, 1, 1 << 20, "shared memory"),
    ],
)
def test_limits(grid, block, shared_mem, message):
    x = fuse.asarray(DATA)
    with pytest.raises(ValueError, match=message):
        kernel("bump")(grid, block, (x, None, 24), shared_mem=shared_mem)
    assert_same(x, DATA)


def test_other_devices():
    with pytest.raises(ValueError, match=r"arrays on cpu and .*to_device"):
        bump(fuse.asarray(DATA), fuse.asarray(DATA, device="cpu"))
    for name in fuse.devices()[:-1]:
        x = fuse.asarray(DATA, device=name)
        bump(x)
        assert_same(x, DATA + 1)
