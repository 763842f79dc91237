"""A regression tree, grown by sorting each feature."""


def run(np, n=60000, f=8):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, f))
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.1 * rng.normal(size=n)
    out = []

    def grow(X, y, depth):
        if depth == 7 or len(y) < 50:
            out.append(y.mean())
            return
        best = (-1, 0, 0)
        for j in range(f):
            o = np.argsort(X[:, j])
            c = np.cumsum(y[o])[:-1]
            k = np.arange(1, len(y))
            gain = c**2 / k + (y.sum() - c) ** 2 / (len(y) - k)
            i = gain.argmax()
            if gain[i] > best[0]:
                best = (gain[i], j, X[o[i], j])
        m = X[:, best[1]] <= best[2]
        grow(X[m], y[m], depth + 1)
        grow(X[~m], y[~m], depth + 1)

    grow(X, y, 0)
    return np.array(out)
