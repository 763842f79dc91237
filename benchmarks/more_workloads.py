"""Twenty more workloads, from other fields and in the form of those in `workloads.py`.

They show what carries over from the first twenty. Run them with
``python benchmarks/cpu.py --set more``.
"""

import math

import numpy as np

F32, F64 = np.float32, np.float64
WORKLOADS = {}


def workload(make):
    """`make(rng, n)` gives the inputs, where `n(count)` scales the length of one axis."""

    def register(function):
        def scaled(rng, scale):
            return make(rng, lambda count: max(8, round(count * scale)))

        WORKLOADS[function.__name__] = scaled, function
        return function

    return register


def _between(rng, low, high, shape, dtype=F64):
    return rng.uniform(low, high, shape).astype(dtype, copy=False)


def _fields(rng, shape, dtype, *ranges):
    return tuple(_between(rng, low, high, shape, dtype) for low, high in ranges)


@workload(lambda rng, n: tuple(rng.integers(1, 9000, (2, n(3000), 3500), dtype=np.int16)))
def vegetation_index(xp, red, infrared):
    """Remote sensing: NDVI from 16-bit bands, with bright cloud masked."""
    red, infrared = red.astype(xp.float32), infrared.astype(xp.float32)
    return xp.where(red > 8000.0, -1.0, (infrared - red) / (infrared + red))


@workload(lambda rng, n: _fields(rng, n(8_000_000), F32, (250, 310), (0.05, 1), (500, 1030)))
def equivalent_temperature(xp, kelvin, humidity, hectopascal):
    """Meteorology: equivalent potential temperature."""
    vapour = humidity * 6.112 * xp.exp(17.67 * (kelvin - 273.15) / (kelvin - 29.65))
    mixing = 0.622 * vapour / (hectopascal - vapour)
    return kelvin * (1000.0 / hectopascal) ** 0.2854 * xp.exp(2490.0 * mixing / kelvin)


@workload(lambda rng, n: _fields(rng, (n(360), 300, 40), F64, (0, 30), (-1, 1), (-1, 1)))
def upwind_advection(xp, tracer, u, w):
    """Oceanography: one step on a grid whose last axis is the forty depths."""
    here, u, w = tracer[1:-1, :, 1:-1], u[1:-1, :, 1:-1], w[1:-1, :, 1:-1]
    across = xp.where(u > 0.0, here - tracer[:-2, :, 1:-1], tracer[2:, :, 1:-1] - here)
    down = xp.where(w > 0.0, here - tracer[1:-1, :, :-2], tracer[1:-1, :, 2:] - here)
    return here - 0.1 * (u * across + w * down)


@workload(lambda rng, n: _fields(rng, (n(3000), 3000), F32, (0, 900)))
def hillshade(xp, height):
    """Cartography: the light on a terrain, from central differences."""
    east = (height[1:-1, 2:] - height[1:-1, :-2]) / 60.0
    north = (height[2:, 1:-1] - height[:-2, 1:-1]) / 60.0
    light = (0.7 + 0.5 * east - 0.5 * north) / xp.sqrt(1.0 + east * east + north * north)
    return xp.maximum(light, 0.0)


@workload(lambda rng, n: _fields(rng, n(3_000_000), F64, (0, 2 * math.pi), (0, 0.6)))
def kepler_orbits(xp, anomaly, eccentricity):
    """Astronomy: four Newton steps on Kepler's equation, and then the radius."""
    angle = anomaly
    for _ in range(4):
        error = angle - eccentricity * xp.sin(angle) - anomaly
        angle = angle - error / (1.0 - eccentricity * xp.cos(angle))
    return 1.0 - eccentricity * xp.cos(angle)


@workload(lambda rng, n: _fields(rng, n(4_000_000), F64, (-80, -56), (0, 1), (0, 1), (0, 1)))
def hodgkin_huxley(xp, volts, m, h, n):
    """Neuroscience: one Euler step of the membrane and its sodium activation."""
    opens = 0.1 * (volts + 40.0) / (1.0 - xp.exp(-(volts + 40.0) / 10.0))
    closes = 4.0 * xp.exp(-(volts + 65.0) / 18.0)
    current = 120.0 * m**3 * h * (volts - 50.0) + 36.0 * (n * n) ** 2 * (volts + 77.0)
    leak = 0.3 * (volts + 54.4)
    return volts - 0.01 * (current + leak), m + 0.01 * (opens - (opens + closes) * m)


@workload(lambda rng, n: (rng.integers(0, 3, (n(20_000), 1000), dtype=np.int8),))
def heterozygosity(xp, genotypes):
    """Genetics: for each variant, how many people carry one copy, and the copies in all."""
    return xp.sum(genotypes == 1, axis=1), xp.sum(genotypes, axis=1)


@workload(lambda rng, n: (rng.integers(33, 75, (n(100_000), 150), dtype=np.uint8),))
def expected_errors(xp, quality):
    """Sequencing: the expected number of wrong bases in each read, from Phred scores."""
    return xp.sum(xp.exp((33.0 - quality.astype(xp.float32)) * (math.log(10.0) / 10.0)), axis=1)


@workload(lambda rng, n: (_between(rng, 0, 20, (n(2500), 3)),))
def lennard_jones(xp, position):
    """Chemistry: each atom's energy in a periodic box, with a softened core."""
    gap = position[:, None, :] - position[None, :, :]
    gap = gap - 20.0 * xp.floor(gap / 20.0 + 0.5)
    inverse = 1.0 / (xp.sum(gap * gap, axis=2) + 0.8) ** 3
    return xp.sum(4.0 * inverse * (inverse - 1.0), axis=1)


@workload(lambda rng, n: _fields(rng, (n(2_000_000), 6), F64, (-200, 200)))
def von_mises(xp, stress):
    """Structural engineering: the equivalent stress of tensors in Voigt form."""
    xx, yy, zz, yz, xz, xy = (stress[:, i] for i in range(6))
    normal = (xx - yy) ** 2 + (yy - zz) ** 2 + (zz - xx) ** 2
    return xp.sqrt(0.5 * normal + 3.0 * (yz * yz + xz * xz + xy * xy))


def _mesh(rng, n):
    count = n(500_000)
    first = np.sort(rng.integers(0, count, 2 * count))
    near = (first + rng.integers(1, 700, (2, 2 * count))) % count
    return _between(rng, -1, 1, (count, 3), F32), first, *near


@workload(_mesh)
def triangle_areas(xp, vertices, a, b, c):
    """Graphics: the area of each face of an indexed mesh."""
    u, v = vertices[b] - vertices[a], vertices[c] - vertices[a]
    x = u[:, 1] * v[:, 2] - u[:, 2] * v[:, 1]
    y = u[:, 2] * v[:, 0] - u[:, 0] * v[:, 2]
    z = u[:, 0] * v[:, 1] - u[:, 1] * v[:, 0]
    return 0.5 * xp.sqrt(x * x + y * y + z * z)


def _ratings(rng, n):
    users, items = (_between(rng, 0, 1, (count, 48), F32) for count in (100_000, 20_000))
    return users, items, *(rng.integers(0, len(each), n(250_000)) for each in (users, items))


@workload(_ratings)
def predicted_ratings(xp, users, items, user, item):
    """Recommenders: the dot products of chosen rows of two tables of factors."""
    return xp.sum(users[user] * items[item], axis=1)


@workload(lambda rng, n: (_between(rng, -1, 1, n(10_000_000), F32),))
def mu_law(xp, sound):
    """Telephony: companding to one byte a sample."""
    level = xp.sign(sound) * xp.log1p(255.0 * xp.abs(sound)) / math.log(256.0)
    return (127.5 * level + 128.0).astype(xp.uint8)


@workload(lambda rng, n: (_between(rng, -1, 1, (n(5_000_000), 2), F32),))
def fm_demodulation(xp, samples):
    """Radio: the turn of phase between interleaved I and Q samples."""
    i, q, last_i, last_q = samples[1:, 0], samples[1:, 1], samples[:-1, 0], samples[:-1, 1]
    return xp.arctan2(q * last_i - i * last_q, i * last_i + q * last_q)


@workload(lambda rng, n: _fields(rng, (n(2500), 4000), F32, (-1, 1)))
def first_break_energy(xp, traces):
    """Seismology: the ratio of a short window's energy to a longer one's before it."""
    energy, length = traces * traces, traces.shape[1] - 11
    windows = [energy[:, start : start + length] for start in range(12)]
    return sum(windows[9:]) / (sum(windows[:9]) + 0.001)


@workload(lambda rng, n: _fields(rng, (n(2500), 4000), F64, (-0.05, 0.05)))
def sortino_ratio(xp, returns):
    """Finance: each asset's mean return over its downside deviation, with days down the rows."""
    losses = xp.minimum(returns, 0.0)
    return xp.mean(returns, axis=0) / xp.sqrt(xp.mean(losses * losses, axis=0))


@workload(lambda rng, n: _fields(rng, (n(250_000), 1), F64, (20, 70), (0.01, 0.06)))
def annuity_values(xp, age, interest):
    """Insurance: forty years of payments, discounted and weighted by Gompertz survival."""
    years = xp.arange(1, 41).astype(xp.float64)
    hazard = 0.0003 * xp.exp(0.09 * age) * (xp.exp(0.09 * years) - 1.0)
    return xp.sum(xp.exp(-hazard - interest * years), axis=1)


@workload(lambda rng, n: _fields(rng, (n(100_000), 100), F32, (0.01, 1), (0.01, 1)))
def topic_divergence(xp, p, q):
    """Text mining: the Kullback-Leibler divergence between rows, once each sums to one."""
    p, q = p / xp.sum(p, axis=1, keepdims=True), q / xp.sum(q, axis=1, keepdims=True)
    return xp.sum(p * xp.log(p / q), axis=1)


@workload(lambda rng, n: tuple(rng.integers(0, 256, (2, n(2160), 3840), dtype=np.uint8)))
def block_differences(xp, frame, previous):
    """Video coding: the sum of absolute differences in each block of 8 by 8 pixels."""
    rows = frame.shape[0] // 8
    gaps = xp.abs(frame[: 8 * rows].astype(xp.int32) - previous[: 8 * rows].astype(xp.int32))
    return xp.sum(gaps.reshape(rows, 8, -1, 8), axis=(1, 3))


def _order_lines(rng, n):
    count = n(6_000_000)
    day, quantity = (rng.integers(0, high, count, dtype=np.int32) for high in (2500, 50))
    return day, quantity, *_fields(rng, count, F64, (900, 100_000), (0, 0.1))


@workload(_order_lines)
def discount_revenue(xp, day, quantity, price, discount):
    """Databases: a filtered sum over the columns of a table."""
    chosen = (day >= 730) & (day < 1095) & (quantity < 24) & (discount >= 0.05) & (discount <= 0.07)
    return xp.sum(xp.where(chosen, price * discount, 0.0))
