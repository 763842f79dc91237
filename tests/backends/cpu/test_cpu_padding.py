"""A body never sees a made-up value, on which a user's integer division could trap."""

import pytest
from checks import run_python

PROGRAM = """
import numpy as np, fuse
fuse.set_options(device="cpu", min_kernel_size=0)
divide = fuse.define_op("div", "x / y", "x y", dtypes="int64")
def program(xp, f, a):
    return {}
for shape in [(1, 1), (3, 5), (37, 3), (7, 67), (129, 131), (2, 70001), (5003, 2)]:
    host = np.random.default_rng(0).integers(1, 9, shape)
    for view in (lambda a: a, lambda a: a.T, lambda a: a[::-1, ::2]):
        want = program(np, np.floor_divide, view(host))
        assert np.array_equal(program(fuse, divide, view(fuse.asarray(host))), want)
"""


@pytest.mark.cpu
@pytest.mark.parametrize(
    "expression",
    [
        "f(a[:1] * 9, a)",
        "f(a * 9, a.max(axis=1, keepdims=True)).sum(axis=1)",
        "f(a * 99, xp.cumsum(a, axis=1))",
        "f(99999, a[:70, :70] @ a[:70, :70].T)",
    ],
)
def test_a_defined_division_sees_only_real_divisors(expression):
    run_python(PROGRAM.format(expression))
