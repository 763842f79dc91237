"""Implicit diffusion on a grid: a tridiagonal solve for every row at once, column by column."""


def run(np, n=300, steps=30):
    u = np.random.default_rng(0).random((n, n))
    r = np.exp(-1.0)
    for _ in range(steps):
        c, d = np.zeros((n, n)), np.zeros((n, n))
        c[:, 0], d[:, 0] = -r / (1 + 2 * r), u[:, 0] / (1 + 2 * r)
        for j in range(1, n):
            pivot = 1 + 2 * r + r * c[:, j - 1]
            c[:, j] = -r / pivot
            d[:, j] = (u[:, j] + r * d[:, j - 1]) / pivot
        u[:, -1] = d[:, -1]
        for j in range(n - 2, -1, -1):
            u[:, j] = d[:, j] - c[:, j] * u[:, j + 1]
        u = u.T.copy()
    return u
