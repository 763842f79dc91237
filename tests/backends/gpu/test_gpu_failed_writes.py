"""A GPU skips a write that fails a check, and one read raises. Run with --device cuda or rocm."""

from contextlib import suppress

import numpy as np
import pytest
from checks import assert_same, counted

import fuse

VALUES = np.arange(50.0)
GOOD = np.random.default_rng(0).permutation(50)
BAD = np.where(GOOD == 7, 50, GOOD)


@pytest.fixture(autouse=True)
def gpu(device):
    if device == "cpu":
        pytest.skip("needs --device cuda or --device rocm")


def stored(array):
    if type(array) is fuse.Array:
        fuse.evaluate(array)
    return array


def run(statement, xp, a, i):
    exec(statement, {"xp": xp, "a": a, "i": i, "x": xp.asarray(VALUES + 1), "stored": stored})


def raises_once(array, error=IndexError):
    with pytest.raises(error, match="a write, which was skipped"):
        np.asarray(array)
    return np.asarray(array)


WRITES = [
    ("f8", "a[i] = x"),
    ("f8", "a[i] = 5"),
    ("f8", "a[i] += x"),
    ("f8", "a.flat[i] = 5"),
    ("f8", "a[i % 50] = stored(x[i])"),
    ("f8", "a[:] = x[i]"),
    ("f8", "a[::-1] = stored(x[i]) + x[49 - i]"),
    ("f8", "a += x[i]"),
    ("f8", "a -= stored(x[i])"),
    ("f8", "a[1:] = a[i][1:]"),
    ("f8", "a[10:20] *= stored(x[i])[:10]"),
    ("f8", "a[3] = x[i].sum()"),
    ("f8", "a[x > 9] = x[i][9:]"),
    ("f8", "xp.add(x[i], 1, out=a, where=x > 9)"),
    ("f8", "xp.copyto(a, x[i])"),
    ("f8", "xp.add.at(a, i, x)"),
    ("f8", "xp.multiply.at(a, i, x)"),
    ("f8", "xp.maximum.at(a, 49 - i % 50, stored(x[i]))"),
    ("i2", "xp.add.at(a, i, 3)"),
    ("c16", "xp.add.at(a, i, 1j)"),
    ("c16", "a.imag[i] = x"),
    ("i8", "a **= (i < 50) * 2 - 1"),
]


@pytest.mark.parametrize(("dtype", "statement"), WRITES)
def test_a_failed_write_changes_nothing_and_a_good_one_still_works(dtype, statement):
    want = VALUES.astype(dtype)
    a, bad, good = map(fuse.asarray, (want, BAD, GOOD))
    with counted() as moved:
        run(statement, fuse, a, bad)
    assert moved.waits == ("x > 9]" in statement)  # the count of a mask
    assert_same(raises_once(a, ValueError if "**" in statement else IndexError), want)
    run(statement, fuse, a, good)
    run(statement, np, want, GOOD)
    assert_same(a, want)


@pytest.mark.parametrize("statement", ["a[i] = x", "a += x[i]", "a[1:] += stored(x[i])[1:]"])
def test_the_writes_around_failed_ones_are_kept(statement):
    a, want = fuse.asarray(VALUES), VALUES.copy()
    with counted() as moved:
        for step in range(150):
            index = BAD if step % 40 == 3 else np.roll(GOOD, step)
            for xp, array in ((np, want), (fuse, a)):
                with suppress(IndexError):
                    run(statement, xp, array, xp.asarray(index))
                array *= 0.5
                stored(array)
    assert moved.waits == 0
    assert_same(raises_once(a), want)


@pytest.mark.parametrize("read", [lambda a: float(a[3]), lambda a: a.__dlpack__(), str])
def test_any_read_raises_once(read):
    a = fuse.asarray(VALUES)
    a += a[fuse.asarray(BAD)]
    with pytest.raises(IndexError, match="out of bounds for axis 0 with size 50"):
        read(a)
    assert_same(a, VALUES)


def test_what_is_computed_from_the_array_raises_in_its_place():
    a, b, earlier = fuse.asarray(VALUES), fuse.zeros(50), fuse.asarray(VALUES)
    a += earlier[fuse.asarray(BAD)]
    b[1:] = a[1:]  # which is not skipped
    assert_same(earlier, VALUES)
    with pytest.raises(IndexError):
        float(a.sum())
    assert_same((a.sum(), a, b), (VALUES.sum(), VALUES, VALUES))


def test_each_write_of_a_failed_value_raises():
    value = stored(fuse.asarray(VALUES)[fuse.asarray(BAD)])
    for _ in range(2):  # the second time, the host knows of the failure
        a, b = fuse.asarray(VALUES), fuse.asarray(VALUES)
        a += value
        b += value
        assert_same((raises_once(a), raises_once(b)), (VALUES, VALUES))


@pytest.mark.parametrize("failing", [0, 150, None])
def test_a_write_at_the_end_of_a_long_chain_of_checks(failing):
    x, good, bad = map(fuse.asarray, (VALUES, GOOD, BAD))
    for step in range(200):
        x = stored(x[bad if step == failing else good])
    a = fuse.asarray(VALUES)
    a[0] = x.sum()
    if failing is None:
        assert float(a[0]) == VALUES.sum()
    else:
        assert_same(raises_once(a), VALUES)


@pytest.mark.parametrize("statement", ["a += 1", "a[i % 50] = x", "a[:9] = a[9:18]"])
def test_a_write_does_not_mend_a_failed_gather(statement):
    bad = fuse.asarray(BAD)
    a = fuse.asarray(VALUES)[bad]
    run(statement, fuse, a, bad)
    for _ in range(2):
        with pytest.raises(IndexError):
            np.asarray(a)


def assign(a, x, i):
    a[i] = x


def add_gathered(a, x, i):
    a += x[i]


def subtract_stored(a, x, i):
    a[1:] -= stored(x[i])[1:]


@pytest.mark.parametrize("function", [assign, add_gathered, subtract_stored])
def test_a_captured_function_skips_its_failed_writes(function):
    step = fuse.capture(function)
    a, x, want = fuse.asarray(VALUES), fuse.asarray(VALUES + 1), VALUES.copy()
    for index in (GOOD, BAD, GOOD):
        step(a, x, fuse.asarray(index))
        with suppress(IndexError):
            function(want, VALUES + 1, index)
    assert_same(raises_once(a), want)


@pytest.mark.filterwarnings("ignore:.*went from the GPU")
@pytest.mark.parametrize("statement", ["a.put(i, x)", "xp.put_along_axis(a, i, x, 0)"])
def test_the_other_ways_to_write_by_position(statement):
    a, want = fuse.asarray(VALUES), VALUES.copy()
    for xp, array in ((np, want), (fuse, a)):
        with pytest.raises(IndexError):
            run(statement, xp, array, xp.asarray(BAD))
            np.asarray(array)
    assert_same(a, want)  # NumPy's `put` keeps what it wrote before the bad index


@pytest.mark.parametrize(
    ("statement", "launches"),
    [
        ("a[i] = x", 4),
        ("a[i] = 5", 2),
        ("a += x[i]", 2),
        ("a[xp.arange(50)] = x", 2),
        ("b = xp.asarray([[1.0] * 50] * 50); b[xp.arange(50), i] -= 1", 3),
        ("g = stored(x[i]); a += g; a *= g; x -= g", 3),
        ("g = x[i]; g += 1; stored(g)", 1),
    ],
)
def test_launches(statement, launches):
    a, i = fuse.asarray(VALUES), fuse.asarray(GOOD)
    with counted() as moved:
        run(statement, fuse, a, i)
        stored(a)
    assert moved.launches == launches


@pytest.mark.parametrize("index", ["xp.arange(50) * 0", "xp.arange(50) // 2", "xp.arange(50) - 25"])
def test_the_last_value_wins_where_a_range_is_folded(index):
    a, want = fuse.asarray(VALUES[:25]), VALUES[:25].copy()
    for xp, array in ((np, want), (fuse, a)):
        run(f"a[{index}] = x", xp, array, None)
    assert_same(a, want)
