"""Making arrays, reading them, options and errors."""

import asyncio
import threading

import numpy as np
import pytest
from checks import assert_same, like_numpy, run_python

import fuse
from fuse.base.settings import current


def test_ranges_have_numpys_bits():
    like_numpy(
        lambda xp: [
            xp.arange(5),
            xp.arange(10, -7, -3, dtype=np.int8),
            xp.arange(0.1, 7.3, 0.37),
            xp.arange(0.1, 7.3, 0.37, dtype=np.float32),
            xp.arange(0.1, 7.3, 0.37, dtype=np.float16),
            xp.arange(2**62, 2**62 + 3),
            xp.arange(3, 1),
            xp.linspace(-1.3, 7.7, 41),
            xp.linspace(0, 1, 7, endpoint=False, dtype=np.float32),
            xp.linspace(-5, 5, 8, dtype=np.int32),
            xp.linspace(2, 3, 1),
            xp.linspace([0, 1], 2j, 5, axis=1),
            xp.eye(3, 5, 1),
            xp.tri(4, 3, -1, bool),
            xp.full((2, 3), [1, 2, 3]),
            xp.full_like(xp.ones(2, np.int8), 2.7),
        ]
    )


def test_functions_beside_the_ufuncs():
    host = np.array([-2.675, -0.0, 0.125, 15.0, 25.0, np.inf, np.nan])

    def program(xp):
        x, i = xp.asarray(host), xp.asarray(np.array([-15, 25, 120], np.int8))
        return (
            *(x.round(decimals) for decimals in (0, 2, -1)),
            i.round(-1),
            x.clip(-1, x[::-1]),
            x.clip(None, 3),
            i.clip(-1000, 30),
            xp.nan_to_num(x),
            xp.isclose(x, x + 1e-9),
            xp.where(x, i[0], 2.5),
            np.arange(7) * x + [1, 2, 3, 4, 5, 6, 7],
        )

    like_numpy(program)


def test_reading_evaluates():
    x = fuse.arange(3) + 1
    assert (str(x), x.tolist(), list(map(int, x))) == ("[1 2 3]", [1, 2, 3], [1, 2, 3])
    assert (bool(x[0]), float(x[1]), x[2].item(), f"{x.mean():.1f}") == (True, 2.0, 3, "2.0")
    assert [10, 20][x[0]] == 20 and 3 in x
    with pytest.raises(ValueError, match="ambiguous"):
        bool(x)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda x: x + x[:2], ValueError, r"shapes \(3,\) \(2,\)"),
        (lambda x: x.reshape(2, 2), ValueError, "size 3 into shape"),
        (lambda x: x + 300, OverflowError, "300 out of bounds for uint8"),
        (lambda x: (x * 1.5) << 1, TypeError, "left_shift"),
        (lambda x: x.astype(int) ** -1, ValueError, "negative integer powers"),
        (lambda x: x + "a", TypeError, "ufunc 'add' did not contain a loop"),
        (lambda x: x.to_device("tpu"), ValueError, "unknown device 'tpu'"),
        (lambda x: x.to_device("cuda:99"), fuse.DeviceError, "."),
        (lambda x: fuse.evaluate(x, 3), TypeError, "convert with fuse.asarray"),
        (lambda x: fuse.zeros((2**40, 2**40)), ValueError, "too big"),
        (lambda x: fuse.set_options(threads=-1), ValueError, "threads must be 0 or more"),
        (lambda x: fuse.set_options(fusion="no"), TypeError, "fusion must be True or False"),
    ],
)
def test_errors_name_the_cause_and_leave_arrays_usable(call, kind, message):
    x = fuse.asarray(np.array([1, 2, 3], np.uint8))
    with pytest.raises(kind, match=message):
        call(x)
    assert_same(x + 1, np.array([2, 3, 4], np.uint8))


def test_mixed_devices(device):
    if device == "cpu":
        pytest.skip("needs a GPU")
    here, there = fuse.ones(3), fuse.ones(3, device="cpu")
    with pytest.raises(ValueError, match=r"different devices.*to_device"):
        here + there
    assert_same(here + there.to_device(device), np.full(3, 2.0))


def test_options_belong_to_a_thread_or_task():
    seen = []

    async def task(threads):
        with fuse.options(threads=threads):
            await asyncio.sleep(0)
            seen.append(current().threads)

    async def both():
        await asyncio.gather(task(3), task(4))

    with fuse.options(threads=7):
        thread = threading.Thread(target=lambda: seen.append(current().threads))
        thread.start()
        thread.join()
        asyncio.run(both())
        seen.append(current().threads)
    assert seen == [0, 3, 4, 7]


@pytest.mark.cpu
def test_importing_starts_nothing():
    code = """
import sys, threading, fuse
heavy = ("fuse_backends", "cuda", "hip", "sympy", "ml_dtypes")
print([name for name in sys.modules if name.startswith(heavy)], threading.active_count())
"""
    assert run_python(code) == "[] 1"


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "float16", "float32", "complex64"])
def test_the_square_operator_has_numpys_type(dtype):
    host = np.arange(-3, 20).astype(dtype)
    assert_same(fuse.asarray(host) ** 2, np.square(host))
    assert_same(fuse.asarray(host)[1] ** 2, host[1] ** 2)
