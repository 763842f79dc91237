"""Coordinate descent for a lasso, then sweeps over a sparse matrix, by short slices."""


def run(np, rows=400, columns=300):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(rows, columns)), rng.normal(size=rows)
    w, scale = np.zeros(columns), (X * X).sum(axis=0)
    for _ in range(40):
        for j in range(columns):
            rho = X[:, j] @ y + scale[j] * w[j]
            new = np.sign(rho) * max(abs(rho) - 5.0, 0.0) / scale[j]
            y -= X[:, j] * (new - w[j])
            w[j] = new
    n = 20_000
    starts = np.concatenate([[0], np.cumsum(rng.integers(1, 9, n))])
    targets, weights = rng.integers(0, n, int(starts[-1])), rng.random(int(starts[-1])) / 9
    x = np.ones(n)
    for i in range(n):
        low, high = starts[i], starts[i + 1]
        x[i] = 1 + np.dot(weights[low:high], x[targets[low:high]])
    return w, x
