"""Whole programs in plain mutating NumPy style, timed with `np` as NumPy and as fuse.

python benchmarks/whole_programs.py [--scale 1.0] [NAME ...]
"""

import argparse
import statistics
import time

import numpy

import fuse


def heat_3d(np, scale, steps=20):
    n = round(200 * scale ** (1 / 3))
    a = np.zeros((n, n, n))
    a[n // 4 : n // 2, n // 4 : n // 2, :] = 100.0
    b = a.copy()
    for _ in range(steps):
        c = a[1:-1, 1:-1, 1:-1]
        b[1:-1, 1:-1, 1:-1] = c + 0.125 * (
            (a[2:, 1:-1, 1:-1] - 2.0 * c + a[:-2, 1:-1, 1:-1])
            + (a[1:-1, 2:, 1:-1] - 2.0 * c + a[1:-1, :-2, 1:-1])
            + (a[1:-1, 1:-1, 2:] - 2.0 * c + a[1:-1, 1:-1, :-2])
        )
        a, b = b, a
    return a


def cavity(np, scale):
    """Lid-driven flow, with Jacobi sweeps for the pressure."""
    n, steps, sweeps = round(2000 * scale**0.5), 3, 10
    h, rho, nu = 2 / (n - 1), 1.0, 0.1
    dt = 0.1 * h * h / nu
    u, v, p, b = (np.zeros((n, n)) for _ in range(4))
    u[-1, :] = 1.0

    def dx(f):
        return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * h)

    def dy(f):
        return (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * h)

    def around(f):
        return f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1]

    def advanced(f, un, vn, slope):
        c = f[1:-1, 1:-1]
        carried = un[1:-1, 1:-1] * (c - f[1:-1, :-2]) + vn[1:-1, 1:-1] * (c - f[:-2, 1:-1])
        return c - dt / h * carried - dt / rho * slope + nu * dt / h**2 * (around(f) - 4 * c)

    for _ in range(steps):
        un, vn = u.copy(), v.copy()
        b[1:-1, 1:-1] = rho * ((dx(u) + dy(v)) / dt - dx(u) ** 2 - 2 * dy(u) * dx(v) - dy(v) ** 2)
        for _ in range(sweeps):
            pn = p.copy()
            p[1:-1, 1:-1] = around(pn) / 4 - h * h / 4 * b[1:-1, 1:-1]
            p[:, -1] = p[:, -2]
            p[0, :] = p[1, :]
            p[:, 0] = p[:, 1]
            p[-1, :] = 0
        u[1:-1, 1:-1] = advanced(un, un, vn, dx(p))
        v[1:-1, 1:-1] = advanced(vn, un, vn, dy(p))
    return u


def fdtd(np, scale, steps=20):
    n = round(2500 * scale**0.5)
    ex, ey, hz = (np.zeros((n, n)) for _ in range(3))
    hz[n // 2, n // 2] = 1.0
    for step in range(steps):
        ey[0, :] = step * 0.01
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    return hz


def wave_2d(np, scale, steps=30):
    n = round(3000 * scale**0.5)
    old, now = np.zeros((n, n)), np.zeros((n, n))
    now[n // 2, n // 2] = 1.0
    for _ in range(steps):
        c = now[1:-1, 1:-1]
        around = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2]
        old[1:-1, 1:-1] = 2 * c - old[1:-1, 1:-1] + 0.2 * (around - 4 * c)
        old, now = now, old
    return now


def floyd_warshall(np, scale):
    """The first pivots of all-pairs shortest paths."""
    n = round(3600 * scale**0.5)
    i = np.arange(n, dtype=np.int32)
    path = (i[:, None] * i[None, :]) % 7 + 1
    path[(i[:, None] + i[None, :]) % 13 == 0] = 999
    for k in range(min(n, 100)):
        path[:] = np.minimum(path, np.add.outer(path[:, k], path[k, :]))
    return path


def mandelbrot(np, scale):
    n = round(1600 * scale**0.5)
    c = np.linspace(-2.0, 0.6, n)[None, :] + 1j * np.linspace(-1.1, 1.1, n)[:, None]
    z = np.zeros(c.shape, np.complex128)
    counts = np.zeros(c.shape, np.int32)
    for step in range(40):
        inside = np.abs(z) < 2.0
        counts[inside] = step
        z[inside] = z[inside] ** 2 + c[inside]
    return counts


PROGRAMS = {f.__name__: f for f in (heat_3d, cavity, fdtd, wave_2d, floyd_warshall, mandelbrot)}


def timed(program, np, scale, repeats):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = numpy.asarray(program(np, scale))
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(PROGRAMS))
    parser.add_argument("--scale", type=float, default=1.0)
    args = parser.parse_args()
    fuse.set_options(wait_for_compiler=True)
    print("| program | NumPy, ms | fuse, ms | ratio | kernels | launches | elements that differ |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    ratios = []
    for name in args.names or PROGRAMS:
        before = fuse.stats()
        timed(PROGRAMS[name], fuse, args.scale, 1)
        after = fuse.stats()
        kernels = after.compiles + after.disk_hits - before.compiles - before.disk_hits
        ours, got = timed(PROGRAMS[name], fuse, args.scale, 3)
        theirs, want = timed(PROGRAMS[name], numpy, args.scale, 3)
        ratios.append(theirs / ours)
        print(
            f"| {name} | {theirs * 1e3:.0f} | {ours * 1e3:.0f} | {ratios[-1]:.1f} | {kernels} "
            f"| {after.launches - before.launches} | {numpy.count_nonzero(got != want)} |"
        )
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.1f} times NumPy")


if __name__ == "__main__":
    main()
