"""A household's saving problem, solved on a grid by value iteration."""


def run(np, n=400, states=5, rounds=80):
    assets, income = np.linspace(0, 20, n), np.exp(np.linspace(-0.5, 0.5, states))
    chances = 0.1 + 0.5 * np.eye(states)
    value = np.zeros((states, n))
    spent = income[:, None, None] + 1.03 * assets[:, None] - assets
    utility = np.where(spent > 0, np.log(np.maximum(spent, 1e-10)), -1e10)
    for _ in range(rounds):
        options = utility + 0.95 * (chances @ value)[:, None, :]
        new, policy = options.max(-1), options.argmax(-1)
        if np.abs(new - value).max() < 1e-8:
            break
        value = new
    return value, assets[policy]
