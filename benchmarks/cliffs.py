"""Time short programs whose work could be out of proportion to NumPy's, and print a table.

    python benchmarks/cliffs.py

Each is called three times in a new process, at the default settings. The first call includes
fuse's start-up. The figures are the best of three such processes.
"""

import importlib
import json
import subprocess
import sys
import time

import numpy as real


def _random(np, *shape):
    return np.asarray(real.random.default_rng(0).random(shape))


def fancy_increment_of_few_elements(np):
    """NumPy touches 8 elements a step."""
    a, index = np.zeros(4_000_000), np.asarray(real.arange(8) * 1000)
    for k in range(400):
        a[index + k] += 1
    return a[:8000].sum()


def write_while_a_small_snapshot_lives(np):
    """NumPy writes one element a step."""
    a, total = np.ones(4_000_000), 0.0
    for i in range(200):
        window = real.asarray(a[i : i + 10])
        total += window.sum()
        a[i + 5] = 0
    return total


def take_from_numpy_array(np):
    """NumPy reads two elements a step."""
    table = real.zeros(4_000_000)
    return [float(np.take(table, np.array([i, i + 1]))[0]) for i in range(50)]


def setting_writeable(np):
    """NumPy flips a bit."""
    arrays = [np.zeros(10) for _ in range(50)]
    for a in arrays:
        a.flags.writeable = False
    return arrays[0]


def first_true_by_argmax(np):
    """NumPy stops at the first True."""
    mask = np.asarray(real.ones(20_000_000, bool))
    return [int(mask.argmax()) for _ in range(20)]


def builtin_sum(np):
    return sum(_random(np, 50_000))


def element_recurrence(np):
    a = _random(np, 20_000)
    for i in range(1, 20_000):
        a[i] = 0.5 * a[i - 1] + a[i]
    return a


def lu_with_pivoting(np):
    a = _random(np, 400, 400)
    for k in range(399):
        p = k + np.argmax(abs(a[k:, k]))
        a[[k, p]] = a[[p, k]]
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


def log_of_sums(np):
    u, log = np.ones((256, 256)), []
    for _ in range(300):
        u = u * 0.99 + 0.01
        log.append(u.sum())
        float(u.max())
    return np.array(log)


def sizes_change_at_every_step(np):
    """NumPy does not mind that each selection has another length."""
    x, total = _random(np, 40_000), 0.0
    for k in range(200):
        near = x[x < 0.7 + k / 1000]
        s = 1 / (near + 1) ** 3
        total += float((24 * (2 * s * s - s) / (near + 1)).sum())
    return total


def array_from_a_list_of_its_rows(np):
    return float(np.array(list(_random(np, 5000, 3))).sum())


def append_to_a_sliding_buffer(np):
    recent = np.zeros(20_000)
    for k in range(1000):
        recent = np.append(recent[1:], k)
    return float(recent.sum())


def monte_carlo_in_small_batches(np):
    rng, hits = np.random.default_rng(1), 0
    for _ in range(1000):
        u = rng.random(2000)
        hits += np.count_nonzero(rng.random(2000) < u * u)
    return int(hits)


PROGRAMS = {
    name: value
    for name, value in dict(globals()).items()
    if callable(value) and not name.startswith("_")
}


def measure_here(name, library):
    np, seconds = importlib.import_module(library), []
    real.random.default_rng(0)  # which NumPy imports on first use
    for _ in range(3):
        start = time.perf_counter()
        result = real.asarray(PROGRAMS[name](np))
        seconds.append(time.perf_counter() - start)
    real.testing.assert_allclose(result, PROGRAMS[name](real), rtol=1e-6)
    print(json.dumps([seconds[0], min(seconds[1:])]))


def measure(name, library):
    command = [sys.executable, __file__, name, library]
    return real.min([json.loads(subprocess.check_output(command)) for _ in range(3)], axis=0)


def main():
    print("| program | NumPy, ms | later calls | first call |\n|---|--:|--:|--:|")
    for name in PROGRAMS:
        theirs = measure(name, "numpy")
        first, later = theirs / measure(name, "fuse")
        print(f"| {name} | {1e3 * theirs[1]:.2f} | {later:.2f}× | {first:.2f}× |", flush=True)


if __name__ == "__main__":
    measure_here(*sys.argv[1:]) if sys.argv[1:] else main()
