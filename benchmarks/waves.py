"""What running several time steps in each pass over memory gains.

python benchmarks/waves.py
"""

import time
from unittest.mock import patch

import numpy as np
from whole_programs import fdtd, heat_3d, wave_2d

import fuse
from fuse.engine import runtime


def timed(program, cache_bytes):
    with patch.object(runtime, "SHARED_CACHE_BYTES", cache_bytes):
        start = time.perf_counter()
        result = np.asarray(program(fuse, 1, steps=100))
        return time.perf_counter() - start, result


def main():
    fuse.set_options(wait_for_compiler=True)
    print("| 100 steps of | a pass for each, ms | in waves, ms | gain |\n|---|--:|--:|--:|")
    for program in (heat_3d, fdtd, wave_2d):
        caches = 1 << 62, runtime.SHARED_CACHE_BYTES
        assert np.array_equal(*[timed(program, each)[1] for each in caches])
        alone, shared = map(min, zip(*[[timed(program, c)[0] for c in caches] for _ in range(3)]))
        row = f"{1e3 * alone:.0f} | {1e3 * shared:.0f} | {alone / shared:.2f}×"
        print(f"| {program.__name__} | {row} |", flush=True)


if __name__ == "__main__":
    main()
