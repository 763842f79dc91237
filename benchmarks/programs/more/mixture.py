"""A Gaussian mixture, fitted by expectation and maximisation."""


def run(np, n=40_000, k=6, rounds=30):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, 3)) + 3 * rng.normal(size=(k, 3))[rng.integers(0, k, n)]
    mean, var, weight = x[:k].copy(), np.ones((k, 3)), np.full(k, 1 / k)
    for _ in range(rounds):
        log = -0.5 * ((x[:, None] - mean) ** 2 / var + np.log(var)).sum(-1) + np.log(weight)
        share = np.exp(log - log.max(1, keepdims=True))
        share /= share.sum(1, keepdims=True)
        count = share.sum(0)
        mean = share.T @ x / count[:, None]
        var = share.T @ x**2 / count[:, None] - mean**2 + 1e-6
        weight = count / n
    return mean, var, weight
