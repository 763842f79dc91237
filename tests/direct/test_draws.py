"""Long runs of draws give NumPy's values, and leave its generator where NumPy would."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fuse
from fuse.direct import available

pytestmark = pytest.mark.cpu
SIZES = [3, 2047, 2048, 2049, 2560, 50_001, (70, 71), (np.int64(64), 64), (5000, 0), -5000]
BOUNDS = [(0, 2), (0, 40), (3, 256), (0, 256), (0, 257), (-7, 9), (5, 6), (5, 5), (9, 2)]
BOUNDS += [(0, 3 << 30), (0, 2**32 - 1), (0, 2**32), (-(2**63), 5 - 2**63), (np.int64(1), 99)]
REALS = [0, 1, -2.5, 0.1, 1e308, -1e308, np.float64(3), np.float32(0.1), np.inf, np.nan, True]


@pytest.fixture(autouse=True)
def defaults(kernels_for_everything):
    with fuse.options(min_kernel_size=32768):
        yield


def random_call(pick):
    size, (low, high), a, b = pick(SIZES), pick(BOUNDS), pick(REALS), pick(REALS)
    dtype = pick([np.int64, np.uint8, np.uint8, np.int32, "u1"])
    return pick(
        [
            (pick(["random", "standard_normal"]), (size,), {}),
            (pick(["random", "standard_normal"]), (size,), {"dtype": np.float32}),
            (pick(["uniform", "normal"]), (), {"size": size}),
            (pick(["uniform", "normal"]), (a, b, size), {}),
            ("normal", (a,), {pick(["scale", "loc"]): b, "size": size}),
            ("integers", (low, high, size), pick([{}, {}, {"endpoint": True}])),
            ("integers", (high,), {"size": size}),
            ("integers", (low, high, size), {"dtype": dtype}),
        ]
    )


def drawn(rng, name, args, named):
    try:
        values = np.asarray(getattr(rng, name)(*args, **named))
    except (OverflowError, TypeError, ValueError) as error:
        return type(error), rng.bit_generator.state
    return values.dtype, values.shape, values.tobytes(), rng.bit_generator.state


def test_random_calls():
    pick = random.Random(0).choice
    ours, theirs = fuse.random.default_rng(0), np.random.default_rng(0)
    for _ in range(3000):
        call = random_call(pick)
        assert drawn(ours, *call) == drawn(theirs, *call), call


def test_normals_far_into_the_tails():
    ours = np.asarray(fuse.random.default_rng(5).standard_normal(4_000_000))
    assert ours.tobytes() == np.random.default_rng(5).standard_normal(4_000_000).tobytes()


@pytest.mark.parametrize("name", ["standard_normal", "normal", "integers"])
def test_the_installed_numpy_is_matched(name):
    draw = available.draws_for(name, np.random.PCG64(0))
    if draw is None:
        pytest.skip("fuse is not compiled")
    assert draw((9,) * (name == "integers"), {"size": 5000}).shape == (5000,)


def test_threads_that_share_a_generator_get_different_draws():
    rng = fuse.random.default_rng(1)
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda _: np.asarray(rng.normal(size=20_000)), range(40)))
    wanted = np.random.default_rng(1).normal(size=800_000)
    assert np.array_equal(np.sort(np.concatenate(runs)), np.sort(wanted))
