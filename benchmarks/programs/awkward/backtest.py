"""A momentum strategy on a rolling window of returns."""


def run(np, days=2500, n=200):
    rng = np.random.default_rng(0)
    r = rng.normal(0, 0.01, (days, n))
    p = np.cumprod(1 + r, axis=0)
    pnl = []
    for t in range(250, days):
        win = r[t - 250 : t]
        s = (p[t - 1] / p[t - 250] - 1) / win.std(axis=0)
        w = np.clip(s - s.mean(), -20, 20)
        w /= np.abs(w).sum()
        pnl.append(w @ r[t])
    pnl = np.array(pnl)
    eq = np.cumsum(pnl)
    return eq, (np.maximum.accumulate(eq) - eq).max()
