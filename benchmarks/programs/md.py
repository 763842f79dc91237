"""Lennard-Jones molecular dynamics with a neighbour list and np.add.at."""


def run(np, m=10, steps=100):
    N, rho, rc, dt = m**3, 0.8, 2.5, 0.004
    L = (N / rho) ** (1 / 3)
    g = (np.arange(m) + 0.5) * L / m
    x = np.array(np.meshgrid(g, g, g)).reshape(3, -1).T.copy()
    v = np.random.default_rng(0).normal(size=(N, 3))
    v -= v.mean(axis=0)

    def neighbours(x):
        d = x[:, None, :] - x[None, :, :]
        d -= L * np.round(d / L)
        return np.where(np.triu(np.linalg.norm(d, axis=-1) < rc + 0.4, k=1))

    def forces(x, i, j):
        d = x[i] - x[j]
        d -= L * np.round(d / L)
        r2 = np.einsum("ij,ij->i", d, d)
        near = r2 < rc**2
        i, j, d, r2 = i[near], j[near], d[near], r2[near]
        s6 = 1 / r2**3
        fij = (24 * (2 * s6**2 - s6) / r2)[:, None] * d
        f = np.zeros_like(x)
        np.add.at(f, i, fij)
        np.subtract.at(f, j, fij)
        return f, 4 * np.sum(s6**2 - s6)

    i, j = neighbours(x)
    f, pe = forces(x, i, j)
    log = []
    for step in range(steps):
        v += 0.5 * dt * f
        x = (x + dt * v) % L
        if step % 10 == 0:
            i, j = neighbours(x)
        f, pe = forces(x, i, j)
        v += 0.5 * dt * f
        log.append((pe, 0.5 * np.sum(v**2)))
    return {"x": x, "log": np.array(log)}
