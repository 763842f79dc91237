"""On a GPU, the positions that passes compute take 32 bits wherever they fit."""

import numpy as np
import pytest
from checks import like_numpy

import fuse
from fuse.compiler.passes import lowered
from fuse.ir.terms import build_terms, in_order
from fuse.ir.tracing import trace


def index_types(array):
    _, roots = build_terms(trace([array._read()]), [0])
    terms = in_order(lowered(roots, lambda join: False, on_gpu=True))
    return {term.dtype.name for term in terms if term.op.name == "add"}


@pytest.mark.parametrize(("rows", "wanted"), [(5, "int32"), (2**20, "int64")])
def test_only_positions_that_fit_are_narrowed(rows, wanted):
    x = fuse.asarray(np.ones((rows, 1))) * fuse.asarray(np.ones(2**12))
    assert index_types(fuse.roll(x, 1, axis=1)) == {wanted}


def test_the_users_own_integers_keep_their_width():
    def program(xp):
        i = xp.arange(40).reshape(5, 8)
        a = xp.zeros((5, 8), np.int64)
        a[1:, :-1] = (i * i * 2**31 + i)[:-1, 1:]
        return a + xp.roll(i, 3, axis=1) * 2**40, xp.pad(i, 2, mode="reflect") - 2**35

    like_numpy(program)
