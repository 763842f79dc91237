"""A straight line fitted by random-walk Metropolis."""


def run(np, n=50000):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    y = 2 * x + 1 + rng.normal(size=n)

    def lp(t):
        return -0.5 * np.sum((y - t[0] - t[1] * x) ** 2) * np.exp(-2 * t[2]) - n * t[2]

    t = np.zeros(3)
    cur = lp(t)
    chain = np.empty((4000, 3))
    for i in range(4000):
        p = t + 0.02 * rng.normal(size=3)
        new = lp(p)
        if np.log(rng.random()) < new - cur:
            t, cur = p, new
        chain[i] = t
    return chain
