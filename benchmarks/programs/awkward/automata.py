"""The game of life, and a sandpile."""


def run(np, n=200):
    rng = np.random.default_rng(0)
    g = (rng.random((n, n)) < 0.3).astype(np.uint8)
    pop = []
    for _ in range(1500):
        nb = sum(np.roll(np.roll(g, i, 0), j, 1) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
        g = ((nb == 3) | ((g == 1) & (nb == 2))).astype(np.uint8)
        pop.append(g.sum())
    s = np.zeros((n, n), int)
    s[n // 2, n // 2] = 6000
    while (s >= 4).any():
        t = s // 4
        s -= 4 * t
        s[1:] += t[:-1]
        s[:-1] += t[1:]
        s[:, 1:] += t[:, :-1]
        s[:, :-1] += t[:, 1:]
    return np.array(pop), s
