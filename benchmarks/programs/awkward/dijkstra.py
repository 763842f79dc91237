"""Shortest paths in a dense matrix of distances."""


def run(np, n=1500):
    rng = np.random.default_rng(0)
    P = rng.random((n, 2))
    W = np.sqrt(((P[:, None] - P[None]) ** 2).sum(-1))
    W[W > 0.1] = np.inf
    res = []
    for s in range(6):
        d = np.full(n, np.inf)
        d[s] = 0
        done = np.zeros(n, bool)
        for _ in range(n):
            u = np.argmin(np.where(done, np.inf, d))
            done[u] = True
            d = np.minimum(d, d[u] + W[u])
        res.append(d)
    return np.array(res)
