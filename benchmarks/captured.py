"""Small steps, captured and plain, against NumPy in the same run: python benchmarks/captured.py

The target is a captured Gray-Scott step on 64 x 64 at 4 times NumPy's speed or more.
"""

import sys
from functools import partial
from time import perf_counter

import numpy as np

import fuse

TARGET, ROUNDS, SECONDS = 4.0, 15, 0.02
Du, Dv, F, k = 0.16, 0.08, 0.035, 0.060


def laplacian(xp, Z):
    return xp.roll(Z, 1, 0) + xp.roll(Z, -1, 0) + xp.roll(Z, 1, 1) + xp.roll(Z, -1, 1) - 4 * Z


def gray_scott(xp, U, V):
    """The step of programs/gray_scott.py."""
    uvv = U * V * V
    U += Du * laplacian(xp, U) - uvv + F * (1 - U)
    V += Dv * laplacian(xp, V) + uvv - (F + k) * V
    return U, V


def gray_scott_anew(xp, U, V):
    uvv = U * V * V
    return (
        U + Du * laplacian(xp, U) - uvv + F * (1 - U),
        V + Dv * laplacian(xp, V) + uvv - (F + k) * V,
    )


def concentrations(rng, n=64):
    U, V = np.ones((n, n)), np.zeros((n, n))
    middle = slice(n // 2 - n // 10, n // 2 + n // 10)
    U[middle, middle], V[middle, middle] = 0.5, 0.25
    return U + 0.02 * rng.random((n, n)), V + 0.02 * rng.random((n, n))


def runge_kutta(xp, y, dt):
    """Of a thousand Lorenz systems."""

    def slope(y):
        a, b, c = y
        return xp.stack([10 * (b - a), a * (2 - c) - b, a * b - 8 / 3 * c])

    k1 = slope(y)
    k2 = slope(y + dt / 2 * k1)
    k3 = slope(y + dt / 2 * k2)
    return y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + slope(y + dt * k3)), dt


def training(xp, w1, w2, x, y, rate):
    """Of a network with one hidden layer."""
    hidden = xp.tanh(x @ w1)
    error = (hidden @ w2 - y) / len(x)
    w1 -= rate * (x.T @ (error @ w2.T * (1 - hidden**2)))
    w2 -= rate * (hidden.T @ error)
    return w1, w2, x, y, rate


def network(rng):
    return *[0.1 * rng.normal(size=s) for s in [(16, 32), (32, 8), (32, 16), (32, 8)]], 0.01


STEPS = {
    "Gray-Scott, 64 x 64": (gray_scott, concentrations),
    "the same, into new arrays": (gray_scott_anew, concentrations),
    "Runge-Kutta, 3 x 1,000": (runge_kutta, lambda rng: (rng.random((3, 1000)), 0.01)),
    "training, 16-32-8, batch 32": (training, network),
}


def run(step, state, count):
    """The seconds for each step, and the last state."""
    start = perf_counter()
    for _ in range(count):
        state = step(*state)
    fuse.evaluate([each for each in state if isinstance(each, fuse.Array)])
    return (perf_counter() - start) / count, state


def measure(function, make):
    """The best time of each engine, which take turns. Their results are compared first."""
    plain = partial(function, fuse)
    steps = {"NumPy": partial(function, np), "plain": plain, "captured": fuse.capture(plain)}

    def fresh(name):
        state = make(np.random.default_rng(1))
        return [fuse.asarray(x) if name != "NumPy" and np.ndim(x) else x for x in state]

    want, *others = (run(step, fresh(name), 50)[1] for name, step in steps.items())
    for got in others:
        for ours, theirs in zip(got, want):
            np.testing.assert_allclose(np.asarray(ours), theirs, rtol=1e-9, atol=1e-12)
    best = dict.fromkeys(steps, 1e-4)
    for attempt in range(ROUNDS):
        for name, step in steps.items():
            seconds, _ = run(step, fresh(name), round(SECONDS / best[name]))
            best[name] = min(seconds, best[name]) if attempt else seconds
    return best


def main():
    fuse.set_options(device="cpu")
    print(f"{'step':30}{'NumPy':>10}{'plain':>10}{'captured':>10}{'speed-up':>10}")
    speedups = []
    for name, step in STEPS.items():
        best = measure(*step)
        speedups.append(best["NumPy"] / best["captured"])
        times = "".join([f"{1e6 * seconds:7.1f} µs" for seconds in best.values()])
        print(f"{name:30}{times}{speedups[-1]:9.1f}x")
    print(f"The target of {TARGET:g}x was {'met' if speedups[0] >= TARGET else 'missed'}.")
    return speedups[0] < TARGET


if __name__ == "__main__":
    sys.exit(main())
