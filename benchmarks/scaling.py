"""Whether run time follows size: each workload under fuse at its usual size, and at ten times that.

    python benchmarks/scaling.py [WORKLOAD ...]

The larger size takes up to 8 GB.
"""

import sys
from statistics import geometric_mean

import numpy as np
from cpu import median_time, table
from engines import with_fuse
from workloads import WORKLOADS


def seconds(name: str, scale: float) -> float:
    make, workload = WORKLOADS[name]
    run = with_fuse(workload, make(np.random.default_rng(0), scale))
    run()
    return median_time(run, repeats=9)


if __name__ == "__main__":
    times = {name: (seconds(name, 1), seconds(name, 10)) for name in sys.argv[1:] or WORKLOADS}
    lines = [
        [name, f"{small * 1e3:.1f}", f"{large * 1e3:.1f}", f"{large / small:.1f}"]
        for name, (small, large) in times.items()
    ]
    print(table(["workload", "ms", "ms at ten times the size", "ratio"], lines))
    print(f"Geometric mean: {geometric_mean(large / small for small, large in times.values()):.1f}")
