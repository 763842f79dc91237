"""Word vectors trained with negative samples."""


def run(np, V=5000, d=64, B=512):
    rng = np.random.default_rng(0)
    W = rng.normal(0, 0.1, (V, d))
    C = rng.normal(0, 0.1, (V, d))
    L = []
    for _ in range(150):
        i, j = rng.integers(0, V, B), rng.integers(0, V, (B, 4))
        y = np.zeros((B, 4))
        y[:, 0] = 1
        w, c = W[i], C[j]
        p = 1 / (1 + np.exp(-np.einsum("bd,bkd->bk", w, c)))
        g = p - y
        np.add.at(W, i, -0.1 * (g[..., None] * c).sum(1))
        np.add.at(C, j, -0.1 * g[..., None] * w[:, None])
        L.append((g**2).mean())
    return np.array(L), W
