"""An Asian option under stochastic volatility, by Monte Carlo."""


def run(np, paths=200_000, steps=60):
    rng, dt = np.random.default_rng(0), 1 / steps
    s, v, total = np.full(paths, 100.0), np.full(paths, 0.04), np.zeros(paths)
    for _ in range(steps):
        z, w = rng.standard_normal((2, paths))
        root = np.sqrt(np.maximum(v, 0) * dt)
        s = s * np.exp((0.02 - 0.5 * np.maximum(v, 0)) * dt + root * z)
        v = v + 1.5 * (0.04 - v) * dt + 0.3 * root * (-0.7 * z + 0.714 * w)
        total += s
    pay = np.maximum(total / steps - 100, 0)
    return pay.mean(), pay.std(), np.percentile(s, [5, 95])
