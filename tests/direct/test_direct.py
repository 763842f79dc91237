"""Calls through NumPy's C API give NumPy's bits, layouts, warnings and errors."""

import gc
import operator
import os
import random
import sys
import warnings

import numpy as np
import pytest

import fuse

pytestmark = pytest.mark.cpu
ROUNDS = int(os.environ.get("FUSE_DIRECT_ROUNDS", 4000))
DTYPES = "dddddfflll??bBhHiILFDeq"
SHAPES = [(), (1,), (3,), (3,), (9,), (9,), (1, 9), (4, 1), (4, 9), (4, 9), (20, 3), (2, 4, 9)]
SHAPES += [(0,), (0, 3), (1, 1), (300,), (2, 1, 1), (9, 9), (3, 3)]
NUMBERS = [
    0,
    1,
    2,
    -1,
    3,
    200,
    -200,
    2**31,
    2**60 + 2**36 + 1,
    2**63,
    2**70,
    True,
    False,
    1j,
    2 - 0.5j,
]
NUMBERS += [0.0, -0.0, 0.5, 2.0, 0.1, -2.5, 1e30, 1e300, 1e-320, np.inf, np.nan]
NUMBERS += [np.dtype(code).type(3) for code in "?bBiILlfdFDe"] + [np.float64(0.1), np.int64(-2)]
if np.lib.NumpyVersion(np.__version__) < "2.3.0":  # 2.1 itself crashes at `int8_view == 200`
    NUMBERS = [number for number in NUMBERS if type(number) is not int or 0 <= number < 128]
OPERATORS = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift".split()
UFUNCS = [name for name, value in vars(np).items() if isinstance(value, np.ufunc)]
UFUNCS = [name for name in UFUNCS if getattr(np, name).signature is None and name != "isnat"]


@pytest.fixture(autouse=True)
def defaults(kernels_for_everything):
    with fuse.options(min_kernel_size=32768):
        yield


class Maker:
    """Gives the same operands for one seed, whichever library they are for."""

    def __init__(self, xp, seed):
        self.xp, self.pick = xp, random.Random(seed).choice
        self.rng, self.made = np.random.default_rng(seed), []

    def array(self, shape=None, dtype=None):
        shape = self.pick(SHAPES) if shape is None else shape
        layout = self.pick(["C"] * 5 + ["F", "strided", "backwards", "part"]) if shape else "C"
        room = [2 * n + 1 for n in shape] if layout in ("strided", "part") else shape
        values = self.rng.normal(size=room) * self.pick([1, 1, 5, 100])
        dtype = np.dtype(dtype or self.pick(DTYPES))
        if dtype.kind in "fc" and values.size and self.pick([0, 0, 1]):
            values = np.array(values)
            values.flat[self.rng.integers(values.size, size=3)] = [
                self.pick([0.0, -0.0, np.inf, -np.inf, np.nan, 1e308, 1e-320]) for _ in range(3)
            ]
        with np.errstate(all="ignore"):
            values = values + 1j * self.rng.normal(size=room) if dtype.kind == "c" else values
            values = values > 0 if dtype.kind == "b" else values
            host = np.asarray(np.asarray(values, int if dtype.kind in "iu" else None), order="C")
            whole = self.xp.array(host.astype(dtype), order="F" if layout == "F" else "C")
        self.made.append(whole)
        if layout == "strided":
            return whole[(slice(1, None, 2),) * len(shape)]
        if layout == "part":
            return whole[tuple([slice(1, n + 1) for n in shape])]
        return whole[..., ::-1] if layout == "backwards" else whole

    def operand(self, like):
        choice = self.pick(["number", "number", *["alike"] * 4, "row", "row", "any", "any", "list"])
        if choice == "list":
            row = [self.pick(NUMBERS) for _ in range(like.shape[-1] if like.ndim else 2)]
            return self.pick([row, tuple(row), [row], range(len(row)), [row, 1], np.array(row)])
        if choice == "number":
            return self.pick(NUMBERS)
        shape = {"alike": like.shape, "row": like.shape[-1:], "any": None}[choice]
        return self.array(shape, self.pick([like.dtype, like.dtype, None]))

    def key(self):
        items = [0, 1, -1, 2, 8, 9, -10, np.int64(2), np.uint8(1), True, None, ..., 2**70]
        items += [np.s_[:]] * 4 + [np.s_[1:], np.s_[:-1], np.s_[::-2], np.s_[2:2], np.s_[::0]]
        items += [np.s_[np.int64(1) : np.int64(3)], np.s_[-99:99], np.s_[1.0:], np.s_[:: 2**62]]
        key = tuple([self.pick(items) for _ in range(self.pick([0, 1, 1, 1, 2, 2, 3]))])
        return key[0] if len(key) == 1 and self.pick([0, 1]) else key


def described(value):
    if not isinstance(value, np.ndarray | np.generic):
        return tuple(map(described, value)) if isinstance(value, tuple) else value
    host = np.asarray(value)
    if host.dtype == object:
        return repr(host)
    parts = np.array([host.real, host.imag])
    if parts.dtype.kind == "f":
        parts[np.isnan(parts)] = np.nan  # whose sign and payload mean nothing
    strides = [s for s, n in zip(host.strides, host.shape) if n > 1 and host.size]
    return isinstance(value, np.generic), host.dtype, host.shape, strides, parts.tobytes()


def outcome(xp, seed, prepare):
    maker = Maker(xp, seed)
    function, *args = prepare(maker, xp)
    with warnings.catch_warnings(record=True) as caught, np.errstate(under="warn"):
        warnings.simplefilter("always")
        try:
            result = described(function(*args))
        except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError) as error:
            result = type(error)
            if function is operator.ipow:  # which may have written anything by then
                maker.made.clear()
    # What went wrong, but not in which step of a statistic.
    said = {str(each.message).partition(" in ")[0] for each in caught}
    return result, said, [described(each) for each in maker.made]


def operators(maker, xp):
    a, names = maker.array(), [*OPERATORS, "lt", "ge", "eq", "ne"]
    b = maker.operand(a)
    return getattr(operator, maker.pick(names)), *maker.pick([(a, b), (b, a)])


def updates(maker, xp):
    a = maker.array()
    b = maker.pick([a, a[::-1] if a.ndim else a, a.T, *[maker.operand(a)] * 6])
    return getattr(operator, "i" + maker.pick(OPERATORS[:4] + OPERATORS).rstrip("_")), a, b


def ufuncs(maker, xp):
    a, ufunc = maker.array(), getattr(xp, maker.pick(UFUNCS))
    b, number = maker.operand(a), maker.pick(NUMBERS)
    return ufunc, *maker.pick([(a, b), (a, b), (b, a), (number, b)])[: ufunc.nin]


def outputs(maker, xp):
    a, ufunc = maker.array(), getattr(xp, maker.pick([*UFUNCS, *["add", "sqrt", "less"] * 20]))
    b = maker.pick([maker.pick(NUMBERS), maker.array(a.shape), maker.array(a.shape[-1:], a.dtype)])
    out = maker.pick([a, a[::-1] if a.ndim else a, *[maker.array(a.shape, a.dtype)] * 3])
    args = maker.pick([(a, b), (b, a)])[: ufunc.nin]
    if ufunc.__name__ == "power":  # which may write anything before it raises
        return (abs, a)
    return maker.pick([(lambda: ufunc(*args, out=out),), (ufunc, *args, out)])


def scatters(maker, xp):
    dtype, shape = maker.pick("ddffl"), maker.pick([(5, 3), (5, 20), (5, 2, 3), (5,)])
    table, where = maker.array(shape, dtype), maker.pick([(7,), (2, 4), (0,), (300,)])
    index = xp.array(maker.rng.integers(-5, maker.pick([5, 5, 5, 6]), where))
    values = maker.array(maker.pick([where + shape[1:]] * 3 + [shape[1:]]), dtype)
    return maker.pick([xp.add, xp.subtract]).at, table, index, values


def reading(maker, xp):
    a = maker.array()
    rows = maker.pick([maker.array(a.shape[:1], "?"), maker.array(None, maker.pick("lbi")) % 5 - 1])
    return operator.getitem, a, maker.pick([*[maker.key()] * 4, maker.array(a.shape, "?"), rows])


def writing(maker, xp):
    a, key = maker.array(), maker.key()
    try:
        part = np.empty(a.shape, a.dtype)[key]
    except (IndexError, TypeError, ValueError):
        part = a
    own = a[::-1][key] if part is not a and a.ndim else a
    if maker.pick([0, 0, 0, 1]):
        masks = [maker.array(a.shape, "?")] * 3 + [maker.array(None, "?")]
        # NumPy 2.1 writes out of bounds if an array of integers is its own index.
        mask = maker.pick([*masks, masks[0] if a.dtype.kind in "iu" else a])
        return operator.setitem, a, mask, maker.pick(NUMBERS)
    return operator.setitem, a, key, maker.pick([*[maker.operand(part)] * 4, own])


def products(maker, xp):
    m, n, k = (maker.pick([1, 2, 3, 9, 40]) for _ in range(3))
    dtype = maker.pick(DTYPES)
    a = maker.array(maker.pick([(n,), (m, n)]), dtype)
    b = maker.array(maker.pick([(n,), (n, k), (k,)]), maker.pick([dtype] * 5 + [None]))
    functions = [operator.matmul] * 3 + [xp.dot, xp.vdot, xp.ndarray.dot]
    return maker.pick(functions), a, maker.pick([b, b, a.T])


def reductions(maker, xp):
    shape = maker.pick([*SHAPES, *SHAPES, (10_000,), (3, 9000), (9000, 3), (50, 7), (50, 8)])
    a = maker.array(shape)
    name = maker.pick("sum sum prod max min any all mean var std norm argmax cumsum".split())
    function = xp.linalg.norm if name == "norm" else getattr(maker.pick([xp, xp.ndarray]), name)
    axis = maker.pick([None, 0, 1, -1, 2])
    named = maker.pick([{}, {"axis": axis}, {"axis": axis, "keepdims": True}, {"keepdims": True}])
    args = maker.pick([(), (), (axis,)]) if "axis" not in named else ()
    return (lambda: function(a, *args, **named),)


def others(maker, xp):
    a = maker.array()
    b, c, shape = maker.operand(a), maker.operand(a), maker.pick([*SHAPES, 3, 0, -1, 2.0])
    mask, vector = maker.array(a.shape, "?"), maker.array((3,), "d")
    calls = [(xp.where, mask, b, c), (xp.where, mask, a, b), (xp.clip, a, b, c), (xp.diff, a)]
    calls += [(xp.zeros, shape), (xp.ones, shape), (xp.zeros_like, a), (xp.ones_like, a)]
    calls += [(a.copy,), (xp.cross, vector, maker.array((3,))), (xp.array, [0.5, b, c])]
    calls += [(xp.clip, a, maker.pick(NUMBERS), maker.pick(NUMBERS)), (len, a)]
    calls += [(xp.clip, *[maker.pick(NUMBERS) for _ in range(3)])]
    calls += [(xp.outer, maker.array((9,)), maker.array(maker.pick([(1,), (3,), (4, 9)])))]
    calls += [(a.ravel,), (a.flatten,), (a.reshape, maker.pick([-1, (-1, 1), (3, -1), 9]))]
    calls += [(getattr, a, maker.pick(["real", "imag"])), (a.conj,), (xp.size, a), (xp.diag, a)]
    calls += [(xp.ix_, vector, mask), (lambda: tuple(xp.array_split(a, 2)),)]
    calls += [(a.astype, maker.pick([int, float, bool, np.float32, "u1"]))]
    return maker.pick(calls)


def creation(maker, xp):
    shape, dtype = maker.pick([*SHAPES, 3, 0]), maker.pick([int, bool, np.float32, "u1", ">f8"])
    rows = [[maker.pick([0.5, 1, np.float64(2), maker.pick(NUMBERS)]) for _ in "ab"] for _ in "ab"]
    calls = [(maker.pick([xp.zeros, xp.ones]), shape, dtype), (xp.eye, maker.pick([0, 1, 3]))]
    calls += [(lambda: xp.ones(shape, dtype=dtype),), (xp.full, shape, maker.pick(NUMBERS))]
    calls += [(xp.array, maker.pick([rows, rows[0], [rows[0], [1.0]], [rows[0], 1.0], [[]], []]))]
    return maker.pick(calls)


def joins(maker, xp):
    a, shift, axis = maker.array(), maker.pick([0, 1, -1, 2, 7, 2**70]), maker.pick([0, 1, -1, 2])
    shape, dtype = maker.pick([(3,), (9,), (1,), (0,), a.shape]), maker.pick(DTYPES)
    pieces = [maker.array(shape, dtype) for _ in range(maker.pick([0, 1, 2, 3]))]
    pieces += maker.pick([[], [], [], [a]])
    calls = [(xp.roll, a, shift), (xp.roll, a, shift, axis), (lambda: xp.stack(pieces, axis=axis),)]
    calls += [(maker.pick([xp.stack, xp.hstack, xp.vstack, xp.column_stack]), pieces)] * 2
    return maker.pick(calls)


def matrices(maker, xp):
    size, dtype = maker.pick([1, 2, 3, 9]), maker.pick("ddddfl")
    a, b = maker.array((size, size), dtype), maker.array((maker.pick([size, size, 3]),), dtype)
    if maker.pick([0, 0, 0, 1]):
        a[0] = 0
    x, y = (maker.array(maker.pick([(3,), (1, 3), (5, 3), (4, 3)]), dtype) for _ in "xy")
    return maker.pick([(xp.linalg.inv, a), (xp.linalg.solve, a, b), (xp.cross, x, y)])


KINDS = [operators, updates, ufuncs, reading, writing, products, reductions, others]
KINDS += [creation, joins, matrices, outputs, scatters]


@pytest.mark.parametrize("prepare", KINDS)
def test_random_calls(prepare):
    for seed in range(ROUNDS):
        assert outcome(fuse, seed, prepare) == outcome(np, seed, prepare), seed


def test_errors_that_are_watched_raise_and_earlier_ones_do_not():
    a = fuse.array([1.0, 0.0])
    with np.errstate(all="raise"):
        assert 1e308 * float(a[0] * 10) == np.inf  # which leaves the processor's flag set
        assert (a + 1).tolist() == [2, 1]
        with pytest.raises(FloatingPointError, match="divide by zero encountered in divide"):
            1 / a
        with pytest.raises(FloatingPointError, match="invalid value encountered in divide"):
            a /= a


def test_a_read_only_array_is_not_written():
    a = fuse.zeros(3)
    a.flags.writeable = False
    for write in (lambda: a.__setitem__(0, 1.0), lambda: a.__iadd__(1.0), lambda: a[1:].fill(1)):
        with pytest.raises(ValueError, match="read-only"):
            write()
    assert not a.any()


def test_calls_keep_no_references():
    a, dtype = fuse.ones((4, 3)), np.dtype(float)

    def counts():
        for _ in range(1000):
            a[1] = fuse.where(a > 0, a[:, :1] * 2, a.sum()).mean(0) @ a[:3] / 9 + a[0, 0] * 0
        gc.collect()
        return np.array([sys.getrefcount(dtype), sys.getrefcount(fuse.Array)])

    assert abs(counts() - counts()).max() < 100
