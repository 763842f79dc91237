"""The Ising model, by checkerboard Metropolis sweeps."""


def run(np, n=512, sweeps=40):
    rng = np.random.default_rng(0)
    spins = np.where(rng.random((n, n)) < 0.5, 1, -1).astype(np.int8)
    i, j = np.indices((n, n))
    colours, trace = [(i + j) % 2 == c for c in (0, 1)], []
    for _ in range(sweeps):
        for colour in colours:
            around = sum(np.roll(spins, s, a) for s in (1, -1) for a in (0, 1))
            flip = colour & (rng.random((n, n)) < np.exp(-0.9 * spins * around))
            spins[flip] *= -1
        trace.append(spins.mean())
    return spins, np.array(trace)
