import pytest
from programs import Program

import fuse


@pytest.mark.parametrize("seed", range(16))
def test_with_kernels(seed):
    Program(seed).run()


@pytest.mark.cpu
@pytest.mark.parametrize("size", [8, 300, 100_000, 2**62])
def test_on_both_sides_of_the_kernel_size(size):
    """Small arrays run at once, and the others on ready-made loops, so that nothing is compiled."""
    with fuse.options(min_kernel_size=size):
        for seed in range(1000, 1100):
            for variant in range(2):
                Program(seed + size % 997, variant).run()
