"""Phase-field grain growth in an annealed metal sheet, with pinning particles."""


def run(np, n=192, grains=10, steps=120):
    rng = np.random.default_rng(31)
    dt, kappa = 0.1, 1.0
    y, x = np.ogrid[:n, :n]
    seeds = rng.uniform(0, n, (4 * grains, 2))
    distance = np.stack([np.hypot(y - a, x - b) for a, b in seeds])
    owner = distance.argmin(axis=0) % grains
    eta = (owner == np.arange(grains)[:, None, None]).astype(float)
    particles = np.zeros((n, n))
    for a, b in rng.uniform(0, n, (40, 2)):
        particles[(y - a) ** 2 + (x - b) ** 2 < 6.0] = 1.0
    lap = np.zeros_like(eta)
    boundary = []
    for step in range(steps):
        lap[:, 1:-1, 1:-1] = (
            eta[:, 2:, 1:-1]
            + eta[:, :-2, 1:-1]
            + eta[:, 1:-1, 2:]
            + eta[:, 1:-1, :-2]
            - 4 * eta[:, 1:-1, 1:-1]
        )
        square = eta**2
        total = square.sum(axis=0)
        drive = eta * (square - 1 + 3 * (total - square) + 2 * particles)
        eta -= dt * (drive - kappa * lap)
        eta[:, 0], eta[:, -1] = eta[:, 1], eta[:, -2]
        eta[:, :, 0], eta[:, :, -1] = eta[:, :, 1], eta[:, :, -2]
        if step % 10 == 0:
            boundary.append(np.mean(1 - total))
    return {
        "structure": (eta**2).sum(axis=0),
        "areas": eta.sum(axis=(1, 2)),
        "boundary": np.array(boundary),
    }
