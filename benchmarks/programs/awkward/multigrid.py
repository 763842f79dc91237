"""V-cycles for Poisson's equation."""


def run(np, n=513):
    def smooth(u, f, h):
        for _ in range(2):
            u[1:-1, 1:-1] = 0.2 * u[1:-1, 1:-1] + 0.2 * (
                u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] + h * h * f[1:-1, 1:-1]
            )

    def cycle(u, f, h):
        smooth(u, f, h)
        if len(u) > 3:
            r = np.zeros_like(u)
            r[1:-1, 1:-1] = (
                f[1:-1, 1:-1]
                + (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
                / h**2
            )
            c = r[::2, ::2].copy()
            e = cycle(np.zeros_like(c), c, 2 * h) * 0.5
            u[::2, ::2] += e
            u[1::2, ::2] += 0.5 * (e[1:] + e[:-1])
            u[::2, 1::2] += 0.5 * (e[:, 1:] + e[:, :-1])
            u[1::2, 1::2] += 0.25 * (e[1:, 1:] + e[:-1, 1:] + e[1:, :-1] + e[:-1, :-1])
        smooth(u, f, h)
        return u

    f = np.random.default_rng(0).random((n, n))
    u = np.zeros((n, n))
    for _ in range(30):
        cycle(u, f, 1 / (n - 1))
    return u
