"""Differential evolution on Rastrigin's function."""


def run(np, size=200, dimensions=30, generations=1500):
    rng = np.random.default_rng(0)

    def cost(x):
        return np.sum(x**2 - 10 * np.cos(2 * np.pi * x) + 10, axis=1)

    pool = rng.uniform(-5, 5, (size, dimensions))
    costs = cost(pool)
    for _ in range(generations):
        a, b, c = pool[rng.integers(0, size, (3, size))]
        trial = np.where(rng.random(pool.shape) < 0.2, np.clip(a + 0.6 * (b - c), -5, 5), pool)
        new = cost(trial)
        better = new < costs
        pool[better], costs[better] = trial[better], new[better]
    return costs
