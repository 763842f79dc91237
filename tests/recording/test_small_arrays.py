"""The short cuts for small arrays must give all that NumPy gives."""

import operator
from itertools import product

import numpy as np
import pytest
from checks import assert_same

import fuse

pytestmark = pytest.mark.cpu
GRID = np.random.default_rng(0).normal(size=(24, 24))
GRID[3, :5] = 0, -0.0, np.inf, np.nan, 5e-324
OPERATORS = [operator.add, operator.sub, operator.mul, operator.truediv]
UPDATES = [operator.iadd, operator.isub, operator.imul, operator.itruediv]
PARTS = [
    lambda a: a[0],
    lambda a: a[3],
    lambda a: a[:, 1],
    lambda a: a[::-1, 2],
    lambda a: a[5, :1],
    lambda a: a[5, :0],
    lambda a: a[4, 5, ...],
    lambda a: a[6:7],
    lambda a: a[:, 7:8],
    lambda a: a[:3, :],
    lambda a: a[:3, :].T.T,
    lambda a: a[:, :3].T,
    lambda a: a,
    lambda a: a[0].astype("f4"),
    lambda a: a[0] > 0,
]
NUMBERS = [2.5, -0.0, 3, -(2**53) - 1, 2**70, True, np.float64(0.1), np.float32(0.1), 1j]


@pytest.fixture(autouse=True)
def defaults(kernels_for_everything):
    with fuse.options(min_kernel_size=32768):
        yield


def check(function):
    """The same values and layout as under NumPy, or the same error."""

    def outcome(xp):
        try:
            with np.errstate(all="ignore"):
                return function(xp, xp.array(GRID))
        except (ValueError, TypeError, IndexError, OverflowError) as error:
            return type(error)

    got, want = outcome(fuse), outcome(np)
    if isinstance(want, type):
        assert got is want
        return
    assert_same(got, want)
    assert got.strides == want.strides
    assert isinstance(got, fuse.Array) if type(want) is np.ndarray else type(got) is type(want)


@pytest.mark.parametrize("op", OPERATORS)
def test_arithmetic(op):
    for f, g in product(PARTS, PARTS):
        check(lambda xp, a, f=f, g=g: op(f(a), g(a)))
    for f, number in product(PARTS, NUMBERS):
        check(lambda xp, a, f=f, n=number: op(f(a), n))
        check(lambda xp, a, f=f, n=number: op(n, f(a)))


@pytest.mark.parametrize("op", UPDATES)
def test_updates_that_overlap_their_operands(op):
    def updated(a, target, value):
        op(target, value)
        return a

    for f, g in product(PARTS, PARTS):
        check(lambda xp, a, f=f, g=g: updated(a, f(a), g(a)))
    check(lambda xp, a: updated(a, a[0, 1:], a[0, :-1]))
    check(lambda xp, a: updated(a, xp.broadcast_to(a[0], (1, 24))[0], 2.0))


def test_squares_and_products():
    for f in PARTS:
        check(lambda xp, a, f=f: f(a) ** 2)
    for f, g in product(PARTS, PARTS):
        check(lambda xp, a, f=f, g=g: xp.outer(f(a), g(a)[..., :2] if g(a).ndim else g(a)))
        check(lambda xp, a, f=f, g=g: f(a) @ g(a))


@pytest.mark.parametrize(
    ("error", "x", "op", "y"),
    [
        ("divide", 1.0, operator.truediv, 0.0),
        ("invalid", np.inf, operator.sub, np.inf),
        ("over", 1e308, operator.mul, 10.0),
        ("under", 1e-308, operator.mul, 1e-10),
        ("over", 1e308, lambda a, b: fuse.outer(a, a), 0.0),
        ("divide", 1.0, operator.itruediv, 0.0),
    ],
)
def test_floating_point_errors_are_reported(error, x, op, y):
    with np.errstate(**{error: "raise"}), pytest.raises(FloatingPointError):
        op(fuse.array([1.0, 2.0, x]), y)
    with np.errstate(**{error: "warn"}), pytest.warns(RuntimeWarning):
        op(fuse.array([1.0, 2.0, x]), y)


def test_an_update_with_an_error_is_made_once():
    a = fuse.array([1.0, 1e308])
    with np.errstate(over="ignore"):
        a *= 10
    assert_same(a, [10.0, np.inf])


def test_single_elements():
    for key in [(1, 2), (-1, -24), (24, 0), (0, -25), (2**70, 0), (1, True), 1, (1, 2, 3), ()]:
        for dtype in "f8", "f2", "c8", "i1", "?":
            check(lambda xp, a, key=key, dtype=dtype: a.astype(dtype).T[::-1][key])


def test_lists_of_floats():
    for items in [[1.5, np.float64(2)], [1.5, 2], [np.float32(1)], [], [[1.0]], [0.5] * 513]:
        check(lambda xp, a, items=items: xp.array(items))
        check(lambda xp, a, items=items: xp.asarray(items, "f4"))


def test_rolls():
    for f, shift, axis in product(PARTS, [0, 1, -25, (1, 2)], [None, 0, -1, 2, (0, 1)]):
        check(lambda xp, a, f=f, shift=shift, axis=axis: xp.roll(f(a), shift, axis=axis))


LARGE = np.random.default_rng(1).random((200, 200))
ON_PARTS = [
    lambda xp, a: xp.sort(a[3]),
    lambda xp, a: xp.linalg.eigh(a[:3, :3]),
    lambda xp, a: xp.where(a[3] > 0.5),
    lambda xp, a: xp.tile(a[3, :4], 2),
    lambda xp, a: xp.split(a[3], 2)[1].fill(7),
    lambda xp, a: xp.trace(a) + xp.searchsorted(xp.sort(a, axis=None), 0.5),
    lambda xp, a: a[3].sort(),
    lambda xp, a: xp.add(a[3], a[4], out=a[3]).fill(2),
    lambda xp, a: xp.divmod(a[3], 0.1, out=(a[3], a[4])),
    lambda xp, a: xp.fill_diagonal(a, 9),
    lambda xp, a: xp.add.at(a[3], [1, 1], 5),
    lambda xp, a: xp.asarray(a[3], float).fill(4),
    lambda xp, a: xp.array(a[3]).fill(4),
    lambda xp, a: xp.ix_(a[3], a[4])[1].fill(5),
    lambda xp, a: xp.trim_zeros(a[3]).fill(5),
    lambda xp, a: xp.diag(a) * 2,
    lambda xp, a: xp.nanmax(a[:4, :4], 0, a[9, :4]).fill(1),
    lambda xp, a: xp.nansum(xp.floor(a[:4, :4]), 0, None, a[9, :4]).copy(),
    lambda xp, a: xp.add.at(a, (xp.arange(3), 1), 2),
    lambda xp, a: xp.multiply(a[3], 2, a[4]),
    lambda xp, a: a[3, :3].__iadd__([1, a[0, 0], 2.5]),
    lambda xp, a: a[range(3), range(3)] * (1, 2, 3),
    lambda xp, a: np.ones((2, 3)) @ a[:3, :3] + np.arange(3) * np.sqrt(a[0, :3]),
]


@pytest.mark.parametrize("call", ON_PARTS)
def test_numpys_calls_on_parts_of_a_large_array(call):
    def program(xp):
        a, results = xp.array(LARGE), []
        for read_before in (False, False, True, False):
            a[0, 0] += 1
            results += [a * 2] if read_before else []
            result = call(xp, a)
            results += [] if result is None else [result]
        return [*results, a]

    assert_same(program(fuse), program(np))


ON_PENDING = [
    lambda xp, a: xp.median(a),
    lambda xp, a: xp.fft.rfft(a.T),
    lambda xp, a: xp.put(a, [3, 9], 7),
    lambda xp, a: xp.fill_diagonal(a[1:], 9),
    lambda xp, a: xp.median(a, 0, overwrite_input=True),
    lambda xp, a: xp.real_if_close(a).fill(4),
    lambda xp, a: xp.r_[a[0], 1.5, a.ravel()],
]


@pytest.mark.parametrize("call", ON_PENDING)
def test_a_fallback_on_a_pending_array_changes_nothing_else(call):
    def program(xp):
        source = xp.array(LARGE)
        a = source + 1
        twin, earlier = a.copy(), a * 2
        result = call(xp, a)
        return [source, twin, earlier, a, *([] if result is None else [result])]

    assert_same(program(fuse), program(np))


@pytest.mark.parametrize(
    "keep",
    [
        lambda xp, row: xp.ma.asarray(row),
        lambda xp, row: xp.asmatrix(row),
        lambda xp, row: xp.ma.getdata(row),
        lambda xp, row: xp.frombuffer(row, "u1"),
    ],
)
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_write_through_what_numpy_kept_changes_no_earlier_value(keep):
    def program(xp):
        a = xp.array(LARGE)
        a[0, 5] = a[9, 9]
        xp.sort(a[3])
        kept = keep(xp, a[3])
        earlier = a * 2
        kept[...] = 0
        return earlier, a

    assert_same(program(fuse), program(np))


def test_a_numpy_array_that_a_function_hands_back_stays_numpys():
    given = LARGE.copy()
    assert fuse.real_if_close(a=given) is given


@pytest.mark.parametrize("part", [np.s_[:], np.s_[3]])
@pytest.mark.parametrize(
    "keep",
    [
        lambda xp, a: np.frombuffer(a),
        lambda xp, a: np.ndarray(a.size, buffer=a),
        lambda xp, a: xp.ndarray(a.size, buffer=a),
        lambda xp, a: xp.array([a.ravel(), a.ravel()[1:]], dtype=object)[0],
        lambda xp, a: xp.asarray((a.ravel(), [1]), object)[0],
        lambda xp, a: xp.array([(1, a.ravel())], dtype="i8,O")[0][1],
    ],
)
def test_raw_bytes_and_ragged_lists_stay_views(keep, part):
    def program(xp):
        a = xp.array(LARGE) * 3
        kept = keep(xp, a[part])
        twin, earlier = a.copy(), a * 2
        kept[0] = 9
        later = a + 1
        a[:] = a * 5
        return twin, earlier, later, a[3, 0], kept[:3].copy(), a

    assert_same(program(fuse), program(np))


def test_rows_of_a_read_only_array_are_not_updated():
    table = fuse.zeros((10_000, 4))
    table.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        fuse.add.at(table, fuse.arange(10_000), fuse.ones((10_000, 4)))
    assert not table.any()


@pytest.mark.parametrize(
    "write", [lambda r: r.fill(0), lambda r: r.sort(), lambda r: fuse.put(r, 0, 1)]
)
def test_an_array_that_a_function_wrote_to_loses_its_formula(write):
    x = fuse.array([3.0, 1.0])
    doubled = x * 2
    assert str(fuse.to_sympy(doubled, x=x)) == "2*x"
    write(doubled)
    assert fuse.to_sympy(doubled, x=x).is_Symbol
