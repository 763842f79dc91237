"""`fuse.random.philox`: known answers, the same bits however a draw is run, and its statistics."""

import copy
import math
import pickle

import numpy as np
import pytest
from checks import assert_same, counted, run_python
from toolchain import need_compiler

import fuse
from fuse.random import philox

THROUGH_NUMPY = {"device": "cpu", "min_kernel_size": 2**62}


def words(*parts):
    return sum(part << 32 * k for k, part in enumerate(parts))


def draws(size, seed=7):
    """One of each kind, starting just before the counter carries into its second word."""
    rng = philox(seed, stream=2**63 + 5, counter=2**32 - 9)
    methods = (rng.random, rng.standard_normal, rng.standard_exponential)
    return [
        *(method(size, dtype) for method in methods for dtype in "fd"),
        rng.integers(-5, 2**31 - 9, size, np.int32),  # half of the words are drawn again
        rng.integers(3 * 2**62, size=size, dtype=np.uint64),
    ]


def reference(size):
    with fuse.options(**THROUGH_NUMPY), counted() as moved:
        values = [np.asarray(draw) for draw in draws(size)]
    assert moved.launches == 0
    return values


# From Random123's known answers for philox4x32 with 10 rounds.
@pytest.mark.parametrize(
    ("counter", "key", "answer"),
    [
        ((0,) * 4, (0,) * 2, (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
        ((2**32 - 1,) * 4, (2**32 - 1,) * 2, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
        (
            (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
            (0xA4093822, 0x299F31D0),
            (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
        ),
    ],
)
@pytest.mark.parametrize("options", [{}, THROUGH_NUMPY], ids=["kernel", "numpy"])
def test_known_answers(counter, key, answer, options):
    rng = philox(words(*key), counter=words(*counter[:2]), stream=words(*counter[2:]))
    with fuse.options(**options):
        assert tuple(rng.integers(2**32, size=100, dtype=np.uint32).tolist()[:4]) == answer


def test_kernels_give_the_bits_of_the_numpy_path():
    got = draws(3001)
    with counted() as moved:
        fuse.evaluate(got)
    assert moved.launches == 1
    assert_same(got, reference(3001))


@pytest.mark.parametrize(
    "view",
    [lambda x: x[1:, 3:], lambda x: x.T, lambda x: x[::-2, ::3], lambda x: x[5, 7]],
    ids=["offset", "transposed", "strided", "element"],
)
def test_a_view_of_a_pending_draw_has_the_same_bits(view):
    got = [view(draw).copy() for draw in draws((37, 41))[1:3]]
    fuse.evaluate(got)
    assert_same(got, [view(draw) for draw in reference((37, 41))[1:3]])


def test_a_draw_is_the_same_reduced_gathered_broadcast_or_unfused():
    def uses(x):
        return [x.max(axis=0), x.argmin(axis=1), x[[3, 1, 3]], x[:, :1] + x[0]]

    def draw():
        return philox(3).random((40, 50), np.float32)

    with fuse.options(**THROUGH_NUMPY):
        want = uses(np.asarray(draw()))
    assert_same(uses(draw()), want)
    with fuse.options(fusion=False):
        assert_same(draw() + 0, np.asarray(draw()))


def test_positions_beyond_32_bits():
    far = philox(1).random(2**40)[2**39 : 2**39 + 64].copy()
    with fuse.options(**THROUGH_NUMPY):
        want = np.asarray(philox(1, counter=2**38).random(64))
    assert_same(far, want)


def test_new_seeds_sizes_and_bounds_compile_nothing():
    def run(seed, size):
        rng = philox(seed)
        return float((rng.normal(seed, seed + 1, size) + rng.integers(seed, 99, size)).max())

    run(1, 4096)
    with counted() as moved:
        results = {run(seed, 4096 + 64 * seed) for seed in range(2, 6)}
    assert (moved.compiles, moved.disk_hits, moved.fallbacks, len(results)) == (0, 0, 0, 4)


@pytest.mark.cpu
@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_gpu_compilers_take_every_draw(target):
    need_compiler("cuda" if target.startswith("sm") else "rocm")
    (kernel,) = fuse.explain(*draws(1000)[1::2]).kernels
    assert kernel.compile(target).binary.startswith(b"\x7fELF")


@pytest.mark.cpu
def test_a_billion_samples_take_one_kernel_and_no_memory():
    script = """
import fuse, resource
def estimate(n):
    rng = fuse.random.philox(0)
    x, y = rng.random(n), rng.random(n)
    return float(4 * (x * x + y * y < 1).mean())
estimate(10**6)
peak, launches = resource.getrusage(0).ru_maxrss, fuse.stats().launches
print(estimate(10**9), resource.getrusage(0).ru_maxrss - peak, fuse.stats().launches - launches)
"""
    estimate, kilobytes, launches = map(float, run_python(script, FUSE_DEVICE="cpu").split())
    assert abs(estimate - math.pi) < 4 * 1.65 / math.sqrt(10**9)
    assert (kilobytes < 10_000, launches) == (True, 1)


@pytest.mark.cpu
class TestThroughNumpy:
    """What holds here holds for kernels, since they give the same bits."""

    @pytest.fixture(autouse=True)
    def through_numpy(self):
        with fuse.options(**THROUGH_NUMPY):
            yield

    @pytest.mark.parametrize("dtype", "fd")
    def test_distributions(self, dtype):
        stats = pytest.importorskip("scipy.stats")
        rng, n = philox(11), 200_000
        for draw, law in [
            (rng.uniform(-2, 6, n, dtype=dtype), stats.uniform(-2, 8)),
            (rng.normal(3, 2, n, dtype=dtype), stats.norm(3, 2)),
            (rng.exponential(5, n, dtype=dtype), stats.expon(0, 5)),
        ]:
            assert draw.dtype == dtype
            ranks = law.cdf(np.asarray(draw))
            assert stats.kstest(ranks, "uniform").pvalue > 1e-3
            assert 140 < (ranks > 0.999).sum() < 260
            for lag in (1, 2, 3, 4):  # the elements of one block are independent too
                pairs = np.histogram2d(ranks[:-lag], ranks[lag:], 16, [(0, 1)] * 2)[0]
                assert stats.chisquare(pairs.ravel()).pvalue > 1e-4

    def test_transforms_are_accurate(self):
        u = np.asarray(philox(5).random(20_000))
        assert u.min() >= 0 and u.max() < 1
        assert_same(philox(5).standard_exponential(20_000), -np.log1p(-u), rtol=1e-15)
        z = np.asarray(philox(5).standard_normal(20_000))
        np.testing.assert_allclose(z[::2] ** 2 + z[1::2] ** 2, -2 * np.log1p(-u[::2]), rtol=2e-15)
        smaller = np.minimum(abs(z[::2]), abs(z[1::2])) / np.hypot(z[::2], z[1::2])
        np.testing.assert_allclose(smaller, abs(np.sin((u[1::2] - 0.5) * np.pi / 2)), rtol=2e-15)

    @pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
    def test_integers_are_unbiased(self, dtype):
        # Without rejection, multiples of 3 would come up half of the time.
        span = 3 << (8 * dtype().itemsize - 2)
        x = np.asarray(philox(2).integers(span, size=90_000, dtype=dtype))
        for thirds in (x % 3, x // (span // 3)):
            assert np.abs(np.bincount(thirds.astype(int)) - 30_000).max() < 600

    @pytest.mark.parametrize("dtype", "?bBhHiIqQ")
    def test_integers_reach_both_ends_of_every_type(self, dtype):
        least, most = (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        rng = philox(0)
        assert set(rng.integers(least, least + 2, 99, dtype).tolist()) == {least, least + 1}
        assert set(rng.integers(most - 1, most, 99, dtype, True).tolist()) == {most - 1, most}
        whole = rng.integers(least, most + 1, 999, dtype)
        assert whole.dtype == dtype
        assert 400 < int((whole > (least + most) // 2).sum()) < 600

    def test_the_counter_moves_on_by_whole_blocks(self):
        rng = philox(4)
        first, twin = rng.random(6), copy.copy(rng)
        assert repr(rng) == "philox(4, stream=0, counter=3)"
        restored = pickle.loads(pickle.dumps(rng))
        whole = np.asarray(philox(4).random(11))
        assert_same(first, whole[:6])
        assert_same([each.random(5) for each in (rng, twin, restored)], [whole[6:]] * 3)

    def test_seeds_streams_and_children_differ(self):
        parent = philox(0)
        seeds = [0, 1, 2**32, 2**64, [1, 2], None, None]
        rngs = [*map(philox, seeds), philox(0, stream=1), *parent.spawn(2), *parent.spawn(1)]
        assert len({float(rng.random()) for rng in rngs}) == len(rngs)
        assert repr(philox([1, 2])) == repr(philox(np.random.SeedSequence([1, 2])))
        assert repr(philox(9).spawn(2)) == repr(philox(9).spawn(2))

    def test_shapes(self):
        rng = philox(0)
        assert rng.random().shape == rng.integers(5).shape == rng.normal().shape == ()
        assert np.asarray(rng.standard_normal((0, 3))).shape == (0, 3)
        assert rng.uniform([[0], [1]], [2, 3, 4]).shape == (2, 3)

    def test_a_draw_differentiates_in_its_parameters(self):
        slope = fuse.grad(lambda scale: philox(1).normal(0, scale, 50).sum())(fuse.asarray(2.0))
        assert_same(slope, np.asarray(philox(1).standard_normal(50)).sum(), rtol=1e-12)


def test_parameters_may_be_arrays():
    def program(make):
        rng, steps = philox(6), make(np.arange(1, 41))
        return rng.normal(steps, steps, (30, 40)), rng.integers(-steps, steps, (30, 40))

    with fuse.options(**THROUGH_NUMPY):
        normal, whole = map(np.asarray, program(np.asarray))
    steps = np.arange(1, 41)
    assert ((-steps <= whole) & (whole < steps)).all() and whole.max() > 30
    assert_same(normal, np.asarray(philox(6).standard_normal((30, 40))) * steps + steps)
    assert_same(program(fuse.asarray), (normal, whole))


def test_a_bad_parameter_in_a_fuse_array_raises():
    with pytest.raises(ValueError, match="scale < 0"):
        np.asarray(philox(0).exponential(fuse.asarray([1.0, -1.0])))


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda rng: philox(-1), ValueError, "seed must be"),
        (lambda rng: philox(1.5), TypeError, "seed must be"),
        (lambda rng: philox(0, stream=2**64), ValueError, "stream must be"),
        (lambda rng: rng.random(-1), ValueError, "negative dimensions"),
        (lambda rng: rng.random(2.0), TypeError, "integer"),
        (lambda rng: rng.random((2**40, 2**40)), ValueError, "too big"),
        (lambda rng: rng.random(3, np.float16), TypeError, "float32 or float64"),
        (lambda rng: rng.normal(0, [1, -1]), ValueError, "scale < 0"),
        (lambda rng: rng.normal(1j), TypeError, "loc must be a real"),
        (lambda rng: rng.normal([1, 2], 1, 3), ValueError, "broadcast"),
        (lambda rng: rng.normal([1, 2], 1, 1), ValueError, "smaller than"),
        (lambda rng: rng.uniform(1, 0), ValueError, "high - low < 0"),
        (lambda rng: rng.uniform(0, np.inf), OverflowError, "not finite"),
        (lambda rng: rng.integers(0), ValueError, "low >= high"),
        (lambda rng: rng.integers(2, 1, endpoint=True), ValueError, "low > high"),
        (lambda rng: rng.integers(257, dtype="u1"), ValueError, "high is out of bounds"),
        (lambda rng: rng.integers(-1, 5, dtype="u8"), ValueError, "low is out of bounds"),
        (lambda rng: rng.integers(2.5), TypeError, "high must be an integer"),
        (lambda rng: rng.integers(5, dtype=float), TypeError, "integer dtype"),
        (lambda rng: rng.spawn(-1), ValueError, "negative"),
    ],
)
def test_bad_arguments_raise_and_draw_nothing(call, kind, message):
    rng = philox(0)
    with pytest.raises(kind, match=message):
        call(rng)
    assert repr(rng) == repr(philox(0))
