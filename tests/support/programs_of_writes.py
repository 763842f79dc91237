"""Random programs that build a few fields by writes to slices, and read them shifted.

python tests/support/programs_of_writes.py FIRST_SEED COUNT [MIN_KERNEL_SIZE]
"""

import random
import sys

import numpy as np


def run(xp, seed, steps):
    """The values are whole numbers, so that any order of summing gives the same bits."""
    choose = random.Random(seed)
    shape = [choose.choice([1, 2, 5, 14, 20, 41]) for _ in range(choose.randint(1, 3))]
    hosts = np.random.default_rng(seed).integers(-9, 9, (2, *shape))
    hosts = hosts.astype(choose.choice([np.int64, np.int32]))
    fields = [xp.asarray(hosts[0]), xp.asarray(hosts[1]) * 2, xp.zeros(shape, hosts.dtype)]
    if choose.random() < 0.3:
        fields = [each.T for each in fields]
        shape.reverse()
    kept = []

    def part(extents):
        """A slice of these extents, near an end. None stands for an integer."""
        key = []
        for extent, n in zip(extents, shape):
            room = n - (extent or 1)
            start = choose.choice([0, min(1, room), max(room - 1, 0), room])
            key.append(start if extent is None else slice(start, start + extent))
        return tuple(key)

    def value(extents):
        a, b = (choose.choice(fields)[part(extents)] for _ in range(2))
        kind = choose.randrange(8)
        if kind == 0 or not np.ndim(a):
            return choose.randint(-9, 9)
        if kind == 1:
            return a[::-1] - b
        if kind == 2:
            return a - b.max(axis=choose.randrange(b.ndim), keepdims=True)
        if kind == 3:
            return xp.roll(a, 1, 0) + b
        return [a, a[:1] + 1, (a * b + 1) % 11, a - b][kind - 4]

    for _ in range(steps):
        wide = [max(n - choose.randint(0, 3), 1) for n in shape]
        extents = [choose.choice([None, 1]) if choose.random() < 0.2 else n for n in wide]
        target, key, action = choose.choice(fields), part(extents), choose.random()
        if action < 0.4:
            target[key] = value(extents)
        elif action < 0.7:
            target[key] += value(extents)
        elif action < 0.8:
            target -= choose.choice(fields) + 1
        elif action < 0.9:
            kept.append(target[key] * 3)
        else:
            kept.append(np.array(choose.choice([target, target.sum(0), target.reshape(-1) + 1])))
    return [*kept, fields[0] + fields[2], *fields[: choose.randint(0, 3)]]


if __name__ == "__main__":
    from checks import assert_same

    import fuse

    first, count, size = [*map(int, sys.argv[1:]), 1][:3]
    fuse.set_options(min_kernel_size=size)
    for seed in range(first, first + count):
        print(seed, end="\r")
        assert_same(run(fuse, seed, 14), run(np, seed, 14))
    print(f"{count} programs agree with NumPy: {fuse.stats()}")
