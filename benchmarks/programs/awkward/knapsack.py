"""A knapsack by dynamic programming, and a sieve of primes."""


def run(np, cap=100000, n=1000):
    rng = np.random.default_rng(0)
    ws = rng.integers(1, 2000, n)
    vs = rng.integers(1, 500, n)
    best = np.zeros(cap + 1, np.int64)
    for w, v in zip(ws, vs):
        best[w:] = np.maximum(best[w:], best[:-w] + v)
    sieve = np.ones(3_000_000, bool)
    sieve[:2] = False
    for p in range(2, 1733):
        if sieve[p]:
            sieve[p * p :: p] = False
    return best, np.flatnonzero(sieve)
