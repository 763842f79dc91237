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
