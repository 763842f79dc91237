"""Ridge-penalised Cox regression on trial data, with the penalty chosen by cross-validation."""


def run(np, n=6000, features=40, folds=5, rounds=100):
    rng = np.random.default_rng(34)
    X = rng.standard_normal((n, features)) + 0.4 * rng.standard_normal((n, 1))
    truth = np.zeros(features)
    truth[:8] = rng.normal(0, 0.35, 8)
    failure = rng.weibull(1.4, n) * np.exp(-X @ truth / 1.4)
    censor = rng.uniform(0.2, 3.0, n)
    time, event = np.minimum(failure, censor), failure < censor
    order = np.argsort(time)
    X, time, event = X[order], time[order], event[order]
    fold = rng.integers(0, folds, n)

    def likelihood(beta, X, event):
        score = X @ beta
        risk = np.exp(score)
        at_risk = np.cumsum(risk[::-1])[::-1]
        hazard = np.cumsum(event / at_risk)
        value = np.mean((score - np.log(at_risk))[event])
        return value, X.T @ (event - risk * hazard) / len(X), hazard

    def fit(X, event, penalty):
        beta, velocity = np.zeros(features), np.zeros(features)
        for _ in range(rounds):
            gradient = likelihood(beta, X, event)[1] - penalty * beta
            velocity = 0.7 * velocity + 0.15 * gradient
            beta = beta + velocity
        return beta

    penalties = np.logspace(-2.5, 0, 5)
    scores = np.zeros((len(penalties), folds))
    for i, penalty in enumerate(penalties):
        for k in range(folds):
            held = fold == k
            beta = fit(X[~held], event[~held], penalty)
            scores[i, k] = likelihood(beta, X[held], event[held])[0]
    beta = fit(X, event, penalties[scores.mean(axis=1).argmax()])
    baseline = np.interp(np.linspace(0, 2, 41), time, likelihood(beta, X, event)[2])
    return {"hazard_ratio": np.exp(beta), "scores": scores, "survival": np.exp(-baseline)}
