"""Random array programs, run step by step on NumPy and on fuse.

Every operation in them is exact, so the two must agree to the bit, and in their memory order. They
mix in the outside world: NumPy's arrays as operands and targets, live views, shared memory, fused
functions, caught errors and threads. For a long run:

    python tests/support/programs.py FIRST_SEED COUNT [MIN_KERNEL_SIZE [SHAPES]]

With SHAPES, each seed's steps run on that many shapes and sets of values, which mostly share their
kernels. Their sizes lie on both sides of the default `min_kernel_size`.
"""

import operator
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import product
from math import prod

import numpy as np
from checks import assert_same

import fuse

DTYPES = [np.int32, np.int64, np.uint8, np.int16, np.float32, np.float64]
EXTENTS = [1, 2, 3, 5, 8, 17, 33, 70]
MAX_SIZE = 40_000
BINARY = [operator.add, operator.sub, operator.mul]
IN_PLACE = [operator.iadd, operator.isub, operator.imul]


class Program:
    def __init__(self, seed, variant=0):
        self.rng = random.Random(seed)  # for the steps
        self.data = np.random.default_rng([seed, variant])  # for all that depends on the extents
        self.pairs = []  # (NumPy's array, fuse's)
        self.snapshots = []
        self.log = []
        self.dtypes = self.rng.sample(DTYPES, 2)
        self.shape = tuple(self.rng.choices(EXTENTS, k=self.rng.randint(1, 3)))
        if variant:
            most = round(MAX_SIZE ** (1 / len(self.shape)))
            extents = {n: int(self.data.integers(17, most)) if n > 8 else n for n in self.shape}
            self.shape = tuple(map(extents.get, self.shape))

    def run(self, steps=24):
        actions = [self.arithmetic] * 5 + [self.view] * 4 + [self.assign, self.update] * 2
        actions += [self.create, self.copy, self.select, self.read, self.drop, self.write_out]
        actions += [self.reduce, self.reduce, self.centre, self.scan, self.rearrange]
        actions += [self.masked, self.fancy, self.flatten, self.caught, self.element]
        if not on_gpu():
            actions += [self.expose, self.expose, self.scribble, self.decorated, self.threaded]
        self.create()
        self.create()
        try:
            with np.errstate(all="ignore"):
                for _ in range(steps):
                    self.rng.choice(actions)()
                fuse.evaluate([got for _, got in self.pairs if isinstance(got, fuse.Array)])
                for want, got in self.pairs + self.snapshots:
                    assert_same(got, want)
        except Exception as error:
            error.add_note("\n".join(self.log))
            raise

    def note(self, *words):
        self.log.append(" ".join(map(str, words)))

    def pick(self, shape=None, writeable=False):
        """An array; with a shape, one that broadcasts to it, or None."""
        fitting = [
            (number, pair)
            for number, pair in enumerate(self.pairs)
            if (shape is None or broadcasts(pair[0].shape, shape))
            and (not writeable or (isinstance(pair[0], np.ndarray) and pair[0].flags.writeable))
        ]
        if not fitting:
            return None
        number, pair = self.rng.choice(fitting)
        self.note(f"  with #{number}", pair[0].shape, pair[0].dtype)
        return pair

    def partner(self, want):
        """An operand that broadcasts to `want`: an array, part of one, or a number."""
        source = self.rng.choice(self.pairs)
        shape = source[0].shape
        roomy = len(shape) == want.ndim and all(a >= b for a, b in zip(shape, want.shape))
        if roomy and shape and self.rng.random() < 0.5:
            starts = [int(self.data.integers(a - b + 1)) for a, b in zip(shape, want.shape)]
            key = tuple(slice(start, start + n) for start, n in zip(starts, want.shape))
            self.note("  with", key, "of", shape)
            return source[0][key], source[1][key]
        number = self.rng.randint(1, 9)
        return (self.rng.random() < 0.8 and self.pick(want.shape)) or (number, number)

    def keep(self, function, *pairs):
        want, got = (function(xp, *args) for xp, *args in zip((np, fuse), *pairs))
        for flag in "CF" if want.size else "":
            assert got.flags[flag] == want.flags[flag], (got.strides, want.strides)
        self.pairs.append((want, got))

    def create(self):
        shape = tuple(1 if self.rng.random() < 0.15 else n for n in self.shape)
        dtype, kind = self.rng.choice(self.dtypes), self.rng.random()
        self.note("create", shape, dtype, kind)
        host = self.data.integers(0, 50, shape).astype(dtype)
        order = "F" if self.rng.random() < 0.25 else "C"
        host = np.asarray(host, order=order)
        if kind < 0.15:
            self.keep(lambda xp: xp.full(shape, 3, dtype, order))
        elif kind < 0.3:
            self.keep(lambda xp: xp.arange(prod(shape)).reshape(shape).astype(dtype))
        elif kind < 0.85 or on_gpu():
            self.pairs.append((host.copy("K"), fuse.asarray(host)))
        else:  # the same memory under two names
            want = host.copy("K")
            self.pairs += [(want, fuse.asarray(host, copy=False)), (want, host)]

    def arithmetic(self):
        op, a = self.rng.choice(BINARY), self.pick()
        self.note(op.__name__)
        self.keep(lambda xp, x, y: op(x, y), a, self.partner(a[0]))

    def select(self):
        a = self.pick()
        self.note("where")
        self.keep(lambda xp, x, y, z: xp.where(x > y, x, z), a, *map(self.partner, [a[0]] * 2))

    def copy(self):
        dtype = self.rng.choice([None, np.float64])
        self.note("copy", dtype)
        self.keep(lambda xp, x: x.astype(dtype) if dtype else x.copy(), self.pick())

    def key(self, shape):
        items = []
        for extent in shape[: self.rng.randint(0, len(shape))]:
            kind = self.rng.random()
            if kind < 0.2 and extent:
                items.append(int(self.data.integers(-extent, extent)))
            else:
                ends = [self.rng.choice([None, None, 1, -1, extent // 2]) for _ in range(2)]
                items.append(slice(*ends, self.rng.choice([None, None, None, 2, -1, -3])))
            items += [None] * (kind > 0.95)
        return tuple(items)

    def view(self):
        a, kind = self.pick(), self.rng.random()
        shape = a[0].shape
        if not shape:
            return
        if kind < 0.5:
            key = self.key(shape)
            self.note("index", key)
            self.keep(lambda xp, x: x[key], a)
        elif kind < 0.7:
            axes = self.rng.sample(range(len(shape)), len(shape))
            self.note("transpose", axes)
            self.keep(lambda xp, x: x.transpose(axes), a)
        elif kind < 0.9:
            new = self.rng.choice([(prod(shape),), shape[::-1], (shape[0], prod(shape[1:]))])
            self.note("reshape", new)
            self.keep(lambda xp, x: x.reshape(new), a)
        else:
            self.note("broadcast")
            self.keep(lambda xp, x: xp.broadcast_to(x, (2, *shape)), a)

    def assign(self):
        if target := self.pick(writeable=True):
            key = self.key(target[0].shape)
            value = self.partner(target[0][key])
            if np.result_type(value[0]).kind == "f" and target[0].dtype.kind != "f":
                return  # a float out of range has no specified integer
            if np.isscalar(value[0]) and not 0 <= value[0] < 128:
                return  # NumPy refuses a scalar that does not fit
            self.note("assign", key)
            # NumPy copies an overlapping value first, except along a single axis.
            copied = np.ndim(value[0]) and target[0][key].squeeze().ndim == 1
            for array, operand in zip(target, value):
                array[key] = operand.copy() if copied else operand

    def update(self):
        if target := self.pick(writeable=True):
            key, op = (*self.key(target[0].shape), ...), self.rng.choice(IN_PLACE)
            value = self.partner(target[0][key])
            if np.can_cast(np.result_type(target[0], value[0]), target[0].dtype, "same_kind"):
                self.note(op.__name__, key)
                for array, operand in zip(target, value):
                    array[key] = op(array[key], operand)

    def write_out(self):
        if target := self.pick(writeable=True):
            other = self.partner(target[0])
            if np.result_type(target[0], other[0]) == target[0].dtype:
                self.note("out")
                for xp, out, operand in zip((np, fuse), target, other):
                    xp.subtract(operand, out * 2, out=out)

    def axis(self, ndim):
        axes = tuple(axis for axis in range(ndim) if self.rng.random() < 0.5)
        return self.rng.choice([None, axes, self.rng.randrange(ndim) if ndim else None])

    def reduce(self):
        a = self.pick()
        name = self.rng.choice(["sum", "max", "min", "argmax", "argmin", "any"])
        options = {"axis": self.axis(a[0].ndim), "keepdims": self.rng.random() < 0.5}
        if name.startswith("arg") and isinstance(options["axis"], tuple):
            options["axis"] = None
        self.note(name, options)
        if a[0].size:
            self.keep(lambda xp, x: getattr(xp, name)(exact(xp, x), **options) + 0, a)

    def centre(self):
        a = self.pick()
        axis = self.axis(a[0].ndim)
        self.note("centre", axis)
        self.keep(lambda xp, x: x - xp.sum(exact(xp, x), axis=axis, keepdims=True), a)

    def scan(self):
        a = self.pick()
        axis = self.rng.choice([None, *range(a[0].ndim)])
        self.note("cumsum", axis)
        self.keep(lambda xp, x: xp.cumsum(exact(xp, x), axis=axis), a)

    def rearrange(self):
        a = self.pick()
        if not (a[0].ndim and 0 < a[0].size <= MAX_SIZE):
            return
        axis, shift = self.rng.randrange(a[0].ndim), self.rng.choice([1, -1, 2, 9])
        mode = self.rng.choice(["constant", "edge", "wrap", "reflect"])
        choices = [
            lambda xp, x: xp.roll(x, shift, axis),
            lambda xp, x: xp.pad(x, 1, mode)[(slice(2, None),) * x.ndim],
            lambda xp, x: xp.concatenate([x, x + 1], axis),
            lambda xp, x: xp.stack([x, x * 2, x + 1], -1),
            lambda xp, x: xp.repeat(x, 2, axis),
        ]
        kind = self.rng.randrange(len(choices))
        self.note("rearrange", kind, axis, shift, mode)
        self.keep(choices[kind], a)

    def masked(self):
        if not (target := self.pick(writeable=True)) or not target[0].ndim:
            return
        kind, limit = self.rng.randrange(4), self.rng.randint(0, 40)
        self.note("masked", kind, limit)
        if kind == 0:
            return self.keep(lambda xp, x: x[x > limit], target)
        for x in target:
            mask = x > limit
            x[mask] = 5 if kind == 1 else x[mask] * 2 + 1 if kind == 2 else x[mask][::-1]

    def fancy(self):
        a = self.pick()
        if not (a[0].ndim and a[0].size):
            return
        axis, writes = self.rng.randrange(a[0].ndim), self.rng.random() < 0.4
        extent, count = a[0].shape[axis], self.rng.choice([1, 4, 40])
        host = self.data.integers(-extent, extent, count)
        keys = [(slice(None),) * axis + (i,) for i in (host, fuse.asarray(host) + 0)]
        keys[1] = keys[self.rng.random() < 0.6]
        self.note("fancy", axis, count, writes)
        if not writes:
            self.keep(lambda xp, x, key: x[key], a, keys)
        elif a[0].flags.writeable:
            for x, key in zip(a, keys):
                x[key] += 3

    def flatten(self):
        order = self.rng.choice("CFAK")
        self.note("ravel", order)
        self.keep(lambda xp, x: xp.ravel(x, order), self.pick())

    def element(self):
        if (target := self.pick(writeable=True)) and target[0].size:
            first, second = (tuple(map(int, self.data.integers(target[0].shape))) for _ in "ab")
            self.note("element", first, second)
            for x in target:
                x[first] = x[second]

    def caught(self):
        """An error leaves its target as it was."""
        if not (target := self.pick(writeable=True)) or target[0].ndim != 1:
            return
        kind = self.rng.randrange(3)
        self.note("caught", kind)
        for xp, x in zip((np, fuse), target):
            with suppress(IndexError, ValueError):
                if kind == 0:
                    x[...] = x[xp.arange(len(x)) + 1]
                elif kind == 1:
                    x += xp.ones(len(x) + 2, x.dtype)
                else:
                    x[xp.asarray([0, len(x)])] = 1
                if getattr(x, "device", "cpu") != "cpu":
                    np.array(x)  # a GPU reports a bad index when the array is read

    def expose(self):
        want, got = self.pick()
        self.note("expose")
        if isinstance(want, np.ndarray):
            self.pairs.append((want, np.asarray(got)))

    def scribble(self):
        """A write by NumPy, which fuse does not hear of."""
        if (target := self.pick(writeable=True)) and target[0].size and target[0].ndim:
            self.note("scribble")
            for x in target:
                np.add.at(np.asarray(x), [0, -1, 0], x.dtype.type(1))

    def decorated(self):
        if not (target := self.pick(writeable=True)) or not target[0].ndim:
            return
        other, through_global = self.partner(target[0]), self.rng.random() < 0.3
        self.note("fused", through_global)

        def call(xp, x, y):
            outside = np.asarray(x) if through_global else np.zeros(1)

            def step(u, v):
                twice = u * 2  # named, or NumPy would reuse its memory, and so its order
                before = twice - v
                u[::2] += 1
                outside[...] += 1
                return before + u

            return (fuse.fused(step) if xp is fuse else step)(np.asarray(x), y)

        self.keep(call, target, other)

    def threaded(self):
        """Threads write to their own parts of one array."""
        if not (target := self.pick(writeable=True)) or not target[0].ndim:
            return
        by_mask = self.rng.random() < 0.5
        self.note("threads", by_mask)

        def work(xp, x, k):
            x[xp.arange(len(x)) % 3 == k if by_mask else slice(k, None, 3)] += k + 1

        for xp, x in zip((np, fuse), target):
            with ThreadPoolExecutor(3) as pool:
                list(pool.map(work, [xp] * 3, [x] * 3, range(3)))

    def read(self):
        want, got = self.pick()
        self.note("read")
        assert_same(got, want)
        if self.rng.random() < 0.5:
            self.snapshots.append((np.array(want), np.array(got)))

    def drop(self):
        if len(self.pairs) > 2:
            number = self.rng.randrange(len(self.pairs))
            self.note("drop", number)
            del self.pairs[number]


def exact(xp, x):
    """Integers, whose sums do not depend on their order."""
    return x if x.dtype.kind != "f" else xp.where(abs(x) < 2**20, x, 0).astype(np.int32)


def broadcasts(shape, target):
    pairs = zip(shape[::-1], target[::-1])
    return len(shape) <= len(target) and all(a in (1, b) for a, b in pairs)


def on_gpu():
    return fuse.zeros(()).device != "cpu"


if __name__ == "__main__":
    first, count, *options = map(int, sys.argv[1:])
    size, shapes = options + [0, 1][len(options) :]
    fuse.set_options(min_kernel_size=size)
    for seed, variant in product(range(first, first + count), range(shapes)):
        try:
            Program(seed, variant).run()
        except Exception:
            print("seed", seed, "variant", variant)
            raise
    print(f"{count * shapes} programs agree with NumPy: {fuse.stats()}")
