"""Photons that scatter in a slab, and are dropped as they leave it."""


def run(np, n=400000):
    rng = np.random.default_rng(0)
    z, mu, w = np.zeros(n), np.ones(n), np.ones(n)
    out = []
    dose = np.zeros(50)
    while len(z) > 100:
        z = z - mu * np.log(rng.random(len(z)))
        gone = (z < 0) | (z > 10)
        out.append(w[gone].sum())
        z, w = z[~gone], w[~gone] * 0.97
        dose += np.bincount((z * 5).astype(int), w, 50)[:50]
        mu = 2 * rng.random(len(z)) - 1
    return np.array(out), dose
