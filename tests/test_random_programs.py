import pytest
from programs import Program

import fuse


@pytest.mark.parametrize("seed", range(16))
def test_with_kernels(seed):
    Program(seed).run()


@pytest.mark.cpu
def test_through_numpy():
    with fuse.options(min_kernel_size=2**62):
        for seed in range(1000, 1600):
            Program(seed).run()
