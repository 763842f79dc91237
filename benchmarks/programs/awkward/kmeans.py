"""Lloyd's algorithm, with a mask for each cluster."""


def run(np, n=40000, d=8, k=12):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d)) + rng.integers(0, 4, (n, 1))
    C = X[rng.choice(n, k, replace=False)]
    for _ in range(25):
        lab = ((X[:, None, :] - C[None]) ** 2).sum(-1).argmin(1)
        C = np.array([X[lab == j].mean(axis=0) for j in range(k)])
    return C, np.bincount(lab)
