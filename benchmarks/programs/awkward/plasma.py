"""Two streams of particles in a periodic field."""


def run(np, n=60000, m=256):
    rng = np.random.default_rng(0)
    L = 50.0
    dx = L / m
    x = rng.random(n) * L
    v = rng.normal(size=n)
    v[::2] += 3
    v[1::2] -= 3
    k = 2 * np.pi * np.fft.rfftfreq(m, dx)
    k[0] = 1
    en = []
    for _ in range(300):
        j = np.floor(x / dx).astype(int)
        f = x / dx - j
        rho = np.bincount(j % m, 1 - f, m) + np.bincount((j + 1) % m, f, m)
        E = np.fft.irfft(1j * np.fft.rfft(rho / rho.mean() - 1) / k)
        v += 0.01 * (E[j % m] * (1 - f) + E[(j + 1) % m] * f)
        x = np.mod(x + 0.01 * v, L)
        en.append(np.sum(v**2))
    return np.array(en)
