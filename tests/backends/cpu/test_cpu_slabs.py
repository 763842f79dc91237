"""The boxes of one launch, taken slab by slab."""

import numpy as np
import pytest
from checks import assert_same
from fuse_backends.cpu import parts

import fuse

pytestmark = pytest.mark.cpu


def periodic(xp, a):
    return a - xp.roll(a, 1, 0) * xp.roll(a, -2, -1)


def edged(xp, a):
    a[..., 1:-1] *= 3
    a[..., 0] += 1
    a[-1] = 7
    return a


@pytest.mark.parametrize("threads", [0, 1])
@pytest.mark.parametrize("program", [periodic, edged])
@pytest.mark.parametrize("shape", [(400_003,), (701, 613), (97, 101, 45), (3, 401, 379)])
def test_every_element_is_written_once(shape, program, threads, monkeypatch):
    counts, slabs_for = [], parts.slabs_for
    monkeypatch.setattr(parts, "slabs_for", lambda p: counts.append(slabs_for(p)) or counts[-1])
    host = np.random.default_rng(0).random((shape[0] + threads, *shape[1:]))
    with fuse.options(threads=threads):
        assert_same(program(fuse, fuse.asarray(host)), program(np, host))
    assert max(counts) > 1 or shape[0] == 3
