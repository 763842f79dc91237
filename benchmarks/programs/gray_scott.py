"""Gray-Scott reaction-diffusion with np.roll, 128x128 (run) or any size."""


def laplacian(np, Z):
    return np.roll(Z, 1, 0) + np.roll(Z, -1, 0) + np.roll(Z, 1, 1) + np.roll(Z, -1, 1) - 4 * Z


def run(np, n=128, steps=3000):
    Du, Dv, F, k = 0.16, 0.08, 0.035, 0.060
    rng = np.random.default_rng(1)
    U = np.ones((n, n))
    V = np.zeros((n, n))
    r = n // 10
    c = slice(n // 2 - r, n // 2 + r)
    U[c, c] = 0.50
    V[c, c] = 0.25
    U += 0.02 * rng.random((n, n))
    V += 0.02 * rng.random((n, n))
    history, frames = [], []
    for i in range(steps):
        uvv = U * V * V
        U += Du * laplacian(np, U) - uvv + F * (1 - U)
        V += Dv * laplacian(np, V) + uvv - (F + k) * V
        if i % 100 == 0:
            history.append(V.mean())
            frames.append(np.uint8(255 * (V - V.min()) / (V.max() - V.min())))
    return {"U": U, "V": V, "history": np.array(history), "frames": np.stack(frames)}
