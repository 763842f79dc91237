"""Non-negative matrix factorisation, by multiplicative updates."""


def run(np, u=400, i=300, k=10):
    rng = np.random.default_rng(0)
    V = rng.random((u, i))
    W, H = rng.random((u, k)), rng.random((k, i))
    loss = []
    for _ in range(400):
        H *= (W.T @ (V / (W @ H + 1e-9))) / W.sum(0)[:, None]
        W *= ((V / (W @ H + 1e-9)) @ H.T) / H.sum(1)
        loss.append(np.linalg.norm(V - W @ H))
    return np.array(loss)
