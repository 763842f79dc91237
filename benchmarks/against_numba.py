"""NumPy programs under fuse, beside the parallel loops that one would write for Numba.

    python benchmarks/against_numba.py [NAME ...]

Both are compiled beforehand, take turns, and are checked against each other. Numba's loops fuse all
that one pass can hold, and swap buffers where the NumPy text copies.
"""

import argparse
import runpy
import statistics
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import whole_programs
from numba import njit, prange

import fuse

loops = njit(parallel=True)


@loops
def _heat(a, b):
    n = len(a)
    for i in prange(1, n - 1):
        for j in range(1, n - 1):
            for k in range(1, n - 1):
                c = a[i, j, k]
                b[i, j, k] = c + 0.125 * (
                    (a[i + 1, j, k] - 2.0 * c + a[i - 1, j, k])
                    + (a[i, j + 1, k] - 2.0 * c + a[i, j - 1, k])
                    + (a[i, j, k + 1] - 2.0 * c + a[i, j, k - 1])
                )


def heat_3d(n=200, steps=20):
    a = np.zeros((n, n, n))
    a[n // 4 : n // 2, n // 4 : n // 2, :] = 100.0
    b = a.copy()
    for _ in range(steps):
        _heat(a, b)
        a, b = b, a
    return a


@loops
def _fdtd(ex, ey, hz, source):
    n = len(hz)
    ey[0] = source
    for i in prange(n):
        for j in range(n * (i > 0)):
            ey[i, j] -= 0.5 * (hz[i, j] - hz[i - 1, j])
        for j in range(1, n):
            ex[i, j] -= 0.5 * (hz[i, j] - hz[i, j - 1])
    for i in prange(n - 1):
        for j in range(n - 1):
            hz[i, j] -= 0.7 * (ex[i, j + 1] - ex[i, j] + ey[i + 1, j] - ey[i, j])


def fdtd(n=2500, steps=20):
    ex, ey, hz = (np.zeros((n, n)) for _ in range(3))
    hz[n // 2, n // 2] = 1.0
    for step in range(steps):
        _fdtd(ex, ey, hz, step * 0.01)
    return hz


@loops
def _wave(old, now):
    n = len(now)
    for i in prange(1, n - 1):
        for j in range(1, n - 1):
            around = now[i + 1, j] + now[i - 1, j] + now[i, j + 1] + now[i, j - 1]
            old[i, j] = 2 * now[i, j] - old[i, j] + 0.2 * (around - 4 * now[i, j])


def wave_2d(n=3000, steps=30):
    old, now = np.zeros((n, n)), np.zeros((n, n))
    now[n // 2, n // 2] = 1.0
    for _ in range(steps):
        _wave(old, now)
        old, now = now, old
    return now


@njit(inline="always")
def _react(U, V, new_u, new_v, i, j, left, right):
    up, down = i - 1, (i + 1) % len(U)
    u, v = U[i, j], V[i, j]
    uvv = u * v * v
    lap_u = U[up, j] + U[down, j] + U[i, left] + U[i, right] - 4 * u
    lap_v = V[up, j] + V[down, j] + V[i, left] + V[i, right] - 4 * v
    new_u[i, j] = u + (0.16 * lap_u - uvv + 0.035 * (1 - u))
    new_v[i, j] = v + (0.08 * lap_v + uvv - (0.035 + 0.060) * v)


@loops
def _gray_scott(U, V, new_u, new_v):
    n = len(U)
    for row in prange(n):
        i = np.int64(row)
        _react(U, V, new_u, new_v, i, 0, n - 1, 1)
        for j in range(1, n - 1):
            _react(U, V, new_u, new_v, i, j, j - 1, j + 1)
        _react(U, V, new_u, new_v, i, n - 1, n - 2, 0)


def gray_scott_512(n=512, steps=400):
    rng = np.random.default_rng(1)
    U, V, spare = np.ones((n, n)), np.zeros((n, n)), (np.empty((n, n)), np.empty((n, n)))
    centre = slice(n // 2 - n // 10, n // 2 + n // 10)
    U[centre, centre], V[centre, centre] = 0.50, 0.25
    U += 0.02 * rng.random((n, n))
    V += 0.02 * rng.random((n, n))
    for _ in range(steps):
        _gray_scott(U, V, *spare)
        (U, V), spare = spare, (U, V)
    return V


@njit(inline="always")
def _flux(here, ahead, wet, speed):
    jump = (ahead - here) * wet
    return speed * (ahead + here) * 0.5 - abs(speed) * jump * (1 - np.tanh(abs(jump))) * 0.5


@loops
def _ocean(t, new, u, v, wet, dz, east, north):
    nx, ny, nz = t.shape
    for i in prange(1, nx - 2):
        for j in range(1, ny - 2):
            for k in range(nz):
                here, own = t[i, j, k], wet[i, j, k]
                east[i, j, k] = _flux(here, t[i + 1, j, k], wet[i + 1, j, k] * own, u[i, j, k])
                north[i, j, k] = _flux(here, t[i, j + 1, k], wet[i, j + 1, k] * own, v[i, j, k])
    for i in prange(nx):
        for j in range(ny):
            inside, below = 2 <= i < nx - 2 and 2 <= j < ny - 2, 0.0
            for k in range(nz):
                up = 0.01 * (t[i, j, k + 1] - t[i, j, k]) / dz[k] if k < nz - 1 else 0.0
                change = 0.0
                if inside:
                    change = -(east[i, j, k] - east[i - 1, j, k])
                    change -= north[i, j, k] - north[i, j - 1, k]
                new[i, j, k] = t[i, j, k] + 0.1 * (change + (up - below) / dz[k]) * wet[i, j, k]
                below = up


def sliced_physics(shape=(96, 96, 30), steps=100):
    rng = np.random.default_rng(0)
    t, u, v = rng.random(shape), rng.normal(size=shape) * 0.3, rng.normal(size=shape) * 0.3
    wet, dz = (rng.random(shape) < 0.9).astype(float), 1 + rng.random(shape[2])
    new, east, north = np.zeros((3, *shape))
    for _ in range(steps):
        _ocean(t, new, u, v, wet, dz, east, north)
        t, new = new, t
    return t


@njit(inline="always")
def _water_fluxes(Q, i, j, along):
    h, push, other = Q[0, i, j], Q[1 + along, i, j], Q[2 - along, i, j]
    return push, push * (push / h) + 0.5 * 9.81 * h * h, push * (other / h)


@loops
def _water(Q, new, dx, time_left):
    n, fastest = Q.shape[1], 0.0
    for i in prange(n):
        for j in range(n):
            h = Q[0, i, j]
            speed = np.sqrt((Q[1, i, j] / h) ** 2 + (Q[2, i, j] / h) ** 2) + np.sqrt(9.81 * h)
            fastest = max(fastest, speed)
    dt = min(0.4 * dx / fastest, time_left)
    for row in prange(n):
        i = np.int64(row)
        up, down = i - 1, (i + 1) % n
        for j in range(n):
            left, right = j - 1, j + 1 if j + 1 < n else 0
            a, b = _water_fluxes(Q, down, j, 0), _water_fluxes(Q, up, j, 0)
            c, d = _water_fluxes(Q, i, right, 1), _water_fluxes(Q, i, left, 1)
            flows = a[0] - b[0] + c[0] - d[0], a[1] - b[1] + c[2] - d[2], a[2] - b[2] + c[1] - d[1]
            for k in range(3):
                mean = 0.25 * (Q[k, up, j] + Q[k, down, j] + Q[k, i, left] + Q[k, i, right])
                new[k, i, j] = mean - dt / (2 * dx) * flows[k]
    return dt


def shallow_water(n=256, end=0.3):
    x = np.linspace(-1, 1, n, endpoint=False)
    (Q, new), t, mass = np.zeros((2, 3, n, n)), 0.0, []
    Q[0] = 1 + 0.4 * np.exp(-(x[:, None] ** 2 + x**2) / 0.02)
    while t < end:
        t += _water(Q, new, 2.0 / n, end - t)
        Q, new = new, Q
        mass.append(Q[0].sum())
    return Q


def _program(name, result=None):
    folder = Path(__file__).parent / "programs"
    sys.path.append(str(folder))
    run = runpy.run_path(str(folder / f"{name}.py"))["run"]
    return lambda xp: run(xp)[result] if result else run(xp)


PAIRS = {
    "heat_3d": (partial(whole_programs.heat_3d, scale=1), heat_3d),
    "fdtd": (partial(whole_programs.fdtd, scale=1), fdtd),
    "wave_2d": (partial(whole_programs.wave_2d, scale=1), wave_2d),
    "gray_scott_512": (_program("gray_scott_512", "V"), gray_scott_512),
    "sliced_physics": (_program("sliced_physics"), sliced_physics),
    "shallow_water": (_program("shallow_water", "Q"), shallow_water),
}


def timed(run):
    time.sleep(0.2)  # for the other's threads to stop spinning
    start = time.perf_counter()
    result = np.asarray(run())
    return time.perf_counter() - start, result


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(PAIRS))
    fuse.set_options(wait_for_compiler=True)
    print("| program | fuse, ms | Numba, ms | over Numba |\n|---|--:|--:|--:|")
    ratios = []
    for name in parser.parse_args().names or PAIRS:
        runs = partial(PAIRS[name][0], fuse), PAIRS[name][1]
        np.testing.assert_allclose(*[timed(run)[1] for run in runs], rtol=1e-9, atol=1e-12)
        ours, theirs = map(min, zip(*[[timed(run)[0] for run in runs] for _ in range(4)]))
        ratios.append(theirs / ours)
        print(f"| {name} | {1e3 * ours:.0f} | {1e3 * theirs:.0f} | {ratios[-1]:.2f}× |", flush=True)
    print(f"| geometric mean | | | {statistics.geometric_mean(ratios):.2f}× |")


if __name__ == "__main__":
    main()
