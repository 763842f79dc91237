"""A graph that differs from an earlier one only in its sizes is not planned again."""

from unittest import mock

import numpy as np
import pytest
from checks import assert_same

import fuse
from fuse.compiler import planner


def update(xp, a, k):
    a[k + 1 :, k + 1 :] -= xp.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


STEPS = {
    "elementwise": lambda xp, a, k: a[k:, 3:] * 2 + a[k:, :1],
    "views of a pending value": lambda xp, a, k: (b := a[k:] + 1)[1:] - b[:-1],
    "rows": lambda xp, a, k: (a[k:] - a[k:].max(1, keepdims=True)).argmin(0),
    "mean": lambda xp, a, k: (a[:, k:] * 3).mean(1),
    "short rows": lambda xp, a, k: (a.reshape(-1, 3)[k:] ** 2).sum(1),
    "scan": lambda xp, a, k: a[k:].cumsum(1) + xp.arange(a.shape[1]),
    "gather": lambda xp, a, k: a[xp.arange(70 + k) % 50] + 1,
    "joins": lambda xp, a, k: xp.roll(a[k:], k, 0) + xp.pad(a[k + 1 : -1, 1:-1], 1, "edge"),
    "write": update,
}


@pytest.mark.parametrize("name", STEPS)
def test_a_new_size_reuses_the_plan(name):
    host = np.random.default_rng(0).integers(0, 3, (190, 150))
    ours = fuse.asarray(host)

    def step(k):
        assert_same(STEPS[name](fuse, ours, k), STEPS[name](np, host, k), rtol=1e-15)

    step(18), step(19)
    with mock.patch.object(planner, "_new_schedule", wraps=planner._new_schedule) as planned:
        for k in range(20, 30):
            step(k)
    assert planned.call_count == 0


def test_a_plan_that_does_not_fit_is_made_again():
    host = np.arange(60 * 80).reshape(60, 80)
    for start in (
        0,
        20,
        40,
        75,
        3,
    ):  # some of these run on from one row of the product into the next
        got, want = (
            (a[:, :1] * a[:1]).ravel()[start : start + 20] + 1 for a in (fuse.asarray(host), host)
        )
        assert_same(got, want)
