"""A 784-128-10 MLP trained with Adam on minibatches, with hand-written gradients."""


def data(np, n=8192):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 10, n)
    X = (rng.normal(size=(10, 784))[y] * 0.1 + rng.normal(size=(n, 784))).astype(np.float32)
    params = {
        "W1": (rng.normal(size=(784, 128)) * 0.05).astype(np.float32),
        "b1": np.zeros(128, np.float32),
        "W2": (rng.normal(size=(128, 10)) * 0.1).astype(np.float32),
        "b2": np.zeros(10, np.float32),
    }
    return rng, X, y, params


def by_hand(np, p, x, y):
    h = np.maximum(0, x @ p["W1"] + p["b1"])
    z = h @ p["W2"] + p["b2"]
    e = np.exp(z - z.max(axis=1, keepdims=True))
    prob = e / e.sum(axis=1, keepdims=True)
    loss = -np.log(prob[np.arange(len(y)), y]).mean()
    dz = prob.copy()
    dz[np.arange(len(y)), y] -= 1
    dz /= len(y)
    dh = dz @ p["W2"].T
    dh[h <= 0] = 0
    return loss, {"W1": x.T @ dh, "b1": dh.sum(0), "W2": h.T @ dz, "b2": dz.sum(0)}


def run(np, gradient=by_hand, epochs=4, batch=64, n=8192):
    rng, X, y, p = data(np, n)
    m = {k: np.zeros_like(w) for k, w in p.items()}
    v = {k: np.zeros_like(w) for k, w in p.items()}
    t, losses = 0, []
    for epoch in range(epochs):
        order = rng.permutation(len(X))
        total = 0.0
        for start in range(0, len(X), batch):
            idx = order[start : start + batch]
            loss, g = gradient(np, p, X[idx], y[idx])
            total += loss
            t += 1
            for k in p:
                m[k] = 0.9 * m[k] + 0.1 * g[k]
                v[k] = 0.999 * v[k] + 0.001 * g[k] ** 2
                p[k] -= 1e-3 * (m[k] / (1 - 0.9**t)) / (np.sqrt(v[k] / (1 - 0.999**t)) + 1e-8)
        losses.append(float(total) / (len(X) // batch))
    pred = (np.maximum(0, X @ p["W1"] + p["b1"]) @ p["W2"] + p["b2"]).argmax(1)
    return {"losses": losses, "accuracy": (pred == y).mean()}
