"""The random programs of `programs`, as captured functions. For a long run:

python tests/support/captured_programs.py FIRST_SEED COUNT [MIN_KERNEL_SIZE]
"""

import sys
from functools import partial

import numpy as np
from checks import assert_same, counted
from programs import Program

import fuse


class Step(Program):
    """The steps that read no value, on arrays that are given."""

    def __call__(self, arrays, count):
        self.pairs = [(np.zeros_like(like), array) for like, array in zip(self.inputs(0), arrays)]
        # Two of the arguments may be views of one array.
        self.pairs.append((self.pairs[0][0][::-1], arrays[2]))
        actions = [self.arithmetic] * 5 + [self.view] * 4 + [self.assign, self.update] * 2
        actions += [self.constant, self.copy, self.select, self.drop, self.write_out, self.reduce]
        actions += [self.centre, self.scan, self.rearrange, self.clamp, self.fancy, self.flatten]
        actions += [self.element]
        with np.errstate(all="ignore"):
            for _ in range(count):
                self.rng.choice(actions)()
        return [got for _, got in self.pairs]

    def inputs(self, call):
        values = np.random.default_rng(call).integers(0, 50, (2, *self.shape))
        orders = "CF" if self.shape[0] % 2 else "CC"
        return [np.array(x, t, order=o) for x, t, o in zip(values, self.dtypes, orders)]

    def constant(self):
        host = self.data.integers(0, 50, self.shape).astype(self.rng.choice(self.dtypes))
        self.pairs.append((host.copy(), fuse.asarray(host)))

    def clamp(self):
        if (target := self.pick(writeable=True)) and target[0].ndim:
            for x in target:
                x[x > 20] = 5


def steps(seed, count, runs, *arrays):
    runs.append(seed)
    return Step(seed)(arrays, count)


def check(seed, count=16):
    """Results and arguments agree with a plain call's, in layout too, and only one call records."""
    recordings, outcomes = [], []
    plain = partial(steps, seed, count, [])
    captured = fuse.capture(lambda *arrays: steps(seed, count, recordings, *arrays))
    for call in range(3):
        outcome = []
        for function in (plain, captured):
            a, b = map(fuse.asarray, Step(seed).inputs(call))
            fuse.evaluate(a, b)
            with counted() as moved:
                outcome.append([*function(a, b, a[::-1]), a, b])
        assert not call or (len(recordings), moved.uploads, moved.waits) == (1, 0, 0)
        outcomes.append(outcome)
    for wants, gots in outcomes:  # last, since earlier results must stay valid
        fuse.evaluate(wants)
        assert_same(gots, wants)
        for want, got in zip(wants, gots):
            assert type(got) is type(want)
            assert [got.flags[f] for f in "CFW"] == [want.flags[f] for f in "CFW"] or not got.size


if __name__ == "__main__":
    first, count, *size = map(int, sys.argv[1:])
    fuse.set_options(min_kernel_size=size[0] if size else 0)
    for seed in range(first, first + count):
        try:
            check(seed)
        except Exception:
            print("seed", seed)
            raise
    print(f"{count} programs give the same results captured as plain: {fuse.stats()}")
