"""Kernels and GPUs for the tests of routines, which make up their own problems."""

from functools import cache

import numpy as np
from fuse_backends.gpu.hardware import H100, MI300X, Hardware

import fuse

CONSUMER = Hardware("consumer", 32, 24, 1536, 1024, 2**31 - 1, 2**63, 48 << 10)
TINY = Hardware("tiny", 32, 2, 256, 64, 7, 2**63, 6 << 10)
GPUS = [H100, MI300X, CONSUMER, TINY]

# Each takes two arrays and reduces or scans the last axis. Results are exact in small integers.
PROGRAMS = {
    "elementwise": lambda xp, x, y: [x * x - y],
    "reduce": lambda xp, x, y: [xp.sum(x * y, axis=-1), xp.max(x * y, axis=-1)],
    "passes": lambda xp, x, y: [(x - xp.max(x, axis=-1, keepdims=True)) * y],
    "scan": lambda xp, x, y: [xp.cumsum(x * y, axis=-1)],
}


@cache
def code_of(program, first="f4", second="f4"):
    """The kernel of a program. Its operands are the two inputs and then the outputs."""
    x, y = (fuse.asarray(np.ones((300, 40), dtype), device="cpu") for dtype in (first, second))
    (kernel,) = fuse.explain(*PROGRAMS[program](fuse, x, y)).kernels
    assert [operand.dtype for operand in kernel.code.operands[:2]] == [x.dtype, y.dtype]
    return kernel.code
