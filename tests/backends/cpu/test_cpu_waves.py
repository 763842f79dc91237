"""Several time steps for each pass over memory, on small arrays with a cache to match."""

import numpy as np
import pytest
from checks import assert_same
from fuse_backends.cpu import waves

import fuse
from fuse.engine import runtime

pytestmark = pytest.mark.cpu


@pytest.fixture
def passes(monkeypatch):
    """For each batch, its launches and its passes over memory."""
    found, start = [], waves.Waves.__init__

    def noted(self, launches, written):
        start(self, launches, written)
        found.append((len(launches), self.passes))

    monkeypatch.setattr(waves.Waves, "__init__", noted)
    monkeypatch.setattr(runtime, "SHARED_CACHE_BYTES", 0)
    monkeypatch.setattr(waves, "SLAB_BYTES", 5000)
    monkeypatch.setattr(waves, "LAG_BYTES", 200_000)
    return found


def wave(xp, old, now):
    around = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2]
    old[1:-1, 1:-1] = now[1:-1, 1:-1] - old[1:-1, 1:-1] + 0.2 * around
    return now, old


def jacobi(xp, u, f):
    """It needs new memory at each step, and its reach is longer forwards."""
    u[1:-2] = 0.3 * (u[3:] + u[:-3]) + f[1:-2]
    u[0], u[..., -1] = 1, u[..., -2]
    return u, f


def staggered(xp, h, e):
    e[1:] -= 0.5 * (h[1:] - h[:-1])
    h[:-1] -= (0.7 * (e[1:] - e[:-1])).astype(np.float32)
    return h, e


def periodic(xp, u, f):
    return 0.4 * (xp.roll(u, 1, 0) + xp.roll(u, -1, 0)) + f, f


def mirrored(xp, u, f):
    return 0.4 * (u[::-1] + u[:, ::-1]) + f, f


@pytest.mark.parametrize(
    ("step", "shape", "shares"),
    [
        (wave, (150, 37), True),
        (jacobi, (5000,), True),
        (jacobi, (90, 5, 14), True),
        (staggered, (150, 37), True),
        (periodic, (900, 37), False),
        (mirrored, (900, 37), False),
    ],
)
def test_steps_share_passes_if_they_read_nearby(passes, step, shape, shares):
    def loop(xp):
        state = [xp.asarray(each) for each in np.random.default_rng(0).random((2, *shape))]
        frames = []
        for number in range(150):
            state = step(xp, *state)
            frames += [state[0].copy()] * (number % 50 == 0)
        return [*state, *frames]

    assert_same(loop(fuse), loop(np))
    launches, made = np.sum(passes, axis=0)
    assert launches > 100 and (made < launches / 3 if shares else made == launches)


def test_ctrl_c_while_a_batch_is_prepared_loses_no_step(passes, monkeypatch):
    def interrupted(*args):
        monkeypatch.setattr(waves, "_packed", packed)
        raise KeyboardInterrupt

    packed = waves._packed
    monkeypatch.setattr(waves, "_packed", interrupted)
    want = list(np.random.default_rng(0).random((2, 150, 37)))
    got = [fuse.asarray(each) for each in want]
    for _ in range(20):
        got, want = wave(fuse, *got), wave(np, *want)
    with pytest.raises(KeyboardInterrupt):
        fuse.evaluate(got)
    assert_same(got, want)
