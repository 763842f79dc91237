import numpy as np
import pytest
from checks import assert_same, counted

import fuse

A = np.arange(5.0 * 7).reshape(5, 7) - 9
B = np.arange(3 * 7, dtype=np.int32).reshape(3, 7)

ONE_LAUNCH = {
    "concatenate": lambda xp, a, b: xp.concatenate([a * 2, b, a[:1], a[:0]]) + 1,
    "concatenate views": lambda xp, a, b: xp.hstack([a[1:4, ::-2], b.T[:3]]),
    "stack": lambda xp, a, b: xp.stack([a[:3] + 1, b, a[2:]], axis=-1) * 2,
    "roll": lambda xp, a, b: xp.roll(a, 1, 0) + xp.roll(a, (-9, 2), (1, 0)) - xp.roll(a, 3),
    "pad": lambda xp, a, b: xp.pad(a, ((1, 2), (3, 0)), constant_values=((1, 2), (3, 4))) + 1,
    "pad modes": lambda xp, a, b: sum(
        xp.pad(a, (2, 9), mode) * weight
        for weight, mode in enumerate(["edge", "wrap", "reflect", "symmetric"], 1)
    ),
    "tile": lambda xp, a, b: xp.tile(b, (2, 2, 3)) + 1,
    "repeat": lambda xp, a, b: xp.repeat(a, 3, axis=1) + 1,
    "repeat counts": lambda xp, a, b: xp.repeat(b, [2, 0, 1], axis=0),
    "diff": lambda xp, a, b: xp.diff(a * a, 2, axis=0),
    "outer": lambda xp, a, b: xp.outer(a[0], b) + 1,
    "meshgrid": lambda xp, a, b: xp.subtract(*xp.meshgrid(a[0], b[:, 0])),
    "triangles": lambda xp, a, b: xp.triu(a, 1) * 2 + xp.tril(a, -2),
    "take": lambda xp, a, b: xp.take(a, b - 9, mode="wrap") + xp.take(a, b),
    "take along": lambda xp, a, b: xp.take_along_axis(a, b % 5, axis=0),
}
OTHERS = {
    "many pieces": lambda xp, a, b: xp.concatenate([a + k for k in range(9)], axis=1),
    "flat": lambda xp, a, b: xp.append(a, b),
    "pattern": lambda xp, a, b: xp.tile(b[:2, :2], (16, 3)),
    "pixels": lambda xp, a, b: xp.repeat(b.T.reshape(21, 1) * b[0, :3], 2, axis=0),
    "columns": lambda xp, a, b: xp.column_stack([a[0], b.T]),
    "diff ends": lambda xp, a, b: xp.diff(b, prepend=0, append=b[:, :2]),
    "nonzero": lambda xp, a, b: (*xp.nonzero(a % 3), xp.argwhere(b > 30), xp.flatnonzero(b % 4)),
    "empty": lambda xp, a, b: (xp.tile(a, 0), xp.repeat(a, 0), xp.roll(a[:0], 2, 0)),
}


@pytest.mark.parametrize("name", ONE_LAUNCH | OTHERS)
def test_like_numpy(name):
    function = (ONE_LAUNCH | OTHERS)[name]
    a, b = fuse.asarray(A), fuse.asarray(B)
    with counted() as moved:
        assert_same(function(fuse, a, b), function(np, A, B))
    assert moved.fallbacks == 0
    if name in ONE_LAUNCH:
        assert moved.launches == 1


@pytest.mark.parametrize("name", ONE_LAUNCH)
def test_calls_that_ran_at_once_still_show_their_kernel(name):
    with fuse.options(device="cpu", min_kernel_size=16384):
        a, b = fuse.asarray(A), fuse.asarray(B)
        assert len(fuse.explain(ONE_LAUNCH[name](fuse, a, b)).kernels) == 1


@pytest.mark.parametrize("name", ONE_LAUNCH | OTHERS)
def test_copied_like_numpy(name):
    function = (ONE_LAUNCH | OTHERS)[name]
    with fuse.options(min_kernel_size=1000):
        assert_same(function(fuse, fuse.asarray(A), fuse.asarray(B)), function(np, A, B))


@pytest.mark.parametrize("least", [0, 1000])
def test_pad_modes(least):
    with fuse.options(min_kernel_size=least):
        for mode in ["constant", "edge", "wrap", "reflect", "symmetric"]:
            widths = ((4, 1), (2, 6))
            assert_same(fuse.pad(fuse.asarray(A) * 2, widths, mode), np.pad(A * 2, widths, mode))


GRID = np.random.default_rng(0).integers(0, 200, (32, 48), np.uint8)
STEPS = {
    "roll": lambda xp, u: u + xp.roll(xp.roll(u, 1, 0), -2, 1) - xp.roll(u, -1, 0),
    "pad": lambda xp, u: u + (p := xp.pad(u, 1, "wrap"))[2:, 1:-1] - p[1:-1, :-2],
    "join": lambda xp, u: u + (p := xp.vstack([u[-1:], u, u[:1]]))[2:] - p[:-2],
}


@pytest.mark.parametrize("name", STEPS)
def test_a_loop_of_joins_is_one_launch_a_step(name):
    step, want = STEPS[name], GRID
    with fuse.options(device="cpu", min_kernel_size=1000):
        got = fuse.asarray(GRID)
        for _ in range(3):
            want, got = step(np, want), step(fuse, got)
        fuse.evaluate(got)
        with counted() as moved:
            for _ in range(10):
                want, got = step(np, want), step(fuse, got)
            fuse.evaluate(got)
        assert moved.launches == 10 and moved.compiles <= 1
        assert_same(got, want)


def test_rolls_see_earlier_writes_and_no_later_ones():
    def program(xp):
        u = xp.array(GRID) + 1
        twin, results = u.copy(), []
        for step in range(3):
            results += [xp.roll(a, shift, (0, 1)) for a in (u, twin) for shift in (1, -1, 20)]
            u[0, 0] = twin[-1, -1] = step
            results += [xp.roll(u, 1, 1), xp.roll(twin, 1, 1), xp.pad(u, 2, "edge")]
            u[:, -1] += 1
            results[-1][2, 2] = results[-2][0, 0] = 7
        assert np.asarray(u).flags.c_contiguous and np.asarray(results[-3]).flags.c_contiguous
        return [u, twin, *results]

    with fuse.options(min_kernel_size=10_000):
        assert_same(program(fuse), program(np))


def test_appending_in_a_loop_compiles_nothing():
    with fuse.options(device="cpu", min_kernel_size=50), counted() as moved:
        log = fuse.zeros(0)
        for k in range(20):
            log = fuse.append(log, A[k % 5])
        assert_same(log, np.tile(A.ravel(), 4))
    assert moved.launches == 0


def test_a_stack_along_a_short_last_axis_selects_nothing():
    host = np.arange(5000, dtype=np.uint8)

    def pixels(xp):
        x = xp.asarray(host)
        return xp.concatenate([xp.stack([x, x * 2, x + 1], -1), x[:, None] // 3], -1)

    assert_same(pixels(fuse), pixels(np))
    assert_same(pixels(fuse)[:, 2:0:-1] + 1, pixels(np)[:, 2:0:-1] + 1)
    x = fuse.asarray(host)
    assert "where" not in fuse.source(fuse.stack([x, x * 2, x + 1], -1))


@pytest.mark.large
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_equal_pieces_are_computed_side_by_side(axis):
    host = np.random.default_rng(0).random((20, 30, 70), np.float32)

    def turned(xp, x):
        low, high = xp.split(x, 2, axis)
        return xp.concatenate([xp.exp(low) * 0 + high, high[::-1] * low], axis)

    def uses(xp):
        x = xp.asarray(host)
        joined = turned(xp, x)
        return joined * x + x[0], joined.max(axis), joined[1:, ::-2, 3:], joined.ravel()[5:]

    assert_same(uses(fuse), uses(np))
    x = fuse.asarray(host)
    for result in (turned(fuse, x), turned(fuse, x) * x + 1):
        (kernel,) = fuse.explain(result).kernels
        assert "where" not in kernel.code.source and "gather" not in kernel.code.source


@pytest.mark.cpu
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_a_stencil_on_a_stored_array_needs_no_gather_and_no_copy(dtype):
    host = np.tile(GRID, 2).astype(dtype)
    u = fuse.asarray(host)
    for step in STEPS.values():
        assert "gather" not in fuse.source(step(fuse, u))
        with counted() as moved:
            assert_same(step(fuse, u), step(np, host))
        assert moved.launches == 1
    with counted() as moved:
        pending = fuse.pad(u + 1, 1), fuse.roll(u + 1, 1, 0)
    assert moved.launches == 0
    assert_same(pending, (np.pad(host + 1, 1), np.roll(host + 1, 1, 0)))


def test_joins_under_reductions_windows_and_reshapes():
    def uses(xp):
        u = xp.array(GRID).astype(np.int32)
        rolled, padded = xp.roll(u[::-1, 3:], (5, -7), (0, 1)), xp.pad(u.T, (3, 1), "symmetric")
        windows = xp.lib.stride_tricks.sliding_window_view(padded, (3, 2))
        framed = xp.pad(u, ((1, 2), (3, 0)), constant_values=((1, 2), (3, 4)))
        return (
            rolled.sum(1),
            rolled.T[::-2] + 1,
            rolled.ravel()[3:] * 2,
            windows.max((2, 3)),
            windows[::2] + 1,
            framed[1:] - framed[:-1],
            xp.roll(framed, 2, 1) + framed,
        )

    assert_same(uses(fuse), uses(np))


@pytest.mark.large
def test_a_scan_of_a_join_of_rows():
    host = np.arange(200.0 * 100).reshape(200, 100) % 7

    def scans(xp):
        a = xp.asarray(host)
        return (
            xp.concatenate([a.cumsum(-1), a]).reshape(2, 200, 100).cumsum(-1),
            xp.stack([a - a.max(-1, keepdims=True), a]).cumsum(-1),
            (a.cumsum(-1) * xp.arange(2.0)[:, None, None]).cumsum(-1),
        )

    assert_same(scans(fuse), scans(np))


@pytest.mark.cpu
def test_a_join_of_several_pieces_keeps_the_values_of_shared_memory():
    host = np.zeros((30, 40))
    with fuse.options(min_kernel_size=1000):
        x = fuse.asarray(host, copy=False)
        joined = fuse.concatenate([x, x[:3], x[:9], x[:2]])
        host[:] = 7
        assert_same(joined, np.zeros((44, 40)))


def test_the_original_of_a_rolled_copy_stays_contiguous():
    with fuse.options(min_kernel_size=1000):
        original = fuse.asarray(GRID) + 1
        assert_same(fuse.roll(original.copy(), 1, 1), np.roll(GRID + 1, 1, 1))
        assert np.asarray(original).flags.c_contiguous
        assert_same(original, GRID + 1)


def test_results_are_separate_arrays():
    a = fuse.asarray(A)
    for result in (fuse.concatenate([a]), fuse.roll(a, 0), fuse.tile(a, 1), fuse.pad(a, 0)):
        result[0] = 99
    assert_same(a, A)


@pytest.mark.parametrize(
    "call",
    [
        lambda xp: xp.concatenate([]),
        lambda xp: xp.concatenate([A, B], axis=1),
        lambda xp: xp.concatenate([A, B], axis=2),
        lambda xp: xp.concatenate([A, B], dtype=np.int8),
        lambda xp: xp.stack([A, B]),
        lambda xp: xp.take(A, [35]),
        lambda xp: xp.pad(A, -1),
        lambda xp: xp.repeat(A, -1),
    ],
)
def test_errors_are_numpys(call):
    with pytest.raises(Exception) as want:
        call(np)
    with pytest.raises(want.type):
        call(fuse)
