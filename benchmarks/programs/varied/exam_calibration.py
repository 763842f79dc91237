"""Fit a two-parameter item-response model to exam answers with gaps, by Adam."""


def run(np, students=4000, items=60, rounds=200):
    rng = np.random.default_rng(33)
    skill = rng.standard_normal(students)
    hardness, sharpness = rng.normal(0, 1, items), rng.lognormal(0, 0.3, items)

    def sigmoid(z):
        return 1 / (1 + np.exp(-z))

    chance = sigmoid(sharpness * (skill[:, None] - hardness))
    correct = rng.random((students, items)) < chance
    asked = rng.random((students, items)) < 0.8
    params = [np.zeros(students), np.zeros(items), np.zeros(items)]
    first = [np.zeros_like(p) for p in params]
    second = [np.zeros_like(p) for p in params]
    history = []
    for t in range(1, rounds + 1):
        ability, difficulty, log_slope = params
        slope = np.exp(log_slope)
        z = slope * (ability[:, None] - difficulty)
        p = sigmoid(z)
        residual = (p - correct) * asked
        grads = [
            residual @ slope + ability,
            -slope * residual.sum(axis=0) + 0.25 * difficulty,
            (residual * z).sum(axis=0) + 100 * log_slope,
        ]
        for value, g, m, v in zip(params, grads, first, second):
            m += 0.1 * (g - m)
            v += 0.001 * (g**2 - v)
            value -= 0.03 * m / (1 - 0.9**t) / np.sqrt(v / (1 - 0.999**t) + 1e-2)
        if t % 10 == 0:
            history.append((np.logaddexp(0, z) - correct * z)[asked].mean())
    information = (slope**2 * p * (1 - p) * asked).sum(axis=1)
    return {
        "ability": params[0],
        "difficulty": params[1],
        "slope": slope,
        "error": 1 / np.sqrt(1 + information),
        "history": np.array(history),
    }
