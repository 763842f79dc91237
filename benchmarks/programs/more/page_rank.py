"""PageRank and a breadth-first search on a list of edges."""


def run(np, n=200_000, edges=1_500_000):
    rng = np.random.default_rng(0)
    source, target = rng.integers(0, n, edges), (n * rng.random(edges) ** 2).astype(int)
    degree, rank = np.maximum(np.bincount(source, minlength=n), 1), np.full(n, 1 / n)
    for _ in range(30):
        rank = 0.15 / n + 0.85 * np.bincount(target, (rank / degree)[source], n)
    depth = np.full(n, -1)
    depth[0] = 0
    for level in range(12):
        reached = target[depth[source] == level]
        depth[reached[depth[reached] < 0]] = level + 1
    return rank, depth
