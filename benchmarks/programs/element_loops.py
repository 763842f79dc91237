"""An edit distance and a rolling hash, an element at a time."""


def run(np, n=400):
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 4, n), rng.integers(0, 4, n)
    cost = np.zeros((n + 1, n + 1), dtype=np.int64)
    cost[0], cost[:, 0] = np.arange(n + 1), np.arange(n + 1)
    for i in range(1, n + 1):
        for j in range(1, n + 1):
            swap = cost[i - 1, j - 1] + (a[i - 1] != b[j - 1])
            cost[i, j] = min(swap, cost[i - 1, j] + 1, cost[i, j - 1] + 1)
    digest = 0
    for value in rng.integers(0, 256, 100_000):
        digest = (digest * 31 ^ value) & 0xFFFFF
    return cost, digest
