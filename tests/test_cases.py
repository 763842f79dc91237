"""Each case stands for a kind of fault that other fusing engines have shipped."""

import numpy as np
import pytest
from cases import CASES, RTOL
from checks import assert_same

import fuse

LARGE = {"more_than_two_to_the_31_elements"}
PARAMS = [
    pytest.param(case, id=case.__name__, marks=[pytest.mark.large] * (case.__name__ in LARGE))
    for case in CASES
]


def check(case):
    with np.errstate(all="ignore"):
        assert_same(case(fuse), case(np), RTOL.get(case.__name__, 0))


@pytest.mark.parametrize("case", PARAMS)
def test_with_kernels(case):
    check(case)


@pytest.mark.cpu
@pytest.mark.parametrize("case", [case for case in PARAMS if not case.marks])
def test_at_the_default_kernel_size(case):
    with fuse.options(min_kernel_size=100_000):
        check(case)
